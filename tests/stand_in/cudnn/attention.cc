#include "tests/stand_in/cudnn/attention.h"

#include <algorithm>

#include "tests/stand_in/cudnn/row_work.h"
#include "tests/stand_in/runtime/planted_fault.h"

namespace stand_in::cudnn {
namespace {

constexpr std::int64_t kForwardEngine = 1;
constexpr std::int64_t kBackwardEngine = 2;
// cudnn-frontend names this one, with these knobs, for a deterministic pass on Blackwell.
constexpr std::int64_t kBlackwellEngine = 5;
constexpr auto kKernelKnob = CUDNN_KNOB_TYPE_KERNEL_CFG;

// What the graph's products tell about it.
struct Pattern {
  bool backward = false;
  bool atomic = false;  // A product's result is f32 in memory.
  const Edge* q = nullptr;
  std::int64_t keys = 0;
  std::int64_t last_output = 0;
};

Pattern PatternOf(const Dataflow& flow) {
  Pattern pattern;
  int products = 0;
  for (const auto& [id, node] : flow.producers) {
    const Edge& result = flow.edges.at(id);
    if (result.home == Edge::Home::kDevice && result.format != Format::kF32)
      pattern.last_output = id;
    if (node.step != Step::kMatmul) continue;
    ++products;
    pattern.atomic |= result.home == Edge::Home::kDevice && result.format == Format::kF32;
    if (flow.producers.contains(node.inputs[0])) continue;
    pattern.q = &flow.edges.at(node.inputs[0]);
    pattern.keys = result.sizes[3];
  }
  Require((products == 2 || products == 5) && pattern.q != nullptr,
          "of the fusions only attention is simulated", Error::kNotSupported);
  pattern.backward = products == 5;
  return pattern;
}

// The support matrix of cudnn-frontend's manual, and cuDNN's release notes.
void CheckSupport(const Dataflow& flow, const Pattern& pattern) {
  const int architecture = GetSettings().gpu->compute_capability;
  const Edge& q = *pattern.q;
  Support(architecture >= 80, "attention needs sm_80", Error::kArchitecture);
  Support(q.format == Format::kF16 || q.format == Format::kBf16, "attention takes 16-bit tensors",
          Error::kDataType);
  const bool wide = architecture / 10 == 9 || (!pattern.backward && q.sizes[2] > 1);
  Support(q.sizes[3] % 8 == 0 && q.sizes[3] <= (wide ? 256 : 128), "no kernel has this head width");
  Support(!pattern.backward || pattern.keys > 1, "the backward pass needs more than one key");
  for (const auto& [id, edge] : flow.edges) {
    if (edge.home != Edge::Home::kDevice || edge.format == Format::kF32) continue;
    Support(edge.format == q.format, "the tensors' types differ", Error::kDataType);
    Support(edge.alignment >= 16 && (edge.strides[3] == 1 || edge.strides[2] == 1),
            "a head's elements are not adjacent and aligned", Error::kLayout);
  }
}

}  // namespace

Engine FindAttentionEngine(const Dataflow& flow, std::int64_t index) {
  const Pattern pattern = PatternOf(flow);
  CheckSupport(flow, pattern);
  const bool blackwell = GetSettings().gpu->compute_capability / 10 == 10;
  const std::int64_t backward = blackwell ? kBlackwellEngine : kBackwardEngine;
  Support(index == (pattern.backward ? backward : kForwardEngine),
          "the engine does not take this graph");
  // As in the real library, no note tells of the atomics.
  Engine engine{{},
                {{kKernelKnob, 0, 31}},
                {CUDNN_NUMERICAL_NOTE_TENSOR_CORE},
                {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}};
  if (index == kBlackwellEngine) engine.knobs.push_back({CUDNN_KNOB_TYPE_STAGES, 1, 2});
  return engine;
}

std::size_t AttentionWorkspaceBytes(const Dataflow& flow, const Configuration& configuration) {
  CheckChoices(FindAttentionEngine(flow, configuration.engine), configuration);
  const Pattern pattern = PatternOf(flow);
  if (!pattern.backward) return 0;
  // Without atomics the gradient of the scores is kept.
  const Index4& sizes = pattern.q->sizes;
  return pattern.atomic ? 256 : 2 * sizes[0] * sizes[1] * sizes[2] * pattern.keys;
}

std::vector<Configuration> RecommendAttention(const Dataflow& flow, cudnnBackendHeurMode_t mode) {
  std::vector<Configuration> results;
  for (const std::int64_t index : {kForwardEngine, kBackwardEngine, kBlackwellEngine}) {
    try {
      FindAttentionEngine(flow, index);
      results.push_back({index, {{kKernelKnob, mode == CUDNN_HEUR_MODE_FALLBACK ? 0 : 1}}});
    } catch (const Refusal& refusal) {
      if (refusal.broke_rule) throw;
    }
  }
  return results;
}

void ExecuteAttention(cudaStream_t stream, const Dataflow& graph,
                      const Configuration& configuration, const Descriptor& pack) {
  Dataflow flow = graph;
  const Range workspace = WorkspaceIn(pack, AttentionWorkspaceBytes(flow, configuration));
  std::vector<Access> accesses = {{"the workspace", workspace, 16}};
  for (auto& [id, edge] : flow.edges) {
    // Device memory would fault here, as it should.
    if (edge.home == Edge::Home::kHost) edge.value = edge.Read(AddressIn(pack, id, alignof(float)));
    if (edge.home != Edge::Home::kDevice) continue;
    edge.address = AddressIn(pack, id, edge.alignment);
    const Range range(edge.address, edge.Span() * SizeOf(edge.format));
    Require(!flow.producers.contains(id) ||
                std::ranges::none_of(accesses,
                                     [&](const Access& other) {
                                       return other.range.begin < range.begin + range.bytes &&
                                              range.begin < other.range.begin + other.range.bytes;
                                     }),
            "an output overlaps another tensor or the workspace");
    accesses.push_back({"a tensor of attention", range, SizeOf(edge.format)});
  }
  const Pattern pattern = PatternOf(flow);
  const auto kernel = configuration.choices.find(kKernelKnob);
  const bool odd = kernel != configuration.choices.end() && kernel->second % 2 == 1;
  const Edge& result = flow.edges.at(pattern.last_output);
  SubmitRows(stream, std::move(accesses), {result.address, result.format, 1, result.Span()},
             {odd ? 8 : 4, pattern.atomic ? NextRaceSeed() : 0},
             {.cudnn = true, .engine = static_cast<int>(configuration.engine)},
             [flow, workspace](const RowRecipe& planted) {
               ComputeDataflow(flow, planted);
               std::fill_n(reinterpret_cast<std::byte*>(workspace.begin), workspace.bytes,
                           std::byte{0x7B});
             });
}

}  // namespace stand_in::cudnn
