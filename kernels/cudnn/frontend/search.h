#pragma once

#include "kernels/cudnn/cudnn_calls.h"

namespace drift {

// What the heuristics offer for a norm or attention. A gradient's name is that of its backward
// configuration, "/deterministic" if that was asked for, then "/forward/" and that of the forward
// pass. Its settings also hold those two, as "deterministic" and "forward".
Listing SearchFrontendGraphs(cudnnHandle_t handle, int architecture, const Problem& problem,
                             const Query& query);

}  // namespace drift
