#pragma once

#include <drift/portable.h>
#include <emmintrin.h>

// What lanes_highway.h offers, on SSE2. Highway 1.0 has no such target, and where a CPU has no
// fused multiply-add, Highway's MulAdd rounds twice.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

using Vector = float __attribute__((vector_size(16)));  // __m128 is no template argument.
using Words = uint32_t __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));

inline constexpr int kLanes = 4;
inline constexpr int kTileRows = 4;
inline constexpr int kTileVectors = 1;

inline Words BitsOf(Vector values) { return reinterpret_cast<Words>(values); }
inline Vector FromBits(Words bits) { return reinterpret_cast<Vector>(bits); }

inline Vector Broadcast(float value) { return _mm_set1_ps(value); }
inline Vector Add(Vector a, Vector b) { return a + b; }
inline Vector Sub(Vector a, Vector b) { return a - b; }
inline Vector Mul(Vector a, Vector b) { return a * b; }
inline Vector Divide(Vector a, Vector b) { return a / b; }
inline Vector SquareRoot(Vector a) { return _mm_sqrt_ps(a); }

inline __m128d LowPair(Vector values) { return _mm_cvtps_pd(values); }
inline __m128d HighPair(Vector values) { return _mm_cvtps_pd(_mm_movehl_ps(values, values)); }
inline Vector Join(__m128d low, __m128d high) {
  return _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));
}

// a + b, cut towards zero and with its last bit set if anything was lost. Rounding that to f32 is
// the same as rounding the exact sum. An infinity or a NaN fails both comparisons, and stays.
inline __m128d SumRoundedToOdd(__m128d a, __m128d b) {
  const __m128d sum = a + b;
  const __m128d b_part = sum - a;
  const __m128d lost = (a - (sum - b_part)) + (b - b_part);
  const __m128d direction = lost * sum;  // Of f32 products, so it cannot underflow.
  const __m128i too_large = _mm_castpd_si128(_mm_cmplt_pd(direction, _mm_setzero_pd()));
  const __m128i too_small = _mm_castpd_si128(_mm_cmpgt_pd(direction, _mm_setzero_pd()));
  return _mm_castsi128_pd((_mm_castpd_si128(sum) + too_large) |
                          _mm_srli_epi64(too_large | too_small, 63));
}

[[gnu::noinline]] inline Vector CarefulMulAdd(Vector a, Vector b, Vector c) {
  return Join(SumRoundedToOdd(LowPair(a) * LowPair(b), LowPair(c)),
              SumRoundedToOdd(HighPair(a) * HighPair(b), HighPair(c)));
}

// a * b + c with one rounding. The product is exact in f64. Rounding the sum to f64 first does harm
// only if it lands halfway between two f32 values, which its low bits show unless the result is
// subnormal. A sum that rounds to zero has at most 48 bits, and was exact.
[[gnu::always_inline]] inline Vector MulAdd(Vector a, Vector b, Vector c) {
  const __m128d low = LowPair(a) * LowPair(b) + LowPair(c);
  const __m128d high = HighPair(a) * HighPair(b) + HighPair(c);
  const Vector result = Join(low, high);
  const Words tails = BitsOf(_mm_shuffle_ps(_mm_castpd_ps(low), _mm_castpd_ps(high), 0x88));
  const Integers doubtful =
      (tails << 3 == 0x80000000) | ((BitsOf(result) & 0x7fffffff) - 1 < 0x00800000);
  if (_mm_movemask_ps(reinterpret_cast<Vector>(doubtful)) != 0) [[unlikely]]
    return CarefulMulAdd(a, b, c);
  return result;
}

[[gnu::always_inline]] inline Vector Accumulate(Vector a, Vector b, Vector sum) {
  return MulAdd(a, b, sum);
}

template <Type kType = Type::kF32>
inline Vector Load(const void* from) {
  if constexpr (kType == Type::kF32) return _mm_loadu_ps(static_cast<const float*>(from));
  const auto bits = reinterpret_cast<Words>(_mm_unpacklo_epi16(
      _mm_setzero_si128(), _mm_loadl_epi64(static_cast<const __m128i_u*>(from))));
  if constexpr (kType == Type::kBf16) return FromBits(bits);
  const Words shifted = (bits & 0x7fffffff) >> 3;
  const Words magnitude =
      shifted >= 0x0f800000 ? shifted | 0x7f800000 : BitsOf(FromBits(shifted) * 0x1p112F);
  return FromBits(magnitude | (bits & 0x80000000));
}

// Rounds to nearest even, into the upper half of each word. A NaN must be the canonical one.
template <Type kType>
inline Words Narrow(Vector values) {
  const Words bits = BitsOf(values);
  if constexpr (kType == Type::kBf16) return bits + 0x7fff + (bits >> 16 & 1);
  const Words magnitude = bits & 0x7fffffff;
  // Beside 0.5, the last bit of an f32 is worth f16's smallest subnormal.
  const Words subnormal = BitsOf(FromBits(magnitude) + 0.5F) - 0x3f000000;
  const Words normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const Words special = magnitude > 0x7f800000 ? Words{} + 0x7e00 : Words{} + 0x7c00;
  const Words finite = magnitude < (113 << 23) ? subnormal : normal;
  return (magnitude < (143 << 23) ? finite : special) << 16 | (bits & 0x80000000);
}

template <Type kType = Type::kF32>
inline void Store(Vector values, void* to) {
  if constexpr (kType == Type::kF32) {
    _mm_storeu_ps(static_cast<float*>(to), values);
  } else {
    const __m128i halves = _mm_srai_epi32(reinterpret_cast<__m128i>(Narrow<kType>(values)), 16);
    _mm_storel_epi64(static_cast<__m128i_u*>(to), _mm_packs_epi32(halves, halves));
  }
}

inline constexpr bool kHasMaskedAccess = false;
template <Type kType>
Vector LoadMasked(const void* from, int64_t count);
template <Type kType>
void StoreMasked(Vector values, void* to, int64_t count);

inline Vector FirstOfPair(Vector pairs) { return FromBits(BitsOf(pairs) << 16); }
inline Vector SecondOfPair(Vector pairs) { return FromBits(BitsOf(pairs) & 0xffff0000); }

inline Vector WithCanonicalNans(Vector values) {
  return FromBits((BitsOf(values) & 0x7fffffff) > 0x7f800000 ? Words{} + 0x7fc00000
                                                             : BitsOf(values));
}

inline Vector Larger(Vector a, Vector b) { return _mm_max_ps(a, b); }
inline Vector ShiftToExponent(Vector values) { return FromBits(BitsOf(values) << 23); }

inline Vector Splice(Vector head, int64_t count, Vector tail) {
  return Integers{0, 1, 2, 3} < static_cast<int32_t>(count) ? head : tail;
}

template <typename Combine>
[[gnu::always_inline]] inline float Fold(Vector values, const Combine& combine) {
  values = combine(values, _mm_movehl_ps(values, values));
  return combine(values, _mm_shuffle_ps(values, values, 1))[0];
}

inline void Transpose(Vector (&rows)[kLanes]) {
  _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
}

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
