// The element-wise functions and sums of `drift portable`. The formulas use plain operators, so
// this file is compiled without fusing.

#include "kernels/portable/cuda/device_math.cuh"
#include "kernels/portable/cuda/ordered_launch.h"
#include "kernels/portable/cuda/queue.cuh"
#include "kernels/portable/cuda/running_sums.cuh"
#include "kernels/portable/pointwise/formulas.h"

namespace drift::portable::cuda {
namespace {

constexpr int kThreads = 128;

__device__ inline float ElementOf(const Map::Operand& operand, int64_t i) {
  if (operand.data == nullptr) return operand.value;
  // A GPU has no integer divider.
  if (operand.repeat > 1) i /= operand.repeat;
  if (i >= operand.period) i %= operand.period;
  return Load(operand.data, operand.type, i);
}

template <int kFirst = 0>
__device__ inline float ValueOf(Function function, float a, float b, float c) {
  constexpr auto kFunction = static_cast<Function>(kFirst);
  if constexpr (kFirst + 1 < kFunctionCount) {
    if (function != kFunction) return ValueOf<kFirst + 1>(function, a, b, c);
  }
  return PointFormulas<DeviceMath>::Apply<kFunction>(a, b, c);
}

}  // namespace

__global__ void __launch_bounds__(kThreads, 1) MapElements(const Map map) {
  for (int64_t i = ThreadNumber(); i < map.count; i += ThreadCount()) {
    Store(ValueOf(map.function, ElementOf(map.a, i), ElementOf(map.b, i), ElementOf(map.c, i)),
          map.output, map.output_type, i);
  }
}

// One warp for each row.
__global__ void __launch_bounds__(kThreads, 1) SumEachRow(const Sum sum) {
  for (int64_t row = ThreadNumber() / kWarp; row < sum.rows; row += ThreadCount() / kWarp) {
    RunningRowSum total;
    for (int64_t start = 0; start < sum.width; start += RunningRowSum::kLanes) {
      total.AddRound([&](int i) {
        return start + i < sum.width ? Load(sum.x, sum.input_type, row * sum.width + start + i) : 0;
      });
    }
    const float result = __fdiv_rn(total.Finish(), sum.divisor);
    if (Lane() == 0) Store(result, sum.output, sum.output_type, row);
  }
}

cudaError_t LaunchMap(const Map& map, cudaStream_t stream) {
  if (map.count == 0) return cudaSuccess;
  return Queue(MapElements, DivideUp(map.count, kThreads), kThreads, stream, map);
}

cudaError_t LaunchSum(const Sum& sum, cudaStream_t stream) {
  if (sum.rows == 0) return cudaSuccess;
  return Queue(SumEachRow, DivideUp(sum.rows, kThreads / kWarp), kThreads, stream, sum);
}

}  // namespace drift::portable::cuda
