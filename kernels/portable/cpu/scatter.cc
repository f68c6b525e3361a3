// Scatter-add: the rows of x are listed by their index, and each list is summed like any product.

#include <numeric>

#include "kernels/portable/arguments.h"
#include "kernels/portable/cpu/product.h"
#include "kernels/portable/cpu/scratch.h"
#include "kernels/portable/cpu/tasks.h"

namespace drift::portable {
namespace {

// The rows whose index is j become rows[starts[j]] up to rows[starts[j + 1]], in ascending order.
// `starts` has room for into + 2.
template <typename Index>
void List(const Scatter& call, int64_t* starts, int64_t* rows) {
  std::fill_n(starts, call.into + 2, 0);
  for (int64_t i = 0; i < call.n; ++i) {
    const int64_t index = IntegerAt<Index>(call.index, i);
    if (index < 0 || index >= call.into) {
      arguments::Refuse("index[" + std::to_string(i) + "] is " + std::to_string(index) +
                        ", but y has " + std::to_string(call.into) + " rows");
    }
    ++starts[index + 2];
  }
  std::partial_sum(starts, starts + call.into + 2, starts);
  for (int64_t i = 0; i < call.n; ++i) rows[starts[IntegerAt<Index>(call.index, i) + 1]++] = i;
}

}  // namespace

void ScatterAddOn(const Scatter& call, const Machine& machine) {
  constexpr int64_t kTaskRows = 8;
  constexpr int64_t kElementCost = 16;  // In a product's multiply-adds.
  const int64_t work = (call.n + call.into) * call.width * kElementCost;
  const auto threads =
      static_cast<int>(std::clamp<int64_t>(work / machine.thread_work, 1, machine.threads));
  const int64_t columns = std::clamp<int64_t>(call.width, 1, machine.job_side);
  const int64_t pitch = PitchFor(columns);
  const int64_t each = 3 * kTaskRows * pitch;
  float* scratch = Scratch(threads * each + 2 * (call.into + 2 + call.n));
  auto* starts = reinterpret_cast<int64_t*>(scratch + threads * each);
  int64_t* rows = starts + call.into + 2;
  (call.wide_index ? List<int64_t> : List<int32_t>)(call, starts, rows);

  const int64_t across = CeilDivide(call.width, columns);
  ShareTasks(threads, CeilDivide(call.into, kTaskRows) * across, [&](int thread, int64_t task) {
    const int64_t top = task / across * kTaskRows;
    const int64_t height = std::min(kTaskRows, call.into - top);
    const int64_t left = task % across * columns;
    const int64_t width = std::min(columns, call.width - left);
    Terms terms[kTaskRows];
    for (int64_t j = 0; j < height; ++j)
      terms[j] = {0, starts[top + j + 1] - starts[top + j], rows + starts[top + j]};
    const Buffer totals{scratch + thread * each, pitch};
    const char* x =
        call.n > 0 ? static_cast<const char*>(call.x) + left * SizeOf(call.input_type) : nullptr;
    machine.kernels->mix({height,
                          width,
                          terms,
                          {},
                          {x, call.width, call.input_type},
                          {},
                          call.n,
                          nullptr,
                          totals,
                          totals.data + kTaskRows * pitch});
    char* y = static_cast<char*>(call.y) + (top * call.width + left) * SizeOf(call.output_type);
    machine.kernels->finish(
        {totals.data, pitch}, height, width,
        {y, call.width, 1, call.output_type, 1, call.accumulates ? 1.0F : 0.0F, nullptr, false});
  });
}

}  // namespace drift::portable
