#include "kernels/portable/cpu/schedule.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "kernels/portable/cpu/default_arithmetic.h"

namespace drift::portable {
namespace {

// Packing an element takes about as long as this many multiply-adds.
constexpr int64_t kPackingCost = 12;

double Real(int64_t value) { return static_cast<double>(value); }

int ThreadsFor(const Shape& product, const Machine& machine) {
  if (machine.threads == 1) return 1;
  const double work = Real(product.items) * Real(product.rows + kPackingCost) *
                      Real(RoundUp(product.columns, machine.kernels->lanes)) * Real(product.terms);
  return static_cast<int>(std::clamp(work / Real(machine.thread_work), 1.0, Real(machine.threads)));
}

// Rows a multiple of 4 KiB apart share one set of the level 1 cache. AVX2's narrow tile reads them
// again so often that a copy pays, if there are columns enough.
bool RowsCollide(const Matrix& a, const Product& product, const Kernels& kernels) {
  return kernels.lanes == 8 && a.pitch % 1024 == 0 && product.rows > kThinRows &&
         product.columns >= 256;
}

void ChooseBlocks(const Product& product, const Machine& machine, Schedule& schedule) {
  const Kernels& kernels = *machine.kernels;
  const Matrix& a = product.a;
  const Matrix& b = product.b;
  const bool b_stores_terms = !b.stores_lines;
  schedule.packs_a = !a.HoldsFloats() || !a.stores_lines || RowsCollide(a, product, kernels);
  // A narrow B is a panel as it stands, and a small one is in the nearest cache anyway.
  schedule.packs_b =
      !b_stores_terms || b.type != Type::kF32 || product.columns % kernels.lanes != 0 ||
      (b.pitch > kernels.panel_columns && b.pitch * product.terms > machine.block_floats / 16);
  schedule.streams_b =
      schedule.packs_b && product.rows <= kThinRows && product.columns >= kernels.lanes;

  int64_t terms = kSegment;
  // With few rows to pay for it, packing must read long runs.
  if (b_stores_terms && b.pitch > 2 * kernels.panel_columns && !schedule.streams_b &&
      product.rows < kManyRows)
    terms = 2 * kChain;
  if (!schedule.streams_b) {
    const int64_t fitting = machine.block_floats / kernels.panel_columns;
    terms = std::clamp(static_cast<int64_t>(std::bit_floor<uint64_t>(fitting)), kChain, terms);
  }
  schedule.block_terms = std::clamp<int64_t>(product.terms, 1, terms);
  const int64_t panels = machine.block_floats / schedule.block_terms / kernels.panel_columns;
  schedule.block_columns =
      std::clamp<int64_t>(panels * kernels.panel_columns, kernels.panel_columns,
                          RoundUp(machine.job_side, kernels.panel_columns));
  if (schedule.streams_b) schedule.block_columns = machine.job_side;
}

}  // namespace

// Tries the cuts that give each thread a few jobs, and keeps the one that should end first.
void CutIntoJobs(const Shape& shape, const Machine& machine, JobLimits limits, Schedule& schedule) {
  const DefaultArithmetic arithmetic;
  const Kernels& kernels = *machine.kernels;
  schedule.threads = ThreadsFor(shape, machine);
  const int64_t fewest_down = CeilDivide(shape.rows, limits.rows);
  const int64_t fewest_across = CeilDivide(shape.columns, limits.columns);
  const int64_t segments = CeilDivide(shape.terms, kSegment);
  const int64_t threads = schedule.threads;

  double best = std::numeric_limits<double>::infinity();
  for (int64_t down = fewest_down; down < fewest_down + threads; ++down) {
    const int64_t rows =
        std::min(shape.rows, RoundUp(CeilDivide(shape.rows, down), kernels.tile_rows));
    for (int64_t across = fewest_across;
         across <= fewest_across + (threads - 1) / (down - fewest_down + 1); ++across) {
      const int64_t columns = RoundUp(CeilDivide(shape.columns, across), kernels.panel_columns);
      const int64_t width = std::min(columns, RoundUp(shape.columns, kernels.lanes));
      const int64_t jobs =
          shape.items * CeilDivide(shape.rows, rows) * CeilDivide(shape.columns, columns);
      const double per_term = Real(rows + kPackingCost) * Real(width + limits.a_cost);
      const auto consider = [&](double cost, bool shares_segments) {
        if (cost >= best) return;
        best = cost;
        schedule.job_rows = rows;
        schedule.job_columns = width;
        schedule.shares_segments = shares_segments;
      };
      consider(Real(CeilDivide(jobs, threads)) * per_term * Real(shape.terms), false);
      // Every thread must be able to leave a segment of the whole output waiting.
      if (threads > 1 && segments > 1 &&
          Real(shape.items) * Real(shape.rows) * Real(PitchFor(shape.columns)) <=
              Real(machine.partial_floats)) {
        consider(Real(CeilDivide(jobs * segments, threads)) * per_term *
                     Real(kSegment + 2 * kPackingCost),
                 true);
      }
    }
  }
  schedule.block_columns =
      std::min(RoundUp(schedule.block_columns, kernels.panel_columns), schedule.job_columns);
}

Schedule ScheduleFor(const Product& product, const Machine& machine) {
  Schedule schedule;
  ChooseBlocks(product, machine, schedule);
  // Only a packed A gains from a job that is wider than a block.
  const JobLimits packed{machine.job_side / 2, std::max(machine.job_side, schedule.block_columns),
                         kPackingCost};
  CutIntoJobs(product, machine,
              schedule.packs_a ? packed : JobLimits{machine.job_side, schedule.block_columns, 2},
              schedule);
  return schedule;
}

}  // namespace drift::portable
