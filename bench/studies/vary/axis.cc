#include "bench/studies/vary/axis.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "reference/cpu/threads.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

using Kind = Axis::Kind;

constexpr size_t kMostValues = 8192;
constexpr size_t kMostSettings = 64;  // Of a variable: each costs a process.

struct KnownAxis {
  std::string_view name;
  Kind kind;
  std::string_view needs;
};

constexpr std::string_view kOneCall = "an operation that is a single call";
constexpr std::array<KnownAxis, 16> kKnownAxes{{
    {"batch", Kind::kBatch, "an operation with independent rows or images"},
    {"n", Kind::kRecut, "a matrix product or a scatter-add with several columns"},
    {"count", Kind::kRecut, "several matrix products in one call, as in --shape=8x8x64_b512"},
    {"bias", Kind::kRecut, "a matrix product"},
    {"decode", Kind::kRecut, "attention with no more queries than keys, causal if it has a window"},
    {"padding", Kind::kRecut, "attention with no more queries than keys"},
    {"neighbours", Kind::kRecut, "attention with no more queries than keys"},
    {"threads", Kind::kThreads, "a CPU library"},
    {"isa", Kind::kIsa, "a CPU library, and a CPU with AVX2"},
    {"offset", Kind::kOffset, kOneCall},
    {"workspace", Kind::kWorkspace, "a GPU"},
    {"layout", Kind::kLayout, "two of the operation's layouts"},
    {"sm_count", Kind::kSmCount, "a GPU back end that can plan for fewer multiprocessors"},
    {"streams", Kind::kStreams, "a GPU"},
    {"process", Kind::kProcess, kOneCall},
    {"env", Kind::kEnv, kOneCall},
}};

// The values that an axis may take, unless they are numbers or free text.
std::vector<std::string_view> WordsOf(std::string_view axis) {
  if (axis == "layout")
    return {"nn", "nt", "tn", "tt", "padded", "nchw", "nhwc", "ncw", "nwc", "ncdhw", "ndhwc"};
  if (axis == "isa") return {"sse2", "avx2", "avx512"};
  if (axis == "bias") return {"none", "zeros"};
  return {};
}

std::vector<std::string> Split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (separators.find(letter) == std::string_view::npos) {
      parts.back() += letter;
    } else {
      parts.emplace_back();
    }
  }
  return parts;
}

std::string_view Trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  return first == std::string_view::npos
             ? ""
             : text.substr(first, text.find_last_not_of(' ') + 1 - first);
}

[[noreturn]] void Refuse(const Axis& axis, const std::string& cause) {
  throw UsageError(fmt::format("--vary={}: {}", axis.name, cause));
}

std::pair<int64_t, int64_t> BoundsOf(const Axis& axis) {
  switch (axis.kind) {
    case Kind::kThreads:
      return {1, std::min(ThreadLimit(), std::max(1024, DefaultThreads()))};
    case Kind::kOffset:
      return {0, 4096};
    case Kind::kWorkspace:
      return {0, int64_t{1} << 36};
    case Kind::kSmCount:
      return {1, 4096};
    case Kind::kStreams:
    case Kind::kProcess:
      return {1, 64};
    default:
      return {axis.name == "padding" ? 0 : 1, 1 << 20};
  }
}

int64_t ReadNumber(const Axis& axis, std::string_view text) {
  text = Trimmed(text);
  const auto [lowest, highest] = BoundsOf(axis);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string_view unit(end, text.end());
  const bool sized = axis.kind == Kind::kWorkspace;
  const int shift = unit.empty()    ? 0
                    : !sized        ? -1
                    : unit == "B"   ? 0
                    : unit == "KiB" ? 10
                    : unit == "MiB" ? 20
                    : unit == "GiB" ? 30
                                    : -1;
  if (error == std::errc() && shift >= 0 && number >= lowest && number <= highest >> shift)
    return number << shift;
  Refuse(axis,
         sized ? fmt::format("'{}' is not a size up to 64GiB, such as 0, 16KiB or 4MiB", text)
               : fmt::format("'{}' is not a whole number from {} to {}; a range is written 1..8",
                             text, lowest, highest));
}

void ReadNumbers(const std::string& text, Axis& axis) {
  std::set<int64_t> numbers;
  for (const std::string& item : Split(text, ",|")) {
    const size_t dots = item.find("..");
    const int64_t first = ReadNumber(axis, item.substr(0, dots));
    const int64_t last =
        dots == std::string::npos ? first : ReadNumber(axis, item.substr(dots + 2));
    if (last < first) Refuse(axis, fmt::format("'{}' runs backwards", item));
    for (int64_t number = first; number <= last; ++number) {
      numbers.insert(number);
      if (numbers.size() > kMostValues)
        Refuse(axis, fmt::format("an axis has at most {} values", kMostValues));
    }
  }
  if (axis.kind == Kind::kStreams || axis.kind == Kind::kProcess) {
    // "1..4" is a natural way to ask for four.
    const int64_t count = *numbers.rbegin();
    if (count < 2 || (numbers.size() > 1 && std::ssize(numbers) != count))
      Refuse(axis, fmt::format("give one number, at least 2, as in {}:4", axis.name));
    axis.values = {count};
    return;
  }
  axis.values.assign(numbers.begin(), numbers.end());
}

void AddOnce(const std::string& value, Axis& axis) {
  if (std::ranges::count(axis.values, AxisValue(value)) == 0) axis.values.emplace_back(value);
}

void ReadWords(const std::string& text, Axis& axis) {
  const std::vector<std::string_view> words = WordsOf(axis.name);
  for (const std::string& item : Split(text, ",|")) {
    const std::string name(Trimmed(item));
    if (std::ranges::count(words, name) == 0)
      Refuse(axis, fmt::format("'{}' is not one of {}", name, fmt::join(words, ", ")));
    AddOnce(name, axis);
  }
}

void ReadVariable(const std::string& text, Axis& axis) {
  const size_t equals = text.find('=');
  const std::string name = text.substr(0, equals);
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (equals == std::string::npos || name.empty() || !std::ranges::all_of(name, plain))
    Refuse(axis, "write it as 'env:NAME=A|B', in quotes; an empty value leaves the variable unset");
  axis.name += ":" + name;
  if (name.ends_with("_NUM_THREADS"))
    Refuse(axis, "each variant sets its own thread count, which overrides it; use --vary=threads");
  for (const std::string& value : Split(text.substr(equals + 1), "|"))
    AddOnce(value == "(unset)" ? "" : value, axis);
  if (axis.values.size() > kMostSettings)
    Refuse(axis, fmt::format("a variable has at most {} values", kMostSettings));
}

Axis ReadAxis(const std::string& text) {
  const size_t colon = text.find(':');
  Axis axis{.name = std::string(Trimmed(text.substr(0, colon)))};
  const auto* const known = std::ranges::find(kKnownAxes, axis.name, &KnownAxis::name);
  if (known == kKnownAxes.end()) {
    std::string names;
    for (const KnownAxis& each : kKnownAxes) names += fmt::format("{}, ", each.name);
    throw UsageError(fmt::format("--vary: '{}' is not one of {}all", axis.name, names));
  }
  axis.kind = known->kind;
  if (colon == std::string::npos && axis.kind != Kind::kEnv) return axis;
  const std::string values = colon == std::string::npos ? "" : text.substr(colon + 1);
  (axis.kind == Kind::kEnv       ? ReadVariable
   : !WordsOf(axis.name).empty() ? ReadWords
                                 : ReadNumbers)(values, axis);
  if (axis.values.size() < 2 && axis.kind != Kind::kStreams && axis.kind != Kind::kProcess) {
    Refuse(axis,
           axis.kind == Kind::kEnv
               ? "one value cannot be compared; write 'env:NAME=A|B', in quotes"
               : "one value cannot be compared; give a list such as 1,8 or a range such as 1..8");
  }
  return axis;
}

// A comma parts both axes and values, so a piece starts an axis unless it can be a value.
bool Continues(const std::string& axis, std::string_view piece) {
  const std::string_view head = Trimmed(piece.substr(0, piece.find(':')));
  if (axis.find(':') == std::string::npos || head == "all" ||
      std::ranges::count(kKnownAxes, head, &KnownAxis::name) > 0)
    return false;
  const std::string name(Trimmed(axis.substr(0, axis.find(':'))));
  if (name == "env" || !WordsOf(name).empty()) return true;
  return head.empty() || std::isalpha(static_cast<unsigned char>(head[0])) == 0;
}

}  // namespace

std::string_view WhatAxisNeeds(const Axis& axis) {
  const std::string name = axis.name.substr(0, axis.name.find(':'));
  return std::ranges::find(kKnownAxes, name, &KnownAxis::name)->needs;
}

std::vector<Axis> ParseAxes(const std::vector<std::string>& flags) {
  std::vector<Axis> axes;
  bool all = false;
  for (const std::string& flag : flags) {
    std::vector<std::string> texts;
    for (const std::string& piece : Split(flag, ",")) {
      if (!texts.empty() && Continues(texts.back(), piece)) {
        texts.back() += "," + piece;
      } else {
        texts.push_back(piece);
      }
    }
    all |= std::erase(texts, "all") > 0;
    for (const std::string& text : texts) {
      Axis axis = ReadAxis(text);
      if (std::ranges::count(axes, axis.name, &Axis::name) > 0) Refuse(axis, "it is given twice");
      axes.push_back(std::move(axis));
    }
  }
  for (const KnownAxis& known : kKnownAxes) {
    if (all && known.kind != Kind::kEnv && std::ranges::count(axes, known.name, &Axis::name) == 0)
      axes.push_back({known.kind, std::string(known.name), {}, true});
  }
  return axes;
}

AxisValue PublicValue(const Axis& axis, size_t index) {
  if (axis.kind != Axis::Kind::kEnv) return axis.values[index];
  const auto& value = std::get<std::string>(axis.values[index]);
  if (value.find('/') != std::string::npos) return fmt::format("(path {})", index + 1);
  return value.empty() ? "(unset)" : value;
}

std::string AxesText(const std::vector<Axis>& axes) {
  std::vector<std::string> texts;
  for (const Axis& axis : axes) {
    if (axis.implied) continue;
    const bool is_variable = axis.kind == Kind::kEnv;
    std::string& text = texts.emplace_back(axis.name);
    const auto follows = [&](size_t i) {
      const int64_t* number =
          i < axis.values.size() ? std::get_if<int64_t>(&axis.values[i]) : nullptr;
      return number != nullptr && i > 0 && axis.values[i - 1] == AxisValue(*number - 1);
    };
    for (size_t i = 0; i < axis.values.size(); ++i) {
      if (follows(i) && follows(i + 1)) continue;
      text += i == 0 ? (is_variable ? "=" : ":") : follows(i) ? ".." : is_variable ? "|" : ",";
      text += TextOf(PublicValue(axis, i));
    }
  }
  if (std::ranges::any_of(axes, &Axis::implied)) texts.emplace_back("all");
  return fmt::format("{}", fmt::join(texts, ","));
}

std::string TextOf(const AxisValue& value) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

}  // namespace drift
