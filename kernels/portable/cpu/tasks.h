#pragma once

#include <omp.h>

#include "kernels/portable/cpu/default_arithmetic.h"
#include "kernels/portable/cpu/operand.h"

namespace drift::portable {

// Calls work(thread, task) for each task, in the default floating-point mode. The caller must be in
// its own mode: threads that start here inherit it for good.
template <typename Work>
void ShareTasks(int threads, int64_t tasks, const Work& work) {
  if (threads == 1) {
    const DefaultArithmetic arithmetic;
    for (int64_t task = 0; task < tasks; ++task) work(0, task);
    return;
  }
#pragma omp parallel num_threads(threads)
  {
    const DefaultArithmetic arithmetic;
#pragma omp for schedule(dynamic, CeilDivide(tasks + 1, int64_t{32} * threads)) nowait
    for (int64_t task = 0; task < tasks; ++task) work(omp_get_thread_num(), task);
  }
}

}  // namespace drift::portable
