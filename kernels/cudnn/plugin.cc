#include "kernels/cudnn/plugin.h"

#include "kernels/cuda/plugin_library.h"
#include "kernels/cudnn/cudnn_calls.h"
#include "kernels/cudnn/frontend/runner.h"
#include "kernels/cudnn/frontend/search.h"
#include "kernels/cudnn/graph/graph_conv.h"
#include "kernels/cudnn/graph/graph_search.h"
#include "kernels/cudnn/legacy/legacy_conv.h"
#include "kernels/cudnn/legacy/legacy_softmax.h"
#include "kernels/cudnn/legacy/legacy_variants.h"
#include "kernels/cudnn/support.h"

namespace drift {
namespace {

class CudnnBackend : public Backend {
 public:
  explicit CudnnBackend(std::shared_ptr<CudaDevice> device)
      : device_(std::move(device)), version_(static_cast<int64_t>(cudnnGetVersion())) {
    const std::string refusal = WhyCudnnLacksGpu(version_, device_->architecture());
    if (!refusal.empty() && device_->source() == Source::kMeasured) throw Unavailable(refusal);

    cudnnHandle_t handle = nullptr;
    Check(cudnnCreate(&handle), "cudnnCreate");
    handle_.reset(handle);
    FollowStream();
  }

  std::string_view name() const override { return "cudnn"; }
  Device& device() const override { return *device_; }
  std::vector<Implementation> Table() const override {
    return {Line("conv", &CudnnBackend::ListConvolutions, &CudnnBackend::PrepareConvolution),
            Line("softmax", &CudnnBackend::ListSoftmax, &CudnnBackend::PrepareSoftmax),
            Line("norm", &CudnnBackend::ListGraphs, &CudnnBackend::PrepareGraph),
            Line("attention", &CudnnBackend::ListGraphs, &CudnnBackend::PrepareGraph)};
  }

  Facts Libraries() const override {
    const int runtime = device_->runtime_version();
    return {{"cuda_runtime", fmt::format("{}.{}", runtime / 1000, runtime % 1000 / 10)},
            {"cudnn", CudnnVersionText(version_)}};
  }

  Listing ListConvolutions(const Problem& problem, const Query& query) const {
    Listing listing;
    if (IsFp8(problem.dtype) || IsFp8(problem.out_dtype)) {
      listing.unsupported.push_back({"*", "cuDNN has fp8 convolutions only fused with scaling"});
      return listing;
    }
    const bool one_name = query.search == Search::kNone && !query.named.empty();
    const bool legacy_name = query.named.starts_with("legacy/");
    const int architecture = device_->architecture();
    if (!one_name || legacy_name)
      ListLegacy(handle_.get(), architecture, problem,
                 query.circumstances.workspace_limit.value_or(INT64_MAX), listing);
    if (!one_name || !legacy_name)
      SearchGraph(handle_.get(), architecture, problem, query, listing);
    return listing;
  }

  std::unique_ptr<Runner> PrepareConvolution(const Problem& problem, const Variant& variant) const {
    const bool legacy = Get<std::string>(variant.settings, "api") == "legacy";
    return std::make_unique<OnCurrentStream>(*this, (legacy ? MakeLegacyRunner : MakeGraphRunner)(
                                                        handle_.get(), *device_, problem, variant));
  }

  Listing ListSoftmax(const Problem& problem, const Query& query) const {
    return ListLegacySoftmax(device_->architecture(), problem, query);
  }

  std::unique_ptr<Runner> PrepareSoftmax(const Problem& problem, const Variant& variant) const {
    return std::make_unique<OnCurrentStream>(
        *this, MakeSoftmaxRunner(handle_.get(), *device_, problem, variant));
  }

  Listing ListGraphs(const Problem& problem, const Query& query) const {
    return SearchFrontendGraphs(handle_.get(), device_->architecture(), problem, query);
  }

  std::unique_ptr<Runner> PrepareGraph(const Problem& problem, const Variant& variant) const {
    return std::make_unique<OnCurrentStream>(
        *this, MakeFrontendRunner(handle_.get(), *device_, problem, variant));
  }

 private:
  // All runners share the handle, and with it its stream.
  class OnCurrentStream : public Runner {
   public:
    OnCurrentStream(const CudnnBackend& backend, std::unique_ptr<Runner> runner)
        : backend_(backend), runner_(std::move(runner)) {}

    void Run(const Operands& operands) override {
      backend_.FollowStream();
      runner_->Run(operands);
    }

   private:
    const CudnnBackend& backend_;
    std::unique_ptr<Runner> runner_;
  };

  void FollowStream() const {
    if (stream_ == device_->stream()) return;
    Check(cudnnSetStream(handle_.get(), device_->stream()), "cudnnSetStream");
    stream_ = device_->stream();
  }

  std::shared_ptr<CudaDevice> device_;
  int64_t version_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  mutable cudaStream_t stream_ = nullptr;
};

}  // namespace
}  // namespace drift

drift::Backend* DriftOpenCudnnBackend(const std::shared_ptr<drift::CudaDevice>& device) {
  return new drift::CudnnBackend(device);
}

void DriftListLibraries(std::vector<drift::PluginLibrary>& libraries) {
  const auto loaded = static_cast<int64_t>(cudnnGetVersion());
  libraries.push_back({"cuDNN", fmt::format("libcudnn.so.{}", CUDNN_MAJOR),
                       drift::CudnnVersionText(CUDNN_VERSION), drift::CudnnVersionText(loaded),
                       drift::WhyCudnnMismatches(
                           loaded, static_cast<int64_t>(cudnnGetCudartVersion()), CUDART_VERSION)});
}
