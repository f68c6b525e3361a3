#include "reference/ops/conv/conv_request.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <climits>

#include "reference/ops/conv/conv_name.h"
#include "reference/ops/conv/conv_terms.h"
#include "reference/tensor/files/tensor_file.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

using Part = Conv::Part;

std::string AxesText(const Conv& conv, Part part) {
  std::string text = std::array{"(n, c", "(k, c / g", "(n, k"}[static_cast<size_t>(part)];
  for (const AxisNames& names : NamesOfAxes(conv)) {
    text += part == Part::kY ? fmt::format(", output {}", names.side)
                             : fmt::format(", {}", part == Part::kX ? names.input : names.filter);
  }
  return text + ")";
}

void RequireRange(std::string_view name, int64_t value, int64_t lowest) {
  if (value == kUnknownSize) {
    throw UsageError(
        fmt::format("the shape lacks {}; a whole one is n8_c64_h56_w56_k64_r3_s3", name));
  }
  if (value < lowest || value > INT_MAX)
    throw UsageError(
        fmt::format("{} is {}, but must be from {} to {}", name, value, lowest, INT_MAX));
}

void ValidateSteps(const Conv::Axis& axis, std::string_view side) {
  RequireRange(fmt::format("pad (in {})", side), axis.pad, 0);
  RequireRange(fmt::format("stride (in {})", side), axis.stride, 1);
  RequireRange(fmt::format("dil (in {})", side), axis.dilation, 1);
}

void ValidateAxis(const Conv::Axis& axis, const AxisNames& names) {
  const auto& [side, input, filter, output, member] = names;
  RequireRange(fmt::format("{} (the input's {})", input, side), axis.input, 1);
  RequireRange(fmt::format("{} (the filter's {})", filter, side), axis.filter, 1);
  ValidateSteps(axis, side);
  const int64_t padded = axis.input + 2 * axis.pad;
  RequireRange(fmt::format("{} with its padding", input), padded, 1);
  if (axis.Reach() > padded) {
    throw UsageError(fmt::format(
        "the filter's {} does not fit: {} = {} with dilation {} spans {}, but {} = {} with padding "
        "{} is only {}",
        side, filter, axis.filter, axis.dilation, axis.Reach(), input, axis.input, axis.pad,
        padded));
  }
}

std::map<Part, std::vector<int64_t>> ReadShapes(const Conv& conv, const Request& request) {
  std::map<Part, std::vector<int64_t>> shapes;
  for (size_t position = 0; const Part part : conv.Inputs()) {
    const char* by_position = position == 0 ? "a" : "b";
    const std::string path = FileFor(request.files, OperandName(part), position++);
    if (request.files.contains(by_position) && request.files.at(by_position) != path) {
      throw UsageError(fmt::format("--{0} and --{1} both give {1} in this pass; keep one",
                                   by_position, OperandName(part)));
    }
    if (path.empty()) {
      throw UsageError(fmt::format("with tensor files, this pass needs --{} and --{}",
                                   OperandName(conv.Inputs()[0]), OperandName(conv.Inputs()[1])));
    }
    const TensorFile file(path);
    if (file.shape().size() < 3 || file.shape().size() > 5) {
      throw UsageError(fmt::format("{}, but {} has four axes, {}, or three or five in 1-D or 3-D",
                                   file.Text(), OperandName(part), AxesText(conv.Raised(2), part)));
    }
    shapes[part] = file.shape();
  }
  return shapes;
}

// Of the sizes that give dy's, the smallest input or the largest filter is taken.
void FillSizes(const std::map<Part, std::vector<int64_t>>& shapes, Conv& conv) {
  const auto fill = [](int64_t& size, int64_t value) {
    size = size == kUnknownSize ? value : size;
  };
  const auto fill_from = [&](Part part, size_t axis, int64_t& size) {
    if (shapes.contains(part)) fill(size, shapes.at(part)[axis]);
  };
  fill_from(Part::kX, 0, conv.n);
  fill_from(Part::kY, 0, conv.n);
  fill_from(Part::kX, 1, conv.c);
  fill_from(Part::kW, 0, conv.k);
  fill_from(Part::kY, 1, conv.k);
  if (shapes.contains(Part::kW)) {
    const int64_t per_group = shapes.at(Part::kW)[1];
    fill(conv.groups, conv.c > 0 && conv.c % per_group == 0 ? conv.c / per_group : 1);
    RequireRange("g (the groups)", conv.groups, 1);
    fill(conv.c, per_group * conv.groups);
  }
  for (size_t index = 2; const AxisNames& names : NamesOfAxes(conv)) {
    Conv::Axis* axis = &(conv.*names.axis);
    ValidateSteps(*axis, names.side);
    fill_from(Part::kX, index, axis->input);
    fill_from(Part::kW, index, axis->filter);
    if (shapes.contains(Part::kY)) {
      const int64_t start = (shapes.at(Part::kY)[index] - 1) * axis->stride - 2 * axis->pad;
      if (axis->input == kUnknownSize && axis->filter <= INT_MAX)
        axis->input = start + axis->Reach();
      fill(axis->filter, (axis->input - start - 1) / axis->dilation + 1);
    }
    ++index;
  }
}

// With a stride, several sizes give the same dy, and a guess would be a different problem.
void RequireWhatFilesCannotTell(const Conv& conv) {
  for (const Conv::Axis& axis : conv.Axes()) {
    if (conv.pass == Conv::Pass::kDataGradient && axis.stride > 1 && axis.input == kUnknownSize)
      throw UsageError(
          fmt::format("with a stride, dy and w do not fix the size of x: give {} in --shape",
                      std::array{"w", "h and w", "d, h and w"}[conv.dimensions - 1]));
    if (conv.pass == Conv::Pass::kWeightGradient && axis.stride > 1 && axis.filter == kUnknownSize)
      throw UsageError(
          fmt::format("with a stride, x and dy do not fix the filter's size: give {} in --shape",
                      std::array{"s", "r and s", "t, r and s"}[conv.dimensions - 1]));
  }
}

}  // namespace

const char* OperandName(Part part) { return std::array{"x", "w", "dy"}[static_cast<size_t>(part)]; }

void ValidateConv(const Conv& conv) {
  RequireRange("n (the batch)", conv.n, 1);
  RequireRange("c (the input's channels)", conv.c, 1);
  RequireRange("k (the output's channels)", conv.k, 1);
  RequireRange("g (the groups)", conv.groups, 1);
  for (const auto& [name, channels] : {std::pair{'c', conv.c}, std::pair{'k', conv.k}}) {
    if (channels % conv.groups == 0) continue;
    throw UsageError(
        fmt::format("{} is {}, which g = {} groups do not divide", name, channels, conv.groups));
  }
  for (const AxisNames& names : NamesOfAxes(conv)) ValidateAxis(conv.*names.axis, names);
  // cuDNN's limit. It also keeps every product of sizes far from overflow.
  const auto require_size = [](const char* name, int64_t count, int64_t channels,
                               std::vector<int64_t> sizes) {
    sizes.insert(sizes.begin(), {count, channels});
    double elements = 1;
    for (const int64_t size : sizes) elements *= static_cast<double>(size);
    if (elements <= INT_MAX) return;
    throw UsageError(fmt::format("{} would be {}, and a tensor has at most {} elements", name,
                                 fmt::join(sizes, " by "), INT_MAX));
  };
  require_size("x", conv.n, conv.c, conv.EachAxis(&Conv::Axis::input));
  require_size("w", conv.k, conv.c / conv.groups, conv.EachAxis(&Conv::Axis::filter));
  require_size("y", conv.n, conv.k, conv.EachAxis(&Conv::Axis::Output));
  for (const AxisNames& names : NamesOfAxes(conv)) {
    const Conv::Axis& axis = conv.*names.axis;
    if (OutputsReading(axis, BusiestTap(axis)).size() > 0) continue;
    throw UsageError(
        fmt::format("in {}, this stride and dilation put the filter on padding alone", names.side));
  }
}

Conv ReadConvRequest(Conv::Pass pass, const Request& request) {
  const Conv::Axis unknown{.input = kUnknownSize, .filter = kUnknownSize};
  Conv conv{pass, kUnknownSize, kUnknownSize, kUnknownSize, kUnknownSize, unknown, unknown, false,
            1,    unknown};
  std::map<Part, std::vector<int64_t>> shapes;
  if (!request.files.empty()) shapes = ReadShapes(conv, request);
  for (const auto& [part, shape] : shapes) conv = conv.Raised(static_cast<int>(shape.size()) - 2);
  const std::optional<bool> nhwc = request.Given<bool>("nhwc");
  conv.nhwc = nhwc.value_or(false);
  conv = ParseConvShape(request.shape, conv);
  if (nhwc && conv.nhwc != *nhwc && !request.from_suite)
    throw UsageError("--nhwc contradicts the shape " + request.shape);
  conv.nhwc = nhwc.value_or(conv.nhwc);

  for (const auto& [part, shape] : shapes) {
    if (std::ssize(shape) == 2 + conv.dimensions) continue;
    throw UsageError(fmt::format("the file for {} has shape ({}), but a {}-D convolution needs {}",
                                 OperandName(part), fmt::join(shape, ", "), conv.dimensions,
                                 AxesText(conv, part)));
  }
  if (!shapes.empty()) {
    RequireWhatFilesCannotTell(conv);
    FillSizes(shapes, conv);
  }
  if (conv.groups == kUnknownSize) conv.groups = 1;
  ValidateConv(conv);
  for (const auto& [part, shape] : shapes) {
    if (shape == conv.LayoutOf(part).shape) continue;
    throw UsageError(fmt::format("the file for {} has shape ({}), but {} needs {} = ({})",
                                 OperandName(part), fmt::join(shape, ", "), ConvShapeName(conv),
                                 AxesText(conv, part), fmt::join(conv.LayoutOf(part).shape, ", ")));
  }
  return conv;
}

}  // namespace drift
