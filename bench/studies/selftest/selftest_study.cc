// --selftest: does every back end work on this machine?
#include "bench/studies/selftest/checks.h"
#include "bench/studies/selftest/timer_check.h"
#include "bench/studies/study.h"

namespace drift {
namespace {

class SelftestStudy : public Study {
 public:
  using Study::Study;

  void AddFlags(Flags& flags) override {
    flags.Switch("--selftest", is_on_, "Check every back end on this machine, on small problems");
  }

  void Prepare(const Flags& flags, ProblemFlags& problems) override {
    if (!is_on_) return;
    Selection& selection = job().selection;
    if (problems.HasMoreThanOperations() || !selection.filter.empty() || selection.shard ||
        flags.Given("--resume"))
      throw UsageError("--selftest has its own problems; --op and --backend narrow it");
    problems.suite = "selftest";
    selection.with_models = true;
    job().run.timing.TimeOneCall();
    if (!flags.Given("--runs")) job().run.runs = 2;
    if (!selection.search_seconds) selection.search_seconds = 0.5;
  }

  Json Start(const Backends& backends, const Announce& announce) const override {
    if (!is_on_) return Json::object();
    Json faults = Json::object();
    for (const auto& backend : backends.available) {
      const std::string device = backend->device().is_host() ? "cpu" : "gpu";
      if (faults.contains(device) || backend->is_framework()) continue;
      try {
        announce("checking the timer of the " + device);
        faults[device] = CheckTimer(backend->device());
      } catch (const std::exception& error) {
        faults[device] = error.what();
      }
    }
    return {{"timer_faults", faults}};
  }

  bool AddsLater(const std::string& key) const override { return key == "timer_faults"; }

  void BeforeWorkers() override {
    if (is_on_) checkup_ = RunDoctor(job().arguments, job().run.StepSeconds());
  }

  Ending Judge(const Results& results) const override {
    return is_on_ && results.Count(Status::kOk) > 0
               ? JudgeSelftest(results, job().set.purposes, checkup_)
               : Ending();
  }

  bool HasReport() const override { return is_on_; }
  std::string Report(const Results& results) const override {
    return SelftestText(results, job().set.purposes, checkup_);
  }

 private:
  bool is_on_ = false;
  Checkup checkup_;
};

}  // namespace

std::unique_ptr<Study> MakeSelftestStudy(Job& job) { return std::make_unique<SelftestStudy>(job); }

}  // namespace drift
