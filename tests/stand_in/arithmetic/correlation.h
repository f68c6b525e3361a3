#ifndef TESTS_STAND_IN_ARITHMETIC_CORRELATION_H_
#define TESTS_STAND_IN_ARITHMETIC_CORRELATION_H_

#include <array>
#include <cstdint>
#include <vector>

#include "tests/stand_in/arithmetic/convolution.h"

namespace stand_in {

// Calls `visit` with every index below `sizes`, the last axis fastest.
template <typename Visit>
void ForEachIndex(const Extents& sizes, Visit visit) {
  for (std::int64_t first = 0; first < sizes[0]; ++first) {
    for (std::int64_t second = 0; second < sizes[1]; ++second) {
      for (std::int64_t third = 0; third < sizes[2]; ++third) {
        for (std::int64_t fourth = 0; fourth < sizes[3]; ++fourth) {
          visit(first, second, third, fourth);
        }
      }
    }
  }
}

// A decoded, tightly packed tensor.
struct Planes {
  Extents sizes;
  std::vector<double> values;

  // A negative row or column is padding.
  double At(std::int64_t outer, std::int64_t channel, std::int64_t row, std::int64_t column) const {
    if (row < 0 || column < 0) return 0;
    return values[((outer * sizes[1] + channel) * sizes[2] + row) * sizes[3] + column];
  }
};

struct Axis {
  std::int64_t step;
  std::int64_t dilation;
  std::int64_t pad;
  std::int64_t spacing;  // The input's elements lie this far apart, with zeros between them.

  // A position in an input of that size, or -1 for a zero.
  std::int64_t Source(std::int64_t output, std::int64_t tap, std::int64_t size) const {
    const std::int64_t position = output * step + tap * dilation - pad;
    if (position < 0 || position % spacing != 0) return -1;
    return position / spacing < size ? position / spacing : -1;
  }
};

// The form that one group of any pass takes: output[i][p][q][o] is the sum over c, r and s of
// input[i][c][Source(0, p, r)][Source(1, q, s)] * filter[o][c][r][s].
struct Correlation {
  Planes input;
  Planes filter;
  std::array<Axis, 2> axes;
  PerAxis output_size;
  bool long_filter;  // In the backward filter pass, it is the output that has only a few taps.

  // Returns -1 for a zero.
  std::int64_t Source(int axis, std::int64_t output, std::int64_t tap) const {
    return axes[axis].Source(output, tap, input.sizes[2 + axis]);
  }
};

// For every method but Method::kDirect.
std::vector<double> CorrelateByTransform(const Correlation& correlation,
                                         const ConvolutionRecipe& recipe);

}  // namespace stand_in

#endif  // TESTS_STAND_IN_ARITHMETIC_CORRELATION_H_
