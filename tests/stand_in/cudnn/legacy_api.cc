// cuDNN's legacy convolution calls. The real library holds their descriptors.

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tests/stand_in/core/api_call.h"
#include "tests/stand_in/cudnn/call.h"
#include "tests/stand_in/cudnn/kernel.h"

namespace stand_in::cudnn {
namespace {

struct Algorithm {
  int number;
  std::optional<Kernel> kernel;  // Empty if NVIDIA has not implemented it.
  bool has_tensor_form = false;
};

// Each list is in the heuristic's order.
constexpr Algorithm kForward[] = {
    {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, Kernel{Method::kWinograd4}, true},
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
     Kernel{Method::kDirect, kIndexTable, {.interleave = 2}}, true},
    {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, Kernel{Method::kWinograd2}},
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, Kernel{Method::kDirect, kNoF16Compute}},
    {CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING, Kernel{Method::kTiledFft, 0, {.descending = true}}},
    {CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
     Kernel{Method::kDirect, kNoF16Compute | kNchwOnly | kPatchMatrix, {.descending = true}}},
    {CUDNN_CONVOLUTION_FWD_ALGO_FFT, Kernel{Method::kFft}},
    {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, std::nullopt},
};
constexpr Algorithm kBackwardData[] = {
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED, Kernel{Method::kWinograd4}, true},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, Kernel{Method::kDirect, kNoDilation | kIndexTable}, true},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, Kernel{Method::kWinograd2}},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, Kernel{Method::kDirect, kAtomic}},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING,
     Kernel{Method::kTiledFft, 0, {.descending = true}}},
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, Kernel{Method::kFft}},
};
constexpr Algorithm kBackwardFilter[] = {
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED, Kernel{Method::kWinograd4}, true},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3,
     Kernel{Method::kDirect,
            kAtomic | kNoDilation | kNoF16Compute | kNchwOnly | kIndexTable,
            {.interleave = 4}}},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, Kernel{Method::kDirect, kNoDilation, {}, Unit::kFma, 2},
     true},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, Kernel{Method::kDirect, kAtomic | kNoF16Compute}},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING,
     Kernel{Method::kTiledFft, 0, {.descending = true}}},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, Kernel{Method::kFft}},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD, std::nullopt},
};

std::span<const Algorithm> AlgorithmsOf(Pass pass) {
  const std::span<const Algorithm> lists[] = {kForward, kBackwardData, kBackwardFilter};
  return lists[static_cast<int>(pass)];
}

const Algorithm& FindAlgorithm(Pass pass, int number) {
  const std::span<const Algorithm> list = AlgorithmsOf(pass);
  const auto found = std::ranges::find(list, number, &Algorithm::number);
  Require(found != list.end(), "the algorithm is unknown");
  return *found;
}

// What every call names, in one order for all passes.
struct Descriptors {
  cudnnHandle_t handle;
  Pass pass;
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t w;
  cudnnTensorDescriptor_t y;
  cudnnConvolutionDescriptor_t convolution;
};

struct Request {
  Convolution convolution;
  cudnnMathType_t math_type = CUDNN_DEFAULT_MATH;
};

using PerDimension = std::array<int, CUDNN_DIM_MAX>;

Numbers First(int rank, const PerDimension& values) {
  Require(rank > 0, "a descriptor was never set");
  return {values.begin(), values.begin() + rank};
}

Tensor ReadFilter(cudnnFilterDescriptor_t descriptor) {
  cudnnDataType_t type{};
  cudnnTensorFormat_t layout{};
  int rank = 0;
  PerDimension sizes{};
  Forward(STAND_IN_REAL(cudnnGetFilterNdDescriptor)(descriptor, CUDNN_DIM_MAX, &type, &layout,
                                                    &rank, sizes.data()));
  return Packed(TensorOf(FormatOf(type), First(rank, sizes), Numbers(rank)),
                layout == CUDNN_TENSOR_NHWC);
}

Request ReadRequest(const Descriptors& call) {
  StreamOf(call.handle);
  Require(
      call.x != nullptr && call.w != nullptr && call.y != nullptr && call.convolution != nullptr,
      "a descriptor is null", Error::kNullPointer);
  Request request;
  int rank = 0;
  int groups = 0;
  PerDimension pad{};
  PerDimension stride{};
  PerDimension dilation{};
  cudnnConvolutionMode_t mode{};
  cudnnDataType_t compute{};
  Forward(STAND_IN_REAL(cudnnGetConvolutionNdDescriptor)(call.convolution, CUDNN_DIM_MAX - 2, &rank,
                                                         pad.data(), stride.data(), dilation.data(),
                                                         &mode, &compute));
  Forward(STAND_IN_REAL(cudnnGetConvolutionGroupCount)(call.convolution, &groups));
  Forward(STAND_IN_REAL(cudnnGetConvolutionMathType)(call.convolution, &request.math_type));
  RequireCorrelation(mode);
  request.convolution = {.pass = call.pass,
                         .x = ReadTensor(call.x),
                         .w = ReadFilter(call.w),
                         .y = ReadTensor(call.y),
                         .groups = groups,
                         .compute_format = FormatOf(compute)};
  Convolution& convolution = request.convolution;
  SetSteps(convolution, First(rank, pad), First(rank, pad), First(rank, stride),
           First(rank, dilation));
  CheckShapes(convolution);
  Require(
      convolution.x.format == convolution.w.format && convolution.x.format == convolution.y.format,
      "the tensors' types differ");
  return request;
}

// Takes the fastest unit that the math type permits.
Unit ChooseUnit(cudnnMathType_t math_type, Format format) {
  if (math_type == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION && HasUnit(Unit::kDownConverting, format))
    return Unit::kDownConverting;
  const bool permitted = math_type == CUDNN_DEFAULT_MATH
                             ? GetSettings().gpu->HasTf32AndBf16TensorCores()
                             : math_type != CUDNN_FMA_MATH;
  return permitted && HasUnit(Unit::kTensorCore, format) ? Unit::kTensorCore : Unit::kFma;
}

Kernel ChooseKernel(const Request& request, const Algorithm& algorithm) {
  const Convolution& convolution = request.convolution;
  Support(algorithm.kernel.has_value(), "the algorithm is not implemented");
  Kernel kernel = algorithm.kernel.value_or(Kernel{});
  if (algorithm.has_tensor_form) kernel.unit = ChooseUnit(request.math_type, convolution.x.format);
  CheckLimits(kernel, convolution);
  // Only IMPLICIT_PRECOMP_GEMM and the gradients' ALGO_1 take it, and they are all number 1.
  Support(!convolution.HasThreeDimensions() || IsNchw(convolution.w) ||
              (algorithm.number == 1 && convolution.w.format != Format::kF64),
          "the algorithm takes no NDHWC filter of this type", Error::kLayout);
  Support(convolution.pass != Pass::kBackwardFilter ||
              algorithm.number != CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 ||
              convolution.w.format != Format::kF16 || convolution.w.Count() % 2 == 0,
          "the algorithm needs an even number of f16 filter elements");
  return kernel;
}

cudnnStatus_t QueryWorkspace(const char* symbol, const Descriptors& call, int algorithm,
                             std::size_t* bytes) {
  return CudnnCall(symbol, [&] {
    Require(bytes != nullptr, "the result pointer is null", Error::kNullPointer);
    const Request request = ReadRequest(call);
    *bytes = WorkspaceBytes(ChooseKernel(request, FindAlgorithm(call.pass, algorithm)),
                            request.convolution);
  });
}

template <typename Entry>
Entry Describe(Request request, const Algorithm& algorithm, cudnnMathType_t math_type) {
  Entry entry{};
  entry.algo = static_cast<decltype(entry.algo)>(algorithm.number);
  entry.time = -1;
  entry.mathType = request.math_type = math_type;
  try {
    const Kernel kernel = ChooseKernel(request, algorithm);
    entry.memory = WorkspaceBytes(kernel, request.convolution);
    entry.determinism =
        (kernel.traits & kAtomic) != 0 ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
  } catch (const Refusal& refusal) {
    entry.status = refusal.status;
  }
  return entry;
}

template <typename Entry>
cudnnStatus_t Rank(const char* symbol, const Descriptors& call, int requested, int* returned,
                   Entry* results) {
  return CudnnCall(symbol, [&] {
    Require(returned != nullptr && results != nullptr && requested > 0,
            "there is no room for a result");
    const Request request = ReadRequest(call);
    const bool tensor_op =
        request.math_type != CUDNN_DEFAULT_MATH && request.math_type != CUDNN_FMA_MATH;
    std::vector<Entry> entries;
    for (const Algorithm& algorithm : AlgorithmsOf(call.pass)) {
      if (tensor_op && algorithm.has_tensor_form)
        entries.push_back(Describe<Entry>(request, algorithm, request.math_type));
      entries.push_back(
          Describe<Entry>(request, algorithm, tensor_op ? CUDNN_DEFAULT_MATH : request.math_type));
    }
    *returned = 0;
    for (const bool usable : {true, false}) {
      for (const Entry& entry : entries) {
        if (usable == (entry.status == CUDNN_STATUS_SUCCESS) && *returned < requested)
          results[(*returned)++] = entry;
      }
    }
  });
}

struct Pointers {
  const void* alpha;
  const void* beta;
  const void* x;
  const void* w;
  const void* y;
};

cudnnStatus_t Convolve(const char* symbol, const Descriptors& call, int algorithm,
                       const Pointers& data, Range workspace) {
  return CudnnCall(symbol, [&] {
    Request request = ReadRequest(call);
    Require(data.x != nullptr && data.w != nullptr && data.y != nullptr, "a tensor is null",
            Error::kNullPointer);
    Convolution& convolution = request.convolution;
    const Kernel kernel = ChooseKernel(request, FindAlgorithm(call.pass, algorithm));
    Require(workspace.begin != 0 || workspace.bytes == 0, "the workspace is null but has a size");
    Require(workspace.bytes >= WorkspaceBytes(kernel, convolution),
            "the workspace is smaller than the algorithm needs");
    RequireUnscaled(convolution.x.format, data.alpha, data.beta);
    convolution.x.address = reinterpret_cast<std::uintptr_t>(data.x);
    convolution.w.address = reinterpret_cast<std::uintptr_t>(data.w);
    convolution.y.address = reinterpret_cast<std::uintptr_t>(data.y);
    TraceDetail("algo", std::to_string(algorithm));
    TraceDetail("math", std::to_string(request.math_type));
    Submit(
        StreamOf(call.handle), kernel, convolution, workspace,
        {.pedantic = request.math_type == CUDNN_FMA_MATH, .algorithm = algorithm, .cudnn = true});
  });
}

}  // namespace

Tensor ReadTensor(cudnnTensorDescriptor_t descriptor) {
  cudnnDataType_t type{};
  int rank = 0;
  PerDimension sizes{};
  PerDimension strides{};
  Forward(STAND_IN_REAL(cudnnGetTensorNdDescriptor)(descriptor, CUDNN_DIM_MAX, &type, &rank,
                                                    sizes.data(), strides.data()));
  return TensorOf(FormatOf(type), First(rank, sizes), First(rank, strides));
}

extern "C" {

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y, int requested,
    int* returned, cudnnConvolutionFwdAlgoPerf_t* results) {
  return Rank(__func__, {handle, Pass::kForward, x, w, y, convolution}, requested, returned,
              results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, std::size_t* bytes) {
  return QueryWorkspace(__func__, {handle, Pass::kForward, x, w, y, convolution}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* x_data,
                                      cudnnFilterDescriptor_t w, const void* w_data,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      std::size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y, void* y_data) {
  return Convolve(__func__, {handle, Pass::kForward, x, w, y, convolution}, algorithm,
                  {alpha, beta, x_data, w_data, y_data}, {workspace, workspace_bytes});
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x, int requested,
    int* returned, cudnnConvolutionBwdDataAlgoPerf_t* results) {
  return Rank(__func__, {handle, Pass::kBackwardData, x, w, y, convolution}, requested, returned,
              results);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t algorithm, std::size_t* bytes) {
  return QueryWorkspace(__func__, {handle, Pass::kBackwardData, x, w, y, convolution}, algorithm,
                        bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w, const void* w_data,
                                           cudnnTensorDescriptor_t y, const void* y_data,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           std::size_t workspace_bytes, const void* beta,
                                           cudnnTensorDescriptor_t x, void* x_data) {
  return Convolve(__func__, {handle, Pass::kBackwardData, x, w, y, convolution}, algorithm,
                  {alpha, beta, x_data, w_data, y_data}, {workspace, workspace_bytes});
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t w, int requested,
    int* returned, cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  return Rank(__func__, {handle, Pass::kBackwardFilter, x, w, y, convolution}, requested, returned,
              results);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, std::size_t* bytes) {
  return QueryWorkspace(__func__, {handle, Pass::kBackwardFilter, x, w, y, convolution}, algorithm,
                        bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x, const void* x_data,
    cudnnTensorDescriptor_t y, const void* y_data, cudnnConvolutionDescriptor_t convolution,
    cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace, std::size_t workspace_bytes,
    const void* beta, cudnnFilterDescriptor_t w, void* w_data) {
  return Convolve(__func__, {handle, Pass::kBackwardFilter, x, w, y, convolution}, algorithm,
                  {alpha, beta, x_data, w_data, y_data}, {workspace, workspace_bytes});
}

}  // extern "C"
}  // namespace stand_in::cudnn
