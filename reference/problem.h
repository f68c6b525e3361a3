#pragma once

#include <cstdint>
#include <variant>

#include "reference/inputs/distributions.h"
#include "reference/numbers/format.h"
#include "reference/ops/attention/attention.h"
#include "reference/ops/conv/conv.h"
#include "reference/ops/gemm/gemm.h"
#include "reference/ops/norm/norm.h"
#include "reference/ops/scatter/scatter.h"
#include "reference/ops/softmax/softmax.h"
#include "reference/ops/sum/sum.h"
#include "reference/ops/train/train.h"

namespace drift {

// What is to be computed, as plain data.
struct Problem {
  // The operations. Each type has an OperationFor, and if it stands for several, a static Kinds().
  using Op = std::variant<Gemm, Conv, Sum, Softmax, Norm, Attention, Scatter, Train>;

  Op op;
  DType dtype = DType::kF32;
  DType out_dtype = DType::kF32;
  InputKind input = InputKind::kUniform;
  uint64_t seed = 0;

  bool operator==(const Problem&) const = default;
};

inline bool IsTraining(const Problem& problem) { return std::holds_alternative<Train>(problem.op); }

constexpr DType DefaultOutput(DType dtype) { return IsFp8(dtype) ? DType::kBf16 : dtype; }

}  // namespace drift
