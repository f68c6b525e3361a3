#pragma once

#include <drift/portable.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

// The definition of the library's results, in plain scalar code that shares nothing with the fast
// kernels. It is slow, and it needs the default floating-point mode and no -ffast-math.
namespace drift::portable {

inline constexpr int64_t kChainTerms = 128;
inline constexpr int64_t kSegmentTerms = 16 * kChainTerms;
inline constexpr int64_t kRowLaneCount = 128;
inline constexpr int64_t kRowSegmentTerms = 8 * kRowLaneCount;

namespace order {

// The sum of a(i) * b(i) for i from 0 up to `terms`.
template <typename A, typename B>
float Sum(int64_t terms, const A& a, const B& b) {
  float total = 0;
  for (int64_t segment = 0; segment < terms; segment += kSegmentTerms) {
    const int64_t end = std::min(terms, segment + kSegmentTerms);
    float segment_sum = 0;
    for (int64_t chain = segment; chain < end; chain += kChainTerms) {
      float chain_sum = 0;
      for (int64_t i = chain; i < std::min(end, chain + kChainTerms); ++i) {
        chain_sum = std::fma(a(i), b(i), chain_sum);
      }
      segment_sum += chain_sum;
    }
    total += segment_sum;
  }
  return total;
}

// Element `index` of an array, widened exactly.
inline float Load(Type type, const void* data, int64_t index) {
  uint32_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(data) + index * SizeOf(type), SizeOf(type));
  if (type == Type::kF16) {
    const int exponent = static_cast<int>(bits >> 10 & 31);
    const auto fraction = static_cast<float>(bits & 1023);
    float magnitude = exponent == 0 ? std::ldexp(fraction, -24)  //
                                    : std::ldexp(fraction + 1024, exponent - 25);
    if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
    return bits >> 15 ? -magnitude : magnitude;
  }
  if (type == Type::kBf16) bits <<= 16;
  float value = 0;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

// The bits of `value`, rounded to nearest even. Every NaN becomes the same one.
inline uint32_t Round(Type type, float value) {
  if (std::isnan(value))
    return type == Type::kF32 ? 0x7fc00000 : type == Type::kF16 ? 0x7e00 : 0x7fc0;
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  if (type == Type::kF32) return bits;
  if (type == Type::kBf16) return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  const uint32_t sign = bits >> 31 << 15;
  const float magnitude = std::fabs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  const int exponent = std::ilogb(std::max(magnitude, 0x1p-14F));
  const auto units = static_cast<uint32_t>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + units);
}

inline void Store(Type type, float value, void* data, int64_t index) {
  const uint32_t bits = Round(type, value);
  std::memcpy(static_cast<char*>(data) + index * SizeOf(type), &bits, SizeOf(type));
}

// Turns the sum for one column into the element of C at `index`.
inline void Finish(const Gemm& gemm, float total, int64_t column, int64_t index) {
  const volatile float scaled = gemm.alpha * total;  // Volatile, so that it is never fused.
  float result = scaled;
  if (gemm.beta != 0) result = std::fma(gemm.beta, Load(gemm.output_type, gemm.c, index), result);
  if (gemm.bias != nullptr) result += Load(gemm.output_type, gemm.bias, column);
  Store(gemm.output_type, result, gemm.c, index);
}

inline void Multiply(const Gemm& gemm) {
  const int64_t lda = gemm.lda != 0 ? gemm.lda : gemm.trans_a ? gemm.m : gemm.k;
  const int64_t ldb = gemm.ldb != 0 ? gemm.ldb : gemm.trans_b ? gemm.k : gemm.n;
  const int64_t ldc = gemm.ldc != 0 ? gemm.ldc : gemm.n;
  for (int64_t item = 0; item < gemm.batch; ++item) {
    for (int64_t row = 0; row < gemm.m; ++row) {
      for (int64_t column = 0; column < gemm.n; ++column) {
        const auto a = [&](int64_t i) {
          const int64_t at = gemm.trans_a ? i * lda + row : row * lda + i;
          return Load(gemm.input_type, gemm.a, item * gemm.stride_a + at);
        };
        const auto b = [&](int64_t i) {
          const int64_t at = gemm.trans_b ? column * ldb + i : i * ldb + column;
          return Load(gemm.input_type, gemm.b, item * gemm.stride_b + at);
        };
        Finish(gemm, Sum(gemm.k, a, b), column, item * gemm.stride_c + row * ldc + column);
      }
    }
  }
}

// A logical position in one of a convolution's tensors, or the tensor's sizes.
struct Place {
  int64_t outer, channel, row, column;
};

// Terms are numbered in logical order whatever the layout: (c, r, s) forward, (k, r, s) for the
// data gradient, (n, p, q) for the weight gradient. A term that falls in the padding or between
// strides keeps its number, and is a product with +0.
inline void Convolve(const Convolution& conv) {
  using Pass = Convolution::Pass;
  const int64_t group_c = conv.c / conv.groups;
  const int64_t group_k = conv.k / conv.groups;
  const Place x{conv.n, conv.c, conv.height.input, conv.width.input};
  const Place w{conv.k, group_c, conv.height.filter, conv.width.filter};
  const Place y{conv.n, conv.k, conv.height.Output(), conv.width.Output()};

  const auto index = [&](const Place& size, const Place& at) {
    return conv.channels_last
               ? ((at.outer * size.row + at.row) * size.column + at.column) * size.channel +
                     at.channel
               : ((at.outer * size.channel + at.channel) * size.row + at.row) * size.column +
                     at.column;
  };
  const auto read = [&](const void* data, const Place& size, const Place& at) {
    const bool inside =
        at.row >= 0 && at.row < size.row && at.column >= 0 && at.column < size.column;
    return inside ? Load(conv.input_type, data, index(size, at)) : 0.0F;
  };
  const auto input_at = [](const Convolution::Axis& axis, int64_t output, int64_t tap) {
    return output * axis.stride - axis.pad + tap * axis.dilation;
  };
  const auto output_at = [](const Convolution::Axis& axis, int64_t input, int64_t tap) {
    const int64_t distance = input + axis.pad - tap * axis.dilation;
    return distance % axis.stride == 0 ? distance / axis.stride : -1;
  };

  const Place& first = conv.pass == Pass::kDataGradient ? y : x;
  const Place& second = conv.pass == Pass::kWeightGradient ? y : w;
  const Place& output = conv.pass == Pass::kForward ? y : conv.pass == Pass::kDataGradient ? x : w;
  const int64_t planes = conv.pass == Pass::kForward        ? group_c
                         : conv.pass == Pass::kDataGradient ? group_k
                                                            : conv.n;
  // Where the two factors of one term of the output `at` lie.
  struct Factors {
    Place first, second;
  };
  const auto factors = [&](const Place& at, int64_t term) -> Factors {
    const int64_t plane = term / (second.row * second.column);
    const int64_t i = term / second.column % second.row;
    const int64_t j = term % second.column;
    if (conv.pass == Pass::kForward) {
      return {{at.outer, at.channel / group_k * group_c + plane, input_at(conv.height, at.row, i),
               input_at(conv.width, at.column, j)},
              {at.channel, plane, i, j}};
    }
    if (conv.pass == Pass::kDataGradient) {
      const int64_t k = at.channel / group_c * group_k + plane;
      return {{at.outer, k, output_at(conv.height, at.row, i), output_at(conv.width, at.column, j)},
              {k, at.channel % group_c, i, j}};
    }
    return {{plane, at.outer / group_k * group_c + at.channel, input_at(conv.height, i, at.row),
             input_at(conv.width, j, at.column)},
            {plane, at.outer, i, j}};
  };

  const int64_t area = output.row * output.column;
  for (int64_t element = 0; element < output.outer * output.channel * area; ++element) {
    const Place at{element / area / output.channel, element / area % output.channel,
                   element % area / output.column, element % output.column};
    const float total = Sum(
        planes * second.row * second.column,
        [&](int64_t term) { return read(conv.first, first, factors(at, term).first); },
        [&](int64_t term) { return read(conv.second, second, factors(at, term).second); });
    Store(conv.output_type, total, conv.output, index(output, at));
  }
}

// A product that is never fused with an addition.
inline float Times(float a, float b) {
  const volatile float product = a * b;
  return product;
}

// For t <= 0. Within 0.9 units in the last place, subnormal results included.
inline float Exp(float t) {
  if (std::isnan(t)) return t;
  if (t < -104) return 0;
  const float n = std::fma(t, 0x1.715476p+0F, 0x1.80017ep+23F) - 0x1.80017ep+23F;  // An integer.
  const float r = std::fma(n, 0x1.05c61p-29F, std::fma(n, -0x1.62e43p-1F, t));     // t - n ln 2
  float p = 0x1.6a50a8p-10F;
  for (const float c : {0x1.123976p-7F, 0x1.5558acp-5F, 0x1.555492p-3F, 0x1.fffffcp-2F, 1.0F, 1.0F})
    p = std::fma(p, r, c);
  return static_cast<float>(std::ldexp(static_cast<double>(p), static_cast<int>(n)));
}

// For finite v >= 1. Within 1 unit in the last place.
inline float Log(float v) {
  if (std::isnan(v)) return v;
  int exponent = 0;
  float m = std::frexp(v, &exponent);
  if (m < 0x1.6a09e6p-1F) m += m, --exponent;
  const float f = m - 1;
  const float s = f / (2 + f);  // log m = 2 atanh s
  const float z = Times(s, s);
  float series = 0;
  for (const float c : {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3}) series = Times(z, series + c);
  const auto n = static_cast<float>(exponent);
  const float half_square = Times(0.5F, Times(f, f));
  const float small = Times(s, half_square + series) + Times(n, 0x1.7f7d1cp-20F);
  return Times(n, 0x1.62e4p-1F) + (f - (half_square - small));
}

// Two correctly rounded operations. Within 1.5 units in the last place.
inline float ReciprocalSqrt(float v) { return 1 / std::sqrt(v); }

// The sum of a(i) * b(i) for i from `first` up to `end`, dealt out to lanes that are then folded.
template <typename A, typename B>
float LaneSum(int64_t first, int64_t end, const A& a, const B& b) {
  float lanes[kRowLaneCount] = {};
  for (int64_t i = first; i < end; ++i)
    lanes[i % kRowLaneCount] = std::fma(a(i), b(i), lanes[i % kRowLaneCount]);
  for (int64_t half = kRowLaneCount / 2; half > 0; half /= 2) {
    for (int64_t lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

inline float One(int64_t /*index*/) { return 1; }

// The sum of a(i) * b(i) along a row.
template <typename A, typename B>
float RowSum(int64_t width, const A& a, const B& b) {
  const auto segment = [&](int64_t j) {
    return LaneSum(j * kRowSegmentTerms, std::min(width, (j + 1) * kRowSegmentTerms), a, b);
  };
  return LaneSum(0, (width + kRowSegmentTerms - 1) / kRowSegmentTerms, segment, One);
}

inline void Normalize(const Softmax& softmax) {
  const int64_t width = softmax.width;
  for (int64_t start = 0; start < softmax.rows * width; start += width) {
    const auto x = [&](int64_t i) { return Load(softmax.input_type, softmax.x, start + i); };
    const auto dy = [&](int64_t i) { return Load(softmax.input_type, softmax.dy, start + i); };
    float largest = -INFINITY;
    for (int64_t i = 0; i < width; ++i) largest = x(i) > largest ? x(i) : largest;
    if (largest == 0) largest = 0;  // Never -0.
    const auto e = [&](int64_t i) { return Exp(x(i) - largest); };
    const float sum = RowSum(width, e, One);
    const bool gradient = softmax.kind == Softmax::Kind::kGradient;
    const float mean_dy = gradient ? RowSum(width, e, dy) / sum : 0;
    for (int64_t i = 0; i < width; ++i) {
      float result = Times(e(i), 1 / sum);
      if (gradient) result = Times(result, dy(i) - mean_dy);
      if (softmax.kind == Softmax::Kind::kLog) result = (x(i) - largest) - Log(sum);
      Store(softmax.output_type, result, softmax.output, start + i);
    }
  }
}

inline void Normalize(const Norm& norm) {
  const int64_t width = norm.width;
  const bool centers = norm.kind == Norm::Kind::kLayer;
  const auto load = [&](const void* data, int64_t i) { return Load(norm.input_type, data, i); };
  const auto mean_of = [&](const auto& a, const auto& b) {
    return RowSum(width, a, b) / static_cast<float>(width);
  };
  std::vector<float> normalized(norm.rows * width);
  for (int64_t start = 0; start < norm.rows * width; start += width) {
    const auto x = [&](int64_t i) { return load(norm.x, start + i); };
    const float mean = centers ? mean_of(x, One) : 0;
    const auto d = [&](int64_t i) { return x(i) - mean; };
    const float correction = centers ? mean_of(d, One) : 0;
    const float variance = mean_of(d, d) - Times(correction, correction);
    const float scale = ReciprocalSqrt((variance < 0 ? 0 : variance) + norm.epsilon);
    for (int64_t i = 0; i < width; ++i) normalized[start + i] = Times(d(i) - correction, scale);

    const auto h = [&](int64_t i) { return normalized[start + i]; };
    const auto g = [&](int64_t i) { return Times(load(norm.dy, start + i), load(norm.w, i)); };
    const float mean_g = norm.gradient && centers ? mean_of(g, One) : 0;
    const float mean_gh = norm.gradient ? mean_of(g, h) : 0;
    for (int64_t i = 0; i < width; ++i) {
      const float result = norm.gradient ? Times(std::fma(h(i), -mean_gh, g(i) - mean_g), scale)
                           : norm.bias != nullptr
                               ? std::fma(h(i), load(norm.w, i), load(norm.bias, i))
                               : Times(h(i), load(norm.w, i));
      Store(norm.output_type, result, norm.output, start + i);
    }
  }
  for (int64_t i = 0; norm.gradient && i < width; ++i) {
    const auto dy = [&](int64_t row) { return load(norm.dy, row * width + i); };
    const auto h = [&](int64_t row) { return normalized[row * width + i]; };
    Store(norm.output_type, Sum(norm.rows, dy, h), norm.dw, i);
    if (norm.dbias != nullptr) Store(norm.output_type, Sum(norm.rows, dy, One), norm.dbias, i);
  }
}

inline void ScatterAdd(const Scatter& scatter) {
  std::vector<std::vector<int64_t>> sources(scatter.into);
  const int64_t size = scatter.wide_index ? 8 : 4;
  for (int64_t i = 0; i < scatter.n; ++i) {
    int64_t index = 0;
    std::memcpy(&index, static_cast<const char*>(scatter.index) + i * size, size);
    sources[index].push_back(i);
  }
  for (int64_t at = 0; at < scatter.into * scatter.width; ++at) {
    const std::vector<int64_t>& rows = sources[at / scatter.width];
    const auto x = [&](int64_t term) {
      return Load(scatter.input_type, scatter.x, rows[term] * scatter.width + at % scatter.width);
    };
    float total = Sum(static_cast<int64_t>(rows.size()), x, One);
    if (scatter.accumulates) total += Load(scatter.output_type, scatter.y, at);
    Store(scatter.output_type, total, scatter.y, at);
  }
}

}  // namespace order
}  // namespace drift::portable
