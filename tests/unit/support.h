#pragma once

#include <algorithm>
#include <random>
#include <string>

#include "reference/cpu/isa.h"
#include "reference/operation.h"
#include "reference/ops/gemm/gemm_name.h"

namespace drift {

inline Problem MakeProblem(const std::string& shape, DType dtype = DType::kF32,
                           InputKind input = InputKind::kUniform) {
  return {ParseGemmShape(shape, DefaultGemm(dtype), dtype), dtype, DefaultOutput(dtype), input, 1};
}

// Sizes up to `largest`, with every option drawn too.
inline Problem RandomProblem(std::mt19937& random, DType dtype, int largest) {
  const auto below = [&](int bound) { return static_cast<int64_t>(random() % bound); };
  const auto size = [&] { return below(5) == 0 ? 1 : 1 + below(largest); };
  Gemm gemm{.m = size(),
            .n = size(),
            .k = size(),
            .batch = 1 + below(2),
            .trans_a = below(2) == 0,
            .trans_b = below(2) == 0};
  gemm.lda = gemm.A().columns + below(3);
  gemm.ldb = gemm.B().columns + below(3);
  gemm.ldc = gemm.C().columns + below(3);
  gemm.alpha = std::array{1.0, 1.0, -0.3F + 0.0, 2.5}[below(4)];
  gemm.beta = std::array{0.0, 0.0, 1.0, 0.7F + 0.0}[below(4)];
  gemm.bias = below(3) == 0;
  return {gemm, dtype, DefaultOutput(dtype), kGeneratedInputKinds[below(5)], random()};
}

// A small layer with every option drawn.
inline Problem RandomConv(std::mt19937& random, Conv::Pass pass, DType dtype, int dimensions = 2) {
  const auto from = [&](int lowest, int highest) {
    return lowest + static_cast<int64_t>(random() % (highest - lowest + 1));
  };
  const auto axis = [&] {
    Conv::Axis drawn{0, from(1, 4), from(0, 2), from(1, 3), from(1, 2)};
    drawn.input = std::max(drawn.stride, drawn.Reach() - drawn.pad) + from(0, 6);
    return drawn;
  };
  const int64_t groups = from(1, 3);
  Conv conv{pass,   from(1, 3), groups * from(1, 4), groups * from(1, 4), groups,
            axis(), axis(),     from(0, 1) == 1,     dimensions};
  if (dimensions == 1) conv.height = {};
  if (dimensions == 3) conv.depth = axis();
  Problem problem{conv, dtype, dtype, kGeneratedInputKinds[from(0, 4)], random()};
  OperationOf(problem).Validate(problem);
  return problem;
}

inline Reference FullReference(const Problem& problem, const Inputs& inputs) {
  return OperationOf(problem).ComputeReference(problem, inputs, 1e30, 0);
}

// Runs `body` once on each instruction set that this CPU has.
template <typename Body>
void OnEachIsa(const Body& body) {
  for (const Isa isa : kAllIsas) {
    CapIsa(isa);
    if (isa <= SupportedIsa()) body();
  }
}

}  // namespace drift
