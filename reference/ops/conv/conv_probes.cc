#include "reference/ops/conv/conv_probes.h"

#include <algorithm>
#include <cmath>

#include "reference/numbers/divide_up.h"
#include "reference/ops/conv/conv_reference.h"
#include "reference/ops/conv/conv_terms.h"

namespace drift {
namespace {

// Each probe costs a reference convolution, so together they stay near this many input elements.
constexpr double kMaxElements = 0x1p27;
constexpr int64_t kFewestProbes = 4;
// With this many outputs that read different elements, a random choice of t misses none.
constexpr int64_t kEnoughOutputs = 1024;

Random At(Random random, const Position& at) {
  return AtPlace(random.At(at.outer).At(at.channel), at);
}

template <typename Signal, typename Kernel>
Probe MakeProbe(const Problem& problem, const Signal& signal, const Kernel& kernel) {
  const Conv& conv = std::get<Conv>(problem.op);
  Probe probe{AllocateInputs(problem), Tensor(problem.out_dtype, conv.LayoutOf(conv.Output()))};
  FillByPosition(probe.inputs[0], signal);
  FillByPosition(probe.inputs[1], kernel);
  Convolve(conv, probe.inputs, probe.expected);
  return probe;
}

// A place in the kernel's planes that meets the signal and not only padding.
int64_t LivePlace(const Conv& conv, const Conv::Axis& axis) {
  const int64_t tap = BusiestTap(axis);
  const Range outputs = OutputsReading(axis, tap);
  return conv.pass == Conv::Pass::kWeightGradient ? outputs.begin + outputs.size() / 2 : tap;
}

// At least how many elements of the signal reach the output through such places.
int64_t ElementsSeen(const Conv& conv) {
  if (conv.pass == Conv::Pass::kWeightGradient) return conv.c;
  int64_t seen = conv.n * conv.groups;
  for (const Conv::Axis& axis : conv.Axes()) seen *= OutputsReading(axis, BusiestTap(axis)).size();
  return seen;
}

}  // namespace

// The terms are cut into stretches that are short enough, and each line of the kernel is zero
// outside one of them. The last stretch, which kernels get wrong most often, comes first.
ProbeSeries ConvExactProbes(const Problem& problem, int precision) {
  const Conv& conv = std::get<Conv>(problem.op);
  const KernelLines lines(conv);
  precision = std::min(precision, FormatOf(problem.out_dtype).precision);
  const int64_t room = int64_t{1} << precision;
  const int64_t largest = 9 * conv.Terms() <= room ? 3 : 1;
  const int64_t length = std::min(conv.Terms(), room / (largest * largest));
  const int64_t stretches = DivideUp(conv.Terms(), length);
  const int64_t needed = DivideUp(stretches, lines.count());
  const double elements = InputBytes(problem) / static_cast<double>(SizeOf(problem.dtype));
  const int64_t count =
      std::min(needed, std::max(kFewestProbes, static_cast<int64_t>(kMaxElements / elements)));

  const auto make = [=](int64_t index) {
    const Random random = Random(problem.seed).Of("probe");
    const auto integer = [&](Random operand, const Position& at) {
      const Random draw = At(operand, at);
      return static_cast<double>(draw.Sign() * (1 + draw.Below(largest)));
    };
    return MakeProbe(
        problem, [&](const Position& at) { return integer(random.At(0), at); },
        [&](const Position& at) {
          const int64_t stretch = (index * lines.count() + lines.LineOf(at)) % stretches;
          return (conv.Terms() - 1 - lines.TermOf(at)) / length == stretch
                     ? integer(random.At(1), at)
                     : 0;
        });
  };
  const auto bound = static_cast<double>(largest);
  SumOfProducts sum = ConvSum(conv, bound, bound, bound * static_cast<double>(length));
  sum.products = length;
  const double coverage =
      static_cast<double>(count * lines.count()) / static_cast<double>(stretches);
  return {problem, count, std::min(1.0, coverage), make, sum, precision};
}

// Each line of the kernel has one element that is not zero. The first probes have the long factors
// there, a line for each t. The others have them in the signal.
ProbeSeries ConvPrecisionProbes(const Problem& problem, int precision) {
  const Conv& conv = std::get<Conv>(problem.op);
  const KernelLines lines(conv);
  const int64_t cases = precision - 1;
  const int64_t in_kernel = DivideUp(cases, lines.count());
  // The weight gradient's few outputs each read a plane of their own, so the planes take turns.
  const bool by_plane = conv.pass == Conv::Pass::kWeightGradient;
  const int64_t in_signal = by_plane ? DivideUp(cases, ElementsSeen(conv))
                            : ElementsSeen(conv) >= kEnoughOutputs ? 1
                                                                   : cases;
  const auto make = [=](int64_t index) {
    const auto value = [&](int64_t turn) {
      return 1 + std::ldexp(1.0, -static_cast<int>(turn % cases + 1));
    };
    const Random random = Random(problem.seed).Of("probe");
    const int64_t slice = LivePlace(conv, conv.depth);
    const int64_t row = LivePlace(conv, conv.height);
    const int64_t column = LivePlace(conv, conv.width);
    const int64_t planes = lines.planes();
    return MakeProbe(
        problem,
        [&](const Position& at) {
          if (index < in_kernel) return 1.0;
          return value(by_plane ? index * conv.c + at.channel
                                : index + At(random, at).Below(cases));
        },
        [&](const Position& at) {
          if (at.slice != slice || at.row != row || at.column != column ||
              lines.PlaneOf(at) != lines.LineOf(at) % planes)
            return 0.0;
          return index < in_kernel ? value(index * lines.count() + lines.LineOf(at)) : 1.0;
        });
  };
  return {problem, in_kernel + in_signal, 1, make};
}

}  // namespace drift
