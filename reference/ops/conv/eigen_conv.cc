#include "reference/ops/conv/eigen_conv.h"

#include <algorithm>
#include <vector>

#include "reference/numbers/divide_up.h"
#include "reference/ops/conv/conv_terms.h"
#include "reference/ops/gemm/eigen_gemm.h"

namespace drift {
namespace {

constexpr int64_t kTilePixels = 384;
// Rows of the unfolded tile, which should stay in the L2 cache.
constexpr int64_t kTileTaps = 192;

// Some of one image's output pixels, and some of one group's input channels.
struct Tile {
  int64_t image, group;
  Range pixels, channels;
};

class Convolver {
 public:
  explicit Convolver(const Conv& conv)
      : conv_(conv),
        x_(conv.Raised(3).LayoutOf(Conv::Part::kX)),
        w_(conv.Raised(3).LayoutOf(Conv::Part::kW)),
        y_(conv.Raised(3).LayoutOf(Conv::Part::kY)),
        filters_(conv.k / conv.groups),
        taps_(conv.Taps()),
        depth_(w_.shape[1] * taps_),
        pixels_(conv.OutputPixels()),
        tiles_(DivideUp(pixels_, kTilePixels)),
        block_(DivideUp(w_.shape[1], DivideUp(depth_, kTileTaps))),
        blocks_(DivideUp(w_.shape[1], block_)) {}

  void Forward(const double* x, const double* w, double* y, int threads) const {
    const std::vector<double> filter = DenseFilter(w);
    InParallel(conv_.n * conv_.groups * tiles_, threads, [&](int64_t job, Buffers& buffers) {
      Tile tile{};
      for (int64_t block = 0; block < blocks_; ++block) {
        tile = TileAt(job / tiles_, job % tiles_, block);
        const int64_t size = tile.pixels.size();
        Unfold(tile, x, buffers.patches.data());
        ReferenceGemm({false, false, filters_, size, tile.channels.size() * taps_, 1.0,
                       &filter[FilterOffset(tile)], depth_, buffers.patches.data(), size,
                       block == 0 ? 0.0 : 1.0, buffers.pixels.data(), size},
                      1);
      }
      ForEachPixel(tile, [&](int64_t dense, int64_t stored) { y[stored] = buffers.pixels[dense]; });
    });
  }

  void DataGradient(const double* dy, const double* w, double* dx, int threads) const {
    const std::vector<double> filter = DenseFilter(w);
    std::fill_n(dx, x_.Elements(), 0.0);
    InParallel(conv_.n * conv_.groups * blocks_, threads, [&](int64_t job, Buffers& buffers) {
      for (int64_t index = 0; index < tiles_; ++index) {
        const Tile tile = TileAt(job / blocks_, index, job % blocks_);
        const int64_t size = tile.pixels.size();
        const auto [gradient, leading] = PixelsOf(tile, dy, buffers);
        double* patches = buffers.patches.data();
        ReferenceGemm({true, false, tile.channels.size() * taps_, size, filters_, 1.0,
                       &filter[FilterOffset(tile)], depth_, gradient, leading, 0.0, patches, size},
                      1);
        ForEachRun(tile, [&](int64_t dense, int64_t stored, int64_t step, int64_t count) {
          for (int64_t i = 0; i < count; ++i) dx[stored + i * step] += patches[dense + i];
        });
      }
    });
  }

  void WeightGradient(const double* x, const double* dy, double* dw, int threads) const {
    std::vector<double> filter(w_.Elements());
    InParallel(conv_.groups * blocks_, threads, [&](int64_t job, Buffers& buffers) {
      for (int64_t index = 0; index < conv_.n * tiles_; ++index) {
        const Tile tile =
            TileAt(index / tiles_ * conv_.groups + job / blocks_, index % tiles_, job % blocks_);
        const int64_t size = tile.pixels.size();
        const auto [gradient, leading] = PixelsOf(tile, dy, buffers);
        Unfold(tile, x, buffers.patches.data());
        ReferenceGemm(
            {false, true, filters_, tile.channels.size() * taps_, size, 1.0, gradient, leading,
             buffers.patches.data(), size, 1.0, &filter[FilterOffset(tile)], depth_},
            1);
      }
    });
    ForEachWeight([&](int64_t dense, int64_t stored) { dw[stored] = filter[dense]; });
  }

 private:
  struct Buffers {
    std::vector<double> patches;  // Channels and taps, by pixels.
    std::vector<double> pixels;   // Filters by pixels.
  };

  template <typename Job>
  void InParallel(int64_t jobs, int threads, const Job& job) const {
    const int64_t width = std::min(kTilePixels, pixels_);
#pragma omp parallel num_threads(threads) if (jobs > 1)
    {
      Buffers buffers{std::vector<double>(block_ * taps_ * width),
                      std::vector<double>(filters_ * width)};
#pragma omp for schedule(dynamic)
      for (int64_t index = 0; index < jobs; ++index) job(index, buffers);
    }
  }

  // `slab` counts the groups of all images.
  Tile TileAt(int64_t slab, int64_t index, int64_t block) const {
    return {slab / conv_.groups,
            slab % conv_.groups,
            {index * kTilePixels, std::min(pixels_, (index + 1) * kTilePixels)},
            {block * block_, std::min(w_.shape[1], (block + 1) * block_)}};
  }

  int64_t FilterOffset(const Tile& tile) const {
    return tile.group * filters_ * depth_ + tile.channels.begin * taps_;
  }

  // In both layouts, the rows of a plane follow each other at the stride of its columns.
  template <typename Visit>
  void ForEachWeight(const Visit& visit) const {
    for (int64_t k = 0, dense = 0; k < conv_.k; ++k) {
      for (int64_t c = 0; c < w_.shape[1]; ++c) {
        for (int64_t tap = 0; tap < taps_; ++tap)
          visit(dense++, k * w_.strides[0] + c * w_.strides[1] + tap * w_.strides[4]);
      }
    }
  }

  std::vector<double> DenseFilter(const double* w) const {
    std::vector<double> filter(w_.Elements());
    ForEachWeight([&](int64_t dense, int64_t stored) { filter[dense] = w[stored]; });
    return filter;
  }

  int64_t FirstPixel(const Tile& tile) const {
    return tile.image * y_.strides[0] + tile.group * filters_ * y_.strides[1] +
           tile.pixels.begin * y_.strides[4];
  }

  template <typename Visit>
  void ForEachPixel(const Tile& tile, const Visit& visit) const {
    const int64_t size = tile.pixels.size();
    const int64_t step = y_.strides[4];
    for (int64_t k = 0; k < filters_; ++k) {
      const int64_t first = FirstPixel(tile) + k * y_.strides[1];
      for (int64_t i = 0; i < size; ++i) visit(k * size + i, first + i * step);
    }
  }

  // The tile's part of dy as a row-major matrix, and its leading dimension.
  std::pair<const double*, int64_t> PixelsOf(const Tile& tile, const double* dy,
                                             Buffers& buffers) const {
    if (!conv_.nhwc) return {dy + FirstPixel(tile), pixels_};
    ForEachPixel(tile, [&](int64_t dense, int64_t stored) { buffers.pixels[dense] = dy[stored]; });
    return {buffers.pixels.data(), tile.pixels.size()};
  }

  // Visits each stretch of the unfolded tile that comes from x and not from padding.
  template <typename Visit>
  void ForEachRun(const Tile& tile, const Visit& visit) const {
    const int64_t height = y_.shape[3];
    const int64_t width = y_.shape[4];
    const int64_t size = tile.pixels.size();
    const int64_t step = conv_.width.stride * x_.strides[4];
    const int64_t slab = tile.image * x_.strides[0] + tile.group * w_.shape[1] * x_.strides[1];
    // Of y, counted through all its slices.
    const Range lines{tile.pixels.begin / width, DivideUp(tile.pixels.end, width)};
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const int64_t t = tap / conv_.width.filter / conv_.height.filter;
      const int64_t r = tap / conv_.width.filter % conv_.height.filter;
      const int64_t s = tap % conv_.width.filter;
      const Range columns = OutputsReading(conv_.width, s);
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        const int64_t slice = InputAt(conv_.depth, line / height, t);
        const int64_t row = InputAt(conv_.height, line % height, r);
        if (slice < 0 || slice >= x_.shape[2] || row < 0 || row >= x_.shape[3]) continue;
        const Range run{std::max(columns.begin, tile.pixels.begin - line * width),
                        std::min(columns.end, tile.pixels.end - line * width)};
        const int64_t dense = tap * size + line * width + run.begin - tile.pixels.begin;
        const int64_t stored = slab + slice * x_.strides[2] + row * x_.strides[3] +
                               InputAt(conv_.width, run.begin, s) * x_.strides[4];
        for (int64_t c = tile.channels.begin; c < tile.channels.end && run.size() > 0; ++c) {
          visit(dense + (c - tile.channels.begin) * taps_ * size, stored + c * x_.strides[1], step,
                run.size());
        }
      }
    }
  }

  void Unfold(const Tile& tile, const double* x, double* patches) const {
    if (conv_.depth.pad > 0 || conv_.height.pad > 0 || conv_.width.pad > 0)
      std::fill_n(patches, tile.channels.size() * taps_ * tile.pixels.size(), 0.0);
    ForEachRun(tile, [&](int64_t dense, int64_t stored, int64_t step, int64_t count) {
      if (step == 1) return void(std::copy_n(x + stored, count, patches + dense));
      for (int64_t i = 0; i < count; ++i) patches[dense + i] = x[stored + i * step];
    });
  }

  Conv conv_;
  Layout x_, w_, y_;  // With five axes.
  int64_t filters_;   // Of one group.
  int64_t taps_;
  int64_t depth_;
  int64_t pixels_;
  int64_t tiles_;
  int64_t block_;  // Channels in a tile.
  int64_t blocks_;
};

}  // namespace

void ReferenceConv(const Conv& conv, const double* first, const double* second, double* output,
                   int threads) {
  const Convolver convolver(conv);
  switch (conv.pass) {
    case Conv::Pass::kForward:
      return convolver.Forward(first, second, output, threads);
    case Conv::Pass::kDataGradient:
      return convolver.DataGradient(first, second, output, threads);
    case Conv::Pass::kWeightGradient:
      return convolver.WeightGradient(first, second, output, threads);
  }
}

}  // namespace drift
