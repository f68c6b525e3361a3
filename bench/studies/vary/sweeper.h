#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/plan/plan.h"
#include "bench/studies/vary/recutter.h"
#include "bench/studies/vary/sweep.h"
#include "bench/studies/vary/trial.h"
#include "reference/error/answer.h"

namespace drift {

// Takes one problem's variants along the axes of --vary.
class Sweeper {
 public:
  // All these must outlive it.
  Sweeper(const Problem& problem, const Inputs& own, std::span<Answer> answers,
          const std::vector<Axis>& axes, const Job& job)
      : problem_(problem),
        own_(own),
        answers_(answers),
        axes_(axes),
        job_(job),
        trials_(problem, own, job) {}

  // A sweep for each axis that applies. A wrong output adds to `faults`, and ends the sweeps. What
  // the variant throws is thrown again, with the value.
  std::vector<Sweep> Run(const Case& chosen, std::vector<std::string>& faults);

 private:
  Sweep Along(const Axis& axis, const std::vector<Point>& points, const Case& chosen,
              std::vector<std::string>& faults);
  // Of the first row or image alone.
  std::span<Answer> SubjectAnswers();
  // Null unless the axis is a recut.
  Recutter* RecutterFor(const Axis& axis);

  const Problem& problem_;
  const Inputs& own_;
  std::span<Answer> answers_;
  const std::vector<Axis>& axes_;
  const Job& job_;
  Trials trials_;
  std::map<std::string, Recutter> recutters_;
  Inputs subject_inputs_;
  std::vector<Answer> subject_answers_;
};

}  // namespace drift
