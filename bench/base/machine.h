#pragma once

#include "kernels/json.h"

namespace drift {

// The keys of a result file's context that describe the host and the build: Google Benchmark's own,
// but for host_name, and ours.
Json MachineContext();

}  // namespace drift
