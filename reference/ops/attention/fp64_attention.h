#pragma once

#include <span>

#include "reference/ops/attention/attention_block.h"
#include "reference/ops/rows/fp64_rows.h"

// Attention by blocks of queries, so that its memory is linear in the length.
namespace drift {

void ComputeInFp64(const Attention& attention, const Fp64Call& call);

// How far each element of one output can stray through these slips.
std::vector<double> BoundErrors(const Attention& attention, const double* const* inputs,
                                size_t output, const Slips& slips);

// The input whose shape an output has.
inline size_t ShapedLike(const Attention& attention, size_t output) {
  return attention.gradient ? output : Attention::kQ;
}

}  // namespace drift
