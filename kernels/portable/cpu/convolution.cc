// Each pass is a product for each group, between the unfolded signal (x, or dy for the data
// gradient) and the other input. Only a block of the signal is unfolded at a time.

#include <cstring>
#include <memory>

#include "kernels/portable/cpu/product.h"

namespace drift::portable {
namespace {

using Pass = Convolution::Pass;

// x or y, as a matrix of channels by pixels.
struct Images {
  Images(const Convolution& conv, int64_t channels, int64_t rows, int64_t columns)
      : rows(rows),
        columns(columns),
        pixels(conv.n * rows * columns),
        group_channels(channels / conv.groups),
        image_step(channels * rows * columns),
        channel_step(conv.channels_last ? 1 : rows * columns),
        pixel_step(conv.channels_last ? channels : 1),
        elements(conv.n * image_step),
        pixel_stepping(conv.channels_last || conv.n == 1
                           ? Stepping{pixel_step}
                           : Stepping{1, rows * columns, image_step}) {}

  int64_t GroupStep() const { return group_channels * channel_step; }

  Matrix WithPixelsAsTerms(const void* data, Type type) const {
    return {data, type, GroupStep(), channel_step, pixel_stepping};
  }

  int64_t rows, columns, pixels, group_channels;
  int64_t image_step, channel_step, pixel_step, elements;
  Stepping pixel_stepping;
};

// Whether unfolding would change nothing.
bool IsPointwise(const Convolution& conv) {
  const auto plain = [](const Convolution::Axis& axis) {
    return axis.filter == 1 && axis.pad == 0 && axis.stride == 1;
  };
  return plain(conv.height) && plain(conv.width);
}

UnfoldedSignal Unfolded(const Convolution& conv, const Images& signal, const Images& result) {
  const auto axis = [](const Convolution::Axis& from, int64_t pixels, int64_t size, int64_t step) {
    return Unfolding::Axis{pixels, from.filter, from.pad, from.stride, from.dilation, size, step};
  };
  return {{conv.first, conv.input_type, signal.elements, signal.image_step, signal.channel_step,
           axis(conv.height, result.rows, signal.rows, signal.columns * signal.pixel_step),
           axis(conv.width, result.columns, signal.columns, signal.pixel_step),
           conv.pass == Pass::kDataGradient},
          signal.GroupStep()};
}

// Turns [outer][rows][columns][inner] into [outer][columns][rows][inner].
template <typename Element>
void SwapAxes(const void* from, int64_t outer, int64_t rows, int64_t columns, int64_t inner,
              void* to) {
  auto* target = static_cast<Element*>(to);
  for (int64_t block = 0; block < outer; ++block) {
    for (int64_t column = 0; column < columns; ++column) {
      const char* source = static_cast<const char*>(from) +
                           (block * rows * columns + column) * inner * sizeof(Element);
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < inner; ++i)
          std::memcpy(target++, source + (row * columns * inner + i) * sizeof(Element),
                      sizeof(Element));
      }
    }
  }
}

// The forward pass and the data gradient: the result's channels by its pixels.
void SlideFilter(const Convolution& conv, const Images& signal, const Images& result,
                 const Machine& machine) {
  const int64_t area = conv.height.filter * conv.width.filter;
  const int64_t lines = result.group_channels;
  const int64_t terms = signal.group_channels * area;
  const bool forward = conv.pass == Pass::kForward;

  // KCRS has the forward pass's terms in order along its rows, and KRSC has the data gradient's
  // down its columns. The other two cases take a copy.
  const bool stores_terms = !forward && (conv.channels_last || area == 1);
  std::unique_ptr<char[]> copy;
  if (area > 1 && forward == conv.channels_last) {
    copy.reset(new char[conv.groups * lines * terms * SizeOf(conv.input_type)]);
    const auto swap = conv.input_type == Type::kF32 ? SwapAxes<uint32_t> : SwapAxes<uint16_t>;
    forward ? swap(conv.second, conv.k, area, signal.group_channels, 1, copy.get())
            : swap(conv.second, conv.groups, signal.group_channels, lines, area, copy.get());
  }
  const Matrix filter(copy ? copy.get() : conv.second, conv.input_type, lines * terms,
                      stores_terms ? 1 : terms, {stores_terms ? lines : 1});

  const UnfoldedSignal unfolded = Unfolded(conv, signal, result);
  Product product{conv.groups,
                  lines,
                  result.pixels,
                  terms,
                  &filter,
                  &unfolded,
                  {conv.output,
                   conv.output_type,
                   result.GroupStep(),
                   {result.channel_step},
                   result.pixel_stepping}};
  if (!conv.channels_last || !IsPointwise(conv)) return Compute(product, machine);
  const Matrix pixels(conv.first, conv.input_type, signal.GroupStep(), signal.pixel_step, {1});
  product.b = &pixels;
  Compute(product.Transposed(), machine);
}

// The filter's taps by y's channels.
void WeightGradient(const Convolution& conv, const Images& x, const Images& y,
                    const Machine& machine) {
  const int64_t area = conv.height.filter * conv.width.filter;
  const int64_t taps = x.group_channels * area;
  const Stepping tap_stepping =
      conv.channels_last && area > 1 ? Stepping{x.group_channels, area, 1} : Stepping{1};
  const UnfoldedSignal unfolded = Unfolded(conv, x, y);
  const Matrix dy = y.WithPixelsAsTerms(conv.second, conv.input_type);
  Product product{conv.groups,
                  taps,
                  y.group_channels,
                  y.pixels,
                  &unfolded,
                  &dy,
                  {conv.output, conv.output_type, y.group_channels * taps, tap_stepping, {taps}}};
  if (!IsPointwise(conv)) return Compute(product, machine);
  const Matrix pixels = x.WithPixelsAsTerms(conv.first, conv.input_type);
  product.a = &pixels;
  Compute(product, machine);
}

}  // namespace

void ConvolveOn(const Convolution& conv, const Machine& machine) {
  const Images x(conv, conv.c, conv.height.input, conv.width.input);
  const Images y(conv, conv.k, conv.height.Output(), conv.width.Output());
  if (conv.pass == Pass::kForward) return SlideFilter(conv, x, y, machine);
  if (conv.pass == Pass::kDataGradient) return SlideFilter(conv, y, x, machine);
  WeightGradient(conv, x, y, machine);
}

}  // namespace drift::portable
