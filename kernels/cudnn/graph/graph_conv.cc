#include "kernels/cudnn/graph/graph_conv.h"

#include "kernels/cudnn/graph/execution.h"
#include "reference/ops/conv/conv.h"

namespace drift {
namespace {

// The most that PyTorch claims.
constexpr int kMostAlignment = 32;

int64_t IdOf(Conv::Part part) { return 1 + static_cast<int64_t>(part); }

Descriptor DescribeTensor(const Problem& problem, Conv::Part part, int alignment) {
  const Conv& conv = std::get<Conv>(problem.op);
  // cuDNN's tensors have at least four axes.
  const Layout layout = conv.Raised(2).LayoutOf(part);
  const DType dtype = part == conv.Output() ? problem.out_dtype : problem.dtype;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CudnnTypeOf(dtype)})
      .SetIntegers(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.shape)
      .SetIntegers(CUDNN_ATTR_TENSOR_STRIDES, layout.strides)
      .SetIntegers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {IdOf(part)})
      .SetIntegers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {std::min(alignment, kMostAlignment)})
      .Finalize("a tensor");
}

// The number of groups follows from the filter's channels.
Descriptor DescribeConvolution(const Conv& conv, DType compute_type) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
           std::vector{CudnnTypeOf(compute_type)})
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
           std::vector{CUDNN_CROSS_CORRELATION})
      .SetIntegers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {conv.dimensions})
      .SetIntegers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, conv.EachAxis(&Conv::Axis::pad))
      .SetIntegers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, conv.EachAxis(&Conv::Axis::pad))
      .SetIntegers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, conv.EachAxis(&Conv::Axis::stride))
      .SetIntegers(CUDNN_ATTR_CONVOLUTION_DILATIONS, conv.EachAxis(&Conv::Axis::dilation))
      .Finalize("the convolution");
}

struct PassAttributes {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t alpha, beta, convolution, x, w, y;
};

// In the order of Conv::Pass.
constexpr std::array<PassAttributes, 3> kPasses{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
}};

Descriptor DescribeOperation(const Problem& problem, DType compute_type, int alignment) {
  const Conv& conv = std::get<Conv>(problem.op);
  const PassAttributes& names = kPasses[static_cast<size_t>(conv.pass)];
  Descriptor operation(names.operation);
  for (const auto& [name, value] : {std::pair(names.alpha, 1.0), std::pair(names.beta, 0.0)}) {
    if (compute_type == DType::kF64) {
      operation.Set(name, CUDNN_TYPE_DOUBLE, std::vector{value});
    } else {
      operation.Set(name, CUDNN_TYPE_FLOAT, std::vector{static_cast<float>(value)});
    }
  }
  return operation
      .SetDescriptors(names.convolution, {DescribeConvolution(conv.Raised(2), compute_type)})
      .SetDescriptors(names.x, {DescribeTensor(problem, Conv::Part::kX, alignment)})
      .SetDescriptors(names.w, {DescribeTensor(problem, Conv::Part::kW, alignment)})
      .SetDescriptors(names.y, {DescribeTensor(problem, Conv::Part::kY, alignment)})
      .Finalize("the operation");
}

Descriptor PlanVariant(cudnnHandle_t handle, int architecture, const Problem& problem,
                       const Variant& variant) {
  OperationGraph graph =
      ConvolutionGraph(handle, architecture, problem,
                       *DTypeNamed(Get<std::string>(variant.settings, "compute_type")),
                       variant.circumstances.alignment);
  const int64_t index = Get<int64_t>(variant.settings, "engine");
  const Knobs knobs = KnobsOf(variant);
  return Get<bool>(variant.settings, "suggested")
             ? graph.PlanAsSuggested(index, knobs)
             : graph.Plan(OperationGraph::Configure(graph.EngineAt(index), knobs));
}

class GraphRunner : public Runner {
 public:
  GraphRunner(cudnnHandle_t handle, CudaDevice& device, const Problem& problem,
              const Variant& variant)
      : workspace_(WorkspaceFor(variant, device)),
        execution_(handle, PlanVariant(handle, device.architecture(), problem, variant),
                   IdsOf(std::get<Conv>(problem.op)), workspace_.get(),
                   variant.workspace_bytes.value_or(0)) {}

  void Run(const Operands& operands) override {
    execution_.Run({operands.inputs[0], operands.inputs[1], operands.outputs[0]});
  }

 private:
  static std::vector<int64_t> IdsOf(const Conv& conv) {
    return {IdOf(conv.Inputs()[0]), IdOf(conv.Inputs()[1]), IdOf(conv.Output())};
  }

  Buffer workspace_;
  Execution execution_;
};

}  // namespace

OperationGraph ConvolutionGraph(cudnnHandle_t handle, int architecture, const Problem& problem,
                                DType compute_type, int alignment) {
  return {handle, architecture, problem, compute_type,
          Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
              .SetDescriptors(CUDNN_ATTR_OPERATIONGRAPH_OPS,
                              {DescribeOperation(problem, compute_type, alignment)})
              .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{handle})
              .Finalize("the graph")};
}

std::unique_ptr<Runner> MakeGraphRunner(cudnnHandle_t handle, CudaDevice& device,
                                        const Problem& problem, const Variant& variant) {
  return std::make_unique<GraphRunner>(handle, device, problem, variant);
}

}  // namespace drift
