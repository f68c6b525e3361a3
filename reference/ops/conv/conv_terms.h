#pragma once

#include <algorithm>
#include <cstdint>

#include "reference/inputs/random.h"
#include "reference/ops/conv/conv.h"
#include "reference/tensor/tensor.h"

// Which elements meet in a convolution's sums. Every pass slides its second input, the kernel (w,
// or dy for the weight gradient), over its first, the signal.
namespace drift {

struct Range {
  int64_t begin, end;

  int64_t size() const { return std::max<int64_t>(0, end - begin); }
};

// The position in x that filter tap `tap` reads for `output`. It may lie in the padding.
inline int64_t InputAt(const Conv::Axis& axis, int64_t output, int64_t tap) {
  return output * axis.stride - axis.pad + tap * axis.dilation;
}

// The positions in y for which `tap` reads x and not padding.
inline Range OutputsReading(const Conv::Axis& axis, int64_t tap) {
  const auto first_reaching = [&](int64_t input) {
    const int64_t distance = std::max<int64_t>(0, input - InputAt(axis, 0, tap));
    return std::min(axis.Output(), (distance + axis.stride - 1) / axis.stride);
  };
  return {first_reaching(0), first_reaching(axis.input)};
}

inline int64_t BusiestTap(const Conv::Axis& axis) {
  int64_t best = 0;
  for (int64_t tap = 1; tap < axis.filter; ++tap) {
    if (OutputsReading(axis, tap).size() > OutputsReading(axis, best).size()) best = tap;
  }
  return best;
}

// A logical position in one of the tensors. It is 0 along an axis that the convolution lacks.
struct Position {
  int64_t outer, channel, slice, row, column;
};

// The sizes of a tensor, with 1 for each axis that it lacks.
inline Position SizesOf(const Layout& layout) {
  const std::vector<int64_t>& shape = layout.shape;
  return {shape[0], shape[1], shape.size() > 4 ? shape[2] : 1,
          shape.size() > 3 ? shape.end()[-2] : 1, shape.back()};
}

inline Position PositionOf(const Layout& layout, int64_t index) {
  const Position size = SizesOf(layout);
  const int64_t row = index / size.column;
  const int64_t plane = row / size.row / size.slice;
  return {plane / size.channel, plane % size.channel, row / size.row % size.slice, row % size.row,
          index % size.column};
}

// The generator for a place in a plane. The first slice has the values of a 2-D tensor.
inline Random AtPlace(Random plane, const Position& at) {
  return (at.slice == 0 ? plane : plane.At(-at.slice)).At(at.row).At(at.column);
}

// Sets every element to value(position).
template <typename Function>
void FillByPosition(Tensor& tensor, const Function& value) {
  tensor.Fill([&](int64_t row, int64_t column, std::span<double> values) {
    Position at = PositionOf(tensor.layout(), row * tensor.layout().Columns() + column);
    for (double& element : values) {
      element = value(at);
      ++at.column;
    }
  });
}

// A line is the part of the kernel that the sums of one channel of y, dx or dy draw on. Within it,
// the terms are numbered from 0 to Conv::Terms.
class KernelLines {
 public:
  explicit KernelLines(const Conv& conv)
      : conv_(conv),
        size_(SizesOf(conv.LayoutOf(conv.Inputs()[1]))),
        group_size_(conv.k / conv.groups) {}

  int64_t count() const { return conv_.pass == Conv::Pass::kDataGradient ? conv_.c : conv_.k; }

  int64_t LineOf(const Position& at) const {
    if (conv_.pass == Conv::Pass::kForward) return at.outer;
    if (conv_.pass == Conv::Pass::kWeightGradient) return at.channel;
    return at.outer / group_size_ * size_.channel + at.channel;
  }

  // Which of the planes that are summed it lies in: a channel of its group, or an image.
  int64_t PlaneOf(const Position& at) const {
    if (conv_.pass == Conv::Pass::kForward) return at.channel;
    return conv_.pass == Conv::Pass::kWeightGradient ? at.outer : at.outer % group_size_;
  }

  int64_t plane_size() const { return size_.slice * size_.row * size_.column; }
  int64_t planes() const { return conv_.Terms() / plane_size(); }

  int64_t TermOf(const Position& at) const {
    return ((PlaneOf(at) * size_.slice + at.slice) * size_.row + at.row) * size_.column + at.column;
  }

 private:
  Conv conv_;
  Position size_;
  int64_t group_size_;
};

}  // namespace drift
