#ifndef TESTS_STAND_IN_CUDNN_KERNEL_H_
#define TESTS_STAND_IN_CUDNN_KERNEL_H_

#include <cudnn.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/stand_in/arithmetic/convolution.h"
#include "tests/stand_in/core/settings.h"
#include "tests/stand_in/runtime/memory.h"

// What the legacy and the graph API share. Every function here may throw a Refusal.
namespace stand_in::cudnn {

enum class Unit : std::uint8_t {
  kFma,
  kTensorCore,     // In the tensors' own type, or TF32 for f32.
  kDownConverting  // f32 as f16.
};

// Bits of Kernel::traits.
inline constexpr unsigned kAtomic = 1;          // Its order of summation changes with every call.
inline constexpr unsigned kNarrowPartials = 2;  // Splits are summed in the output type.
inline constexpr unsigned kNoF16Compute = 4;
inline constexpr unsigned kNoDilation = 8;
inline constexpr unsigned kNchwOnly = 16;
inline constexpr unsigned kIndexTable = 32;   // Its workspace holds offsets into the input,
inline constexpr unsigned kPatchMatrix = 64;  // or every patch of it.

// An invented way to run a convolution.
struct Kernel {
  Method method = Method::kDirect;
  unsigned traits = 0;
  KOrder order = {};
  Unit unit = Unit::kFma;
  int split_count = 1;
};

Format FormatOf(cudnnDataType_t type);

// Of a legacy descriptor, without an address.
Tensor ReadTensor(cudnnTensorDescriptor_t descriptor);

// Only an alpha of 1 and a beta of 0 are simulated. The legacy API takes them as doubles for
// tensors of f64, and otherwise as floats.
void RequireUnscaled(double alpha, double beta);
void RequireUnscaled(Format format, const void* alpha, const void* beta);
void RequireCorrelation(cudnnConvolutionMode_t mode);

using Numbers = std::vector<std::int64_t>;

// With four axes or five, and no address.
Tensor TensorOf(Format format, Numbers sizes, Numbers strides);

// With the strides of a tightly packed tensor.
Tensor Packed(Tensor tensor, bool channels_last);

// Each has a number for each dimension of the convolution's tensors.
void SetSteps(Convolution& convolution, const Numbers& pad_before, const Numbers& pad_after,
              const Numbers& stride, const Numbers& dilation);

bool IsNchw(const Tensor& tensor);

// The rules for shapes and types that hold whatever runs the convolution.
void CheckShapes(const Convolution& convolution);
void CheckTypes(const Convolution& convolution);

// Whether the GPU has `unit` for tensors of `format`, and NVIDIA_TF32_OVERRIDE allows it.
bool HasUnit(Unit unit, Format format);

// Refuses unless the kernel can run the convolution.
void CheckLimits(const Kernel& kernel, const Convolution& convolution);

std::size_t WorkspaceBytes(const Kernel& kernel, const Convolution& convolution);

// Queues an accepted convolution, with DRIFT_STAND_IN_FAULT if that applies to `traits`.
void Submit(cudaStream_t stream, const Kernel& kernel, Convolution convolution, Range workspace,
            const CallTraits& traits);

}  // namespace stand_in::cudnn

#endif  // TESTS_STAND_IN_CUDNN_KERNEL_H_
