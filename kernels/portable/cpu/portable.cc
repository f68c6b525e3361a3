#include <drift/portable.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>

#include "kernels/portable/arguments.h"
#include "kernels/portable/cpu/product.h"

namespace drift::portable {
namespace {

// Every CPU with these has F16C too, which older compilers cannot ask about.
Isa WidestIsa() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2"))
    return Isa::kSse2;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512bw");
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
}

int64_t BlockFloats() {
  const int64_t cache_bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20);
  return cache_bytes / 2 / int64_t{sizeof(float)};
}

}  // namespace

Isa IsaInUse(const Options& options) {
  static const Isa widest = WidestIsa();
  if (options.isa_cap < Isa::kSse2 || options.isa_cap > Isa::kAvx512)
    arguments::Refuse("isa_cap is not an Isa");
  return std::min(widest, options.isa_cap);
}

Machine MachineFor(const Options& options) {
  static const int64_t block_floats = BlockFloats();
  arguments::AtLeast("threads", options.threads, 0);
  const Isa isa = IsaInUse(options);
  const Kernels& kernels = isa == Isa::kAvx512 ? drift_avx512::kKernels
                           : isa == Isa::kAvx2 ? drift_avx2::kKernels
                                               : drift_sse2::kKernels;
  int threads = options.threads > 0 ? options.threads : omp_get_max_threads();
  if (threads > 1 && omp_get_active_level() >= omp_get_max_active_levels()) threads = 1;
  return {&kernels, threads, block_floats};
}

void Multiply(const Gemm& gemm, const Options& options) {
  MultiplyOn(Checked(gemm, Alignment::kAny), MachineFor(options));
}

void Convolve(const Convolution& convolution, const Options& options) {
  ConvolveOn(Checked(convolution, Alignment::kAny), MachineFor(options));
}

void Normalize(const Softmax& softmax, const Options& options) {
  NormalizeOn(RowJobOf(Checked(softmax, Alignment::kAny)), MachineFor(options));
}

void Normalize(const Norm& norm, const Options& options) {
  NormalizeOn(RowJobOf(Checked(norm, Alignment::kAny)), MachineFor(options));
}

void Attend(const Attention& attention, const Options& options) {
  AttendOn(Checked(attention, Alignment::kAny), MachineFor(options));
}

void ScatterAdd(const Scatter& scatter, const Options& options) {
  ScatterAddOn(Checked(scatter, Alignment::kAny), MachineFor(options));
}

}  // namespace drift::portable
