#include <cctype>

#include "reference/operation.h"
#include "reference/ops/conv/conv_name.h"
#include "reference/ops/conv/conv_probes.h"
#include "reference/ops/conv/conv_reference.h"
#include "reference/ops/conv/conv_request.h"
#include "reference/ops/conv/conv_terms.h"

namespace drift {
namespace {

std::vector<SuiteEntry> ConvEntries(Suite suite) {
  using enum DType;
  constexpr InputKind kNormal = InputKind::kNormal;
  if (suite == Suite::kDefault) {
    return {{"n2_c3_h224_w224_k64_r7_s7_pad3_stride2"},         // ResNet's stem,
            {"n2_c64_h56_w56_k64_r3_s3_pad1"},                  // its first 3x3
            {"n2_c256_h56_w56_k64_r1_s1"},                      // and a 1x1.
            {"n2_c32_h28_w28_k96_r5_s5_pad2"},                  // GoogLeNet's 5x5: FFT can take it.
            {"n2_c192_h28_w28_k192_r3_s3_pad1_g192"},           // MobileNetV2, depthwise.
            {"n128_c256_h14_w14_k256_r3_s3_pad1_nhwc", kF16}};  // Fills a GPU.
  }
  if (suite == Suite::kFingerprint) {
    return {{"n2_c32_h24_w24_k64_r3_s3_pad1", kF32, kNormal},
            {"n1_c3_h96_w96_k64_r7_s7_pad3_stride2", kF32, kNormal},
            {"n2_c64_h14_w14_k64_r3_s3_pad1_nhwc", kF16, kNormal}};
  }
  if (suite == Suite::kVary) return {{"n4_c64_h14_w14_k64_r3_s3_pad1"}};
  std::vector<SuiteEntry> entries;
  AddChecks(entries, "exact inputs", {"n2_c16_h8_w8_k16_r3_s3_pad1"});
  AddChecks(entries, "ragged shapes",
            {"n3_c5_h11_w7_k7_r5_s5_pad2", "n1_c6_h13_w9_k4_r3_s2_pad1x0_stride2x1_dil1x2_g2"});
  AddChecks(entries, "layouts",
            {"n2_c8_h7_w9_k16_r3_s3_pad1_nhwc", "n2_c8_h7_w9_k8_r3_s3_g8_nhwc"});
  AddChecks(
      entries, "one and three dimensions",
      {"n2_c6_w19_k4_s3_pad2_stride2_dil2_g2", "n2_c3_d5_h4_w6_k4_t3_r2_s3_pad1x0x1_stride2x1x1"});
  for (const DType dtype : {kF64, kF16, kBf16})
    AddChecks(entries, "types", {"n2_c8_h6_w6_k16_r3_s3_pad1"}, dtype);
  return entries;
}

class ConvOperation : public SumOfProductsOperation {
 public:
  explicit ConvOperation(Conv::Pass pass) : pass_(pass) {}

  std::string_view name() const override {
    return std::array{"conv_fwd", "conv_dgrad", "conv_wgrad"}[static_cast<size_t>(pass_)];
  }
  std::string_view family() const override { return "conv"; }

  bool HasType(DType dtype) const override { return !IsFp8(dtype); }
  std::string_view ShapeForm() const override { return "n8_c64_h56_w56_k64_r3_s3_pad1"; }
  std::vector<Flag> Flags() const override {
    using enum Flag::Kind;
    return {{"nhwc", kSwitch, "Store the tensors channels-last"},
            {"x", kTensor, "The input, NCHW"},
            {"w", kTensor, "The filter, KCRS"},
            {"dy", kTensor, "The gradient of the output, NCHW"},
            {"a", kTensor},
            {"b", kTensor}};
  }
  bool Recognises(const std::string& shape) const override {
    return std::isalpha(shape[0]) != 0 &&
           std::ranges::none_of(AllOperations(), [&](const Operation* other) {
             return other->family() != family() && other->Recognises(shape);
           });
  }
  Problem::Op Read(const Request& request) const override {
    return ReadConvRequest(pass_, request);
  }

  void Validate(const Problem& problem) const override { ValidateConv(std::get<Conv>(problem.op)); }

  std::vector<SuiteEntry> Entries(Suite suite) const override { return ConvEntries(suite); }

  std::string ShapeName(const Problem& problem) const override {
    return ConvShapeName(std::get<Conv>(problem.op));
  }

  Facts Describe(const Problem& problem) const override {
    const Conv& conv = std::get<Conv>(problem.op);
    Facts facts{{"n", conv.n},
                {"c", conv.c},
                {"k", conv.k},
                {"groups", conv.groups},
                {"layout", LayoutName(conv)},
                {"terms", conv.Terms()}};
    for (const AxisNames& names : NamesOfAxes(conv)) {
      const Conv::Axis& axis = conv.*names.axis;
      const std::string input(1, names.input);
      facts[input] = axis.input;
      facts[std::string(1, names.filter)] = axis.filter;
      facts[std::string(1, names.output)] = axis.Output();
      facts["pad_" + input] = axis.pad;
      facts["stride_" + input] = axis.stride;
      facts["dilation_" + input] = axis.dilation;
    }
    return facts;
  }

  double Flops(const Problem& problem) const override {
    const Conv& conv = std::get<Conv>(problem.op);
    return 2 * static_cast<double>(conv.LayoutOf(Conv::Part::kW).Elements()) *
           static_cast<double>(conv.n * conv.OutputPixels());
  }

  std::vector<Operand> Operands(const Problem& problem) const override {
    const Conv& conv = std::get<Conv>(problem.op);
    std::vector<Operand> operands;
    for (const Conv::Part part : conv.Inputs())
      operands.push_back({OperandName(part), problem.dtype, conv.LayoutOf(part)});
    return operands;
  }

  std::vector<Operand> Results(const Problem& problem) const override {
    const Conv& conv = std::get<Conv>(problem.op);
    return {
        {conv.pass == Conv::Pass::kForward ? "y" : "d" + std::string(OperandName(conv.Output())),
         problem.out_dtype, conv.LayoutOf(conv.Output())}};
  }

  // A line of values runs along the axis whose planes are summed, so that `cancel` pairs planes.
  // `integers` must thin out along the whole sum.
  void Generate(const Problem& problem, const std::string& operand, Tensor& tensor) const override {
    const Conv& conv = std::get<Conv>(problem.op);
    const bool is_kernel = operand == OperandName(conv.Inputs()[1]);
    const bool along_outer =
        pass_ == Conv::Pass::kWeightGradient || (is_kernel && pass_ == Conv::Pass::kDataGradient);
    const Distribution distribution(problem.input, tensor.dtype(),
                                    is_kernel ? Role::kLeftFactor : Role::kRightFactor);
    const Random random = Random(problem.seed).Of(operand);
    const KernelLines lines(conv);
    FillByPosition(tensor, [&](const Position& at) {
      if (is_kernel && problem.input == InputKind::kIntegers)
        return distribution.Draw(random.At(lines.LineOf(at)), lines.TermOf(at));
      const Random line = AtPlace(random.At(along_outer ? at.channel : at.outer), at);
      return distribution.Draw(line, along_outer ? at.outer : at.channel);
    });
  }

  Reference ComputeReference(const Problem& problem, const Inputs& inputs, double max_flops,
                             size_t /*output*/) const override {
    return ConvReference(problem, inputs, max_flops);
  }

  // It also works on one image's tensors in fp64.
  double ReferenceBytes(const Problem& problem) const override {
    Problem image = problem;
    std::get<Conv>(image.op).n = 1;
    image.dtype = image.out_dtype = DType::kF64;
    return Operation::ReferenceBytes(problem) + InputBytes(image) + OutputBytes(image);
  }

  std::vector<double> Terms(const Problem& problem, const Inputs& inputs,
                            int64_t index) const override {
    return ConvTerms(std::get<Conv>(problem.op), inputs, index);
  }

  Projection Project(const Problem& problem, const Inputs& inputs) const override {
    return ProjectConv(std::get<Conv>(problem.op), inputs);
  }

  ProbeSeries ExactProbes(const Problem& problem, int precision) const override {
    return ConvExactProbes(problem, precision);
  }

  ProbeSeries PrecisionProbes(const Problem& problem, int precision) const override {
    return ConvPrecisionProbes(problem, precision);
  }

  std::optional<Anatomy> Dissect(const Problem& problem) const override {
    const Conv& conv = std::get<Conv>(problem.op);
    // The weight gradient sums over the images, so it has no batch to vary.
    Anatomy anatomy{.operands = {{.sum = 0}, {.sum = 0}}, .sum_length = conv.n};
    if (pass_ != Conv::Pass::kWeightGradient) {
      const bool forward = pass_ == Conv::Pass::kForward;
      anatomy = {.operands = {{.batch = 0, .sum = 1}, {.sum = forward ? 1 : 0}},
                 .sum_length = (forward ? conv.c : conv.k) / conv.groups,
                 .output_batch_axis = 0,
                 .usual_largest_batch = 16,
                 .with_batch = [problem](int64_t n) {
                   Problem resized = problem;
                   std::get<Conv>(resized.op).n = n;
                   return resized;
                 }};
    }
    for (const bool nhwc : {false, true}) {
      Problem stored = problem;
      std::get<Conv>(stored.op).nhwc = nhwc;
      anatomy.layouts.emplace_back(LayoutName(std::get<Conv>(stored.op)), stored);
    }
    return anatomy;
  }

 private:
  Conv::Pass pass_;
};

}  // namespace

const Operation& OperationFor(const Conv& conv) {
  static const std::array operations{ConvOperation(Conv::Pass::kForward),
                                     ConvOperation(Conv::Pass::kDataGradient),
                                     ConvOperation(Conv::Pass::kWeightGradient)};
  return operations[static_cast<size_t>(conv.pass)];
}

}  // namespace drift
