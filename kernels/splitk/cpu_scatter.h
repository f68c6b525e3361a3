#pragma once

#include "kernels/backend.h"

namespace drift {

int64_t ScatterWorkspace(const Problem& problem, const Variant& variant);

std::unique_ptr<Runner> MakeScatterRunner(const Problem& problem, const Variant& variant,
                                          int threads);

}  // namespace drift
