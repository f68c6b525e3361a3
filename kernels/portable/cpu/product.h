#pragma once

#include "kernels/portable/cpu/operand.h"

namespace drift::portable {

struct Shape {
  int64_t items, rows, columns, terms;
};

struct Product : Shape {
  Matrix a, b;
  Target output;
  int64_t output_item_stride;

  // Multiplication commutes, so this has the same bits.
  Product Transposed() const {
    Product other{{items, columns, rows, terms}, b, a, output, output_item_stride};
    std::swap(other.output.row_stride, other.output.column_stride);
    other.output.bias_follows_rows = !output.bias_follows_rows;
    return other;
  }
};

// What the work is cut to fit. None of it can change a result. The tests make it all tiny, so that
// small problems cross every boundary.
struct Machine {
  const Kernels* kernels;
  int threads;
  int64_t block_floats;              // Of packed B, which should stay in the level 2 cache.
  int64_t job_side = 1056;           // The most rows and columns in a job.
  int64_t thread_work = 1 << 19;     // The fewest multiply-adds that are worth a thread.
  int64_t partial_floats = 1 << 18;  // For each thread, of segments that wait to be added.
};

Machine MachineFor(const Options& options);

// The public functions, on arguments that have been checked.
void MultiplyOn(const Gemm& gemm, const Machine& machine);
void ConvolveOn(const Convolution& conv, const Machine& machine);
void NormalizeOn(const RowJob& job, const Machine& machine);
void AttendOn(const Attention& call, const Machine& machine);
void ScatterAddOn(const Scatter& call, const Machine& machine);

}  // namespace drift::portable
