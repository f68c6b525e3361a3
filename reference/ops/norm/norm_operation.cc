#include <fmt/format.h>

#include <charconv>

#include "reference/ops/norm/norm_limit.h"
#include "reference/ops/norm/norm_probes.h"
#include "reference/ops/norm/norm_scale.h"
#include "reference/ops/rows/row_operation.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

using enum Norm::Kind;

// It must keep a row of zeros finite, also where subnormals are flushed.
double RoundedEpsilon(double value) {
  if (!(value >= FLT_MIN && value <= FLT_MAX))
    throw UsageError(fmt::format("epsilon is {}, but must be a positive, normal f32", value));
  return static_cast<float>(value);
}

double EpsilonInShape(const std::string& shape, std::string_view suffix) {
  constexpr std::string_view kLabel = "_eps";
  const char* end = suffix.data() + suffix.size();
  if (double value = 0; suffix.starts_with(kLabel)) {
    const auto result = std::from_chars(suffix.data() + kLabel.size(), end, value);
    if (result.ec == std::errc() && result.ptr == end) return RoundedEpsilon(value);
  }
  throw UsageError(
      fmt::format("shape '{}': cannot read '{}'; after ROWSxWIDTH may come _epsX", shape, suffix));
}

std::vector<SuiteEntry> NormEntries(const Norm& norm, Suite suite) {
  using enum DType;
  using enum InputKind;
  const bool is_layer = norm.kind == kLayer;
  if (suite == Suite::kFingerprint && !norm.gradient) return {{"16x1001", kF32, kNormal}};
  if (suite == Suite::kDefault) {
    // The limit of a short row is tight enough to show a wrong epsilon.
    if (is_layer) return {{"256x75"}, {"256x75", kF32, kShifted}};
    if (norm.gradient) return {{"256x75"}};
    return {{"256x75"}, {"64x4096", kBf16}};
  }
  if (suite == Suite::kVary && !norm.gradient && !is_layer) return {{"4x1024"}};
  if (suite != Suite::kSelftest) return {};
  std::vector<SuiteEntry> entries{{"1x1", kF32, kNormal, {}, "ragged shapes"},
                                  {"2x1031", kF32, kNormal, {}, "ragged shapes"},
                                  {"19x37", kF32, kUniform, {}, "ragged shapes"},
                                  {"10x37_eps0.125", kF16, kUniform, {}, "types"},
                                  {"10x37_eps0.125", kBf16, kUniform, {}, "types"}};
  for (const DType dtype : {kF32, kF16, kBf16}) {
    if (is_layer || dtype == kF16)
      entries.push_back({"10x21", dtype, kShifted, {}, "a large mean"});
  }
  return entries;
}

std::vector<RowOperation::Part> InputsOf(const Norm& norm) {
  std::vector<RowOperation::Part> inputs{{"x"}, {"w", true}};
  if (norm.kind == kLayer)
    inputs.push_back({.name = "bias", .per_column = true, .unused = norm.gradient});
  if (norm.gradient) inputs.push_back({"dy"});
  return inputs;
}

std::vector<RowOperation::Part> OutputsOf(const Norm& norm) {
  if (!norm.gradient) return {{"y"}};
  if (norm.kind == kRms) return {{"dx"}, {"dw", true}};
  return {{"dx"}, {"dw", true}, {"dbias", true}};
}

class NormOperation : public RowOperation {
 public:
  NormOperation(std::string_view name, const Norm& form)
      : RowOperation(name, InputsOf(form), OutputsOf(form)), form_(form) {}

  const Norm& form() const { return form_; }

  std::string_view family() const override { return "norm"; }
  bool HasInput(InputKind input) const override {
    using enum InputKind;
    return input == kUniform || input == kNormal || input == kWide || input == kShifted ||
           input == kFile;
  }

  std::vector<Flag> Flags() const override {
    std::vector<Flag> flags = RowOperation::Flags();
    flags.push_back({"epsilon", Flag::Kind::kNumber, "Added to the variance; default 1e-5"});
    return flags;
  }

  Problem::Op Read(const Request& request) const override {
    const size_t suffix = request.shape.find('_');
    const RowShape shape = ReadShape(request.shape.substr(0, suffix), request);
    Norm norm{form_.kind, form_.gradient, shape.rows, shape.width};
    if (suffix != std::string::npos)
      norm.epsilon = EpsilonInShape(request.shape, std::string_view{request.shape}.substr(suffix));
    if (const std::optional<double> given = request.Given<double>("epsilon")) {
      const double epsilon = RoundedEpsilon(*given);
      if (suffix != std::string::npos && !request.from_suite && epsilon != norm.epsilon) {
        throw UsageError(
            fmt::format("--epsilon={} contradicts the shape '{}'", *given, request.shape));
      }
      norm.epsilon = epsilon;
    }
    return norm;
  }

  std::vector<SuiteEntry> Entries(Suite suite) const override { return NormEntries(form_, suite); }

  std::string ShapeName(const Problem& problem) const override {
    std::string name = RowOperation::ShapeName(problem);
    const double epsilon = std::get<Norm>(problem.op).epsilon;
    if (epsilon != Norm().epsilon) name += fmt::format("_eps{}", static_cast<float>(epsilon));
    std::erase(name, '+');  // It would upset filters.
    return name;
  }

  Facts Describe(const Problem& problem) const override {
    Facts facts = RowOperation::Describe(problem);
    facts["epsilon"] = std::get<Norm>(problem.op).epsilon;
    return facts;
  }

  double Flops(const Problem& problem) const override {
    const RowShape shape = ShapeOf(problem);
    const int each = (form_.kind == kLayer ? 7 : 4) + (form_.gradient ? 8 : 0);
    return each * static_cast<double>(shape.rows * shape.width);
  }

  ProbeSeries ExactProbes(const Problem& problem, int precision) const override {
    return NormProbes(problem, precision);
  }

  // Where a sum has both signs, --vary can make it cancel, and any change of order then shows.
  std::optional<Anatomy> Dissect(const Problem& problem) const override {
    std::optional<Anatomy> anatomy = RowOperation::Dissect(problem);
    if (!anatomy || (form_.kind == kRms && !form_.gradient)) return anatomy;
    anatomy->sum_length = ShapeOf(problem).width;
    anatomy->operands[Norm::kX].sum = 1;
    anatomy->operands[Norm::kW].sum = 0;
    if (form_.gradient) anatomy->operands.back().sum = 1;
    return anatomy;
  }

 private:
  RowShape ShapeOf(const Problem& problem) const override {
    const Norm& norm = std::get<Norm>(problem.op);
    return {norm.rows, norm.width};
  }
  Problem WithRows(Problem problem, int64_t rows) const override {
    std::get<Norm>(problem.op).rows = rows;
    return problem;
  }
  void Compute(const Problem& problem, const Fp64Call& call) const override {
    ComputeInFp64(std::get<Norm>(problem.op), call);
  }
  void Enclose(const Problem& problem, std::span<const Tensor> inputs, size_t output,
               const Rounding& rounding, SumLoss sums, const IntervalSink& sink) const override {
    EncloseNorm(std::get<Norm>(problem.op), inputs, output, rounding, sums, sink);
  }
  ScaleError ScaleErrorOf(const Problem& problem, const Inputs& inputs, const Reference& reference,
                          const Tensor& observed, DType steps) const override {
    if (form_.gradient) return {};
    return FitScale(std::get<Norm>(problem.op), inputs, reference, observed, steps);
  }

  Norm form_;  // Its kind, and whether it is a gradient.
};

std::span<const NormOperation> NormOperations() {
  static const std::array operations{
      NormOperation("layer_norm", {kLayer}),
      NormOperation("rms_norm", {kRms}),
      NormOperation("layer_norm_grad", {kLayer, true}),
      NormOperation("rms_norm_grad", {kRms, true}),
  };
  return operations;
}

}  // namespace

std::vector<Norm> Norm::Kinds() {
  std::vector<Norm> kinds;
  for (const NormOperation& operation : NormOperations()) kinds.push_back(operation.form());
  return kinds;
}

const Operation& OperationFor(const Norm& norm) {
  return NormOperations()[(norm.gradient ? 2 : 0) + static_cast<size_t>(norm.kind)];
}

}  // namespace drift
