#include "reference/ops/gemm/gemm_anatomy.h"

#include <set>

#include "reference/numbers/divide_up.h"

namespace drift {
namespace {

Problem WithRows(Problem problem, int64_t m) {
  Gemm& gemm = std::get<Gemm>(problem.op);
  if (gemm.trans_a && gemm.lda != 0) gemm.lda += m - gemm.m;  // The same padding.
  gemm.m = m;
  return problem;
}

std::vector<std::pair<std::string, Problem>> LayoutsOf(const Problem& problem) {
  std::vector<std::pair<std::string, Problem>> layouts;
  const auto add = [&](const std::string& name) -> Gemm& {
    Gemm& gemm = std::get<Gemm>(layouts.emplace_back(name, problem).second.op);
    gemm.lda = gemm.ldb = gemm.ldc = 0;
    return gemm;
  };
  for (const std::string name : {"nn", "nt", "tn", "tt"}) {
    Gemm& gemm = add(name);
    gemm.trans_a = name[0] == 't';
    gemm.trans_b = name[1] == 't';
  }
  Gemm& padded = add("padded");
  padded.lda = padded.A().columns + 1;
  padded.ldb = padded.B().columns + 1;
  padded.ldc = padded.n + 1;
  return layouts;
}

// Each call has its own dense slice of B and C, as each device has under tensor parallelism.
Recut ColumnSlices(const Problem& problem) {
  const int64_t n = std::get<Gemm>(problem.op).n;
  const std::set<int64_t> usual{DivideUp(n, 8), DivideUp(n, 4), DivideUp(n, 2), n};
  const auto calls = [=](int64_t columns) {
    std::vector<Overlap> slices;
    for (int64_t first = 0; first < n && columns <= n; first += columns) {
      slices.push_back({problem, {{"b", {first}}, {"bias", {first}}, {"c", {first}}}});
      Gemm& gemm = std::get<Gemm>(slices.back().problem.op);
      gemm.n = std::min(columns, n - first);
      if (gemm.n < n) gemm.ldc = 0;
      if (gemm.n < n && !gemm.trans_b) gemm.ldb = 0;
    }
    return slices;
  };
  return {"n", "the columns in one call", {problem}, {usual.begin(), usual.end()}, calls};
}

Recut FewerProducts(const Problem& problem) {
  const int64_t batch = std::get<Gemm>(problem.op).batch;
  std::set<int64_t> usual{1, DivideUp(batch, 2), batch};
  for (int64_t count = 2; count < batch; count *= 4) usual.insert(count);
  const auto calls = [=](int64_t count) {
    std::vector<Overlap> groups;
    for (int64_t first = 0; first < batch && count <= batch; first += count) {
      const std::vector<int64_t> shift{first, 0, 0};
      groups.push_back({problem, {{"a", shift}, {"b", shift}, {"c", shift}}});
      std::get<Gemm>(groups.back().problem.op).batch = std::min(count, batch - first);
    }
    return groups;
  };
  return {"count",
          "the products in one call, where 1 is a loop",
          {problem},
          {usual.begin(), usual.end()},
          calls};
}

Recut ZeroBias(const Problem& problem) {
  const auto calls = [=](int64_t zeros) {
    Problem call = problem;
    std::get<Gemm>(call.op).bias = zeros != 0;
    return std::vector<Overlap>{{call}};
  };
  return {"bias", "none against one of zeros", calls(0).front(), {0, 1}, calls, {"none", "zeros"}};
}

}  // namespace

Anatomy GemmAnatomy(const Problem& problem) {
  const Gemm& gemm = std::get<Gemm>(problem.op);
  const int rows = gemm.batch > 1 ? 1 : 0;
  Anatomy anatomy{.operands = {{.batch = rows, .sum = rows + 1}, {.sum = rows}},
                  .sum_length = gemm.k,
                  .output_batch_axis = rows,
                  .usual_largest_batch = 64,
                  .with_batch = [problem](int64_t m) { return WithRows(problem, m); },
                  .layouts = LayoutsOf(problem),
                  .recuts = {ColumnSlices(problem), FewerProducts(problem), ZeroBias(problem)}};
  if (gemm.bias) anatomy.operands.emplace_back();
  if (gemm.beta != 0) anatomy.operands.push_back({.batch = rows});
  return anatomy;
}

}  // namespace drift
