#include "bench/measure/checker.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "kernels/own_kernel.h"
#include "reference/tensor/digest.h"

namespace drift {
namespace {

constexpr int64_t kSampleSize = 64;
// A transform's error limit grows with the terms of a probe. It gets the fullest ones on which that
// stays below a half, down to this many bits.
constexpr int kThinnestProbePrecision = 4;
// A few sums of random signs may all be near zero, and would then be no measure of an error.
constexpr double kSmallestProbeNorm = 4;

// From the leading one to the last one.
int SignificantBits(double value) {
  return 53 - std::countr_zero(std::bit_cast<uint64_t>(value) | uint64_t{1} << 52);
}

// Calls visit(index, actual, expected) for every element.
template <typename Visit>
void ForEachPair(const Tensor& output, const Tensor& wanted, const Visit& visit) {
  std::vector<double> expected(Tensor::kChunk);
  ForEachChunk(output, [&](int64_t first, std::span<const double> actual) {
    wanted.Read(first, std::span(expected).first(actual.size()));
    for (int64_t i = 0; i < std::ssize(actual); ++i) visit(first + i, actual[i], expected[i]);
  });
}

// Likewise, wherever the two differ in value.
template <typename Visit>
void ForEachMismatch(const Tensor& output, const Workbench::StagedProbe& probe,
                     const Visit& visit) {
  if (Digest({&output}) == probe.expected_digest) return;
  ForEachPair(output, probe.expected, [&](int64_t index, double actual, double expected) {
    if (actual != expected) visit(index, actual, expected);
  });
}

class Checker {
 public:
  Checker(const Backend& backend, const Variant& variant, Runner& runner, Workbench& workbench,
          Judge& judge)
      : backend_(backend),
        variant_(variant),
        runner_(runner),
        workbench_(workbench),
        judge_(judge),
        problem_(workbench.problem()),
        operation_(OperationOf(problem_)),
        output_format_(FormatOf(problem_.out_dtype)) {
    for (size_t i = 0; i < judge.answers().size(); ++i)
      limits_.push_back(operation_.LimitOf(problem_, variant.arithmetic, judge.reference(i), i));
    verdict_.limit = limits_.front();
  }

  void CompareRuns(int runs, const OnFirstRun& on_first_run) {
    std::set<std::vector<std::string>> seen;
    std::vector<std::set<std::string>> seen_of(limits_.size());
    for (int run = 0; run < runs; ++run) {
      const Outputs& outputs = Execute(runner_, workbench_.inputs());
      if (run == 0) {
        DescribeFirstRun(problem_, outputs, judge_, verdict_);
        LookForStall(outputs.front());
        on_first_run(outputs, verdict_);
      }
      std::vector<std::string> digests;
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Finding& finding = judge_.Examine(outputs[i], i);
        digests.push_back(finding.digest);
        if (!seen_of[i].insert(finding.digest).second) continue;
        verdict_.outputs[i].distinct = static_cast<int>(seen_of[i].size());
        verdict_.worst_max_relative =
            std::max(verdict_.worst_max_relative, finding.errors.max_relative);
        HoldToLimit(outputs[i], i, finding);
      }
      seen.insert(digests);
    }
    verdict_.runs = runs;
    verdict_.distinct = static_cast<int>(seen.size());
  }

  void RunExactProbes() {
    ProbeSeries series =
        operation_.ExactProbes(problem_, variant_.arithmetic.NarrowestSumPrecision(kF64));
    while (Transforms() && ToleranceOn(series.sum) >= 0.5 &&
           series.precision > kThinnestProbePrecision)
      series = operation_.ExactProbes(problem_, series.precision - 1);
    if (series.count == 0 || !CanFollow(series)) return;
    const double tolerance = Transforms() ? ToleranceOn(series.sum) : 0;
    // That could not tell one integer from the next.
    if (tolerance >= 0.5) return RequireResemblance(series);
    verdict_.exact_probes = series.count;
    verdict_.probe_coverage = series.coverage;
    ForEachProbe(
        Workbench::ProbeKind::kExact, series.precision, series,
        [&](const Tensor& output, const auto& probe) {
          int64_t count = 0;
          std::string example;
          ForEachMismatch(output, probe, [&](int64_t index, double actual, double expected) {
            if (!(std::abs(actual - expected) <= tolerance) && count++ == 0)
              example = fmt::format("{} is {} instead of {}", output.layout().PositionText(index),
                                    actual, expected);
          });
          if (count > 0)
            Fault("probe",
                  fmt::format("on exact integers, {} outputs are off ({})", count, example));
        });
  }

  void MeasureInputBits() {
    const Arithmetic& declared = variant_.arithmetic;
    const int visible = std::min(FormatOf(problem_.dtype).precision, output_format_.precision);
    const ProbeSeries series = operation_.PrecisionProbes(problem_, visible);
    if (series.count == 0 || !CanFollow(series)) return;
    int kept = visible;
    ForEachProbe(Workbench::ProbeKind::kPrecision, visible, series,
                 [&](const Tensor& output, const auto& probe) {
                   ForEachMismatch(output, probe, [&](int64_t, double, double expected) {
                     kept = std::min(kept, SignificantBits(expected) - 1);
                   });
                 });
    verdict_.visible_bits = visible;
    verdict_.input_bits = kept;
    const int promised = std::min(
        {visible, declared.input.precision, declared.NarrowestSumPrecision(output_format_)});
    if (kept < promised) {
      Fault(
          "bits",
          fmt::format(
              "only {} significand bits of an input survive a single product, and {} are declared",
              kept, promised));
    } else if (kept > promised) {
      verdict_.notes.push_back(
          fmt::format("may cut inputs to {}, but kept {} bits here", declared.input.name, kept));
    }
  }

  // No output of a transform is a single product, so bits cannot be counted. But where its limit is
  // tight, its noise is far below the last bits that a cut to 11 would drop.
  void LookForCutInputs() {
    constexpr int kSeen = 13;
    const int visible = std::min(FormatOf(problem_.dtype).precision, output_format_.precision);
    const Arithmetic& declared = variant_.arithmetic;
    if (verdict_.exact_probes == 0 ||
        std::min({visible, declared.input.precision,
                  declared.NarrowestSumPrecision(output_format_)}) < kF32.precision) {
      return;
    }
    ForEachProbe(
        Workbench::ProbeKind::kPrecision, visible, operation_.PrecisionProbes(problem_, visible),
        [&](const Tensor& output, const auto& probe) {
          int64_t lost_less_kept = 0;
          ForEachPair(output, probe.expected, [&](int64_t, double actual, double expected) {
            const int bits = SignificantBits(expected);
            if (bits <= kTf32.precision || bits > kSeen) return;
            lost_less_kept += std::abs(actual - expected) < std::ldexp(1.0, -bits) ? -1 : 1;
          });
          if (lost_less_kept > 0)
            Fault("bits", fmt::format("no more than about 11 significand bits of an input survive, "
                                      "and {} are declared",
                                      declared.input.precision));
        });
  }

  Verdict Conclude() {
    if (verdict_.overflowed > 0) {
      verdict_.notes.emplace_back("the declared types overflow on these inputs");
    } else if (verdict_.exact_probes == 0 && Transforms()) {
      verdict_.notes.emplace_back(
          "this transform is too inexact for the exact probes, so only a gross fault would show");
    }
    if (underflowed_) verdict_.notes.emplace_back("the declared types underflow on these inputs");
    if (judge_.reference().underflows)
      verdict_.notes.emplace_back("the values are too small for the reference to size the error");
    if (verdict_.errors.broken_zeros > 0) {
      verdict_.notes.push_back(
          fmt::format("{} outputs whose terms are all zero came out as up to {:.2g}",
                      verdict_.errors.broken_zeros, verdict_.errors.max_where_unscaled));
    }
    if (verdict_.exact_probes > 0 && verdict_.probe_coverage < 1) {
      verdict_.notes.push_back(fmt::format("the exact probes reach {:.2g}% of the terms",
                                           100 * verdict_.probe_coverage));
    }
    return verdict_;
  }

 private:
  bool Transforms() const { return variant_.arithmetic.transform != Transform::kNone; }

  void LookForStall(const Tensor& output) {
    if (!(verdict_.errors.max_scaled > Stall::kLeastShare) || Transforms()) return;
    const Arithmetic& declared = variant_.arithmetic;
    verdict_.stall =
        FindStall(output, judge_.reference(), declared.partial_sums.value_or(declared.accumulator),
                  judge_.answers().front().terms_of());
  }

  // Whether the variant is told every scalar that the probes change.
  bool CanFollow(const ProbeSeries& series) {
    const Facts own = operation_.Describe(problem_);
    return std::ranges::all_of(operation_.Describe(series.problem), [&](const auto& fact) {
      if (own.at(fact.first) == fact.second || Takes(variant_, fact.first)) return true;
      const std::string note = fmt::format("not probed, as it has no parameter {}", fact.first);
      if (std::ranges::count(verdict_.notes, note) == 0) verdict_.notes.push_back(note);
      return false;
    });
  }

  // What is left when no bound is of use: an output that is not even near the answer is wrong.
  void RequireResemblance(ProbeSeries series) {
    series.count = 1;
    ForEachProbe(
        Workbench::ProbeKind::kExact, series.precision, series,
        [&](const Tensor& output, const auto& probe) {
          double squared_error = 0;
          double squared_size = 0;
          ForEachPair(output, probe.expected, [&](int64_t, double actual, double expected) {
            squared_error += (actual - expected) * (actual - expected);
            squared_size += expected * expected;
          });
          const double error = std::sqrt(
              squared_error / std::max(squared_size, kSmallestProbeNorm * kSmallestProbeNorm));
          if (!(error < 0.5))
            Fault("probe", fmt::format("on small integers, its L2 error is {:.2g}", error));
        });
  }

  double ToleranceOn(const SumOfProducts& sum) const {
    Reference bounds;
    bounds.sum = sum;
    const Limit limit =
        WorstCase(variant_.arithmetic, FormatOf(problem_.dtype), output_format_, bounds);
    return limit.absolute + limit.relative * static_cast<double>(sum.products) * sum.largest_left *
                                sum.largest_right;
  }

  // The first fault of each kind stands for the rest.
  void Fault(const std::string& kind, const std::string& message) {
    if (fault_kinds_.insert(kind).second) verdict_.faults.push_back(message);
  }

  const Outputs& Execute(Runner& runner, const Workbench::Stage& stage) {
    const Outputs& outputs = workbench_.Execute(runner, stage);
    if (!std::ranges::all_of(outputs, &Tensor::SurroundingsIntact))
      Fault("guard", "wrote outside its output");
    return outputs;
  }

  template <typename Visit>
  void ForEachProbe(Workbench::ProbeKind kind, int precision, const ProbeSeries& series,
                    const Visit& visit) {
    const std::unique_ptr<Runner> own =
        series.problem == problem_ ? nullptr : backend_.Prepare(series.problem, variant_);
    for (int64_t index = 0; index < series.count; ++index) {
      const Workbench::StagedProbe& probe = workbench_.StageProbe(kind, precision, series, index);
      visit(Execute(own ? *own : runner_, probe.stage)[series.output], probe);
    }
  }

  void HoldToLimit(const Tensor& output, size_t index, const Finding& finding) {
    const Limit& limit = limits_[index];
    const std::string what =
        limits_.size() == 1 ? "outputs" : "values of " + verdict_.outputs[index].name;
    const SumOfProducts& sum = judge_.reference(index).sum;
    const Errors& errors = finding.errors;
    // The figures settle nearly every case without another pass over the output.
    if (errors.max_absolute && errors.max_where_unscaled <= limit.absolute &&
        errors.max_scaled.value_or(0) <= limit.Least(sum.products + sum.addends)) {
      return;
    }
    Answer& answer = judge_.answers()[index];
    const LimitCheck check =
        CheckLimit(output, answer.Covering(finding.suspects), limit, answer.partial_sums());
    verdict_.overflowed = std::max(verdict_.overflowed, check.overflowed);
    // A NaN that is rounded to a narrow type may get the poison's bits, so an overflow can look
    // like it. An output that really is unwritten there fails the exact probes.
    if (finding.unwritten > 0 && (check.violations > 0 || SizeOf(problem_.out_dtype) >= 4)) {
      Fault("unwritten", fmt::format("left {} of {} {} unwritten", finding.unwritten,
                                     output.layout().Elements(), what));
    }
    underflowed_ |= check.violations == 0 && check.overflowed == 0 && !Transforms() &&
                    errors.max_scaled > limit.relative;
    if (check.violations <= finding.unwritten) return;
    verdict_.beyond_limit = true;
    Fault("limit", fmt::format("{} {} are beyond the error limit ({})", check.violations, what,
                               ViolationText(check, output.layout())));
  }

  const Backend& backend_;
  const Variant& variant_;
  Runner& runner_;
  Workbench& workbench_;
  Judge& judge_;
  const Problem& problem_;
  const Operation& operation_;
  Format output_format_;
  std::vector<Limit> limits_;  // By output.
  Verdict verdict_;
  bool underflowed_ = false;  // Only the limit's allowance for underflow let an output pass.
  std::set<std::string> fault_kinds_;
};

}  // namespace

std::vector<int64_t> OutputSampleIndices(const Problem& problem) {
  return SampleIndices(Random(problem.seed).Of("sample"),
                       OperationOf(problem).OutputLayout(problem).Elements(), kSampleSize);
}

void DescribeFirstRun(const Problem& problem, const Outputs& outputs, Judge& judge,
                      Verdict& verdict) {
  const std::vector<Operand> results = OperationOf(problem).Results(problem);
  std::vector<std::string> digests;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Finding& finding = judge.Examine(outputs[i], i);
    verdict.outputs.push_back({results[i].name, finding.digest, finding.errors});
    verdict.errors = Worst(verdict.errors, finding.errors);
    digests.push_back(finding.digest);
  }
  verdict.digest = JointDigest(digests);
  for (const int64_t index : OutputSampleIndices(problem))
    verdict.sample.push_back(outputs.front().At(index));
}

Verdict CheckVariant(const Backend& backend, const Variant& variant, Runner& runner,
                     Workbench& workbench, Judge& judge, int runs, const OnFirstRun& on_first_run) {
  Checker checker(backend, variant, runner, workbench, judge);
  checker.CompareRuns(runs, on_first_run);
  checker.RunExactProbes();
  variant.arithmetic.transform == Transform::kNone ? checker.MeasureInputBits()
                                                   : checker.LookForCutInputs();
  return checker.Conclude();
}

}  // namespace drift
