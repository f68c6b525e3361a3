#include "tests/stand_in/cudnn/kernel.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "tests/stand_in/core/api_call.h"
#include "tests/stand_in/cudnn/call.h"
#include "tests/stand_in/runtime/planted_fault.h"

namespace stand_in::cudnn {
namespace {

constexpr std::size_t kWrittenWorkspaceBytes = 256;
constexpr std::size_t kWorkspaceAlignment = 16;
constexpr int kScratchByte = 0x7B;
constexpr PerAxis kOnes{1, 1};

void CheckWinogradLimits(Method method, const Convolution& convolution) {
  Support(!convolution.HasThreeDimensions(), "Winograd has only two dimensions");
  const std::int64_t side = convolution.w.sizes[2];
  Support(
      side == convolution.w.sizes[3] && (side == 3 || (side == 5 && method == Method::kWinograd4)),
      "Winograd does not take this filter size");
  Support(convolution.stride == kOnes, "Winograd needs a stride of 1");
}

void CheckFftLimits(Method method, const Convolution& convolution) {
  const bool tiled = method == Method::kTiledFft;
  if (convolution.HasThreeDimensions()) {
    const Tensor& w = convolution.w;
    Support(tiled && convolution.pass != Pass::kBackwardFilter, "this FFT has only two dimensions");
    Support(std::max({w.slices, w.sizes[2], w.sizes[3]}) <= 16, "the transform would be too large");
    Support(convolution.stride == kOnes && convolution.across.stride == 1,
            "an FFT does not take this stride");
    Support(w.slices > std::max(convolution.across.pad_before, convolution.across.pad_after),
            "an FFT needs a filter larger than the padding");
  }
  const bool one_dimensional = convolution.w.sizes[2] == 1 || convolution.w.sizes[3] == 1;
  for (const int axis : {0, 1}) {
    const std::int64_t taps = convolution.w.sizes[2 + axis];
    const std::int64_t pad = std::max(convolution.pad_before[axis], convolution.pad_after[axis]);
    Support(taps > pad, "an FFT needs a filter larger than the padding");
    Support(tiled ? taps <= (one_dimensional ? 256 : 32)
                  : convolution.x.sizes[2 + axis] + 2 * pad <= 256,
            "the transform would be too large");
    Support(convolution.stride[axis] <= (tiled && convolution.pass == Pass::kBackwardData ? 2 : 1),
            "an FFT does not take this stride");
  }
  Support(!tiled || convolution.pass != Pass::kBackwardFilter || convolution.x.sizes[2] == 1 ||
              convolution.x.sizes[3] == 1,
          "a tiled FFT gives the filter gradient only for a height or width of 1");
}

Recipe RecipeOf(const Kernel& kernel, const Convolution& convolution) {
  Recipe recipe;
  recipe.k_order = kernel.order;
  recipe.split_count = kernel.split_count;
  if ((kernel.traits & kAtomic) != 0) recipe.k_order.shuffle_seed = NextRaceSeed();
  if ((kernel.traits & kNarrowPartials) != 0) recipe.reduction = Reduction::kInPlace;
  if (kernel.unit != Unit::kFma) {
    const Format format = convolution.x.format;
    const bool tf32 = format == Format::kF32 && kernel.unit == Unit::kTensorCore;
    // This changes 16-bit tensors only once they are transformed.
    recipe.input_rounding = format == Format::kBf16 ? InputRounding::kBf16 : InputRounding::kF16;
    if (tf32) recipe.input_rounding = InputRounding::kTf32;
    recipe.accumulator = Accumulator::kF32Truncating;
    recipe.products_per_step = GetSettings().gpu->ProductsPerTensorStep() / (tf32 ? 2 : 1);
  }
  if (convolution.compute_format == Format::kF16) recipe.accumulator = Accumulator::kF16;
  if (convolution.compute_format == Format::kF64) recipe.accumulator = Accumulator::kF64;
  return recipe;
}

Access AccessTo(const char* name, const Tensor& tensor) {
  const std::size_t size = SizeOf(tensor.format);
  return {name,
          {tensor.address, reinterpret_cast<std::uintptr_t>(tensor.Last()) - tensor.address + size},
          size};
}

}  // namespace

Format FormatOf(cudnnDataType_t type) {
  if (type == CUDNN_DATA_HALF) return Format::kF16;
  if (type == CUDNN_DATA_BFLOAT16) return Format::kBf16;
  if (type == CUDNN_DATA_DOUBLE) return Format::kF64;
  Require(type == CUDNN_DATA_FLOAT, "this data type is not simulated", Error::kDataType);
  return Format::kF32;
}

void RequireUnscaled(double alpha, double beta) {
  Require(alpha == 1 && beta == 0, "only an alpha of 1 and a beta of 0 are simulated");
}

void RequireUnscaled(Format format, const void* alpha, const void* beta) {
  Require(alpha != nullptr && beta != nullptr, "a scaling factor is null", Error::kNullPointer);
  const Format scale_format = format == Format::kF64 ? Format::kF64 : Format::kF32;
  RequireUnscaled(Load(scale_format, alpha), Load(scale_format, beta));
}

void RequireCorrelation(cudnnConvolutionMode_t mode) {
  Require(mode == CUDNN_CROSS_CORRELATION, "only cross-correlation is simulated");
}

Tensor TensorOf(Format format, Numbers sizes, Numbers strides) {
  Require((sizes.size() == 4 || sizes.size() == 5) && strides.size() == sizes.size(),
          "a tensor has four or five axes", Error::kNotSupported);
  Tensor tensor{0,
                format,
                {sizes[0], sizes[1], sizes.end()[-2], sizes.back()},
                {strides[0], strides[1], strides.end()[-2], strides.back()},
                static_cast<int>(sizes.size())};
  if (tensor.rank == 5) {
    tensor.slices = sizes[2];
    tensor.slice_stride = strides[2];
  }
  return tensor;
}

Tensor Packed(Tensor tensor, bool channels_last) {
  const auto [count, channels, height, width] = tensor.sizes;
  const std::int64_t step = channels_last ? channels : 1;
  const std::int64_t pixels = tensor.slices * height * width;
  tensor.strides = {channels * pixels, channels_last ? 1 : pixels, width * step, step};
  tensor.slice_stride = height * width * step;
  return tensor;
}

void SetSteps(Convolution& convolution, const Numbers& pad_before, const Numbers& pad_after,
              const Numbers& stride, const Numbers& dilation) {
  const int rank = convolution.x.rank;
  const auto in_plane = [&](const Numbers& numbers) {
    Require(
        convolution.w.rank == rank && convolution.y.rank == rank && std::ssize(numbers) == rank - 2,
        "the descriptors' numbers of dimensions differ");
    return PerAxis{numbers.end()[-2], numbers.back()};
  };
  convolution.pad_before = in_plane(pad_before);
  convolution.pad_after = in_plane(pad_after);
  convolution.stride = in_plane(stride);
  convolution.dilation = in_plane(dilation);
  if (rank == 5) convolution.across = {pad_before[0], pad_after[0], stride[0], dilation[0]};
}

// The stride of an axis with one element means nothing.
bool IsNchw(const Tensor& tensor) {
  const Tensor packed = Packed(tensor, /*channels_last=*/false);
  for (int axis = 0; axis < 4; ++axis) {
    if (tensor.sizes[axis] > 1 && tensor.strides[axis] != packed.strides[axis]) return false;
  }
  return tensor.slices == 1 || tensor.slice_stride == packed.slice_stride;
}

void CheckShapes(const Convolution& convolution) {
  for (const Tensor* tensor : {&convolution.x, &convolution.w, &convolution.y}) {
    Require(std::ranges::min(tensor->sizes) > 0 && std::ranges::min(tensor->strides) > 0 &&
                tensor->slices > 0 && tensor->slice_stride > 0,
            "a size or a stride is not positive");
  }
  const Extents& x = convolution.x.sizes;
  const Extents& w = convolution.w.sizes;
  const Extents& y = convolution.y.sizes;
  Require(x[1] == w[1] * convolution.groups && w[0] % convolution.groups == 0,
          "the channels of x and w do not match the group count");
  Require(y[0] == x[0] && y[1] == w[0], "the batch size or the channels of y are wrong");
  for (const int axis : {0, 1}) {
    const std::int64_t slack = x[2 + axis] + convolution.pad_before[axis] +
                               convolution.pad_after[axis] -
                               (w[2 + axis] - 1) * convolution.dilation[axis] - 1;
    Require(convolution.stride[axis] > 0 && slack >= 0 &&
                y[2 + axis] == slack / convolution.stride[axis] + 1,
            "the height or width of y is wrong");
  }
  const auto& [pad_before, pad_after, stride, dilation] = convolution.across;
  const std::int64_t slack =
      convolution.x.slices + pad_before + pad_after - (convolution.w.slices - 1) * dilation - 1;
  Require(stride > 0 && slack >= 0 && convolution.y.slices == slack / stride + 1,
          "the depth of y is wrong");
}

void CheckTypes(const Convolution& convolution) {
  const Format format = convolution.x.format;
  const Format compute = convolution.compute_format;
  Support(convolution.w.format == format && convolution.y.format == format,
          "the tensors' types differ", Error::kDataType);
  Support(compute == (format == Format::kF64 ? format : Format::kF32) ||
              (format == Format::kF16 && compute == format),
          "the compute type does not go with the tensors' type", Error::kDataType);
  Support(format != Format::kBf16 || GetSettings().gpu->HasTf32AndBf16TensorCores(),
          "bf16 needs sm_80", Error::kArchitecture);
}

bool HasUnit(Unit unit, Format format) {
  static const bool tf32_disabled = EnvironmentValue("NVIDIA_TF32_OVERRIDE") == "0";
  const GpuModel& gpu = *GetSettings().gpu;
  if (unit == Unit::kFma) return true;
  if (unit == Unit::kDownConverting) return format == Format::kF32 && gpu.HasF16TensorCores();
  if (format == Format::kF32) return gpu.HasTf32AndBf16TensorCores() && !tf32_disabled;
  return format != Format::kF64 && gpu.HasF16TensorCores();
}

void CheckLimits(const Kernel& kernel, const Convolution& convolution) {
  CheckTypes(convolution);
  const Format format = convolution.x.format;
  Support(HasUnit(kernel.unit, format), "the GPU lacks the unit", Error::kArchitecture);
  Support((kernel.traits & kPatchMatrix) == 0 || !convolution.HasThreeDimensions(),
          "the algorithm has only two dimensions");
  unsigned traits = kernel.traits;
  if (kernel.method != Method::kDirect) {
    traits |= kNoDilation | kNchwOnly | (kernel.method == Method::kWinograd4 ? 0 : kNoF16Compute);
    Support(
        format != Format::kF64 && (format != Format::kBf16 || kernel.method == Method::kWinograd4),
        "the transform does not take this type");
    const bool winograd =
        kernel.method == Method::kWinograd2 || kernel.method == Method::kWinograd4;
    (winograd ? CheckWinogradLimits : CheckFftLimits)(kernel.method, convolution);
  }
  Support((traits & kNoF16Compute) == 0 || convolution.compute_format != Format::kF16,
          "the algorithm does not compute in f16");
  Support((traits & kNoDilation) == 0 ||
              (convolution.dilation == kOnes && convolution.across.dilation == 1),
          "the algorithm needs a dilation of 1");
  Support((traits & kNchwOnly) == 0 ||
              (IsNchw(convolution.x) && IsNchw(convolution.w) && IsNchw(convolution.y)),
          "the algorithm needs packed NCHW", Error::kLayout);
}

std::size_t WorkspaceBytes(const Kernel& kernel, const Convolution& convolution) {
  const Tensor& w = convolution.w;
  const Tensor& y = convolution.y;
  const std::size_t all_tensors = convolution.x.Bytes() + w.Bytes() + y.Bytes();
  // In the order of Method.
  const std::size_t transformed[] = {0, 2 * w.Bytes(), 3 * all_tensors, 16 * all_tensors,
                                     6 * all_tensors};
  std::size_t bytes = transformed[static_cast<int>(kernel.method)];
  if (kernel.unit != Unit::kFma) bytes += all_tensors + kWorkspaceAlignment;
  if ((kernel.traits & kIndexTable) != 0) bytes += sizeof(int) * y.sizes[2] * y.sizes[3];
  if ((kernel.traits & kPatchMatrix) != 0)
    bytes += y.Bytes() / y.sizes[1] * (w.Count() / w.sizes[0]);
  if (kernel.split_count > 1 && (kernel.traits & (kAtomic | kNarrowPartials)) == 0) {
    bytes += SizeOf(convolution.compute_format) * kernel.split_count * convolution.Output().Count();
  }
  return bytes;
}

void Submit(cudaStream_t stream, const Kernel& kernel, Convolution convolution, Range workspace,
            const CallTraits& traits) {
  constexpr const char* kUnitNames[] = {"fma", "tensor_core", "down_converting"};
  TraceDetail("unit", kUnitNames[static_cast<int>(kernel.unit)]);
  TraceDetail("splitk", std::to_string(kernel.split_count));

  const Range written(workspace.begin, std::min(workspace.bytes, kWrittenWorkspaceBytes));
  Work work;
  work.accesses = {AccessTo("x", convolution.x),
                   AccessTo("w", convolution.w),
                   AccessTo("y", convolution.y),
                   {"the workspace", workspace, kWorkspaceAlignment, /*open=*/false},
                   {"the workspace", written}};
  const Tensor& result = convolution.Output();
  const Output output{result.format, AccessTo("", result).range, result.Last()};

  const Fault fault = GetSettings().fault.ForCall(traits);
  ConvolutionRecipe recipe{kernel.method, RecipeOf(kernel, convolution),
                           fault == Fault::kDropKTail};
  PlantInRecipe(fault, recipe.sums);
  if (fault == Fault::kTransposeA) {
    Tensor& input = convolution.pass == Pass::kBackwardData ? convolution.y : convolution.x;
    input = Packed(input, IsNchw(input));
  }
  work.run = [convolution, recipe, written] {
    if (written.bytes > 0)
      std::memset(reinterpret_cast<void*>(written.begin), kScratchByte, written.bytes);
    ComputeConvolution(convolution, recipe);
  };
  const Launch launch = LaunchWithFault(stream, std::move(work), output, fault);
  Support(launch != Launch::kOutOfMemory, "the device is full", Error::kDeviceAllocation);
  Support(launch != Launch::kFailed, "the launch failed", Error::kExecutionFailed);
}

}  // namespace stand_in::cudnn
