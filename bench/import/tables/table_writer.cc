#include <fmt/format.h>

#include <map>
#include <set>

#include "bench/import/scan.h"
#include "bench/import/tables/table.h"
#include "reference/operation.h"

namespace drift {
namespace {

using Cells = std::map<std::string, std::string, std::less<>>;

constexpr std::string_view kColumnOrder =
    "op dtype out_dtype input shape m n c d h w k t r s batch trans_a trans_b lda ldb ldc alpha "
    "beta "
    "bias pad_d pad_h pad_w stride_d stride_h stride_w dilation_d dilation_h dilation_w groups "
    "layout calls compute in_use label";

// A spreadsheet would run text that starts like a formula.
std::string TextCell(const std::string& text) {
  if (text.find_first_of("=+-@") != 0 && text.find_first_of(",\"") == std::string::npos)
    return text;
  std::string cell = text.find_first_of("=+-@") == 0 ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

// What is at its default stays empty, so that a size can be edited without its leading dimension.
Cells CellsOf(const Problem& problem) {
  const Operation& operation = OperationOf(problem);
  Cells cells{{"op", std::string(operation.name())}, {"dtype", std::string(NameOf(problem.dtype))}};
  if (problem.out_dtype != DefaultOutput(problem.dtype))
    cells["out_dtype"] = NameOf(problem.out_dtype);
  if (problem.input != InputKind::kUniform && problem.input != InputKind::kFile)
    cells["input"] = NameOf(problem.input);
  if (operation.family() != "gemm" && operation.family() != "conv") {
    cells["shape"] = operation.ShapeName(problem);
    return cells;
  }
  for (const auto& [key, fact] : operation.Describe(problem))
    cells[key] = std::visit([](const auto& value) { return fmt::format("{}", value); }, fact);
  if (const Gemm* gemm = std::get_if<Gemm>(&problem.op)) {
    if (gemm->A().leading == gemm->A().columns) cells.erase("lda");
    if (gemm->B().leading == gemm->B().columns) cells.erase("ldb");
    if (gemm->C().leading == gemm->C().columns) cells.erase("ldc");
    if (gemm->alpha == 1) cells.erase("alpha");
    if (gemm->beta == 0) cells.erase("beta");
  }
  return cells;
}

template <typename Visit>
void ForEachRow(const std::vector<ListedProblem>& problems, const Visit& visit) {
  for (const auto& [problem, usage] : problems) {
    Cells cells = CellsOf(problem);
    cells["label"] = TextCell(usage.label);
    if (usage.calls.empty()) visit(cells);
    for (const auto& [use, calls] : usage.calls) {
      cells["calls"] = std::to_string(calls);
      cells["compute"] = TextCell(use.compute);
      cells["in_use"] = TextCell(use.variant);
      visit(cells);
    }
  }
}

}  // namespace

std::string TableOf(const std::vector<ListedProblem>& problems) {
  std::set<std::string, std::less<>> filled;
  ForEachRow(problems, [&](const Cells& cells) {
    for (const auto& [column, cell] : cells) {
      if (!cell.empty()) filled.insert(column);
    }
  });
  Words columns = SplitAt(kColumnOrder, ' ');
  std::erase_if(columns, [&](std::string_view column) { return !filled.contains(column); });
  std::string text;
  const auto write = [&](const auto& cell_of) {
    for (const std::string_view column : columns)
      text.append(cell_of(column)).push_back(column == columns.back() ? '\n' : ',');
  };
  write([](std::string_view column) { return column; });
  ForEachRow(problems, [&](const Cells& cells) {
    write([&](std::string_view column) {
      const auto cell = cells.find(column);
      return cell == cells.end() ? "" : cell->second;
    });
  });
  return text;
}

}  // namespace drift
