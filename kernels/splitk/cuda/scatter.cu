#include "kernels/portable/cuda/numbers.cuh"
#include "kernels/portable/cuda/queue.cuh"
#include "kernels/splitk/cuda/scatter.h"

namespace drift::splitk {

using namespace portable::cuda;

constexpr int kThreads = 128;

// Not every GPU has a 16-bit atomic, so the word around the sum is swapped, as PyTorch does there.
__device__ void AddNarrow(uint16_t* sum, float term, Type type) {
  const auto address = reinterpret_cast<uintptr_t>(sum);
  auto* word = reinterpret_cast<uint32_t*>(address & ~uintptr_t{3});
  const uint32_t shift = (address & 2) * 8;
  for (uint32_t guess = 0;;) {
    const uint32_t bits = Narrow(__fadd_rn(Widen(guess >> shift & 0xffff, type), term), type);
    const uint32_t seen = atomicCAS(word, guess, (guess & ~(0xffffu << shift)) | bits << shift);
    if (seen == guess) return;
    guess = seen;
  }
}

// One thread per term. They arrive in whichever order the GPU runs them.
__global__ void ScatterAtomically(const Scattering call, void* sums) {
  for (int64_t at = ThreadNumber(); at < call.n * call.width; at += ThreadCount()) {
    const int64_t target = call.index[at / call.width] * call.width + at % call.width;
    const float term = Load(call.x, call.input_type, at);
    if (call.sum_type == Type::kF32) {
      atomicAdd(static_cast<float*>(sums) + target, term);
    } else {
      AddNarrow(static_cast<uint16_t*>(sums) + target, term, call.sum_type);
    }
  }
}

__global__ void RoundScattered(const Scattering call, const float* sums) {
  for (int64_t at = ThreadNumber(); at < call.into * call.width; at += ThreadCount())
    StoreBits(call.y, call.output_type, at, Narrow(sums[at], call.output_type));
}

// A key is the row of y above the row of x, so no two are equal. Those that pad come last.
__global__ void MakeKeys(const Scattering call, uint64_t* keys, int64_t count) {
  for (int64_t at = ThreadNumber(); at < count; at += ThreadCount())
    keys[at] = at < call.n ? static_cast<uint64_t>(call.index[at]) << 32 | at : ~uint64_t{0};
}

// One step of Batcher's bitonic sort.
__global__ void OrderPairs(uint64_t* keys, int64_t count, int64_t run, int64_t distance) {
  for (int64_t pair = ThreadNumber(); pair < count / 2; pair += ThreadCount()) {
    const int64_t low = 2 * pair - (pair & (distance - 1));
    const uint64_t first = keys[low];
    const uint64_t second = keys[low + distance];
    if ((first > second) != ((low & run) == 0)) continue;
    keys[low] = second;
    keys[low + distance] = first;
  }
}

// One thread per output, which adds its terms in the order of their rows.
__global__ void SumSegments(const Scattering call, const uint64_t* keys) {
  for (int64_t at = ThreadNumber(); at < call.into * call.width; at += ThreadCount()) {
    const uint64_t row = at / call.width;
    int64_t next = 0;
    for (int64_t end = call.n; next < end;) {
      const int64_t middle = (next + end) / 2;
      if (keys[middle] >> 32 < row) {
        next = middle + 1;
      } else {
        end = middle;
      }
    }
    float sum = 0;
    for (; next < call.n && keys[next] >> 32 == row; ++next) {
      const int64_t source = static_cast<uint32_t>(keys[next]) * call.width + at % call.width;
      sum = __fadd_rn(sum, Load(call.x, call.input_type, source));
      sum = Widen(Narrow(sum, call.sum_type), call.sum_type);
    }
    StoreBits(call.y, call.output_type, at, Narrow(sum, call.output_type));
  }
}

namespace {

int64_t KeyCount(const Scattering& call) {
  int64_t count = 1;
  while (count < call.n) count *= 2;
  return count;
}

cudaError_t LaunchAtomic(const Scattering& call, void* workspace, cudaStream_t stream) {
  const int64_t outputs = call.into * call.width;
  const bool in_place = call.sum_type == call.output_type;
  void* sums = in_place ? call.y : workspace;
  cudaError_t status = cudaMemsetAsync(sums, 0, outputs * SizeOf(call.sum_type), stream);
  if (status != cudaSuccess) return status;
  status = Queue(ScatterAtomically, DivideUp(call.n * call.width, kThreads), kThreads, stream, call,
                 sums);
  if (status != cudaSuccess || in_place) return status;
  return Queue(RoundScattered, DivideUp(outputs, kThreads), kThreads, stream, call,
               static_cast<const float*>(sums));
}

cudaError_t LaunchSorted(const Scattering& call, uint64_t* keys, cudaStream_t stream) {
  const int64_t count = KeyCount(call);
  cudaError_t status =
      Queue(MakeKeys, DivideUp(count, kThreads), kThreads, stream, call, keys, count);
  for (int64_t run = 2; run <= count; run *= 2) {
    for (int64_t distance = run / 2; distance > 0 && status == cudaSuccess; distance /= 2)
      status = Queue(OrderPairs, DivideUp(count / 2, kThreads), kThreads, stream, keys, count, run,
                     distance);
  }
  if (status != cudaSuccess) return status;
  return Queue(SumSegments, DivideUp(call.into * call.width, kThreads), kThreads, stream, call,
               static_cast<const uint64_t*>(keys));
}

}  // namespace

size_t ScatterWorkspaceBytes(const Scattering& call) {
  if (!call.atomic) return KeyCount(call) * sizeof(uint64_t);
  return call.sum_type == call.output_type ? 0 : call.into * call.width * sizeof(float);
}

cudaError_t LaunchScatter(const Scattering& call, void* workspace, cudaStream_t stream) {
  return call.atomic ? LaunchAtomic(call, workspace, stream)
                     : LaunchSorted(call, static_cast<uint64_t*>(workspace), stream);
}

}  // namespace drift::splitk
