#include "tests/stand_in/arithmetic/convolution.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "tests/stand_in/arithmetic/correlation.h"
#include "tests/stand_in/arithmetic/gemm.h"

namespace stand_in {
namespace {

// The patches of the input are gathered about this many elements at a time.
constexpr std::int64_t kPatchElements = 1 << 18;
constexpr std::int64_t kFewestPatchRows = 64;

Tensor GroupOf(Tensor tensor, int axis, std::int64_t group, std::int64_t groups) {
  Extents first{};
  tensor.sizes[axis] /= groups;
  first[axis] = group * tensor.sizes[axis];
  tensor.address = reinterpret_cast<std::uintptr_t>(tensor.At(first));
  return tensor;
}

Tensor Flipped(Tensor tensor) {
  tensor.address = reinterpret_cast<std::uintptr_t>(
      tensor.At({0, 0, tensor.sizes[2] - 1, tensor.sizes[3] - 1}, tensor.slices - 1));
  tensor.slice_stride = -tensor.slice_stride;
  for (const int axis : {2, 3}) tensor.strides[axis] = -tensor.strides[axis];
  return tensor;
}

Tensor Transposed(Tensor tensor) {
  std::swap(tensor.sizes[0], tensor.sizes[1]);
  std::swap(tensor.strides[0], tensor.strides[1]);
  return tensor;
}

// The third dimension is folded away: each of `copies` slices of the output becomes an image, and
// each of `taps` slices of the filter a channel. `source(copy, tap)` is a slice, or -1 for zeros.
template <typename Source>
Planes Decode(const Tensor& tensor, std::int64_t copies, std::int64_t taps, const Source& source) {
  const auto [count, channels, height, width] = tensor.sizes;
  Planes planes{{count * copies, channels * taps, height, width}, {}};
  ForEachIndex(planes.sizes, [&](auto outer, auto channel, auto row, auto column) {
    const std::int64_t slice = source(outer % copies, channel % taps);
    planes.values.push_back(
        slice < 0
            ? 0
            : Load(tensor.format, tensor.At({outer / copies, channel / taps, row, column}, slice)));
  });
  return planes;
}

// The input, the filter and the output of one group's Correlation.
std::array<Tensor, 3> Roles(const Convolution& convolution, std::int64_t group) {
  const Tensor x = GroupOf(convolution.x, 1, group, convolution.groups);
  const Tensor y = GroupOf(convolution.y, 1, group, convolution.groups);
  const Tensor w = GroupOf(convolution.w, 0, group, convolution.groups);
  if (convolution.pass == Pass::kForward) return {x, w, y};
  if (convolution.pass == Pass::kBackwardData) return {y, Transposed(Flipped(w)), x};
  return {Transposed(x), Transposed(y), Transposed(w)};
}

Axis AxisOf(Pass pass, std::int64_t taps, std::int64_t pad, std::int64_t stride,
            std::int64_t dilation) {
  if (pass == Pass::kForward) return {stride, dilation, pad, 1};
  if (pass == Pass::kBackwardFilter) return {dilation, stride, pad, 1};
  return {1, dilation, (taps - 1) * dilation - pad, stride};
}

Axis AxisOf(const Convolution& convolution, int axis) {
  return AxisOf(convolution.pass, convolution.w.sizes[2 + axis], convolution.pad_before[axis],
                convolution.stride[axis], convolution.dilation[axis]);
}

// Indexed by output * taps + tap.
std::vector<std::int64_t> Sources(const Correlation& correlation, int axis) {
  std::vector<std::int64_t> sources;
  for (std::int64_t output = 0; output < correlation.output_size[axis]; ++output) {
    for (std::int64_t tap = 0; tap < correlation.filter.sizes[2 + axis]; ++tap) {
      sources.push_back(correlation.Source(axis, output, tap));
    }
  }
  return sources;
}

// A GEMM of the input's patches and the filter. Partial sums may be narrowed to `output_format`.
std::vector<double> CorrelateDirectly(const Correlation& correlation, const Recipe& recipe,
                                      Format output_format) {
  const Extents& filter = correlation.filter.sizes;
  const std::int64_t depth = filter[1] * filter[2] * filter[3];
  const std::int64_t block_rows = std::max(kFewestPatchRows, kPatchElements / depth);
  const std::vector<std::int64_t> rows = Sources(correlation, 0);
  const std::vector<std::int64_t> columns = Sources(correlation, 1);
  const auto [height, width] = correlation.output_size;
  const std::int64_t row_count = correlation.input.sizes[0] * height * width;

  const auto matrix = [](const std::vector<double>& values, Format format, std::int64_t length) {
    return Matrix{reinterpret_cast<std::uintptr_t>(values.data()), format, length, 1};
  };
  std::vector<double> patches(std::min(block_rows, row_count) * depth);
  std::vector<double> block(std::min(block_rows, row_count) * filter[0]);
  Problem problem;
  problem.n = filter[0];
  problem.k = depth;
  problem.a = matrix(patches, Format::kF64, depth);
  problem.b = matrix(correlation.filter.values, Format::kF64, depth).Transposed();
  problem.d = matrix(
      block, recipe.reduction == Reduction::kComputeType ? Format::kF64 : output_format, problem.n);

  std::vector<double> sums;
  for (std::int64_t first = 0; first < row_count; first += block_rows) {
    problem.m = std::min(block_rows, row_count - first);
    double* next = patches.data();
    for (std::int64_t row = first; row < first + problem.m; ++row) {
      const std::int64_t image = row / width / height;
      const std::int64_t* row_sources = &rows[row / width % height * filter[2]];
      const std::int64_t* column_sources = &columns[row % width * filter[3]];
      ForEachIndex({1, filter[1], filter[2], filter[3]}, [&](auto, auto channel, auto r, auto s) {
        *next++ = correlation.input.At(image, channel, row_sources[r], column_sources[s]);
      });
    }
    ComputeGemm(problem, recipe, nullptr);
    for (std::int64_t index = 0; index < problem.OutputCount(); ++index) {
      sums.push_back(Load(problem.d.format, problem.d.At(0, 0, index)));
    }
  }
  return sums;
}

}  // namespace

void ComputeConvolution(const Convolution& convolution, const ConvolutionRecipe& recipe) {
  const Format scale_format =
      convolution.compute_format == Format::kF64 ? Format::kF64 : Format::kF32;
  for (std::int64_t group = 0; group < convolution.groups; ++group) {
    const std::array<Tensor, 3> roles = Roles(convolution, group);
    const Tensor& output = roles[2];
    const Axis across =
        AxisOf(convolution.pass, convolution.w.slices, convolution.across.pad_before,
               convolution.across.stride, convolution.across.dilation);
    const auto in_input = [&](std::int64_t slice, std::int64_t tap) {
      return across.Source(slice, tap, roles[0].slices);
    };
    Correlation correlation{
        Decode(roles[0], output.slices, roles[1].slices, in_input),
        Decode(roles[1], 1, roles[1].slices, [](auto, auto tap) { return tap; }),
        {AxisOf(convolution, 0), AxisOf(convolution, 1)},
        {output.sizes[2], output.sizes[3]},
        convolution.pass == Pass::kBackwardFilter};
    const std::int64_t depth = convolution.Depth();
    for (std::int64_t channel = 1; recipe.drops_last_term && channel <= output.sizes[1];
         ++channel) {
      correlation.filter.values[channel * depth - 1] = 0;
    }
    const std::vector<double> sums =
        recipe.method == Method::kDirect
            ? CorrelateDirectly(correlation, recipe.sums, output.format)
            : CorrelateByTransform(correlation, recipe);
    const double* sum = sums.data();
    ForEachIndex(
        {output.sizes[0] * output.slices, output.sizes[2], output.sizes[3], output.sizes[1]},
        [&](auto image, auto row, auto column, auto channel) {
          std::byte* element =
              output.At({image / output.slices, channel, row, column}, image % output.slices);
          Store(output.format, RoundTo(scale_format, *sum++), element);
        });
  }
}

}  // namespace stand_in
