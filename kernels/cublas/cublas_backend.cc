#include "kernels/cublas/cublas_backend.h"

#include <utility>

#include "kernels/cublas/cublas_runner.h"
#include "kernels/cublas/cublas_variants.h"

namespace drift {
namespace {

class CublasBackend : public Backend {
 public:
  explicit CublasBackend(std::shared_ptr<CudaDevice> device) : device_(std::move(device)) {
    Check(cublasGetVersion(nullptr, &version_), "cublasGetVersion");
    cublasHandle_t handle = nullptr;
    Check(cublasCreate(&handle), "cublasCreate");
    handle_.reset(handle);
  }

  std::string_view name() const override { return "cublas"; }
  Device& device() const override { return *device_; }
  std::vector<Implementation> Table() const override {
    return {Line("gemm", &CublasBackend::ListProducts, &CublasBackend::PrepareProduct)};
  }

  Facts Libraries() const override {
    return {{"cuda_runtime", CudaVersionText(device_->runtime_version())},
            {"cublas", CublasVersionText(version_)}};
  }

  Listing ListProducts(const Problem& problem, const Query& query) const {
    Listing listing = ListCublasVariants(problem, device_->architecture(), version_);
    // A variant's name says whether there is a bias, so --vary=bias finds no counterpart.
    if (query.only_named &&
        std::get<Gemm>(problem.op).bias == (query.named.find("/bias_call") == std::string::npos))
      listing.unsupported.push_back(
          {query.named,
           "cuBLAS takes no bias. With one a program calls cuBLASLt, whose bits may differ"});
    // cuBLAS makes do with whatever it is given.
    if (const std::optional<int64_t> limit = query.circumstances.workspace_limit) {
      for (Variant& variant : listing.variants) variant.workspace_bytes = limit;
    }
    return listing;
  }

  std::unique_ptr<Runner> PrepareProduct(const Problem& problem, const Variant& variant) const {
    return MakeCublasRunner(*device_, problem, variant);
  }

  bool HeedsSmCount() const override { return true; }

  // Streams on one handle compete for the buffers of its pool, and a smaller buffer means another
  // kernel. The rest are the remedies in the guide's "Results Reproducibility".
  std::vector<StreamPlan> StreamPlans(const Variant& variant) const override {
    if (variant.workspace_bytes) return {{"workspace_per_stream", true}, {"handle_per_stream"}};
    const std::string config = "CUBLAS_WORKSPACE_CONFIG";
    const Variable unset{config, ""};
    return {{"shared_handle", true, {}, unset},
            {config + "=:16:8", true, {}, Variable{config, ":16:8"}},
            {config + "=:4096:8", true, {}, Variable{config, ":4096:8"}},
            {"workspace_per_stream", true, device_->RecommendedWorkspace(), unset},
            {"handle_per_stream", false, {}, unset}};
  }

 private:
  std::shared_ptr<CudaDevice> device_;
  // Runners have their own. This one shows that cuBLAS starts, and what a handle costs.
  Owned<cublasHandle_t, cublasDestroy> handle_;
  int version_ = 0;
};

}  // namespace

std::unique_ptr<Backend> MakeCublasBackend(std::shared_ptr<CudaDevice> device) {
  return std::make_unique<CublasBackend>(std::move(device));
}

}  // namespace drift
