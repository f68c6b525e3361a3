#include <gmock/gmock.h>
#include <gmpxx.h>
#include <gtest/gtest.h>

#include <numeric>

#include "bench/measure/problem_run.h"
#include "kernels/cpu/cpu_backend.h"
#include "reference/numbers/convert.h"
#include "tests/unit/support.h"

namespace drift {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

Problem ScatterProblem(const std::string& shape, DType dtype = DType::kF32,
                       InputKind input = InputKind::kUniform) {
  return {OperationFor(Scatter()).Read({shape, dtype}), dtype, dtype, input, 1};
}

TEST(ScatterReference, AgreesWithExactArithmetic) {
  for (const DType dtype : {DType::kF64, DType::kF32, DType::kBf16}) {
    const Problem problem = ScatterProblem("n200_d67_into90_zipf", dtype, InputKind::kWide);
    const Inputs inputs = GenerateInputs(problem);
    const Reference reference = FullReference(problem, inputs);
    std::vector<mpq_class> sums(reference.value.size());
    for (int64_t at = 0; at < inputs[0].layout().Elements(); ++at)
      sums[static_cast<int64_t>(inputs[1].At(at / 67)) * 67 + at % 67] += inputs[0].At(at);
    for (size_t i = 0; i < sums.size(); ++i) {
      const mpq_class rest = sums[i] - reference.value[i];
      ASSERT_LE(std::abs(rest.get_d()), 0x1p-53 * std::abs(reference.value[i]));
      if (dtype != DType::kF64) continue;
      ASSERT_NEAR(rest.get_d(), reference.low[i], reference.relative_error * reference.scale[i]);
    }
  }
}

TEST(ScatterInputs, FollowTheirLaws) {
  const auto shares = [](const std::string& law) {
    const Tensor index = GenerateInputs(ScatterProblem("n50000_d1_into4" + law))[1];
    std::vector<double> found(4);
    for (int64_t i = 0; i < 50000; ++i) found.at(static_cast<size_t>(index.At(i))) += 1.0 / 50000;
    return found;
  };
  const auto near = [](const std::vector<double>& expected) {
    return testing::Pointwise(testing::DoubleNear(0.01), expected);
  };
  EXPECT_THAT(shares(""), near({0.25, 0.25, 0.25, 0.25}));
  EXPECT_THAT(shares("_zipf"), near({0.48, 0.24, 0.16, 0.12}));
  EXPECT_THAT(shares("_equal"), near({0, 0, 1, 0}));
  const Inputs few = GenerateInputs(ScatterProblem("n5_d2_into9_zipf"));
  const Inputs many = GenerateInputs(ScatterProblem("n70_d3_into9_zipf"));
  for (int64_t i = 0; i < 5; ++i) {
    EXPECT_EQ(few[0].At(2 * i + 1), many[0].At(3 * i + 1));
    EXPECT_EQ(few[1].At(i), many[1].At(i));
  }
}

enum class Way {
  kInOrder,
  kShuffled,
  kDropsTheLastRow,
  kLosesOneUpdate,  // As a race without atomics does.
  kAssigns,
  kMisreadsAnIndex,
  kSwapsTwoColumns,
  kLeavesUnusedRows,
  kCutsInputsToBf16,
};

class PlantedScatter : public CpuBackend, public Runner {
 public:
  PlantedScatter(const Problem& problem, Way way, DType accumulator)
      : CpuBackend({}), problem_(problem), way_(way), accumulator_(accumulator) {}

  std::string_view name() const override { return "planted"; }
  Facts Libraries() const override { return {}; }
  std::vector<Implementation> Table() const override {
    return {{"scatter_add", nullptr, [this](const Problem& problem, const Variant&) {
               return std::make_unique<PlantedScatter>(problem, way_, accumulator_);
             }}};
  }

  void Run(const Operands& operands) override {
    const auto [n, width, into, law] = std::get<Scatter>(problem_.op);
    std::vector<double> x(n * width), index(n), y(into * width);
    Decode(problem_.dtype, operands.inputs[Scatter::kX], 1, x);
    Decode(DType::kI32, operands.inputs[Scatter::kIndex], 1, index);
    std::vector<int64_t> order(way_ == Way::kDropsTheLastRow ? n - 1 : n);
    std::iota(order.begin(), order.end(), 0);
    if (way_ == Way::kShuffled) std::ranges::shuffle(order, std::mt19937(1));
    for (const int64_t i : order) {
      auto row = static_cast<int64_t>(index[i]);
      if (way_ == Way::kMisreadsAnIndex && i == n / 2) row = (row + 1) % into;
      for (int64_t j = way_ == Way::kLosesOneUpdate && i == n / 3 ? 1 : 0; j < width; ++j) {
        double term = x[i * width + (way_ == Way::kSwapsTwoColumns && j < 2 ? 1 - j : j)];
        if (way_ == Way::kCutsInputsToBf16) term = RoundTo(DType::kBf16, term);
        double& sum = y[row * width + j];
        sum = RoundTo(accumulator_, (way_ == Way::kAssigns ? 0 : sum) + term);
      }
    }
    for (int64_t row = 0; row < into; ++row) {
      if (way_ == Way::kLeavesUnusedRows && std::ranges::count(index, row) == 0) continue;
      Encode(std::span<const double>(y).subspan(row * width, width), problem_.out_dtype,
             operands.outputs[0] + row * width * SizeOf(problem_.out_dtype), 1);
    }
  }

 private:
  Problem problem_;
  Way way_;
  DType accumulator_;
};

Verdict VerdictOn(const Problem& problem, Way way, DType accumulator, DType declared) {
  RunSettings options;
  options.runs = 1;
  options.timing.iterations = 1;
  const PlantedScatter backend(problem, way, accumulator);
  const Case planted{
      "planted", &backend, {"planted", {}, {FormatOf(problem.dtype), FormatOf(declared)}}};
  const Row row = ProblemRun(problem, options).Measure({&planted}, [](const Case&) {})[0];
  if (row.status == Status::kFailed) throw std::runtime_error(row.message);
  return row.verdict;
}

TEST(ScatterChecker, PassesAnyOrderInTheDeclaredType) {
  for (const char* shape :
       {"n1_d1_into1", "n40_d3_into50", "n3000_d2_into40_zipf", "n3000_d2_into3_equal"}) {
    for (const InputKind input : kGeneratedInputKinds) {
      if (!OperationFor(Scatter()).HasInput(input)) continue;
      for (const DType dtype : {DType::kF64, DType::kF32, DType::kF16, DType::kBf16}) {
        const Problem problem = ScatterProblem(shape, dtype, input);
        SCOPED_TRACE(NameOf(problem));
        const Verdict verdict = VerdictOn(problem, Way::kShuffled, dtype, dtype);
        EXPECT_THAT(verdict.faults, IsEmpty());
        EXPECT_EQ(verdict.overflowed, 0);
        EXPECT_EQ(verdict.probe_coverage, 1);
        EXPECT_EQ(verdict.input_bits, FormatOf(dtype).precision);
      }
    }
  }
}

// A bf16 sum of thousands of terms may be off by any one of them, so the probes must find these.
TEST(ScatterChecker, CatchesEachPlantedFault) {
  for (const char* shape : {"n3000_d2_into3_equal", "n600_d5_into300_zipf"}) {
    const Problem problem = ScatterProblem(shape, DType::kBf16);
    for (const Way way : {Way::kDropsTheLastRow, Way::kLosesOneUpdate, Way::kAssigns,
                          Way::kMisreadsAnIndex, Way::kSwapsTwoColumns, Way::kLeavesUnusedRows}) {
      // One stretch of terms is tried in one column, so a single update needs a single column.
      const bool is_single = way == Way::kLosesOneUpdate;
      const Problem tried =
          is_single ? ScatterProblem("n3000_d1_into3_equal", DType::kBf16) : problem;
      EXPECT_THAT(VerdictOn(tried, way, DType::kBf16, DType::kBf16).faults,
                  Contains(HasSubstr("exact integers")))
          << shape << " " << static_cast<int>(way);
    }
  }
  EXPECT_EQ(
      VerdictOn(ScatterProblem("n9_d2_into3"), Way::kCutsInputsToBf16, DType::kF32, DType::kF32)
          .input_bits,
      8);
}

TEST(ScatterChecker, ARowOfFewTermsIsHeldToALimitOfItsOwn) {
  const Problem problem = ScatterProblem("n4000_d2_into4000_zipf", DType::kBf16);
  const Inputs inputs = GenerateInputs(problem);
  const Reference reference = FullReference(problem, inputs);
  const Limit limit = OperationOf(problem).LimitOf(problem, {kBf16, kBf16}, reference, 0);
  int singles = 0;
  for (int64_t at = 0; at < 400; ++at) {
    if (OperationOf(problem).Terms(problem, inputs, at).size() != 1) continue;
    ++singles;
    EXPECT_LT((*limit.margins)[at].below, 0.01 * reference.value[at]);
  }
  EXPECT_GT(singles, 10);
  EXPECT_GT((*limit.margins)[0].below, 0.4 * reference.value[0]);
}

TEST(ScatterChecker, AnUndeclaredNarrowSumIsWrongAndADeclaredOneStalls) {
  const Problem problem = ScatterProblem("n4096_d1_into1", DType::kBf16);
  EXPECT_TRUE(VerdictOn(problem, Way::kInOrder, DType::kBf16, DType::kF32).beyond_limit);
  const Stall stall =
      VerdictOn(problem, Way::kInOrder, DType::kBf16, DType::kBf16).stall.value_or(Stall());
  EXPECT_EQ(stall.value, 256);
  EXPECT_NEAR(stall.answer, 2048, 60);
  // As short of the answer, but not because its terms are too small.
  EXPECT_FALSE(VerdictOn(problem, Way::kAssigns, DType::kBf16, DType::kBf16).stall);
}

}  // namespace
}  // namespace drift
