#pragma once

#include "kernels/portable/cpu/schedule.h"
#include "kernels/portable/cpu/signal.h"

namespace drift::portable {

// Each pass is a product for each group. A is a padded copy of a block of the signal, in which
// tables say where each pixel and each tap lies.
//
//                                lines    terms             columns
//   forward and data gradient    pixels   (channel, tap)    the result's channels
//   weight gradient              taps     pixels            y's channels
struct ConvolutionPlan {
  enum class Lanes {
    kChannels,
    kGroups,  // A depthwise layer is one product whose columns each have an A of their own.
    kPixels,  // For a few channels, A and B trade places.
  };

  ConvolutionPlan(const Convolution& conv, const Machine& machine);

  const Convolution& conv;
  const Kernels& kernels;
  bool of_weights;
  Lanes lanes;
  Signal signal;
  Images result;     // Or dy, for the weight gradient.
  int64_t area;      // Of the filter.
  int64_t channels;  // Of the signal, in a group.
  Shape shape;
  // Some terms fall between the strides. They are products with 0, which matter only if a weight is
  // not finite, and are then kept.
  bool has_gaps, keeps_gaps;
  bool in_place;  // A depthwise layer reads its images where they lie.
  bool sums_in_output;
  Schedule schedule;

  int64_t b_pitch, panel_stride, sums_pitch;
  int64_t most_positions = 0;  // Of a block of the signal.
  // Where the parts of a thread's scratch memory begin. The signal's copy comes first.
  int64_t zeros, b, turned, sums, tables, end;

 private:
  void ChooseSchedule(const Machine& machine);
  void LayOut();
};

}  // namespace drift::portable
