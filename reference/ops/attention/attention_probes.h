#pragma once

#include "reference/operation.h"

namespace drift {

ProbeSeries AttentionExactProbes(const Problem& problem, int precision);
ProbeSeries AttentionPrecisionProbes(const Problem& problem, int precision);

}  // namespace drift
