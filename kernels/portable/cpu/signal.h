#pragma once

#include <vector>

#include "kernels/portable/cpu/operand.h"

namespace drift::portable {

// x or y of a convolution.
struct Images {
  Images(const Convolution& conv, bool is_x)
      : channels(is_x ? conv.c : conv.k),
        rows(is_x ? conv.height.input : conv.height.Output()),
        columns(is_x ? conv.width.input : conv.width.Output()),
        area(rows * columns),
        channel_step(conv.channels_last ? 1 : area),
        pixel_step(conv.channels_last ? channels : 1) {}

  // Pixels are numbered through all images.
  int64_t At(int64_t channel, int64_t pixel) const {
    return pixel / area * channels * area + channel * channel_step + pixel % area * pixel_step;
  }

  // How many of these pixels, from the first on, lie at one step.
  int64_t RunOf(Span pixels) const {
    return channel_step == 1 && pixel_step == channels
               ? pixels.count
               : std::min(pixels.count, area - pixels.first % area);
  }

  int64_t channels, rows, columns, area, channel_step, pixel_step;
};

// What a convolution's filter slides over: x, or dy for the data gradient. With its padding, a
// channel of all images is one line of positions. A pixel of the other tensor and a tap meet at the
// sum of their positions, if their phases are equal. Otherwise the tap falls between the strides.
class Signal {
 public:
  struct Reach {
    int64_t position, phase;
  };

  // How a copy is laid out.
  struct Steps {
    int64_t channel, position, floats;
  };

  Signal(const Convolution& conv, bool copies_channels_last);

  const std::vector<Reach>& taps() const { return taps_; }
  int64_t phases() const { return Phases(down_) * Phases(across_); }

  // Calls visit(i, reach) for pixel pixels.first + i.
  template <typename Visit>
  void ForEach(Span pixels, const Visit& visit) const {
    const auto rows = std::ssize(down_.pixels);
    const auto columns = std::ssize(across_.pixels);
    int64_t row = pixels.first / columns;
    for (int64_t i = 0, column = pixels.first % columns; i < pixels.count; ++row, column = 0) {
      const Reach down = down_.pixels[row % rows];
      const Reach start{(row / rows * down_.extent + down.position) * across_.extent,
                        down.phase * Phases(across_)};
      for (const Reach* across = &across_.pixels[column]; column < columns && i < pixels.count;
           ++column, ++across)
        visit(i++, Reach{start.position + across->position, start.phase + across->phase});
    }
  }

  // The positions that these pixels meet.
  Span RangeOf(Span pixels) const;

  Steps StepsFor(int64_t channels, int64_t positions) const;
  void Copy(const Kernels& kernels, Span channels, Span positions, float* to) const;
  // For channels-last f32, instead of a copy: where each position has that channel, or `zeros`.
  void Locate(int64_t channel, Span positions, const float* zeros, const float** places) const;

 private:
  // Position u holds the signal's element u * skip - before, if there is one.
  struct Axis {
    Axis(const Convolution::Axis& axis, bool backward, bool may_skip);

    int64_t skip = 1, before, extent;
    std::vector<Reach> pixels, taps;
  };

  // Calls visit(start, count, data) in order, for each run of positions that is not padding.
  template <typename Visit>
  void ForEachRun(int64_t channel, Span positions, const Visit& visit) const;

  // A phase is named after its first tap. The last one has none.
  static int64_t Phases(const Axis& axis) { return std::ssize(axis.taps) + 1; }

  const Convolution& conv_;
  Images images_;
  bool copies_channels_last_;
  Axis down_, across_;
  std::vector<Reach> taps_;
};

}  // namespace drift::portable
