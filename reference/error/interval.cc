#include "reference/error/interval.h"

#include <cfloat>

namespace drift {
namespace {

// The reference, the intervals' ends and their difference are each rounded to fp64.
const double kOwnUnit = 3 * kF64.UnitRoundoff();

// From so many declared roundings on, each step's result may pass through the output type.
constexpr int kRoundsEveryStep = 4;

// Of n additions whose units add up to `growth` (Lange and Rump, 2019). It stays below 1, as a sum
// that stops growing keeps what it has.
double Loss(double growth) { return growth / (1 + growth); }

// Rounded up, and 0 only for 0.
float MarginOf(double distance) {
  if (distance <= 0) return 0;
  const double padded = distance * (1 + FLT_EPSILON) + FLT_TRUE_MIN;
  return padded < FLT_MAX ? static_cast<float>(padded) : HUGE_VALF;
}

}  // namespace

// Vector exponentials and conversions flush subnormals whatever the mode, so every step may.
Rounding::Rounding(const Arithmetic& arithmetic, const Format& output)
    : accumulator_(arithmetic.accumulator),
      output_(output),
      unit_(accumulator_.UnitRoundoff() * (arithmetic.truncates ? 2 : 1) + kOwnUnit),
      step_unit_(unit_),
      step_underflow_(accumulator_.MinNormal()),
      output_unit_(output.precision < accumulator_.precision ? output.UnitRoundoff() : 0),
      output_underflow_(arithmetic.flushes_subnormals ? output.MinNormal() : output.MinSubnormal()),
      keepings_(arithmetic.output_roundings - 1),
      partial_unit_(arithmetic.partial_sums ? arithmetic.partial_sums->UnitRoundoff() : 0),
      partial_underflow_(arithmetic.partial_sums.value_or(accumulator_).MinSubnormal()),
      partial_count_(arithmetic.partial_count) {
  if (arithmetic.output_roundings < kRoundsEveryStep || output_unit_ == 0) return;
  keepings_ = 0;
  step_unit_ += output_unit_;
  step_underflow_ += output_underflow_;
}

Rounding Rounding::Stepwise(const Format& format, const Format& output) {
  Rounding rounding(Arithmetic(), output);
  rounding.step_unit_ += format.UnitRoundoff();
  rounding.step_underflow_ += format.MinSubnormal() / 2;
  return rounding;
}

Rounding Rounding::Narrow(const Format& format, const Format& output) {
  Rounding rounding = Stepwise(format, output);
  rounding.halving_unit_ = rounding.partial_unit_ = format.UnitRoundoff();
  return rounding;
}

double Rounding::LossAlongRow(double terms) const {
  return Loss(terms * unit_ + std::ceil(std::log2(std::max(terms, 1.0))) * halving_unit_);
}

double Rounding::LossAcrossRows(double terms) const {
  return Loss(terms * unit_ + PartsOf(terms) * partial_unit_);
}

// An addition loses at most u times the total, and at most its smaller operand. The small terms
// also lose something among themselves.
double Rounding::TermsThatCount(std::span<const Interval> terms) const {
  double magnitude = 0;
  for (const Interval term : terms) magnitude += term.Magnitude();
  const double rounding = unit_ * magnitude;
  double lost = 0;
  for (const Interval term : terms) lost += std::min(term.Magnitude(), rounding);
  const auto size = static_cast<double>(terms.size());
  return std::fmin(size, lost / rounding * (1 + 2 * size * unit_));
}

Interval Rounding::Sum(std::span<const Interval> terms, double count) const {
  Interval total;
  Interval magnitude;  // Of the lower ends, and of the upper.
  for (const Interval term : terms) {
    total = total + term;
    magnitude = magnitude + Interval{std::abs(term.low), std::abs(term.high)};
  }
  const double loss = LossAlongRow(count);
  return After({total.low - loss * magnitude.low, total.high + loss * magnitude.high}, 1);
}

Limit LimitOfIntervals(const Reference& reference, const Rounding& rounding,
                       const std::function<void(const IntervalSink&)>& enclose) {
  const auto margins = std::make_shared<std::vector<Margin>>(reference.value.size());
  enclose([&](int64_t at, std::span<const Interval> intervals) {
    for (const Interval interval : intervals) {
      const double right = reference.value[at];
      (*margins)[at++] = std::isinf(right) ? Margin()
                                           : Margin{MarginOf(right - interval.low),
                                                    MarginOf(interval.high - right)};
    }
  });

  // For the record, two numbers that bound all the margins.
  Limit limit{.output = rounding.output(), .margins = margins};
  const double underflow_range =
      std::max(rounding.output().MinNormal(), kF32.MinNormal() / kF32.UnitRoundoff());
  for (size_t at = 0; const Margin& margin : *margins) {
    const double widest = std::max(margin.below, margin.above);
    const double scale = reference.scale[at];
    const double right = reference.value[at++];
    const bool is_masked = scale == 0 && right != 0;
    if (std::isinf(widest) || is_masked) continue;
    if (scale < underflow_range) {
      limit.absolute = std::max(limit.absolute, widest);
    } else {
      limit.relative = std::max(limit.relative, widest / scale);
    }
  }
  return limit;
}

}  // namespace drift
