#pragma once

#include <map>
#include <optional>
#include <string>

#include "kernels/cudnn/graph/descriptor.h"
#include "kernels/cudnn/numerics.h"

namespace drift {

// Values by knob type. The engine decides a knob that is missing, which is not the same as 0.
using Knobs = std::map<int, int64_t>;

struct KnobRange {
  int64_t minimum;
  int64_t maximum;
  int64_t stride;
};

// One engine for one problem and compute type: what cuDNN says about it, and the names and
// variants of its configurations.
class Engine {
 public:
  Engine(const Descriptor& descriptor, const Problem& problem, DType compute_type,
         int architecture);

  const Descriptor& descriptor() const { return descriptor_; }
  int64_t index() const { return index_; }
  const std::map<int, KnobRange>& ranges() const { return ranges_; }
  // The knob that counts the pieces of the sum.
  std::optional<int> split_knob() const { return split_knob_; }

  bool IsRepeatable() const;
  bool IsCompiledAtRunTime() const;
  bool ConvertsInputs() const { return numerics_.converts_to_f16; }
  bool NarrowsInputs() const { return numerics_.tf32 || numerics_.converts_to_f16; }
  const Numerics& numerics() const { return numerics_; }

  // Whether a knob only says how a sum is split and put together again.
  bool IsAboutSplitting(int knob) const;
  // The same kernel with the sum in one piece.
  Knobs Unsplit(Knobs knobs) const;

  // engine:30/splitk:10/buffers:9/reduce:1/tile:5/stages:3/tf32. One piece is not written, and
  // "splitk:auto" leaves the number to the engine.
  std::string NameOf(const Knobs& knobs) const;
  // Reads such a name, and ignores parts without a colon.
  std::optional<Knobs> Parse(const std::string& name) const;

  // Without a workspace size.
  Variant MakeVariant(const Knobs& knobs) const;

 private:
  std::string KnobName(int knob) const;

  Descriptor descriptor_;
  Problem problem_;
  int64_t index_;
  std::vector<cudnnBackendNumericalNote_t> numerical_notes_;
  std::vector<cudnnBackendBehaviorNote_t> behavior_notes_;
  std::map<int, KnobRange> ranges_;
  std::optional<int> split_knob_;
  Numerics numerics_;
};

// The index in a name that starts "engine:".
std::optional<int64_t> EngineIndexIn(const std::string& name);

// The knobs of a variant that MakeVariant made.
Knobs KnobsOf(const Variant& variant);

}  // namespace drift
