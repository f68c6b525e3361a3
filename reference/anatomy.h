#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "reference/problem.h"

namespace drift {

// A problem whose tensors overlap those of another. An element's coordinates in the other are its
// own plus the tensor's shift. Axes are counted from the last, and a missing shift is 0.
struct Overlap {
  Problem problem;
  std::map<std::string, std::vector<int64_t>> shifts = {};  // By the tensor's name.
};

// Other calls that should give the same outputs, or the same first one if the subject is shifted.
struct Recut {
  std::string axis;     // Of --vary.
  std::string meaning;  // Of its values.
  Overlap subject;      // The part of the problem that is compared.
  std::vector<int64_t> usual_values;
  // Their outputs cover the subject's. An input that the subject lacks is zeros, and what lies
  // outside the subject is noise. Empty if the value is impossible.
  std::function<std::vector<Overlap>(int64_t value)> calls;
  std::vector<std::string> labels = {};  // If there are any, a value is a position among them.
};

// How a problem's tensors can be rearranged without changing what is computed.
struct Anatomy {
  static constexpr int kNoAxis = -1;

  struct Axes {
    // Along it lie the rows or images, none of whose outputs depends on another.
    int batch = kNoAxis;
    // A factor's axis that is summed over. The addends have none.
    int sum = kNoAxis;
  };

  std::vector<Axes> operands;  // In the order of Operation::Operands.
  // One sum takes this many neighbours on that axis, starting at a multiple of it.
  int64_t sum_length = 1;

  // Of each output that grows with the batch. The others are sums over it, and are not compared.
  int output_batch_axis = kNoAxis;
  int64_t usual_largest_batch = 1;
  std::function<Problem(int64_t size)> with_batch = {};

  // By name, each way to store the same tensors.
  std::vector<std::pair<std::string, Problem>> layouts = {};

  std::vector<Recut> recuts = {};
};

}  // namespace drift
