#include "kernels/splitk/splitk_backend.h"

#include "kernels/cpu/cpu_backend.h"
#include "kernels/splitk/cpu_gemm.h"
#include "kernels/splitk/cpu_scatter.h"
#include "kernels/splitk/cpu_sum.h"
#include "kernels/splitk/splitk_variants.h"

namespace drift {
namespace {

constexpr int64_t kMostWorkspace = int64_t{1} << 30;

int64_t WorkspaceOf(const Problem& problem, const Variant& variant, int threads) {
  if (std::holds_alternative<Sum>(problem.op)) return SumWorkspace(problem, variant);
  if (std::holds_alternative<Scatter>(problem.op)) return ScatterWorkspace(problem, variant);
  return SplitkWorkspace(problem, variant, threads);
}

class SplitkBackend : public CpuBackend {
 public:
  using CpuBackend::CpuBackend;

  std::string_view name() const override { return "splitk"; }
  bool is_teaching() const override { return true; }
  Facts Libraries() const override { return {}; }
  std::vector<Implementation> Table() const override {
    return {Line("gemm", &SplitkBackend::ListSplits, &SplitkBackend::PrepareSplit),
            Line("sum", &SplitkBackend::ListSplits, &SplitkBackend::PrepareSplit),
            Line("scatter_add", &SplitkBackend::ListSplits, &SplitkBackend::PrepareSplit)};
  }

  Listing ListSplits(const Problem& problem, const Query& query) const {
    Listing listing = ListSplitk(problem, query);
    for (const Variant& plain : std::exchange(listing.variants, {})) {
      const bool one_chain = plain.name == "sequential" || plain.name == "compensated";
      for (const int threads : one_chain ? std::vector{1} : ThreadCounts(query)) {
        Variant variant = OnThreads(plain, threads);
        // One thread has nobody to race.
        if (threads == 1) variant.declared_repeatable = true;
        variant.workspace_bytes = WorkspaceOf(problem, variant, threads);
        if (variant.workspace_bytes > kMostWorkspace) {
          listing.left_out.push_back({variant.name, "its partial sums would take more than 1 GiB"});
        } else {
          listing.variants.push_back(variant);
        }
      }
    }
    return listing;
  }

  std::unique_ptr<Runner> PrepareSplit(const Problem& problem, const Variant& variant) const {
    if (std::holds_alternative<Scatter>(problem.op))
      return MakeScatterRunner(problem, variant, ThreadsOf(variant));
    return (std::holds_alternative<Sum>(problem.op) ? MakeSumRunner : MakeSplitkRunner)(
        problem, variant, ThreadsOf(variant));
  }
};

}  // namespace

std::unique_ptr<Backend> MakeSplitkBackend(const BackendOptions& options) {
  return std::make_unique<SplitkBackend>(options);
}

}  // namespace drift
