#ifndef TESTS_STAND_IN_CUDNN_ENGINES_H_
#define TESTS_STAND_IN_CUDNN_ENGINES_H_

#include <cudnn.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "tests/stand_in/arithmetic/dataflow.h"
#include "tests/stand_in/arithmetic/rows.h"
#include "tests/stand_in/cudnn/kernel.h"

// The invented catalogue of the graph API's engines.
namespace stand_in::cudnn {

struct NormTensor {
  const char* label;
  Rows Normalization::*member;
  std::int64_t id;
  std::int64_t alignment;
};

struct NormGraph {
  Normalization normalization;
  std::vector<NormTensor> tensors;
  std::optional<std::int64_t> epsilon_id;
};

// A graph of attention, of one norm, or else of one convolution. The arrays are for its x, w and y.
struct Graph {
  std::shared_ptr<const Dataflow> attention;
  std::optional<NormGraph> norm;
  Convolution convolution;
  std::array<std::int64_t, 3> ids{};
  std::array<std::int64_t, 3> alignments{};
};

struct Knob {
  cudnnBackendKnobType_t type;
  std::int64_t minimum;
  std::int64_t maximum;
};

struct Engine {
  Kernel kernel;
  std::vector<Knob> knobs;
  std::vector<cudnnBackendNumericalNote_t> numerical_notes;
  std::vector<cudnnBackendBehaviorNote_t> behaviour_notes;
};

struct Configuration {
  std::int64_t engine = 0;
  std::map<cudnnBackendKnobType_t, std::int64_t> choices;
};

std::int64_t EngineCount(const Graph& graph);

// These throw a Refusal for what is not supported.
Engine FindEngine(const Graph& graph, std::int64_t index);
void CheckChoices(const Engine& engine, const Configuration& configuration);
Kernel Configure(const Graph& graph, const Configuration& configuration);  // For a convolution.
std::size_t WorkspaceBytes(const Graph& graph, const Configuration& configuration);

// Supported configurations, the best first.
std::vector<Configuration> Recommend(const Graph& graph, cudnnBackendHeurMode_t mode);

}  // namespace stand_in::cudnn

#endif  // TESTS_STAND_IN_CUDNN_ENGINES_H_
