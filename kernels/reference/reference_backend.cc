#include "kernels/reference/reference_backend.h"

#include <numeric>

#include "kernels/cpu/blas_gemm.h"
#include "kernels/cpu/cpu_backend.h"
#include "reference/cpu/isa.h"
#include "reference/numbers/divide_up.h"
#include "reference/ops/attention/fp64_attention.h"
#include "reference/ops/conv/eigen_conv.h"
#include "reference/ops/rows/fp64_rows.h"

namespace drift {
namespace {

class ReferenceConvRunner : public Runner {
 public:
  ReferenceConvRunner(const Conv& conv, int threads) : conv_(conv), threads_(threads) {}

  void Run(const Operands& operands) override {
    ReferenceConv(conv_, reinterpret_cast<const double*>(operands.inputs[0]),
                  reinterpret_cast<const double*>(operands.inputs[1]),
                  reinterpret_cast<double*>(operands.outputs[0]), threads_);
  }

 private:
  Conv conv_;
  int threads_;
};

// Rows are split into blocks while there are fewer of them than threads.
class ReferenceSumRunner : public Runner {
 public:
  ReferenceSumRunner(const Sum& sum, int threads)
      : sum_(sum),
        threads_(threads),
        blocks_(DivideUp(int64_t{threads}, sum.rows)),
        block_sums_(sum.rows * blocks_) {}

  void Run(const Operands& operands) override {
#pragma omp parallel for num_threads(threads_)
    for (int64_t at = 0; at < sum_.rows * blocks_; ++at) {
      const double* row =
          reinterpret_cast<const double*>(operands.inputs[0]) + at / blocks_ * sum_.n;
      const int64_t block = at % blocks_;
      block_sums_[at] =
          std::reduce(row + sum_.n * block / blocks_, row + sum_.n * (block + 1) / blocks_);
    }
    for (int64_t row = 0; row < sum_.rows; ++row) {
      const auto first = block_sums_.begin() + row * blocks_;
      reinterpret_cast<double*>(operands.outputs[0])[row] = std::reduce(first, first + blocks_);
    }
  }

 private:
  Sum sum_;
  int threads_;
  int64_t blocks_;  // Of a row.
  std::vector<double> block_sums_;
};

class ReferenceScatterRunner : public Runner {
 public:
  ReferenceScatterRunner(const Scatter& scatter, int threads)
      : scatter_(scatter), threads_(threads) {}

  // Each thread has rows of y of its own, and reads all the indices.
  void Run(const Operands& operands) override {
    const auto* x = reinterpret_cast<const double*>(operands.inputs[Scatter::kX]);
    const auto* index = reinterpret_cast<const int32_t*>(operands.inputs[Scatter::kIndex]);
    auto* y = reinterpret_cast<double*>(operands.outputs[0]);
    const int64_t width = scatter_.width;
#pragma omp parallel for num_threads(threads_)
    for (int64_t part = 0; part < threads_; ++part) {
      const int64_t first = scatter_.into * part / threads_;
      const int64_t end = scatter_.into * (part + 1) / threads_;
      std::fill(y + first * width, y + end * width, 0.0);
      for (int64_t i = 0; i < scatter_.n; ++i) {
        if (index[i] < first || index[i] >= end) continue;
        for (int64_t j = 0; j < width; ++j) y[index[i] * width + j] += x[i * width + j];
      }
    }
  }

 private:
  Scatter scatter_;
  int threads_;
};

template <typename Op>
class ReferenceRowRunner : public Runner {
 public:
  ReferenceRowRunner(const Op& op, int threads) : op_(op), threads_(threads) {}

  void Run(const Operands& operands) override {
    inputs_.clear();
    outputs_.clear();
    for (const std::byte* input : operands.inputs)
      inputs_.push_back(reinterpret_cast<const double*>(input));
    for (std::byte* output : operands.outputs)
      outputs_.push_back(reinterpret_cast<double*>(output));
    ComputeInFp64(op_, {inputs_.data(), outputs_.data(), threads_});
  }

 private:
  Op op_;
  int threads_;
  std::vector<const double*> inputs_;
  std::vector<double*> outputs_;
};

class ReferenceBackend : public CpuBackend {
 public:
  using CpuBackend::CpuBackend;

  std::string_view name() const override { return "reference"; }
  bool is_reference() const override { return true; }
  std::vector<Implementation> Table() const override {
    return {
        Line("gemm", &ReferenceBackend::ListFp64, &ReferenceBackend::PrepareProduct),
        Line("conv", &ReferenceBackend::ListFp64,
             &ReferenceBackend::Make<ReferenceConvRunner, Conv>),
        Line("sum", &ReferenceBackend::ListFp64, &ReferenceBackend::Make<ReferenceSumRunner, Sum>),
        Line("scatter_add", &ReferenceBackend::ListFp64,
             &ReferenceBackend::Make<ReferenceScatterRunner, Scatter>),
        Line("softmax", &ReferenceBackend::ListFp64,
             &ReferenceBackend::Make<ReferenceRowRunner<Softmax>, Softmax>),
        Line("attention", &ReferenceBackend::ListFp64,
             &ReferenceBackend::Make<ReferenceRowRunner<Attention>, Attention>),
        Line("norm", &ReferenceBackend::ListFp64,
             &ReferenceBackend::Make<ReferenceRowRunner<Norm>, Norm>)};
  }
  Facts Libraries() const override { return {{"eigen", std::string(EigenVersion())}}; }

  Listing ListFp64(const Problem& /*problem*/, const Query& query) const {
    return AtEachThreadCount(query, {.name = "fp64",
                                     .settings = {{"isa", std::string(NameOf(ActiveIsa()))}},
                                     .arithmetic = PlainArithmetic(DType::kF64),
                                     .workspace_bytes = 0});
  }

  std::unique_ptr<Runner> PrepareProduct(const Problem& problem, const Variant& variant) const {
    return MakeBlasRunner(problem, {nullptr, ReferenceGemm}, ThreadsOf(variant));
  }

  template <typename Made, typename Op>
  std::unique_ptr<Runner> Make(const Problem& problem, const Variant& variant) const {
    return std::make_unique<Made>(std::get<Op>(problem.op), ThreadsOf(variant));
  }
};

}  // namespace

std::unique_ptr<Backend> MakeReferenceBackend(const BackendOptions& options) {
  return std::make_unique<ReferenceBackend>(options);
}

}  // namespace drift
