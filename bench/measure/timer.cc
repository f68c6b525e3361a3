#include "bench/measure/timer.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "bench/base/pulse.h"
#include "kernels/cpu/host_device.h"
#include "kernels/cpu/waiting.h"

namespace drift {
namespace {

// A GPU timing aims at the first number of samples, and has the second even past its budget.
constexpr double kWantedSamples = 10;
constexpr double kFewestSamples = 3;
// A timing has settled when its mean's standard error is this share of it, given enough to tell.
constexpr double kSettledError = 0.01;
constexpr size_t kSamplesToSettle = 5;
constexpr double kSecondsToSettle = 0.02;
// A CPU timing is spoiled if its threads waited for more than this share of it. Waking a thread
// takes some microseconds on an idle machine too, so a very short timing must wait for longer.
constexpr double kMostWaiting = 0.2;
constexpr double kLeastWaitingSeconds = 1e-3;
// The CPU time of another process that does the work. As a counter, it gets its aggregates.
constexpr const char* kOtherCpuSeconds = "other_cpu_seconds";

Spread SpreadOf(std::vector<double> samples, int64_t calls_per_sample) {
  std::ranges::sort(samples);
  const size_t count = samples.size();
  const double mean =
      std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(count);
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return {.samples = std::ssize(samples),
          .calls_per_sample = calls_per_sample,
          .min = samples.front(),
          .median = (samples[(count - 1) / 2] + samples[count / 2]) / 2,
          .max = samples.back(),
          .stddev = count > 1 ? std::sqrt(squares / static_cast<double>(count - 1)) : 0};
}

bool HasSettled(const std::vector<double>& samples, double seconds) {
  if (samples.size() < kSamplesToSettle || seconds < kSecondsToSettle) return false;
  const Spread spread = SpreadOf(samples, 1);
  return spread.stddev <= kSettledError * spread.median * std::sqrt(samples.size());
}

// One job's benchmark body. A repetition is a single iteration to Google Benchmark, which would
// otherwise find a count by trials that it throws away, and cannot leave its loop early.
class Body {
 public:
  Body(TimingJob& job, const TimingOptions& options)
      : job_(job),
        sampler_(*job.device, options.cold_cache, job.wall_seconds),
        has_deadline_(!job.device->is_host() && !options.iterations),
        warmup_seconds_(options.warmup_seconds),
        calls_(options.iterations) {
    if (job.device->is_host()) return;
    Guarded([&] {
      const int64_t within_budget = CallsWithinBudget();
      if (!calls_) calls_ = job.device->source() == Source::kMeasured ? within_budget : 1;
    });
  }

  // Skipping only some repetitions crashes Google Benchmark, and so does an escaping exception. So
  // a job that has failed idles through its loops, and its timings are dropped.
  void Run(benchmark::State& state) {
    if (Guarded([&] { Measure(state); })) return;
    while (state.KeepRunning()) state.SetIterationTime(1);
  }

  void Collect(const benchmark::BenchmarkReporter::Run& run) {
    if (!job_.failure.empty()) return;
    const bool repetition = run.run_type == benchmark::BenchmarkReporter::Run::RT_Iteration;
    const size_t entry = repetition ? std::stoul(run.report_label) : entries_.size() - 1;
    Timing timing = repetition ? entries_[entry] : Timing();
    timing.aggregate_name = run.aggregate_name;
    timing.is_fraction = !repetition && run.aggregate_unit == benchmark::kPercentage;
    if (!repetition) timing.iterations = run.iterations;
    timing.real_seconds =
        timing.is_fraction ? run.real_accumulated_time : run.GetAdjustedRealTime();
    timing.cpu_seconds = timing.is_fraction ? run.cpu_accumulated_time : run.GetAdjustedCPUTime();
    const double calls = timing.is_fraction ? 1 : static_cast<double>(calls_made_[entry]);
    timing.cpu_seconds /= calls;
    for (const auto& [name, counter] : run.counters) timing.counters[name] = counter.value / calls;
    if (const auto other = timing.counters.extract(kOtherCpuSeconds))
      timing.cpu_seconds = other.mapped();
    if (!repetition) timing.disturbed = std::ranges::any_of(job_.timings, &Timing::disturbed);
    job_.timings.push_back(timing);
  }

 private:
  // Returns whether the job is still sound.
  bool Guarded(const std::function<void()>& step) {
    try {
      if (job_.failure.empty()) step();
    } catch (const std::exception& error) {
      job_.failure = error.what();
    }
    return job_.failure.empty();
  }

  // The first call may load a kernel or allocate, so it is never timed, and never held back.
  std::function<void()> Enter() {
    std::function<void()> call = job_.enter();
    do {
      warmup_seconds_ -= std::max(1e-6, job_.device->Time(call, {}).seconds);
      Pulse::Beat();
    } while (warmup_seconds_ > 0);
    return call;
  }

  // A GPU sample can cost a hundred times its timed part, so a trial sees how many fit the budget.
  int64_t CallsWithinBudget() {
    const std::function<void()> call = Enter();
    seconds_per_call_ = sampler_.Take(call, 1);
    const int64_t batch = sampler_.CallsPerSample(seconds_per_call_);
    const double sample_seconds = sampler_.Take(call, batch) * static_cast<double>(batch);
    // One slow sample must not decide; a budget that turns out too tight is enforced later.
    const double first_wall_seconds = sampler_.last_wall_seconds();
    sampler_.Take(call, batch);
    const double wall_seconds = std::min(first_wall_seconds, sampler_.last_wall_seconds());
    const double wanted = std::max(kWantedSamples, std::ceil(job_.min_seconds / sample_seconds));
    const double affordable = std::max(kFewestSamples, job_.wall_seconds / wall_seconds);
    sampler_.CollectConditions();
    return batch * static_cast<int64_t>(std::min(wanted, affordable));
  }

  void Measure(benchmark::State& state) {
    const std::function<void()> call = Enter();
    const int64_t most = calls_.value_or(INT64_MAX);
    int64_t batch = std::min(sampler_.CallsPerSample(seconds_per_call_), most);
    std::vector<double> samples;
    int64_t made = 0;
    int64_t timed = 0;
    double seconds = 0;
    double wall_seconds = 0;
    const auto has_enough = [&] {
      const bool has_spread = static_cast<double>(samples.size()) >= kFewestSamples;
      if (calls_)
        return timed == most || (has_deadline_ && wall_seconds > job_.wall_seconds && has_spread);
      return has_spread &&
             (seconds >= job_.min_seconds || (job_.may_settle && HasSettled(samples, seconds)));
    };
    const int process = job_.device->WorkingProcess();
    const CpuUse before = CpuUseOf(process);
    while (state.KeepRunning()) {
      while (samples.empty() || !has_enough()) {
        const int64_t calls = std::min(batch, most - timed);
        samples.push_back(sampler_.Take(call, calls));
        made += calls;
        timed += calls;
        seconds += samples.back() * static_cast<double>(calls);
        wall_seconds += sampler_.last_wall_seconds();
        if (calls_ || sampler_.CallsPerSample(samples.back()) <= 2 * batch) continue;
        // These samples were too short to hide the clock.
        batch = sampler_.CallsPerSample(samples.back());
        samples.clear();
        seconds = 0;
        timed = 0;
      }
      state.SetIterationTime(seconds / static_cast<double>(timed));
    }
    if (!calls_) calls_ = timed;
    state.SetLabel(std::to_string(entries_.size()));  // Tells which entry a report is about.
    calls_made_.push_back(made);
    Timing& entry = entries_.emplace_back();
    entry.iterations = timed;
    const CpuUse after = CpuUseOf(process);
    if (process != 0)
      state.counters[kOtherCpuSeconds] = after.main_thread_seconds - before.main_thread_seconds;
    entry.disturbed =
        job_.device->is_host() && after.waiting_seconds - before.waiting_seconds >
                                      std::max(kMostWaiting * seconds, kLeastWaitingSeconds);
    entry.spread = SpreadOf(std::move(samples), batch);
    entry.conditions = sampler_.CollectConditions();
    entry.has_conditions = !job_.device->is_host();
    seconds_per_call_ = entry.spread.median;
  }

  TimingJob& job_;
  Sampler sampler_;
  bool has_deadline_;
  double warmup_seconds_;
  std::optional<int64_t> calls_;  // Of a repetition. The first one may settle it.
  double seconds_per_call_ = 1;
  std::vector<Timing> entries_;
  std::vector<int64_t> calls_made_;  // By entry, those of dropped samples included.
};

// Benchmarks are registered under the index of their body.
class Collector : public benchmark::BenchmarkReporter {
 public:
  explicit Collector(std::vector<Body>& bodies) : bodies_(bodies) {}

  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) bodies_[std::stoul(run.run_name.function_name)].Collect(run);
  }

 private:
  std::vector<Body>& bodies_;
};

}  // namespace

void InitialiseTimer(const TimingOptions& options) {
  // The library keeps a pointer to the first argument.
  static std::vector<std::string> flags;
  flags = {"drift_bench", "--v=" + std::to_string(options.verbosity)};
  if (options.interleave) flags.emplace_back("--benchmark_enable_random_interleaving=true");
  if (!options.perf_counters.empty())
    flags.push_back("--benchmark_perf_counters=" + options.perf_counters);
  std::vector<char*> arguments;
  arguments.reserve(flags.size());
  for (std::string& flag : flags) arguments.push_back(flag.data());
  auto count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
}

void TimeJobs(const std::vector<TimingJob*>& jobs, const TimingOptions& options) {
  if (jobs.empty()) return;
  std::vector<Body> bodies;
  bodies.reserve(jobs.size());
  for (TimingJob* job : jobs) {
    const std::string name = std::to_string(bodies.size());
    Body& body = bodies.emplace_back(*job, options);
    auto* registered = benchmark::RegisterBenchmark(
        name.c_str(), [&body](benchmark::State& state) { body.Run(state); });
    registered->UseManualTime()->Unit(benchmark::kSecond)->Iterations(1);
    registered->Repetitions(options.repetitions);
  }
  Collector collector(bodies);
  benchmark::RunSpecifiedBenchmarks(&collector, ".");
  benchmark::ClearRegisteredBenchmarks();
}

Timing TimeOnce(const std::function<void()>& work) {
  Timing timing;
  timing.iterations = 1;
  timing.real_seconds = HostDevice().Time(work, {}).seconds;
  return timing;
}

}  // namespace drift
