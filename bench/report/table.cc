#include "bench/report/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "bench/base/text.h"
#include "reference/units.h"

namespace drift {
namespace {

constexpr size_t kColumnCount = std::tuple_size_v<Columns::Cells> + 3;
constexpr size_t kGap = 2;
using LineCells = std::array<std::string, kColumnCount>;

// A, B, ... Z, AA, AB, ...
std::string Letters(size_t number) {
  const char last = static_cast<char>('A' + number % 26);
  return number < 26 ? std::string(1, last) : Letters(number / 26 - 1) + last;
}

// What no reader of the row's figures may miss.
std::string Caveat(const Row& row) {
  if (row.status != Status::kOk) return NameOf(row.status);
  std::vector<std::string> words;
  if (row.verdict.overflowed > 0) words.emplace_back("overflow");
  if (row.verdict.stall) words.emplace_back("stops growing");
  if (row.BreaksDeclaration()) words.emplace_back("promised to repeat");
  if (row.Seconds() && !row.HasSoundTime()) words.emplace_back("spoiled by load");
  if (std::ranges::any_of(row.timings,
                          [](const Timing& each) { return each.conditions.throttled_kept > 0; }))
    words.emplace_back("throttled");
  return Listed(words, words.size());
}

class Table {
 public:
  Table(const Columns::Cells& headings, bool verbose) : verbose_(verbose) {
    AddLine("variant", headings, "bits", "");
  }

  void Add(const Line& line, const Columns::Cells& figures) {
    const Row& row = *line.row;
    const std::optional<ModelLabel>& model = row.variant.model;
    AddLine(row.Name() +
                (row.variant.is_default ? " *"
                 : model                ? fmt::format(" ({})", NameOf(model->evidence))
                                        : "") +
                (row.in_use ? " (in use)" : ""),
            figures,
            (line.mixed ? "mixed" : GroupOf(row)) +
                (line.stands_for > 1 ? fmt::format(" x{}", line.stands_for) : ""),
            Remark(row));
  }

  std::string Text(bool colour) const {
    std::array<size_t, kColumnCount> widths{};
    for (const LineCells& line : lines_) {
      for (size_t i = 0; i < kColumnCount; ++i) widths[i] = std::max(widths[i], line[i].size());
    }
    std::string text;
    for (const LineCells& cells : lines_) {
      std::string line = fmt::format("  {:<{}}", cells[0], widths[0]);
      for (size_t i = 1; i + 1 < kColumnCount; ++i)
        line += fmt::format("{:>{}}", cells[i], widths[i] + kGap);
      if (!cells.back().empty()) line += "  " + cells.back();
      const bool alarming =
          colour && (cells.back().starts_with("wrong") || cells.back().starts_with("failed"));
      text += alarming ? "\033[31m" + line + "\033[0m\n" : line + '\n';
    }
    for (size_t i = 0; i < notes_.size(); ++i)
      text += Wrapped(fmt::format("[{}] {}", i + 1, notes_[i]), kGap);
    return text;
  }

 private:
  void AddLine(const std::string& name, const Columns::Cells& figures, const std::string& bits,
               const std::string& remark) {
    LineCells& cells = lines_.emplace_back(LineCells{name});
    *std::ranges::copy(figures, cells.begin() + 1).out = bits;
    cells.back() = remark;
  }

  // The reference's output is f64, so it would never share a letter.
  std::string GroupOf(const Row& row) {
    if (row.verdict.digest.empty() || row.is_reference) return "-";
    if (row.verdict.distinct > 1) return "~";
    return Letters(groups_.emplace(row.verdict.digest, groups_.size()).first->second);
  }

  std::string Remark(const Row& row) {
    std::string word = Caveat(row);
    if (row.message.empty() || (!verbose_ && row.status == Status::kOk)) return word;
    if (std::ranges::count(notes_, row.message) == 0) notes_.push_back(row.message);
    const auto number = std::ranges::find(notes_, row.message) - notes_.begin() + 1;
    return fmt::format("{}{}[{}]", word, word.empty() ? "" : " ", number);
  }

  bool verbose_;
  std::vector<LineCells> lines_;
  std::map<std::string, size_t> groups_;
  std::vector<std::string> notes_;
};

}  // namespace

Columns UsualColumns(DType input, bool in_bytes) {
  const auto cells = [=](const Row& row) -> Columns::Cells {
    const Verdict& verdict = row.verdict;
    const std::optional<double> seconds = row.Seconds();
    const std::optional<double> noise = row.Noise();
    const Timing& first = row.timings.front();
    const double work =
        (in_bytes ? first.gbytes_per_second : first.gflops).value_or(0) * first.real_seconds;
    const std::optional<int64_t>& workspace = row.variant.workspace_bytes;
    // The output type is too narrow to show more.
    const bool capped = verdict.input_bits == verdict.visible_bits &&
                        verdict.input_bits < FormatOf(input).precision;
    return {TimeText(row),
            noise ? fmt::format("{:.0f}%", 100 * *noise) : "",
            seconds ? NumberText(work / *seconds) : "-",
            ErrorText(verdict.errors.max_relative),
            ErrorText(verdict.errors.l2_relative),
            RepeatsText(row),
            row.source == Source::kModelled ? "-"
            : workspace                     ? BytesText(static_cast<double>(*workspace))
                                            : "own",
            verdict.input_bits > 0
                ? fmt::format("{}{}", capped ? ">=" : "", verdict.input_bits.value_or(0))
                : "-"};
  };
  return {{"time", "+-", in_bytes ? "GB/s" : "GFLOP/s", "max rel", "L2 rel", "repeats", "workspace",
           "input bits"},
          cells};
}

std::string TableText(const std::vector<Line>& lines, const Columns& columns,
                      const OutputStyle& style) {
  Table table(columns.headings, style.verbose);
  for (const Line& line : lines) table.Add(line, columns.cells(*line.row));
  return columns.key + table.Text(style.colour);
}

}  // namespace drift
