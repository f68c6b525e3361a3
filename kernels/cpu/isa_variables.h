#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include "kernels/circumstances.h"
#include "reference/cpu/isa.h"

namespace drift {

inline constexpr std::string_view kIsaCaveat = "MKL heeds the cap only on Intel's CPUs";

// What caps other people's libraries, in a process that has not loaded them yet, at AVX2 or at
// their oldest instruction set.
inline std::vector<Variable> IsaVariables(Isa cap) {
  const bool avx2 = cap == Isa::kAvx2;
  const char* xla_flags = std::getenv("XLA_FLAGS");
  return {{"ATEN_CPU_CAPABILITY", avx2 ? "avx2" : "default"},
          {"MKL_ENABLE_INSTRUCTIONS", avx2 ? "AVX2" : "SSE4_2"},
          {"ONEDNN_MAX_CPU_ISA", avx2 ? "AVX2" : "SSE41"},
          {"OPENBLAS_CORETYPE", avx2 ? "Haswell" : "Nehalem"},
          {"XLA_FLAGS", std::string("--xla_cpu_max_isa=") + (avx2 ? "AVX2 " : "SSE4_2 ") +
                            (xla_flags != nullptr ? xla_flags : "")}};
}

}  // namespace drift
