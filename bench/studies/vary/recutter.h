#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "bench/studies/vary/trial.h"
#include "reference/error/answer.h"

namespace drift {

// Computes a recut's subject by the calls of each point, and puts its first output together again.
class Recutter {
 public:
  // `job` must outlive it.
  Recutter(const Overlap& subject, const Problem& problem, const Inputs& own, const Job& job);

  // These two are the subject's.
  const Stimuli& stimuli() const { return stimuli_; }
  std::span<Answer> answers() { return {&answer_, 1}; }

  // As Trials::Run.
  Observation Run(const Backend& backend, const std::string& variant, const Point& point,
                  const OutputSink& sink);

 private:
  const std::vector<Stimuli>& StimuliOfCalls(const Point& point);

  const Job& job_;
  Stimuli stimuli_;
  Answer answer_;
  std::map<AxisValue, std::vector<Stimuli>> kept_;  // For the next variant.
  double kept_bytes_ = 0;
};

}  // namespace drift
