#ifndef TESTS_STAND_IN_ARITHMETIC_CONVOLUTION_H_
#define TESTS_STAND_IN_ARITHMETIC_CONVOLUTION_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "tests/stand_in/arithmetic/format.h"
#include "tests/stand_in/arithmetic/recipe.h"

namespace stand_in {

using Extents = std::array<std::int64_t, 4>;  // N, C, H, W, or K, C, R, S.
using PerAxis = std::array<std::int64_t, 2>;  // Height, then width.

// Strides count elements.
struct Tensor {
  std::uintptr_t address = 0;
  Format format = Format::kF32;
  Extents sizes{};
  Extents strides{};
  // A tensor with five axes has that many slices between its channels and its height.
  int rank = 4;
  std::int64_t slices = 1;
  std::int64_t slice_stride = 1;

  std::int64_t Count() const { return sizes[0] * sizes[1] * slices * sizes[2] * sizes[3]; }
  std::size_t Bytes() const { return static_cast<std::size_t>(Count()) * SizeOf(format); }

  std::byte* At(const Extents& index, std::int64_t slice = 0) const {
    std::int64_t offset = slice * slice_stride;
    for (int axis = 0; axis < 4; ++axis) offset += index[axis] * strides[axis];
    return reinterpret_cast<std::byte*>(address +
                                        static_cast<std::size_t>(offset) * SizeOf(format));
  }

  std::byte* Last() const {
    return At({sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1}, slices - 1);
  }
};

enum class Pass : std::uint8_t { kForward, kBackwardData, kBackwardFilter };

// One pass of y = x * w. The backward passes read y as its gradient, and write that of x or w.
struct Convolution {
  Pass pass = Pass::kForward;
  Tensor x;
  Tensor w;
  Tensor y;
  std::int64_t groups = 1;
  PerAxis pad_before{};
  PerAxis pad_after{};
  PerAxis stride{};
  PerAxis dilation{};
  Format compute_format = Format::kF32;
  // The same settings along the slices.
  struct {
    std::int64_t pad_before = 0, pad_after = 0, stride = 1, dilation = 1;
  } across = {};

  bool HasThreeDimensions() const { return x.rank == 5; }

  const Tensor& Output() const {
    if (pass == Pass::kForward) return y;
    return pass == Pass::kBackwardData ? x : w;
  }

  // The number of products in each output, padding included.
  std::int64_t Depth() const {
    if (pass == Pass::kBackwardFilter) return y.Count() / y.sizes[1];
    return w.Count() / (pass == Pass::kForward ? w.sizes[0] : x.sizes[1]);
  }
};

// All but kDirect transform in f32 and need a dilation of 1. They also need a stride of 1, except
// in the backward data pass.
enum class Method : std::uint8_t {
  kDirect,
  kWinograd2,  // F(2x2, 3x3).
  kWinograd4,  // F(4x4, 3x3) or F(4x4, 5x5).
  kFft,
  kTiledFft,
};

// Everything, besides the data, that decides a convolution's bits.
struct ConvolutionRecipe {
  Method method = Method::kDirect;
  // For the sums of products, which are those of transformed values where there is a transform.
  // An FFT takes only the direction and the shuffle from it.
  Recipe sums;
  bool drops_last_term = false;  // A planted fault.
};

// Computes the output on the host, with the same bits on every CPU.
void ComputeConvolution(const Convolution& convolution, const ConvolutionRecipe& recipe);

}  // namespace stand_in

#endif  // TESTS_STAND_IN_ARITHMETIC_CONVOLUTION_H_
