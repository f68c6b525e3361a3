#pragma once

#include <memory>
#include <vector>

#include "kernels/backend_list.h"
#include "kernels/user/user_kernel.h"

namespace drift {

// One for each --kernel, as each has its own device. A kernel that fails to load gets failed rows.
std::vector<std::unique_ptr<Backend>> OpenUserBackends(const BackendOptions& options,
                                                       const Announce& announce,
                                                       const OpenGpu& open_gpu);

}  // namespace drift
