#pragma once

#include "kernels/portable/cuda/launch.h"

// The kernels that have nothing to tune. Each call takes checked arguments, queues its kernels
// unless there is no work, and returns the first bad status.
namespace drift::portable {

struct Map;
struct Sum;

namespace cuda {

// What attention's gradient keeps of each query's softmax.
struct QueryFacts {
  float largest, reciprocal, mean_g;
};

// A gradient takes two calls: by query, which writes the facts, and then by key.
cudaError_t LaunchAttention(const Attention& call, bool by_key, QueryFacts* facts,
                            cudaStream_t stream);

// `keys` has room for 2 n.
cudaError_t LaunchScatter(const Scatter& call, uint64_t* keys, cudaStream_t stream);

// Only the C interface has these two.
cudaError_t LaunchMap(const Map& map, cudaStream_t stream);
cudaError_t LaunchSum(const Sum& sum, cudaStream_t stream);

}  // namespace cuda
}  // namespace drift::portable
