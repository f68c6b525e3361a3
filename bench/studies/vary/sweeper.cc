#include "bench/studies/vary/sweeper.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "bench/plan/budget.h"
#include "bench/studies/vary/child.h"
#include "kernels/own_kernel.h"

namespace drift {
namespace {

// Why the outputs, which lie end to end in `values`, are wrong, or nothing. They are those of
// `subject`, which is `as_run` or its first row or image.
std::string FaultIn(std::span<const double> values, const Problem& subject, const Problem& as_run,
                    const Arithmetic& arithmetic, std::span<Answer> answers) {
  const Operation& operation = OperationOf(as_run);
  const std::vector<Operand> results = operation.Results(subject);
  int64_t violations = 0;
  for (size_t i = 0; i < answers.size(); ++i) {
    const int64_t size = results[i].layout.Elements();
    Tensor output(results[i].dtype, Layout::RowMajor({size}));
    output.Write(0, values.first(size));
    values = values.subspan(size);
    violations +=
        answers[i]
            .Check(output, operation.LimitOf(as_run, arithmetic, answers[i].reference(), i))
            .violations;
  }
  return violations == 0
             ? ""
             : fmt::format("{} outputs are unwritten or beyond the error limit", violations);
}

Problem FirstOfBatch(const Problem& problem) {
  return OperationOf(problem).Dissect(problem).value().with_batch(1);
}

// What one value gave.
struct Bits {
  Tally::Signature signature;
  std::vector<size_t> crowd;
};

void GroupByBits(const std::vector<Bits>& all, const Stimuli& stimuli, Sweep& sweep) {
  std::vector<const Bits*> groups;  // The latest of each, which has the most rows.
  std::vector<std::set<uint64_t>> outputs(stimuli.sets.size());
  for (size_t i = 0; i < all.size(); ++i) {
    Sweep::Value& value = sweep.values[i];
    if (!value.not_run.empty()) continue;
    const auto same_rows = [&](const Bits* other) {
      return std::ranges::mismatch(other->crowd, all[i].crowd).in1 == other->crowd.end();
    };
    const auto same = [&](const Bits* other) {
      return other->signature == all[i].signature && same_rows(other);
    };
    value.group = static_cast<int>(std::ranges::find_if(groups, same) - groups.begin());
    if (!std::ranges::all_of(groups, same_rows)) outputs.back() = {0, 1};
    (value.group == std::ssize(groups) ? groups.emplace_back() : groups[value.group]) = &all[i];
    for (size_t set = 0; const std::vector<uint64_t>& hashes : all[i].signature) {
      value.unstable |= hashes.size() > 1;
      if (!value.is_remedy) outputs[set].insert(hashes.begin(), hashes.end());
      ++set;
    }
  }
  sweep.inputs = stimuli.names;
  for (size_t set = 0; set < outputs.size(); ++set) {
    if (outputs[set].size() > 1 && std::ranges::count(sweep.differs_on, stimuli.names[set]) == 0)
      sweep.differs_on.push_back(stimuli.names[set]);
  }
}

}  // namespace

std::span<Answer> Sweeper::SubjectAnswers() {
  if (subject_answers_.empty()) {
    const Problem single = FirstOfBatch(problem_);
    subject_inputs_ = RestoredFor(single, own_);
    for (size_t i = 0; i < OutputsComparedAlong("batch", problem_); ++i)
      subject_answers_.emplace_back(single, subject_inputs_, job_.run.reference_gflop * 1e9, i);
  }
  return subject_answers_;
}

Recutter* Sweeper::RecutterFor(const Axis& axis) {
  const std::optional<Recut> recut = RecutFor(axis.name, problem_);
  if (!recut) return nullptr;
  const size_t outputs = OutputsComparedAlong(axis.name, problem_);
  return &recutters_.try_emplace(axis.name, recut->subject, outputs, problem_, own_, job_)
              .first->second;
}

Sweep Sweeper::Along(const Axis& axis, const std::vector<Point>& points, const Case& chosen,
                     std::vector<std::string>& faults) {
  const Backend& backend = *chosen.backend;
  const bool by_batch = axis.kind == Axis::Kind::kBatch;
  Sweep sweep{axis.name};
  double flops = 0;
  for (const Point& point : points) {
    sweep.values.push_back(
        {.value = point.value, .not_run = point.refusal, .is_remedy = point.is_remedy});
    flops += OperationOf(problem_).Flops(point.problem) *
             static_cast<double>(std::max<size_t>(1, point.calls.size()));
  }
  if (const std::string excuse = WhySweepLeftOut(job_.selection, backend, flops); !excuse.empty()) {
    for (Sweep::Value& value : sweep.values) value.not_run = excuse;
    return sweep;
  }

  Recutter* const recutter = RecutterFor(axis);
  const Stimuli& stimuli =
      recutter != nullptr
          ? recutter->stimuli()
          : trials_.Begin(by_batch ? std::optional(std::get<int64_t>(points.back().value))
                                   : std::nullopt);
  const Problem as_run = AsRunBy(backend, recutter != nullptr ? stimuli.problem : problem_);
  Tally tally(stimuli.sets.size());
  std::vector<Bits> bits(points.size());
  for (size_t i = 0; i < points.size(); ++i) {
    const Point& point = points[i];
    if (!point.refusal.empty()) continue;
    const std::string place = fmt::format("at {} {}: ", axis.name, TextOf(point.value));
    std::string fault;
    const OutputSink sink = [&](size_t set, std::span<double> values, const Observation& seen) {
      const bool is_new = tally.Add(set, values, !point.is_remedy);
      // The user's variable may well change the precision that a variant has declared.
      if (is_new && set == 0 && seen.arithmetic && fault.empty() && axis.kind != Axis::Kind::kEnv)
        fault = FaultIn(
            values, by_batch ? FirstOfBatch(as_run) : as_run, as_run,
            HasMeasuredArithmetic(chosen.variant) ? chosen.variant.arithmetic : *seen.arithmetic,
            recutter != nullptr ? recutter->answers()
            : by_batch          ? SubjectAnswers()
                                : answers_);
    };
    Observation seen;
    try {
      seen = point.in_new_process  ? TryInChild(job_, chosen, point, sink)
             : recutter != nullptr ? recutter->Run(backend, chosen.variant.name, point, sink)
                                   : trials_.Run(backend, chosen.variant.name, point, sink);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(place + error.what());
    }
    bits[i] = {tally.EndPoint(), seen.crowd};
    Sweep::Value& value = sweep.values[i];
    value.not_run = seen.not_run;
    value.declared_to_vary = seen.declared_to_vary;
    value.chosen = seen.chosen;
    value.seconds = seen.seconds;
    if (axis.kind == Axis::Kind::kStreams) value.memory_bytes = seen.memory_bytes;
    if (seen.not_run.empty())
      sweep.workspace_bytes = std::max(sweep.workspace_bytes, seen.workspace_bytes);

    if (seen.wrote_outside) fault = "wrote outside its output";
    if (fault.empty()) continue;
    faults.push_back(place + fault);
    for (size_t rest = i + 1; rest < points.size(); ++rest)
      sweep.values[rest].not_run = "the sweep stopped at a wrong output";
    break;
  }
  GroupByBits(bits, stimuli, sweep);
  sweep.size = tally.Size(FormatOf(as_run.out_dtype));
  return sweep;
}

std::vector<Sweep> Sweeper::Run(const Case& chosen, std::vector<std::string>& faults) {
  std::vector<Sweep> sweeps;
  try {
    for (const Axis& axis : axes_) {
      const std::vector<Point> points = PointsOf(axis, problem_, *chosen.backend, chosen.variant);
      if (!points.empty() && faults.empty()) sweeps.push_back(Along(axis, points, chosen, faults));
    }
  } catch (...) {
    trials_.DropDeviceMemory();
    throw;
  }
  if (!faults.empty()) trials_.DropDeviceMemory();
  return sweeps;
}

}  // namespace drift
