#pragma once

#include "bench/plan/plan.h"
#include "bench/studies/vary/trial.h"
#include "kernels/channel.h"

// A trial in a process of its own. The outputs come back through a temporary file.
namespace drift {

// Like Trials::Run, for a point with the problem's own shape and layout. Throws if the child dies.
Observation TryInChild(const Job& job, const Case& chosen, const Point& point,
                       const OutputSink& sink);

// The child's side.
void ServeTrial(const Job& job, const Json& order, const Channel& channel);

}  // namespace drift
