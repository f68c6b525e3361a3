#pragma once

#include <vector>

#include "bench/studies/vary/sweep.h"
#include "kernels/json.h"

namespace drift {

// A row's `invariance`, `invariance_size` and `invariance_sweep`, each an object by axis.
Json InvarianceKeys(const std::vector<Sweep>& sweeps, bool varies_from_run_to_run);

}  // namespace drift
