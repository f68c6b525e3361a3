#pragma once

#include "reference/error/diagnosis.h"
#include "reference/operation.h"

namespace drift {

// With its `limit_of`. The inputs must outlive it.
Reference AttentionReference(const Problem& problem, const Inputs& inputs, size_t output);

Diagnosis DiagnoseAttention(const Problem& problem, const Inputs& inputs, Answer& answer,
                            const Tensor& observed, size_t output);

}  // namespace drift
