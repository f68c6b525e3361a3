#include "reference/error/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <set>

#include "reference/error/named_faults.h"
#include "reference/numbers/convert.h"

namespace drift {
namespace {

using Kind = Diagnosis::Kind;

// Libraries often keep this many partial sums in the output's type. A fault that hides among their
// errors is of three roundings.
constexpr double kFewParts = 9;
// N parts that are added one by one err by 0.3 sqrt(N) roundings, and the worst output by this.
constexpr double kWalkOfParts = 2;
// Apart from PartsOf, no library is known to keep more parts than this in bf16.
constexpr double kMostNarrowParts = 64;
// The most that passes, as a share of the partial sums' size: for an accumulator one rounding to
// bf16, and with narrow partial sums three. Real arithmetic can lose more, but so can a fault.
constexpr double kMostFromSums = 0x1p-8;
constexpr double kMostFromParts = 3 * kMostFromSums;
// What Winograd's transforms multiply a rounding by, about, against the largest output.
constexpr double kTransformGrowth = 64;
// An output follows the answer for shortened inputs if it is this many times nearer to that one.
constexpr double kNearer = 4;

// How an input may have lost bits before it was multiplied.
struct InputLoss {
  const char* text;
  double (*apply)(double);
};

template <int kBits, double (*kToInteger)(double)>
double Shortened(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(kToInteger(std::ldexp(fraction, kBits)), exponent - kBits);
}

std::vector<InputLoss> LossesOf(DType dtype) {
  if (dtype == DType::kF64) return {{"rounded to f32", Shortened<24, rint>}};
  if (dtype != DType::kF32) return {};
  return {{"rounded to TF32", Shortened<11, round>},
          {"cut to TF32", Shortened<11, trunc>},
          {"rounded to f16", [](double value) { return RoundTo(DType::kF16, value); }},
          {"rounded to TF32 with ties to even", Shortened<11, rint>},
          {"rounded to bf16", Shortened<8, rint>},
          {"cut to bf16", Shortened<8, trunc>}};
}

template <typename Change>
Tensor Changed(const Tensor& tensor, DType dtype, const Change& change) {
  Tensor changed(dtype, tensor.layout());
  changed.Fill([&](int64_t row, int64_t first_column, std::span<double> values) {
    tensor.Read(row * tensor.layout().Columns() + first_column, values);
    for (double& value : values) value = change(value);
  });
  return changed;
}

template <typename Test>
bool AllValues(const Tensor& tensor, const Test& test) {
  bool all = true;
  ForEachChunk(tensor, [&](int64_t, std::span<const double> values) {
    all = all && std::ranges::all_of(values, test);
  });
  return all;
}

// A narrower type that holds every value. A few values may fit one by chance.
std::optional<Format> NarrowerFormatOf(const Tensor& output) {
  constexpr size_t kEnoughValues = 16;
  std::set<double> seen;
  const bool too_few = AllValues(output, [&](double value) {
    if (std::isfinite(value)) seen.insert(value);
    return seen.size() < kEnoughValues;
  });
  for (const DType dtype : {DType::kBf16, DType::kF16, DType::kF32}) {
    const auto holds = [&](double value) {
      return std::isnan(value) || RoundTo(dtype, value) == value;
    };
    if (!too_few && SizeOf(dtype) < SizeOf(output.dtype()) && AllValues(output, holds))
      return FormatOf(dtype);
  }
  return std::nullopt;
}

// The sum of the errors of the finite outputs.
double Distance(const Tensor& output, const Reference& answer) {
  double distance = 0;
  for (int64_t i = 0; i < std::ssize(answer.value); ++i) {
    const double error = std::abs(output.At(answer.IndexOf(i)) - answer.value[i]);
    if (std::isfinite(error)) distance += error;
  }
  return distance;
}

// PyTorch's own gradients add to the output, in its type, once for each tap or each image.
double PartsOf(const Problem& problem) {
  const Conv* conv = std::get_if<Conv>(&problem.op);
  if (conv == nullptr || conv->pass == Conv::Pass::kForward) return 1;
  return static_cast<double>(conv->pass == Conv::Pass::kWeightGradient ? conv->n : conv->Taps());
}

Limit Capped(Limit limit, double most = kMostFromSums) {
  limit.of_sums = std::min(limit.of_sums, most);
  return limit;
}

// With roundings that share a sign, up to a sum that stops growing.
Limit Stalling(Limit limit) {
  limit.of_drift = 2 * limit.relative;
  return limit;
}

// Arithmetic that is seldom used, and the error that it is allowed.
struct Excuse {
  Limit limit;
  std::string cause;
};

class Examiner {
 public:
  Examiner(const Problem& problem, const Inputs& inputs, Answer& answer, const Tensor& output)
      : problem_(problem),
        inputs_(inputs),
        partial_sums_(answer.partial_sums()),
        suspects_(answer.Suspects(output)),
        reference_(answer.Covering(suspects_)),
        output_(output),
        max_flops_(answer.max_flops()),
        declared_(FormatOf(problem.out_dtype)),
        narrower_(NarrowerFormatOf(output)),
        stored_(narrower_.value_or(declared_)),
        terms_(static_cast<double>(reference_.sum.products + reference_.sum.addends)),
        parts_(PartsOf(problem)),
        lean_(LeanOf(output, reference_, stored_)),
        exact_(IsExactInAnyOrder()),
        walks_(Walks()) {}

  Diagnosis Conclude() const {
    const bool on_unit = SizeOf(problem_.dtype) < 4 && MayTruncate();
    const LimitCheck usual = Measure(Capped(Sums(declared_, false)), reference_);
    if (usual.violations == 0) {
      return {Kind::kRounding,
              fmt::format("ordinary rounding, as from sums in {}",
                          PlainArithmetic(problem_.dtype).accumulator.name),
              usual.overflowed};
    }
    if (const LimitCheck unit = Measure(Capped(Sums(declared_, on_unit)), reference_);
        unit.violations == 0) {
      return {Kind::kRounding, "ordinary rounding, as from a matrix unit that truncates its sums",
              unit.overflowed};
    }
    if (std::optional<Diagnosis> reduced = LookForReducedPrecision()) return *std::move(reduced);
    const std::string fault =
        NameFault(output_, reference_, Sums(stored_, false), walks_, TermsOf(problem_, inputs_));
    if (fault.empty()) {
      if (std::optional<Diagnosis> parts = LookForNarrowParts(usual)) return *std::move(parts);
    }

    LimitCheck least{.violations = INT64_MAX};
    const auto try_all = [&](const std::vector<Excuse>& excuses) -> std::optional<Diagnosis> {
      for (const auto& [limit, cause] : excuses) {
        const LimitCheck check = Measure(limit, reference_);
        if (check.violations < least.violations) least = check;
        if (check.violations > 0) continue;
        const std::string size = usual.worst_ratio < 1e9
                                     ? fmt::format("up to {:.1f} times", usual.worst_ratio)
                                     : "far beyond";
        return Diagnosis{
            Kind::kUnclear,
            fmt::format("{} what rounding usually reaches. {} could do that, and so could a fault",
                        size, cause),
            check.overflowed};
      }
      return std::nullopt;
    };
    // A steady bias looks like a factor or like missing terms. Noise looks like neither.
    if (std::optional<Diagnosis> unclear = try_all(BiasedExcuses(MayTruncate() || fault.empty())))
      return *std::move(unclear);
    if (!fault.empty()) return {Kind::kBug, "a bug: " + fault};
    if (std::optional<Diagnosis> unclear = try_all(NoisyExcuses())) return *std::move(unclear);
    return {Kind::kBug, BugText(least, output_.layout())};
  }

 private:
  static PartialSums::TermsOf TermsOf(const Problem& problem, const Inputs& inputs) {
    return [&](int64_t index) { return OperationOf(problem).Terms(problem, inputs, index); };
  }

  // Truncation shrinks.
  bool MayTruncate() const { return lean_.outward <= 0; }
  bool IsNarrow() const { return stored_ == kF16 || stored_ == kBf16; }

  // For other inputs, at the same outputs.
  Reference ReferenceFor(const Problem& problem, const Inputs& inputs) const {
    Reference reference = OperationOf(problem).ComputeReference(problem, inputs, max_flops_, 0);
    if (suspects_.empty() || reference.indices.empty()) return reference;
    return Widened(reference, suspects_, TermsOf(problem, inputs));
  }

  // Integers whose every partial sum fits the accumulator.
  bool IsExactInAnyOrder() const {
    const auto whole = [](double value) { return value == std::floor(value); };
    const SumOfProducts& sum = reference_.sum;
    const double largest =
        std::ldexp(1.0, IsFp8(problem_.dtype) ? kShortF32.precision - 1 : kF32.precision - 1);
    return whole(sum.alpha) && whole(sum.beta) && !sum.correlation &&
           std::ranges::all_of(reference_.scale, [&](double scale) { return scale < largest; }) &&
           std::ranges::all_of(inputs_,
                               [&](const Tensor& input) { return AllValues(input, whole); });
  }

  // For each output, the root of the sum of its squared terms: how far its partial sums stray.
  std::vector<double> Walks() const {
    Problem squared = problem_;
    if (squared.dtype != DType::kF64) squared.dtype = squared.out_dtype = DType::kF32;
    if (Gemm* gemm = std::get_if<Gemm>(&squared.op)) {
      gemm->alpha *= gemm->alpha;
      gemm->beta *= gemm->beta;
    }
    Inputs squares;
    for (const Tensor& input : inputs_)
      squares.push_back(Changed(input, squared.dtype, [](double value) { return value * value; }));
    Reference sums = ReferenceFor(squared, squares);
    if (sums.indices != reference_.indices) return {};
    // A square may have left the range of its type.
    for (size_t i = 0; i < sums.scale.size(); ++i) {
      const double scale = reference_.scale[i];
      sums.scale[i] =
          std::fmax(scale / std::sqrt(terms_), std::fmin(std::sqrt(sums.scale[i]), scale));
    }
    return std::move(sums.scale);
  }

  // Sums in f32, or in f64 if the output is that wide. A matrix unit's errors share a sign, so they
  // grow with the number of terms and not with its root.
  Arithmetic Summing(const Format& output, bool on_unit) const {
    Arithmetic arithmetic{.input = FormatOf(problem_.dtype),
                          .accumulator = output == kF64 ? kF64 : kF32,
                          .truncates = on_unit,
                          .output_roundings = reference_.sum.addends > 0 ? 2 : 1};
    arithmetic.flushes_subnormals = std::max(arithmetic.input.min_exponent, output.min_exponent) <=
                                    arithmetic.accumulator.min_exponent;
    return arithmetic;
  }

  // What the arithmetic usually reaches, with `narrow_steps` roundings' worth from partial sums.
  Limit Typical(const Arithmetic& arithmetic, const Format& output, double narrow_steps = 0) const {
    Limit limit = DeriveLimit(arithmetic, arithmetic.input, output, reference_);
    const double steps = kWalkMargin * std::sqrt(terms_) + (arithmetic.truncates ? terms_ : 0);
    limit.of_answer = output == arithmetic.accumulator ? 0 : output.UnitRoundoff();
    limit.of_sums = reference_.sum.addends > 0 ? limit.of_answer : 0;
    if (!exact_ || arithmetic.partial_sums)
      limit.of_sums += steps * arithmetic.accumulator.UnitRoundoff();
    if (arithmetic.partial_sums)
      limit.of_sums += narrow_steps * arithmetic.partial_sums->UnitRoundoff();
    limit.of_drift = 0;
    return limit;
  }

  Limit Sums(const Format& output, bool on_unit) const {
    return Typical(Summing(output, on_unit), output);
  }

  Limit NarrowSums(const Format& format, double parts, double steps) const {
    Arithmetic arithmetic = Summing(stored_, true);
    arithmetic.partial_sums = format;
    arithmetic.partial_count = static_cast<int>(std::min<double>(parts, INT_MAX));
    return Typical(arithmetic, stored_, steps);
  }

  // A loss of input bits is shown by the answer to the shortened inputs, which the output then has.
  std::optional<Diagnosis> LookForReducedPrecision() const {
    const std::string kept_as =
        narrower_ ? fmt::format("every value fits {0}, so --dtype={0} may be the real problem",
                                narrower_->name)
                  : "";
    if (narrower_) {
      const LimitCheck check = Measure(Capped(Sums(stored_, MayTruncate())), reference_);
      if (check.violations == 0) {
        return Diagnosis{Kind::kReducedPrecision, "rounding in a narrower type: " + kept_as,
                         check.overflowed};
      }
    }
    for (const InputLoss& loss : LossesOf(problem_.dtype)) {
      Inputs shortened;
      for (const Tensor& input : inputs_) {
        const bool is_factor = shortened.size() < 2;
        shortened.push_back(is_factor ? Changed(input, input.dtype(), loss.apply) : input);
      }
      const Reference answer = ReferenceFor(problem_, shortened);
      const LimitCheck check = Measure(Capped(Sums(stored_, true)), answer);
      if (check.violations > 0 || check.overflowed > 0) continue;
      // A deep sum's allowance holds both answers, and a loss may have changed no input at all.
      if (Measure(Sums(stored_, true), reference_).violations == 0 &&
          !(kNearer * Distance(output_, answer) < Distance(output_, reference_)))
        continue;
      return Diagnosis{Kind::kReducedPrecision,
                       fmt::format("reduced precision: it is the answer for inputs {}{}", loss.text,
                                   narrower_ ? "; " + kept_as : "")};
    }
    return std::nullopt;
  }

  // Their errors are noise, which leans no way. With fp8, the unit's short sum is the likelier
  // cause.
  std::optional<Diagnosis> LookForNarrowParts(const LimitCheck& usual) const {
    if (!IsNarrow() || IsFp8(problem_.dtype) || lean_.outward != 0 || lean_.upward != 0)
      return std::nullopt;
    const double steps = std::max(std::sqrt(kFewParts), kWalkOfParts * std::sqrt(parts_));
    const Limit limit = NarrowSums(stored_, std::max(kFewParts, parts_), steps);
    // Partial sums far above the answer would make this an excuse for a gross error.
    PartialSums by_chance([](int64_t) { return std::vector<double>(); });
    const LimitCheck check =
        CheckLimit(output_, reference_, Capped(limit, kMostFromParts), by_chance, walks_);
    if (check.violations > 0 || check.overflowed > usual.overflowed) return std::nullopt;
    return Diagnosis{
        Kind::kReducedPrecision,
        fmt::format("reduced precision, as from {} partial sums kept in {}",
                    parts_ > kFewParts ? fmt::format("{}", parts_) : "a few", stored_.name),
        check.overflowed};
  }

  std::vector<Excuse> BiasedExcuses(bool truncating) const {
    std::vector<Excuse> excuses{
        {Sums(stored_, truncating), "Terms in an unlucky order, or sums that truncate,"}};
    if (!exact_)
      excuses[0].limit.of_drift = 2 * terms_ * Summing(stored_, true).accumulator.UnitRoundoff();
    if (IsFp8(problem_.dtype)) {
      excuses.push_back(
          {NarrowSums(kShortF32, 2 * terms_, kWalkMargin * std::sqrt(terms_) + terms_),
           "An fp8 unit's 14-bit sum"});
    }
    if (IsNarrow() && parts_ > kFewParts) {
      Limit alike = Stalling(NarrowSums(stored_, parts_, 0));
      alike.of_sums = excuses[0].limit.of_sums;
      alike.of_drift = std::min(alike.of_drift, parts_ * stored_.UnitRoundoff());
      excuses.push_back({alike, fmt::format("{} partial sums kept in {}", parts_, stored_.name)});
    }
    return excuses;
  }

  std::vector<Excuse> NoisyExcuses() const {
    std::vector<Excuse> excuses;
    if (IsNarrow()) {
      const double parts =
          stored_ == kF16 ? terms_ : std::min(terms_, std::max(kMostNarrowParts, parts_));
      const Limit limit = NarrowSums(stored_, parts, 3 * std::sqrt(parts) + 2);
      excuses.push_back({limit, fmt::format("Partial sums kept in {}", stored_.name)});
      if (stored_ == kF16 || parts_ > kMostNarrowParts) {
        excuses.push_back(
            {Stalling(limit), fmt::format("A sum in {} that stops growing", stored_.name)});
      }
    }
    if (const std::optional<Correlation>& correlation = reference_.sum.correlation) {
      Limit transform = Sums(stored_, true);
      double largest = 0;
      for (size_t i = 0; i < reference_.value.size(); ++i) {
        const double walk = walks_.empty() ? reference_.scale[i] / std::sqrt(terms_) : walks_[i];
        largest = std::max(largest, std::abs(reference_.value[i]) + walk);
      }
      // Where every product is zero, a transform still mixes inputs that are not.
      if (largest == 0) largest = reference_.sum.largest_left * correlation->kernel_sum;
      // Winograd's algorithms need a filter with several taps, and only they run in TF32.
      const bool has_taps =
          std::ranges::any_of(correlation->axes, [](const auto& axis) { return axis.filter > 1; });
      const Format narrowest = has_taps && stored_ == kF32 ? kTf32 : stored_;
      transform.absolute += std::min(kTransformGrowth * narrowest.UnitRoundoff(), 0.05) * largest;
      excuses.push_back({transform, has_taps ? "A Winograd or FFT algorithm" : "An FFT algorithm"});
    }
    return excuses;
  }

  LimitCheck Measure(const Limit& limit, const Reference& answer) const {
    return CheckLimit(output_, answer, limit, partial_sums_, walks_);
  }

  const Problem& problem_;
  const Inputs& inputs_;
  PartialSums& partial_sums_;
  std::vector<int64_t> suspects_;
  const Reference& reference_;
  const Tensor& output_;
  double max_flops_;
  Format declared_;
  std::optional<Format> narrower_;
  Format stored_;  // The narrower of the two.
  double terms_;
  double parts_;
  Lean lean_;
  bool exact_;
  std::vector<double> walks_;
};

}  // namespace

bool HoldsValuesOf(const Tensor& tensor, DType dtype) {
  bool holds = true;
  ForEachChunk(tensor, [&](int64_t, std::span<const double> values) {
    holds = holds && std::ranges::all_of(values, [&](double value) {
              return std::isnan(value) || RoundTo(dtype, value) == value;
            });
  });
  return holds;
}

std::string BugText(const LimitCheck& check, const Layout& layout) {
  return fmt::format(
      "{} beyond what rounding explains ({}): a bug, or the output of other inputs",
      check.violations == 1 ? "1 output is" : fmt::format("{} outputs are", check.violations),
      ViolationText(check, layout));
}

Diagnosis DiagnoseSums(const Problem& problem, const Inputs& inputs, Answer& answer,
                       const Tensor& output) {
  Diagnosis diagnosis = Examiner(problem, inputs, answer, output).Conclude();
  if (diagnosis.overflowed > 0) {
    diagnosis.explanation +=
        fmt::format(". {} of {} outputs overflowed, as that arithmetic can on these inputs",
                    diagnosis.overflowed, output.layout().Elements());
  }
  return diagnosis;
}

}  // namespace drift
