#include <fmt/format.h>
#include <fmt/ranges.h>

#include "reference/ops/attention/attention_diagnosis.h"
#include "reference/ops/attention/attention_limit.h"
#include "reference/ops/attention/attention_probes.h"
#include "reference/ops/attention/attention_recuts.h"
#include "reference/ops/attention/attention_request.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

// All are as long as the first, which a sweep copies to the other positions.
Problem WithBatch(Problem problem, int64_t batch) {
  auto& attention = std::get<Attention>(problem.op);
  attention.batch = batch;
  for (std::vector<int64_t>* lengths : {&attention.lengths, &attention.query_lengths}) {
    if (!lengths->empty()) *lengths = std::vector(batch, lengths->front());
  }
  return problem;
}

std::vector<SuiteEntry> AttentionEntries(bool gradient, Suite suite) {
  using enum DType;
  using enum InputKind;
  if (suite == Suite::kDefault) {
    if (gradient) return {{"b1_h2_hkv1_sq256_sk256_d64_causal", kBf16}};
    return {{"b1_h2_hkv1_sq256_sk256_d64_causal"},         // A prefill,
            {"b1_h8_hkv2_sq1_sk2048_d64_causal", kBf16}};  // and one token from the cache.
  }
  if (suite == Suite::kFingerprint && !gradient)
    return {{"b1_h2_hkv1_sq96_sk96_d64_causal", kF32, kNormal}};
  if (suite == Suite::kVary && !gradient) return {{"b1_h2_hkv1_sq8_sk512_d32_causal"}};
  if (suite != Suite::kSelftest) return {};
  return {{"b1_h1_hkv1_sq1_sk1_d8", kF32, kNormal, {}, "ragged shapes"},
          {"b1_h4_hkv2_sq3_sk131_d24", kF16, kNormal, {}, "ragged shapes"},
          {"b1_h1_hkv1_sq5_sk67_d16", kF32, kLogits, {}, "large scores"},
          {"b1_h1_hkv1_sq5_sk67_d16", kBf16, kLogits, {}, "large scores"},
          {"b1_h1_hkv1_sq70_sk70_d16_causal_window33", kF16, kNormal, {}, "masks"},
          {"b2_h2_hkv1_sq19_sk37_d16_causal_scale0.3_len37-5", kBf16, kNormal, {}, "masks"}};
}

class AttentionOperation : public Operation {
 public:
  explicit AttentionOperation(bool gradient) : gradient_(gradient) {}

  std::string_view name() const override { return gradient_ ? "attention_grad" : "attention"; }
  std::string_view family() const override { return "attention"; }

  std::string_view ShapeForm() const override { return kAttentionShapeForm; }
  bool HasType(DType dtype) const override { return dtype != DType::kF64 && !IsFp8(dtype); }
  bool HasInput(InputKind input) const override {
    using enum InputKind;
    return input == kUniform || input == kNormal || input == kLogits || input == kFile;
  }
  std::vector<Flag> Flags() const override {
    using enum Flag::Kind;
    std::vector<Flag> flags{{"causal", kSwitch, "A query sees no later key"},
                            {"window", kInteger, "A query sees only keys less than N away"},
                            {"scale", kNumber, "Of the scores; default 1 / sqrt(d)"}};
    for (const std::string& input : InputNamesOf(gradient_)) flags.push_back({input, kTensor});
    return flags;
  }
  bool Recognises(const std::string& shape) const override { return LooksLikeAttention(shape); }
  Problem::Op Read(const Request& request) const override {
    return ReadAttentionRequest(gradient_, request);
  }
  void Validate(const Problem& problem) const override {
    ValidateAttention(Of(problem));
    if (problem.out_dtype == problem.dtype) return;
    throw UsageError(fmt::format("--out_dtype={} does not go with {}, whose outputs are {} too",
                                 NameOf(problem.out_dtype), name(), NameOf(problem.dtype)));
  }
  std::vector<SuiteEntry> Entries(Suite suite) const override {
    return AttentionEntries(gradient_, suite);
  }

  std::string ShapeName(const Problem& problem) const override {
    return AttentionShapeName(Of(problem));
  }
  Facts Describe(const Problem& problem) const override {
    const Attention& a = Of(problem);
    Facts facts{{"batch", a.batch},     {"heads", a.heads},   {"kv_heads", a.kv_heads},
                {"queries", a.queries}, {"keys", a.keys},     {"width", a.width},
                {"causal", a.causal},   {"window", a.window}, {"scale", a.scale},
                {"terms", a.keys}};
    if (!a.IsRagged()) return facts;
    std::vector<int64_t> keys;
    std::vector<int64_t> queries;
    for (int64_t sequence = 0; sequence < a.batch; ++sequence) {
      keys.push_back(a.KeysOf(sequence));
      queries.push_back(a.QueriesOf(sequence));
    }
    facts["lengths"] = fmt::format("{}", fmt::join(keys, "-"));
    facts["query_lengths"] = fmt::format("{}", fmt::join(queries, "-"));
    return facts;
  }
  double Flops(const Problem& problem) const override { return AttentionFlops(Of(problem)); }

  std::vector<Operand> Operands(const Problem& problem) const override {
    return Named(problem, InputNamesOf(gradient_), problem.dtype);
  }
  std::vector<Operand> Results(const Problem& problem) const override {
    using Names = std::vector<std::string>;
    return Named(problem, gradient_ ? Names{"dq", "dk", "dv"} : Names{"y"}, problem.out_dtype);
  }

  // Only v is uniform in [0, 1). Such a q and k would make all scores alike, and hide their errors.
  // With `logits`, the first column lifts or lowers all of a query's scores by thousands.
  void Generate(const Problem& problem, const std::string& operand, Tensor& tensor) const override {
    const bool is_uniform = problem.input == InputKind::kUniform;
    const bool lifts = problem.input == InputKind::kLogits && (operand == "q" || operand == "k");
    const bool spreads = lifts || (is_uniform && operand != "v");
    const bool is_key = operand == "k";
    const Distribution distribution(is_uniform ? InputKind::kUniform : InputKind::kNormal,
                                    tensor.dtype(), Role::kAddend);
    const Random random = Random(problem.seed).Of(operand);
    const int64_t heads = tensor.layout().shape[1];
    const int64_t length = tensor.layout().shape[2];
    tensor.Fill([&](int64_t row, int64_t column, std::span<double> values) {
      const Random line = random.At(row / length / heads).At(row / length % heads).At(row % length);
      for (double& value : values) {
        value = distribution.Draw(line, column);
        if (spreads) value = is_uniform ? 4 * value - 2 : 1.5 * value;
        if (lifts && column == 0) value = is_key ? 32 : 64 * line.Sign();
        ++column;
      }
    });
  }

  // The inputs in fp64, and for each output its value, scale, limits and their making.
  double ReferenceBytes(const Problem& problem) const override {
    return (8 * InputBytes(problem) + 64 * OutputBytes(problem)) /
           static_cast<double>(SizeOf(problem.dtype));
  }
  Reference ComputeReference(const Problem& problem, const Inputs& inputs, double /*max_flops*/,
                             size_t output) const override {
    return AttentionReference(problem, inputs, output);
  }
  Limit LimitOf(const Problem& problem, const Arithmetic& arithmetic, const Reference& reference,
                size_t /*output*/) const override {
    return reference.limit_of(reference, arithmetic, FormatOf(problem.out_dtype));
  }
  // Its error follows the size of its scores, which the reference does not tell.
  double OrdinaryError(const Problem& problem, const Inputs& inputs, size_t output,
                       const Reference& reference) const override {
    return OrdinaryAttentionError(problem, inputs, output, reference);
  }
  Diagnosis Diagnose(const Problem& problem, const Inputs& inputs, Answer& answer,
                     const Tensor& observed, size_t output) const override {
    return DiagnoseAttention(problem, inputs, answer, observed, output);
  }
  ProbeSeries ExactProbes(const Problem& problem, int precision) const override {
    return AttentionExactProbes(problem, precision);
  }
  ProbeSeries PrecisionProbes(const Problem& problem, int precision) const override {
    return AttentionPrecisionProbes(problem, precision);
  }

  std::optional<Anatomy> Dissect(const Problem& problem) const override {
    return Anatomy{
        .operands = std::vector(InputNamesOf(gradient_).size(), Anatomy::Axes{.batch = 0}),
        .output_batch_axis = 0,
        .usual_largest_batch = 8,
        .with_batch = std::bind_front(WithBatch, problem),
        .recuts = AttentionRecuts(problem)};
  }

 private:
  static const Attention& Of(const Problem& problem) { return std::get<Attention>(problem.op); }

  // Each is shaped like the input in its place.
  static std::vector<Operand> Named(const Problem& problem, const std::vector<std::string>& names,
                                    DType dtype) {
    std::vector<Operand> operands;
    operands.reserve(names.size());
    for (const std::string& name : names)
      operands.push_back(
          {name, dtype, Layout::RowMajor(ShapeOfInput(Of(problem), operands.size()))});
    return operands;
  }

  bool gradient_;
};

}  // namespace

std::vector<Attention> Attention::Kinds() { return {{.gradient = false}, {.gradient = true}}; }

const Operation& OperationFor(const Attention& attention) {
  static const std::array operations{AttentionOperation(false), AttentionOperation(true)};
  return operations[attention.gradient ? 1 : 0];
}

}  // namespace drift
