#include "tests/stand_in/cudnn/fusion.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stand_in::cudnn {
namespace {

// Older headers lack the names of the operation that is a whole forward pass.
constexpr int kSdpaForward = 41;
enum SdpaName : std::uint16_t {
  kSdpaQ = 2800,
  kSdpaK,
  kSdpaV,
  kSdpaO,
  kSdpaStatistics,
  kSdpaScale,
  kSdpaQueryLengths = 2809,
  kSdpaKeyLengths,
};

constexpr std::pair<cudnnPointwiseMode_t, Step> kPointwiseSteps[] = {
    {CUDNN_POINTWISE_GEN_INDEX, Step::kIndex},
    {CUDNN_POINTWISE_IDENTITY, Step::kIdentity},
    {CUDNN_POINTWISE_EXP, Step::kExp},
    {CUDNN_POINTWISE_LOG, Step::kLog},
    {CUDNN_POINTWISE_ADD, Step::kAdd},
    {CUDNN_POINTWISE_SUB, Step::kSubtract},
    {CUDNN_POINTWISE_MUL, Step::kMultiply},
    {CUDNN_POINTWISE_DIV, Step::kDivide},
    {CUDNN_POINTWISE_CMP_LT, Step::kLess},
    {CUDNN_POINTWISE_CMP_GT, Step::kGreater},
    {CUDNN_POINTWISE_CMP_GE, Step::kGreaterOrEqual},
    {CUDNN_POINTWISE_LOGICAL_AND, Step::kAnd},
    {CUDNN_POINTWISE_BINARY_SELECT, Step::kSelect}};

class FusionReader {
 public:
  explicit FusionReader(const Descriptor& operation) : operation_(operation) {}

  void Read() {
    if (operation_.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
      Require(Part(CUDNN_ATTR_OPERATION_MATMUL_DESC, CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                      .One<cudnnDataType_t>(CUDNN_ATTR_MATMUL_COMP_TYPE) == CUDNN_DATA_FLOAT,
              "a fused product must be computed in f32", Error::kDataType);
      Add(Id(CUDNN_ATTR_OPERATION_MATMUL_CDESC),
          {Step::kMatmul,
           {Id(CUDNN_ATTR_OPERATION_MATMUL_ADESC), Id(CUDNN_ATTR_OPERATION_MATMUL_BDESC)},
           0,
           {Optional(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC),
            Optional(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC),
            Optional(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC)}});
    } else if (operation_.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {
      Add(Id(CUDNN_ATTR_OPERATION_RESHAPE_YDESC),
          {Step::kReshape, {Id(CUDNN_ATTR_OPERATION_RESHAPE_XDESC)}});
    } else if (operation_.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
      const auto mode =
          Part(CUDNN_ATTR_OPERATION_REDUCTION_DESC, CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
              .One<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
      Simulated(mode == CUDNN_REDUCE_TENSOR_ADD || mode == CUDNN_REDUCE_TENSOR_MAX);
      Add(Id(CUDNN_ATTR_OPERATION_REDUCTION_YDESC),
          {mode == CUDNN_REDUCE_TENSOR_ADD ? Step::kSum : Step::kMaximum,
           {Id(CUDNN_ATTR_OPERATION_REDUCTION_XDESC)}});
    } else if (operation_.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
      ReadPointwise();
    } else {
      ReadForwardPass();
    }
  }

  Dataflow flow;

 private:
  static void Simulated(bool holds) {
    Require(holds, "only the operations of attention without dropout or paging are simulated",
            Error::kNotSupported);
  }

  const Descriptor& Part(Name name, cudnnBackendDescriptorType_t type) const {
    return FindFinalized(operation_.One<void*>(name), type);
  }

  std::optional<std::int64_t> Optional(int name) {
    if (!operation_.attributes.contains(static_cast<Name>(name))) return std::nullopt;
    return Id(name);
  }

  std::int64_t Id(int name) {
    const Descriptor& tensor = Part(static_cast<Name>(name), CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    const auto sizes = tensor.All<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS);
    const auto strides = tensor.All<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
    const auto type = tensor.One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    const auto has = [&](Name flag) { return tensor.All<char>(flag) == std::vector<char>{1}; };
    Simulated(sizes.size() <= 4);
    Edge edge{.sizes = {1, 1, 1, 1},
              .is_integer = type == CUDNN_DATA_INT32 || type == CUDNN_DATA_BOOLEAN,
              .alignment = tensor.One<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)};
    std::ranges::copy_backward(sizes, edge.sizes.end());
    std::ranges::copy_backward(strides, edge.strides.end());
    if (!edge.is_integer) edge.format = FormatOf(type);
    if (!has(CUDNN_ATTR_TENSOR_IS_VIRTUAL))
      edge.home = has(CUDNN_ATTR_TENSOR_IS_BY_VALUE) ? Edge::Home::kHost : Edge::Home::kDevice;
    const auto id = tensor.One<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    return flow.edges.emplace(id, edge).first->first;
  }

  std::int64_t Add(std::int64_t output, const Node& node) {
    return flow.producers.emplace(output, node).first->first;
  }

  void ReadPointwise() {
    const Descriptor& settings =
        Part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    const auto* found =
        std::ranges::find(kPointwiseSteps, settings.One<int>(CUDNN_ATTR_POINTWISE_MODE),
                          [](const auto& entry) { return static_cast<int>(entry.first); });
    Simulated(found != std::end(kPointwiseSteps));
    Node node{found->second, {}};
    if (node.step == Step::kIndex)
      node.axis = settings.One<std::int64_t>(CUDNN_ATTR_POINTWISE_AXIS);
    for (const Name name :
         {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
          CUDNN_ATTR_OPERATION_POINTWISE_TDESC}) {
      if (const auto id = Optional(name)) node.inputs.push_back(*id);
    }
    Add(Id(CUDNN_ATTR_OPERATION_POINTWISE_YDESC), node);
  }

  // A packed virtual tensor.
  std::int64_t Temporary(const Index4& sizes, const Node& node) {
    const std::int64_t id = -1 - std::ssize(flow.edges);
    flow.edges[id] = {sizes, {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1}};
    return Add(id, node);
  }

  // Spells the one operation out in those that it stands for.
  void ReadForwardPass() {
    const std::int64_t q = Id(kSdpaQ);
    const std::int64_t k = Id(kSdpaK);
    const auto queries = Optional(kSdpaQueryLengths);
    const auto keys = Optional(kSdpaKeyLengths);
    Require(queries.has_value() == keys.has_value(), "only one of the two lengths is given");
    const auto [batch, heads, rows, width] = flow.edges[q].sizes;
    const Index4 all{batch, heads, rows, flow.edges[k].sizes[2]};
    const Index4 each_row{batch, heads, rows, 1};
    const std::int64_t transposed = Temporary({}, {Step::kReshape, {k}});
    Edge& view = flow.edges[transposed];
    view.sizes = flow.edges[k].sizes;
    view.strides = flow.edges[k].strides;
    std::swap(view.sizes[2], view.sizes[3]);
    std::swap(view.strides[2], view.strides[3]);
    std::int64_t scores = Temporary(all, {Step::kMatmul, {q, transposed}, 0, {queries, keys}});
    if (const auto scale = Optional(kSdpaScale))
      scores = Temporary(all, {Step::kMultiply, {scores, *scale}});
    if (keys) {
      const std::int64_t column = Temporary(all, {Step::kIndex, {scores}, 3});
      const std::int64_t real = Temporary(all, {Step::kLess, {column, *keys}});
      scores =
          Temporary(all, {Step::kSelect, {scores, Temporary(all, {Step::kLog, {real}}), real}});
    }
    const std::int64_t maximum = Temporary(each_row, {Step::kMaximum, {scores}});
    const std::int64_t weights =
        Temporary(all, {Step::kExp, {Temporary(all, {Step::kSubtract, {scores, maximum}})}});
    const std::int64_t sum = Temporary(each_row, {Step::kSum, {weights}});
    if (const auto statistics = Optional(kSdpaStatistics))
      Add(*statistics, {Step::kAdd, {maximum, Temporary(each_row, {Step::kLog, {sum}})}});
    Add(Id(kSdpaO), {Step::kMatmul,
                     {Temporary(all, {Step::kDivide, {weights, sum}}), Id(kSdpaV)},
                     0,
                     {queries, std::nullopt, keys}});
  }

  const Descriptor& operation_;
};

bool Divides(const Index4& part, const Index4& whole) {
  return std::ranges::equal(part, whole, [](auto a, auto b) { return a > 0 && b % a == 0; });
}

void CheckSizes(const Dataflow& flow, const Index4& result, const Node& node) {
  const Index4& a = flow.edges.at(node.inputs.front()).sizes;
  const Index4& b = flow.edges.at(node.inputs.back()).sizes;
  if (node.step == Step::kMatmul) {
    Require(a == Index4{result[0], result[1], result[2], b[2]} && b[0] == result[0] &&
                result[1] % b[1] == 0 && b[3] == result[3],
            "a product's dimensions do not fit");
    for (const auto& limit : node.limits) {
      Require(!limit || (flow.edges.at(*limit).is_integer &&
                         flow.edges.at(*limit).sizes == Index4{result[0], 1, 1, 1}),
              "the lengths are not one int32 for each sequence");
    }
  } else if (node.step == Step::kSum || node.step == Step::kMaximum) {
    Require(Divides(result, a), "a reduction's dimensions do not fit");
  } else if (node.step != Step::kReshape) {
    for (const std::int64_t input : node.inputs)
      Require(Divides(flow.edges.at(input).sizes, result), "an operand cannot be broadcast");
  }
}

}  // namespace

bool IsFusedOperation(cudnnBackendDescriptorType_t type) {
  return type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR ||
         type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR ||
         type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR ||
         type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR || type == kSdpaForward;
}

Dataflow ReadFusedOperation(const Descriptor& operation) {
  FusionReader reader(operation);
  reader.Read();
  for (const auto& [id, node] : reader.flow.producers)
    CheckSizes(reader.flow, reader.flow.edges.at(id).sizes, node);
  return reader.flow;
}

Dataflow Fuse(const std::vector<void*>& operations) {
  Dataflow flow;
  for (void* handle : operations) {
    const auto& part = FindFinalized(handle, FindDescriptor(handle).type).graph.attention;
    Require(part != nullptr, "an operation is not one of attention's", Error::kNotSupported);
    for (const auto& [id, edge] : part->edges) {
      const Edge& known = flow.edges.emplace(id, edge).first->second;
      Require(known.sizes == edge.sizes && known.strides == edge.strides,
              "two tensors have the same id");
    }
    for (const auto& producer : part->producers)
      Require(flow.producers.insert(producer).second, "two operations write one tensor");
  }
  for (const auto& [id, edge] : flow.edges) {
    Require(edge.home != Edge::Home::kVirtual || flow.producers.contains(id),
            "nothing computes a virtual tensor");
  }
  return flow;
}

}  // namespace stand_in::cudnn
