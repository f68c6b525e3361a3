#include "kernels/cudnn/frontend/runner.h"

#include <map>

#include "kernels/cudnn/frontend/frontend.h"
#include "kernels/cudnn/graph/execution.h"

namespace drift {
namespace {

class FrontendRunner : public Runner {
 public:
  FrontendRunner(cudnnHandle_t handle, CudaDevice& device, const Problem& problem,
                 const Variant& variant)
      : device_(device), workspace_(WorkspaceFor(variant, device)) {
    const auto add = [&](FrontendGraph& built, int64_t engine, const Knobs& knobs) {
      std::vector<int64_t> ids;
      for (const Binding& tensor : built.tensors) {
        ids.push_back(tensor.id);
        if (tensor.home == Binding::Home::kDevice && !kept_.contains(tensor.id)) Keep(tensor);
      }
      passes_.push_back({{handle, built.graph.PlanAsSuggested(engine, knobs), ids,
                          workspace_.get() + built.workspace_bytes,
                          variant.workspace_bytes.value_or(0) - built.workspace_bytes},
                         built.tensors,
                         std::vector<const void*>(ids.size())});
    };
    GraphPass pass = GraphPass::kInference;
    if (IsGradient(problem)) {
      FrontendGraph forward =
          BuildFrontendGraph(handle, device.architecture(), problem, GraphPass::kTraining);
      const auto& name = Get<std::string>(variant.settings, "forward");
      const Engine& engine = forward.graph.EngineAt(EngineIndexIn(name).value());
      add(forward, engine.index(), engine.Parse(name).value());
      pass = variant.settings.contains("deterministic") ? GraphPass::kDeterministicBackward
                                                        : GraphPass::kBackward;
    }
    FrontendGraph own = BuildFrontendGraph(handle, device.architecture(), problem, pass);
    add(own, Get<int64_t>(variant.settings, "engine"), KnobsOf(variant));

    // cuDNN does not promise to write the padded rows.
    if (const Attention* a = std::get_if<Attention>(&problem.op); a && a->IsRagged()) {
      const int64_t row = a->batch * a->width * static_cast<int64_t>(SizeOf(problem.dtype));
      cleared_bytes_.assign(a->gradient ? 3 : 1, row * a->kv_heads * a->keys);
      cleared_bytes_[0] = row * a->heads * a->queries;
    }
  }

  void Run(const Operands& operands) override {
    for (size_t i = 0; i < cleared_bytes_.size(); ++i)
      device_.Fill(operands.outputs[i], std::byte{0}, cleared_bytes_[i]);
    for (auto& [execution, tensors, pointers] : passes_) {
      for (size_t i = 0; i < tensors.size(); ++i) pointers[i] = AddressOf(tensors[i], operands);
      execution.Run(pointers);
    }
  }

 private:
  struct Pass {
    Execution execution;
    std::vector<Binding> tensors;
    std::vector<const void*> pointers;
  };

  void Keep(const Binding& tensor) {
    std::byte* memory =
        kept_.emplace(tensor.id, device_.AllocateWorkspace(tensor.place)).first->second.get();
    if (tensor.contents.empty()) return device_.Fill(memory, std::byte{0}, tensor.place);
    device_.Upload(memory, tensor.contents);
  }

  const void* AddressOf(const Binding& tensor, const Operands& operands) const {
    switch (tensor.home) {
      case Binding::Home::kInput:
        return operands.inputs[tensor.place];
      case Binding::Home::kOutput:
        return operands.outputs[tensor.place];
      case Binding::Home::kWorkspace:
        return workspace_.get() + tensor.place;
      case Binding::Home::kDevice:
        return kept_.at(tensor.id).get();
      case Binding::Home::kHost:
        return tensor.contents.data();
    }
    throw std::logic_error("a tensor has no home");
  }

  CudaDevice& device_;
  Buffer workspace_;  // The passes take turns with it.
  std::map<int64_t, Buffer> kept_;
  std::vector<int64_t> cleared_bytes_;  // Of each output.
  std::vector<Pass> passes_;
};

}  // namespace

std::unique_ptr<Runner> MakeFrontendRunner(cudnnHandle_t handle, CudaDevice& device,
                                           const Problem& problem, const Variant& variant) {
  return std::make_unique<FrontendRunner>(handle, device, problem, variant);
}

}  // namespace drift
