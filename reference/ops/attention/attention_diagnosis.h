#pragma once

#include "reference/error/diagnosis.h"

namespace drift {

Diagnosis DiagnoseAttention(const Problem& problem, const Inputs& inputs, Answer& answer,
                            const Tensor& observed, size_t output);

}  // namespace drift
