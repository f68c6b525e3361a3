// cuDNN's softmax calls. The real library holds their descriptors.

#include <algorithm>
#include <initializer_list>
#include <string>

#include "tests/stand_in/core/api_call.h"
#include "tests/stand_in/cudnn/call.h"
#include "tests/stand_in/cudnn/kernel.h"
#include "tests/stand_in/cudnn/row_work.h"

namespace stand_in::cudnn {
namespace {

Rows ReadRows(cudnnTensorDescriptor_t descriptor, const void* data) {
  Require(descriptor != nullptr && data != nullptr, "a tensor or its descriptor is null",
          Error::kNullPointer);
  const Tensor tensor = ReadTensor(descriptor);
  const auto [count, width, height, depth] = tensor.sizes;
  Require(tensor.rank == 4 && height == 1 && depth == 1 && tensor.strides[0] == width &&
              tensor.strides[1] == 1,
          "only packed tensors with a height and width of 1 are simulated", Error::kNotSupported);
  CheckRowType(tensor.format);
  return {reinterpret_cast<std::uintptr_t>(data), tensor.format, count, width};
}

RowRecipe CheckSoftmax(cudnnSoftmaxAlgorithm_t algorithm, cudnnSoftmaxMode_t mode,
                       const void* alpha, const void* beta, std::initializer_list<Rows> tensors) {
  Require(algorithm <= CUDNN_SOFTMAX_LOG && mode <= CUDNN_SOFTMAX_MODE_CHANNEL,
          "the algorithm or the mode is unknown");
  RequireUnscaled(Format::kF32, alpha, beta);
  const Rows& first = *tensors.begin();
  for (const Rows& other : tensors) {
    Require(other.count == first.count && other.width == first.width,
            "the tensors' dimensions differ");
    Require(other.format == first.format, "the tensors' types differ");
  }
  TraceDetail("algo", std::to_string(algorithm));
  TraceDetail("mode", std::to_string(mode));
  return {.lanes = mode == CUDNN_SOFTMAX_MODE_INSTANCE ? 32 : 8};
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnSoftmaxForward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm,
                                  cudnnSoftmaxMode_t mode, const void* alpha,
                                  cudnnTensorDescriptor_t x_descriptor, const void* x_data,
                                  const void* beta, cudnnTensorDescriptor_t y_descriptor,
                                  void* y_data) {
  return CudnnCall(__func__, [&] {
    cudaStream_t stream = StreamOf(handle);
    const Rows x = ReadRows(x_descriptor, x_data);
    const Rows y = ReadRows(y_descriptor, y_data);
    const RowRecipe recipe = CheckSoftmax(algorithm, mode, alpha, beta, {x, y});
    const auto form = static_cast<SoftmaxForm>(algorithm);  // The two have one order.
    SubmitRows(stream, {AccessTo("x", x), AccessTo("y", y)}, y, recipe,
               {.algorithm = algorithm, .cudnn = true},
               [=](const RowRecipe& planted) { ComputeSoftmax(form, x, y, planted); });
  });
}

cudnnStatus_t cudnnSoftmaxBackward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm,
                                   cudnnSoftmaxMode_t mode, const void* alpha,
                                   cudnnTensorDescriptor_t y_descriptor, const void* y_data,
                                   cudnnTensorDescriptor_t dy_descriptor, const void* dy_data,
                                   const void* beta, cudnnTensorDescriptor_t dx_descriptor,
                                   void* dx_data) {
  return CudnnCall(__func__, [&] {
    cudaStream_t stream = StreamOf(handle);
    const Rows y = ReadRows(y_descriptor, y_data);
    const Rows dy = ReadRows(dy_descriptor, dy_data);
    const Rows dx = ReadRows(dx_descriptor, dx_data);
    const RowRecipe recipe = CheckSoftmax(algorithm, mode, alpha, beta, {y, dy, dx});
    Require(algorithm != CUDNN_SOFTMAX_LOG, "the gradient of LOG is not simulated",
            Error::kNotSupported);
    SubmitRows(stream, {AccessTo("y", y), AccessTo("dy", dy), AccessTo("dx", dx)}, dx, recipe,
               {.algorithm = algorithm, .cudnn = true},
               [=](const RowRecipe& planted) { ComputeSoftmaxGradient(y, dy, dx, planted); });
  });
}

}  // extern "C"
}  // namespace stand_in::cudnn
