// Every variant of every back end that opens here must pass the checks on random problems. CTest
// also runs this on each GPU of the stand-in.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/backend_list.h"
#include "tests/unit/support.h"
#include "tests/unit/verdict_support.h"

namespace drift {
namespace {

std::vector<Problem> GemmProblems() {
  std::mt19937 random(1);
  std::vector<Problem> problems;
  for (int round = 0; round < 48; ++round) {
    Problem& problem = problems.emplace_back(RandomProblem(random, kAllDTypes[round % 6], 40));
    Gemm& gemm = std::get<Gemm>(problem.op);
    if (round % 5 == 0 && problem.dtype != DType::kF64)
      problem.out_dtype = kAllDTypes[1 + random() % 5];
    if (round % 7 == 0) {
      gemm.k += 600;
      gemm.lda = gemm.ldb = 0;
    }
    if (round % 5 < 2) {  // Aligned, as tensor cores and fp8 want it.
      for (int64_t* size : {&gemm.m, &gemm.n, &gemm.k}) *size = (*size + 15) / 16 * 16;
      gemm.lda = gemm.ldb = gemm.ldc = 0;
      gemm.trans_a = false;
      gemm.trans_b = true;
    }
  }
  return problems;
}

std::vector<Problem> ConvProblems() {
  std::mt19937 random(1);
  std::vector<Problem> problems;
  for (int round = 0; round < 24; ++round) {
    Problem& problem = problems.emplace_back(
        RandomConv(random, static_cast<Conv::Pass>(round % 3), kAllDTypes[round % 4]));
    Conv& conv = std::get<Conv>(problem.op);
    if (round >= 12) {  // What Winograd, FFT and blocked layouts want.
      conv.height = conv.width = {.input = 7, .filter = round % 5 == 0 ? 5 : 3, .pad = 1};
      conv.groups = 1;
      conv.c = conv.k = 16;
    }
  }
  for (int round = 0; round < 6; ++round) {
    problems.push_back(RandomConv(random, static_cast<Conv::Pass>(round % 3),
                                  kAllDTypes[1 + round / 2], round < 3 ? 1 : 3));
  }
  return problems;
}

std::vector<Problem> SumProblems() {
  std::vector<Problem> problems;
  for (int round = 0; round < 12; ++round) {
    const DType dtype = kAllDTypes[1 + round % 3];
    problems.push_back({Sum{1 + 5 * round * round * round}, dtype,
                        round % 4 == 0 ? dtype : DType::kF32, kGeneratedInputKinds[round % 5], 1});
  }
  return problems;
}

// For the operations that have no random problems above.
std::vector<Problem> SelftestProblems() {
  std::vector<Problem> problems;
  for (const Operation* operation : AllOperations()) {
    if (operation->family() == "gemm" || operation->family() == "conv") continue;
    for (const SuiteEntry& entry : operation->Entries(Suite::kSelftest)) {
      problems.push_back({operation->Read({entry.shape, entry.dtype}), entry.dtype,
                          entry.out_dtype.value_or(entry.dtype), entry.input, 1});
    }
  }
  return problems;
}

// Each half of a back end is tested on its own.
std::vector<BackendName> Halves() {
  std::vector<BackendName> halves;
  for (const BackendName& backend : BackendNames()) {
    if (backend.in_python) continue;  // The tests of the program have an interpreter for these.
    if (backend.on_gpu) halves.push_back({backend.name, true, false});
    if (backend.on_cpu) halves.push_back({backend.name, false, true});
  }
  return halves;
}

class Conformance : public testing::TestWithParam<BackendName> {};

TEST_P(Conformance, EveryVariantPassesOnRandomProblems) {
  const bool on_gpu = GetParam().on_gpu;
  const Backends backends = OpenBackends({GetParam().name}, {.threads = {1, 2}, .use_gpu = on_gpu});
  if (!backends.unavailable.empty()) GTEST_SKIP() << backends.unavailable.begin()->second;
  const Backend& backend = *backends.available[0];
  std::vector<Problem> problems = GemmProblems();
  std::ranges::copy(ConvProblems(), std::back_inserter(problems));
  std::ranges::copy(SumProblems(), std::back_inserter(problems));
  std::ranges::copy(SelftestProblems(), std::back_inserter(problems));
  int64_t passed = 0;
  for (const Problem& problem : problems) {
    if (!backend.Computes(OperationOf(problem))) continue;
    Problem as_run = problem;
    if (backend.is_reference()) as_run.dtype = as_run.out_dtype = DType::kF64;
    const Inputs inputs = GenerateInputs(problem);
    Judge judge(AnswersTo(problem, inputs, 1e30));
    Workbench workbench(backend.device(), as_run, inputs);
    for (const Variant& variant : backend.List(as_run, {}).variants) {
      SCOPED_TRACE(NameOf(problem) + " " + variant.name);
      EXPECT_EQ(variant.name.find_first_of("+*?[](){}|^$\\ "), std::string::npos);
      // A family's name, as a filter, must select it alone.
      for (const Operation* other : AllOperations()) {
        if (other->family() == OperationOf(problem).family()) continue;
        EXPECT_EQ(variant.name.find(other->family()), std::string::npos);
      }
      bool has_run = false;
      try {
        const Verdict verdict =
            CheckVariant(backend, variant, *backend.Prepare(as_run, variant), workbench, judge, 2,
                         [&](const Outputs&, Verdict&) { has_run = true; });
        EXPECT_THAT(verdict.faults, testing::IsEmpty());
        ++passed;
      } catch (const Unsupported& refusal) {
        EXPECT_FALSE(has_run) << refusal.what();
      }
    }
  }
  EXPECT_GT(passed, 10);
}

INSTANTIATE_TEST_SUITE_P(Backends, Conformance, testing::ValuesIn(Halves()), [](const auto& info) {
  return (info.param.on_gpu ? "gpu_" : "cpu_") + info.param.name;
});

}  // namespace
}  // namespace drift
