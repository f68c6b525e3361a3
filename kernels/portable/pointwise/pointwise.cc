// Shares element-wise functions and sums out among threads.

#include <drift/portable_order.h>
#include <omp.h>

#include <array>

#include "kernels/portable/cpu/default_arithmetic.h"
#include "kernels/portable/cpu/product.h"
#include "kernels/portable/pointwise/arguments.h"
#include "kernels/portable/pointwise/loops.h"

namespace drift::portable {
namespace {

const PointLoops& LoopsFor(const Options& options) {
  const Isa isa = IsaInUse(options);
  return isa == Isa::kAvx512 ? drift_avx512::kPointLoops
         : isa == Isa::kAvx2 ? drift_avx2::kPointLoops
                             : drift_sse2::kPointLoops;
}

// Calls work(first, end) on parts of `count` items, of which `worth` pay for waking a thread.
template <typename Work>
void Share(int64_t count, int64_t worth, const Options& options, const Work& work) {
  const int threads = MachineFor(options).threads;
  if (threads == 1 || count < 2 * worth) return work(0, count);
    // All threads or one, as in PyTorch: GCC's OpenMP ends those that a smaller team leaves out.
#pragma omp parallel num_threads(threads)
  {
    const DefaultArithmetic arithmetic;
    const int64_t part = std::max(worth, CeilDivide(count, omp_get_num_threads()));
    const int64_t first = part * omp_get_thread_num();
    if (first < count) work(first, std::min(count, first + part));
  }
}

constexpr int64_t kWorthElements = 1 << 14;

}  // namespace

void Apply(const Map& map, const Options& options) {
  Check(map, Alignment::kAny);
  const DefaultArithmetic arithmetic;
  const PointLoops& loops = LoopsFor(options);
  Share(map.count, kWorthElements, options,
        [&](int64_t first, int64_t end) { loops.apply(map, first, end); });
}

void Reduce(const Sum& sum, const Options& options) {
  Check(sum, Alignment::kAny);
  const DefaultArithmetic arithmetic;
  const PointLoops& loops = LoopsFor(options);
  const int64_t lanes = std::min(kRowLaneCount, CeilDivide(sum.width, kRowSegmentTerms));
  const auto lane_sum = [&](int64_t row, int64_t lane) {
    float total = 0;
    for (int64_t i = lane * kRowSegmentTerms; i < sum.width; i += lanes * kRowSegmentTerms) {
      total += loops.sum(
          static_cast<const char*>(sum.x) + (row * sum.width + i) * SizeOf(sum.input_type),
          sum.input_type, std::min(kRowSegmentTerms, sum.width - i));
    }
    return total;
  };
  const auto rows = [&](int64_t first_row, int64_t end_row) {
    std::array<float, kRowLaneCount> totals = {};
    for (int64_t row = first_row; row < end_row; ++row) {
      const auto some = [&](int64_t first, int64_t end) {
        for (int64_t lane = first; lane < end; ++lane) totals[lane] = lane_sum(row, lane);
      };
      sum.rows == 1 ? Share(lanes, kWorthElements / kRowSegmentTerms, options, some)
                    : some(0, lanes);
      const float total = lanes > 1 ? loops.sum(totals.data(), Type::kF32, lanes) : totals[0];
      order::Store(sum.output_type, total / sum.divisor, sum.output, row);
    }
  };
  Share(sum.rows, kWorthElements / (sum.width + 1) + 1, options, rows);
}

}  // namespace drift::portable
