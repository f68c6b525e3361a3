#include <fmt/format.h>

#include <numbers>

#include "reference/ops/rows/row_operation.h"
#include "reference/ops/softmax/softmax_limit.h"
#include "reference/tensor/files/tensor_file.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

using enum Softmax::Kind;

// Its exponential overflows or vanishes even in f64, and as a power of two it scales exactly.
constexpr double kProbeLogit = 1024;

void RequireLogits(const Tensor& x, const std::string& file) {
  std::vector<double> row(x.layout().Columns());
  for (int64_t first = 0; first < x.layout().Elements(); first += std::ssize(row)) {
    x.Read(first, row);
    const auto bad = std::ranges::find_if(row, [](double value) { return !(value < HUGE_VAL); });
    if (bad != row.end()) {
      throw UsageError(
          fmt::format("{}: element {} of x is {}; a logit is finite, or -inf to mask it", file,
                      x.layout().PositionText(first + (bad - row.begin())), *bad));
    }
    if (std::isinf(std::ranges::max(row))) {
      throw UsageError(fmt::format("{}: row {} of x is all -inf, and has no softmax", file,
                                   first / std::ssize(row)));
    }
  }
}

std::vector<SuiteEntry> SoftmaxEntries(Softmax::Kind kind, Suite suite) {
  using enum DType;
  using enum InputKind;
  if (suite == Suite::kDefault) {
    if (kind == kSoftmax) return {{"8x128256"}, {"64x1001", kBf16, kLogits}};
    if (kind == kLog) return {{"64x1001", kF32, kMasked}, {"64x1001", kF32, kLogits}};
    return {{"64x1001", kBf16, kMasked}};
  }
  if (suite == Suite::kFingerprint && kind == kSoftmax) return {{"16x1001", kF32, kNormal}};
  if (suite == Suite::kVary && kind == kSoftmax) return {{"4x500"}};
  if (suite != Suite::kSelftest) return {};
  return {{"1x1", kF32, kNormal, {}, "ragged shapes"},
          {"2x1031", kF32, kLogits, {}, "large logits"},
          {"19x75", kF32, kMasked, {}, "masks"},
          {"10x37", kF16, kLogits, {}, "large logits"},
          {"10x37", kBf16, kUniform, {}, "types"}};
}

class SoftmaxOperation : public RowOperation {
 public:
  SoftmaxOperation(std::string_view name, Softmax::Kind kind)
      : RowOperation(
            name, kind == kGradient ? std::vector<Part>{{"x"}, {"dy"}} : std::vector<Part>{{"x"}},
            {{kind == kGradient ? "dx" : "y"}}),
        kind_(kind) {}

  std::string_view family() const override { return "softmax"; }
  bool HasInput(InputKind input) const override {
    using enum InputKind;
    return input == kUniform || input == kNormal || input == kLogits || input == kMasked ||
           input == kFile;
  }

  Problem::Op Read(const Request& request) const override {
    const RowShape shape = ReadShape(request.shape, request);
    return Softmax{kind_, shape.rows, shape.width};
  }

  std::vector<SuiteEntry> Entries(Suite suite) const override {
    return SoftmaxEntries(kind_, suite);
  }

  // An exponential counts as one.
  double Flops(const Problem& problem) const override {
    const RowShape shape = ShapeOf(problem);
    return (kind_ == kGradient ? 9 : 5) * static_cast<double>(shape.rows * shape.width);
  }

  LoadedInputs Load(const Problem& problem, const TensorFiles& files) const override {
    if (problem.input != InputKind::kFile) return RowOperation::Load(problem, files);
    LoadedInputs inputs{AllocateInputs(problem), ""};
    Tensor& x = inputs.tensors[Softmax::kX];
    inputs.rounded["x"] = TensorFile(files.at("x")).ReadInto(x, TensorFile::NonFinite::kKeep);
    RequireLogits(x, files.at("x"));
    if (kind_ == kGradient)
      inputs.rounded["dy"] = TensorFile(files.at("dy")).ReadInto(inputs.tensors[Softmax::kDy]);
    inputs.digest = InputDigest(inputs.tensors);
    return inputs;
  }

  // Each row has one huge logit, of either sign, and the rest is masked. Not even log(1) need be
  // exact, so a logarithm gets two of them, and only where a 16-bit output absorbs its error.
  ProbeSeries ExactProbes(const Problem& problem, int precision) const override {
    const ProbePlaces places(ShapeOf(problem));
    if (kind_ == kLog &&
        (SizeOf(problem.out_dtype) > 2 || places.shape.width < 2 || precision < kF32.precision))
      return {problem};
    const auto make = [=, this](int64_t index) {
      Probe probe{AllocateInputs(problem), std::move(AllocateOutputs(problem)[0])};
      const auto fill = [&](Tensor& tensor, double even_peak, double odd_peak, double rest) {
        tensor.Fill([&](int64_t row, int64_t column, std::span<double> values) {
          const int64_t place = places.ColumnOf(index, row);
          const int64_t twin = kind_ == kLog ? places.Opposite(place) : place;
          const double peak = (index + row) % 2 == 0 ? even_peak : odd_peak;
          for (double& value : values) {
            value = column == place || column == twin ? peak : rest;
            ++column;
          }
        });
      };
      fill(probe.inputs[Softmax::kX], kProbeLogit, -kProbeLogit, -HUGE_VAL);
      if (kind_ == kGradient) fill(probe.inputs[Softmax::kDy], 2, -3, 1);
      const double answer = kind_ == kSoftmax ? 1 : kind_ == kLog ? -std::numbers::ln2 : 0;
      fill(probe.expected, answer, answer, kind_ == kLog ? -HUGE_VAL : 0);
      return probe;
    };
    return {problem, places.count, places.Coverage(), make, {}, precision};
  }

 private:
  RowShape ShapeOf(const Problem& problem) const override {
    const auto& softmax = std::get<Softmax>(problem.op);
    return {softmax.rows, softmax.width};
  }
  Problem WithRows(Problem problem, int64_t rows) const override {
    std::get<Softmax>(problem.op).rows = rows;
    return problem;
  }
  void Compute(const Problem& problem, const Fp64Call& call) const override {
    ComputeInFp64(std::get<Softmax>(problem.op), call);
  }
  void Enclose(const Problem& problem, std::span<const Tensor> inputs, size_t /*output*/,
               const Rounding& rounding, SumLoss sums, const IntervalSink& sink) const override {
    EncloseSoftmax(std::get<Softmax>(problem.op), inputs, rounding, sums, sink);
  }

  Softmax::Kind kind_;
};

}  // namespace

std::vector<Softmax> Softmax::Kinds() { return {{kSoftmax}, {kLog}, {kGradient}}; }

const Operation& OperationFor(const Softmax& softmax) {
  static const std::array operations{SoftmaxOperation("softmax", kSoftmax),
                                     SoftmaxOperation("log_softmax", kLog),
                                     SoftmaxOperation("softmax_grad", kGradient)};
  return operations[static_cast<size_t>(softmax.kind)];
}

}  // namespace drift
