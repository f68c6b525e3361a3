// --kernel: the flag, the arithmetic of a kernel that declares none, and one that never ran.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "bench/base/text.h"
#include "bench/measure/checker.h"
#include "bench/studies/study.h"
#include "kernels/own_kernel.h"
#include "reference/error/declaration.h"
#include "reference/error/diagnosis.h"
#include "reference/tensor/files/tensor_file.h"

namespace drift {
namespace {

// The items of a declaration.
using Words = std::vector<std::string>;

std::string Joined(const Words& words) { return fmt::format("{}", fmt::join(words, ",")); }

// From the most accurate down. Each includes the small liberties of a matrix unit.
std::vector<Words> Candidates(DType dtype) {
  const bool is_wide = SizeOf(dtype) >= 4;
  const Words narrow = dtype == DType::kF64 ? Words{"f32"}
                       : is_wide            ? Words{"tf32", "f16", "bf16"}
                       : IsFp8(dtype)       ? Words{"f32_14bit"}
                                            : Words{std::string(NameOf(dtype))};
  std::vector<Words> candidates{{}};
  for (const std::string key : {"input=", "partial_sums=", "accumulator="}) {
    for (const std::string& type : narrow) {
      if (key == "input=" ? !is_wide : type == "tf32") continue;
      candidates.push_back({key + type});
      if (is_wide && key != "input=") candidates.back().push_back("input=" + type);
    }
  }
  for (Words& words : candidates)
    words.insert(words.end(), {"output_roundings=2", "truncates", "flushes_subnormals"});
  return candidates;
}

// A kernel that fails as plain arithmetic is held to the first arithmetic that it passes. A wide
// limit would excuse faults too, so its output must also look like that of lower precision.
class Measuring : public Inquiry {
 public:
  explicit Measuring(const Problem& problem) : problem_(problem) {}

  void AfterChecks(const Case& chosen, Runner& runner, Workbench& workbench, ProblemRun& run,
                   Row& row) override {
    if (!HasMeasuredArithmetic(chosen.variant) || row.verdict.faults.empty()) return;
    const Diagnosis diagnosis = Diagnose(workbench.Execute(runner, workbench.inputs()), run);
    if (diagnosis.kind == Diagnosis::Kind::kBug)
      return row.verdict.faults.push_back(diagnosis.explanation);

    Variant variant = chosen.variant;
    const auto check = [&](const Words& words, int runs, const drift::OnFirstRun& on_first_run) {
      variant.arithmetic = ReadDeclaration(Joined(words), problem_.dtype);
      return CheckVariant(*chosen.backend, variant, runner, workbench, run.judge(), runs,
                          on_first_run);
    };
    const auto passes = [&](const Words& words) {
      // Narrow sums thin the probes out, and an output as good as this one does not call for them.
      if (NarrowsSums(words) && diagnosis.kind == Diagnosis::Kind::kRounding) return false;
      return check(words, 1, [](const Outputs&, Verdict&) {}).faults.empty();
    };
    const std::vector<Words> candidates = Candidates(problem_.dtype);
    const auto found = std::ranges::find_if(candidates, passes);
    if (found == candidates.end()) return;
    Words words = *found;
    for (const std::string& word : *found) {
      Words fewer = words;
      std::erase(fewer, word);
      if (!fewer.empty() && passes(fewer)) words = fewer;
    }

    const double coverage = row.verdict.probe_coverage;
    row.verdict = check(words, row.verdict.runs, [&](const Outputs& outputs, Verdict& verdict) {
      run.DumpOutputs(outputs, verdict);
    });
    row.variant.arithmetic = variant.arithmetic;
    // Narrow sums excuse so much that the probes must vouch for them, and a wide type has no call
    // for them.
    const bool is_probed = row.verdict.exact_probes > 0 && row.verdict.probe_coverage >= coverage;
    const bool is_shown = diagnosis.kind != Diagnosis::Kind::kUnclear &&
                          (!NarrowsSums(words) || (is_probed && SizeOf(problem_.dtype) < 4));
    if (!is_shown) row.status = Status::kUnclear;
    row.verdict.notes.push_back(
        is_shown ? fmt::format("its arithmetic measures as \"{}\"", Joined(words))
                 : fmt::format("it errs as the arithmetic \"{}\" can, and so could a fault. If "
                               "that is meant, declare it",
                               Joined(words)));
  }

 private:
  bool NarrowsSums(const Words& words) const {
    return ReadDeclaration(Joined(words), problem_.dtype).NarrowestSumPrecision(kF64) <
           PlainArithmetic(problem_.dtype).accumulator.precision;
  }

  // The worst of the outputs'.
  Diagnosis Diagnose(const Outputs& outputs, ProblemRun& run) const {
    std::vector<Diagnosis> all;
    for (size_t i = 0; i < outputs.size(); ++i) {
      all.push_back(OperationOf(problem_).Diagnose(problem_, run.inputs().tensors,
                                                   run.judge().answers()[i], outputs[i], i));
    }
    return std::ranges::max(all, {}, &Diagnosis::kind);
  }

  const Problem& problem_;
};

class KernelStudy : public Study {
 public:
  using Study::Study;

  void AddFlags(Flags& flags) override {
    flags.Repeated("--kernel", Given(), "FILE.py:FUNCTION|LIBRARY.so",
                   "Add your own kernel as a row; may be repeated");
  }

  void Prepare(const Flags& /*flags*/, ProblemFlags& /*problems*/) override {
    if (Given().empty() && std::ranges::count(job().selection.backends, kOwnBackend) > 0)
      throw UsageError("the back end kernel needs --kernel");
  }

  std::string_view OwnBackend() const override { return kOwnBackend; }

  std::vector<NamedFile> FilesRead() const override {
    std::vector<NamedFile> files;
    for (const std::string& argument : Given()) {
      const size_t suffix = argument.rfind(".py:");
      files.push_back(
          {"--kernel", suffix == std::string::npos ? argument : argument.substr(0, suffix + 3)});
    }
    return files;
  }

  std::unique_ptr<Inquiry> Begin(const Problem& problem) const override {
    return Given().empty() ? nullptr : std::make_unique<Measuring>(problem);
  }

  std::string RerunFlags(const Row& row) const override {
    std::string text;
    for (const std::string& argument : Given())
      text += " --kernel=" + Quoted(argument.starts_with('/') ? WithoutFolder(argument) : argument);
    return row.backend == kOwnBackend ? text : "";
  }

  // The libraries' rows must not let a run pass in which the user's kernel had none.
  Ending Judge(const Results& results) const override {
    if (Given().empty() || job().selection.shard || job().selection.list_only) return {};
    if (job().selection.gpu_required && results.context()["gpu"].is_null())
      return {kExitCannotTell, "--device names a GPU, and no kernel could use it"};
    std::set<std::string> ran;
    std::map<std::string, std::string> omitted;  // To the first reason.
    for (size_t i = 0; i < results.problems().size(); ++i) {
      results.ForEachRow(i, [&](const Row& row) {
        if (row.backend == kOwnBackend) ran.insert({row.variant.name, "*"});
      });
      const Json census = results.problems()[i]["backends"].value(kOwnBackend, Json::object());
      for (const char* list : {"left_out", "unsupported"}) {
        for (const Json& omission : census.value(list, Json::array()))
          omitted.emplace(omission["variant"], omission["reason"]);
      }
    }
    for (const auto& [variant, reason] : omitted) {
      if (!ran.contains(variant))
        return {kExitCannotTell, fmt::format("kernel/{} ran on no problem: {}", variant, reason)};
    }
    return {};
  }

 private:
  std::vector<std::string>& Given() const { return job().selection.backend_options.kernels; }
};

}  // namespace

std::unique_ptr<Study> MakeKernelStudy(Job& job) { return std::make_unique<KernelStudy>(job); }

}  // namespace drift
