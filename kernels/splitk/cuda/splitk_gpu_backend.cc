#include "kernels/splitk/cuda/splitk_gpu_backend.h"

#include <map>

#include "kernels/cuda/kernel_backend.h"
#include "kernels/portable/cuda/job.h"
#include "kernels/portable/portable_problem.h"
#include "kernels/splitk/cuda/launch.h"
#include "kernels/splitk/cuda/scatter.h"
#include "kernels/splitk/splitk_variants.h"

namespace drift {
namespace {

namespace gpu = portable::cuda;
using portable::Type;

const std::string& Setting(const Variant& variant, const char* key) {
  return std::get<std::string>(variant.settings.at(key));
}

int64_t PartsOf(const Variant& variant) { return std::get<int64_t>(variant.settings.at("splitk")); }

// The type in which the parts' sums wait to be merged.
Type SumsTypeOf(const Problem& problem, const Variant& variant) {
  return Setting(variant, "reduce") == "output" ? PortableType(problem.out_dtype).value()
                                                : Type::kF32;
}

splitk::Method MethodOf(const Variant& variant) {
  using enum splitk::Method;
  const std::map<std::string, splitk::Method> methods{{"sequential", kSequential},
                                                      {"compensated", kCompensated},
                                                      {"tree", kTree},
                                                      {"atomic", kAtomic},
                                                      {"exact", kExact}};
  return methods.at(Setting(variant, "method"));
}

splitk::Numbers NumbersOf(const Problem& problem) {
  const Sum& sum = std::get<Sum>(problem.op);
  return {nullptr, PortableType(problem.dtype).value_or(Type::kF32), problem.dtype == DType::kF64,
          sum.rows, sum.n};
}

splitk::Scattering ScatteringOf(const Problem& problem, const Variant& variant) {
  const Scatter& scatter = std::get<Scatter>(problem.op);
  const Type output = PortableType(problem.out_dtype).value();
  return {scatter.n,
          scatter.width,
          scatter.into,
          PortableType(problem.dtype).value(),
          output,
          variant.arithmetic.accumulator == kF32 ? Type::kF32 : output,
          Setting(variant, "method") == "atomic"};
}

size_t WorkspaceBytes(const Problem& problem, const Variant& variant) {
  if (std::holds_alternative<Scatter>(problem.op))
    return ScatterWorkspaceBytes(ScatteringOf(problem, variant));
  if (std::holds_alternative<Sum>(problem.op))
    return SumWorkspaceBytes(MethodOf(variant), NumbersOf(problem));
  const Gemm& gemm = std::get<Gemm>(problem.op);
  const int64_t copies = Setting(variant, "reduce") == "atomic" ? 1 : PartsOf(variant);
  return copies * gemm.batch * gemm.m * gemm.n * SizeOf(SumsTypeOf(problem, variant));
}

class GemmRunner : public Runner {
 public:
  GemmRunner(CudaDevice& device, const Problem& problem, const Variant& variant)
      : device_(device),
        gemm_(PortableGemm(problem)),
        tile_(TileOf(variant)),
        slices_{PartsOf(variant), SplitLength(gemm_.k, PartsOf(variant))},
        atomic_(Setting(variant, "reduce") == "atomic"),
        sums_type_(SumsTypeOf(problem, variant)),
        sums_bytes_(WorkspaceBytes(problem, variant)),
        sums_(device.AllocateWorkspace(sums_bytes_)) {}

  void Run(const Operands& operands) override {
    Bind(operands, gemm_);
    const auto job = gpu::JobOf(gemm_);
    gpu::Launch launch{job.shape, tile_, slices_, device_.stream()};
    gpu::Output sums = gpu::PartialSums(job.shape, sums_.get(), sums_type_);
    if (atomic_) {
      sums.slice_stride = 0;
      device_.Fill(sums_.get(), std::byte{0}, sums_bytes_);
      Check(splitk::LaunchAtomicProduct(launch, job.a, job.b, sums), "cudaLaunchKernel");
      launch.slices.count = 1;  // All that is left is to scale and round.
    } else {
      Check(gpu::LaunchProduct(launch, job.a, job.b, sums), "cudaLaunchKernel");
    }
    Check(splitk::LaunchOrderedMerge(launch, sums.data, sums_type_, job.output),
          "cudaLaunchKernel");
  }

 private:
  CudaDevice& device_;
  portable::Gemm gemm_;
  gpu::Tile tile_;
  gpu::Slices slices_;
  bool atomic_;
  Type sums_type_;
  size_t sums_bytes_;
  Buffer sums_;
};

class SumRunner : public Runner {
 public:
  SumRunner(CudaDevice& device, const Problem& problem, const Variant& variant)
      : method_(MethodOf(variant)),
        numbers_(NumbersOf(problem)),
        output_{.type = PortableType(problem.out_dtype).value_or(Type::kF32)},
        stream_(device.stream()),
        workspace_(WorkspaceIfAny(device, WorkspaceBytes(problem, variant))) {}

  void Run(const Operands& operands) override {
    numbers_.data = operands.inputs[0];
    output_.data = operands.outputs[0];
    Check(LaunchSum(method_, numbers_, output_, workspace_.get(), stream_), "queueing the sum");
  }

 private:
  splitk::Method method_;
  splitk::Numbers numbers_;
  gpu::Output output_;
  cudaStream_t stream_;
  Buffer workspace_;
};

class ScatterRunner : public Runner {
 public:
  ScatterRunner(CudaDevice& device, const Problem& problem, const Variant& variant)
      : call_(ScatteringOf(problem, variant)),
        stream_(device.stream()),
        workspace_(WorkspaceIfAny(device, ScatterWorkspaceBytes(call_))) {}

  void Run(const Operands& operands) override {
    call_.x = operands.inputs[Scatter::kX];
    call_.index = reinterpret_cast<const int32_t*>(operands.inputs[Scatter::kIndex]);
    call_.y = operands.outputs[0];
    Check(LaunchScatter(call_, workspace_.get(), stream_), "queueing the scatter-add");
  }

 private:
  splitk::Scattering call_;
  cudaStream_t stream_;
  Buffer workspace_;
};

class SplitkGpuBackend : public KernelBackend {
 public:
  using KernelBackend::KernelBackend;

  std::string_view name() const override { return "splitk"; }
  bool is_teaching() const override { return true; }
  std::vector<Implementation> Table() const override {
    return {Line("gemm", &SplitkGpuBackend::ListSplits, &SplitkGpuBackend::PrepareSplit),
            Line("sum", &SplitkGpuBackend::ListSplits, &SplitkGpuBackend::PrepareSplit),
            Line("scatter_add", &SplitkGpuBackend::ListSplits, &SplitkGpuBackend::PrepareSplit)};
  }

  Listing ListSplits(const Problem& problem, const Query& query) const {
    if (std::holds_alternative<Sum>(problem.op) && !FitsOneGrid(NumbersOf(problem)))
      return {{}, {{"*", "its rows need more blocks than a grid has"}}, {}};
    if (std::holds_alternative<Scatter>(problem.op) && problem.dtype == DType::kF64)
      return {{}, {{"*", "on a GPU it has f32, f16 and bf16 only"}}, {}};
    Listing listing = ListSplitk(problem, query);
    for (Variant& variant : listing.variants) {
      // The PTX manual says so of atom.add.f32 on global memory.
      variant.arithmetic.flushes_subnormals =
          variant.name.ends_with("atomic") && problem.dtype != DType::kF64;
      variant.name += "/cuda";
      variant.workspace_bytes = static_cast<int64_t>(WorkspaceBytes(problem, variant));
      if (std::holds_alternative<Gemm>(problem.op)) {
        const gpu::Shape shape = gpu::JobOf(PortableGemm(problem)).shape;
        variant.settings["tile"] = TileName(ChooseTile(shape, PartsOf(variant), multiprocessors_));
      }
    }
    return listing;
  }

  std::unique_ptr<Runner> PrepareSplit(const Problem& problem, const Variant& variant) const {
    if (std::holds_alternative<Sum>(problem.op))
      return std::make_unique<SumRunner>(device(), problem, variant);
    if (std::holds_alternative<Scatter>(problem.op))
      return std::make_unique<ScatterRunner>(device(), problem, variant);
    return std::make_unique<GemmRunner>(device(), problem, variant);
  }

 private:
  int multiprocessors_ = gpu::Multiprocessors();
};

}  // namespace

std::unique_ptr<Backend> MakeSplitkGpuBackend(std::shared_ptr<CudaDevice> device) {
  return std::make_unique<SplitkGpuBackend>(std::move(device));
}

}  // namespace drift
