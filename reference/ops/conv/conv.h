#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "reference/tensor/layout.h"

namespace drift {

class Operation;

// One pass of a convolution as neural networks mean it, a cross-correlation. In two dimensions:
//   y[n, k, p, q] = sum of w[k, c, r, s] * x[n, group's first channel + c,
//                                            p * stride - pad + r * dilation, likewise for q and s]
struct Conv {
  enum class Pass { kForward, kDataGradient, kWeightGradient };
  // A gradient has the shape and layout of its tensor, so kY stands for dy too.
  enum class Part { kX, kW, kY };

  // The depth, the height or the width. One that the convolution lacks keeps these values.
  struct Axis {
    int64_t input = 1;
    int64_t filter = 1;
    int64_t pad = 0;  // On both sides.
    int64_t stride = 1;
    int64_t dilation = 1;

    int64_t Reach() const { return dilation * (filter - 1) + 1; }
    int64_t Output() const { return (input + 2 * pad - Reach()) / stride + 1; }

    bool operator==(const Axis&) const = default;
  };

  Pass pass = Pass::kForward;
  int64_t n = 1;  // Images.
  int64_t c = 1;  // Channels of x, over all groups.
  int64_t k = 1;  // Channels of y, over all groups.
  int64_t groups = 1;
  Axis height = {};
  Axis width = {};
  bool nhwc = false;   // All three tensors are stored channels-last: NHWC, KRSC and NPQK.
  int dimensions = 2;  // 1 has only the width, and 3 the depth too.
  Axis depth = {};

  static std::array<Conv, 3> Kinds() {
    return {{{Pass::kForward}, {Pass::kDataGradient}, {Pass::kWeightGradient}}};
  }

  // What a variant is handed, in order.
  std::array<Part, 2> Inputs() const {
    if (pass == Pass::kForward) return {Part::kX, Part::kW};
    if (pass == Pass::kDataGradient) return {Part::kY, Part::kW};
    return {Part::kX, Part::kY};
  }

  Part Output() const {
    return std::array{Part::kY, Part::kX, Part::kW}[static_cast<size_t>(pass)];
  }

  // Those that it has, outermost first.
  std::vector<Axis> Axes() const {
    const std::array all{depth, height, width};
    return {all.end() - dimensions, all.end()};
  }

  // One value for each of them, as in EachAxis(&Axis::stride) or EachAxis(&Axis::Output).
  template <typename Member>
  std::vector<int64_t> EachAxis(Member member) const {
    std::vector<int64_t> values;
    for (const Axis& axis : Axes()) values.push_back(std::invoke(member, axis));
    return values;
  }

  // The axes are NCHW, KCRS or NKPQ whatever the storage, with one fewer or one more in one or
  // three dimensions. Nothing is padded.
  Layout LayoutOf(Part part) const {
    if (part == Part::kX) return Stored(n, c, EachAxis(&Axis::input));
    if (part == Part::kW) return Stored(k, c / groups, EachAxis(&Axis::filter));
    return Stored(n, k, EachAxis(&Axis::Output));
  }

  int64_t Taps() const { return depth.filter * height.filter * width.filter; }
  // Of one channel of one image of y.
  int64_t OutputPixels() const { return depth.Output() * height.Output() * width.Output(); }

  // The most products that one output sums.
  int64_t Terms() const {
    if (pass == Pass::kWeightGradient) return n * OutputPixels();
    return (pass == Pass::kForward ? c : k) / groups * Taps();
  }

  // The same numbers at the same addresses, seen with more axes, each of size 1.
  Conv Raised(int at_least) const {
    Conv raised = *this;
    raised.dimensions = dimensions < at_least ? at_least : dimensions;
    return raised;
  }

  bool operator==(const Conv&) const = default;

 private:
  Layout Stored(int64_t count, int64_t channels, const std::vector<int64_t>& sizes) const {
    Layout layout{{count, channels}, std::vector<int64_t>(2 + sizes.size())};
    for (const int64_t size : sizes) layout.shape.push_back(size);
    int64_t stride = nhwc ? channels : 1;
    for (size_t axis = layout.shape.size(); axis-- > 2; stride *= layout.shape[axis])
      layout.strides[axis] = stride;
    layout.strides[1] = nhwc ? 1 : stride;
    layout.strides[0] = nhwc ? stride : stride * channels;
    return layout;
  }
};

// One for each pass. Their operands are x and w; dy and w; x and dy.
const Operation& OperationFor(const Conv& conv);

}  // namespace drift
