#include "bench/measure/problem_run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "bench/measure/checker.h"

namespace drift {
namespace {

constexpr double kCpuSecondsInAll = 8;
constexpr double kGpuWallSecondsInAll = 150;  // The checks come on top.

// A model gets no timing loop. Its row holds what its first run cost the host.
class FirstRunClock : public Runner {
 public:
  FirstRunClock(Runner& runner, Row& row) : runner_(runner), row_(row) {}

  void Run(const Operands& operands) override {
    if (!row_.timings.empty()) return runner_.Run(operands);
    row_.timings = {TimeOnce([&] { runner_.Run(operands); })};
  }

 private:
  Runner& runner_;
  Row& row_;
};

std::vector<Answer> FirstAnswers(const Inquiries& inquiries, const Problem& problem,
                                 const Inputs& inputs, double max_flops) {
  for (const auto& inquiry : inquiries) {
    if (std::vector<Answer> answers = inquiry->TakeAnswers(); !answers.empty()) return answers;
  }
  return AnswersTo(problem, inputs, max_flops);
}

bool Misbehaves(const Row& row) {
  return row.status == Status::kFailed || !row.verdict.faults.empty();
}

// A result file is meant to be published. Beside max_rel_err, an exact max_abs_err can give an
// output away too.
void HideValues(Verdict& verdict) {
  verdict.sample.clear();
  const auto blur = [](std::optional<double>& error) {
    if (error) error = std::strtod(fmt::format("{:.1e}", *error).c_str(), nullptr);
  };
  if (verdict.stall) {
    for (double* value : {&verdict.stall->value, &verdict.stall->answer})
      *value = std::strtod(fmt::format("{:.2e}", *value).c_str(), nullptr);
  }
  blur(verdict.errors.max_absolute);
  for (OutputVerdict& output : verdict.outputs) blur(output.errors.max_absolute);
}

std::string Remarks(const Row& row) {
  std::vector<std::string> remarks =
      row.verdict.faults.empty() ? row.verdict.notes : row.verdict.faults;
  if (row.verdict.stall) remarks.push_back(StallText(*row.verdict.stall));
  if (row.BreaksDeclaration())
    remarks.emplace_back("its library declares it repeatable, and it was not");
  if (!row.variant.note.empty()) remarks.push_back(row.variant.note);
  bool throttled = false;
  bool waits = false;
  for (const Timing& timing : row.timings) {
    throttled |= timing.has_conditions && timing.conditions.throttled_kept > 0;
    waits |= timing.has_conditions && !timing.conditions.launch_latency_excluded;
  }
  if (row.Seconds() && !row.HasSoundTime())
    remarks.emplace_back("its threads waited for a CPU, so its time is not ranked");
  if (throttled) remarks.emplace_back("timed while the GPU was throttled");
  if (waits)
    remarks.emplace_back("the call waits for the GPU, so its time includes launch latency");
  return fmt::format("{}", fmt::join(remarks, "; "));
}

}  // namespace

ProblemRun::ProblemRun(const Problem& problem, const RunSettings& settings,
                       const TensorFiles& files, Inquiries inquiries, CaseCounts counts)
    : problem_(problem),
      settings_(settings),
      counts_(counts),
      dump_(settings.dump_directory),
      inputs_(OperationOf(problem).Load(problem, files)),
      inquiries_(std::move(inquiries)),
      judge_(FirstAnswers(inquiries_, problem, inputs_.tensors, settings.reference_gflop * 1e9)) {
  const std::vector<Operand> operands = OperationOf(problem).Operands(problem);
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::string file =
        dump_.Write(inputs_.tensors[i], problem, operands[i].name, inputs_.digest);
    if (!file.empty()) input_files_[operands[i].name] = file;
  }
}

double ProblemRun::TimeoutSeconds() const {
  double flops = OperationOf(problem_).Flops(problem_);
  for (const auto& inquiry : inquiries_) flops = std::max(flops, inquiry->LargestFlops());
  return settings_.CallSeconds(flops);
}

Row ProblemRun::NewRow(const Case& chosen) const {
  const Backend& backend = *chosen.backend;
  Row row;
  row.problem = NameOf(problem_);
  row.backend = backend.name();
  row.variant = chosen.variant;
  row.on_gpu = !backend.device().is_host();
  row.source = backend.device().source();
  row.is_reference = backend.is_reference();
  row.is_teaching = backend.is_teaching();
  row.is_framework = backend.is_framework();
  row.in_use = chosen.in_use;
  row.input_digest = inputs_.digest;
  row.input_files = input_files_;
  row.repetitions = row.source == Source::kModelled ? 1 : settings_.timing.repetitions;
  row.time_unit = settings_.timing.unit;
  for (const auto& inquiry : inquiries_) inquiry->Label(chosen, row);
  return row;
}

void ProblemRun::DumpOutputs(const Outputs& outputs, Verdict& verdict) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    OutputVerdict& each = verdict.outputs[i];
    each.file =
        dump_.Write(outputs[i], problem_, outputs.size() == 1 ? "out" : each.name, each.digest);
  }
}

void ProblemRun::Release() {
  active_ = nullptr;
  runner_.reset();
}

void ProblemRun::SetUpWorkbench(const Case& chosen) {
  Device& device = chosen.backend->device();
  const Problem as_run = AsRunBy(*chosen.backend, problem_);
  if (workbench_ && &workbench_->device() == &device && workbench_->problem() == as_run) return;
  workbench_.reset();
  workbench_ = std::make_unique<Workbench>(device, as_run, inputs_.tensors);
}

void ProblemRun::Activate(const Case& chosen) {
  if (active_ == &chosen) return;
  Release();
  SetUpWorkbench(chosen);
  runner_ = chosen.backend->Prepare(workbench_->problem(), chosen.variant);
  active_ = &chosen;
}

void ProblemRun::Guarded(Row& row, const std::function<void()>& work) {
  has_output_ = !row.verdict.digest.empty();
  try {
    work();
  } catch (const Unsupported& unsupported) {
    if (has_output_) row.Fail(std::string("ran, and then declined: ") + unsupported.what());
    if (!has_output_) row.unsupported = unsupported.what();
  } catch (const std::bad_alloc&) {
    row.Fail("out of host memory");
  } catch (const std::exception& error) {
    row.Fail(error.what());
  }
}

void ProblemRun::Check(const Case& chosen, Row& row) {
  const Device& device = chosen.backend->device();
  SetUpWorkbench(chosen);
  const std::optional<int64_t> used_before = device.UsedBytes();
  std::optional<int64_t> used_after_first_run;
  Activate(chosen);
  const bool is_model = row.source == Source::kModelled;
  FirstRunClock clock(*runner_, row);
  row.verdict = CheckVariant(*chosen.backend, chosen.variant, is_model ? clock : *runner_,
                             *workbench_, judge_, is_model ? settings_.model_runs : settings_.runs,
                             [&](const Outputs& outputs, Verdict& verdict) {
                               used_after_first_run = device.UsedBytes();
                               NoteOutput();
                               DumpOutputs(outputs, verdict);
                               for (const auto& inquiry : inquiries_)
                                 inquiry->OnFirstRun(outputs, row);
                             });
  if (used_before && used_after_first_run) {
    row.memory = {std::max<int64_t>(0, *used_after_first_run - *used_before),
                  std::max({int64_t{0}, *used_after_first_run, device.UsedBytes().value_or(0)})};
  }
  for (const auto& inquiry : inquiries_)
    inquiry->AfterChecks(chosen, *runner_, *workbench_, *this, row);
}

TimingJob ProblemRun::JobFor(const Case& chosen) const {
  const TimingOptions& timing = settings_.timing;
  TimingJob job;
  job.device = &chosen.backend->device();
  if (job.device->is_host()) {
    job.min_seconds = timing.min_seconds.value_or(
        std::clamp(kCpuSecondsInAll / static_cast<double>(counts_.cpu), 0.05, 0.2));
    job.may_settle = !timing.min_seconds;
    return job;
  }
  const double share =
      std::clamp(kGpuWallSecondsInAll / static_cast<double>(counts_.gpu), 0.05, 1.0);
  job.wall_seconds =
      timing.wall_seconds.value_or(timing.min_seconds ? 2 * *timing.min_seconds : share);
  job.min_seconds = timing.min_seconds.value_or(job.wall_seconds);
  return job;
}

void ProblemRun::Conclude(const Case& chosen, Row& row) const {
  if (problem_.input == InputKind::kFile && !settings_.keep_sample) HideValues(row.verdict);
  if (row.status == Status::kFailed) return;
  if (!row.verdict.faults.empty()) row.status = Status::kWrong;
  row.message = Remarks(row);
  const Operation& operation = OperationOf(problem_);
  const Problem as_run = AsRunBy(*chosen.backend, problem_);
  for (Timing& timing : row.timings) {
    const std::string& statistic = timing.aggregate_name;
    if (row.source != Source::kMeasured) {
      timing.spread = {};
    } else if (statistic.empty() || statistic == "mean" || statistic == "median") {
      timing.gflops = operation.Flops(problem_) / timing.real_seconds / 1e9;
      if (operation.IsBoundByMemory())
        timing.gbytes_per_second =
            (InputBytes(as_run) + OutputBytes(as_run)) / timing.real_seconds / 1e9;
    }
  }
}

std::vector<Row> ProblemRun::Measure(const std::vector<const Case*>& cases,
                                     const std::function<void(const Case&)>& on_start) {
  std::vector<Row> rows(cases.size());
  // A variant that misbehaves may have damaged the inputs, so the next one gets them afresh.
  bool inputs_suspect = false;
  const auto turn_to = [&](size_t i) {
    if (active_ == cases[i]) return;
    on_start(*cases[i]);
    Release();
    if (inputs_suspect) workbench_.reset();
  };

  std::vector<size_t> checked;
  std::vector<TimingJob> jobs(cases.size());
  std::vector<TimingJob*> runnable;
  for (size_t i = 0; i < cases.size(); ++i) {
    Row& row = rows[i] = NewRow(*cases[i]);
    turn_to(i);
    Guarded(row, [&] {
      for (const auto& inquiry : inquiries_) {
        if (inquiry->Measure(*cases[i], *this, row)) return;
      }
      Check(*cases[i], row);
      checked.push_back(i);
      if (row.source == Source::kModelled) return;
      jobs[i] = JobFor(*cases[i]);
      jobs[i].enter = [&, i]() -> std::function<void()> {
        turn_to(i);
        inputs_suspect = Misbehaves(rows[i]);
        Activate(*cases[i]);
        workbench_->ResetOutput(workbench_->inputs());
        return [runner = runner_.get(), operands = &workbench_->inputs().operands] {
          runner->Run(*operands);
        };
      };
      runnable.push_back(&jobs[i]);
    });
    inputs_suspect = Misbehaves(row);
  }
  TimeJobs(runnable, settings_.timing);

  for (size_t i = 0; i < cases.size(); ++i) {
    if (jobs[i].enter) rows[i].timings = jobs[i].timings;
    if (!jobs[i].failure.empty()) rows[i].Fail("while being timed: " + jobs[i].failure);
    inputs_suspect |= Misbehaves(rows[i]);
  }
  Release();
  if (inputs_suspect) workbench_.reset();
  for (const size_t i : checked) {
    for (const auto& inquiry : inquiries_) {
      if (Misbehaves(rows[i])) break;
      on_start(*cases[i]);
      Guarded(rows[i], [&] { inquiry->AfterTiming(*cases[i], *this, rows[i]); });
    }
  }
  for (size_t i = 0; i < cases.size(); ++i) Conclude(*cases[i], rows[i]);
  return rows;
}

}  // namespace drift
