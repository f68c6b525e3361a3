#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "kernels/cudnn/graph/operation_graph.h"

// The graphs that cudnn-frontend builds: the norms and attention.
namespace drift {

// cuDNN's backward pass needs the statistics that its forward pass for training leaves. Only
// attention has a graph of its own for a deterministic one.
enum class GraphPass { kInference, kTraining, kBackward, kDeterministicBackward };

// What cudnn-frontend declares of every tensor. cuDNN's heuristics choose the same wide loads
// whatever is declared, so less is not safe.
inline constexpr int kFrontendAlignment = 16;

// Where one of a graph's tensors lies.
struct Binding {
  enum class Home {
    kInput,
    kOutput,
    kWorkspace,
    kDevice,  // Memory of its own, which passes share by the id.
    kHost,
  };

  int64_t id;
  Home home;
  // An input's or output's number, an offset in the workspace, or a size on the device.
  int64_t place = 0;
  std::vector<std::byte> contents = {};  // On the device, zeros if it is empty.
};

struct FrontendGraph {
  OperationGraph graph;
  std::vector<Binding> tensors;
  int64_t workspace_bytes = 0;  // For those tensors. The engine's follows it, and stays aligned.
  // The engine and knobs that the frontend takes without asking the heuristics.
  std::optional<std::pair<int64_t, Knobs>> dictated;
};

// Throws Unsupported where cuDNN declines, is too old, or was built without the frontend.
FrontendGraph BuildFrontendGraph(cudnnHandle_t handle, int architecture, const Problem& problem,
                                 GraphPass pass);

inline bool IsGradient(const Problem& problem) {
  const Attention* attention = std::get_if<Attention>(&problem.op);
  return attention ? attention->gradient : std::get<Norm>(problem.op).gradient;
}

}  // namespace drift
