#pragma once

#include "reference/operation.h"

namespace drift {

// See Operation. They have the indices that the problem generates, also if its own are a file's.
ProbeSeries ScatterExactProbes(const Problem& problem, int precision);
ProbeSeries ScatterPrecisionProbes(const Problem& problem, int precision);

}  // namespace drift
