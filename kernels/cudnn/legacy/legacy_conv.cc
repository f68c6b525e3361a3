#include "kernels/cudnn/legacy/legacy_conv.h"

namespace drift {
namespace {

cudnnTensorFormat_t TensorFormat(const Conv& conv) {
  return conv.nhwc ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
}

DType ScalarType(const Problem& problem) {
  return problem.dtype == DType::kF64 ? DType::kF64 : DType::kF32;
}

// An algorithm can appear once per math type, so there may be more results than algorithms.
template <typename Result, typename Ask, typename... Arguments>
std::vector<LegacyAdvice> AskHeuristic(const char* call, Ask ask, Arguments... arguments) {
  constexpr int kRoom = 32;
  std::vector<Result> results(kRoom);
  int count = 0;
  Check(ask(arguments..., kRoom, &count, results.data()), call);
  results.resize(count);
  std::vector<LegacyAdvice> advice;
  for (const Result& result : results) {
    if (result.status != CUDNN_STATUS_SUCCESS) continue;
    advice.push_back({result.algo, result.mathType, result.determinism == CUDNN_DETERMINISTIC});
  }
  return advice;
}

class LegacyRunner : public Runner {
 public:
  LegacyRunner(cudnnHandle_t handle, CudaDevice& device, const Problem& problem,
               const Variant& variant)
      : conv_(handle, problem, *DTypeNamed(Get<std::string>(variant.settings, "compute_type")),
              static_cast<cudnnMathType_t>(Get<int64_t>(variant.settings, "math_type"))),
        algorithm_(static_cast<int>(Get<int64_t>(variant.settings, "algorithm"))),
        workspace_bytes_(variant.workspace_bytes.value_or(0)),
        workspace_(WorkspaceFor(variant, device)) {}

  void Run(const Operands& operands) override {
    conv_.Run(algorithm_, operands, {workspace_.get(), workspace_bytes_});
  }

 private:
  LegacyConv conv_;
  int algorithm_;
  size_t workspace_bytes_;
  Buffer workspace_;
};

}  // namespace

LegacyConv::LegacyConv(cudnnHandle_t handle, const Problem& problem, DType compute_type,
                       cudnnMathType_t math_type)
    : handle_(handle),
      conv_(std::get<Conv>(problem.op).Raised(2)),
      one_(ScalarType(problem), 1),
      zero_(ScalarType(problem), 0),
      x_(DescribeLegacyTensor(TensorFormat(conv_), problem.dtype,
                              conv_.LayoutOf(Conv::Part::kX).shape)),
      y_(DescribeLegacyTensor(TensorFormat(conv_), problem.dtype,
                              conv_.LayoutOf(Conv::Part::kY).shape)) {
  cudnnFilterDescriptor_t filter = nullptr;
  Check(cudnnCreateFilterDescriptor(&filter), "cudnnCreateFilterDescriptor");
  w_.reset(filter);
  Check(cudnnSetFilterNdDescriptor(filter, CudnnTypeOf(problem.dtype), TensorFormat(conv_),
                                   2 + conv_.dimensions,
                                   Narrow(conv_.LayoutOf(Conv::Part::kW).shape).data()),
        "cudnnSetFilterNdDescriptor");

  cudnnConvolutionDescriptor_t convolution = nullptr;
  Check(cudnnCreateConvolutionDescriptor(&convolution), "cudnnCreateConvolutionDescriptor");
  convolution_.reset(convolution);
  Check(cudnnSetConvolutionNdDescriptor(convolution, conv_.dimensions,
                                        Narrow(conv_.EachAxis(&Conv::Axis::pad)).data(),
                                        Narrow(conv_.EachAxis(&Conv::Axis::stride)).data(),
                                        Narrow(conv_.EachAxis(&Conv::Axis::dilation)).data(),
                                        CUDNN_CROSS_CORRELATION, CudnnTypeOf(compute_type)),
        "cudnnSetConvolutionNdDescriptor");
  Check(cudnnSetConvolutionGroupCount(convolution, Narrow(conv_.groups)),
        "cudnnSetConvolutionGroupCount");
  Check(cudnnSetConvolutionMathType(convolution, math_type), "cudnnSetConvolutionMathType");
}

int64_t LegacyConv::WorkspaceBytes(int algorithm) const {
  size_t bytes = 0;
  if (conv_.pass == Conv::Pass::kForward) {
    Check(cudnnGetConvolutionForwardWorkspaceSize(
              handle_, x_.get(), w_.get(), convolution_.get(), y_.get(),
              static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), &bytes),
          "cudnnGetConvolutionForwardWorkspaceSize");
  } else if (conv_.pass == Conv::Pass::kDataGradient) {
    Check(cudnnGetConvolutionBackwardDataWorkspaceSize(
              handle_, w_.get(), y_.get(), convolution_.get(), x_.get(),
              static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), &bytes),
          "cudnnGetConvolutionBackwardDataWorkspaceSize");
  } else {
    Check(cudnnGetConvolutionBackwardFilterWorkspaceSize(
              handle_, x_.get(), y_.get(), convolution_.get(), w_.get(),
              static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm), &bytes),
          "cudnnGetConvolutionBackwardFilterWorkspaceSize");
  }
  return static_cast<int64_t>(bytes);
}

std::vector<LegacyAdvice> LegacyConv::Advice() const {
  if (conv_.pass == Conv::Pass::kForward) {
    return AskHeuristic<cudnnConvolutionFwdAlgoPerf_t>(
        "cudnnGetConvolutionForwardAlgorithm_v7", cudnnGetConvolutionForwardAlgorithm_v7, handle_,
        x_.get(), w_.get(), convolution_.get(), y_.get());
  }
  if (conv_.pass == Conv::Pass::kDataGradient) {
    return AskHeuristic<cudnnConvolutionBwdDataAlgoPerf_t>(
        "cudnnGetConvolutionBackwardDataAlgorithm_v7", cudnnGetConvolutionBackwardDataAlgorithm_v7,
        handle_, w_.get(), y_.get(), convolution_.get(), x_.get());
  }
  return AskHeuristic<cudnnConvolutionBwdFilterAlgoPerf_t>(
      "cudnnGetConvolutionBackwardFilterAlgorithm_v7",
      cudnnGetConvolutionBackwardFilterAlgorithm_v7, handle_, x_.get(), y_.get(),
      convolution_.get(), w_.get());
}

void LegacyConv::Run(int algorithm, const Operands& operands,
                     std::span<std::byte> workspace) const {
  const std::byte* first = operands.inputs[0];
  const std::byte* second = operands.inputs[1];
  if (conv_.pass == Conv::Pass::kForward) {
    CheckRun(operands,
             cudnnConvolutionForward(
                 handle_, one_.data(), x_.get(), first, w_.get(), second, convolution_.get(),
                 static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), workspace.data(),
                 workspace.size(), zero_.data(), y_.get(), operands.outputs[0]),
             "cudnnConvolutionForward");
  } else if (conv_.pass == Conv::Pass::kDataGradient) {
    CheckRun(operands,
             cudnnConvolutionBackwardData(
                 handle_, one_.data(), w_.get(), second, y_.get(), first, convolution_.get(),
                 static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), workspace.data(),
                 workspace.size(), zero_.data(), x_.get(), operands.outputs[0]),
             "cudnnConvolutionBackwardData");
  } else {
    CheckRun(operands,
             cudnnConvolutionBackwardFilter(
                 handle_, one_.data(), x_.get(), first, y_.get(), second, convolution_.get(),
                 static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm), workspace.data(),
                 workspace.size(), zero_.data(), w_.get(), operands.outputs[0]),
             "cudnnConvolutionBackwardFilter");
  }
}

std::unique_ptr<Runner> MakeLegacyRunner(cudnnHandle_t handle, CudaDevice& device,
                                         const Problem& problem, const Variant& variant) {
  return std::make_unique<LegacyRunner>(handle, device, problem, variant);
}

}  // namespace drift
