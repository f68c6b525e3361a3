#include <algorithm>
#include <cmath>

#include "reference/operation.h"

namespace drift {

// One chain of additions in f32 (f64 for f64), which reaches about half of this, and one rounding
// to the output type.
double Operation::OrdinaryError(const Problem& problem, const Inputs& /*inputs*/, size_t /*output*/,
                                const Reference& reference) const {
  const Facts shape = Describe(problem);
  const int64_t terms =
      shape.contains("terms") ? Get<int64_t>(shape, "terms") : reference.sum.products;
  const double walk = std::sqrt(static_cast<double>(reference.sum.products));
  double largest = 0;
  for (const double value : reference.value)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  double sums = 0;
  double answers = 0;
  for (size_t i = 0; i < reference.scale.size(); ++i) {
    const double answer = std::abs(reference.value[i]) / largest;
    if (!std::isfinite(answer)) continue;
    const double partial_sum = answer + reference.scale[i] / largest / walk;
    sums += partial_sum * partial_sum;
    answers += answer * answer;
  }
  const Format sum = PlainArithmetic(problem.dtype).accumulator;
  return FormatOf(problem.out_dtype).UnitRoundoff() + (std::sqrt(static_cast<double>(terms)) + 2) *
                                                          sum.UnitRoundoff() *
                                                          std::sqrt(sums / answers) / 2;
}

}  // namespace drift
