#include "kernels/portable/cpu/signal.h"

#include <utility>

namespace drift::portable {

using Pass = Convolution::Pass;

Signal::Axis::Axis(const Convolution::Axis& axis, bool backward, bool may_skip)
    : pixels(backward ? axis.input : axis.Output()), taps(axis.filter) {
  const int64_t stride = axis.stride;
  int64_t span = (axis.filter - 1) * axis.dilation;
  if (backward) {
    span /= stride;
    before = span - axis.pad / stride;
    std::vector<int64_t> names(std::min(stride, axis.input + 2 * axis.pad), axis.filter);
    for (int64_t tap = axis.filter; tap-- > 0;) names[tap * axis.dilation % stride] = tap;
    for (int64_t tap = 0; tap < axis.filter; ++tap)
      taps[tap] = {span - tap * axis.dilation / stride, names[tap * axis.dilation % stride]};
    for (int64_t pixel = 0; pixel < axis.input; ++pixel)
      pixels[pixel] = {(pixel + axis.pad) / stride - axis.pad / stride,
                       names[(pixel + axis.pad) % stride]};
  } else {
    if (may_skip && axis.filter == 1) skip = stride;
    before = axis.pad;
    for (int64_t tap = 0; tap < axis.filter; ++tap) taps[tap] = {tap * axis.dilation, 0};
    for (int64_t pixel = 0, step = stride / skip; pixel < std::ssize(pixels); ++pixel)
      pixels[pixel] = {pixel * step, 0};
  }
  extent = pixels.back().position + span + 1;
}

Signal::Signal(const Convolution& conv, bool copies_channels_last)
    : conv_(conv),
      images_(conv, conv.pass != Pass::kDataGradient),
      copies_channels_last_(copies_channels_last),
      down_(conv.height, conv.pass == Pass::kDataGradient, true),
      across_(conv.width, conv.pass == Pass::kDataGradient, conv.channels_last) {
  taps_.reserve(down_.taps.size() * across_.taps.size());
  for (const Reach down : down_.taps) {
    for (const Reach across : across_.taps)
      taps_.push_back({down.position * across_.extent + across.position,
                       down.phase * Phases(across_) + across.phase});
  }
}

Span Signal::RangeOf(Span pixels) const {
  const auto columns = std::ssize(across_.pixels);
  int64_t first = pixels.first;
  int64_t last = first + pixels.count - 1;
  // There, several rows of pixels have the same positions.
  if (conv_.pass == Pass::kDataGradient && conv_.height.stride > 1 &&
      first / columns != last / columns) {
    first -= first % columns;
    last += columns - 1 - last % columns;
  }
  for (int64_t* end : {&first, &last})
    ForEach({*end, 1}, [&](int64_t, Reach reach) { *end = reach.position; });
  return {first, last - first + std::max(taps_.front().position, taps_.back().position) + 1};
}

// Copying writes zeros up to a vector beyond each run.
Signal::Steps Signal::StepsFor(int64_t channels, int64_t positions) const {
  if (!copies_channels_last_)
    return {PitchFor(positions + 16), 1, channels * PitchFor(positions + 16)};
  const int64_t pitch = channels <= 4    ? channels
                        : channels <= 64 ? RoundUp(channels, 16)
                                         : PitchFor(channels);
  return {1, pitch, RoundUp(positions * pitch + 16, 16)};
}

template <typename Visit>
void Signal::ForEachRun(int64_t channel, Span positions, const Visit& visit) const {
  const int64_t width = across_.extent;
  const int64_t end = positions.first + positions.count;
  const int64_t real_first = CeilDivide(std::max<int64_t>(0, across_.before), across_.skip);
  const int64_t real_end =
      std::min(width, CeilDivide(images_.columns + across_.before, across_.skip));
  for (int64_t line = positions.first / width; line * width < end; ++line) {
    const int64_t row = line % down_.extent * down_.skip - down_.before;
    const int64_t first = std::max(real_first, positions.first - line * width);
    const int64_t count = std::min(real_end, end - line * width) - first;
    if (row < 0 || row >= images_.rows || count <= 0) continue;
    const int64_t pixel = line / down_.extent * images_.area + row * images_.columns +
                          first * across_.skip - across_.before;
    visit(line * width + first - positions.first, count,
          static_cast<const char*>(conv_.first) +
              images_.At(channel, pixel) * SizeOf(conv_.input_type));
  }
}

void Signal::Copy(const Kernels& kernels, Span channels, Span positions, float* to) const {
  const Steps steps = StepsFor(channels.count, positions.count);
  const int64_t pitch =
      conv_.channels_last ? images_.pixel_step * across_.skip : images_.channel_step;
  float* done = to;
  if (!copies_channels_last_) done = std::fill_n(to, steps.floats, 0.0F);
  ForEachRun(channels.first, positions, [&](int64_t start, int64_t count, const void* from) {
    const Matrix run{from, conv_.input_type, 0, pitch,
                     conv_.channels_last == copies_channels_last_};
    float* target = to + start * steps.position;
    if (!copies_channels_last_)
      return run.PackRows(kernels, {0, {0, channels.count}, {0, count}}, {target, steps.channel});
    std::fill(std::exchange(done, target + count * steps.position), target, 0.0F);
    run.PackRows(kernels, {0, {0, count}, {0, channels.count}}, {target, steps.position});
  });
  std::fill(done, to + steps.floats, 0.0F);
}

void Signal::Locate(int64_t channel, Span positions, const float* zeros,
                    const float** places) const {
  const int64_t pitch = images_.pixel_step * across_.skip;
  std::fill_n(places, positions.count, zeros);
  ForEachRun(channel, positions, [=](int64_t start, int64_t count, const void* from) {
    for (int64_t i = 0; i < count; ++i)
      places[start + i] = static_cast<const float*>(from) + i * pitch;
  });
}

}  // namespace drift::portable
