#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "kernels/backend.h"

// The variants of the `splitk` back end, before either half adds /threads:N or /cuda and its
// workspace. docs/backends.md defines them.
namespace drift {

// The terms of each part but the last.
constexpr int64_t SplitLength(int64_t k, int64_t parts) {
  return ((k + parts - 1) / parts + 15) / 16 * 16;
}

// Why neither half can take the problem's types, or nothing.
inline std::string WhySplitkLacks(const Problem& problem) {
  const auto has = [](DType dtype) { return dtype != DType::kF64 && !IsFp8(dtype); };
  if (has(problem.dtype) && has(problem.out_dtype)) return "";
  if (std::holds_alternative<Gemm>(problem.op)) return "it has f32, f16 and bf16 only";
  if (problem.dtype == DType::kF64 && problem.out_dtype == DType::kF64) return "";
  return "it has f32, f16, bf16, and f64 to f64 only";
}

inline std::set<int64_t> SplitCounts(int64_t k, const Query& query) {
  std::set<int64_t> counts;
  if (query.search == Search::kQuick)
    counts = k >= 8192 ? std::set<int64_t>{4, 32} : std::set<int64_t>{4};
  if (query.search > Search::kQuick) counts = {2, 3, 4, 8, 16, 32, 64, 128};
  if (query.named.starts_with("splitk:"))
    counts.insert(std::strtoll(query.named.c_str() + 7, nullptr, 10));
  std::erase_if(counts, [&](int64_t parts) { return parts < 2 || parts > 4096; });
  return counts;
}

// Settings: `splitk`, and `reduce`, which is atomic, ordered or output.
inline Listing ListSplitkGemm(const Problem& problem, const Query& query) {
  Listing listing;
  const int64_t k = std::get<Gemm>(problem.op).k;
  std::vector<int64_t> too_many;
  for (const int64_t parts : SplitCounts(k, query)) {
    if ((parts - 1) * SplitLength(k, parts) >= k) {
      too_many.push_back(parts);
      continue;
    }
    for (const std::string merge : {"atomic", "ordered", "output"}) {
      if (merge == "output" && problem.out_dtype == DType::kF32) continue;
      Variant variant{.name = fmt::format("splitk:{}/reduce:{}", parts, merge),
                      .settings = {{"splitk", parts}, {"reduce", merge}},
                      .arithmetic = PlainArithmetic(problem.dtype),
                      .declared_repeatable = merge != "atomic"};
      if (merge != "atomic") variant.same_bits = variant.name;
      if (merge == "output") {
        variant.arithmetic.partial_sums = FormatOf(problem.out_dtype);
        variant.arithmetic.partial_count = static_cast<int>(parts);
      }
      listing.variants.push_back(std::move(variant));
    }
  }
  if (!too_many.empty()) {
    listing.unsupported.push_back(
        {"*",
         fmt::format("in {} parts, each a multiple of 16 terms, the last would be empty",
                     fmt::join(too_many, " or ")),
         std::ssize(too_many)});
  }
  return listing;
}

// Settings: `method`, which is the name.
inline Listing ListSplitkSum(const Problem& problem) {
  Listing listing;
  for (const std::string method : {"sequential", "compensated", "tree", "atomic", "exact"}) {
    if (method == "exact" && problem.dtype == DType::kF64) {
      listing.unsupported.push_back({method, "its integer bins hold f32 values only"});
      continue;
    }
    Variant variant{.name = method,
                    .settings = {{"method", method}},
                    .arithmetic = PlainArithmetic(problem.dtype),
                    .declared_repeatable = method != "atomic"};
    if (method != "atomic") variant.same_bits = method;
    listing.variants.push_back(std::move(variant));
  }
  return listing;
}

// Settings: `method`. The accumulator is the declared one.
inline Listing ListSplitkScatter(const Problem& problem) {
  Listing listing;
  for (const std::string method : {"atomic", "sorted"}) {
    Variant variant{.name = method,
                    .settings = {{"method", method}},
                    .arithmetic = PlainArithmetic(problem.dtype),
                    .declared_repeatable = method != "atomic"};
    if (method != "atomic") variant.same_bits = variant.name;
    listing.variants.push_back(variant);
    if (SizeOf(problem.dtype) > 2 || problem.out_dtype != problem.dtype) continue;
    variant.name += fmt::format("/acc_{}", NameOf(problem.dtype));
    variant.arithmetic.accumulator = FormatOf(problem.dtype);
    if (method != "atomic") variant.same_bits = variant.name;
    listing.variants.push_back(variant);
  }
  return listing;
}

inline Listing ListSplitk(const Problem& problem, const Query& query) {
  if (const std::string reason = WhySplitkLacks(problem); !reason.empty())
    return {{}, {{"*", reason}}, {}};
  if (std::holds_alternative<Scatter>(problem.op)) return ListSplitkScatter(problem);
  return std::holds_alternative<Sum>(problem.op) ? ListSplitkSum(problem)
                                                 : ListSplitkGemm(problem, query);
}

}  // namespace drift
