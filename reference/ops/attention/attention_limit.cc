#include "reference/ops/attention/attention_limit.h"

#include <fmt/format.h>

#include "reference/cpu/threads.h"
#include "reference/error/interval.h"
#include "reference/numbers/convert.h"
#include "reference/numbers/divide_up.h"
#include "reference/ops/attention/fp64_attention.h"

namespace drift {
namespace {

// The smallest block of queries or keys after which a library rounds its running sums.
constexpr int64_t kSmallestBlock = 32;

class Widened64 {
 public:
  explicit Widened64(std::span<const Tensor> inputs) {
    tensors_.reserve(inputs.size());
    for (const Tensor& input : inputs) {
      const Tensor& widened = tensors_.emplace_back(input.ConvertedTo(DType::kF64));
      pointers_.push_back(reinterpret_cast<const double*>(widened.data()));
    }
  }

  const double* const* data() const { return pointers_.data(); }

 private:
  Inputs tensors_;
  std::vector<const double*> pointers_;
};

double Loss(double growth) { return growth / (1 + growth); }

// All that a limit depends on.
struct Way {
  Slips slips;
  double of_value = 0;  // What errors that share a sign can add, times the value.
  double of_parts = 0;  // What narrow partial sums can lose, times their size.
  double absolute = 0;
  Rounding rounding;

  bool operator==(const Way&) const = default;
};

Way WayOf(const Problem& problem, size_t output, const Arithmetic& arithmetic, const Format& out,
          bool ordinary) {
  const auto& a = std::get<Attention>(problem.op);
  const Format stored = FormatOf(problem.dtype);
  const Format& sums = arithmetic.accumulator;
  const bool converts = arithmetic.input.precision < stored.precision;
  const bool stepwise = arithmetic.output_roundings > 1 && out.precision < sums.precision;
  const Format& kept =
      stepwise && out.precision < arithmetic.input.precision ? out : arithmetic.input;
  const Rounding rounding(arithmetic, out);
  const auto tiny = [&](const Format& format) {
    return arithmetic.flushes_subnormals ? format.MinNormal() : format.MinSubnormal() / 2;
  };

  // A conversion may cut instead of rounding. A vector exponential flushes whatever the mode.
  Slips slips{.inner = rounding.unit(),
              .input = converts ? 2 * arithmetic.input.UnitRoundoff() : 0,
              .kept = kept.UnitRoundoff() * (converts ? 2 : 1),
              .step = stepwise ? out.UnitRoundoff() : 0,
              .underflow = tiny(kept) + 2 * std::max(sums.MinNormal(), 0x1p-400),
              .overflow = std::min(stepwise ? kept.max_finite : HUGE_VAL, sums.max_finite),
              .ordinary = ordinary};
  const int64_t group = a.heads / a.kv_heads;
  const bool of_queries = ShapedLike(a, output) == Attention::kQ;
  const int64_t reach = a.window > 0 ? 2 * a.window : INT64_MAX;
  const int64_t length = std::min(of_queries ? a.keys : a.queries, reach);
  const int64_t lines = of_queries ? 1 : group;
  // A running sum may be rescaled after each term.
  const auto roundings = static_cast<double>(2 * lines * length + 8);
  const double chain = Loss(roundings * slips.inner);
  slips.terms = slips.input + slips.step + (ordinary ? std::sqrt(roundings) * slips.inner : chain);

  const auto parts = static_cast<double>(arithmetic.partial_count > 0
                                             ? arithmetic.partial_count
                                             : lines * (DivideUp(length, kSmallestBlock) + 1));
  const Format partial = arithmetic.partial_sums.value_or(sums);
  const double part_unit = arithmetic.partial_sums ? partial.UnitRoundoff() : 0;
  return {.slips = slips,
          .of_value = slips.step + (ordinary ? chain + slips.kept + slips.input : 0),
          .of_parts = ordinary ? std::sqrt(parts) * part_unit : Loss(parts * part_unit),
          .absolute = roundings * sums.MinNormal() + parts * tiny(partial) +
                      (stepwise ? tiny(out) * static_cast<double>(lines) : 0),
          .rounding = rounding};
}

Limit LimitOfWay(const Attention& attention, std::span<const Tensor> inputs, size_t output,
                 const Reference& reference, const Way& way) {
  const Widened64 widened(inputs);
  std::vector<double> margins = BoundErrors(attention, widened.data(), output, way.slips);
  std::vector<double> reach;  // Of partial sums, beyond the value.
  if (way.of_parts > 0)
    reach = BoundErrors(attention, widened.data(), output, {.terms = 1, .ordinary = true});
  return LimitOfIntervals(reference, way.rounding, [&](const IntervalSink& sink) {
    std::vector<Interval> row(attention.width);
    for (int64_t at = 0; at < std::ssize(margins);) {
      for (Interval& interval : row) {
        const double value = reference.value[at];
        const double parts = reach.empty() ? 0 : way.of_parts * (std::abs(value) + reach[at]);
        const double margin = margins[at++] + way.of_value * std::abs(value) + parts;
        // Padding has no terms, and stays exactly 0.
        interval = margin == 0
                       ? Interval::At(value)
                       : way.rounding.Stored(Interval::At(value).Widened(margin + way.absolute));
      }
      sink(at - attention.width, row);
    }
  });
}

// A way of computing that could explain an observed output.
struct Explanation {
  Arithmetic arithmetic;
  Format output;
  std::string text;
};

// From the most accurate down. Mixed precision leaves 16-bit values in a problem of f32.
std::vector<Explanation> ExplanationsOf(const Problem& problem, const Tensor& observed) {
  Format narrow = FormatOf(problem.dtype);
  std::vector<Explanation> excuses{{PlainArithmetic(problem.dtype), narrow,
                                    "ordinary rounding, as from a softmax and sums in f32"}};
  if (problem.dtype == DType::kF32) {
    const auto types = {DType::kBf16, DType::kF16};
    const auto* held =
        std::ranges::find_if(types, [&](DType dtype) { return HoldsValuesOf(observed, dtype); });
    if (held != types.end()) narrow = FormatOf(*held);
    const Format input = held == types.end() ? kTf32 : narrow;
    excuses.push_back({{.input = input},
                       narrow,
                       fmt::format("as if the products' inputs were cut to {}", input.name)});
    if (held == types.end()) return excuses;
  }
  Arithmetic arithmetic{.input = narrow, .output_roundings = 2};
  excuses.push_back(
      {arithmetic, narrow, fmt::format("as if the scores were rounded to {}", narrow.name)});
  if (!std::get<Attention>(problem.op).gradient) return excuses;
  arithmetic.partial_sums = narrow;
  excuses.push_back(
      {arithmetic, narrow, fmt::format("as if the blocks were added up in {}", narrow.name)});
  return excuses;
}

}  // namespace

Reference AttentionReference(const Problem& problem, const Inputs& inputs, size_t output) {
  const auto& attention = std::get<Attention>(problem.op);
  const Widened64 widened(inputs);
  Reference reference;
  reference.method = "fp64";
  for (const bool scales : {false, true}) {
    std::vector<double>& target = scales ? reference.scale : reference.value;
    target.resize(inputs[ShapedLike(attention, output)].layout().Elements());
    std::array<double*, 3> outputs{};
    outputs[output] = target.data();
    ComputeInFp64(attention, {widened.data(), outputs.data(), DefaultThreads(), scales});
  }
  reference.sum.products = attention.keys;

  // A limit costs more than the reference, and variants declare few different things.
  constexpr size_t kMostKept = 4;
  const auto recent = std::make_shared<std::vector<std::pair<Way, Limit>>>();
  reference.limit_of = [=, inputs = std::span(inputs)](
                           const Reference& self, const Arithmetic& arithmetic, const Format& out) {
    const Way way = WayOf(problem, output, arithmetic, out, false);
    for (const auto& [known, limit] : *recent) {
      if (known == way) return limit;
    }
    if (recent->size() == kMostKept) recent->erase(recent->begin());
    const Limit limit = LimitOfWay(std::get<Attention>(problem.op), inputs, output, self, way);
    return recent->emplace_back(way, limit).second;
  };
  return reference;
}

Diagnosis DiagnoseAttention(const Problem& problem, const Inputs& inputs, Answer& answer,
                            const Tensor& observed, size_t output) {
  using enum Diagnosis::Kind;
  LimitCheck check;
  bool judged = true;
  const auto passes = [&](const Explanation& excuse, bool ordinary) {
    const Limit limit =
        LimitOfWay(std::get<Attention>(problem.op), inputs, output, answer.reference(),
                   WayOf(problem, output, excuse.arithmetic, excuse.output, ordinary));
    check = answer.Check(observed, limit);
    judged = std::ranges::none_of(*limit.margins,
                                  [](const Margin& margin) { return std::isinf(margin.above); });
    return check.violations == 0;
  };
  const auto conclude = [&](Diagnosis::Kind kind, const std::string& text) -> Diagnosis {
    if (judged) return {kind, text, check.overflowed};
    return {kUnclear, "not judged in full, as the scores or their gradients can overflow",
            check.overflowed};
  };

  const std::vector<Explanation> excuses = ExplanationsOf(problem, observed);
  for (const Explanation& excuse : excuses) {
    if (passes(excuse, true))
      return conclude(&excuse == excuses.data() ? kRounding : kReducedPrecision, excuse.text);
  }
  const double excess = check.worst_ratio;
  if (!passes(excuses.back(), false)) return {kBug, BugText(check, observed.layout())};
  return conclude(
      kUnclear, fmt::format("up to {:.3g} times what rounding ordinarily reaches on these inputs. "
                            "Only worst-case rounding could explain that, or a fault",
                            excess));
}

}  // namespace drift
