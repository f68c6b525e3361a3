#ifndef TESTS_STAND_IN_CUDNN_ATTENTION_H_
#define TESTS_STAND_IN_CUDNN_ATTENTION_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/stand_in/cudnn/descriptor.h"

// The support rules of fused attention, and its invented engines. These functions may throw a
// Refusal.
namespace stand_in::cudnn {

inline constexpr std::int64_t kAttentionEngineCount = 8;

Engine FindAttentionEngine(const Dataflow& flow, std::int64_t index);
std::size_t AttentionWorkspaceBytes(const Dataflow& flow, const Configuration& configuration);
std::vector<Configuration> RecommendAttention(const Dataflow& flow, cudnnBackendHeurMode_t mode);

void ExecuteAttention(cudaStream_t stream, const Dataflow& graph,
                      const Configuration& configuration, const Descriptor& pack);

}  // namespace stand_in::cudnn

#endif  // TESTS_STAND_IN_CUDNN_ATTENTION_H_
