#pragma once

#include <cstdint>

#include "reference/ops/attention/attention.h"

// Plain data, since code that is built once per instruction set reads it.
namespace drift {

// What a way of computing attention can lose. README.md here derives the bounds.
struct Slips {
  // The relative error of one rounding, or 0 where there is none.
  double inner = 0;  // Inside a sum or a function.
  double input = 0;  // Of an input that is converted.
  double kept = 0;   // Of P, dS or the saved y, on its way into a product.
  double step = 0;   // Of any other intermediate tensor.
  // Of the terms of an output, as a share of their magnitudes.
  double terms = 0;

  double underflow = 0;  // What P, dS or y can lose however small it is.
  double overflow = 0;   // An intermediate tensor holds nothing this large.
  // Errors add up as they ordinarily do, like a random walk, and not in the worst way.
  bool ordinary = false;

  bool operator==(const Slips&) const = default;
};

// A random walk stays within this many times the root of the sum of its squared largest steps.
// For roundings that is some seven deviations.
inline constexpr double kWalk = 3;

enum class Quantity {
  kValue,
  kScale,  // The same formula on absolute values.
  kError,  // A bound, without what is in proportion to the value.
};

// Neighbouring queries of one key head, with all the keys that any of them sees.
struct AttentionBlock {
  // Where one output's rows start. It is left out if they are null.
  struct Target {
    double* sums = nullptr;
    // Of an error: what the output's squared steps add up to, and what is common to its steps.
    double* squares = nullptr;
    double* common = nullptr;
  };

  int64_t queries, keys, width;
  double scale;
  const double *q, *k, *v, *dy;
  const Attention::Range* seen;  // By each query.
  Quantity quantity;
  Slips slips;
  Target y, dq, dk, dv;  // It adds to them.
};

}  // namespace drift
