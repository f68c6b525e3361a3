#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>

namespace drift {

// The environment variables that can change bits or speed. A path is replaced by "(a path)". CUDA_
// and NVIDIA_ are not taken whole: such names also hold paths and API keys.
inline std::map<std::string, std::string> NumericVariables() {
  constexpr std::array kPrefixes{"CUBLAS",
                                 "CUDNN_",
                                 "NVIDIA_TF32_OVERRIDE",
                                 "CUDA_VISIBLE_DEVICES",
                                 "CUDA_DEVICE_",
                                 "CUDA_MODULE_",
                                 "CUDA_LAUNCH_BLOCKING",
                                 "CUDA_FORCE_PTX_JIT",
                                 "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
                                 "OPENBLAS_",
                                 "GOTO_NUM_THREADS",
                                 "ONEDNN_",
                                 "DNNL_",
                                 "MKL_",
                                 "ATEN_",
                                 "TORCH_ALLOW_TF32",
                                 "TORCH_BLAS_",
                                 "TORCH_CUBLASLT_",
                                 "TORCH_CUDNN_",
                                 "XLA_FLAGS",
                                 "JAX_DEFAULT_MATMUL",
                                 "NPROC=",
                                 "NPY_DISABLE_",
                                 "OMP_",
                                 "GOMP_",
                                 "KMP_",
                                 "DRIFT_STAND_IN_"};
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const size_t equals = text.find('=');
    const auto begins = [&](const char* prefix) { return text.starts_with(prefix); };
    if (equals == std::string::npos || std::ranges::none_of(kPrefixes, begins)) continue;
    const std::string value = text.substr(equals + 1);
    variables[text.substr(0, equals)] = value.find('/') == std::string::npos ? value : "(a path)";
  }
  return variables;
}

}  // namespace drift
