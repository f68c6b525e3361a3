#pragma once

#include "kernels/portable/cpu/operand.h"

// What a GEMM and every convolution pass come down to.
namespace drift::portable {

struct Output {
  void* data;
  Type type;
  int64_t item_stride;
  Stepping rows, columns;
  float alpha = 1;
  float beta = 0;
  const void* bias = nullptr;
  bool bias_follows_rows = false;
};

struct Product {
  int64_t items, rows, columns, terms;
  const Operand* a;
  const Operand* b;
  Output output;

  // Multiplication commutes, so this has the same bits.
  Product Transposed() const {
    Product other{items, columns, rows, terms, b, a, output};
    std::swap(other.output.rows, other.output.columns);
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

void Compute(const Product& product, const Machine& machine);

// The public functions, on arguments that have been checked.
void MultiplyOn(const Gemm& gemm, const Machine& machine);
void ConvolveOn(const Convolution& conv, const Machine& machine);
void NormalizeOn(const RowJob& job, const Machine& machine);
void AttendOn(const Attention& call, const Machine& machine);
void ScatterAddOn(const Scatter& call, const Machine& machine);

}  // namespace drift::portable
