#include "kernels/cudnn/legacy/legacy_calls.h"

#include <algorithm>
#include <utility>

namespace drift {
namespace {

#if CUDNN_MAJOR >= 9
constexpr cudnnStatus_t kMisaligned = CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER;
#else
constexpr cudnnStatus_t kMisaligned = CUDNN_STATUS_BAD_PARAM;
#endif

bool IsOffset(const std::byte* data) { return reinterpret_cast<uintptr_t>(data) % 256 != 0; }

}  // namespace

int Narrow(int64_t size) {
  if (!std::in_range<int>(size)) throw Unsupported("a size does not fit in 32 bits");
  return static_cast<int>(size);
}

std::vector<int> Narrow(const std::vector<int64_t>& sizes) {
  std::vector<int> narrow(sizes.size());
  std::ranges::transform(sizes, narrow.begin(), [](int64_t size) { return Narrow(size); });
  return narrow;
}

LegacyTensor DescribeLegacyTensor(cudnnTensorFormat_t format, DType dtype,
                                  const std::vector<int64_t>& shape) {
  cudnnTensorDescriptor_t created = nullptr;
  Check(cudnnCreateTensorDescriptor(&created), "cudnnCreateTensorDescriptor");
  LegacyTensor tensor(created);
  Check(cudnnSetTensorNdDescriptorEx(created, format, CudnnTypeOf(dtype),
                                     static_cast<int>(shape.size()), Narrow(shape).data()),
        "cudnnSetTensorNdDescriptorEx");
  return tensor;
}

void CheckRun(const Operands& operands, cudnnStatus_t status, const char* call) {
  if (status == kMisaligned && (std::ranges::any_of(operands.inputs, IsOffset) ||
                                std::ranges::any_of(operands.outputs, IsOffset)))
    throw Unsupported("the algorithm needs more alignment");
  Check(status, call);
}

}  // namespace drift
