#include "tests/stand_in/cudnn/engines.h"

#include <algorithm>
#include <span>

#include "tests/stand_in/cudnn/attention.h"
#include "tests/stand_in/cudnn/call.h"
#include "tests/stand_in/cudnn/norm.h"

namespace stand_in::cudnn {
namespace {

constexpr auto kTile = CUDNN_KNOB_TYPE_TILE_SIZE;
constexpr auto kStages = CUDNN_KNOB_TYPE_STAGES;
constexpr auto kSlices = CUDNN_KNOB_TYPE_SPLIT_K_SLC;
constexpr auto kBuffers = CUDNN_KNOB_TYPE_SPLIT_K_BUF;
constexpr auto kReductionMode = CUDNN_KNOB_TYPE_REDUCTION_MODE;
constexpr auto kKernelChoice = CUDNN_KNOB_TYPE_KERNEL_CFG;

// What the heuristics choose for kBuffers, although it is outside the knob's range.
constexpr std::int64_t kAutomatic = -1;
constexpr std::int64_t kFewestTermsPerSlice = 8;
constexpr std::int64_t kTensorCoreAlignment = 16;

// Which knobs an engine has.
enum class Family : std::uint8_t { kPlain, kTiled, kSplit, kCompiled };

struct Row {
  std::int64_t index;
  Family family;
  Kernel kernel;
};

constexpr Row kRows[] = {
    {0, Family::kPlain, {}},
    {1, Family::kTiled, {Method::kDirect, kIndexTable, {.descending = true}}},
    {2, Family::kSplit, {Method::kDirect, kIndexTable, {.interleave = 3}}},
    {4, Family::kPlain, {Method::kFft}},
    {5, Family::kPlain, {Method::kTiledFft, 0, {.descending = true}}},
    {7, Family::kPlain, {Method::kDirect, kAtomic}},
    {12, Family::kTiled, {Method::kWinograd2}},
    {13, Family::kPlain, {Method::kWinograd4}},
    {14, Family::kPlain, {Method::kWinograd4, 0, {}, Unit::kTensorCore}},
    {23, Family::kSplit, {Method::kDirect, 0, {}, Unit::kDownConverting}},
    {35, Family::kTiled, {Method::kDirect, 0, {.descending = true}, Unit::kTensorCore}},
    {39, Family::kSplit, {Method::kDirect, 0, {}, Unit::kTensorCore}},
    {40, Family::kSplit, {Method::kDirect, kNarrowPartials, {}, Unit::kTensorCore, 4}},
    {41, Family::kSplit, {Method::kDirect, kNarrowPartials | kAtomic, {}, Unit::kTensorCore, 4}},
    {43, Family::kCompiled, {Method::kDirect, 0, {.interleave = 4}, Unit::kTensorCore}},
};

constexpr std::int64_t kRankingA[] = {39, 41, 35, 40, 23, 14, 12, 2, 7, 13, 1, 0};
constexpr std::int64_t kRankingB[] = {35, 39, 23, 41, 43, 13, 12, 2, 5, 1, 7, 0};
constexpr std::int64_t kFallbacks[] = {1, 0};

std::vector<Knob> KnobsOf(Family family) {
  if (family == Family::kPlain) return {};
  if (family == Family::kTiled) return {{kTile, 0, 4}, {CUDNN_KNOB_TYPE_USE_TEX, 0, 1}};
  if (family == Family::kCompiled) return {{kSlices, 1, 128}, {kKernelChoice, 0, 41}};
  return {{kTile, 0, 23},
          {kBuffers, 1, 2048},
          {kStages, 0, 7},
          {kReductionMode, 0, 1},
          {kSlices, 1, 2048}};
}

std::vector<cudnnBackendNumericalNote_t> NotesOf(const Row& row, const Convolution& convolution) {
  const Kernel& kernel = row.kernel;
  const bool large_tiles = kernel.method == Method::kWinograd4;
  std::vector<cudnnBackendNumericalNote_t> notes;
  const auto note = [&](bool applies, cudnnBackendNumericalNote_t value) {
    if (applies) notes.push_back(value);
  };
  note(kernel.unit != Unit::kFma, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  note(kernel.unit == Unit::kDownConverting, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
  note((kernel.traits & kNarrowPartials) != 0 && convolution.x.format != Format::kF32,
       CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
  note(kernel.method == Method::kFft || kernel.method == Method::kTiledFft,
       CUDNN_NUMERICAL_NOTE_FFT);
  note((kernel.traits & kAtomic) != 0, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  note(kernel.method == Method::kWinograd2 || large_tiles, CUDNN_NUMERICAL_NOTE_WINOGRAD);
  note(kernel.method == Method::kWinograd2, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4);
  note(large_tiles, convolution.w.sizes[2] == 3 ? CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6
                                                : CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
#if CUDNN_MAJOR >= 9
  note(row.index == 0, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);
#endif
  return notes;
}

std::int64_t MostSlices(const Convolution& convolution) {
  return std::max<std::int64_t>(convolution.Depth() / kFewestTermsPerSlice, 1);
}

}  // namespace

std::int64_t EngineCount(const Graph& graph) {
  constexpr std::int64_t kCounts[] = {46, 48, 44};
  if (graph.attention) return kAttentionEngineCount;
  return graph.norm ? kNormEngineCount : kCounts[static_cast<int>(graph.convolution.pass)];
}

Engine FindEngine(const Graph& graph, std::int64_t index) {
  if (graph.attention) return FindAttentionEngine(*graph.attention, index);
  if (graph.norm) return FindNormEngine(*graph.norm, index);
  const Convolution& convolution = graph.convolution;
  const Row* row = std::ranges::find(kRows, index, &Row::index);
  Support(row != std::end(kRows), "the engine does not take this graph",
          index % 2 == 0 ? Error::kArchitecture : Error::kNotSupported);
  const Kernel& kernel = row->kernel;
  CheckLimits(kernel, convolution);
  const bool compiled = row->family == Family::kCompiled;
  Support(!compiled || GetSettings().gpu->compute_capability >= 80, "the engine needs sm_80",
          Error::kArchitecture);
  Support((kernel.traits & kAtomic) == 0 || convolution.pass != Pass::kForward,
          "the engine is for the backward passes");
  Support(kernel.method != Method::kWinograd2 || convolution.pass != Pass::kBackwardFilter,
          "the engine gives no filter gradient");
  Support(kernel.traits != kNarrowPartials || convolution.x.format != Format::kF32,
          "the engine is for 16-bit tensors", Error::kDataType);
  Support(kernel.unit == Unit::kFma || std::ranges::min(graph.alignments) >= kTensorCoreAlignment,
          "tensor cores need an alignment of 16 bytes");
  Engine engine{kernel, KnobsOf(row->family), NotesOf(*row, convolution), {}};
  if (compiled) engine.behaviour_notes.push_back(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  return engine;
}

void CheckChoices(const Engine& engine, const Configuration& configuration) {
  for (const auto& [type, value] : configuration.choices) {
    const auto knob = std::ranges::find(engine.knobs, type, &Knob::type);
    Support(knob != engine.knobs.end(), "the engine has no such knob");
    Support((value >= knob->minimum && value <= knob->maximum) ||
                (type == kBuffers && value == kAutomatic),
            "a knob is out of its range");
  }
}

Kernel Configure(const Graph& graph, const Configuration& configuration) {
  const Engine engine = FindEngine(graph, configuration.engine);
  CheckChoices(engine, configuration);
  const auto choice = [&](cudnnBackendKnobType_t type, std::int64_t otherwise) {
    const auto found = configuration.choices.find(type);
    return found == configuration.choices.end() ? otherwise : found->second;
  };
  Kernel kernel = engine.kernel;
  const std::int64_t most_slices = MostSlices(graph.convolution);
  const std::int64_t slices =
      choice(kSlices, std::min<std::int64_t>(kernel.split_count, most_slices));
  const std::int64_t tile = choice(kTile, 0);
  Support(slices <= most_slices && choice(kBuffers, kAutomatic) <= slices,
          "there are too many slices or buffers");
  Support(
      choice(kStages, tile % 5) == tile % 5 && tile % 3 != 2 && choice(kKernelChoice, 0) % 8 == 0,
      "no kernel has these knob values");
  kernel.split_count = static_cast<int>(slices);
  kernel.order.interleave += static_cast<int>(tile % 2);
  return kernel;
}

std::size_t WorkspaceBytes(const Graph& graph, const Configuration& configuration) {
  if (graph.attention) return AttentionWorkspaceBytes(*graph.attention, configuration);
  return graph.norm ? NormWorkspaceBytes(*graph.norm, configuration)
                    : WorkspaceBytes(Configure(graph, configuration), graph.convolution);
}

std::vector<Configuration> Recommend(const Graph& graph, cudnnBackendHeurMode_t mode) {
  if (graph.attention) return RecommendAttention(*graph.attention, mode);
  if (graph.norm) return RecommendNorm(*graph.norm, mode);
  std::span<const std::int64_t> ranking = kRankingA;
  if (mode == CUDNN_HEUR_MODE_B) ranking = kRankingB;
  if (mode == CUDNN_HEUR_MODE_FALLBACK) ranking = kFallbacks;
  const std::int64_t slices =
      std::min<std::int64_t>(mode == CUDNN_HEUR_MODE_B ? 2 : 3, MostSlices(graph.convolution));
  const std::map<cudnnBackendKnobType_t, std::int64_t> favourites = {
      {kTile, 3}, {kStages, 3}, {kBuffers, kAutomatic}, {kSlices, slices}};
  std::vector<Configuration> results;
  for (const std::int64_t index : ranking) {
    try {
      const Engine engine = FindEngine(graph, index);
      Configuration& result = results.emplace_back(Configuration{index, {}});
      if (mode == CUDNN_HEUR_MODE_FALLBACK) continue;
      for (const Knob& knob : engine.knobs) {
        result.choices[knob.type] =
            favourites.contains(knob.type) ? favourites.at(knob.type) : knob.minimum;
      }
    } catch (const Refusal&) {
      continue;
    }
  }
  return results;
}

}  // namespace stand_in::cudnn
