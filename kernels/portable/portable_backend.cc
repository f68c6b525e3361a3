#include "kernels/portable/portable_backend.h"

#include "kernels/cpu/cpu_backend.h"
#include "kernels/portable/portable_problem.h"
#include "reference/cpu/isa.h"

namespace drift {
namespace {

static_assert(static_cast<int>(Isa::kAvx2) == static_cast<int>(portable::Isa::kAvx2) &&
              static_cast<int>(Isa::kAvx512) == static_cast<int>(portable::Isa::kAvx512));

portable::Isa IsaCap() { return static_cast<portable::Isa>(ActiveIsa()); }

template <typename Call, void (*kCompute)(const Call&, const portable::Options&)>
class PortableRunner : public Runner {
 public:
  PortableRunner(const Call& call, int threads) : call_(call), options_{threads, IsaCap()} {}

  void Run(const Operands& operands) override {
    Bind(operands, call_);
    kCompute(call_, options_);
  }

 protected:
  Call call_;

 private:
  portable::Options options_;
};

class AttentionRunner : public PortableRunner<portable::Attention, portable::Attend> {
 public:
  AttentionRunner(const Problem& problem, int threads)
      : PortableRunner(PortableAttention(problem), threads), lengths_(LengthsOf(problem)) {
    if (lengths_.empty()) return;
    call_.key_lengths = lengths_.data();
    call_.query_lengths = lengths_.data() + call_.batch;
  }

 private:
  std::vector<int64_t> lengths_;
};

class PortableBackend : public CpuBackend {
 public:
  using CpuBackend::CpuBackend;

  std::string_view name() const override { return "portable"; }
  Facts Libraries() const override { return {}; }
  std::vector<Implementation> Table() const override {
    return {Line("gemm", &PortableBackend::ListVariants, &PortableBackend::PrepareProduct),
            Line("conv", &PortableBackend::ListVariants, &PortableBackend::PrepareProduct),
            Line("softmax", &PortableBackend::ListVariants, &PortableBackend::PrepareRows),
            Line("norm", &PortableBackend::ListVariants, &PortableBackend::PrepareRows),
            Line("attention", &PortableBackend::ListVariants, &PortableBackend::PrepareAttention),
            Line("scatter_add", &PortableBackend::ListVariants, &PortableBackend::PrepareScatter)};
  }

  Listing ListVariants(const Problem& problem, const Query& query) const {
    if (const std::string reason = WhyNotPortable(problem); !reason.empty()) {
      Listing listing;
      listing.unsupported.push_back({"*", reason});
      return listing;
    }
    const std::string isa(NameOf(static_cast<Isa>(portable::IsaInUse({.isa_cap = IsaCap()}))));
    return AtEachThreadCount(query, {.name = isa,
                                     .settings = {{"isa", isa}},
                                     .arithmetic = PlainArithmetic(problem.dtype),
                                     .is_default = true,
                                     .declared_repeatable = true,
                                     .same_bits = "portable"});
  }

  std::unique_ptr<Runner> PrepareProduct(const Problem& problem, const Variant& variant) const {
    if (std::holds_alternative<Gemm>(problem.op)) {
      return std::make_unique<PortableRunner<portable::Gemm, portable::Multiply>>(
          PortableGemm(problem), ThreadsOf(variant));
    }
    return std::make_unique<PortableRunner<portable::Convolution, portable::Convolve>>(
        PortableConvolution(problem), ThreadsOf(variant));
  }

  std::unique_ptr<Runner> PrepareRows(const Problem& problem, const Variant& variant) const {
    return WithRowCall(problem, [&]<typename Call>(const Call& call) -> std::unique_ptr<Runner> {
      return std::make_unique<PortableRunner<Call, portable::Normalize>>(call, ThreadsOf(variant));
    });
  }

  std::unique_ptr<Runner> PrepareAttention(const Problem& problem, const Variant& variant) const {
    return std::make_unique<AttentionRunner>(problem, ThreadsOf(variant));
  }

  std::unique_ptr<Runner> PrepareScatter(const Problem& problem, const Variant& variant) const {
    return std::make_unique<PortableRunner<portable::Scatter, portable::ScatterAdd>>(
        PortableScatter(problem), ThreadsOf(variant));
  }
};

}  // namespace

std::unique_ptr<Backend> MakePortableBackend(const BackendOptions& options) {
  return std::make_unique<PortableBackend>(options);
}

}  // namespace drift
