#pragma once

#include <span>

#include "reference/ops/attention/attention_block.h"
#include "reference/ops/rows/fp64_rows.h"
#include "reference/tensor/tensor.h"

// Attention by blocks of queries, so that its memory is linear in the length.
namespace drift {

class Fp64Inputs {
 public:
  explicit Fp64Inputs(std::span<const Tensor> inputs);

  const double* const* data() const { return pointers_.data(); }

 private:
  std::vector<Tensor> tensors_;
  std::vector<const double*> pointers_;
};

void ComputeInFp64(const Attention& attention, const Fp64Call& call);

// One output's values, or their scales.
std::vector<double> OutputInFp64(const Attention& attention, const Fp64Inputs& inputs,
                                 size_t output, bool scales);

// How far each element of one output can stray through these slips.
std::vector<double> BoundErrors(const Attention& attention, const Fp64Inputs& inputs, size_t output,
                                const Slips& slips);

inline bool HasRowPerQuery(const Attention& attention, size_t output) {
  return !attention.gradient || output == Attention::kDq;
}

}  // namespace drift
