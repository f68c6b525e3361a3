#pragma once

#include "kernels/portable/cpu/schedule.h"
#include "kernels/portable/cpu/scratch.h"
#include "kernels/portable/cpu/tasks.h"

// Shares a product out among threads. make_worker(scratch) takes `each` floats, and returns an
// object with these members:
//   Complete(job)                    sums all segments, and writes the output
//   SumSegment(job, segment, sums)   leaves one segment's sums in a Buffer
//   Finish(job, totals)              writes the output
namespace drift::portable {

// A rectangle of one item's output.
struct Job {
  int64_t item;
  Span rows, columns;
};

class Jobs {
 public:
  Jobs(const Shape& shape, const Schedule& schedule)
      : shape_(shape),
        schedule_(schedule),
        down_(CeilDivide(shape.rows, schedule.job_rows)),
        across_(CeilDivide(shape.columns, schedule.job_columns)) {}

  int64_t count() const { return shape_.items * down_ * across_; }

  Job operator[](int64_t index) const {
    const int64_t row = index / across_ % down_ * schedule_.job_rows;
    const int64_t column = index % across_ * schedule_.job_columns;
    return {index / across_ / down_,
            {row, std::min(schedule_.job_rows, shape_.rows - row)},
            {column, std::min(schedule_.job_columns, shape_.columns - column)}};
  }

 private:
  const Shape& shape_;
  const Schedule& schedule_;
  int64_t down_, across_;
};

// Threads sum whole segments, each into a slot of its own. After a round of those, the slots are
// added in ascending order, so it does not matter who finished first.
template <typename MakeWorker>
void ShareSegments(const Shape& shape, const Schedule& schedule, const Machine& machine,
                   int64_t each, const MakeWorker& make_worker) {
  const Kernels& kernels = *machine.kernels;
  const Jobs jobs(shape, schedule);
  const int64_t segments = CeilDivide(shape.terms, kSegment);
  const int64_t pitch = PitchFor(shape.columns);
  const int64_t rows = shape.items * shape.rows;
  const int64_t slot_floats = rows * pitch;
  const int64_t round = std::min(segments, machine.partial_floats / slot_floats * schedule.threads);
  float* scratch = Scratch(schedule.threads * each + (1 + round) * slot_floats);
  float* totals = scratch + schedule.threads * each;
  float* slots = totals + slot_floats;
#pragma omp parallel num_threads(schedule.threads)
  {
    const DefaultArithmetic arithmetic;
    auto worker = make_worker(scratch + omp_get_thread_num() * each);
    for (int64_t first = 0; first < segments; first += round) {
      const int64_t count = std::min(round, segments - first);
#pragma omp for schedule(guided)
      for (int64_t task = 0; task < count * jobs.count(); ++task) {
        const Job job = jobs[task / count];
        const int64_t slot = task % count;
        const int64_t place = (job.item * shape.rows + job.rows.first) * pitch + job.columns.first;
        worker.SumSegment(job, first + slot, {slots + slot * slot_floats + place, pitch});
      }
      const auto add_row = [&](int64_t row) {
        float* total = totals + row * pitch;
        if (first == 0) std::fill_n(total, pitch, 0.0F);
        for (int64_t slot = 0; slot < count; ++slot) {
          kernels.add({total, 0}, {slots + slot * slot_floats + row * pitch, 0}, 1, shape.columns,
                      {total, 0});
        }
        if (first + count < segments) return;
        worker.Finish({row / shape.rows, {row % shape.rows, 1}, {0, shape.columns}}, {total, 0});
      };
#pragma omp for schedule(static) nowait
      for (int64_t row = 0; row < rows; ++row) add_row(row);
      if (first + count < segments) {
#pragma omp barrier
      }
    }
  }
}

template <typename MakeWorker>
void Share(const Shape& shape, const Schedule& schedule, const Machine& machine, int64_t each,
           const MakeWorker& make_worker) {
  if (schedule.shares_segments) return ShareSegments(shape, schedule, machine, each, make_worker);
  const Jobs jobs(shape, schedule);
  const int threads = static_cast<int>(std::min<int64_t>(schedule.threads, jobs.count()));
  float* scratch = Scratch(threads * each);
  ShareTasks(threads, jobs.count(), [&](int thread, int64_t index) {
    make_worker(scratch + thread * each).Complete(jobs[index]);
  });
}

}  // namespace drift::portable
