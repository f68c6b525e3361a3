#pragma once

#include "kernels/portable/cpu/vector/pack.h"

// Unfolds a convolution's signal, a vector of pixels at a time. An element's position is a part
// that belongs to its pixel plus a part that belongs to its tap, so the way to collect a vector is
// worked out once and serves every tap.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

// One of those two parts, along one axis. Pixel and tap meet an element of the signal if their
// phases are equal and their positions add up to one inside it. Phases serve the data gradient,
// whose taps fall between the strides.
struct Reach {
  int32_t position, phase;
};

inline Reach PixelReach(const Unfolding::Axis& axis, bool backward, int64_t pixel) {
  if (!backward) return {static_cast<int32_t>(pixel * axis.stride - axis.pad), 0};
  const auto padded = static_cast<int32_t>(pixel + axis.pad);
  const auto stride = static_cast<int32_t>(axis.stride);
  return stride == 1 ? Reach{padded, 0} : Reach{padded / stride, padded % stride};
}

inline Reach TapReach(const Unfolding::Axis& axis, bool backward, int64_t tap) {
  const auto distance = static_cast<int32_t>(tap * axis.dilation);
  const auto stride = static_cast<int32_t>(axis.stride);
  if (!backward) return {distance, 0};
  return stride == 1 ? Reach{-distance, 0} : Reach{-(distance / stride), distance % stride};
}

using Integers = int32_t __attribute__((vector_size(sizeof(Vector))));

// The pixels' parts along one axis.
struct LaneReaches {
  Integers position = {};
  Integers phase = Integers{} - 1;  // A lane without a pixel meets nothing.

  Integers Meet(Reach tap, int64_t size) const {
    const Integers sum = position + tap.position;
    return (phase == tap.phase) & (sum >= 0) & (sum < static_cast<int32_t>(size));
  }
};

// kLanes neighbours in the signal, and the lanes that take their elements from them.
struct Window {
  int64_t start;
  Integers indices, keep;
};

struct PixelVector {
  LaneReaches rows, columns;
  int64_t offsets[kLanes];
  int64_t lowest, highest;  // Of the offsets.
  Window windows[kLanes];
  int window_count = 0;

  PixelVector(const Unfolding& signal, int64_t first, int64_t count) {
    int64_t column = first % signal.width.pixels;
    int64_t row = first / signal.width.pixels % signal.height.pixels;
    int64_t image = first / signal.width.pixels / signal.height.pixels;
    int32_t parts[4][kLanes];
    Reach down = PixelReach(signal.height, signal.backward, row);
    lowest = INT64_MAX;
    highest = INT64_MIN;
    for (int lane = 0; lane < kLanes; ++lane) {
      const Reach across = PixelReach(signal.width, signal.backward, column);
      parts[0][lane] = down.position;
      parts[1][lane] = lane < count ? down.phase : -1;
      parts[2][lane] = across.position;
      parts[3][lane] = across.phase;
      offsets[lane] = image * signal.image_step + down.position * signal.height.step +
                      across.position * signal.width.step;
      lowest = Min(lowest, offsets[lane]);
      highest = Max(highest, offsets[lane]);
      if (lane + 1 >= count || ++column < signal.width.pixels) continue;
      column = 0;
      if (++row == signal.height.pixels) row = 0, ++image;
      down = PixelReach(signal.height, signal.backward, row);
    }
    std::memcpy(&rows.position, parts[0], sizeof(Integers));
    std::memcpy(&rows.phase, parts[1], sizeof(Integers));
    std::memcpy(&columns.position, parts[2], sizeof(Integers));
    std::memcpy(&columns.phase, parts[3], sizeof(Integers));
  }

  void FindWindows() {
    int32_t indices[kLanes];
    int32_t owners[kLanes];
    int64_t start = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane == 0 || offsets[lane] < start || offsets[lane] >= start + kLanes) {
        start = windows[window_count++].start = offsets[lane];
      }
      indices[lane] = static_cast<int32_t>(offsets[lane] - start);
      owners[lane] = window_count - 1;
    }
    Integers owner;
    std::memcpy(&owner, owners, sizeof(owner));
    for (int i = 0; i < window_count; ++i) {
      std::memcpy(&windows[i].indices, indices, sizeof(indices));
      windows[i].keep = owner == i;
    }
  }
};

inline const int32_t* LanesOf(const Integers& integers) {
  return reinterpret_cast<const int32_t*>(&integers);
}

// One tap of one vector of pixels, in a run of channels.
template <Type kType>
struct TapCopy {
  const Element<kType>* data;
  int64_t offset;  // Of the first channel, without the pixel's part.
  int64_t channel_step;
  Integers meets;
  Buffer to;

  // Touches nothing but the elements that it needs.
  void ByElements(const PixelVector& pixels, int64_t first, int64_t end) const {
    for (int64_t channel = first; channel < end; ++channel) {
      Element<kType> elements[kLanes] = {};
      for (int lane = 0; lane < kLanes; ++lane) {
        if (meets[lane] != 0)
          CopyElement(data + (offset + channel * channel_step + pixels.offsets[lane]),
                      elements + lane);
      }
      Store(Load<kType>(elements), to.data + channel * to.pitch);
    }
  }

  // These two may read kLanes elements from the position of any lane.
  void ByWindows(const PixelVector& pixels, int64_t first, int64_t end) const {
    const TapCopy copy = *this;  // Which the stores cannot be taken to change.
    const Vector keep = Load(&copy.meets);
    const int count = pixels.window_count;
    if (count == 1) {
      const Integers indices = pixels.windows[0].indices;
      const int64_t start = copy.offset + pixels.windows[0].start;
      for (int64_t channel = first; channel < end; ++channel) {
        const Vector near = Load<kType>(copy.data + (start + channel * copy.channel_step));
        Store(Keep(Permute(near, LanesOf(indices)), keep), copy.to.data + channel * copy.to.pitch);
      }
      return;
    }
    for (int64_t channel = first; channel < end; ++channel) {
      Vector values = Zero();
      for (int i = 0; i < count; ++i) {
        const Window& window = pixels.windows[i];
        const Vector near =
            Load<kType>(copy.data + (copy.offset + channel * copy.channel_step + window.start));
        values = Merge(values, Keep(Permute(near, LanesOf(window.indices)), Load(&window.keep)));
      }
      Store(Keep(values, keep), copy.to.data + channel * copy.to.pitch);
    }
  }

  void ByTransposing(const PixelVector& pixels, int64_t first, int64_t end) const {
    const TapCopy copy = *this;
    const Vector keep = Load(&copy.meets);
    for (int64_t channel = first; channel < end; channel += kLanes) {
      Vector square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i)
        square[i] = Load<kType>(copy.data + (copy.offset + channel + pixels.offsets[i]));
      Transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (channel + i < end)
          Store(Keep(square[i], keep), copy.to.data + (channel + i) * copy.to.pitch);
      }
    }
  }
};

template <Type kType>
void UnfoldAs(const Unfolding& signal, int64_t origin, Span taps, Span pixels, Buffer to,
              int64_t panel_stride) {
  const int64_t area = signal.height.taps * signal.width.taps;
  const int64_t step = signal.channel_step;
  const bool transposes = step == 1 && taps.count >= 4 * area;
  const int64_t first_channel = taps.first / area;
  const int64_t first_r = taps.first % area / signal.width.taps;
  const int64_t first_s = taps.first % signal.width.taps;
  const int64_t rounds = taps.count / area;
  const int64_t left_over = taps.count % area;
  for (int64_t pixel = 0; pixel < pixels.count; pixel += kLanes) {
    PixelVector vector(signal, pixels.first + pixel, pixels.count - pixel);
    if (!transposes) vector.FindWindows();
    float* target = PlaceOfColumn(to.data, pixel, panel_stride);
    int64_t channel = first_channel;
    int64_t r = first_r;
    int64_t s = first_s;
    for (int64_t tap = 0; tap < Min(area, taps.count); ++tap) {
      const Reach down = TapReach(signal.height, signal.backward, r);
      const Reach across = TapReach(signal.width, signal.backward, s);
      const TapCopy<kType> copy{static_cast<const Element<kType>*>(signal.data),
                                origin + channel * step + down.position * signal.height.step +
                                    across.position * signal.width.step,
                                step,
                                vector.rows.Meet(down, signal.height.size) &
                                    vector.columns.Meet(across, signal.width.size),
                                {target + tap * to.pitch, area * to.pitch}};
      // At the two ends of the tensor, whole vectors would reach outside it.
      const int64_t count = rounds + (tap < left_over ? 1 : 0);
      int64_t begin = 0;
      int64_t end = count;
      while (begin < end && copy.offset + begin * step + vector.lowest < 0) ++begin;
      while (begin < end &&
             copy.offset + (end - 1) * step + vector.highest + kLanes > signal.elements)
        --end;
      if (begin > 0) copy.ByElements(vector, 0, begin);
      transposes ? copy.ByTransposing(vector, begin, end) : copy.ByWindows(vector, begin, end);
      if (end < count) copy.ByElements(vector, end, count);

      if (++s < signal.width.taps) continue;
      s = 0;
      if (++r == signal.height.taps) r = 0, ++channel;
    }
  }
}

inline void Unfold(const Unfolding& signal, int64_t origin, Span taps, Span pixels, Buffer to,
                   int64_t panel_stride) {
  WithType(signal.type,
           [&]<Type kType>() { UnfoldAs<kType>(signal, origin, taps, pixels, to, panel_stride); });
}

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
