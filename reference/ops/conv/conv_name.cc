#include "reference/ops/conv/conv_name.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <sstream>

#include "reference/usage_error.h"

namespace drift {
namespace {

constexpr std::array<AxisNames, 3> kAxes{{{"depth", 'd', 't', 'o', &Conv::depth},
                                          {"height", 'h', 'r', 'p', &Conv::height},
                                          {"width", 'w', 's', 'q', &Conv::width}}};

// The parts that have one number for all axes, or one for each.
constexpr std::array<std::pair<std::string_view, int64_t Conv::Axis::*>, 3> kSteps{
    {{"pad", &Conv::Axis::pad}, {"stride", &Conv::Axis::stride}, {"dil", &Conv::Axis::dilation}}};

// Empty unless it is numbers with an x between them.
std::vector<int64_t> NumbersIn(std::string_view text) {
  std::vector<int64_t> numbers;
  const char* end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    const auto [stop, error] = std::from_chars(next, end, numbers.emplace_back());
    if (error != std::errc() || (stop != end && *stop != 'x')) return {};
    if (stop == end) return numbers;
    next = stop;
  }
}

// Where the number of a part with just one goes, or null. An axis that is named exists.
int64_t* PlaceOf(const std::string& key, Conv& conv) {
  for (int dimensions = 3; const AxisNames& names : kAxes) {
    if (key.size() == 1 && (key[0] == names.input || key[0] == names.filter)) {
      conv.dimensions = std::max(conv.dimensions, dimensions);
      return key[0] == names.input ? &(conv.*names.axis).input : &(conv.*names.axis).filter;
    }
    --dimensions;
  }
  return key == "n"   ? &conv.n
         : key == "c" ? &conv.c
         : key == "k" ? &conv.k
         : key == "g" ? &conv.groups
                      : nullptr;
}

}  // namespace

std::span<const AxisNames> NamesOfAxes(const Conv& conv) {
  return std::span(kAxes).last(conv.dimensions);
}

std::string LayoutName(const Conv& conv) {
  std::string axes;
  for (const AxisNames& names : NamesOfAxes(conv)) axes += names.input;
  return conv.nhwc ? "n" + axes + "c" : "nc" + axes;
}

std::string ConvShapeName(const Conv& conv) {
  std::string input, filter;
  for (const AxisNames& names : NamesOfAxes(conv)) {
    input += fmt::format("_{}{}", names.input, (conv.*names.axis).input);
    filter += fmt::format("_{}{}", names.filter, (conv.*names.axis).filter);
  }
  std::string name = fmt::format("n{}_c{}{}_k{}{}", conv.n, conv.c, input, conv.k, filter);
  for (const auto& [key, member] : kSteps) {
    std::vector<int64_t> values = conv.EachAxis(member);
    if (std::ranges::count(values, values[0]) == conv.dimensions) values.resize(1);
    name += fmt::format("_{}{}", key, fmt::join(values, "x"));
  }
  return fmt::format("{}_g{}{}", name, conv.groups, conv.nhwc ? "_" + LayoutName(conv) : "");
}

Conv ParseConvShape(const std::string& text, Conv defaults) {
  Conv& conv = defaults;
  std::string lower = text;
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  const std::set<std::string> layouts{"ncw", "nwc", "nchw", "nhwc", "ncdhw", "ndhwc"};
  std::map<std::string, std::vector<int64_t>, std::less<>> given;
  std::istringstream parts(lower);
  for (std::string part; std::getline(parts, part, '_');) {
    const bool is_layout = layouts.contains(part);
    const size_t digits = std::min(part.find_first_of("-0123456789"), part.size());
    const std::string key = is_layout ? "the layout" : part.substr(0, digits);
    const std::vector<int64_t> numbers = NumbersIn(part.substr(digits));
    const bool is_step =
        std::ranges::any_of(kSteps, [&](const auto& step) { return step.first == key; });
    if (int64_t* place = PlaceOf(key, conv); place != nullptr && numbers.size() == 1) {
      *place = numbers[0];
    } else if (is_layout) {
      conv.nhwc = part.back() == 'c';
    } else if (!is_step || numbers.empty()) {
      throw UsageError(fmt::format(
          "shape '{}': cannot read '{}'; a convolution is written as in n8_c64_h56_w56_k64_r3_s3, "
          "then if needed _pad1, _stride2 and _dil1 (or height x width, as in _pad0x3), _g1 and "
          "_nhwc. One dimension has no h and r, and three add d and t",
          text, part));
    }
    if (!given.emplace(key, numbers).second)
      throw UsageError(fmt::format("shape '{}' gives {} twice", text, key));
  }
  for (const auto& [key, member] : kSteps) {
    const auto found = given.find(key);
    if (found == given.end()) continue;
    const std::vector<int64_t>& numbers = found->second;
    if (numbers.size() > 1 && std::ssize(numbers) != conv.dimensions) {
      throw UsageError(fmt::format("shape '{}': {} has {} numbers, and the convolution is {}-D",
                                   text, key, numbers.size(), conv.dimensions));
    }
    for (size_t i = 0; const AxisNames& names : NamesOfAxes(conv))
      conv.*names.axis.*member = numbers[i++ % numbers.size()];
  }
  for (const AxisNames& lacking : std::span(kAxes).first(3 - conv.dimensions))
    conv.*lacking.axis = {};
  return conv;
}

}  // namespace drift
