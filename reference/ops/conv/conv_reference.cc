#include "reference/ops/conv/conv_reference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "reference/cpu/threads.h"
#include "reference/numbers/double_double.h"
#include "reference/ops/conv/conv_terms.h"
#include "reference/ops/conv/eigen_conv.h"

namespace drift {
namespace {

using Pass = Conv::Pass;

// Summing term by term is this much dearer than Eigen's product, as far as the budget goes.
constexpr double kDirectCostFactor = 8;
constexpr double kFewestSampled = 64;

// The inputs as dense fp64, one image at a time.
class Images {
 public:
  Images(const Conv& conv, const Tensor& signal, const Tensor& kernel, bool magnitudes)
      : one_(conv), inputs_{&signal, &kernel}, magnitudes_(magnitudes) {
    one_.n = 1;
    one_.nhwc = false;
    signal_.resize(one_.LayoutOf(one_.Inputs()[0]).Elements());
    kernel_.resize(one_.LayoutOf(one_.Inputs()[1]).Elements());
  }

  const Conv& conv() const { return one_; }
  const double* signal() const { return signal_.data(); }
  const double* kernel() const { return kernel_.data(); }

  // In rising order, from 0.
  void Load(int64_t image) {
    Read(*inputs_[0], image, signal_);
    if (image == 0 || one_.pass == Pass::kWeightGradient) Read(*inputs_[1], image, kernel_);
  }

 private:
  void Read(const Tensor& tensor, int64_t image, std::vector<double>& values) const {
    tensor.Read(image * std::ssize(values), values);
    if (!magnitudes_) return;
    for (double& value : values) value = std::abs(value);
  }

  Conv one_;
  std::array<const Tensor*, 2> inputs_;
  bool magnitudes_;
  std::vector<double> signal_, kernel_;
};

// Hands the output over in pieces, in logical order.
void Multiply(const Conv& conv, const Tensor& signal, const Tensor& kernel, bool magnitudes,
              const std::function<void(int64_t first, std::span<const double>)>& take) {
  Images images(conv, signal, kernel, magnitudes);
  const bool sums_images = conv.pass == Pass::kWeightGradient;
  std::vector<double> piece(images.conv().LayoutOf(conv.Output()).Elements());
  std::vector<double> total(sums_images ? piece.size() : 0);
  for (int64_t image = 0; image < conv.n; ++image) {
    images.Load(image);
    ReferenceConv(images.conv(), images.signal(), images.kernel(), piece.data(), DefaultThreads());
    if (!sums_images) take(image * std::ssize(piece), piece);
    for (size_t i = 0; i < total.size(); ++i) total[i] += piece[i];
  }
  if (sums_images) take(0, total);
}

// Along one axis, the places in the signal and in the kernel that meet in the output at `at`.
using Pairs = std::vector<std::pair<int64_t, int64_t>>;

void FindPairs(Pass pass, const Conv::Axis& axis, int64_t at, Pairs& pairs) {
  pairs.clear();
  if (pass == Pass::kWeightGradient) {
    const Range outputs = OutputsReading(axis, at);
    for (int64_t p = outputs.begin; p < outputs.end; ++p)
      pairs.emplace_back(InputAt(axis, p, at), p);
    return;
  }
  const bool forward = pass == Pass::kForward;
  const int64_t size = forward ? axis.input : axis.Output();
  for (int64_t tap = 0; tap < axis.filter; ++tap) {
    const int64_t place =
        forward ? InputAt(axis, at, tap) : (at - InputAt(axis, 0, tap)) / axis.stride;
    if (place >= 0 && place < size && (forward || InputAt(axis, place, tap) == at))
      pairs.emplace_back(place, tap);
  }
}

// Finds the terms of single outputs. Each thread needs one of its own.
class TermFinder {
 public:
  explicit TermFinder(const Conv& conv)
      : conv_(conv),
        output_(conv.LayoutOf(conv.Output())),
        signal_(SizesOf(conv.LayoutOf(conv.Inputs()[0]))),
        kernel_(SizesOf(conv.LayoutOf(conv.Inputs()[1]))) {}

  // Calls add(index in the signal, index in the kernel) for each term that one image gives the
  // output at `index`. The indices are within that image.
  template <typename Add>
  void ForEachTerm(int64_t index, const Add& add) {
    const Position at = PositionOf(output_, index);
    FindPairs(conv_.pass, conv_.depth, at.slice, slices_);
    FindPairs(conv_.pass, conv_.height, at.row, rows_);
    FindPairs(conv_.pass, conv_.width, at.column, columns_);
    const Planes planes = PlanesOf(at);
    const auto offset = [](const Position& size, int64_t plane, int64_t slice, int64_t row,
                           int64_t column) {
      return ((plane * size.slice + slice) * size.row + row) * size.column + column;
    };
    const int64_t signal_step = offset(signal_, 1, 0, 0, 0);
    const int64_t kernel_step = offset(kernel_, planes.kernel_step, 0, 0, 0);
    for (const auto& [slice, t] : slices_) {
      for (const auto& [row, r] : rows_) {
        for (const auto& [column, s] : columns_) {
          const int64_t signal = offset(signal_, planes.signal, slice, row, column);
          const int64_t kernel = offset(kernel_, planes.kernel, t, r, s);
          for (int64_t i = 0; i < planes.count; ++i)
            add(signal + i * signal_step, kernel + i * kernel_step);
        }
      }
    }
  }

 private:
  // The first of each input that an output sums over. The signal's follow each other.
  struct Planes {
    int64_t signal, kernel, kernel_step, count;
  };

  Planes PlanesOf(const Position& at) const {
    const int64_t channels = conv_.c / conv_.groups;
    const int64_t filters = conv_.k / conv_.groups;
    if (conv_.pass == Pass::kForward)
      return {at.channel / filters * channels, at.channel * channels, 1, channels};
    if (conv_.pass == Pass::kWeightGradient)
      return {at.outer / filters * channels + at.channel, at.outer, 0, 1};
    const int64_t first = at.channel / channels * filters;
    return {first, first * channels + at.channel % channels, channels, filters};
  }

  Conv conv_;
  Layout output_;
  Position signal_, kernel_;  // Their sizes.
  Pairs slices_, rows_, columns_;
};

void SumDirectly(const Conv& conv, const Inputs& inputs, Reference& reference) {
  const Layout layout = conv.LayoutOf(conv.Output());
  const int64_t per_image = layout.Elements() / layout.shape[0];
  const auto size = std::ssize(reference.value);
  reference.low.resize(size);
  Images images(conv, inputs[0], inputs[1], false);
  TermFinder finder(conv);
  Range positions{0, conv.pass == Pass::kWeightGradient ? size : 0};
  for (int64_t image = 0; image < conv.n; ++image) {
    images.Load(image);
    if (conv.pass != Pass::kWeightGradient) {
      positions.begin = positions.end;
      while (positions.end < size && reference.IndexOf(positions.end) < (image + 1) * per_image)
        ++positions.end;
    }
#pragma omp parallel for firstprivate(finder) \
    num_threads(DefaultThreads()) if (positions.size() > 256)
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      DoubleDouble sum{reference.value[position], reference.low[position]};
      double scale = 0;
      finder.ForEachTerm(reference.IndexOf(position), [&](int64_t in_signal, int64_t in_kernel) {
        const double left = images.signal()[in_signal];
        const double right = images.kernel()[in_kernel];
        sum.AddProduct(left, right);
        scale += std::abs(left * right);
      });
      sum = sum.Normalised();
      reference.value[position] = sum.high;
      reference.low[position] = sum.low;
      reference.scale[position] += scale;
    }
  }
}

struct Extremes {
  double largest = 0;
  bool any_negative = false;

  void Add(double value) {
    largest = std::max(largest, std::abs(value));
    any_negative |= value < 0;
  }
};

}  // namespace

SumOfProducts ConvSum(const Conv& conv, double largest_signal, double largest_kernel,
                      double kernel_sum) {
  // A library runs one dimension as two, with a height of 1.
  const Conv raised = conv.Raised(2);
  const Layout signal = raised.LayoutOf(conv.Inputs()[0]);
  const Layout kernel = raised.LayoutOf(conv.Inputs()[1]);
  std::vector<Correlation::Axis> axes;
  for (size_t index = 2; const Conv::Axis& side : raised.Axes()) {
    axes.push_back({side.filter, signal.shape[index], kernel.shape[index],
                    side.input + 2 * side.pad + side.Reach()});
    ++index;
  }
  return {.products = conv.Terms(),
          .largest_left = largest_signal,
          .largest_right = largest_kernel,
          .correlation = Correlation{axes, conv.pass == Pass::kWeightGradient,
                                     KernelLines(conv).planes(), kernel_sum}};
}

void Convolve(const Conv& conv, const Inputs& inputs, Tensor& output) {
  Multiply(conv, inputs[0], inputs[1], false,
           [&](int64_t first, std::span<const double> values) { output.Write(first, values); });
}

std::vector<double> ConvTerms(const Conv& conv, const Inputs& inputs, int64_t index) {
  const Position at = PositionOf(conv.LayoutOf(conv.Output()), index);
  TermFinder finder(conv);
  const bool sums_images = conv.pass == Pass::kWeightGradient;
  const Range images = sums_images ? Range{0, conv.n} : Range{at.outer, at.outer + 1};
  std::vector<double> terms;
  for (int64_t image = images.begin; image < images.end; ++image) {
    const int64_t signal = image * (inputs[0].layout().Elements() / conv.n);
    const int64_t kernel = sums_images ? image * (inputs[1].layout().Elements() / conv.n) : 0;
    finder.ForEachTerm(index, [&](int64_t in_signal, int64_t in_kernel) {
      terms.push_back(inputs[0].At(signal + in_signal) * inputs[1].At(kernel + in_kernel));
    });
  }
  return terms;
}

// Along the channels that the kernel gives the output, within each group.
Projection ProjectConv(const Conv& conv, const Inputs& inputs) {
  Conv narrow = conv;
  int64_t& channels = conv.pass == Pass::kDataGradient ? narrow.c : narrow.k;
  const int64_t group = channels / conv.groups;
  const size_t output_axis = conv.pass == Pass::kWeightGradient ? 0 : 1;
  Projection projection{{conv.LayoutOf(conv.Output()).shape, output_axis, group, conv.groups, 1},
                        {}};
  channels = projection.projector.Shape()[output_axis];
  Projector of_kernel(inputs[1].layout().shape, conv.pass == Pass::kForward ? 0 : 1, group,
                      conv.groups, conv.pass == Pass::kDataGradient ? conv.k / conv.groups : 1);
  const std::vector<double> sizes = of_kernel.Sizes(inputs[1]);
  of_kernel.Balance(sizes);
  projection.projector.Balance(sizes);
  Multiply(narrow, inputs[0], of_kernel.Apply(inputs[1]), false,
           [&](int64_t, std::span<const double> values) {
             projection.value.insert(projection.value.end(), values.begin(), values.end());
           });
  return projection;
}

Reference ConvReference(const Problem& problem, const Inputs& inputs, double max_flops) {
  const Conv& conv = std::get<Conv>(problem.op);
  Extremes signal;
  ForEachChunk(inputs[0], [&](int64_t, std::span<const double> values) {
    for (const double value : values) signal.Add(value);
  });
  Extremes kernel;
  const KernelLines lines(conv);
  std::vector<double> line_sums(lines.count());
  const Layout& layout = inputs[1].layout();
  std::vector<double> plane(lines.plane_size());
  for (int64_t first = 0, end = layout.Elements(); first < end; first += std::ssize(plane)) {
    inputs[1].Read(first, plane);
    double& sum = line_sums[lines.LineOf(PositionOf(layout, first))];
    for (const double value : plane) {
      kernel.Add(value);
      sum += std::abs(value);
    }
  }

  Reference reference;
  reference.sum = ConvSum(conv, signal.largest, kernel.largest, std::ranges::max(line_sums));
  const int64_t outputs = conv.LayoutOf(conv.Output()).Elements();
  const double flops = OperationOf(problem).Flops(problem);
  const bool direct = problem.dtype == DType::kF64 || flops > max_flops ||
                      static_cast<double>(outputs) > Reference::kMaxOutputs;
  const double affordable =
      std::clamp(max_flops / kDirectCostFactor / flops * static_cast<double>(outputs),
                 kFewestSampled, Reference::kMaxOutputs);
  if (direct && affordable < static_cast<double>(outputs)) {
    reference.indices = SampleIndices(Random(problem.seed).Of("reference"), outputs,
                                      static_cast<int64_t>(affordable));
    reference.sample_description =
        fmt::format("{} of {} outputs", reference.indices.size(), outputs);
  }
  reference.value.resize(reference.indices.empty() ? outputs : reference.indices.size());
  reference.scale.resize(reference.value.size());
  reference.method = direct ? "double-double" : "fp64";
  const double fp64_error = static_cast<double>(conv.Terms() + 4) * kF64.UnitRoundoff();
  reference.relative_error = direct ? 4 * fp64_error * fp64_error : fp64_error;

  const auto into = [](std::vector<double>& target) {
    return [&target](int64_t first, std::span<const double> values) {
      std::ranges::copy(values, target.begin() + first);
    };
  };
  if (direct) {
    SumDirectly(conv, inputs, reference);
  } else {
    Multiply(conv, inputs[0], inputs[1], false, into(reference.value));
    reference.scale = reference.value;
    if (signal.any_negative || kernel.any_negative)
      Multiply(conv, inputs[0], inputs[1], true, into(reference.scale));
  }
  reference.NoteUnderflow();
  return reference;
}

}  // namespace drift
