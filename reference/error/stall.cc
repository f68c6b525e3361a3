#include "reference/error/stall.h"

#include <fmt/format.h>

#include <cmath>

namespace drift {

std::optional<Stall> FindStall(const Tensor& output, const Reference& reference,
                               const Format& format, const PartialSums::TermsOf& terms_of) {
  if (!terms_of) return std::nullopt;
  double missing = 0;
  int64_t worst = -1;
  for (int64_t at = 0; at < std::ssize(reference.value); ++at) {
    const double right = reference.value[at];
    if (std::abs(right) <= missing) continue;
    const double value = output.At(reference.IndexOf(at));
    const double lack = std::abs(right) - std::abs(value);
    if (value * right > 0 && lack > std::max(missing, Stall::kLeastShare * reference.scale[at])) {
      missing = lack;
      worst = at;
    }
  }
  if (worst < 0) return std::nullopt;
  const double value = output.At(reference.IndexOf(worst));
  const double half_step = std::ldexp(format.UnitRoundoff(), std::ilogb(value));
  const std::vector<double> terms = terms_of(reference.IndexOf(worst));
  double too_small = 0;
  for (const double term : terms) too_small += std::abs(term) <= half_step ? std::abs(term) : 0;
  if (too_small < missing / 2) return std::nullopt;
  return Stall{std::string(format.name), std::ssize(terms), value, reference.value[worst]};
}

std::string StallText(const Stall& stall) {
  const auto text = [](double value) {
    return std::abs(value) >= 100 && std::abs(value) < 1e9 ? fmt::format("{:.0f}", value)
                                                           : fmt::format("{:.3g}", value);
  };
  return fmt::format("a sum in {} stopped growing: {} terms gave {} for {}", stall.format,
                     stall.terms, text(stall.value), text(stall.answer));
}

}  // namespace drift
