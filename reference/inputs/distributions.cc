#include "reference/inputs/distributions.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "reference/numbers/elementary.h"

namespace drift {
namespace {

// Marsaglia's polar method.
double Normal(Random random) {
  for (int64_t attempt = 0;; attempt += 2) {
    const double x = 2 * random.At(attempt).Uniform() - 1;
    const double y = 2 * random.At(attempt + 1).Uniform() - 1;
    const double square = x * x + y * y;
    if (square > 0 && square < 1) return x * std::sqrt(-2 * Logarithm(square) / square);
  }
}

// Around a level of the line's own, whose exponential overflows or vanishes in f32.
double Logit(Random line, int64_t k) {
  const Random level = line.At(-1);
  return level.Sign() * (200 + 300 * level.Uniform()) + 4 * Normal(line.At(k));
}

// Single elements and whole vectors of them, but never the first, so that no line is all masked.
bool IsMasked(Random line, int64_t k) {
  constexpr int64_t kRun = 64;
  return k > 0 && (line.At(-1).At(k).Below(4) == 0 || line.At(-2).At(k / kRun).Below(4) == 0);
}

}  // namespace

Distribution::Distribution(InputKind kind, DType dtype, Role role)
    : kind_(kind),
      dtype_(dtype),
      role_(role),
      largest_below_one_(1 - FormatOf(dtype).UnitRoundoff()) {}

double Distribution::Draw(Random line, int64_t k) const {
  switch (kind_) {
    case InputKind::kNormal:
      return Normal(line.At(k));
    case InputKind::kWide:
      return Wide(line.At(k));
    case InputKind::kCancel:
      return Cancelling(line, k);
    case InputKind::kIntegers:
      return Integer(line, k);
    case InputKind::kShifted:
      return Shifted(line.At(k));
    case InputKind::kLogits:
      return Logit(line, k);
    case InputKind::kMasked:
      return IsMasked(line, k) ? -HUGE_VAL : 2 * Normal(line.At(k));
    case InputKind::kSmall:
      return line.At(k).Uniform() / 100;
    case InputKind::kUniform:
    case InputKind::kFile:  // Never drawn.
      break;
  }
  return std::min(line.At(k).Uniform(), largest_below_one_);
}

// The exponent ranges keep the sums inside the usual output type, and every input inside f16.
double Distribution::Wide(Random random) const {
  const int lowest = IsFp8(dtype_) ? -6 : dtype_ == DType::kF16 ? -10 : -14;
  const int highest = IsFp8(dtype_) || dtype_ == DType::kF16 ? 3 : 14;
  const auto exponent = static_cast<int>(lowest + random.At(0).Below(highest - lowest + 1));
  return random.Sign() * std::ldexp(1 + random.Uniform(), exponent);
}

// The mean is 4608 deviations, or as many as the type can show: the deviation is at least a third
// of its spacing there.
double Distribution::Shifted(Random random) const {
  return 1536 + std::max(1.0, 2048 * FormatOf(dtype_).UnitRoundoff()) / 3 * Normal(random);
}

// Products 2t and 2t + 1 have opposite signs, and agree in the leading half of their bits.
double Distribution::Cancelling(Random line, int64_t k) const {
  const double nearness = std::ldexp(1.0, -(FormatOf(dtype_).precision + 1) / 2);
  const double nudge = nearness * (2 * line.At(k).At(0).Uniform() - 1);
  if (role_ == Role::kAddend) return nudge;
  const Random pair = line.At(k & ~int64_t{1});
  const double value = pair.Sign() * (1 + pair.Uniform());
  return role_ == Role::kRightFactor && k % 2 == 1 ? -value * (1 + nudge) : value;
}

// The left factor thins out as k grows: each range [2^t, 2^(t+1)) has at most `quota` non-zeros.
// With K below 2^31 the absolute products then sum to less than 2^precision, so every partial sum
// in every order is exact, and yet no element depends on the shape.
double Distribution::Integer(Random line, int64_t k) const {
  const int precision = FormatOf(IsFp8(dtype_) ? DType::kBf16 : dtype_).precision;
  const int64_t largest = precision >= 24 ? 4 : 1;
  if (role_ == Role::kLeftFactor) {
    const uint64_t quota = (uint64_t{1} << precision) / (32 * largest * largest);
    const auto spacing = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(k)) / quota);
    const int64_t start = spacing > 1 ? k - k % spacing : k;
    if (spacing > 1 && k != start + line.At(start).At(0).Below(spacing)) return 0;
  }
  const Random random = line.At(k);
  return static_cast<double>(random.Sign() * (1 + random.Below(largest)));
}

}  // namespace drift
