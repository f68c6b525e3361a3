#pragma once

#include <span>
#include <string>

#include "reference/ops/conv/conv.h"

namespace drift {

// n8_c64_h56_w56_k64_r3_s3_pad1_stride1_dil1_g1, with height x width where the two differ
// (pad0x3), and _nhwc at the end for that layout. One dimension has no h and r; three add d and t.
std::string ConvShapeName(const Conv& conv);

// Reads the parts of such a name, in any order, on top of `defaults`. It has the dimensions that
// its parts mention, and at least those of `defaults`. Throws a UsageError.
Conv ParseConvShape(const std::string& text, Conv defaults);

// As in "nchw" or "ndhwc".
std::string LayoutName(const Conv& conv);

// What an axis is called, and its sizes in x, w and y.
struct AxisNames {
  const char* side;
  char input, filter, output;
  Conv::Axis Conv::*axis;
};

// Of the axes that it has, outermost first.
std::span<const AxisNames> NamesOfAxes(const Conv& conv);

// Stands for a size that nothing has given yet.
inline constexpr int64_t kUnknownSize = INT64_MIN;

}  // namespace drift
