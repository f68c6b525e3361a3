#pragma once

#include <vector>

#include "reference/error/diagnosis.h"
#include "reference/operation.h"

namespace drift {

// Every output in double-double. Each has a limit of its own, from its own number of terms.
Reference ScatterReference(const Problem& problem, const Inputs& inputs);

// See Operation::Terms and Operation::Diagnose.
std::vector<double> ScatterTerms(const Scatter& scatter, const Inputs& inputs, int64_t index);
Diagnosis DiagnoseScatter(const Problem& problem, const Inputs& inputs, Answer& answer,
                          const Tensor& observed);

}  // namespace drift
