#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "bench/plan/budget.h"
#include "bench/studies/vary/console.h"
#include "bench/studies/vary/counterpart.h"
#include "bench/studies/vary/record.h"
#include "bench/studies/vary/sweeper.h"
#include "kernels/cpu/cpu_backend.h"
#include "reference/numbers/convert.h"
#include "reference/usage_error.h"
#include "tests/unit/support.h"

namespace drift {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// All that a kernel could go by.
struct PlantedCall {
  Gemm gemm;
  int threads;
  int64_t row;
  uintptr_t address;  // Of A.
  double neighbour;   // The first element of the row before.
};

// How many interleaved chains a row's sums take. 0 leaves the row unwritten.
using Rule = std::function<int(const PlantedCall&)>;

class RuledRunner : public Runner {
 public:
  RuledRunner(const Problem& problem, Rule rule, int threads)
      : problem_(problem),
        gemm_(std::get<Gemm>(problem.op)),
        rule_(std::move(rule)),
        threads_(threads) {}

  void Run(const Operands& operands) override {
    const std::vector<double> a = Load(operands.inputs[Gemm::kA], problem_.dtype, gemm_.A());
    const std::vector<double> b = Load(operands.inputs[Gemm::kB], problem_.dtype, gemm_.B());
    const std::vector<double> c = Load(operands.outputs[0], problem_.out_dtype, gemm_.C());
    const Layout layout = gemm_.LayoutOf(gemm_.C());
    for (int64_t index = 0; index < layout.Elements(); ++index) {
      const int64_t row = index / gemm_.n;
      std::vector<float> chains(rule_(
          {gemm_, threads_, row % gemm_.m, reinterpret_cast<uintptr_t>(operands.inputs[Gemm::kA]),
           a[std::max<int64_t>(row - 1, 0) * gemm_.k] - a[row * gemm_.k]}));
      if (chains.empty()) continue;
      for (int64_t k = 0; k < gemm_.k; ++k) {
        chains[k % chains.size()] += static_cast<float>(
            a[row * gemm_.k + k] * b[(row / gemm_.m * gemm_.k + k) * gemm_.n + index % gemm_.n]);
      }
      double sum = gemm_.alpha * std::accumulate(chains.begin(), chains.end(), 0.0F);
      if (gemm_.beta != 0) sum += gemm_.beta * c[index];
      Encode(std::span<const double>(&sum, 1), problem_.out_dtype,
             operands.outputs[0] + layout.OffsetOf(index) * SizeOf(problem_.out_dtype), 1);
    }
  }

 private:
  std::vector<double> Load(const std::byte* data, DType dtype, const Gemm::Stored& stored) const {
    const Layout layout = gemm_.LayoutOf(stored);
    std::vector<double> values(layout.Elements());
    for (int64_t i = 0; i < std::ssize(values); ++i)
      Decode(dtype, data + layout.OffsetOf(i) * SizeOf(dtype), 1, {&values[i], 1});
    return values;
  }

  Problem problem_;
  Gemm gemm_;
  Rule rule_;
  int threads_;
};

// "ruled" follows the rule. "narrow" has two chains and takes up to four rows, unless they
// have seven columns. Where it runs, it is chosen.
class RuledBackend : public CpuBackend {
 public:
  explicit RuledBackend(Rule rule) : CpuBackend({.threads = {1}}), rule_(std::move(rule)) {}

  std::string_view name() const override { return "planted"; }
  Facts Libraries() const override { return {}; }
  std::vector<Implementation> Table() const override {
    return {Line("gemm", &RuledBackend::ListProducts, &RuledBackend::PrepareProduct)};
  }

  Listing ListProducts(const Problem& problem, const Query& query) const {
    Variant variant{.name = "ruled", .settings = {}, .arithmetic = PlainArithmetic(problem.dtype)};
    Listing listing = AtEachThreadCount(query, variant);
    variant.name = "narrow";
    const Gemm& gemm = std::get<Gemm>(problem.op);
    if (gemm.m <= 4 && gemm.n != 7) listing.variants.push_back(OnThreads(variant, 1));
    listing.choices = {{"choice:default/threads:1", listing.variants.back().name, true}};
    return listing;
  }

  std::unique_ptr<Runner> PrepareProduct(const Problem& problem, const Variant& variant) const {
    const Rule two = [](const PlantedCall&) { return 2; };
    return std::make_unique<RuledRunner>(
        problem, OwnName(variant).starts_with("narrow") ? two : rule_, ThreadsOf(variant));
  }

 private:
  Rule rule_;
};

struct Swept {
  Json groups, size, sweep;
  std::vector<std::string> faults;
};

Swept Vary(const std::string& axis, const Rule& rule,
           const Problem& problem = MakeProblem("3x8x96"), const std::string& name = "ruled") {
  Job job;
  const std::vector<Axis> axes = ParseAxes({axis});
  job.run.timing.iterations = 1;
  const RuledBackend backend(rule);
  const Inputs inputs = GenerateInputs(problem);
  std::vector<Answer> answers = AnswersTo(problem, inputs, 1e9);
  std::vector<std::string> faults;
  const Case chosen{name, &backend, CounterpartOf(backend, name + "/threads:1", problem, {})};
  Json keys =
      InvarianceKeys(Sweeper(problem, inputs, answers, axes, job).Run(chosen, faults), false);
  const std::string& key = axes[0].name;
  return {keys["invariance"][key], keys["invariance_size"][key], keys["invariance_sweep"][key],
          faults};
}

const Rule kOneChain = [](const PlantedCall&) { return 1; };

TEST(Vary, FindsAPatternThatIsNotMonotone) {
  const Swept swept = Vary("batch:1..9", [](const PlantedCall& call) {
    return call.gemm.m == 1 ? 1 : call.gemm.m >= 5 && call.gemm.m != 8 ? 3 : 2;
  });
  EXPECT_EQ(JsonText(swept.groups), "[[1],[2,3,4,8],[5,6,7,9]]");
  EXPECT_EQ(swept.sweep["holds"], false);
  EXPECT_THAT(swept.size["max_ulps"].get<int>(), testing::AllOf(testing::Gt(0), testing::Lt(20)));
  ASSERT_EQ(swept.sweep["costs"].size(), 2U);
  EXPECT_EQ(swept.sweep["costs"][1]["value"], 9);
}

TEST(Vary, AFixedOrderIsOneGroupOnAnyProblem) {
  std::mt19937 random(9);
  for (int round = 0; round < 30; ++round) {
    Problem problem = RandomProblem(random, kAllDTypes[1 + round % 3], 9);
    std::get<Gemm>(problem.op).bias = false;
    for (const char* axis : {"batch:1..11", "layout", "offset:0,4,64", "threads:1,2"}) {
      const Swept swept = Vary(axis, kOneChain, problem);
      EXPECT_THAT(swept.faults, IsEmpty()) << NameOf(problem) << ' ' << axis;
      EXPECT_EQ(swept.sweep["holds"], true) << NameOf(problem) << ' ' << axis;
      EXPECT_EQ(swept.size["share_differing"], 0);
    }
  }
}

TEST(Vary, SeesThePositionAndTheNeighbours) {
  const Rule odd_tail = [](const PlantedCall& call) {
    return call.row == 3 && call.gemm.m == 4 ? 2 : 1;
  };
  EXPECT_EQ(JsonText(Vary("batch:1..6", odd_tail).sweep["unstable"]), "[4]");
  const Swept everywhere =
      Vary("batch:2..4", [](const PlantedCall& call) { return call.row == 1 ? 2 : 1; });
  EXPECT_EQ(everywhere.groups.size(), 1U);
  EXPECT_EQ(everywhere.sweep["holds"], false);
  const Rule nosy = [](const PlantedCall& call) { return call.neighbour != 0 ? 2 : 1; };
  EXPECT_EQ(JsonText(Vary("batch:1..4", nosy, MakeProblem("1x8x96")).sweep["unstable"]), "[3,4]");
}

TEST(Vary, ANarrowOutputOrExactInputsHideNothing) {
  const Rule rule = [](const PlantedCall& call) { return call.gemm.m > 2 ? 2 : 1; };
  for (const Problem& problem :
       {MakeProblem("1x2x96", DType::kBf16), MakeProblem("1x2x96", DType::kF16),
        MakeProblem("1x1x96", DType::kF32, InputKind::kIntegers)}) {
    const Swept swept = Vary("batch:1..4", rule, problem);
    EXPECT_EQ(JsonText(swept.groups), "[[1,2],[3,4]]") << NameOf(problem);
    EXPECT_EQ(swept.size["max_ulps"], 0);
    EXPECT_EQ(swept.sweep["differs_on"].back(), "wide, cancelling");
  }
}

TEST(Vary, ReallyChangesThreadsAlignmentAndLayout) {
  const auto groups = [](const char* axis, const Rule& rule) {
    return JsonText(Vary(axis, rule).groups);
  };
  EXPECT_EQ(groups("threads:1..4", [](const PlantedCall& call) { return call.threads % 3 + 1; }),
            "[[1,4],[2],[3]]");
  const Rule aligned = [](const PlantedCall& call) { return call.address % 16 == 0 ? 4 : 1; };
  EXPECT_EQ(groups("offset", aligned), "[[0,16,32,64,128],[4,8]]");
  EXPECT_EQ(Vary("offset:0,2", aligned).sweep["not_run"][0]["reason"], "an element takes 4 bytes");
  EXPECT_EQ(groups("layout",
                   [](const PlantedCall& call) {
                     return call.gemm.trans_b ? 2 : call.gemm.ldc > 8 ? 3 : 1;
                   }),
            R"([["nn","tn"],["nt","tt"],["padded"]])");
}

TEST(Vary, OtherCallsAreReallyMadeAndCoverTheOutput) {
  const auto groups = [](const char* axis, const Rule& rule) {
    const Swept swept = Vary(axis, rule, MakeProblem("3x8x96_b5_nt_beta2"));
    EXPECT_THAT(swept.faults, IsEmpty()) << axis;
    return JsonText(swept.groups);
  };
  EXPECT_EQ(groups("n", [](const PlantedCall& call) { return call.gemm.n > 2 ? 2 : 1; }),
            "[[1,2],[4,8]]");
  // Only the last, ragged call differs.
  EXPECT_EQ(groups("n:3,4,8,9", [](const PlantedCall& call) { return call.gemm.n == 2 ? 2 : 1; }),
            "[[3],[4,8]]");
  EXPECT_EQ(groups("count", [](const PlantedCall& call) { return call.gemm.batch > 2 ? 2 : 1; }),
            "[[1,2],[3],[5]]");
  // Libraries have other kernels for a bias.
  EXPECT_EQ(groups("bias", [](const PlantedCall& call) { return call.gemm.bias ? 2 : 1; }),
            R"([["none"],["zeros"]])");
  const Rule skips = [](const PlantedCall& call) {
    return call.gemm.n == 2 && call.row == 1 ? 0 : 1;
  };
  EXPECT_THAT(Vary("n:3,8", skips).faults,
              ElementsAre(HasSubstr("at n 3: 2 outputs are unwritten")));
  // The library turns to a broken kernel for the last call alone.
  const Rule idle = [](const PlantedCall&) { return 0; };
  EXPECT_THAT(Vary("n:8,15", idle, MakeProblem("3x15x96"), "choice:default").faults,
              ElementsAre(HasSubstr("at n 8: 21 outputs are unwritten")));
}

TEST(Vary, AChoiceFollowsTheLibraryAndAPinnedVariantDoesNot) {
  const Problem problem = MakeProblem("3x8x96");
  const Swept choice = Vary("batch:3..6", kOneChain, problem, "choice:default");
  EXPECT_EQ(JsonText(choice.groups), "[[3,4],[5,6]]");
  EXPECT_EQ(JsonText(choice.sweep["chosen"]),
            R"([{"variant":"narrow","values":[3,4]},{"variant":"ruled","values":[5,6]}])");
  const Swept pinned = Vary("batch:3..6", kOneChain, problem, "narrow");
  EXPECT_EQ(JsonText(pinned.groups), "[[3,4]]");
  EXPECT_EQ(JsonText(pinned.sweep["not_run"][0]["values"]), "[5,6]");
  EXPECT_EQ(pinned.sweep["holds"], false);
}

TEST(Vary, AnOutputThatIsWrongAtOneValueIsAFault) {
  const Rule skips = [](const PlantedCall& call) {
    return call.gemm.m == 7 && call.row == 6 ? 0 : 1;
  };
  EXPECT_THAT(Vary("batch:1..9", skips).faults,
              ElementsAre(HasSubstr("at batch 7: 8 outputs are unwritten")));
}

TEST(Vary, TheTimeoutAllowsForTheLargestBatch) {
  const Problem largest = LargestAlong(ParseAxes({"batch:1,8192"}), MakeProblem("1x8192x8192"));
  EXPECT_EQ(largest, MakeProblem("8192x8192x8192"));
}

TEST(Vary, OrdinalsCountTheValuesOfEachType) {
  for (const DType dtype : {DType::kF16, DType::kBf16, DType::kE4m3, DType::kE5m2}) {
    for (uint16_t bits = 0;; ++bits) {
      double value = 0;
      Decode(dtype, reinterpret_cast<const std::byte*>(&bits), 1, {&value, 1});
      if (!std::isfinite(value)) break;
      ASSERT_EQ(Ordinal(-value, FormatOf(dtype)), -bits) << NameOf(dtype);
    }
  }
  for (const double value : {5e-324, 1.0, 0.1, DBL_MAX})
    EXPECT_EQ(Ordinal(value, kF64), std::bit_cast<int64_t>(value));
}

TEST(VaryFlag, ReadsListsAndRanges) {
  const auto text = [](const std::string& flag) { return AxesText(ParseAxes({flag})); };
  EXPECT_EQ(text("batch:8,1..3, 4|9,threads,workspace:0,4MiB"),
            "batch:1..4,8..9,threads,workspace:0,4194304");
  EXPECT_EQ(text("env:A=:16:8|0,1|,layout:nt,nn,process:1..4"),
            "env:A=:16:8|0,1|(unset),layout:nt,nn,process:4");
  EXPECT_EQ(text("isa:avx2,sse2,all,padding:0,5"), "isa:avx2,sse2,padding:0,5,all");
  EXPECT_EQ(text("env:P=/a|/b"), "env:P=(path 1)|(path 2)");
  for (const char* bad : {"",
                          "bach",
                          "batch:",
                          "batch:4",
                          "batch:0..3",
                          "batch:8..1",
                          "batch:1-8",
                          "batch:1..100000",
                          "batch,batch",
                          "batch:1,2,thread",
                          "env",
                          "env:A",
                          "env:A=1",
                          "env:=1|2",
                          "layout:nn,up",
                          "isa:avx2,neon",
                          "bias:0,1",
                          "n:0,1",
                          "streams:1",
                          "process:2,5",
                          "workspace:0,1TiB",
                          "offset:0,1KiB",
                          "env:OMP_NUM_THREADS=1|2"}) {
    EXPECT_THROW(ParseAxes({bad}), UsageError) << bad;
  }
}

TEST(VaryFlag, AnyTextIsRefusedOrReadsBackTheSame) {
  const std::vector<std::string> pieces{
      "batch", "process", "layout", "env", "workspace", ":",  ":",   ",", "|",     "..",
      "1",     "2",       "7",      "nn",  "nt",        "X=", "KiB", " ", ":1..3", ":A=b|"};
  std::mt19937 random(4);
  int accepted = 0;
  for (int round = 0; round < 4000; ++round) {
    std::string flag = pieces[random() % 5];
    for (auto count = random() % 5; count > 0; --count) flag += pieces[random() % pieces.size()];
    std::string text;
    try {
      text = AxesText(ParseAxes({flag}));
    } catch (const UsageError&) {
      continue;
    }
    ++accepted;
    EXPECT_EQ(AxesText(ParseAxes({text})), text) << flag;
  }
  EXPECT_GT(accepted, 500);
}

TEST(VaryText, ShortensRuns) {
  EXPECT_EQ(ValuesText(Json{2, 3, 4, 9, 33}), "2-4, 9, 33");
  EXPECT_EQ(ValuesText(Json{4, 8, 12, 16, 20, 21}), "4, 8, ..., 20, 21");
  EXPECT_EQ(ValuesText(Json{0, 4 << 20}, true), "0, 4MiB");
}

}  // namespace
}  // namespace drift
