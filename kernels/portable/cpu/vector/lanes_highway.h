#pragma once

#include <drift/portable.h>
#include <hwy/highway.h>

// Vectors of f32 for AVX2 and AVX-512. The compiler's flags choose Highway's target.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<uint32_t> kWords;
inline constexpr hn::ScalableTag<int32_t> kIntegers;
inline constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> kHalves;
inline constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kF16s;

using Vector = hn::Vec<hn::ScalableTag<float>>;
using Halves = decltype(hn::Zero(kHalves));

inline constexpr int kLanes = sizeof(Vector) / sizeof(float);
static_assert(kLanes == DRIFT_LANES && HWY_NATIVE_FMA, "Highway chose another target");

// A tile takes 24 of AVX-512's 32 registers, or 12 of AVX2's 16.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kLanes / 4;

using hn::Add;
using hn::Mul;
using hn::MulAdd;
using hn::Sub;

HWY_INLINE Vector Divide(Vector a, Vector b) { return hn::Div(a, b); }
HWY_INLINE Vector SquareRoot(Vector a) { return hn::Sqrt(a); }
// MulAdd, here and into the register of `sum`. GCC would otherwise interleave unrolled terms, and
// run out of registers.
HWY_INLINE Vector Accumulate(Vector a, Vector b, Vector sum) {
  auto raw = sum.raw;
  asm volatile("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  return {raw};
}

HWY_INLINE Vector Broadcast(float value) { return hn::Set(kFloats, value); }

template <Type kType>
HWY_INLINE Vector Widen(Halves bits) {
  if constexpr (kType == Type::kF16) {
    return hn::PromoteTo(kFloats, hn::BitCast(kF16s, bits));
  } else {
    return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kWords, bits)));
  }
}

// Rounds to nearest even. A NaN must be the canonical one.
template <Type kType>
HWY_INLINE Halves Narrow(Vector values) {
  if constexpr (kType == Type::kF16) {
    return hn::BitCast(kHalves, hn::DemoteTo(kF16s, values));
  } else {
    const auto bits = hn::BitCast(kWords, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
    const auto rounded = hn::ShiftRight<16>(Add(Add(bits, odd), hn::Set(kWords, 0x7fff)));
    return hn::DemoteTo(kHalves, hn::BitCast(kIntegers, rounded));
  }
}

template <Type kType = Type::kF32>
HWY_INLINE Vector Load(const void* from) {
  if constexpr (kType == Type::kF32) {
    return hn::LoadU(kFloats, static_cast<const float*>(from));
  } else {
    return Widen<kType>(hn::LoadU(kHalves, static_cast<const uint16_t*>(from)));
  }
}

template <Type kType = Type::kF32>
HWY_INLINE void Store(Vector values, void* to) {
  if constexpr (kType == Type::kF32) {
    hn::StoreU(values, kFloats, static_cast<float*>(to));
  } else {
    hn::StoreU(Narrow<kType>(values), kHalves, static_cast<uint16_t*>(to));
  }
}

// Whether LoadMasked and StoreMasked are sure not to touch the lanes that they leave out.
inline constexpr bool kHasMaskedAccess = !HWY_MEM_OPS_MIGHT_FAULT;

template <Type kType>
HWY_INLINE Vector LoadMasked(const void* from, int64_t count) {
  if constexpr (kType == Type::kF32) {
    return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, static_cast<const float*>(from));
  } else {
    return Widen<kType>(
        hn::MaskedLoad(hn::FirstN(kHalves, count), kHalves, static_cast<const uint16_t*>(from)));
  }
}

template <Type kType>
HWY_INLINE void StoreMasked(Vector values, void* to, int64_t count) {
  if constexpr (kType == Type::kF32) {
    hn::BlendedStore(values, hn::FirstN(kFloats, count), kFloats, static_cast<float*>(to));
  } else {
    hn::BlendedStore(Narrow<kType>(values), hn::FirstN(kHalves, count), kHalves,
                     static_cast<uint16_t*>(to));
  }
}

// The first and the second of the two bf16 values in each lane.
HWY_INLINE Vector FirstOfPair(Vector pairs) {
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kWords, pairs)));
}

HWY_INLINE Vector SecondOfPair(Vector pairs) {
  return hn::And(pairs, hn::BitCast(kFloats, hn::Set(kWords, 0xffff0000)));
}

HWY_INLINE Vector WithCanonicalNans(Vector values) {
  return hn::IfThenElse(hn::Eq(values, values), values,
                        hn::BitCast(kFloats, hn::Set(kWords, 0x7fc00000)));
}

// a > b ? a : b, which is what x86's instruction does with a NaN.
HWY_INLINE Vector Larger(Vector a, Vector b) { return hn::Max(a, b); }

HWY_INLINE Vector ShiftToExponent(Vector values) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, values)));
}

// The first `count` lanes of `head`, and the rest of `tail`.
HWY_INLINE Vector Splice(Vector head, int64_t count, Vector tail) {
  return hn::IfThenElse(hn::FirstN(kFloats, count), head, tail);
}

// Combines the lower half of the lanes with the upper half, until one is left.
template <typename Combine>
HWY_INLINE float Fold(Vector values, const Combine& combine) {
#if DRIFT_LANES == 16
  values = combine(values, hn::ConcatUpperUpper(kFloats, values, values));
#endif
  values = combine(values, hn::SwapAdjacentBlocks(values));
  values = combine(values, hn::Shuffle1032(values));
  return hn::GetLane(combine(values, hn::Shuffle2301(values)));
}

// The even or the odd 128-bit blocks of `low`, then those of `high`.
template <bool kOdd>
HWY_INLINE Vector AlternateBlocks(Vector low, Vector high) {
#if DRIFT_LANES == 16
  return {_mm512_shuffle_f32x4(low.raw, high.raw, kOdd ? 0xdd : 0x88)};  // Highway 1.0 lacks it.
#else
  return kOdd ? hn::ConcatUpperUpper(kFloats, high, low) : hn::ConcatLowerLower(kFloats, high, low);
#endif
}

HWY_INLINE void Transpose(Vector (&rows)[kLanes]) {
  const hn::ScalableTag<double> pairs;
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; i += 4) {
    const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(kFloats, rows[i], rows[i + 1]));
    const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(kFloats, rows[i], rows[i + 1]));
    const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(kFloats, rows[i + 2], rows[i + 3]));
    const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(kFloats, rows[i + 2], rows[i + 3]));
    rows[i] = hn::BitCast(kFloats, hn::InterleaveLower(pairs, low01, low23));
    rows[i + 1] = hn::BitCast(kFloats, hn::InterleaveUpper(pairs, low01, low23));
    rows[i + 2] = hn::BitCast(kFloats, hn::InterleaveLower(pairs, high01, high23));
    rows[i + 3] = hn::BitCast(kFloats, hn::InterleaveUpper(pairs, high01, high23));
  }
#pragma GCC unroll 2
  for (int distance = 4; distance < kLanes; distance *= 2) {
#pragma GCC unroll 8
    for (int pair = 0; pair < kLanes / 2; ++pair) {
      const int i = pair / distance * 2 * distance + pair % distance;
      const Vector even = AlternateBlocks<false>(rows[i], rows[i + distance]);
      rows[i + distance] = AlternateBlocks<true>(rows[i], rows[i + distance]);
      rows[i] = even;
    }
  }
}

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
