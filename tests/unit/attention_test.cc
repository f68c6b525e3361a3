#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "kernels/cpu/cpu_backend.h"
#include "reference/numbers/convert.h"
#include "tests/unit/support.h"
#include "tests/unit/verdict_support.h"

namespace drift {
namespace {

enum class Slip {
  kNone,
  kSeesOneMore,
  kSeesOneFewer,
  kWindowOneWider,
  kDropsLastBlock,
  kDropsOneKey,
  kScaleOff,
  kWrongKeyHead,
  kMissesRescale,
  kKeepsMaximum,
  kLeavesPadding,
  kCutsValues,
};

// An online softmax that takes one key at a time, and its gradient, in scalar f32.
class PlantedAttention : public Runner {
 public:
  PlantedAttention(const Problem& problem, Slip slip)
      : problem_(problem), a_(std::get<Attention>(problem.op)), slip_(slip) {}

  void Run(const Operands& operands) override {
    in_.clear();
    out_.clear();
    for (const Operand& input : OperationOf(problem_).Operands(problem_)) {
      in_.emplace_back(input.layout.Elements());
      Decode(input.dtype, operands.inputs[in_.size() - 1], 1, in_.back());
    }
    for (const Operand& output : OperationOf(problem_).Results(problem_))
      out_.emplace_back(output.layout.Elements());
    for (float& value : in_[Attention::kV])
      value = slip_ == Slip::kCutsValues ? static_cast<float>(RoundTo(DType::kF16, value)) : value;
    for (int64_t row = 0; row < a_.batch * a_.heads * a_.queries; ++row) RunQuery(row);
    for (size_t i = 0; i < out_.size(); ++i)
      Encode(out_[i], problem_.out_dtype, operands.outputs[i], 1);
  }

 private:
  // Where each key that the query takes starts.
  std::vector<int64_t> KeysOf(int64_t row) const {
    const int64_t sequence = row / a_.queries / a_.heads;
    const int64_t head = row / a_.queries % a_.heads;
    auto [first, end] = a_.KeysSeenBy(sequence, row % a_.queries);
    if (slip_ == Slip::kLeavesPadding && end == 0) end = 1;
    if (slip_ == Slip::kSeesOneMore && end > 0) end = std::min(a_.keys, end + 1);
    if (slip_ == Slip::kSeesOneFewer) end = std::max(first + 1, end - 1);
    if (slip_ == Slip::kWindowOneWider) first = std::max<int64_t>(0, first - 1);
    if (slip_ == Slip::kDropsLastBlock) end = std::min(end, (a_.keys - 1) / 64 * 64);
    const int64_t kv_head = slip_ == Slip::kWrongKeyHead ? head % a_.kv_heads : a_.KvHeadOf(head);
    std::vector<int64_t> keys;
    for (int64_t key = first; key < end; ++key) {
      if (slip_ != Slip::kDropsOneKey || key != a_.keys / 2)
        keys.push_back(((sequence * a_.kv_heads + kv_head) * a_.keys + key) * a_.width);
    }
    return keys;
  }

  float Dot(const float* left, const float* right) const {
    return std::inner_product(left, left + a_.width, right, 0.0F);
  }

  void RunQuery(int64_t row) {
    const std::vector<int64_t> keys = KeysOf(row);
    if (keys.empty()) return;
    const auto scale = static_cast<float>(a_.scale * (slip_ == Slip::kScaleOff ? 1.1 : 1));
    const float* q = &in_[Attention::kQ][row * a_.width];
    const auto score = [&](int64_t key) { return scale * Dot(q, &in_[Attention::kK][key]); };
    std::vector<float> y(a_.width);
    float largest = slip_ == Slip::kKeepsMaximum ? 0 : -HUGE_VALF;
    float sum = 0;
    for (const int64_t key : keys) {
      const float raised = slip_ == Slip::kKeepsMaximum ? 0 : std::max(largest, score(key));
      const float rescale = std::exp(std::exchange(largest, raised) - raised);
      const float p = std::exp(score(key) - largest);
      sum = sum * rescale + p;
      for (int64_t i = 0; i < a_.width; ++i)
        y[i] =
            y[i] * (slip_ == Slip::kMissesRescale ? 1 : rescale) + p * in_[Attention::kV][key + i];
    }
    for (float& value : y) value /= sum;
    if (!a_.gradient) return void(std::ranges::copy(y, &out_[0][row * a_.width]));
    const float* dy = &in_[Attention::kDy][row * a_.width];
    const float mean = Dot(dy, y.data());
    for (const int64_t key : keys) {
      const float p = std::exp(score(key) - largest) / sum;
      const float ds = scale * p * (Dot(dy, &in_[Attention::kV][key]) - mean);
      for (int64_t i = 0; i < a_.width; ++i) {
        out_[Attention::kDq][row * a_.width + i] += ds * in_[Attention::kK][key + i];
        out_[Attention::kDk][key + i] += ds * q[i];
        out_[Attention::kDv][key + i] += p * dy[i];
      }
    }
  }

  Problem problem_;
  Attention a_;
  Slip slip_;
  std::vector<std::vector<float>> in_, out_;
};

class PlantedAttentionBackend : public CpuBackend {
 public:
  explicit PlantedAttentionBackend(Slip slip) : CpuBackend({}), slip_(slip) {}

  std::string_view name() const override { return "planted"; }
  Facts Libraries() const override { return {}; }
  std::vector<Implementation> Table() const override {
    return {{"attention", nullptr, [slip = slip_](const Problem& problem, const Variant&) {
               return std::make_unique<PlantedAttention>(problem, slip);
             }}};
  }

 private:
  Slip slip_;
};

Problem AttentionProblem(const std::string& shape, bool gradient, DType dtype = DType::kBf16,
                         InputKind input = InputKind::kUniform) {
  return {OperationFor(Attention{.gradient = gradient}).Read({shape}), dtype, dtype, input, 1};
}

// With `unfused` it is allowed all that a 16-bit variant can declare.
Verdict VerdictOn(const Problem& problem, Slip slip, bool unfused = false) {
  Arithmetic arithmetic = PlainArithmetic(problem.dtype);
  arithmetic.output_roundings = unfused ? 2 : 1;
  return VerdictOf(PlantedAttentionBackend(slip), {"planted", {}, arithmetic}, problem, 1);
}

constexpr std::array kCommonSlips{Slip::kSeesOneMore,    Slip::kSeesOneFewer, Slip::kWindowOneWider,
                                  Slip::kDropsLastBlock, Slip::kScaleOff,     Slip::kWrongKeyHead,
                                  Slip::kMissesRescale};

TEST(Attention, TheLimitAloneCatchesEachFaultInAPrefill) {
  for (const bool gradient : {false, true}) {
    const Problem problem = AttentionProblem("h4_hkv2_sq80_sk80_d16_causal_window50", gradient);
    EXPECT_THAT(VerdictOn(problem, Slip::kNone).faults, testing::IsEmpty());
    for (const Slip slip : kCommonSlips)
      EXPECT_TRUE(VerdictOn(problem, slip).beyond_limit) << static_cast<int>(slip);
  }
}

// One key in 3000 is far below the rounding of bf16.
TEST(Attention, TheProbesCatchEachFaultInALongDecodeWhateverIsDeclared) {
  const Problem problem = AttentionProblem("h4_hkv2_sq2_sk3100_d24_causal_window3000", false);
  const Verdict sound = VerdictOn(problem, Slip::kNone, true);
  EXPECT_THAT(sound.faults, testing::IsEmpty());
  EXPECT_EQ(sound.exact_probes, 5);
  const auto probed = testing::Contains(testing::HasSubstr("on exact integers"));
  for (const Slip slip : kCommonSlips)
    EXPECT_THAT(VerdictOn(problem, slip, true).faults, probed) << static_cast<int>(slip);
  const Verdict dropped = VerdictOn(problem, Slip::kDropsOneKey, true);
  EXPECT_FALSE(dropped.beyond_limit);
  EXPECT_THAT(dropped.faults, probed);

  const Problem gradient = AttentionProblem("h4_hkv2_sq2_sk3100_d24_causal_window3000", true);
  EXPECT_THAT(VerdictOn(gradient, Slip::kNone).faults, testing::IsEmpty());
  EXPECT_THAT(VerdictOn(gradient, Slip::kSeesOneMore).faults, probed);
}

TEST(Attention, PaddingMustBeUnseenAndComeOutAsZero) {
  for (const bool gradient : {false, true}) {
    const Problem problem = AttentionProblem("b2_sq40_sk40_d16_len40-9", gradient);
    EXPECT_THAT(VerdictOn(problem, Slip::kNone).faults, testing::IsEmpty());
    EXPECT_TRUE(VerdictOn(problem, Slip::kLeavesPadding).beyond_limit);
    EXPECT_TRUE(VerdictOn(problem, Slip::kSeesOneMore).beyond_limit);
  }
}

TEST(Attention, LargeScoresNeedTheMaximumSubtracted) {
  const Problem problem = AttentionProblem("sq8_sk40_d64", false, DType::kF32, InputKind::kLogits);
  EXPECT_THAT(VerdictOn(problem, Slip::kNone).faults, testing::IsEmpty());
  EXPECT_TRUE(VerdictOn(problem, Slip::kKeepsMaximum).beyond_limit);
}

TEST(Attention, TheBitsThatValuesKeepAreMeasured) {
  const Problem problem = AttentionProblem("sq1_sk2000_d32", false, DType::kF32);
  EXPECT_EQ(VerdictOn(problem, Slip::kNone).input_bits, 24);
  const Verdict cut = VerdictOn(problem, Slip::kCutsValues);
  EXPECT_EQ(cut.input_bits, 11);
  EXPECT_THAT(cut.faults, testing::Contains(testing::HasSubstr("only 11 significand bits")));
}

TEST(Attention, InputsFollowTheirCoordinatesAndNotTheShape) {
  for (const InputKind input : {InputKind::kUniform, InputKind::kNormal, InputKind::kLogits}) {
    const Inputs small =
        GenerateInputs(AttentionProblem("b2_h2_sq3_sk3_d4", true, DType::kF32, input));
    const Inputs large = GenerateInputs(
        AttentionProblem("b3_h5_sq7_sk7_d9_causal_len7-1-2", true, DType::kF32, input));
    for (size_t i = 0; i < small.size(); ++i) {
      for (int64_t at = 0; at < 48; ++at)
        ASSERT_EQ(small[i].At(at),
                  large[i].At(((at / 24 * 5 + at / 12 % 2) * 7 + at / 4 % 3) * 9 + at % 4));
    }
  }
}

TEST(Attention, TheReferenceAgreesAcrossInstructionSets) {
  const Problem problem = AttentionProblem("h2_hkv1_sq70_sk90_d20_causal", true, DType::kF32);
  const Inputs inputs = GenerateInputs(problem);
  const Reference widest = FullReference(problem, inputs);
  OnEachIsa([&] {
    EXPECT_THAT(FullReference(problem, inputs).value,
                testing::Pointwise(testing::DoubleNear(1e-13), widest.value));
  });
}

}  // namespace
}  // namespace drift
