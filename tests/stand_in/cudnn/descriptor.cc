#include "tests/stand_in/cudnn/descriptor.h"

#include <algorithm>

#include "tests/stand_in/cudnn/fusion.h"
#include "tests/stand_in/cudnn/norm.h"

namespace stand_in::cudnn {
namespace {

// The attributes of one pass's operation.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  std::array<Name, 3> tensors;
  Name convolution;
  Name alpha;
  Name beta;
};

// In the order of Pass.
constexpr OperationNames kOperations[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
};

const Descriptor& Referenced(const Descriptor& owner, Name name,
                             cudnnBackendDescriptorType_t type) {
  return FindFinalized(owner.One<void*>(name), type);
}

void PutInteger(Descriptor& descriptor, Name name, std::int64_t value) {
  descriptor.Put(name, CUDNN_TYPE_INT64, 1, &value);
}

double Scale(const Descriptor& operation, Name name, double otherwise) {
  const auto found = operation.attributes.find(name);
  if (found == operation.attributes.end()) return otherwise;
  return found->second.tag == CUDNN_TYPE_FLOAT ? operation.One<float>(name)
                                               : operation.One<double>(name);
}

Graph ReadOperation(const Descriptor& operation, const OperationNames& names) {
  Graph graph;
  std::array<Tensor, 3> tensors;
  for (int role = 0; role < 3; ++role) {
    const Descriptor& tensor =
        Referenced(operation, names.tensors[role], CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    Require(tensor.All<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != std::vector<char>{1},
            "virtual tensors are not simulated", Error::kNotSupported);
    tensors[role] = TensorOf(FormatOf(tensor.One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
                             tensor.All<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS),
                             tensor.All<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES));
    graph.ids[role] = tensor.One<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    graph.alignments[role] = tensor.One<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
  }
  const Descriptor& settings =
      Referenced(operation, names.convolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  RequireUnscaled(Scale(operation, names.alpha, 1), Scale(operation, names.beta, 0));
  RequireCorrelation(settings.One<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE));
  graph.convolution = {
      .pass = static_cast<Pass>(&names - kOperations),
      .x = tensors[0],
      .w = tensors[1],
      .y = tensors[2],
      .groups = tensors[0].sizes[1] / std::max<std::int64_t>(tensors[1].sizes[1], 1),
      .compute_format = FormatOf(settings.One<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE))};
  const auto numbers = [&](Name name) { return settings.All<std::int64_t>(name); };
  Require(numbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == Numbers{tensors[0].rank - 2},
          "the descriptors' numbers of dimensions differ");
  SetSteps(graph.convolution, numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
           numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS),
           numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
           numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS));
  return graph;
}

void CheckHandle(const Descriptor& descriptor, Name name) {
  const std::vector<void*> handles = descriptor.All<void*>(name);
  Require(CUDNN_MAJOR >= 9 || !handles.empty(), "cuDNN 8 needs the handle");
  for (void* handle : handles) StreamOf(static_cast<cudnnHandle_t>(handle));
}

void FinalizeGraph(Descriptor& graph) {
  CheckHandle(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
  const std::vector<void*> operations = graph.All<void*>(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  Require(!operations.empty(), "the graph has no operation");
  const cudnnBackendDescriptorType_t type = FindDescriptor(operations.front()).type;
  if (IsFusedOperation(type)) {
    graph.graph.attention = std::make_shared<Dataflow>(Fuse(operations));
    return;
  }
  Require(
      operations.size() == 1 && (IsNormOperation(type) ||
                                 std::ranges::count(kOperations, type, &OperationNames::type) == 1),
      "only one convolution, one norm or attention is simulated", Error::kNotSupported);
  graph.graph = FindFinalized(operations.front(), type).graph;
  if (!graph.graph.norm) CheckShapes(graph.graph.convolution);
}

void ReadChoices(Descriptor& configuration) {
  for (void* handle : configuration.All<void*>(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES)) {
    const Descriptor& choice = FindFinalized(handle, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
    const auto type = choice.One<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE);
    const auto value = choice.One<std::int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
    Require(configuration.configuration.choices.emplace(type, value).second,
            "a knob is chosen twice");
  }
}

void Inherit(Descriptor& heir, Name name, cudnnBackendDescriptorType_t type) {
  const Descriptor& source = Referenced(heir, name, type);
  heir.graph = source.graph;
  heir.configuration = source.configuration;
}

// Checks support, and adds the attributes that can only be read.
void Complete(Descriptor& descriptor) {
  const Graph& graph = descriptor.graph;
  if (descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    PutInteger(descriptor, CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, EngineCount(graph));
  } else if (descriptor.type == CUDNN_BACKEND_ENGINE_DESCRIPTOR) {
    const Engine engine = FindEngine(graph, descriptor.configuration.engine);
    PutInteger(descriptor, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, descriptor.configuration.engine);
    descriptor.Put(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                   engine.numerical_notes.size(), engine.numerical_notes.data());
    descriptor.Put(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                   engine.behaviour_notes.size(), engine.behaviour_notes.data());
  } else if (descriptor.type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR) {
    WorkspaceBytes(graph, descriptor.configuration);
  } else if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    PutInteger(descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
               static_cast<std::int64_t>(WorkspaceBytes(graph, descriptor.configuration)));
  }
  descriptor.finalized = true;
}

}  // namespace

std::size_t SizeOfTag(Tag tag) {
  if (tag == CUDNN_TYPE_BOOLEAN || tag == CUDNN_TYPE_CHAR) return 1;
  constexpr Tag kWide[] = {CUDNN_TYPE_HANDLE, CUDNN_TYPE_INT64, CUDNN_TYPE_DOUBLE,
                           CUDNN_TYPE_VOID_PTR, CUDNN_TYPE_BACKEND_DESCRIPTOR};
  return std::ranges::count(kWide, tag) > 0 ? 8 : 4;
}

std::map<cudnnBackendDescriptor_t, Descriptor>& Descriptors() {
  static auto& descriptors = *new std::map<cudnnBackendDescriptor_t, Descriptor>;
  return descriptors;
}

Descriptor& FindDescriptor(cudnnBackendDescriptor_t handle) {
  Require(handle != nullptr, "a descriptor is null", Error::kNullPointer);
  const auto found = Descriptors().find(handle);
  Require(found != Descriptors().end(), "a descriptor was destroyed or never created");
  return found->second;
}

const Descriptor& FindFinalized(cudnnBackendDescriptor_t handle,
                                cudnnBackendDescriptorType_t type) {
  const Descriptor& descriptor = FindDescriptor(handle);
  Require(descriptor.type == type, "a descriptor has the wrong type");
  Require(descriptor.finalized, "a descriptor is not finalized", Error::kNotFinalized);
  return descriptor;
}

bool IsSimulated(cudnnBackendDescriptorType_t type) {
  constexpr cudnnBackendDescriptorType_t kTypes[] = {
      CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_BACKEND_ENGINE_DESCRIPTOR,
      CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR,      CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
      CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,      CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
      CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  return !GetSettings().cudnn.real && std::ranges::count(kTypes, type) > 0;
}

void Finalize(Descriptor& descriptor) {
  switch (descriptor.type) {
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      FinalizeGraph(descriptor);
      break;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
      Inherit(descriptor, CUDNN_ATTR_ENGINE_OPERATION_GRAPH,
              CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
      descriptor.configuration.engine =
          descriptor.One<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
      break;
    case CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR:
      descriptor.One<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE);
      descriptor.One<std::int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
      break;
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
      Inherit(descriptor, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      ReadChoices(descriptor);
      break;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      Inherit(descriptor, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
              CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
      Require(descriptor.One<unsigned>(CUDNN_ATTR_ENGINEHEUR_MODE) < CUDNN_HEUR_MODES_COUNT,
              "the mode is unknown");
      break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      CheckHandle(descriptor, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
      Inherit(descriptor, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
              CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      break;
    default:
      Require(descriptor.type != CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR,
              "only an engine fills a knob's description", Error::kNotSupported);
      if (IsFusedOperation(descriptor.type))
        descriptor.graph.attention = std::make_shared<Dataflow>(ReadFusedOperation(descriptor));
      if (IsNormOperation(descriptor.type)) descriptor.graph.norm = ReadNorm(descriptor);
      for (const OperationNames& names : kOperations) {
        if (names.type == descriptor.type) descriptor.graph = ReadOperation(descriptor, names);
      }
  }
  Complete(descriptor);
}

std::uintptr_t AddressIn(const Descriptor& pack, std::int64_t id, std::int64_t alignment) {
  const auto ids = pack.All<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto addresses = pack.All<std::uintptr_t>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  Require(ids.size() == addresses.size(), "the variant pack's ids and pointers differ in number");
  Require(std::ranges::count(ids, id) == 1, "the variant pack lacks a tensor's id, or repeats it");
  const std::uintptr_t address = addresses[std::ranges::find(ids, id) - ids.begin()];
  Require(address != 0, "a tensor is null", Error::kNullPointer);
  Require(alignment > 0 && address % alignment == 0, "a tensor lacks its declared alignment",
          Error::kMisaligned);
  return address;
}

Range WorkspaceIn(const Descriptor& pack, std::size_t bytes) {
  const std::vector<void*> given = pack.All<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const Range workspace(given.empty() ? nullptr : given.front(), bytes);
  Require(workspace.begin != 0 || bytes == 0, "the plan needs a workspace", Error::kNullPointer);
  return workspace;
}

std::vector<Descriptor> Children(const Descriptor& parent, Name name) {
  std::vector<Descriptor> children;
  const auto add = [&](cudnnBackendDescriptorType_t type,
                       const Configuration& configuration) -> Descriptor& {
    Descriptor& child = children.emplace_back(type);
    child.graph = parent.graph;
    child.configuration = configuration;
    Complete(child);
    return child;
  };
  const auto is = [&](cudnnBackendDescriptorType_t type, Name wanted) {
    return parent.type == type && name == wanted;
  };
  if (is(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_KNOB_INFO)) {
    for (const Knob& knob : FindEngine(parent.graph, parent.configuration.engine).knobs) {
      Descriptor& child = add(CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, {});
      child.Put(CUDNN_ATTR_KNOB_INFO_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &knob.type);
      PutInteger(child, CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE, knob.minimum);
      PutInteger(child, CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE, knob.maximum);
      PutInteger(child, CUDNN_ATTR_KNOB_INFO_STRIDE, 1);
    }
  } else if (is(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES)) {
    for (const auto& [type, value] : parent.configuration.choices) {
      Descriptor& child = add(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, {});
      child.Put(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type);
      PutInteger(child, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value);
    }
  } else if (is(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_RESULTS)) {
    for (const Configuration& result :
         Recommend(parent.graph, parent.One<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE))) {
      add(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, result);
    }
  } else {
    Require(is(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_ENGINE),
            "the attribute holds no descriptors, or is not simulated");
    add(CUDNN_BACKEND_ENGINE_DESCRIPTOR, {parent.configuration.engine, {}});
  }
  return children;
}

}  // namespace stand_in::cudnn
