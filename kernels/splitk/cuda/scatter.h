#pragma once

#include "kernels/splitk/cuda/launch.h"

namespace drift::splitk {

// y[index[i], :] += x[i, :] from zero, by atomics or else by sorting the rows of x.
struct Scattering {
  int64_t n, width, into;
  Type input_type, output_type;
  Type sum_type;  // f32, or that of both x and y.
  bool atomic;
  const void* x = nullptr;
  const int32_t* index = nullptr;
  void* y = nullptr;
};

size_t ScatterWorkspaceBytes(const Scattering& call);

cudaError_t LaunchScatter(const Scattering& call, void* workspace, cudaStream_t stream);

}  // namespace drift::splitk
