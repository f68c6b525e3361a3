#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>

#include "reference/problem.h"

// Versions are as NVIDIA numbers them: 13000 for CUDA 13.0, and 70 for a V100.
namespace drift {

// "8.9.7" from 8907, and "9.10.2" from 91002: cuDNN 9 gave the minor version a second digit.
inline std::string CudnnVersionText(int64_t version) {
  const int64_t unit = version < 90000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", version / unit, version % unit / 100, version % 100);
}

// cuDNN's file has the same name for every CUDA. Empty if the two go together.
inline std::string WhyCudnnMismatches(int64_t version, int64_t built_for, int runtime_version) {
  if (built_for / 1000 == runtime_version / 1000) return "";
  return fmt::format(
      "the cuDNN {0} that was loaded is built for CUDA {1}, and this build uses CUDA {2}; put a "
      "cuDNN for CUDA {2} first in LD_LIBRARY_PATH, or choose one with --libs",
      CudnnVersionText(version), built_for / 1000, runtime_version / 1000);
}

// From 9.11 on cuDNN still lists engines for older GPUs, but holds no code for them.
inline std::string WhyCudnnLacksGpu(int64_t version, int architecture) {
  if (version < 91100 || architecture >= 75) return "";
  return fmt::format(
      "cuDNN {} does not support compute capability {}.{}; use cuDNN 9.10 or earlier",
      CudnnVersionText(version), architecture / 10, architecture % 10);
}

// The first with both norms, and with a backward pass that takes no epsilon.
inline constexpr int64_t kFirstCudnnWithNorms = 8906;

inline std::string WhyCudnnLacksNorms(int64_t version) {
  if (version >= kFirstCudnnWithNorms) return "";
  return fmt::format("the norms need cuDNN {} or later, and this is {}",
                     CudnnVersionText(kFirstCudnnWithNorms), CudnnVersionText(version));
}

// The first whose backward pass clears its own sums, and whose causal masks take any length.
inline constexpr int64_t kFirstCudnnWithAttention = 90600;

// What cudnn-frontend lets through, and cuDNN then turns down without a reason or leaves undefined.
inline std::string WhyCudnnLacksAttention(int64_t version, int runtime_version, int architecture,
                                          DType dtype, const Attention& attention) {
  if (version < kFirstCudnnWithAttention) {
    return fmt::format("attention needs cuDNN {} or later, and this is {}",
                       CudnnVersionText(kFirstCudnnWithAttention), CudnnVersionText(version));
  }
  if (runtime_version < 12000) return "cuDNN's attention needs CUDA 12 or later";
  if (architecture < 80) return "cuDNN's attention needs compute capability 8.0 or later";
  if (dtype != DType::kF16 && dtype != DType::kBf16)
    return fmt::format("cuDNN's attention takes f16 and bf16, and not {}", NameOf(dtype));
  if (attention.gradient && attention.keys == 1)
    return "cuDNN's attention has no backward pass for a single key";
  for (int64_t sequence = 0; sequence < attention.batch; ++sequence) {
    if (attention.QueriesOf(sequence) > 0 && attention.KeysSeenBy(sequence, 0).size() == 0)
      return "cuDNN does not define the attention of a query that sees no key";
  }
  return "";
}

}  // namespace drift
