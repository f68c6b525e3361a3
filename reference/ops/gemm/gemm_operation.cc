#include <fmt/format.h>

#include <climits>

#include "reference/error/diagnosis.h"
#include "reference/error/metrics.h"
#include "reference/operation.h"
#include "reference/ops/gemm/gemm_anatomy.h"
#include "reference/ops/gemm/gemm_name.h"
#include "reference/ops/gemm/gemm_probes.h"
#include "reference/ops/gemm/gemm_reference.h"
#include "reference/ops/gemm/gemm_request.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

void ValidateLeading(std::string_view name, const Gemm::Stored& matrix) {
  if (matrix.leading >= matrix.columns && matrix.leading <= INT_MAX) return;
  throw UsageError(fmt::format("{} is {}, but must be from {} (the length of a stored row) to {}",
                               name, matrix.leading, matrix.columns, INT_MAX));
}

std::vector<SuiteEntry> GemmEntries(Suite suite) {
  using enum DType;
  constexpr InputKind kNormal = InputKind::kNormal;
  if (suite == Suite::kDefault) {
    return {{"1024x1024x1024"},              // A square.
            {"500x333x1001"},                // No tile divides it.
            {"32x32x32768"},                 // Deep: libraries split K.
            {"64x64x8192", kF16},            // Partial sums may be f16.
            {"1x4096x4096_nt", kBf16},       // One token through a linear layer.
            {"256x256x512", kF32, kNormal},  // Sums cancel.
            {"4096x4096x4096"}};             // Fills a GPU.
  }
  if (suite == Suite::kFingerprint) {
    return {{"512x512x1024", kF32, kNormal}, {"250x133x1001", kF32, kNormal},
            {"32x32x16384", kF32, kNormal},  {"120x100x300", kF64, kNormal},
            {"64x64x8192", kF16, kNormal},   {"8x1024x2048_nt", kBf16, kNormal}};
  }
  if (suite == Suite::kVary) return {{"64x1024x1024"}, {"16x1024x2048_nt", kBf16}};
  std::vector<SuiteEntry> entries;
  AddChecks(entries, "exact inputs", {"48x32x1024"});
  AddChecks(entries, "ragged shapes", {"1x1x1", "37x19x531"});
  AddChecks(entries, "layouts",
            {"24x16x56_nt_b2", "24x16x56_tn_alpha0.5_beta2", "24x16x56_tt_lda28_ldb60_ldc20_bias"});
  for (const DType dtype : kAllDTypes) {
    if (dtype != kF32) AddChecks(entries, "types", {"32x48x528_nt"}, dtype);
  }
  AddChecks(entries, "types", {"32x48x64"}, kF16, kF32);
  return entries;
}

class GemmOperation : public SumOfProductsOperation {
 public:
  std::string_view name() const override { return "gemm"; }

  bool HasType(DType /*dtype*/) const override { return true; }
  std::string_view ShapeForm() const override { return "MxNxK"; }
  std::vector<Flag> Flags() const override {
    using enum Flag::Kind;
    return {
        {"alpha", kNumber, "C = alpha A B + beta C + bias; default 1"},
        {"beta", kNumber, "Default 0, or 1 with --c"},
        {"bias", kSwitch, "Add one value per column"},
        {"batch", kInteger,
         "Products in one call, as in bmm; default 1. --vary=batch varies M instead"},
        {"trans_a", kSwitch, "Store A transposed"},
        {"trans_b", kSwitch, "Store B transposed; the default for fp8"},
        {"lda", kInteger, "Elements from one stored row of A to the next"},
        {"ldb", kInteger, "Likewise for B"},
        {"ldc", kInteger, "Likewise for C"},
        {"a", kTensor, "A, [batch by] M by K: FILE.npy, FILE.npz:NAME or FILE.safetensors:NAME"},
        {"b", kTensor, "B, K by N or batch by K by N"},
        {"c", kOtherTensor, "C, M by N or batch by M by N"},
        {"bias", kOtherTensor, "The bias, N values", "bias_file"},
        {"transpose_a", kFileSwitch, "The file of A is K by M"},
        {"transpose_b", kFileSwitch, "The file of B is N by K, as [out, in] weights are"}};
  }
  bool Recognises(const std::string& shape) const override {
    return std::isdigit(shape[0]) != 0 && shape.find_first_of("xX") != std::string::npos;
  }
  Problem::Op Read(const Request& request) const override { return ReadGemmRequest(request); }

  void Validate(const Problem& problem) const override {
    const Gemm& gemm = std::get<Gemm>(problem.op);
    // The BLAS interfaces take 32-bit sizes.
    for (const auto& [name, size] : {std::pair{"M", gemm.m}, std::pair{"N", gemm.n},
                                     std::pair{"K", gemm.k}, std::pair{"the batch", gemm.batch}}) {
      if (size < 1 || size > INT_MAX) {
        throw UsageError(fmt::format("{} is {}, but must be from 1 to {}", name, size, INT_MAX));
      }
    }
    ValidateLeading("lda", gemm.A());
    ValidateLeading("ldb", gemm.B());
    ValidateLeading("ldc", gemm.C());
    if (!std::isfinite(gemm.alpha) || !std::isfinite(gemm.beta)) {
      throw UsageError("alpha and beta must be finite (in f32, unless the problem is f64)");
    }
    if (gemm.alpha == 0) {
      throw UsageError("alpha is 0, so libraries would skip the product that is to be measured");
    }
  }

  std::vector<SuiteEntry> Entries(Suite suite) const override { return GemmEntries(suite); }

  std::string ShapeName(const Problem& problem) const override {
    return GemmShapeName(std::get<Gemm>(problem.op), problem.dtype);
  }

  Facts Describe(const Problem& problem) const override {
    const Gemm& gemm = std::get<Gemm>(problem.op);
    return {{"m", gemm.m},
            {"n", gemm.n},
            {"k", gemm.k},
            {"terms", gemm.k},
            {"batch", gemm.batch},
            {"trans_a", gemm.trans_a},
            {"trans_b", gemm.trans_b},
            {"lda", gemm.A().leading},
            {"ldb", gemm.B().leading},
            {"ldc", gemm.C().leading},
            {"alpha", gemm.alpha},
            {"beta", gemm.beta},
            {"bias", gemm.bias}};
  }

  double Flops(const Problem& problem) const override {
    const Gemm& gemm = std::get<Gemm>(problem.op);
    return 2 * static_cast<double>(gemm.batch * gemm.k) * static_cast<double>(gemm.m * gemm.n);
  }

  std::vector<Operand> Operands(const Problem& problem) const override {
    const Gemm& gemm = std::get<Gemm>(problem.op);
    std::vector<Operand> operands{{"a", problem.dtype, gemm.LayoutOf(gemm.A())},
                                  {"b", problem.dtype, gemm.LayoutOf(gemm.B())}};
    if (gemm.bias) operands.push_back({"bias", problem.out_dtype, Layout::RowMajor({gemm.n})});
    if (gemm.beta != 0) operands.push_back({"c", problem.out_dtype, OutputLayout(problem), true});
    return operands;
  }

  std::vector<Operand> Results(const Problem& problem) const override {
    const Gemm& gemm = std::get<Gemm>(problem.op);
    return {{"c", problem.out_dtype, gemm.LayoutOf(gemm.C())}};
  }

  // A line is a row of A or C, a column of B, or the bias.
  void Generate(const Problem& problem, const std::string& operand, Tensor& tensor) const override {
    const Gemm& gemm = std::get<Gemm>(problem.op);
    const Random random = Random(problem.seed).Of(operand);
    const Role role = operand == "a"   ? Role::kLeftFactor
                      : operand == "b" ? Role::kRightFactor
                                       : Role::kAddend;
    const Distribution distribution(problem.input, tensor.dtype(), role);
    tensor.Fill([&](int64_t row, int64_t column, std::span<double> values) {
      if (role == Role::kRightFactor) {
        const Random matrix = random.At(row / gemm.k);
        const int64_t k = row % gemm.k;
        for (double& value : values) value = distribution.Draw(matrix.At(column++), k);
      } else {
        const Random line = random.At(row / gemm.m).At(row % gemm.m);
        for (double& value : values) value = distribution.Draw(line, column++);
      }
    });
  }

  Reference ComputeReference(const Problem& problem, const Inputs& inputs, double max_flops,
                             size_t /*output*/) const override {
    return GemmReference(problem, inputs, max_flops);
  }

  Diagnosis Diagnose(const Problem& problem, const Inputs& inputs, Answer& answer,
                     const Tensor& observed, size_t /*output*/) const override {
    Diagnosis diagnosis = DiagnoseSums(problem, inputs, answer, observed);
    const Gemm& gemm = std::get<Gemm>(problem.op);
    // The shapes cannot show that square weights were read the wrong way round.
    if (diagnosis.kind == Diagnosis::Kind::kBug && problem.input == InputKind::kFile &&
        gemm.n == gemm.k && gemm.n > 1 &&
        MeasureErrors(observed, answer.reference()).l2_relative > 0.1) {
      diagnosis.explanation += ". B is square, so check --transpose_b";
    }
    return diagnosis;
  }

  std::vector<double> Terms(const Problem& problem, const Inputs& inputs,
                            int64_t index) const override {
    return GemmTerms(std::get<Gemm>(problem.op), inputs, index);
  }

  Projection Project(const Problem& problem, const Inputs& inputs) const override {
    return ProjectGemm(std::get<Gemm>(problem.op), inputs);
  }

  ProbeSeries ExactProbes(const Problem& problem, int precision) const override {
    return GemmExactProbes(problem, precision);
  }

  ProbeSeries PrecisionProbes(const Problem& problem, int precision) const override {
    return GemmPrecisionProbes(problem, precision);
  }

  std::optional<Anatomy> Dissect(const Problem& problem) const override {
    return GemmAnatomy(problem);
  }
};

}  // namespace

const Operation& OperationFor(const Gemm& /*gemm*/) {
  static const GemmOperation operation;
  return operation;
}

}  // namespace drift
