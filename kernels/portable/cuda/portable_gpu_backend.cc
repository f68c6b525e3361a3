#include "kernels/portable/cuda/portable_gpu_backend.h"

#include <drift/portable_cuda.h>
#include <fmt/format.h>

#include <array>

#include "kernels/cuda/kernel_backend.h"
#include "kernels/portable/cuda/job.h"
#include "kernels/portable/cuda/row_launch.h"
#include "kernels/portable/portable_problem.h"

namespace drift {
namespace {

namespace gpu = portable::cuda;

constexpr std::array kSliceNames{"", "whole", "segment", "chain"};

// Calls `use` with the problem in the library's terms.
template <typename Use>
auto WithCall(const Problem& problem, const Use& use) {
  return std::holds_alternative<Gemm>(problem.op) ? use(PortableGemm(problem))
                                                  : use(PortableConvolution(problem));
}

Variant VariantOf(const Problem& problem, const gpu::Tuning& tuning) {
  const std::string tile = TileName(tuning.tile);
  const std::string slice = kSliceNames.at(static_cast<size_t>(tuning.slice));
  const size_t bytes =
      WithCall(problem, [&](const auto& call) { return gpu::WorkspaceBytes(call, tuning); });
  return {.name = fmt::format("tile:{}/slice:{}/cuda", tile, slice),
          .settings = {{"tile", tile}, {"slice", slice}},
          .arithmetic = PlainArithmetic(problem.dtype),
          .workspace_bytes = static_cast<int64_t>(bytes),
          .declared_repeatable = true,
          .same_bits = "portable"};
}

gpu::Tuning TuningOf(const Variant& variant) {
  const auto* const slice =
      std::ranges::find(kSliceNames, std::get<std::string>(variant.settings.at("slice")));
  return {TileOf(variant), static_cast<gpu::Slice>(slice - kSliceNames.begin())};
}

// The library's choice. It can always do without a workspace.
template <typename Call>
gpu::Tuning TuningFor(const Call& call, const Circumstances& circumstances) {
  const auto choose = [&](const gpu::Tuning& fixed) {
    const gpu::Tuning resolved = gpu::Resolve(call, fixed);  // This checks the call too.
    const int count = circumstances.sm_count;
    return count > 0 ? gpu::Choose(gpu::JobOf(call).shape, fixed, count) : resolved;
  };
  const gpu::Tuning tuning = choose({});
  const auto bytes = static_cast<int64_t>(gpu::WorkspaceBytes(call, tuning));
  return bytes > circumstances.workspace_limit.value_or(bytes)
             ? choose({.slice = gpu::Slice::kWhole})
             : tuning;
}

template <typename Call>
Variant RowVariantOf(const Problem& problem, const Call& call, gpu::RowSharing sharing) {
  const std::string rows = sharing == gpu::RowSharing::kSplit ? "split" : "whole";
  return {.name = fmt::format("rows:{}/cuda", rows),
          .settings = {{"rows", rows}},
          .arithmetic = PlainArithmetic(problem.dtype),
          .workspace_bytes = static_cast<int64_t>(gpu::WorkspaceBytes(call, sharing)),
          .declared_repeatable = true,
          .same_bits = "portable"};
}

template <typename Call>
gpu::RowSharing SharingFor(const Call& call, const Circumstances& circumstances) {
  const int count = circumstances.sm_count;
  const gpu::RowSharing sharing =
      count > 0 ? gpu::Choose(portable::RowJobOf(call), count) : gpu::Resolve(call);
  const auto bytes = static_cast<int64_t>(gpu::WorkspaceBytes(call, sharing));
  return bytes > circumstances.workspace_limit.value_or(bytes) ? gpu::RowSharing::kWhole : sharing;
}

template <typename Call, typename Tuning>
class PortableGpuRunner : public Runner {
 public:
  PortableGpuRunner(CudaDevice& device, const Call& call, const Tuning& tuning)
      : call_(call),
        tuning_(tuning),
        stream_(device.stream()),
        workspace_bytes_(gpu::WorkspaceBytes(call, tuning)),
        workspace_(WorkspaceIfAny(device, workspace_bytes_)) {}

  void Run(const Operands& operands) override {
    Bind(operands, call_);
    if constexpr (std::is_same_v<Call, portable::Gemm>) {
      gpu::Multiply(call_, stream_, {workspace_.get(), workspace_bytes_}, tuning_);
    } else if constexpr (std::is_same_v<Call, portable::Convolution>) {
      gpu::Convolve(call_, stream_, {workspace_.get(), workspace_bytes_}, tuning_);
    } else {
      gpu::Normalize(call_, stream_, {workspace_.get(), workspace_bytes_}, tuning_);
    }
  }

 private:
  Call call_;
  Tuning tuning_;
  cudaStream_t stream_;
  size_t workspace_bytes_;
  Buffer workspace_;
};

// For the operations that have nothing to tune.
template <typename Call>
class PlainRunner : public Runner {
 public:
  PlainRunner(CudaDevice& device, const Problem& problem, const Call& call)
      : call_(call),
        stream_(device.stream()),
        workspace_bytes_(gpu::WorkspaceBytes(call)),
        workspace_(WorkspaceIfAny(device, workspace_bytes_)) {
    if constexpr (kAttends) {
      const std::vector<int64_t> lengths = LengthsOf(problem);
      if (lengths.empty()) return;
      lengths_ = device.Allocate(lengths.size() * sizeof(int64_t));
      device.Upload(lengths_.get(), std::as_bytes(std::span(lengths)));
      call_.key_lengths = reinterpret_cast<const int64_t*>(lengths_.get());
      call_.query_lengths = call_.key_lengths + call.batch;
    }
  }

  void Run(const Operands& operands) override {
    Bind(operands, call_);
    if constexpr (kAttends) {
      gpu::Attend(call_, stream_, {workspace_.get(), workspace_bytes_});
    } else {
      gpu::ScatterAdd(call_, stream_, {workspace_.get(), workspace_bytes_});
    }
  }

 private:
  static constexpr bool kAttends = std::is_same_v<Call, portable::Attention>;

  Call call_;
  cudaStream_t stream_;
  size_t workspace_bytes_;
  Buffer workspace_;
  Buffer lengths_{nullptr, nullptr};
};

template <typename Use>
auto WithPlainCall(const Problem& problem, const Use& use) {
  return std::holds_alternative<Attention>(problem.op) ? use(PortableAttention(problem))
                                                       : use(PortableScatter(problem));
}

class PortableGpuBackend : public KernelBackend {
 public:
  using KernelBackend::KernelBackend;

  std::string_view name() const override { return "portable"; }
  std::vector<Implementation> Table() const override {
    return {Line("gemm", &PortableGpuBackend::ListProducts, &PortableGpuBackend::PrepareProduct),
            Line("conv", &PortableGpuBackend::ListProducts, &PortableGpuBackend::PrepareProduct),
            Line("softmax", &PortableGpuBackend::ListRows, &PortableGpuBackend::PrepareRows),
            Line("norm", &PortableGpuBackend::ListRows, &PortableGpuBackend::PrepareRows),
            Line("attention", &PortableGpuBackend::ListPlain, &PortableGpuBackend::PreparePlain),
            Line("scatter_add", &PortableGpuBackend::ListPlain, &PortableGpuBackend::PreparePlain)};
  }

  // `cuda` is the library's choice. A wider search adds every other, which must give the same bits.
  Listing ListProducts(const Problem& problem, const Query& query) const {
    if (const std::string reason = WhyNotPortable(problem); !reason.empty())
      return {{}, {{"*", reason}}, {}};
    gpu::Tuning chosen;
    try {
      chosen =
          WithCall(problem, [&](const auto& call) { return TuningFor(call, query.circumstances); });
    } catch (const std::invalid_argument& error) {
      return {{}, {{"*", error.what()}}, {}};
    }
    Listing listing;
    Variant& standard = listing.variants.emplace_back(VariantOf(problem, chosen));
    standard.name = "cuda";
    standard.is_default = true;
    for (const gpu::Tile tile : kAllTiles) {
      for (const gpu::Slice slice :
           {gpu::Slice::kWhole, gpu::Slice::kSegment, gpu::Slice::kChain}) {
        Variant variant = VariantOf(problem, {tile, slice});
        if (slice != gpu::Slice::kWhole && variant.workspace_bytes == 0) continue;  // One slice.
        if (query.search > Search::kQuick || query.named == variant.name)
          listing.variants.push_back(std::move(variant));
      }
    }
    return listing;
  }

  std::unique_ptr<Runner> PrepareProduct(const Problem& problem, const Variant& variant) const {
    return WithCall(problem, [&]<typename Call>(const Call& call) -> std::unique_ptr<Runner> {
      return std::make_unique<PortableGpuRunner<Call, gpu::Tuning>>(device(), call,
                                                                    TuningOf(variant));
    });
  }

  Listing ListRows(const Problem& problem, const Query& query) const {
    if (const std::string reason = WhyNotPortable(problem); !reason.empty())
      return {{}, {{"*", reason}}, {}};
    return WithRowCall(problem, [&](const auto& call) {
      Listing listing;
      Variant& standard = listing.variants.emplace_back(
          RowVariantOf(problem, call, SharingFor(call, query.circumstances)));
      standard.name = "cuda";
      standard.is_default = true;
      for (const gpu::RowSharing sharing : {gpu::RowSharing::kWhole, gpu::RowSharing::kSplit}) {
        Variant variant = RowVariantOf(problem, call, sharing);
        if (query.search > Search::kQuick || query.named == variant.name)
          listing.variants.push_back(std::move(variant));
      }
      return listing;
    });
  }

  std::unique_ptr<Runner> PrepareRows(const Problem& problem, const Variant& variant) const {
    const gpu::RowSharing sharing = Get<std::string>(variant.settings, "rows") == "split"
                                        ? gpu::RowSharing::kSplit
                                        : gpu::RowSharing::kWhole;
    return WithRowCall(problem, [&]<typename Call>(const Call& call) -> std::unique_ptr<Runner> {
      return std::make_unique<PortableGpuRunner<Call, gpu::RowSharing>>(device(), call, sharing);
    });
  }

  Listing ListPlain(const Problem& problem, const Query& /*query*/) const {
    if (const std::string reason = WhyNotPortable(problem); !reason.empty())
      return {{}, {{"*", reason}}, {}};
    const size_t bytes =
        WithPlainCall(problem, [](const auto& call) { return gpu::WorkspaceBytes(call); });
    return {{{.name = "cuda",
              .settings = {},
              .arithmetic = PlainArithmetic(problem.dtype),
              .workspace_bytes = static_cast<int64_t>(bytes),
              .is_default = true,
              .declared_repeatable = true,
              .same_bits = "portable"}},
            {},
            {}};
  }

  std::unique_ptr<Runner> PreparePlain(const Problem& problem, const Variant& /*variant*/) const {
    return WithPlainCall(problem, [&]<typename Call>(const Call& call) -> std::unique_ptr<Runner> {
      return std::make_unique<PlainRunner<Call>>(device(), problem, call);
    });
  }

  bool HeedsSmCount() const override { return true; }
};

}  // namespace

std::unique_ptr<Backend> MakePortableGpuBackend(std::shared_ptr<CudaDevice> device) {
  return std::make_unique<PortableGpuBackend>(std::move(device));
}

}  // namespace drift
