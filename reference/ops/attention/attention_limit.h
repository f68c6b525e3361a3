#pragma once

#include <span>

#include "reference/error/limit.h"
#include "reference/operation.h"

namespace drift {

// With its `limit_of`. The inputs must outlive it.
Reference AttentionReference(const Problem& problem, const Inputs& inputs, size_t output);

// What rounding ordinarily reaches, where a variant's limit is the worst case.
Limit OrdinaryAttentionLimit(const Problem& problem, const Inputs& inputs, size_t output,
                             const Reference& reference, const Arithmetic& arithmetic,
                             const Format& out);

// The L2 relative error that a fused kernel stays below.
double OrdinaryAttentionError(const Problem& problem, const Inputs& inputs, size_t output,
                              const Reference& reference);

}  // namespace drift
