// nvcc -O2 -shared -Xcompiler=-fPIC -I "$(drift include)" examples/kernels/device_gemm.cu -o
// gemm.so drift_bench --shape=256x256x256 --kernel=gemm.so
#include <drift/kernel.h>

struct Matrix {
  explicit Matrix(const drift_tensor& tensor)
      : data(static_cast<float*>(tensor.data)),
        down(tensor.strides[0]),
        across(tensor.strides[1]) {}
  __device__ float& At(int64_t i, int64_t j) const { return data[i * down + j * across]; }

  float* data;
  int64_t down, across;
};

__global__ void OneThreadPerOutput(Matrix a, Matrix b, Matrix c, int64_t m, int64_t n, int64_t k) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index >= m * n) return;
  float sum = 0;
  for (int64_t t = 0; t < k; ++t) sum = fmaf(a.At(index / n, t), b.At(t, index % n), sum);
  c.At(index / n, index % n) = sum;
}

static const char* naive(const drift_call* call) {
  const drift_tensor &a = call->inputs[0], &b = call->inputs[1], &c = call->outputs[0];
  if (strcmp(a.dtype, "f32") != 0 || strcmp(c.dtype, "f32") != 0 || a.rank != 2 ||
      call->input_count != 2 || drift_number(call, "alpha") != 1 || drift_number(call, "beta") != 0)
    return DRIFT_DECLINE("it takes only one plain f32 product");
  const int64_t m = c.shape[0], n = c.shape[1];
  OneThreadPerOutput<<<(m * n + 255) / 256, 256, 0, static_cast<cudaStream_t>(call->stream)>>>(
      Matrix(a), Matrix(b), Matrix(c), m, n, a.shape[1]);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

DRIFT_KERNEL(naive, "gemm", DRIFT_CUDA, nullptr);
