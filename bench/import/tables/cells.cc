#include "bench/import/tables/cells.h"

#include <fmt/format.h>

#include <cmath>

#include "bench/import/scan.h"
#include "bench/import/type_names.h"
#include "reference/printable.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

[[noreturn]] void RefuseCell(std::string_view cell, std::string_view cause) {
  throw UsageError(fmt::format("'{}' {}", Printable(cell), cause));
}

// No-break and thin spaces become plain ones, and a typeset minus a hyphen.
std::string Plainly(std::string text) {
  if (std::ranges::all_of(text, [](char letter) { return letter >= 0; }))
    return std::string(Trimmed(text));
  for (const auto& [fancy, plain] : {std::pair<std::string_view, const char*>{"\u00a0", " "},
                                     {"\u202f", " "},
                                     {"\u2009", " "},
                                     {"\u2212", "-"},
                                     {"\u2019", "'"},
                                     {"\u00d7", "x"},
                                     {"\u200b", ""},
                                     {"\ufeff", ""}}) {
    for (size_t at = 0; (at = text.find(fancy, at)) != std::string::npos;)
      text.replace(at, fancy.size(), plain);
  }
  return std::string(Trimmed(text));
}

bool AllDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, IsDigit);
}

// 1,024 or 1 048 576.
bool IsGrouped(std::string_view text, char mark) {
  const Words groups = SplitAt(text, mark);
  return groups.size() > 1 && groups[0].size() <= 3 && !groups[0].starts_with('0') &&
         std::ranges::all_of(groups, AllDigits) &&
         std::all_of(groups.begin() + 1, groups.end(),
                     [](std::string_view group) { return group.size() == 3; });
}

// One comma or point before three digits may mark thousands or decimals. Between commas, a file's
// decimal mark is the point.
bool IsAmbiguous(std::string_view text, char mark, char delimiter) {
  return IsGrouped(text, mark) && std::ranges::count(text, mark) == 1 &&
         (mark == '.' || delimiter != ',');
}

// A spreadsheet keeps a cell as text with an apostrophe, or as ="...".
std::string_view Bare(std::string_view cell) {
  if (cell.starts_with("=\"") && cell.size() > 2 && cell.ends_with('"'))
    cell = cell.substr(2, cell.size() - 3);
  if (cell.starts_with('\'') || cell.starts_with('+')) cell.remove_prefix(1);
  return cell;
}

}  // namespace

std::optional<std::vector<std::string>> SplitCells(std::string_view line, char delimiter) {
  if (delimiter == ' ' || delimiter == '|') line = Trimmed(line);
  if (delimiter == '|' && line.starts_with('|')) line.remove_prefix(1);
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (size_t at = 0; at < line.size(); ++at) {
    const char letter = delimiter == ' ' && line[at] == '\t' ? ' ' : line[at];
    if (letter == '"' && quoted && line.substr(at + 1).starts_with('"')) {
      cells.back() += line[at++];
    } else if (letter == '"' && (quoted || Trimmed(cells.back()).empty())) {
      quoted = !quoted;
    } else if (letter != delimiter || quoted) {
      cells.back() += letter;
    } else if (delimiter != ' ' || !cells.back().empty()) {
      cells.emplace_back();
    }
  }
  if (quoted) return std::nullopt;
  for (std::string& cell : cells) cell = Plainly(std::move(cell));
  return cells;
}

int64_t WholeNumberCell(std::string_view cell, char delimiter, int64_t lowest, int64_t highest) {
  std::string text(Bare(cell));
  for (const char mark : {',', '.'}) {
    if (IsAmbiguous(text, mark, delimiter))
      RefuseCell(cell,
                 "is ambiguous: its mark may be for thousands or decimals; write digits only");
  }
  if ((delimiter == ',' || delimiter == ' ') && text.size() == 3 && text[0] == '0' &&
      AllDigits(text)) {
    RefuseCell(cell, "looks like the end of a number such as 4,096; write plain digits");
  }
  // 512.0, as pandas writes a column that has gaps.
  const size_t point = text.find_last_of(".,");
  if (point != std::string::npos && text.find_first_not_of('0', point + 1) == std::string::npos &&
      !IsGrouped(text, text[point]) && std::ranges::count(text, text[point]) == 1) {
    text.resize(point);
  }
  for (const char mark : {',', '.', ' ', '\'', '_', '\xa0'}) {
    if (IsGrouped(text, mark)) std::erase(text, mark);
  }
  std::optional<int64_t> number = NumberIn<int64_t>(text);
  // numpy.savetxt writes 1.024000000000000000e+03. Shorter ones may have lost digits.
  const size_t exponent = text.find_first_of("eE");
  if (const std::optional<double> real = NumberIn<double>(text);
      real && exponent != std::string::npos && *real >= 0 && *real <= 0x1p53) {
    if (std::pow(10.0, static_cast<double>(exponent) - 1) <= *real && exponent > 1)
      RefuseCell(cell, "may have been rounded by a spreadsheet; write all its digits");
    if (*real == std::floor(*real)) number = static_cast<int64_t>(*real);
  }
  if (!number || *number < lowest || *number > highest)
    RefuseCell(cell, fmt::format("is not a whole number from {} to {}", lowest, highest));
  return *number;
}

std::vector<int64_t> PerAxisCell(std::string_view cell, size_t axes, char delimiter, int64_t lowest,
                                 int64_t highest) {
  const bool bracketed = (cell.starts_with('(') && cell.ends_with(')')) ||
                         (cell.starts_with('[') && cell.ends_with(']'));
  Words parts = bracketed ? SplitAt(cell.substr(1, cell.size() - 2), ',') : SplitAt(cell, 'x');
  if (axes == 1 && parts.size() == 2 && parts[1].empty()) parts.pop_back();  // Python's (2,).
  if (parts.size() != axes && (bracketed || parts.size() != 1)) {
    RefuseCell(cell, std::array{"is not one number", "is not one number or two, such as (2, 1)",
                                "is not one number or three, such as (1, 2, 2)"}[axes - 1]);
  }
  std::vector<int64_t> numbers(axes);
  for (size_t i = 0; i < axes; ++i)
    numbers[i] = WholeNumberCell(Trimmed(parts[i % parts.size()]), delimiter, lowest, highest);
  return numbers;
}

std::string_view TextOfCell(std::string_view cell) {
  return cell.starts_with('\'') && cell.find_first_of("=+-@") == 1 ? cell.substr(1) : cell;
}

double DecimalCell(std::string_view cell, char delimiter) {
  std::string text(Bare(cell));
  const std::string_view magnitude = std::string_view{text}.substr(text.starts_with('-') ? 1 : 0);
  if (IsGrouped(magnitude, ',') || (delimiter == ';' && IsGrouped(magnitude, '.')))
    RefuseCell(cell, "is ambiguous: its mark may be for thousands or decimals; add or drop a zero");
  std::ranges::replace(text, ',', '.');
  const std::optional<double> number = NumberIn<double>(text);
  if (!number || !std::isfinite(*number)) RefuseCell(cell, "is not a finite number");
  return *number;
}

bool YesOrNoCell(std::string_view cell) {
  const std::string word = " " + LowerCase(Bare(cell)) + " ";
  if (word.find(' ', 1) == word.size() - 1) {
    if (Contains(" 1 1.0 true t yes y x wahr vrai ", word)) return true;
    if (Contains(" 0 0.0 false f no n - falsch faux ", word)) return false;
  }
  RefuseCell(cell, "is not yes or no (true or false, 1 or 0, T or N)");
}

DType TypeCell(std::string_view cell) {
  if (const std::optional<DType> type = DTypeSpelled(cell)) return *type;
  const std::string word = LowerCase(cell);
  if (word == "fp8" || word == "f8" || word == "float8")
    RefuseCell(cell, "is ambiguous: write e4m3 or e5m2");
  if (word == "tf32") RefuseCell(cell, "is a mode, not a type: write f32, which has tf32 variants");
  RefuseCell(cell, "is not one of f64, f32, f16, bf16, e4m3, e5m2");
}

}  // namespace drift
