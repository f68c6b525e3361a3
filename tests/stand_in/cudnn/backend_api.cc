// cuDNN's graph API. The real library creates every descriptor and checks those that need no
// device. With DRIFT_STAND_IN_CUDNN=real it answers for all of them.

#include <algorithm>
#include <string>
#include <utility>

#include "tests/stand_in/core/api_call.h"
#include "tests/stand_in/core/report.h"
#include "tests/stand_in/cudnn/attention.h"
#include "tests/stand_in/cudnn/descriptor.h"
#include "tests/stand_in/cudnn/norm.h"

namespace stand_in::cudnn {
namespace {

constexpr char kLeakName[] = "cuDNN backend descriptors";
// How far the heuristics' count exceeds their results.
constexpr std::int64_t kOverstatement = 3;

struct Settable {
  cudnnBackendDescriptorType_t owner;
  Name name;
  Tag tag;
  bool is_list = false;
};

constexpr Settable kSettable[] = {
    {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE},
    {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_ATTR_OPERATIONGRAPH_OPS,
     CUDNN_TYPE_BACKEND_DESCRIPTOR, true},
    {CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_OPERATION_GRAPH,
     CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64},
    {CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE},
    {CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64},
    {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_ENGINE,
     CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
     CUDNN_TYPE_BACKEND_DESCRIPTOR, true},
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
     CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
     CUDNN_TYPE_BACKEND_DESCRIPTOR},
};

#if CUDNN_VERSION >= 90800
cudnnBackendDescriptor_t DescribeDevice() {
  const GpuModel& gpu = *GetSettings().gpu;
  std::string json =
      R"({"warpSize":32,"regsPerBlock":65536,"maxRegistersPerSM":65536,"maxCtasPerSM":32,)"
      R"("maxThreadsPerBlock":1024,"maxThreadsPerSM":2048,"maxSharedMemoryPerBlock":49152,)"
      R"("supportCoopLaunch":1,"isTccDriver":0,"pciDeviceId":0,"cudaDeviceId":0,)"
      R"("maxGridSize":[2147483647,65535,65535],"maxBlockSize":[1024,1024,64],)";
  const std::pair<const char*, std::size_t> figures[] = {
      {"deviceVer", 10 * gpu.compute_capability},
      {"driverVer", GetSettings().driver_version.value_or(CUDART_VERSION)},
      {"multiProcessorCount", gpu.multiprocessor_count},
      {"maxSharedMemoryPerBlockOptin", gpu.shared_memory_kibibytes * kKibibyte},
      {"reservedSharedMemoryPerBlock", gpu.compute_capability >= 80 ? kKibibyte : 0},
      {"totalGlobalMem", GetSettings().memory_bytes},
      {"l2CacheSize", gpu.l2_cache_kibibytes * kKibibyte},
      {"smClockRateKHz", 1000 * kClockMegahertz},
      {"memClockRateKHz", 1000 * kClockMegahertz}};
  for (const auto& [key, value] : figures) {
    json.append("\"").append(key).append("\":").append(std::to_string(value)).append(",");
  }
  json.append(R"("deviceName":")").append(gpu.device_name).append("\"}");
  cudnnBackendDescriptor_t device = nullptr;
  Forward(
      STAND_IN_REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device));
  Forward(STAND_IN_REAL(cudnnBackendSetAttribute)(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                                  CUDNN_TYPE_CHAR, std::ssize(json), json.data()));
  Forward(STAND_IN_REAL(cudnnBackendFinalize)(device));
  return device;
}

// Gives the real library a described device where it would ask the handle for one.
void AttachDevice(cudnnBackendDescriptor_t handle, cudnnBackendDescriptorType_t type) {
  constexpr std::pair<cudnnBackendDescriptorType_t, Name> kNames[] = {
      {CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_DEVICEPROP},
      {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP},
      {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP}};
  static cudnnBackendDescriptor_t device = DescribeDevice();
  for (const auto& [owner, name] : kNames) {
    if (owner == type)
      Forward(STAND_IN_REAL(cudnnBackendSetAttribute)(handle, name, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                                      1, &device));
  }
}
#else
void AttachDevice(cudnnBackendDescriptor_t, cudnnBackendDescriptorType_t) {
  Die("DRIFT_STAND_IN_CUDNN=real needs cuDNN 9.8 or later");
}
#endif

void CheckSettable(const Descriptor& descriptor, Name name, Tag tag, std::int64_t count,
                   const void* values) {
  const Settable* rule = std::ranges::find(kSettable, name, &Settable::name);
  Require(!descriptor.finalized, "the descriptor is finalized");
  Require(rule != std::end(kSettable) && rule->owner == descriptor.type,
          "the attribute cannot be set on this descriptor, or is not simulated");
  Require(tag == rule->tag, "the attribute has another type");
  Require(count == 1 || (rule->is_list && count >= 0), "the element count is wrong");
  Require(values != nullptr || count == 0, "the array is null", Error::kNullPointer);
}

// Fills the caller's own empty descriptors, and returns the count to report.
std::int64_t GetDescriptors(const Descriptor& parent, Name name, std::int64_t requested,
                            void* const* handles) {
  std::vector<Descriptor> children = Children(parent, name);
  // The real library does not count a configuration's choices beyond the request.
  if ((requested == 0 || handles == nullptr) && name != CUDNN_ATTR_ENGINECFG_KNOB_CHOICES) {
    return std::ssize(children) + (name == CUDNN_ATTR_ENGINEHEUR_RESULTS ? kOverstatement : 0);
  }
  const std::int64_t count = std::min<std::int64_t>(requested, std::ssize(children));
  for (std::int64_t index = 0; handles != nullptr && index < count; ++index) {
    Descriptor& target = FindDescriptor(handles[index]);
    Require(target.type == children[index].type, "a descriptor in the array has the wrong type");
    Require(!target.finalized || name != CUDNN_ATTR_ENGINEHEUR_RESULTS,
            "a configuration in the array is already finalized");
    target = std::move(children[index]);
  }
  return count;
}

std::int64_t GetValues(const Descriptor& descriptor, Name name, Tag tag, std::int64_t requested,
                       void* values) {
  const auto found = descriptor.attributes.find(name);
  Require(found != descriptor.attributes.end(),
          "the descriptor has no such attribute, or it is not simulated");
  Require(found->second.tag == tag, "the attribute has another type", Error::kAttributeType);
  const std::vector<std::byte>& bytes = found->second.bytes;
  const auto available = static_cast<std::int64_t>(bytes.size() / SizeOfTag(tag));
  if (requested == 0 || values == nullptr) return available;
  const std::int64_t count = std::min(requested, available);
  std::copy_n(bytes.begin(), count * SizeOfTag(tag), static_cast<std::byte*>(values));
  return count;
}

// The convolution with the variant pack's addresses.
Convolution Bind(const Graph& graph, const Descriptor& pack) {
  Convolution convolution = graph.convolution;
  Tensor* tensors[] = {&convolution.x, &convolution.w, &convolution.y};
  for (int role = 0; role < 3; ++role) {
    const std::int64_t id = graph.ids[role];
    Require(std::ranges::count(graph.ids, id) == 1, "two tensors have the same id");
    tensors[role]->address = AddressIn(pack, id, graph.alignments[role]);
  }
  return convolution;
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* handle) {
  return CudnnCall(__func__, [&] {
    Forward(STAND_IN_REAL(cudnnBackendCreateDescriptor)(type, handle));
    Descriptors().emplace(*handle, Descriptor(type));
    CountResource(kLeakName, 1);
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  return CudnnCall(__func__, [&] {
    FindDescriptor(handle);
    Forward(STAND_IN_REAL(cudnnBackendDestroyDescriptor)(handle));
    Descriptors().erase(handle);
    CountResource(kLeakName, -1);
  });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, Name name, Tag tag,
                                       std::int64_t count, const void* values) {
  return CudnnCall(__func__, [&] {
    Descriptor& descriptor = FindDescriptor(handle);
    if (GetSettings().cudnn.real && descriptor.attributes.empty())
      AttachDevice(handle, descriptor.type);
    if (IsSimulated(descriptor.type) || tag == CUDNN_TYPE_HANDLE) {
      CheckSettable(descriptor, name, tag, count, values);
      if (tag == CUDNN_TYPE_HANDLE) StreamOf(*static_cast<const cudnnHandle_t*>(values));
    } else {
      Forward(STAND_IN_REAL(cudnnBackendSetAttribute)(handle, name, tag, count, values));
    }
    descriptor.Put(name, tag, values == nullptr ? 0 : count, values);
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  return CudnnCall(__func__, [&] {
    Descriptor& descriptor = FindDescriptor(handle);
    if (!IsSimulated(descriptor.type)) Forward(STAND_IN_REAL(cudnnBackendFinalize)(handle));
    if (GetSettings().cudnn.real) return;
    Require(!descriptor.finalized, "the descriptor is already finalized");
    Finalize(descriptor);
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, Name name, Tag tag,
                                       std::int64_t requested, std::int64_t* count, void* values) {
  return CudnnCall(__func__, [&] {
    const Descriptor& descriptor = FindDescriptor(handle);
    if (!IsSimulated(descriptor.type)) {
      return Forward(
          STAND_IN_REAL(cudnnBackendGetAttribute)(handle, name, tag, requested, count, values));
    }
    Require(descriptor.finalized, "the descriptor is not finalized", Error::kNotInitialized);
    Require(requested >= 0, "the requested count is negative");
    const std::int64_t found =
        tag == CUDNN_TYPE_BACKEND_DESCRIPTOR
            ? GetDescriptors(descriptor, name, requested, static_cast<void**>(values))
            : GetValues(descriptor, name, tag, requested, values);
    if (count != nullptr) *count = found;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle) {
  return CudnnCall(__func__, [&] {
    cudaStream_t stream = StreamOf(handle);
    Support(!GetSettings().cudnn.real, "the real library cannot execute on a described device");
    const Descriptor& plan = FindFinalized(plan_handle, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    const Descriptor& pack = FindFinalized(pack_handle, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    const auto engine = static_cast<int>(plan.configuration.engine);
    TraceDetail("engine", std::to_string(engine));
    if (plan.graph.attention)
      return ExecuteAttention(stream, *plan.graph.attention, plan.configuration, pack);
    if (plan.graph.norm) return ExecuteNorm(stream, *plan.graph.norm, plan.configuration, pack);
    Submit(stream, Configure(plan.graph, plan.configuration), Bind(plan.graph, pack),
           WorkspaceIn(pack, WorkspaceBytes(plan.graph, plan.configuration)),
           {.cudnn = true, .engine = engine});
  });
}

}  // extern "C"
}  // namespace stand_in::cudnn
