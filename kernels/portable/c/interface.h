#pragma once

#include <drift/portable.h>

#include <cstddef>
#include <exception>
#include <string>

#include "kernels/portable/pointwise/pointwise.h"

// What ctypes calls. libdrift_portable_c.so defines these functions for the CPU, and
// libdrift_portable_c_cuda.so for the current GPU. The structs have C's layout, which
// tools/drift/portable_torch/library.py repeats.
namespace drift::portable {

struct Place {
  Options options = {};  // The CPU's. The rest is the GPU's.
  void* stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  // Receives the size that the call needs. If the workspace is smaller, nothing else is done.
  size_t* needed_bytes = nullptr;
};

// Each returns null, or why it failed. That text lasts until the thread's next failure.
#pragma GCC visibility push(default)
extern "C" {
const char* drift_portable_gemm(const Gemm* gemm, const Place* place);
const char* drift_portable_convolution(const Convolution* convolution, const Place* place);
const char* drift_portable_softmax(const Softmax* softmax, const Place* place);
const char* drift_portable_norm(const Norm* norm, const Place* place);
const char* drift_portable_attention(const Attention* attention, const Place* place);
const char* drift_portable_scatter(const Scatter* scatter, const Place* place);
const char* drift_portable_map(const Map* map, const Place* place);
const char* drift_portable_sum(const Sum* sum, const Place* place);
}
#pragma GCC visibility pop

// Calls work(*arguments, *place), and lets no exception reach C.
template <typename Arguments, typename Work>
const char* Reported(const Arguments* arguments, const Place* place, const Work& work) {
  if (arguments == nullptr || place == nullptr) return "drift::portable: an argument is null";
  try {
    work(*arguments, *place);
    return nullptr;
  } catch (const std::exception& error) {
    thread_local std::string message;
    message = error.what();
    return message.c_str();
  }
}

}  // namespace drift::portable
