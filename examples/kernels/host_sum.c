/* cc -O2 -shared -fPIC -I "$(drift include)" examples/kernels/host_sum.c -o host_sum.so
 * drift_bench --op=sum --kernel=host_sum.so
 */
#include <drift/kernel.h>

static float halves(const float* terms, int64_t count) {
  if (count == 1) return terms[0];
  return halves(terms, count / 2) + halves(terms + count / 2, count - count / 2);
}

static const char* pairwise(const drift_call* call) {
  const drift_tensor* a = &call->inputs[0];
  const drift_tensor* y = &call->outputs[0];
  if (strcmp(a->dtype, "f32") != 0 || strcmp(y->dtype, "f32") != 0)
    return DRIFT_DECLINE("it takes only f32");
  for (int64_t row = 0; row < a->shape[0]; ++row)
    ((float*)y->data)[row] = halves((const float*)a->data + row * a->strides[0], a->shape[1]);
  return NULL;
}

DRIFT_KERNEL(pairwise, "sum", DRIFT_HOST, "plain");
