#pragma once

#include "kernels/cudnn/cudnn_calls.h"

namespace drift {

// For a variant of SearchFrontendGraphs.
std::unique_ptr<Runner> MakeFrontendRunner(cudnnHandle_t handle, CudaDevice& device,
                                           const Problem& problem, const Variant& variant);

}  // namespace drift
