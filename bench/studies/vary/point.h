#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/studies/vary/axis.h"
#include "kernels/backend.h"
#include "reference/cpu/isa.h"

namespace drift {

// One value of an axis, spelled out as how to run a variant.
struct Point {
  AxisValue value;
  Problem problem;
  Circumstances circumstances = {};
  int64_t offset = 0;  // Of every tensor from a multiple of 256 bytes.
  int streams = 1;
  bool one_runner = false;  // For all of those.
  bool in_new_process = false;
  std::vector<Variable> variables = {};   // Of that process,
  std::optional<Isa> isa = std::nullopt;  // and its cap.
  std::vector<Overlap> calls = {};        // Of a recut, whose largest is then `problem`.

  // It answers a difference that an earlier point may show, and need not give the others' bits.
  bool is_remedy = false;
  bool is_timed = false;
  std::string refusal = {};  // Why it cannot run at all.
};

// Empty if the axis does not apply to the variant.
std::vector<Point> PointsOf(const Axis& axis, const Problem& problem, const Backend& backend,
                            const Variant& variant);

// The costliest call that the axes make of the problem, which may be the problem itself.
Problem LargestAlong(const std::vector<Axis>& axes, const Problem& problem);

// Throws UsageError, with the axis and the value, if one of those calls is too large.
void CheckSizesAlong(const std::vector<Axis>& axes, const Problem& problem);

// How many of the outputs, from the first, should stay the same along the batch or a recut. The
// others are sums over what it changes.
size_t OutputsComparedAlong(const std::string& axis, const Problem& problem);

// The problem's recut for that axis, if it has one.
std::optional<Recut> RecutFor(const std::string& axis, const Problem& problem);

}  // namespace drift
