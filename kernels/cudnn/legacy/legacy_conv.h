#pragma once

#include <span>
#include <vector>

#include "kernels/cuda/scalar.h"
#include "kernels/cudnn/legacy/legacy_calls.h"
#include "reference/ops/conv/conv.h"

namespace drift {

// One line of the heuristic's answer.
struct LegacyAdvice {
  int algorithm;
  cudnnMathType_t math_type;
  bool deterministic;
};

// The legacy interface's descriptors for one problem and mode, and the calls that use them. Each
// pass numbers its algorithms in its own way.
class LegacyConv {
 public:
  LegacyConv(cudnnHandle_t handle, const Problem& problem, DType compute_type,
             cudnnMathType_t math_type);

  // Throws Unsupported for an algorithm that cannot do the problem.
  int64_t WorkspaceBytes(int algorithm) const;

  // The algorithms that the heuristic holds to be usable, best first.
  std::vector<LegacyAdvice> Advice() const;

  void Run(int algorithm, const Operands& operands, std::span<std::byte> workspace) const;

 private:
  cudnnHandle_t handle_;
  Conv conv_;  // In two or three dimensions: cuDNN's tensors have at least four axes.
  Scalar one_;
  Scalar zero_;
  LegacyTensor x_;
  LegacyTensor y_;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> w_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution_;
};

std::unique_ptr<Runner> MakeLegacyRunner(cudnnHandle_t handle, CudaDevice& device,
                                         const Problem& problem, const Variant& variant);

}  // namespace drift
