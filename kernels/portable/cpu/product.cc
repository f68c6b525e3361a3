#include "kernels/portable/cpu/product.h"

#include <omp.h>

#include "kernels/portable/cpu/default_arithmetic.h"
#include "kernels/portable/cpu/scratch.h"
#include "kernels/portable/cpu/tasks.h"
#include "kernels/portable/cpu/worker.h"

namespace drift::portable {
namespace {

class Jobs {
 public:
  Jobs(const Product& product, const Schedule& schedule)
      : product_(product),
        schedule_(schedule),
        down_(CeilDivide(product.rows, schedule.job_rows)),
        across_(CeilDivide(product.columns, schedule.job_columns)) {}

  int64_t count() const { return product_.items * down_ * across_; }

  Job operator[](int64_t index) const {
    const int64_t row = index / across_ % down_ * schedule_.job_rows;
    const int64_t column = index % across_ * schedule_.job_columns;
    return {index / across_ / down_,
            {row, std::min(schedule_.job_rows, product_.rows - row)},
            {column, std::min(schedule_.job_columns, product_.columns - column)}};
  }

 private:
  const Product& product_;
  const Schedule& schedule_;
  int64_t down_, across_;
};

// Threads sum whole segments, each into a slot of its own. After a round of those, the slots are
// added in ascending order, so it does not matter who finished first.
void ShareSegments(const Product& product, const Schedule& schedule, const Machine& machine) {
  const Kernels& kernels = *machine.kernels;
  const Jobs jobs(product, schedule);
  const int64_t segments = CeilDivide(product.terms, kSegment);
  const int64_t pitch = PitchFor(product.columns);
  const int64_t rows = product.items * product.rows;
  const int64_t slot_floats = rows * pitch;
  const int64_t round = std::min(segments, machine.partial_floats / slot_floats * schedule.threads);
  const int64_t each = Worker::ScratchFloats(product, schedule, kernels);
  float* scratch = Scratch(schedule.threads * each + (1 + round) * slot_floats);
  float* totals = scratch + schedule.threads * each;
  float* slots = totals + slot_floats;
#pragma omp parallel num_threads(schedule.threads)
  {
    const DefaultArithmetic arithmetic;
    const Worker worker(product, schedule, kernels, scratch + omp_get_thread_num() * each);
    for (int64_t first = 0; first < segments; first += round) {
      const int64_t count = std::min(round, segments - first);
#pragma omp for schedule(guided)
      for (int64_t task = 0; task < count * jobs.count(); ++task) {
        const Job job = jobs[task / count];
        const int64_t slot = task % count;
        const int64_t place =
            (job.item * product.rows + job.rows.first) * pitch + job.columns.first;
        worker.SumSegment(job, first + slot, {slots + slot * slot_floats + place, pitch});
      }
      const auto add_row = [&](int64_t row) {
        float* total = totals + row * pitch;
        if (first == 0) std::fill_n(total, pitch, 0.0F);
        for (int64_t slot = 0; slot < count; ++slot) {
          kernels.add({total, 0}, {slots + slot * slot_floats + row * pitch, 0}, 1, product.columns,
                      {total, 0});
        }
        if (first + count < segments) return;
        worker.Finish({row / product.rows, {row % product.rows, 1}, {0, product.columns}},
                      {total, 0});
      };
#pragma omp for schedule(static) nowait
      for (int64_t row = 0; row < rows; ++row) add_row(row);
      if (first + count < segments) {
#pragma omp barrier
      }
    }
  }
}

void ShareOutputs(const Product& product, const Schedule& schedule, const Kernels& kernels) {
  const Jobs jobs(product, schedule);
  const int threads = static_cast<int>(std::min<int64_t>(schedule.threads, jobs.count()));
  const int64_t each = Worker::ScratchFloats(product, schedule, kernels);
  float* scratch = Scratch(threads * each);
  ShareTasks(threads, jobs.count(), [&](int thread, int64_t index) {
    Worker(product, schedule, kernels, scratch + thread * each).Complete(jobs[index]);
  });
}

}  // namespace

void Compute(const Product& product, const Machine& machine) {
  if (product.items == 0 || product.rows == 0 || product.columns == 0) return;
  // The caller's mode must be back before a parallel region: threads that start there inherit it
  // for good.
  const Schedule schedule = [&] {
    const DefaultArithmetic arithmetic;
    return ScheduleFor(product, machine);
  }();
  if (schedule.shares_segments) return ShareSegments(product, schedule, machine);
  ShareOutputs(product, schedule, *machine.kernels);
}

}  // namespace drift::portable
