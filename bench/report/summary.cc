#include "bench/report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/base/text.h"
#include "bench/row/phrases.h"

namespace drift {
namespace {

using Field = std::vector<const Row*>;

Field Where(const Field& field, const std::function<bool(const Row&)>& holds) {
  Field kept;
  std::ranges::copy_if(field, std::back_inserter(kept),
                       [&](const Row* row) { return holds(*row); });
  return kept;
}

// All of them, if none is so.
Field Preferring(const Field& field, const std::function<bool(const Row&)>& holds) {
  const Field kept = Where(field, holds);
  return kept.empty() ? field : kept;
}

Field Contenders(const std::vector<Row>& rows) {
  const bool on_gpu = std::ranges::any_of(rows, &Row::on_gpu);
  Field field;
  for (const Row& row : rows) {
    if (row.Contends() && row.on_gpu == on_gpu) field.push_back(&row);
  }
  return Preferring(field, [](const Row& row) { return !row.is_teaching; });
}

// Null if none has a time that counts.
const Row* Fastest(const Field& field) {
  const Field timed = Where(field, &Row::HasSoundTime);
  return timed.empty() ? nullptr : *std::ranges::min_element(timed, {}, &Row::Seconds);
}

// The time of `row` over that of `other`. Absent unless both count.
std::optional<double> Ratio(const Row* row, const Row* other) {
  if (row == nullptr || other == nullptr || !row->HasSoundTime() || !other->HasSoundTime())
    return std::nullopt;
  return row->Seconds().value_or(0) / other->Seconds().value_or(1);
}

// Whether one is slower than the other by more than their noise, which takes three samples.
bool IsSlower(const Row* row, const Row* other) {
  return Ratio(row, other) && Ratio(row, other) > 1 + std::hypot(row->Noise().value_or(HUGE_VAL),
                                                                 other->Noise().value_or(HUGE_VAL));
}

// The error as a multiple of what plain arithmetic reaches at most.
std::optional<double> Excess(const Json& problem, const Row& row) {
  const Json ordinary = problem.value("ordinary_l2_err", Json());
  const std::optional<double>& error = row.verdict.errors.l2_relative;
  return ordinary.is_null() || !error ? std::nullopt
                                      : std::optional(*error / ordinary.get<double>());
}

const Row* Cure(const Field& field) {
  const Field repeated = Where(field, &Row::Repeated);
  return Fastest(repeated) != nullptr || repeated.empty() ? Fastest(repeated) : repeated.front();
}

bool IsDefault(const Row& row) { return row.in_use || row.variant.is_default; }

// Without a default, the fastest stands for one, or else the most accurate.
const Row* Subject(Field field) {
  field = Preferring(Preferring(field, &Row::in_use), IsDefault);
  if (field.empty()) return nullptr;
  // What the user's program gets is its framework's default, and not that of a library of ours.
  if (const Field own = Where(field, &Row::is_framework); !own.empty() && IsDefault(*own.front()))
    field = Where(own, [&](const Row& row) { return row.backend == own.front()->backend; });
  // One that promises the same bits everywhere is a choice, and not what a program gets unasked.
  if (IsDefault(*field.front()))
    field = Preferring(field, [](const Row& row) { return row.variant.same_bits.empty(); });
  return Fastest(field) != nullptr ? Fastest(field)
                                   : *std::ranges::min_element(field, {}, &Row::Error);
}

// A default that gave no usable result, or null.
const Row* BrokenDefault(const std::vector<Row>& rows) {
  const auto found = std::ranges::find_if(rows, [](const Row& row) {
    return IsDefault(row) && !row.Contends() && !row.is_reference &&
           row.source != Source::kModelled;
  });
  return found == rows.end() ? nullptr : &*found;
}

bool HasRival(const Field& field) { return Where(field, &Row::HasSoundTime).size() > 1; }

std::string DefaultLine(const Row& row, const Field& field, const Row* broken) {
  std::string text = row.in_use           ? "In use"
                     : IsDefault(row)     ? "Default"
                     : row.HasSoundTime() ? "Fastest"
                                          : "Most accurate";
  if (broken != nullptr) {
    text = fmt::format("The default {} is unusable ({}). {}", broken->Name(),
                       broken->status == Status::kOk ? "overflow" : NameOf(broken->status),
                       text == "Default" ? "Another" : text);
  } else if (!IsDefault(row)) {
    text = "No default ran. " + text;
  }
  text += ": " + row.Name();
  if (!row.Seconds()) return text + ", simulated, so without a time.";
  if (!row.HasSoundTime())
    return text + ". The machine's load spoiled its time, so it is not ranked.";
  const Row* fastest = Fastest(field);
  const std::string timed = fmt::format("{}, {}", text, TimeText(row));
  if (!row.Noise() && field.size() > 1) return timed + " from too few samples to rank.";
  if (!IsSlower(&row, fastest))
    return timed + (HasRival(field) ? ". None is clearly faster." : ".");
  return fmt::format(
      "{}. {} is {}x as fast, with {}.", timed, fastest->Name(),
      NumberText(Ratio(&row, fastest).value_or(1)),
      fastest->verdict.digest == row.verdict.digest ? "the same bits" : ErrorPhrase(*fastest));
}

std::string ErrorLine(const Json& problem, const Row& row, const Field& field) {
  const std::optional<double> excess = Excess(problem, row);
  if (!excess)
    return fmt::format("Its {} has no yardstick here, and is within the variant's limit.",
                       ErrorPhrase(row));
  const Json terms = problem["shape"].value("terms", Json());
  const std::string setting = problem["out_dtype"].get<std::string>() +
                              (terms.is_null() ? "" : " and " + terms.dump() + " terms");
  const std::string ordinary = ErrorText(problem["ordinary_l2_err"].get<double>());
  if (*excess <= 1)
    return fmt::format("Its {} is ordinary for {} (up to {}).", ErrorPhrase(row), setting,
                       ordinary);
  const Row* best = *std::ranges::min_element(field, {}, &Row::Error);
  const Verdict& verdict = row.verdict;
  return fmt::format(
      "Its {} is above the ordinary for {} (up to {}){}.{}", ErrorPhrase(row), setting, ordinary,
      verdict.input_bits < verdict.visible_bits
          ? fmt::format(": inputs are cut to {} bits", verdict.input_bits.value_or(0))
          : "",
      Excess(problem, *best) <= 1
          ? fmt::format(" {} has {}.", best->Name(), ErrorText(best->Error()))
          : "");
}

std::string RepeatLine(const Row& row, const Field& field, const std::vector<Row>& rows) {
  const Verdict& verdict = row.verdict;
  if (verdict.runs < 2) return "One run cannot show whether it repeats.";
  if (row.Repeated()) {
    std::set<std::string> results;
    for (const Row& each : rows) {
      if (each.Contends()) results.insert(each.verdict.digest);
    }
    return fmt::format(
        "It gave the same bits in {} runs, so repeating costs nothing.{}", verdict.runs,
        results.size() > 1
            ? fmt::format(" The {} variants give {} different results.",
                          std::ranges::count_if(rows, &Row::Contends), results.size())
            : "");
  }
  const std::string drift =
      verdict.distinct > 1
          ? fmt::format("It gave {} different outputs in {} runs", verdict.distinct, verdict.runs)
          : fmt::format("It gave the same bits in {} runs, but its library says that it may not",
                        verdict.runs);
  const Row* cure = Cure(field);
  if (cure == nullptr) return drift + ", and no variant repeated.";
  const std::optional<double> cost = Ratio(cure, &row);
  return fmt::format(
      "{}. {} repeats{}.", drift, cure->Name(),
      !cost
          ? ""
          : fmt::format(", at {}x the time{}", NumberText(*cost),
                        IsSlower(cure, &row) || IsSlower(&row, cure) ? "" : " (within the noise)"));
}

// About the default if it stalled, and otherwise about the first row that did.
std::optional<std::string> StallLine(const std::vector<Row>& rows) {
  Field stalled;
  const Row* sound = nullptr;
  for (const Row& row : rows) {
    if (row.status == Status::kOk && row.verdict.stall) stalled.push_back(&row);
    if (row.Contends() && !row.verdict.stall && (sound == nullptr || row.Error() < sound->Error()))
      sound = &row;
  }
  if (stalled.empty()) return std::nullopt;
  const Row& row = *Preferring(stalled, IsDefault).front();
  return fmt::format(
      "In {}{}, {}.{}", row.Name(),
      stalled.size() > 1 ? fmt::format(" (one of {})", stalled.size()) : "",
      StallText(row.verdict.stall.value_or(Stall())),
      sound == nullptr ? "" : fmt::format(" {} has {}.", sound->Name(), ErrorPhrase(*sound)));
}

}  // namespace

std::vector<std::string> Summarise(const Json& problem, const std::vector<Row>& rows) {
  const Field field = Contenders(rows);
  if (const Row* row = Subject(field)) {
    std::vector lines{DefaultLine(*row, field, BrokenDefault(rows)),
                      ErrorLine(problem, *row, field), RepeatLine(*row, field, rows)};
    if (const std::optional<std::string> stall = StallLine(rows)) lines.push_back(*stall);
    return lines;
  }
  const bool tried = std::ranges::any_of(
      rows, [](const Row& row) { return !row.is_reference && row.source != Source::kModelled; });
  return tried ? std::vector<std::string>{"No variant gave a usable result."}
               : std::vector<std::string>();
}

void RunSummary::Tally::Add(double amount, const std::string& name) {
  if (count++ > 0 && amount <= most) return;
  most = amount;
  problem = name;
}

void RunSummary::Add(const Json& problem, const std::vector<Row>& rows) {
  if (const Row* broken = BrokenDefault(rows)) return broken_.Add(1, broken->FullName());
  const Field field = Contenders(rows);
  const Row* row = Subject(field);
  if (row == nullptr || !IsDefault(*row)) return;
  ++problems_;
  timed_ += row->HasSoundTime() && row->Noise() && HasRival(field) ? 1 : 0;
  if (IsSlower(row, Fastest(field)))
    slower_.Add(Ratio(row, Fastest(field)).value_or(1), row->problem);
  const std::optional<double> excess = Excess(problem, *row);
  judged_ += excess ? 1 : 0;
  if (excess > 1) inaccurate_.Add(excess.value_or(1), row->problem);
  repeated_ += row->Repeated() ? 1 : 0;
  if (row->Repeated() || row->verdict.runs < 2) return;
  varying_.Add(row->verdict.distinct, row->problem);
  if (const std::optional<double> cost = Ratio(Cure(field), row)) curable_.Add(*cost, row->problem);
}

std::vector<std::string> RunSummary::Lines() const {
  if (problems_ + broken_.count < 2) return {};
  const std::string broken =
      broken_.count == 0 ? ""
                         : fmt::format("A default is unusable on {} of {}, first {}. ",
                                       broken_.count, problems_ + broken_.count, broken_.problem);
  if (problems_ == 0) return {broken};
  const auto most = [](const Tally& tally, const char* lead, const char* unit) {
    return tally.count == 0
               ? ""
               : fmt::format("{} {}x{}, on {}", lead, NumberText(tally.most), unit, tally.problem);
  };
  return {timed_ == 0
              ? "No default has a time that can be ranked."
              : fmt::format("Another variant is clearly faster than the default on {} of {}{}.",
                            slower_.count, timed_, most(slower_, ": up to", "")),
          broken + fmt::format("The default's error is ordinary on {} of {}{}.",
                               judged_ - inaccurate_.count, judged_,
                               most(inaccurate_, ", and reaches", " that")),
          repeated_ + varying_.count == 0
              ? "One run cannot show whether a default repeats."
              : fmt::format("The default repeats on {} of {}{}{}.", repeated_,
                            repeated_ + varying_.count,
                            varying_.count == 0   ? ", so repeating costs nothing"
                            : curable_.count == 0 ? ", and not on " + varying_.problem
                                                  : "",
                            most(curable_, "; repeating takes up to", " the time"))};
}

}  // namespace drift
