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

// With few rows to pay for it, B must be read in long runs, and a little ahead of its use.
bool ReadsRunsOfB(const Product& product) {
  return !product.b.stores_lines && product.rows < kManyRows;
}

void ChooseBlocks(const Product& product, const Machine& machine, Schedule& schedule) {
  const Kernels& kernels = *machine.kernels;
  const Matrix& a = product.a;
  const Matrix& b = product.b;
  schedule.packs_a = !a.HoldsFloats() || !a.stores_lines || RowsCollide(a, product, kernels);
  // A narrow B is a panel as it stands, and a small block of it stays in the nearest cache.
  const bool small =
      b.pitch <= kernels.panel_columns || b.pitch * product.terms <= machine.block_floats / 16;
  const bool in_runs = ReadsRunsOfB(product) && product.rows > kThinRows && !small;
  schedule.packs_b = b.stores_lines || b.type != Type::kF32 ||
                     product.columns % kernels.lanes != 0 ||
                     !(small || (in_runs && b.pitch % 1024 != 0));
  schedule.streams_b =
      schedule.packs_b && product.rows <= kThinRows && product.columns >= kernels.lanes;
  schedule.sums_in_output =
      !schedule.streams_b && product.terms <= 2 * kChain && CanSumInOutput(product, kernels);

  const int64_t floats = machine.block_floats / (in_runs ? 16 : 1);
  const auto fitting =
      static_cast<int64_t>(std::bit_floor<uint64_t>(floats / kernels.panel_columns));
  const int64_t terms = schedule.streams_b ? kSegment
                        : in_runs          ? kChain
                                           : std::clamp(fitting, kChain, kSegment);
  schedule.block_terms = std::clamp<int64_t>(product.terms, 1, terms);
  const int64_t panels = floats / schedule.block_terms / kernels.panel_columns;
  schedule.block_columns =
      std::clamp<int64_t>(panels * kernels.panel_columns, kernels.panel_columns,
                          RoundUp(machine.job_side, kernels.panel_columns));
  if (schedule.streams_b) schedule.block_columns = machine.job_side;
}

}  // namespace

// By their bits, as this runs in the caller's floating-point mode.
bool CanSumInOutput(const Product& product, const Kernels& kernels) {
  const Target& output = product.output;
  return output.type == Type::kF32 && output.column_stride == 1 && output.bias == nullptr &&
         (product.columns & (kernels.lanes - 1)) == 0 &&
         std::bit_cast<uint32_t>(output.alpha) == 0x3f800000 &&
         std::bit_cast<uint32_t>(output.beta) == 0;
}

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
  // Otherwise only a packed A gains from a job that is wider than a block.
  int64_t widest = schedule.packs_a ? machine.job_side : 0;
  if (ReadsRunsOfB(product) && !schedule.streams_b)
    widest = schedule.sums_in_output
                 ? 4 * machine.job_side
                 : std::min(4 * machine.job_side, machine.block_floats / 2 / product.rows);
  CutIntoJobs(product, machine,
              {machine.job_side / (schedule.packs_a ? 2 : 1),
               std::max(widest, schedule.block_columns), schedule.packs_a ? kPackingCost : 2},
              schedule);
  return schedule;
}

}  // namespace drift::portable
