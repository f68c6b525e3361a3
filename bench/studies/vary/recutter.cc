#include "bench/studies/vary/recutter.h"

#include <algorithm>
#include <cmath>

#include "bench/base/pulse.h"
#include "bench/plan/plan.h"

namespace drift {
namespace {

constexpr double kMostKeptBytes = 2e9;

// Visits the rows that a tensor of `part` shares with its namesake in the other problem: where each
// starts in the two, in logical order, and its length.
void ForEachSharedRun(const Overlap& part, const Operand& tensor, const Layout& other,
                      const std::function<void(int64_t own, int64_t other, int64_t size)>& visit) {
  const size_t rank = std::max(tensor.layout.shape.size(), other.shape.size());
  const auto ranked = [&](std::vector<int64_t> numbers, int64_t missing) {
    numbers.insert(numbers.begin(), rank - std::min(rank, numbers.size()), missing);
    return std::vector(numbers.end() - static_cast<int64_t>(rank), numbers.end());
  };
  const auto given = part.shifts.find(tensor.name);
  const auto shift = ranked(given == part.shifts.end() ? std::vector<int64_t>() : given->second, 0);
  const auto own_shape = ranked(tensor.layout.shape, 1);
  const auto other_shape = ranked(other.shape, 1);
  const std::function<void(size_t, int64_t, int64_t)> descend = [&](size_t axis, int64_t own,
                                                                    int64_t there) {
    const int64_t first = std::max<int64_t>(0, -shift[axis]);
    const int64_t end = std::min(own_shape[axis], other_shape[axis] - shift[axis]);
    own *= own_shape[axis];
    there = there * other_shape[axis] + shift[axis];
    for (int64_t at = first; at < end; ++at) {
      if (axis + 1 == rank) return visit(own + at, there + at, end - at);
      descend(axis + 1, own + at, there + at);
    }
  };
  descend(0, 0, 0);
}

// It must change no output, and can be many times the size of the problem, so a short cycle will
// do.
void FillWithNoise(Tensor& tensor) {
  constexpr int64_t kCycle = 4099;
  std::vector<double> noise(kCycle + Tensor::kChunk);
  for (int64_t i = 0; double& value : noise)
    value = static_cast<double>(Random(0).At(i++).Below(513)) / 128 - 2;
  const int64_t size = tensor.layout().Elements();
  for (int64_t first = 0; first < size; first += Tensor::kChunk)
    tensor.Write(first,
                 std::span(noise).subspan(first % kCycle, std::min(Tensor::kChunk, size - first)));
}

Inputs InputsOfPart(const Overlap& part, const Problem& whole, const Inputs& inputs) {
  const Operation& operation = OperationOf(whole);
  const std::vector<Operand> sources = operation.Operands(whole);
  Inputs made;
  std::vector<double> run;
  for (const Operand& operand : operation.Operands(part.problem)) {
    Tensor& tensor = made.emplace_back(operand.dtype, operand.layout);
    const auto source = std::ranges::find(sources, operand.name, &Operand::name);
    if (source == sources.end()) {
      tensor.Fill([](int64_t, int64_t, std::span<double> values) { std::ranges::fill(values, 0); });
      continue;
    }
    int64_t shared = 0;
    ForEachSharedRun(part, operand, source->layout,
                     [&](int64_t, int64_t, int64_t size) { shared += size; });
    if (shared < operand.layout.Elements()) FillWithNoise(tensor);
    ForEachSharedRun(part, operand, source->layout, [&](int64_t own, int64_t other, int64_t size) {
      run.resize(size);
      inputs[source - sources.begin()].Read(other, run);
      tensor.Write(own, run);
    });
  }
  Pulse::Beat();
  return made;
}

Format Coarser(const Format& one, const Format& other) {
  return std::pair(other.precision, other.max_finite) < std::pair(one.precision, one.max_finite)
             ? other
             : one;
}

// A library may choose another kernel for each call. This allows what either does.
Arithmetic Looser(Arithmetic one, const Arithmetic& other) {
  one.input = Coarser(one.input, other.input);
  one.accumulator = Coarser(one.accumulator, other.accumulator);
  if (other.partial_sums) {
    const bool unknown = other.partial_count == 0 || (one.partial_sums && one.partial_count == 0);
    one.partial_count = unknown ? 0 : std::max(one.partial_count, other.partial_count);
    one.partial_sums = Coarser(*other.partial_sums, one.partial_sums.value_or(kF64));
  }
  one.truncates |= other.truncates;
  one.flushes_subnormals |= other.flushes_subnormals;
  one.pieces_per_product = std::max(one.pieces_per_product, other.pieces_per_product);
  one.output_roundings = std::max(one.output_roundings, other.output_roundings);
  return one;
}

}  // namespace

Recutter::Recutter(const Overlap& subject, size_t outputs, const Problem& problem,
                   const Inputs& own, const Job& job)
    : job_(job), stimuli_(MakeStimuli(subject.problem, InputsOfPart(subject, problem, own))) {
  for (size_t i = 0; i < outputs; ++i)
    answers_.emplace_back(stimuli_.problem, stimuli_.sets[0], job.run.reference_gflop * 1e9, i);
}

const Stimuli& Recutter::StimuliOfCall(const Point& point, size_t call) {
  const std::pair key(point.value, call);
  if (kept_.contains(key)) return kept_.at(key);
  if (kept_bytes_ > kMostKeptBytes) {
    kept_.clear();
    kept_bytes_ = 0;
  }
  const Overlap& part = point.calls[call];
  Stimuli cut{part.problem, stimuli_.names, {}};
  for (const Inputs& inputs : stimuli_.sets) {
    cut.sets.push_back(InputsOfPart(part, stimuli_.problem, inputs));
    kept_bytes_ += InputBytes(part.problem);
  }
  return kept_.emplace(key, std::move(cut)).first->second;
}

Observation Recutter::Run(const Backend& backend, const std::string& variant, const Point& point,
                          const OutputSink& sink) {
  const Operation& operation = OperationOf(stimuli_.problem);
  const std::vector<Operand> wholes = operation.Results(stimuli_.problem);
  std::vector<int64_t> starts{0};  // The outputs lie end to end.
  for (size_t i = 0; i < answers_.size(); ++i)
    starts.push_back(starts.back() + wholes[i].layout.Elements());
  std::vector outputs(stimuli_.sets.size(), std::vector<double>(starts.back(), NAN));
  Observation all;
  for (size_t i = 0; i < point.calls.size(); ++i) {
    const Overlap& call = point.calls[i];
    const std::vector<Operand> results = operation.Results(call.problem);
    const OutputSink place = [&](size_t set, std::span<double> values, const Observation&) {
      for (size_t j = 0; j < answers_.size(); ++j) {
        const auto copy = [&](int64_t own, int64_t other, int64_t size) {
          std::ranges::copy(values.subspan(own, size), outputs[set].begin() + starts[j] + other);
        };
        ForEachSharedRun(call, results[j], wholes[j].layout, copy);
        values = values.subspan(results[j].layout.Elements());
      }
    };
    Observation seen =
        Trials(StimuliOfCall(point, i), job_).Run(backend, variant, {{}, call.problem}, place);
    if (!seen.not_run.empty()) return seen;
    if (i == 0) all = seen;
    if (all.arithmetic && seen.arithmetic)
      all.arithmetic = Looser(*all.arithmetic, *seen.arithmetic);
    all.workspace_bytes = std::max(all.workspace_bytes, seen.workspace_bytes);
    all.declared_to_vary |= seen.declared_to_vary;
    all.wrote_outside |= seen.wrote_outside;
  }
  for (size_t set = 0; set < outputs.size(); ++set) sink(set, outputs[set], all);
  return all;
}

}  // namespace drift
