#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reference/numbers/format.h"

// The cells of a table, as people type them and spreadsheets save them.
namespace drift {

// Without their quotes and the blanks around them. A space as the delimiter stands for any run of
// blanks. Nothing if a quote is still open at the end.
std::optional<std::vector<std::string>> SplitCells(std::string_view line, char delimiter);

// Without the apostrophe that keeps a spreadsheet from running it as a formula.
std::string_view TextOfCell(std::string_view cell);

// Each of these throws a UsageError that says what is wrong with the cell.
int64_t WholeNumberCell(std::string_view cell, char delimiter, int64_t lowest, int64_t highest);
// A number for each of one to three axes, as (2, 1) or 2x1, or one number for all.
std::vector<int64_t> PerAxisCell(std::string_view cell, size_t axes, char delimiter, int64_t lowest,
                                 int64_t highest);
double DecimalCell(std::string_view cell, char delimiter);
bool YesOrNoCell(std::string_view cell);
DType TypeCell(std::string_view cell);

}  // namespace drift
