#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reference/error/limit.h"
#include "reference/error/metrics.h"
#include "reference/error/stall.h"

namespace drift {

// Of one output. All but `distinct` describe the first run.
struct OutputVerdict {
  std::string name;
  std::string digest;
  Errors errors;
  int distinct = 1;
  std::string file = {};  // With --dump.
};

// What the checks found out about one variant.
struct Verdict {
  std::vector<OutputVerdict> outputs;

  // Of the first run, and all its outputs. The sample is of the first output.
  std::string digest;
  Errors errors;
  std::vector<double> sample;

  int runs = 0;
  int distinct = 0;
  std::optional<double> worst_max_relative;  // Over all runs.

  std::optional<Limit> limit;  // The first output's. A training has none.
  bool beyond_limit = false;
  int64_t overflowed = 0;
  std::optional<Stall> stall;  // Of the first output, in the first run.

  int64_t exact_probes = 0;
  double probe_coverage = 0;
  // Significand bits that survive a single product, of the `visible_bits` that the types can show.
  // Absent for a transform.
  std::optional<int> input_bits;
  std::optional<int> visible_bits;

  std::vector<std::string> faults;  // Any one makes the variant wrong.
  std::vector<std::string> notes;
};

}  // namespace drift
