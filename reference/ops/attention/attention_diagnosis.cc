#include "reference/ops/attention/attention_diagnosis.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "reference/ops/attention/attention_limit.h"
#include "reference/ops/attention/fp64_attention.h"

namespace drift {
namespace {

using Values = std::vector<double>;

// A factor is named if it is at least this far from 1, and leaves at most this share of the
// squared error. Rounding can imitate one in a few rows, but not in this many.
constexpr double kLeastMisfit = 0.03;
constexpr double kMostResidue = 0.2;
constexpr double kFewestRows = 8;
// Narrower inputs leave no row's relative error this small, unless it has a single key that counts.
constexpr double kErrorOfF32 = 0x1p-19;

// A way of computing that could explain an observed output.
struct Explanation {
  Arithmetic arithmetic;
  Format output;
  std::string text;
};

// From the most accurate down. Mixed precision leaves 16-bit values in a problem of f32.
std::vector<Explanation> ExplanationsOf(const Problem& problem, const Tensor& observed) {
  Format narrow = FormatOf(problem.dtype);
  std::vector<Explanation> ways{{PlainArithmetic(problem.dtype), narrow,
                                 "ordinary rounding, as from a softmax and sums in f32"}};
  if (problem.dtype == DType::kF32) {
    const auto types = {DType::kBf16, DType::kF16};
    const auto* held =
        std::ranges::find_if(types, [&](DType dtype) { return HoldsValuesOf(observed, dtype); });
    if (held != types.end()) narrow = FormatOf(*held);
    const Format input = held == types.end() ? kTf32 : narrow;
    ways.push_back({{.input = input},
                    narrow,
                    fmt::format("as if the products' inputs were cut to {}", input.name)});
    if (held == types.end()) return ways;
  }
  const bool gradient = std::get<Attention>(problem.op).gradient;
  ways.push_back({{.input = narrow,
                   .partial_sums = gradient ? std::optional(narrow) : std::nullopt,
                   .output_roundings = 2},
                  narrow,
                  fmt::format("as if the scores{} were rounded to {}",
                              gradient ? " or the running sums" : "", narrow.name)});
  return ways;
}

Values Minus(Values left, const Values& right) {
  std::ranges::transform(left, right, left.begin(), std::minus());
  return left;
}

double Dot(std::span<const double> left, std::span<const double> right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

// How many rows of equal size would carry as much of the error.
double RowsThatCount(const Values& error, size_t width) {
  Values squares;
  for (size_t first = 0; first < error.size(); first += width) {
    const std::span row(&error[first], width);
    squares.push_back(Dot(row, row));
  }
  return std::pow(Dot(error, error), 2) / Dot(squares, squares);
}

bool MostRowsAreAsInF32(const Values& observed, const Values& right, size_t width) {
  const Values error = Minus(observed, right);
  int64_t lead = 0;
  for (size_t first = 0; first < error.size(); first += width) {
    const std::span wrong(&error[first], width), value(&right[first], width);
    if (const double size = Dot(value, value); size > 0)
      lead += Dot(wrong, wrong) < kErrorOfF32 * kErrorOfF32 * size ? 1 : -1;
  }
  return lead > 0;
}

struct Fit {
  double factor = 1;
  double residue = 1;  // As a share of the squared error.
};

// The factor for which `answer` is nearest to the observed output, unless that is about 1.
Fit FitFactor(const Values& observed, const Values& right,
              const std::function<Values(double factor)>& answer) {
  constexpr double kNudge = 0.01;
  const Values error = Minus(observed, right);
  Values fitted = right;
  double logarithm = 0;
  double residue = Dot(error, error);
  for (int turn = 0; turn < 8; ++turn) {
    const Values slope = Minus(answer(std::exp(logarithm + kNudge)), fitted);
    const double step = kNudge * Dot(Minus(observed, fitted), slope) / Dot(slope, slope);
    if (!(std::abs(step) > 1e-4)) break;
    logarithm += std::clamp(step, -1.0, 1.0);
    fitted = answer(std::exp(logarithm));
    const Values rest = Minus(observed, fitted);
    if (const double before = std::exchange(residue, Dot(rest, rest)); residue > 0.9 * before)
      break;
  }
  if (std::abs(logarithm) < kLeastMisfit) return {};
  return {std::exp(logarithm), residue / Dot(error, error)};
}

// A wrong scale can be smaller than what rounded scores are allowed, but has a shape of its own.
std::string WrongScaleText(Attention attention, const Inputs& inputs, const Values& right,
                           const Values& observed, size_t output) {
  if (!(RowsThatCount(Minus(observed, right), attention.width) >= kFewestRows)) return "";
  const Fp64Inputs widened(inputs);
  const double scale = attention.scale;
  const auto rescaled = [&](double factor) {
    attention.scale = scale * factor;
    return OutputInFp64(attention, widened, output, false);
  };
  const auto multiplied = [&](double factor) {
    Values values = right;
    for (double& value : values) value *= factor;
    return values;
  };
  const Fit inside = FitFactor(observed, right, rescaled);
  // Only dq and dk are multiplied by the scale at the end.
  const Fit outside = attention.gradient && output != Attention::kDv
                          ? FitFactor(observed, right, multiplied)
                          : Fit();
  if (outside.residue < std::min(inside.residue, kMostResidue))
    return fmt::format("it is the answer times {:.3g}", outside.factor);
  if (!(inside.residue < kMostResidue)) return "";
  return fmt::format("it is the answer for a scale of {:.3g}, not {:.3g}", scale * inside.factor,
                     scale);
}

// With fewer queries than keys, a mask that starts at the first key leaves the last ones unseen.
std::string TopLeftText(Attention attention, const Inputs& inputs, const Values& right,
                        const Values& observed, size_t output) {
  if (!attention.causal || attention.IsRagged() || attention.queries >= attention.keys) return "";
  attention.lengths.assign(attention.batch, attention.queries);
  const Values error = Minus(observed, right);
  const Values rest = Minus(observed, OutputInFp64(attention, Fp64Inputs(inputs), output, false));
  if (!(Dot(rest, rest) < kMostResidue * Dot(error, error))) return "";
  return fmt::format(
      "it is the answer if the queries are the first positions, as with PyTorch's is_causal, and "
      "not the last. If that is meant, add len{} to --shape",
      fmt::join(attention.lengths, "-"));
}

}  // namespace

Diagnosis DiagnoseAttention(const Problem& problem, const Inputs& inputs, Answer& answer,
                            const Tensor& observed, size_t output) {
  using enum Diagnosis::Kind;
  const Reference& reference = answer.reference();
  LimitCheck check;
  bool judged = true;
  const auto passes = [&](const Limit& limit) {
    check = answer.Check(observed, limit);
    judged = std::ranges::none_of(*limit.margins,
                                  [](const Margin& margin) { return std::isinf(margin.above); });
    return check.violations == 0;
  };
  const auto conclude = [&](Diagnosis::Kind kind, const std::string& text) -> Diagnosis {
    if (judged) return {kind, text, check.overflowed};
    return {kUnclear, "not judged in full, as the scores or their gradients can overflow",
            check.overflowed};
  };

  const auto& attention = std::get<Attention>(problem.op);
  Values values(reference.value.size());
  observed.Read(0, values);
  const std::vector<Explanation> ways = ExplanationsOf(problem, observed);
  for (const Explanation& way : ways) {
    const bool is_plain = &way == ways.data();
    if (passes(OrdinaryAttentionLimit(problem, inputs, output, reference, way.arithmetic,
                                      way.output))) {
      if (is_plain) return conclude(kRounding, way.text);
      if (problem.dtype != DType::kF32 ||
          !MostRowsAreAsInF32(values, reference.value, attention.width))
        return conclude(kReducedPrecision, way.text);
      return conclude(kUnclear,
                      "most rows are as accurate as f32 and some are not. Narrower inputs could "
                      "do that only if most queries heed a single key, so suspect a fault");
    }
    if (!is_plain) continue;
    const std::string fault = WrongScaleText(attention, inputs, reference.value, values, output);
    if (!fault.empty()) return {kBug, fault};
  }
  const double excess = check.worst_ratio;
  if (!passes(reference.limit_of(reference, ways.back().arithmetic, ways.back().output))) {
    const std::string fault = TopLeftText(attention, inputs, reference.value, values, output);
    return {kBug, fault.empty() ? BugText(check, observed.layout()) : fault};
  }
  return conclude(
      kUnclear, fmt::format("up to {:.3g} times what rounding ordinarily reaches on these inputs. "
                            "Only worst-case rounding could explain that, or a fault",
                            excess));
}

}  // namespace drift
