#include <gmock/gmock.h>
#include <gmpxx.h>
#include <gtest/gtest.h>

#include "bench/measure/problem_run.h"
#include "kernels/cpu/cpu_backend.h"
#include "reference/error/transform_bound.h"
#include "reference/numbers/convert.h"
#include "reference/ops/conv/conv_name.h"
#include "tests/unit/support.h"

namespace drift {
namespace {

using Part = Conv::Part;
using Pass = Conv::Pass;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::array kPasses{Pass::kForward, Pass::kDataGradient, Pass::kWeightGradient};

// The definition: calls visit(first input's index, second input's, output's) for every product.
template <typename Visit>
void ForEachProduct(const Conv& conv, const Visit& visit) {
  const std::vector<Conv::Axis> axes = conv.Axes();
  const int64_t channels = conv.c / conv.groups;
  const int64_t taps = conv.Taps();
  const int64_t pixels = conv.OutputPixels();
  const int64_t x_plane = conv.LayoutOf(Part::kX).Elements() / (conv.n * conv.c);
  for (int64_t y_index = 0; y_index < conv.n * conv.k * pixels; ++y_index) {
    const int64_t k = y_index / pixels % conv.k;
    for (int64_t term = 0; term < channels * taps; ++term) {
      const int64_t c = k / (conv.k / conv.groups) * channels + term / taps;
      int64_t x_index = (y_index / pixels / conv.k * conv.c + c) * x_plane;
      int64_t pixel = y_index, tap = term, step = 1;
      bool inside = true;
      for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        const int64_t at =
            pixel % axis->Output() * axis->stride - axis->pad + tap % axis->filter * axis->dilation;
        inside = inside && at >= 0 && at < axis->input;
        x_index += at * step;
        step *= axis->input;
        pixel /= axis->Output();
        tap /= axis->filter;
      }
      if (!inside) continue;
      const std::array indices{x_index, k * channels * taps + term, y_index};
      const auto index = [&](Part part) { return indices[static_cast<size_t>(part)]; };
      visit(index(conv.Inputs()[0]), index(conv.Inputs()[1]), index(conv.Output()));
    }
  }
}

Problem ConvProblem(Pass pass, const std::string& shape, DType dtype = DType::kF32,
                    InputKind input = InputKind::kUniform) {
  return {ParseConvShape(shape, {pass}), dtype, dtype, input, 1};
}

void ExpectExactArithmetic(const Problem& problem, double max_flops) {
  const Inputs inputs = GenerateInputs(problem);
  const Reference reference = OperationOf(problem).ComputeReference(problem, inputs, max_flops, 0);
  const int64_t outputs = OperationOf(problem).OutputLayout(problem).Elements();
  std::vector<mpq_class> values(outputs);
  std::vector<double> scales(outputs);
  ForEachProduct(std::get<Conv>(problem.op), [&](int64_t first, int64_t second, int64_t output) {
    values[output] += mpq_class(inputs[0].At(first)) * inputs[1].At(second);
    scales[output] += std::abs(inputs[0].At(first) * inputs[1].At(second));
  });
  ASSERT_EQ(reference.indices.empty(), std::ssize(reference.value) == outputs);
  for (int64_t i = 0; i < std::ssize(reference.value); ++i) {
    const double scale = scales[reference.IndexOf(i)];
    const mpq_class computed =
        mpq_class(reference.value[i]) + (reference.low.empty() ? 0 : reference.low[i]);
    ASSERT_LE(mpq_class(abs(computed - values[reference.IndexOf(i)])).get_d(),
              reference.relative_error * scale)
        << NameOf(problem);
    ASSERT_NEAR(reference.scale[i], scale, 1e-11 * scale) << NameOf(problem);
  }
}

TEST(ConvReference, AgreesWithDirectLoopsInExactArithmetic) {
  std::mt19937 random(1);
  for (int round = 0; round < 150; ++round)
    ExpectExactArithmetic(RandomConv(random, kPasses[round % 3], kAllDTypes[round % 4]),
                          round % 5 == 0 ? 0 : 1e30);
  for (int round = 0; round < 60; ++round)
    ExpectExactArithmetic(
        RandomConv(random, kPasses[round % 3], kAllDTypes[round % 4], round < 24 ? 1 : 3),
        round % 5 == 0 ? 0 : 1e30);
  // More than one tile of pixels, and of channels.
  for (const char* shape : {"n1_c25_h23_w19_k2_r3_s3_pad1", "n1_c9_d7_h9_w10_k2_t3_r3_s3_pad1"}) {
    for (const Pass pass : kPasses)
      ExpectExactArithmetic(ConvProblem(pass, shape, DType::kF32, InputKind::kNormal), 1e30);
  }
}

// <conv(x, w), dy> = <x, dgrad(dy, w)> = <w, wgrad(x, dy)>
TEST(ConvReference, TheGradientsAreItsAdjoints) {
  for (const char* shape : {"n3_c60_h31_w40_k12_r3_s4_pad2x1_stride1x2_dil2x1_g2",
                            "n2_c7_h50_w33_k14_r5_s5_pad2_stride3_g7_nhwc"}) {
    std::vector<Tensor> parts =
        GenerateInputs(ConvProblem(Pass::kForward, shape, DType::kF32, InputKind::kNormal));
    parts.push_back(GenerateInputs(
        ConvProblem(Pass::kDataGradient, shape, DType::kF32, InputKind::kNormal))[0]);
    std::vector<double> products;
    for (const Pass pass : kPasses) {
      const Problem problem = ConvProblem(pass, shape);
      const Conv& conv = std::get<Conv>(problem.op);
      const auto tensor = [&](Part part) -> const Tensor& {
        return parts[static_cast<size_t>(part)];
      };
      const Reference reference =
          FullReference(problem, {tensor(conv.Inputs()[0]), tensor(conv.Inputs()[1])});
      products.push_back(0);
      for (int64_t i = 0; i < std::ssize(reference.value); ++i)
        products.back() += reference.value[i] * tensor(conv.Output()).At(i);
    }
    EXPECT_GT(std::abs(products[0]), 1);
    EXPECT_THAT(products, testing::Each(testing::DoubleNear(products[0], 1e-8)));
  }
}

TEST(ConvInputs, DependOnCoordinatesAndNeverChange) {
  const Inputs one = GenerateInputs(ConvProblem(Pass::kForward, "n1_c3_h4_w5_k2_r2_s2"));
  const Inputs many = GenerateInputs(ConvProblem(Pass::kForward, "n4_c3_h4_w5_k2_r2_s2_nhwc"));
  for (int64_t i = 0; i < 60; ++i) EXPECT_EQ(one[0].At(i), many[0].At(i));
  std::vector<std::string> digests;
  for (const Pass pass : kPasses) {
    for (const InputKind input : {InputKind::kUniform, InputKind::kIntegers})
      digests.push_back(InputDigest(
          GenerateInputs(ConvProblem(pass, "n2_c4_h5_w6_k6_r3_s2_g2", DType::kBf16, input))));
  }
  EXPECT_THAT(digests,
              testing::ElementsAre("586c1744a43b1982", "1c87b0c4149438aa", "285613e0d4bb7c12",
                                   "f5f80155e6a0d269", "c1547937d8bdcf55", "61bdafe3b2f1cc0b"));
}

TEST(ConvInputs, IntegersAreExactAndCancellingOnesCancel) {
  for (const Pass pass : kPasses) {
    const Problem integers =
        ConvProblem(pass, "n8_c64_h12_w12_k64_r3_s3", DType::kBf16, InputKind::kIntegers);
    EXPECT_LE(std::ranges::max(FullReference(integers, GenerateInputs(integers)).scale), 256);
    const Problem cancel =
        ConvProblem(pass, "n2_c4_h6_w6_k4_r3_s3", DType::kF32, InputKind::kCancel);
    const Reference reference = FullReference(cancel, GenerateInputs(cancel));
    for (size_t i = 0; i < reference.value.size(); ++i)
      ASSERT_LT(std::abs(reference.value[i]), 1e-3 * reference.scale[i]);
  }
}

TEST(ConvName, ReadsBack) {
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    const Conv conv =
        std::get<Conv>(RandomConv(random, Pass::kForward, DType::kF32, 1 + round % 3).op);
    EXPECT_EQ(ParseConvShape(ConvShapeName(conv), {.dimensions = 1}), conv);
  }
}

// Worked out from the matrices of F(2, 3) and F(4, 3) in Lavin and Gray (2016).
TEST(TransformBound, WinogradAmplification) {
  EXPECT_DOUBLE_EQ(WinogradAmplification(2, 3), 4);
  EXPECT_DOUBLE_EQ(WinogradAmplification(4, 3), 88.0 / 3);
}

// How a planted variant departs from the definition.
struct Departure {
  bool drops_last_product = false;
  bool misreads_kernel = false;
  int tf32_input = -1;
  double offset = 0;  // Added to every output, as a transform's error would be.
};

class PlantedConv : public CpuBackend, public Runner {
 public:
  PlantedConv(const Problem& problem, Departure departure)
      : CpuBackend({}), problem_(problem), departure_(departure) {}

  std::string_view name() const override { return "planted"; }
  Facts Libraries() const override { return {}; }
  std::vector<Implementation> Table() const override {
    return {Line("conv", &PlantedConv::ListProducts, &PlantedConv::PrepareProduct)};
  }
  Listing ListProducts(const Problem& /*problem*/, const Query& /*query*/) const { return {}; }
  std::unique_ptr<Runner> PrepareProduct(const Problem& problem, const Variant& /*variant*/) const {
    return std::make_unique<PlantedConv>(problem, departure_);
  }

  void Run(const Operands& operands) override {
    const Conv& conv = std::get<Conv>(problem_.op);
    std::array<std::vector<float>, 2> inputs;
    for (int side = 0; side < 2; ++side) {
      const Layout layout = conv.LayoutOf(conv.Inputs()[side]);
      inputs[side].resize(layout.Elements());
      for (int64_t i = 0; float& value : inputs[side]) {
        Decode(problem_.dtype,
               operands.inputs[side] + layout.OffsetOf(i++) * SizeOf(problem_.dtype), 1,
               {&value, 1});
        if (side == departure_.tf32_input)
          value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1fffU);
      }
    }
    if (departure_.misreads_kernel) std::ranges::reverse(inputs[1]);
    const Layout layout = conv.LayoutOf(conv.Output());
    std::vector<float> sums(layout.Elements());
    std::vector<float> last(sums.size());
    ForEachProduct(conv, [&](int64_t first, int64_t second, int64_t output) {
      sums[output] += std::exchange(last[output], inputs[0][first] * inputs[1][second]);
    });
    for (int64_t i = 0; i < layout.Elements(); ++i) {
      const double value =
          sums[i] + (departure_.drops_last_product ? 0 : last[i]) + departure_.offset;
      Encode(std::span(&value, 1), problem_.out_dtype,
             operands.outputs[0] + layout.OffsetOf(i) * SizeOf(problem_.out_dtype), 1);
    }
  }

 private:
  Problem problem_;
  Departure departure_;
};

Verdict VerdictOn(const Problem& problem, Departure departure,
                  Transform transform = Transform::kNone,
                  std::optional<Format> input = std::nullopt) {
  RunSettings options;
  options.runs = 1;
  options.timing.iterations = 1;
  const PlantedConv backend(problem, departure);
  Case planted{"planted", &backend, {"planted", {}, PlainArithmetic(problem.dtype)}};
  planted.variant.arithmetic.transform = transform;
  if (input) planted.variant.arithmetic.input = *input;
  const Row outcome = ProblemRun(problem, options).Measure({&planted}, [](const Case&) {})[0];
  if (outcome.status == Status::kFailed) throw std::runtime_error(outcome.message);
  return outcome.verdict;
}

TEST(ConvChecker, PassesTheDefinitionAndSeesTf32InEitherInput) {
  std::mt19937 random(3);
  for (int round = 0; round < 45; ++round) {
    const Problem problem =
        RandomConv(random, kPasses[round % 3], DType::kF32, round < 33 ? 2 : 1 + round % 2 * 2);
    SCOPED_TRACE(NameOf(problem));
    const Verdict verdict = VerdictOn(problem, {});
    EXPECT_THAT(verdict.faults, IsEmpty());
    EXPECT_EQ(verdict.input_bits, 24);
    EXPECT_EQ(VerdictOn(problem, {.tf32_input = round % 2}).input_bits, 11);
  }
  EXPECT_EQ(VerdictOn(ConvProblem(Pass::kForward, "n1_c1_h40_w40_k1_r2_s2"), {.tf32_input = 0})
                .input_bits,
            11);
}

TEST(ConvChecker, TheProbesCatchWhatTheLimitCannotSee) {
  for (const Pass pass : kPasses) {
    const Problem problem = ConvProblem(
        pass, pass == Pass::kWeightGradient ? "n3_c1_h20_w20_k2_r2_s2" : "n1_c40_h4_w4_k40_r3_s3",
        DType::kBf16);
    EXPECT_THAT(VerdictOn(problem, {}).faults, IsEmpty());
    EXPECT_EQ(VerdictOn(problem, {}).probe_coverage, 1);
    EXPECT_THAT(VerdictOn(problem, {.drops_last_product = true}).faults,
                Contains(HasSubstr("exact integers")));
    EXPECT_THAT(VerdictOn(problem, {.misreads_kernel = true}).faults,
                Contains(HasSubstr("exact integers")));
  }
}

TEST(ConvChecker, TheProbesReachEverySlice) {
  for (const Pass pass : kPasses) {
    // Only the depth has several taps, so only there can the kernel be misread.
    const Problem problem = ConvProblem(pass, "n1_c1_d300_h1_w1_k1_t7_r1_s1", DType::kBf16);
    EXPECT_THAT(VerdictOn(problem, {}).faults, IsEmpty());
    for (const Departure& fault :
         {Departure{.drops_last_product = true}, {.misreads_kernel = true}})
      EXPECT_THAT(VerdictOn(problem, fault).faults, Contains(HasSubstr("exact integers")));
  }
}

TEST(ConvChecker, ATransformMayBeInexactButNotWrong) {
  for (const Pass pass : kPasses) {
    // With this padding, the border of y has no terms at all.
    const Problem problem = ConvProblem(pass, "n2_c4_h8_w8_k4_r3_s3_pad3");
    EXPECT_THAT(VerdictOn(problem, {.offset = 1e-4}).faults, Contains(HasSubstr("exact integers")));
    for (const Transform transform : {Transform::kWinograd, Transform::kFft}) {
      const Verdict inexact = VerdictOn(problem, {.offset = 2e-5}, transform);
      EXPECT_THAT(inexact.faults, IsEmpty());
      EXPECT_LT(inexact.limit.value_or(Limit{.absolute = 1}).absolute, 0.5);
      EXPECT_EQ(inexact.input_bits, std::nullopt);
      EXPECT_EQ(inexact.errors.broken_zeros,
                pass == Pass::kForward ? 2 * 4 * (12 * 12 - 10 * 10) : 0);
      EXPECT_TRUE(VerdictOn(problem, {.offset = 10}, transform).beyond_limit);
      for (const int side : {0, 1})
        EXPECT_THAT(VerdictOn(problem, {.tf32_input = side}, transform).faults,
                    Contains(HasSubstr("11 significand bits")));
      EXPECT_TRUE(VerdictOn(problem, {.offset = 10}, transform, kTf32).beyond_limit);
      EXPECT_THAT(VerdictOn(problem, {.offset = 0.01}, transform, kTf32).faults, IsEmpty());
      EXPECT_THAT(VerdictOn(problem, {.misreads_kernel = true}, transform, kTf32).faults,
                  Contains(HasSubstr("small integers")));
      EXPECT_THAT(VerdictOn(problem, {.misreads_kernel = true}, transform).faults,
                  Contains(HasSubstr("exact integers")));
    }
  }
}

}  // namespace
}  // namespace drift
