#pragma once

#include <random>
#include <vector>

#include "kernels/portable/cpu/product.h"

// What the tests of the portable library's CPU half run on.
namespace drift::portable {

inline std::vector<Isa> Isas() {
  std::vector<Isa> isas;
  for (const Isa isa : {Isa::kSse2, Isa::kAvx2, Isa::kAvx512}) {
    if (IsaInUse({.isa_cap = isa}) == isa) isas.push_back(isa);
  }
  return isas;
}

// For each instruction set: this machine, and ones so small that little problems are cut every way.
inline std::vector<Machine> Machines() {
  std::vector<Machine> machines;
  for (const Isa isa : Isas()) {
    const Machine real = MachineFor({1, isa});
    machines.push_back(real);
    machines.push_back({real.kernels, 2, real.block_floats, real.job_side, 1, 4096});
    machines.push_back({real.kernels, 3, 1024, 30, 1, 256});
  }
  return machines;
}

inline Type AnyType(std::mt19937& random) {
  return random() % 2 == 0 ? Type::kF32 : static_cast<Type>(1 + random() % 2);
}

}  // namespace drift::portable
