#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "reference/error/partial_sums.h"
#include "reference/error/reference.h"
#include "reference/tensor/tensor.h"

namespace drift {

// A sum that stopped growing: it became so large that adding a term no longer changed it.
struct Stall {
  // Of its terms' magnitudes, at least this much is missing.
  static constexpr double kLeastShare = 1.0 / 16;

  std::string format;  // What it was kept in.
  int64_t terms = 0;
  double value = 0;
  double answer = 0;
};

// Looks at the output that falls furthest short of its answer. It has stalled if terms that are too
// small to change it in `format` make up most of what is missing.
std::optional<Stall> FindStall(const Tensor& output, const Reference& reference,
                               const Format& format, const PartialSums::TermsOf& terms_of);

// As in "a sum in f16 stopped growing: 131072 terms gave 32 for 657".
std::string StallText(const Stall& stall);

}  // namespace drift
