// Scatter-add: a merge sort of the rows by their index, and then one thread for each output.

#include "kernels/portable/cuda/ordered_launch.h"
#include "kernels/portable/cuda/queue.cuh"
#include "kernels/portable/cuda/running_sums.cuh"

namespace drift::portable::cuda {
namespace {

constexpr int kThreads = 128;

// The first place from `first` up to `end` whose key is not below `key`.
__device__ inline int64_t LowerBound(const uint64_t* keys, int64_t first, int64_t end,
                                     uint64_t key) {
  while (first < end) {
    const int64_t middle = (first + end) >> 1;
    if (keys[middle] < key) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

}  // namespace

// A row's key is its index above its own number, so no two are equal.
__global__ void MakeScatterKeys(const Scatter call, uint64_t* keys) {
  for (int64_t i = ThreadNumber(); i < call.n; i += ThreadCount()) {
    const int64_t index = call.wide_index ? static_cast<const int64_t*>(call.index)[i]
                                          : static_cast<const int32_t*>(call.index)[i];
    if (index < 0 || index >= call.into) __trap();
    keys[i] = static_cast<uint64_t>(index) << 32 | i;
  }
}

// Merges sorted runs in pairs. `run` is a power of two.
__global__ void MergeScatterKeys(uint64_t* from, uint64_t* to, int64_t count, int64_t run) {
  for (int64_t i = ThreadNumber(); i < count; i += ThreadCount()) {
    const int64_t other = (i & -run) ^ run;
    const int64_t before = LowerBound(from, other, min(count, other + run), from[i]) - other;
    to[(i & ~run) + before] = from[i];
  }
}

__global__ void SumScatteredRows(const Scatter call, uint64_t* keys) {
  for (int64_t at = ThreadNumber(); at < call.into * call.width; at += ThreadCount()) {
    const auto row = static_cast<uint64_t>(at / call.width);
    RunningSums<1> sum;
    for (int64_t i = LowerBound(keys, 0, call.n, row << 32); i < call.n && keys[i] >> 32 == row;
         ++i) {
      const int64_t source = static_cast<uint32_t>(keys[i]);
      sum.Add(Load(call.x, call.input_type, at + (source - static_cast<int64_t>(row)) * call.width),
              [](int) { return 1.0F; });
    }
    float total = sum.Total(0);
    if (call.accumulates) total = __fadd_rn(total, Load(call.y, call.output_type, at));
    Store(total, call.y, call.output_type, at);
  }
}

cudaError_t LaunchScatter(const Scatter& call, uint64_t* keys, cudaStream_t stream) {
  const int64_t blocks = DivideUp(call.n, kThreads);
  cudaError_t status =
      call.n > 0 ? Queue(MakeScatterKeys, blocks, kThreads, stream, call, keys) : cudaSuccess;
  uint64_t* spare = keys + call.n;
  for (int64_t run = 1; run < call.n && status == cudaSuccess; run *= 2) {
    status = Queue(MergeScatterKeys, blocks, kThreads, stream, keys, spare, call.n, run);
    std::swap(keys, spare);
  }
  if (status != cudaSuccess || call.into * call.width == 0) return status;
  return Queue(SumScatteredRows, DivideUp(call.into * call.width, kThreads), kThreads, stream, call,
               keys);
}

}  // namespace drift::portable::cuda
