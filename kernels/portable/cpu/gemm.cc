#include "kernels/portable/cpu/worker.h"

namespace drift::portable {

void MultiplyOn(const Gemm& gemm, const Machine& machine) {
  if (gemm.batch == 0 || gemm.m == 0 || gemm.n == 0) return;
  const Kernels& kernels = *machine.kernels;
  Product product{{gemm.batch, gemm.m, gemm.n, gemm.k},
                  {gemm.a, gemm.input_type, gemm.stride_a, gemm.lda, !gemm.trans_a},
                  {gemm.b, gemm.input_type, gemm.stride_b, gemm.ldb, gemm.trans_b},
                  {gemm.c, gemm.ldc, 1, gemm.output_type, gemm.alpha, gemm.beta, gemm.bias, false},
                  gemm.stride_c};
  // Lanes run along the columns, and a few columns would leave most of them empty.
  if (2 * gemm.n <= kernels.lanes && gemm.m > gemm.n) product = product.Transposed();
  const Schedule schedule = ScheduleFor(product, machine);
  Share(product, schedule, machine, Worker::ScratchFloats(product, schedule, kernels),
        [&](float* scratch) { return Worker(product, schedule, kernels, scratch); });
}

}  // namespace drift::portable
