#pragma once

#include <vector>

#include "kernels/cudnn/cudnn_calls.h"

// What the callers of the legacy interface need.
namespace drift {

using LegacyTensor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

// Throws Unsupported for a size that the interface cannot take.
int Narrow(int64_t size);
std::vector<int> Narrow(const std::vector<int64_t>& sizes);

// A packed tensor. The shape is N, C, H, W.
LegacyTensor DescribeLegacyTensor(cudnnTensorFormat_t format, DType dtype,
                                  const std::vector<int64_t>& shape);

// As Check, for a call that computes. The interface cannot be told the alignment beforehand, and so
// declines only then.
void CheckRun(const Operands& operands, cudnnStatus_t status, const char* call);

}  // namespace drift
