#pragma once

#include "bench/plan/selection.h"
#include "kernels/channel.h"

namespace drift {

// The worker's side of --doctor. It sends messages with a `type` and a `message`: step, fact (with
// a `label`), problem, note, expects_gpu, and last of all verdict (with `is_fit`).
void Examine(const Selection& selection, const Channel& channel);

}  // namespace drift
