#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace drift {

using AxisValue = std::variant<int64_t, std::string>;

// One thing that should not change an answer, and the values to give it.
struct Axis {
  enum class Kind {
    kBatch,
    kThreads,
    kOffset,
    kWorkspace,
    kLayout,
    kSmCount,
    kStreams,
    kProcess,
    kEnv,
    kIsa,
    kRecut  // One of the operation's own: see Anatomy.
  };

  Kind kind = Kind::kBatch;
  std::string name;  // Its key in the result file: "batch", or "env:NAME".
  // Numbers rise. Empty leaves them to the problem and the machine. For streams and processes, the
  // one value says how many.
  std::vector<AxisValue> values = {};
  bool implied = false;  // By "all", and so not missed where it does not apply.

  std::string VariableName() const { return name.substr(name.find(':') + 1); }
};

// What the axis would need, where it applies to nothing.
std::string_view WhatAxisNeeds(const Axis& axis);

// Reads the values of --vary. Throws a UsageError.
std::vector<Axis> ParseAxes(const std::vector<std::string>& flags);

// As it is recorded: a variable's value is text, "(unset)", or hidden if it may be a path.
AxisValue PublicValue(const Axis& axis, size_t index);

// What ParseAxes reads as the same axes, unless they hold paths.
std::string AxesText(const std::vector<Axis>& axes);

std::string TextOf(const AxisValue& value);

}  // namespace drift
