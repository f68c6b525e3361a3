#include "bench/studies/selftest/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "bench/base/text.h"
#include "kernels/backend_list.h"

namespace drift {
namespace {

constexpr size_t kMostFaultsShown = 3;

struct Check {
  std::string backend;
  std::string subject;
  int64_t passed = 0;
  std::vector<std::string> faults = {};
  std::string excuse = {};  // Why nothing may have run.

  std::string Outcome() const { return !faults.empty() ? "FAIL" : passed > 0 ? "PASS" : "SKIP"; }
};

std::string FaultOf(const Json& problem, const Row& row) {
  if (row.status == Status::kWrong || row.status == Status::kFailed)
    return fmt::format("{}: {}\n      {}", NameOf(row.status), row.message, row.rerun);
  const bool must_be_exact =
      problem["input"] == "integers" && row.variant.arithmetic.transform == Transform::kNone;
  if (!must_be_exact || row.verdict.errors.max_absolute == 0) return "";
  return fmt::format("{} is off by {} on integers", row.FullName(),
                     row.verdict.errors.max_absolute.value_or(NAN));
}

class Checks {
 public:
  Checks(const Results& results, const Purposes& purposes) {
    const Json& context = results.context();
    for (size_t index = 0; index < results.problems().size(); ++index) {
      const Json& problem = results.problems()[index];
      const std::string& subject = purposes.at(problem["name"]);
      for (const auto& backend : problem["backends"].items()) {
        Check& check = Find(backend.key(), subject);
        for (const char* list : {"unsupported", "left_out"}) {
          if (check.excuse.empty() && !backend.value()[list].empty())
            check.excuse = backend.value()[list][0]["reason"];
        }
      }
      results.ForEachRow(index, [&](const Row& row) {
        Add(Find(row.backend, subject), FaultOf(problem, row));
        HoldToPromise(row);
      });
    }
    FailIdleBackends();
    const Json timers = context.value("timer_faults", Json::object());
    for (const auto& timer : timers.items()) Add(Find("timer", timer.key()), timer.value());
    for (const auto& missing : context["unavailable_backends"].items())
      Find(missing.key(), "everything").excuse = missing.value();
    for (const Json& trouble : context["trouble"])
      Add(Find("run", "nothing else went wrong"), trouble);
    if (!context["complete"].get<bool>()) Add(Find("run", "it finished"), "it stopped early");
  }

  const std::vector<Check>& all() const { return checks_; }

  int64_t Count(const std::string& outcome) const {
    return std::ranges::count_if(checks_,
                                 [&](const Check& check) { return check.Outcome() == outcome; });
  }

 private:
  // A back end's checks stay together.
  Check& Find(const std::string& backend, const std::string& subject) {
    auto place = checks_.end();
    for (auto check = checks_.begin(); check != checks_.end(); ++check) {
      if (check->backend != backend) continue;
      if (check->subject == subject) return *check;
      place = check + 1;
    }
    return *checks_.insert(place, {backend, subject});
  }

  static void Add(Check& check, const std::string& fault) {
    fault.empty() ? void(++check.passed) : check.faults.push_back(fault);
  }

  // Against the first row that made the same promise, which is the GPU's if there is one.
  void HoldToPromise(const Row& row) {
    if (row.variant.same_bits.empty() || row.verdict.digest.empty()) return;
    const auto [first, is_first] =
        promised_.try_emplace({row.problem, row.backend, row.variant.same_bits}, row);
    if (is_first) return;
    const Row& other = first->second;
    const bool same = other.verdict.digest == row.verdict.digest && row.verdict.distinct == 1;
    Add(Find(row.backend,
             other.on_gpu == row.on_gpu ? "same bits on any threads" : "same bits on GPU and CPU"),
        same ? "" : fmt::format("{} differs from {}", row.FullName(), other.FullName()));
  }

  // One that opens and then declines every problem does not work.
  void FailIdleBackends() {
    std::map<std::string, bool> has_run;
    for (const Check& check : checks_) has_run[check.backend] |= check.Outcome() != "SKIP";
    for (Check& check : checks_) {
      if (!has_run[check.backend]) check.faults.push_back("it ran nothing at all: " + check.excuse);
    }
  }

  std::vector<Check> checks_;
  std::map<std::array<std::string, 3>, Row> promised_;
};

std::string LineOf(const Check& check) {
  const size_t total = check.passed + check.faults.size();
  const std::string detail = total == 0                                           ? check.excuse
                             : check.backend == "timer" || check.backend == "run" ? ""
                             : check.faults.empty()
                                 ? fmt::format("{} variants", total)
                                 : fmt::format("{} of {} variants", check.faults.size(), total);
  return Wrapped(fmt::format(
      "{}  {:<10} {}", check.Outcome(), check.backend,
      detail.empty() ? check.subject : fmt::format("{:<25} {}", check.subject, detail)));
}

std::string WithoutHome(std::string text) {
  const char* variable = std::getenv("HOME");
  const std::string home = std::string(variable != nullptr ? variable : "") + "/";
  for (size_t at = 0; home.size() > 2 && (at = text.find(home, at)) != std::string::npos;)
    text.replace(at, home.size(), "~/");
  return text;
}

// Empty unless a GPU is expected, and a back end that was asked for did not open on it.
std::string WhyGpuIsUntested(const Json& context, const Checkup& checkup) {
  const Json& unavailable = context["unavailable_backends"];
  for (const BackendName& backend : BackendNames()) {
    const std::string label = backend.GpuLabel();
    if (backend.in_python) continue;
    if (!checkup.expects_gpu || !backend.on_gpu || !unavailable.contains(label)) continue;
    return fmt::format("this machine has a GPU, and {} could not be tested: {}", label,
                       unavailable[label].get<std::string>());
  }
  return "";
}

}  // namespace

Ending JudgeSelftest(const Results& results, const Purposes& purposes, const Checkup& checkup) {
  if (Checks(results, purposes).Count("FAIL") > 0)
    return {kExitWrongOrFailed, "the self-test failed"};
  const std::string why = WhyGpuIsUntested(results.context(), checkup);
  return {why.empty() ? kExitFine : kExitCannotTell, why};
}

std::string SelftestText(const Results& results, const Purposes& purposes, const Checkup& checkup) {
  const Checks checks(results, purposes);
  std::string lines;
  std::string faults;
  for (const Check& check : checks.all()) {
    lines += LineOf(check);
    if (!check.faults.empty()) faults += LineOf(check);
    for (size_t i = 0; i < std::min(check.faults.size(), kMostFaultsShown); ++i)
      faults += fmt::format("    {}\n", check.faults[i]);
  }
  const Json& gpu = results.context()["gpu"];
  const bool is_whole = WhyGpuIsUntested(results.context(), checkup).empty();
  const char* outcome = checks.Count("FAIL") > 0 ? "FAILED" : is_whole ? "passed" : "INCOMPLETE";
  const std::string verdict =
      fmt::format("Self-test {}: {} checks passed, {} failed, {} skipped. {}\n", outcome,
                  checks.Count("PASS"), checks.Count("FAIL"), checks.Count("SKIP"),
                  gpu.is_null() ? "No GPU was tested."
                                : fmt::format("The GPU was {} {}.",
                                              gpu["simulated"].get<bool>() ? "a SIMULATED" : "the",
                                              gpu["name"].get<std::string>()));
  return fmt::format("{}\nFor a bug report, paste this block:\n```\n{}{}\n{}```\n\n{}", lines,
                     verdict, faults, WithoutHome(checkup.text), verdict);
}

}  // namespace drift
