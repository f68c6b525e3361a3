#include "reference/ops/attention/attention_limit.h"

#include <numeric>

#include "reference/error/interval.h"
#include "reference/numbers/divide_up.h"
#include "reference/ops/attention/fp64_attention.h"

namespace drift {
namespace {

// The smallest block of queries or keys after which a library rounds its running sums.
constexpr int64_t kSmallestBlock = 32;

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
  const bool of_queries = HasRowPerQuery(a, output);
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
  const Fp64Inputs widened(inputs);
  std::vector<double> margins = BoundErrors(attention, widened, output, way.slips);
  std::vector<double> reach;  // Of partial sums, beyond the value.
  if (way.of_parts > 0)
    reach = BoundErrors(attention, widened, output, {.terms = 1, .ordinary = true});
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

}  // namespace

Reference AttentionReference(const Problem& problem, const Inputs& inputs, size_t output) {
  const auto& attention = std::get<Attention>(problem.op);
  const Fp64Inputs widened(inputs);
  Reference reference;
  reference.method = "fp64";
  reference.value = OutputInFp64(attention, widened, output, false);
  reference.scale = OutputInFp64(attention, widened, output, true);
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

Limit OrdinaryAttentionLimit(const Problem& problem, const Inputs& inputs, size_t output,
                             const Reference& reference, const Arithmetic& arithmetic,
                             const Format& out) {
  return LimitOfWay(std::get<Attention>(problem.op), inputs, output, reference,
                    WayOf(problem, output, arithmetic, out, true));
}

// The ordinary bound covers the worst of many outputs, and each step's worst rounding. These shares
// of it leave about twice what one chain of additions reaches.
double OrdinaryAttentionError(const Problem& problem, const Inputs& inputs, size_t output,
                              const Reference& reference) {
  const Format out = FormatOf(problem.out_dtype);
  Slips slips = WayOf(problem, output, PlainArithmetic(problem.dtype), out, true).slips;
  const double chain = slips.terms / 3;
  slips.inner /= 25;
  slips.terms /= 10;
  slips.kept /= 5;
  slips.underflow /= 5;
  const auto norm = [](const std::vector<double>& values) {
    return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  };
  const double size = norm(reference.value);
  if (size == 0) return NAN;
  const auto& attention = std::get<Attention>(problem.op);
  // The bound of D is itself that of a walk, which a gradient's bound then widens again.
  const double errors = norm(BoundErrors(attention, Fp64Inputs(inputs), output, slips)) /
                        (attention.gradient ? kWalk : 1);
  return std::hypot(out.UnitRoundoff(), errors / size, chain);
}

}  // namespace drift
