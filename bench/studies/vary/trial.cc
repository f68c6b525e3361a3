#include "bench/studies/vary/trial.h"

#include <algorithm>
#include <cstring>

#include "bench/measure/timer.h"
#include "bench/plan/plan.h"
#include "bench/studies/vary/counterpart.h"
#include "reference/tensor/gather.h"
#include "reference/units.h"

namespace drift {
namespace {

constexpr int kMostRounds = 5;  // On several streams.
constexpr double kTimedSeconds = 0.05;

}  // namespace

const Stimuli& Trials::Begin(std::optional<int64_t> largest_batch) {
  largest_batch_ = largest_batch;
  if (!stimuli_.contains(largest_batch)) {
    stimuli_.emplace(largest_batch, largest_batch ? MakeBatchStimuli(problem_, own_, *largest_batch)
                                                  : MakeStimuli(problem_, own_));
  }
  present_ = &stimuli_.at(largest_batch);
  return *present_;
}

// Stands stay for the next variant while they take less than a quarter of what is free.
Stand& Trials::StandFor(const Backend& backend, const Point& point) {
  const Stimuli& stimuli = *present_;
  Device& device = backend.device();
  const Problem whole = AsRunBy(backend, largest_batch_ ? stimuli.problem : point.problem);
  double held_bytes = 0;
  for (const Held& held : stands_) {
    if (held.device != &device) continue;
    if (held.stimuli == &stimuli && held.problem == whole && held.offset == point.offset)
      return *held.stand;
    held_bytes += held.bytes;
  }
  const double bytes = InputBytes(whole) * static_cast<double>(stimuli.sets.size()) +
                       OutputBytes(whole) * point.streams;
  if (held_bytes + bytes > device.AvailableBytes() / 4)
    std::erase_if(stands_, [&](const Held& held) { return held.device == &device; });
  if (bytes > device.AvailableBytes())
    throw Unsupported("the sweep's tensors take " + BytesText(bytes) + ", more than is free");
  auto stand = std::make_unique<Stand>(device, stimuli, whole, point.offset);
  stands_.push_back({&stimuli, &device, whole, point.offset, bytes, std::move(stand)});
  return *stands_.back().stand;
}

void Trials::Deliver(const Outputs& outputs, size_t set, Observation& seen,
                     const OutputSink& sink) const {
  if (!largest_batch_) {
    std::vector<double> values;
    for (const Tensor& output : outputs) {
      values.resize(values.size() + output.layout().Elements());
      output.Read(0, std::span(values).last(output.layout().Elements()));
    }
    return sink(set, values, seen);
  }
  const std::span compared = std::span(outputs).first(OutputsComparedAlong("batch", problem_));
  const int axis = OperationOf(problem_).Dissect(problem_).value().output_batch_axis;
  const int64_t batch = outputs.front().layout().shape[axis];
  std::vector<double> values;
  std::vector<double> previous;
  const Stimuli& stimuli = *present_;
  for (int64_t position = 0; position < batch; ++position) {
    if (!HoldsSubject(set, position)) continue;
    values.clear();
    for (const Tensor& output : compared) {
      const int64_t size = output.layout().Elements() / batch;
      values.resize(values.size() + size);
      ReadSlice(output, axis, position, std::span(values).last(size));
    }
    if (stimuli.ends_in_crowd && set + 1 == stimuli.sets.size()) {
      seen.crowd.push_back(std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes()}));
      continue;
    }
    if (position > 0 &&
        std::memcmp(values.data(), previous.data(), std::span(values).size_bytes()) == 0)
      continue;
    previous = values;
    sink(set, values, seen);
  }
}

std::optional<double> Trials::Time(Device& device, const std::function<void()>& work) const {
  if (device.source() == Source::kModelled) return std::nullopt;
  TimingOptions timing = job_.run.timing;
  timing.repetitions = 1;
  TimingJob job;
  job.enter = [&] { return work; };
  job.device = &device;
  job.min_seconds = timing.min_seconds.value_or(kTimedSeconds);
  job.wall_seconds = timing.wall_seconds.value_or(2 * job.min_seconds);
  TimeJobs({&job}, timing);
  if (!job.failure.empty()) throw std::runtime_error("while being timed: " + job.failure);
  // So short a timing has no room to average out a disturbance.
  return device.source() == Source::kMeasured ? std::optional(job.timings.front().spread.median)
                                              : std::nullopt;
}

Observation Trials::Run(const Backend& backend, const std::string& name, const Point& point,
                        const OutputSink& sink) {
  Observation seen;
  Device& device = backend.device();
  const Problem problem = AsRunBy(backend, point.problem);
  const auto on_streams = [&](const std::function<void(int)>& queue) {
    point.streams > 1 ? device.OnStreams(point.streams, queue) : queue(0);
  };
  bool has_run = false;
  try {
    const Variant variant = CounterpartOf(backend, name, problem, point.circumstances);
    seen.chosen = ChosenName(variant);
    seen.declared_to_vary = variant.declared_repeatable == false;
    seen.arithmetic = variant.arithmetic;
    if (!point.circumstances.workspace_limit) seen.workspace_bytes = variant.workspace_bytes;
    Stand& stand = StandFor(backend, point);
    stand.Resize(problem);
    std::vector<Operands> operands(point.streams);
    const auto reset = [&](size_t set) {
      for (int stream = 0; stream < point.streams; ++stream)
        operands[stream] = stand.Reset(set, stream);
    };
    reset(0);

    std::vector<std::unique_ptr<Runner>> runners;
    on_streams([&](int stream) {
      if (stream == 0 || !point.one_runner) runners.push_back(backend.Prepare(problem, variant));
    });
    const std::function<void(int)> call = [&](int stream) {
      runners[point.one_runner ? 0 : stream]->Run(operands[stream]);
    };
    const std::function<void()> work = [&] { on_streams(call); };

    const int rounds = point.streams > 1 ? std::clamp(job_.run.runs, 2, kMostRounds) : 1;
    for (int round = 0; round < rounds; ++round) {
      for (size_t set = 0; set < present_->sets.size(); ++set) {
        if (has_run) reset(set);
        // Held until all is queued, every stream is sure to be busy when the next call is made. A
        // first call may have to wait for the device, so it is never held.
        round > 0 ? void(device.Time(work, {.hold_stream = true})) : work();
        for (int stream = 0; stream < point.streams; ++stream) {
          const Outputs& outputs = stand.Fetch(stream);
          has_run = true;
          seen.wrote_outside |= !std::ranges::all_of(outputs, &Tensor::SurroundingsIntact);
          Deliver(outputs, set, seen, sink);
        }
      }
    }
    if (!point.is_timed || seen.wrote_outside) return seen;
    reset(0);
    if (const std::optional<double> seconds = Time(device, work))
      seen.seconds = *seconds / point.streams;
    // What they give back. What they took would include the kernels that a first call loads.
    const std::optional<int64_t> used = device.UsedBytes();
    runners.clear();
    if (used) seen.memory_bytes = std::max<int64_t>(0, *used - device.UsedBytes().value_or(*used));
  } catch (const Unsupported& unsupported) {
    if (has_run)
      throw std::runtime_error(std::string("ran, and then declined: ") + unsupported.what());
    seen.not_run = unsupported.what();
  }
  return seen;
}

}  // namespace drift
