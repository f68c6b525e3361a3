#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "bench/studies/vary/trial.h"
#include "reference/error/answer.h"

namespace drift {

// Computes a recut's subject by the calls of each point, and puts its outputs together again.
class Recutter {
 public:
  // It keeps the first `outputs` of them. `job` must outlive it.
  Recutter(const Overlap& subject, size_t outputs, const Problem& problem, const Inputs& own,
           const Job& job);

  // These two are the subject's.
  const Stimuli& stimuli() const { return stimuli_; }
  std::span<Answer> answers() { return answers_; }

  // As Trials::Run.
  Observation Run(const Backend& backend, const std::string& variant, const Point& point,
                  const OutputSink& sink);

 private:
  const Stimuli& StimuliOfCall(const Point& point, size_t call);

  const Job& job_;
  Stimuli stimuli_;
  std::vector<Answer> answers_;
  std::map<std::pair<AxisValue, size_t>, Stimuli> kept_;  // For the next variant.
  double kept_bytes_ = 0;
};

}  // namespace drift
