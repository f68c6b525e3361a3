#include "reference/ops/scatter/scatter_reference.h"

#include <fmt/format.h>

#include <cfloat>
#include <cmath>

#include "reference/cpu/threads.h"
#include "reference/numbers/convert.h"
#include "reference/numbers/double_double.h"
#include "reference/ops/scatter/segments.h"

namespace drift {
namespace {

// Terms of random signs do not lead further than this many times Reach::walk.
constexpr double kChanceReach = 6;
// Two orders of one sum err alike, so an output is about as far from one of them as the other is.
constexpr double kLikeAnOrder = 3;

// What a limit needs beyond the reference's own figures.
struct Course {
  struct Shares {
    float walk, peak;  // A Reach, over the scale.
  };

  Segments segments;
  int64_t width;
  Format input;
  std::vector<Shares> reaches;
};

// One output's sum, in the order of the indices.
struct Tally {
  DoubleDouble sum;
  double scale = 0, squares = 0, lowest = 0, highest = 0;

  void Add(double term, double unit) {
    sum.AddProduct(term, 1);
    scale += std::abs(term);
    squares += (term / unit) * (term / unit);
    lowest = std::min(lowest, sum.high);
    highest = std::max(highest, sum.high);
  }
};

std::span<const int32_t> IndicesOf(const Inputs& inputs) {
  const Tensor& index = inputs[Scatter::kIndex];
  return {reinterpret_cast<const int32_t*>(index.data()),
          static_cast<size_t>(index.layout().Elements())};
}

// Never less than `margin`.
float AtLeast(double margin) {
  if (margin == 0) return 0;
  return std::nextafter(static_cast<float>(std::min<double>(margin, FLT_MAX)), FLT_MAX);
}

// Each row of y is held to the limit of a sum of as many terms as it has, and then one rounding.
// The `usual` limit leaves out errors that share a sign, and the allowance for a gross error.
Limit ScatterLimit(const Course& course, const Reference& reference, const Arithmetic& arithmetic,
                   const Format& output, bool usual) {
  auto margins = std::make_shared<std::vector<Margin>>(reference.value.size());
  Limit whole{.output = output, .margins = margins};
  Reference shape;
  shape.sum = reference.sum;
  shape.relative_error = reference.relative_error;
  const double stored = arithmetic.output_roundings * output.UnitRoundoff();
  for (int64_t row = 0; row * course.width < std::ssize(*margins); ++row) {
    shape.sum.products = std::ssize(course.segments.Of(row));
    if (shape.sum.products == 0) continue;
    Limit limit = DeriveLimit(arithmetic, course.input, kF64, shape);
    if (usual) {
      limit.of_sums = kWalkMargin * std::sqrt(static_cast<double>(shape.sum.products)) *
                      arithmetic.accumulator.UnitRoundoff();
      limit.of_drift = 0;
    }
    limit.absolute += arithmetic.flushes_subnormals ? output.MinNormal() : output.MinSubnormal();
    whole.relative = std::max(whole.relative, limit.relative + stored * (1 + limit.relative));
    whole.absolute = std::max(whole.absolute, limit.absolute);
    for (int64_t at = row * course.width; at < (row + 1) * course.width; ++at) {
      const double size = std::abs(reference.value[at]);
      const double scale = reference.scale[at];
      if (scale == 0) continue;
      const Reach reach{course.reaches[at].walk * scale, course.reaches[at].peak * scale};
      const double in_sum = limit.Allowed(size, scale, reach);
      const double allowed = in_sum + stored * (size + in_sum);
      // Only terms that cancel can hide an overflow from the answer. Any other keeps its sign.
      const double farthest = std::min(scale, reach.peak + kChanceReach * reach.walk);
      const bool hidden = farthest >= limit.overflow_scale && scale - size > allowed;
      const float margin = hidden || !(allowed < FLT_MAX) ? HUGE_VALF : AtLeast(allowed);
      (*margins)[at] = {margin, margin};
    }
  }
  return whole;
}

std::shared_ptr<const Course> AddUp(const Problem& problem, const Inputs& inputs,
                                    Reference& reference) {
  const Scatter& scatter = std::get<Scatter>(problem.op);
  const Tensor& x = inputs[Scatter::kX];
  const int64_t outputs = scatter.into * scatter.width;
  auto course = std::make_shared<Course>(Course{{IndicesOf(inputs), scatter.into},
                                                scatter.width,
                                                FormatOf(problem.dtype),
                                                std::vector<Course::Shares>(outputs)});
  reference.sum = {.products = course->segments.longest(), .largest_right = 1};
  ForEachChunk(x, [&](int64_t, std::span<const double> values) {
    for (const double value : values)
      reference.sum.largest_left = std::max(reference.sum.largest_left, std::abs(value));
  });
  const double unit = std::max(reference.sum.largest_left, DBL_MIN);
  reference.value.resize(outputs);
  reference.scale.resize(outputs);
  if (problem.dtype == DType::kF64) reference.low.resize(outputs);
  constexpr int64_t kStrip = 64;
  const int64_t strips = (scatter.width + kStrip - 1) / kStrip;
#pragma omp parallel for schedule(dynamic, 16) \
    num_threads(DefaultThreads()) if (x.layout().Elements() > 65536)
  for (int64_t job = 0; job < scatter.into * strips; ++job) {
    const int64_t left = job % strips * kStrip;
    std::array<double, kStrip> buffer;
    std::array<Tally, kStrip> tallies;
    const std::span terms(buffer.data(), std::min(kStrip, scatter.width - left));
    for (const int64_t source : course->segments.Of(job / strips)) {
      x.Read(source * scatter.width + left, terms);
      for (size_t i = 0; i < terms.size(); ++i) tallies[i].Add(terms[i], unit);
    }
    int64_t at = job / strips * scatter.width + left;
    for (const Tally& tally : std::span(tallies).first(terms.size())) {
      const DoubleDouble sum = tally.sum.Normalised();
      reference.value[at] = sum.high;
      if (!reference.low.empty()) reference.low[at] = sum.low;
      reference.scale[at] = tally.scale;
      const double scale = std::max(tally.scale, DBL_MIN);
      course->reaches[at++] = {static_cast<float>(std::sqrt(tally.squares) * unit / scale),
                               static_cast<float>((tally.highest - tally.lowest) / scale)};
    }
  }
  return course;
}

// Whether the output is as near to the sums that `accumulator` gives, term by term in the order of
// the indices, as the sums in the opposite order are.
bool ResemblesSumsIn(DType accumulator, const Course& course, const Tensor& x,
                     const Tensor& observed) {
  const int64_t width = course.width;
  std::vector<double> terms(width), seen(width);
  std::vector<double> stored(width);  // Room enough for any type.
  const auto round = [&](std::vector<double>& values, DType dtype) {
    Encode(std::span<const double>(values), dtype, stored.data(), 1);
    Decode(dtype, stored.data(), 1, std::span(values));
  };
  const auto add_up = [&](auto first, auto end) {
    std::vector<double> sums(width);
    for (; first != end; ++first) {
      x.Read(*first * width, terms);
      for (int64_t i = 0; i < width; ++i) sums[i] += terms[i];
      round(sums, accumulator);
    }
    round(sums, observed.dtype());
    return sums;
  };
  double from_output = 0;
  double from_other_order = 0;
  for (int64_t row = 0; row < observed.layout().Rows(); ++row) {
    const std::span<const int32_t> sources = course.segments.Of(row);
    const std::vector<double> forward = add_up(sources.begin(), sources.end());
    const std::vector<double> backward = add_up(sources.rbegin(), sources.rend());
    observed.Read(row * width, seen);
    for (int64_t i = 0; i < width; ++i) {
      // The limit has judged those that overflowed.
      if (!std::isfinite(forward[i] + backward[i] + seen[i])) continue;
      from_output = std::max(from_output, std::abs(seen[i] - forward[i]));
      from_other_order = std::max(from_other_order, std::abs(backward[i] - forward[i]));
    }
  }
  return from_output <= kLikeAnOrder * from_other_order;
}

}  // namespace

Reference ScatterReference(const Problem& problem, const Inputs& inputs) {
  Reference reference;
  const std::shared_ptr<const Course> course = AddUp(problem, inputs, reference);
  reference.method = "double-double";
  reference.relative_error =
      0x1p-100 + std::pow(static_cast<double>(reference.sum.products) * kF64.UnitRoundoff(), 2);
  reference.limit_of = [course](const Reference& self, const Arithmetic& arithmetic,
                                const Format& output) {
    return ScatterLimit(*course, self, arithmetic, output, false);
  };
  return reference;
}

std::vector<double> ScatterTerms(const Scatter& scatter, const Inputs& inputs, int64_t index) {
  const std::span<const int32_t> rows = IndicesOf(inputs);
  std::vector<double> terms;
  for (int64_t i = 0; i < scatter.n; ++i) {
    if (rows[i] == index / scatter.width)
      terms.push_back(inputs[Scatter::kX].At(i * scatter.width + index % scatter.width));
  }
  return terms;
}

Diagnosis DiagnoseScatter(const Problem& problem, const Inputs& inputs, Answer& answer,
                          const Tensor& observed) {
  using Kind = Diagnosis::Kind;
  Reference reference;
  const std::shared_ptr<const Course> course = AddUp(problem, inputs, reference);
  const auto check = [&](DType accumulator, bool usual) {
    const Arithmetic arithmetic{.input = FormatOf(problem.dtype),
                                .accumulator = FormatOf(accumulator),
                                .flushes_subnormals = accumulator == DType::kF32};
    return answer.Check(
        observed, ScatterLimit(*course, reference, arithmetic, FormatOf(problem.out_dtype), usual));
  };
  const auto resembles = [&](DType accumulator) {
    return ResemblesSumsIn(accumulator, *course, inputs[Scatter::kX], observed);
  };
  const auto explained = [&](Kind kind, const std::string& text, DType accumulator,
                             const LimitCheck& found) {
    const std::optional<Stall> stall =
        FindStall(observed, reference, FormatOf(accumulator), answer.terms_of());
    return Diagnosis{kind, stall ? text + ", until a sum stopped growing" : text, found.overflowed,
                     stall};
  };
  const DType wide = problem.dtype == DType::kF64 ? DType::kF64 : DType::kF32;
  if (const LimitCheck usual = check(wide, false);
      usual.violations == 0 && (check(wide, true).violations == 0 || resembles(wide))) {
    return explained(Kind::kRounding,
                     fmt::format("ordinary rounding, as from sums in {}", NameOf(wide)), wide,
                     usual);
  }
  const DType narrow = problem.out_dtype;
  const LimitCheck widest = check(narrow, false);
  if (widest.violations > 0) return {Kind::kBug, BugText(widest, observed.layout())};
  if (narrow != wide && resembles(narrow)) {
    return explained(
        Kind::kReducedPrecision,
        fmt::format("reduced precision, as from adding each term to the {} output", NameOf(narrow)),
        narrow, widest);
  }
  return {
      Kind::kUnclear,
      fmt::format("beyond what rounding usually reaches. Sums in {} in an unlucky order could do "
                  "that, and so could a fault",
                  NameOf(narrow)),
      widest.overflowed};
}

}  // namespace drift
