#include "kernels/portable/cpu/worker.h"

namespace drift::portable {

namespace {

// A product that lies in the nearest cache takes less time than a schedule for it would.
bool MultiplyIfTiny(const Product& product, const Machine& machine) {
  constexpr int64_t kSide = 64;
  const Matrix& a = product.a;
  const Matrix& b = product.b;
  if (std::max({product.rows, product.columns, product.terms, b.pitch}) > kSide ||
      product.terms == 0 || (product.items > 1 && machine.threads > 1) || !a.HoldsFloats() ||
      !a.stores_lines || b.stores_lines || !CanSumInOutput(product, *machine.kernels))
    return false;
  const DefaultArithmetic arithmetic;
  for (int64_t item = 0; item < product.items; ++item) {
    const Buffer c{static_cast<float*>(product.output.data) + item * product.output_item_stride,
                   product.output.row_stride};
    machine.kernels->multiply({product.rows,
                               product.columns,
                               product.terms,
                               {static_cast<const float*>(a.data) + item * a.item_stride, a.pitch},
                               c,
                               false,
                               false,
                               true},
                              {static_cast<const float*>(b.data) + item * b.item_stride, b.pitch,
                               machine.kernels->panel_columns},
                              {}, {});
  }
  return true;
}

}  // namespace

void MultiplyOn(const Gemm& gemm, const Machine& machine) {
  if (gemm.batch == 0 || gemm.m == 0 || gemm.n == 0) return;
  const Kernels& kernels = *machine.kernels;
  Product product{{gemm.batch, gemm.m, gemm.n, gemm.k},
                  {gemm.a, gemm.input_type, gemm.stride_a, gemm.lda, !gemm.trans_a},
                  {gemm.b, gemm.input_type, gemm.stride_b, gemm.ldb, gemm.trans_b},
                  {gemm.c, gemm.ldc, 1, gemm.output_type, gemm.alpha, gemm.beta, gemm.bias, false},
                  gemm.stride_c};
  if (MultiplyIfTiny(product, machine)) return;
  // Lanes run along the columns, and a few columns would leave most of them empty.
  if (2 * gemm.n <= kernels.lanes && gemm.m > gemm.n) product = product.Transposed();
  const Schedule schedule = ScheduleFor(product, machine);
  Share(product, schedule, machine, Worker::ScratchFloats(product, schedule, kernels),
        [&](float* scratch) { return Worker(product, schedule, kernels, scratch); });
}

}  // namespace drift::portable
