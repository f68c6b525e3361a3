#include "reference/ops/scatter/scatter_probes.h"

#include <cmath>
#include <memory>

#include "reference/numbers/divide_up.h"

namespace drift {
namespace {

// Few columns test few terms when the type is narrow, and the probes together stay near this size.
constexpr int64_t kMostScatterProbeElements = int64_t{1} << 24;

// The indices, and each row's place among those with the same index.
struct ScatterPlaces {
  explicit ScatterPlaces(const Problem& of)
      : problem(of),
        scatter(std::get<Scatter>(of.op)),
        index(DType::kI32, Layout::RowMajor({scatter.n})),
        later(scatter.n),
        counts(scatter.into) {
    OperationOf(problem).Generate(problem, "index", index);
    for (int64_t i = scatter.n - 1; i >= 0; --i) later[i] = counts[RowOf(i)]++;
  }

  int64_t RowOf(int64_t i) const { return reinterpret_cast<const int32_t*>(index.data())[i]; }

  // Every sum of value(i, column) must fit the output type.
  template <typename Value>
  Probe MakeProbe(const Value& value) const {
    Probe probe{AllocateInputs(problem), std::move(AllocateOutputs(problem)[0])};
    probe.inputs[Scatter::kIndex] = index;
    std::vector<double> terms(scatter.width), sums(scatter.into * scatter.width);
    for (int64_t i = 0; i < scatter.n; ++i) {
      for (int64_t column = 0; column < scatter.width; ++column)
        sums[RowOf(i) * scatter.width + column] += terms[column] = value(i, column);
      probe.inputs[Scatter::kX].Write(i * scatter.width, terms);
    }
    probe.expected.Write(0, sums);
    return probe;
  }

  Problem problem;
  Scatter scatter;
  Tensor index;
  std::vector<int32_t> later;   // How many follow it.
  std::vector<int32_t> counts;  // By row of y.
};

}  // namespace

// Each row's terms are cut into stretches that are short enough, and each column of a probe is zero
// outside one of them. The last comes first. The integers are positive, so that none hides another.
ProbeSeries ScatterExactProbes(const Problem& problem, int precision) {
  const auto places = std::make_shared<const ScatterPlaces>(problem);
  const Scatter& scatter = places->scatter;
  precision = std::min(precision, FormatOf(problem.out_dtype).precision);
  const int64_t length = (int64_t{1} << precision) / 2;
  const int64_t needed =
      DivideUp(DivideUp(int64_t{std::ranges::max(places->counts)}, length), scatter.width);
  const int64_t size = std::max(scatter.n, scatter.into) * scatter.width;
  const int64_t count = std::min(needed, std::max<int64_t>(4, kMostScatterProbeElements / size));
  const int64_t reached = std::ranges::count_if(
      places->later, [&](int64_t later) { return later / length / scatter.width < count; });
  const Random random = Random(problem.seed).Of("probe");
  const auto make = [=](int64_t probe) {
    return places->MakeProbe([&](int64_t i, int64_t column) {
      const int64_t stretches = DivideUp(int64_t{places->counts[places->RowOf(i)]}, length);
      const bool live = places->later[i] / length == (probe * scatter.width + column) % stretches;
      return live ? static_cast<double>(1 + random.At(i * scatter.width + column).Below(2)) : 0;
    });
  };
  return {problem, count, static_cast<double>(reached) / static_cast<double>(scatter.n),
          make,    {},    precision};
}

// Only the last term of each sum is not zero.
ProbeSeries ScatterPrecisionProbes(const Problem& problem, int precision) {
  const auto places = std::make_shared<const ScatterPlaces>(problem);
  const int64_t width = places->scatter.width;
  const int64_t outputs = std::ranges::count(places->later, 0) * width;
  const int64_t cases = precision - 1;
  return {problem, DivideUp(cases, outputs), 1, [=](int64_t probe) {
            int64_t turn = probe * outputs;
            return places->MakeProbe([&](int64_t i, int64_t) {
              if (places->later[i] > 0) return 0.0;
              return 1 + std::ldexp(0.5, -static_cast<int>(turn++ % cases));
            });
          }};
}

}  // namespace drift
