#pragma once

#include <limits>

#include "kernels/portable/pointwise/pointwise.h"

#ifdef __CUDACC__
#define DRIFT_FORMULA __device__ __forceinline__ static
#else
#define DRIFT_FORMULA [[gnu::always_inline]] static
#endif

// The element-wise functions, for CPU vectors and GPU threads alike. Each operator rounds once, so
// the compiler must fuse nothing. `Math` has the types Number (f32), Word (uint32_t) and Wide
// (f64), and Of, MulAdd, Sqrt, BitsOf, FromBits, Widen and Narrow. docs/portable.md states the
// errors.
namespace drift::portable {

inline constexpr float kInfinite = std::numeric_limits<float>::infinity();
inline constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

template <typename Math>
struct PointFormulas {
  using F = typename Math::Number;
  using U = typename Math::Word;
  using D = typename Math::Wide;

  // Adding it rounds a number below 2^22 to an integer, and leaves that in the low bits.
  static constexpr float kRounder = 0x1.8p23F;
  static constexpr double kLn2 = 0.6931471805599453;

  DRIFT_FORMULA F Of(float value) { return Math::Of(value); }
  DRIFT_FORMULA F Fma(F a, F b, F c) { return Math::MulAdd(a, b, c); }
  DRIFT_FORMULA F Abs(F x) { return Math::FromBits(Math::BitsOf(x) & 0x7fffffffU); }
  // -y where x has its sign bit set.
  DRIFT_FORMULA F Signed(F y, F x) {
    return Math::FromBits(Math::BitsOf(y) ^ (Math::BitsOf(x) & 0x80000000U));
  }
  // These keep a NaN.
  DRIFT_FORMULA F AtLeast(F x, float low) { return Of(low) > x ? Of(low) : x; }
  DRIFT_FORMULA F AtMost(F x, float high) { return Of(high) < x ? Of(high) : x; }
  DRIFT_FORMULA F Round(F x) { return (x + kRounder) - kRounder; }
  DRIFT_FORMULA D RoundWide(D x) { return (x + 0x1.8p52) - 0x1.8p52; }
  // 2^(n + more), which must be normal.
  DRIFT_FORMULA F TwoTo(F n, float more = 0) {
    return Math::FromBits(Math::BitsOf(n + (kRounder + 127 + more)) << 23);
  }

  // Coefficients come in ascending order. In f64 nothing is fused, since SSE2 could not follow.
  template <typename... Rest>
  DRIFT_FORMULA F Series(F x, float first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
      return Of(first);
    } else {
      return Fma(Series(x, rest...), x, Of(first));
    }
  }
  template <typename... Rest>
  DRIFT_FORMULA D WideSeries(D x, double first, double second, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
      return second * x + first;
    } else {
      return WideSeries(x, second, rest...) * x + first;
    }
  }

  // x = n ln 2 + r
  struct Reduced {
    F n, r;
  };
  DRIFT_FORMULA Reduced ByLn2(F x) {
    const F n = Fma(x, Of(0x1.715476p+0F), Of(kRounder)) - kRounder;
    return {n, Fma(n, Of(0x1.05c61p-29F), Fma(n, Of(-0x1.62e43p-1F), x))};
  }
  DRIFT_FORMULA F SmallExp(F r) {
    return Series(r, 1.0F, 1.0F, 0x1.fffffcp-2F, 0x1.555492p-3F, 0x1.5558acp-5F, 0x1.123976p-7F,
                  0x1.6a50a8p-10F);
  }
  // exp(high + low) * 2^64, for high from -128 to 40. It stays normal, for the caller to scale
  // last.
  DRIFT_FORMULA F RaisedExp(F high, F low) {
    const Reduced x = ByLn2(high);
    return SmallExp(x.r + low) * TwoTo(x.n, 64);
  }

  DRIFT_FORMULA F Exp(F x) {
    const Reduced t = ByLn2(AtMost(AtLeast(x, -104), 89));
    const F half = Round(t.n * 0.5F);
    return SmallExp(t.r) * TwoTo(half) * TwoTo(t.n - half);
  }

  DRIFT_FORMULA F Expm1(F x) {
    const Reduced t = ByLn2(AtMost(AtLeast(x, -18), 89));
    const F small = Fma(t.r * t.r,
                        Series(t.r, 0.5F, 0x1.555556p-3F, 0x1.5554f6p-5F, 0x1.111004p-7F,
                               0x1.6d3c92p-10F, 0x1.a242f8p-13F),
                        t.r);
    const F half = TwoTo(t.n, -1);
    return Abs(x) < 0x1p-25F ? x : Fma(half, small, half - 0.5F) * 2.0F;
  }

  DRIFT_FORMULA F Tanh(F x) {
    const F a = AtMost(Abs(x), 10);
    const F z = a * a;
    const F small = Fma(a * z,
                        Series(z, -0x1.555534p-2F, 0x1.110762p-3F, -0x1.b8439ap-5F, 0x1.525328p-6F,
                               -0x1.769df8p-8F),
                        a);
    const Reduced t = ByLn2(a + a);
    const F large = 1.0F - 2.0F / Fma(SmallExp(t.r), TwoTo(t.n), Of(1));
    return Signed(a < 0.625F ? small : large, x);
  }

  DRIFT_FORMULA F Erf(F x) {
    const F a = AtMost(Abs(x), 4);
    const F small = Fma(a,
                        Series(a * a, 0x1.06eba8p-3F, -0x1.81274p-2F, 0x1.ce2d6p-4F,
                               -0x1.b80088p-6F, 0x1.54433p-8F, -0x1.a5c608p-11F, 0x1.4e7c36p-14F),
                        a);
    const Reduced t =
        ByLn2(Series(a - 1.0F, -0x1.d97fcp+0F, -0x1.51c9bp+1F, -0x1.afa99cp-1F, -0x1.554448p-5F,
                     0x1.4ec1bcp-7F, -0x1.12dbacp-9F, 0x1.1366eap-12F));
    const F large = Fma(-SmallExp(t.r), TwoTo(t.n), Of(1));
    return Signed(a < 0.9375F ? small : large, x);
  }

  // factor / (1 + exp(-(high + low)))
  DRIFT_FORMULA F Logistic(F factor, F high, F low) {
    const F raised = RaisedExp(AtLeast(-Abs(high), -128), high < 0.0F ? low : -low);
    const F quotient =
        (high < 0.0F ? AtLeast(factor, -128) * raised : factor) / Fma(raised, Of(0x1p-64F), Of(1));
    return high < 0.0F ? quotient * 0x1p-64F : quotient;
  }

  DRIFT_FORMULA F GeluTanh(F x) {
    const D t = Math::Widen(AtMost(AtLeast(x, -12), 12));
    const D z = t * (t * t * (1.5957691216057308 * 0.044715) + 1.5957691216057308);
    const F high = Math::Narrow(z);
    return Logistic(x, high, Math::Narrow(z - Math::Widen(high)));
  }

  // The normal distribution's tail beyond a is exp(-a^2 / 2) t P(a t), with t = 1 / (a + 3).
  DRIFT_FORMULA F Gelu(F x) {
    const F a = AtMost(Abs(x), 15);
    const F u = a / (a + 3.0F);
    const F half = a * -0.5F;
    const F high = half * a;
    const F raised = RaisedExp(high, Fma(half, a, -high));
    const F series =
        Series(u, 1.5F, -0x1.0b94bap+1F, 0x1.11a09cp+0F, 0x1.adb52ap-3F, -0x1.1e8d1p-2F,
               -0x1.36e536p-5F, -0x1.349b4p-3F, 0x1.4ad11cp-2F, -0x1.5c9b1p-3F, 0x1.af772p-6F);
    const F tail = series * raised * u * 0x1p-64F;
    return a < 0x1p-26F ? x * 0.5F : x < 0.0F ? -tail : x - tail;
  }

  // x = 2^n m, with m between the roots of 1/2 and 2. n also tells of 0, infinity and x < 0.
  struct Parts {
    F n, m;
  };
  DRIFT_FORMULA Parts PartsOf(F x) {
    constexpr uint32_t kRootOfHalf = 0x3f3504f3;
    const U above = Math::BitsOf(x < 0x1p-126F ? x * 0x1p24F : x) + (0x3f800000U - kRootOfHalf);
    const F n = Math::FromBits((above >> 23) | 0x4b000000U) -
                (x < 0x1p-126F ? Of(0x1p23F + 151) : Of(0x1p23F + 127));
    return {x > 0.0F ? (x < kInfinite ? n : x) : (x == 0.0F ? Of(-kInfinite) : Of(kNotANumber)),
            Math::FromBits((above & 0x7fffffU) + kRootOfHalf)};
  }
  // log(2^n (1 + f))
  DRIFT_FORMULA D WideLog(F n, D f) {
    const D s = f / (f + 2.0);
    return Math::Widen(n) * kLn2 +
           s * WideSeries(s * s, 2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13);
  }
  DRIFT_FORMULA D WideLog(F x) {
    const Parts parts = PartsOf(x);
    return WideLog(parts.n, Math::Widen(parts.m - 1.0F));
  }
  DRIFT_FORMULA F Log1p(F x) {
    const F sum = x + 1.0F;
    const Parts parts = PartsOf(sum);
    const F lost = Abs(parts.n) < 100.0F
                       ? (x < 1.0F ? x - (sum - 1.0F) : 1.0F - (sum - x)) * TwoTo(-parts.n)
                       : Of(0);
    const D f = Math::Widen(parts.m - 1.0F) + Math::Widen(lost);
    return x == 0.0F ? x : Math::Narrow(WideLog(parts.n, f));
  }

  DRIFT_FORMULA F WideExp2(D z) {
    const F near = Math::Narrow(z);
    const F n = Round(AtMost(AtLeast(near, -160), 130));
    const F half = Round(n * 0.5F);
    const D small = WideSeries((z - Math::Widen(n)) * kLn2, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24,
                               1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880);
    const F result = Math::Narrow(small * Math::Widen(TwoTo(half)) * Math::Widen(TwoTo(n - half)));
    return near < -160.0F ? Of(0) : near > 130.0F ? Of(kInfinite) : result;
  }

  DRIFT_FORMULA F Whole(F a) { return a < 0x1p23F ? (a + 0x1p23F) - 0x1p23F : a; }

  // With the special cases of C's pow.
  DRIFT_FORMULA F Pow(F x, F y) {
    const F a = Abs(x), b = Abs(y), half = b * 0.5F;
    const F size = WideExp2(WideLog(a) * (Math::Widen(y) * (1 / kLn2)));
    // NOLINTNEXTLINE(misc-redundant-expression): false for a NaN.
    const F of_abs = a == 1.0F ? (b == b ? a : x == 1.0F ? a : b) : b == 0.0F ? Of(1) : size;
    const F of_integer = Whole(half) == half ? of_abs : Signed(of_abs, x);
    const F of_fraction = x < 0.0F ? (a < kInfinite ? Of(kNotANumber) : of_abs) : of_abs;
    return Whole(b) == b ? of_integer : of_fraction;
  }

  // An angle in quarter turns. `whole` is right modulo 4.
  struct Turns {
    D whole, rest;
  };
  // Adds a times 24 bits of 2 / pi. The product is exact, and from `limit` on a multiple of 4.
  DRIFT_FORMULA Turns AddTurns(Turns turns, F a, double bits, float limit) {
    const D sum = turns.rest + Math::Widen(a < limit ? a : Of(0)) * bits;
    const D whole = RoundWide(sum);
    return {turns.whole + whole, sum - whole};
  }
  template <Function kFunction>
  DRIFT_FORMULA F Circular(F x) {
    const F a = Abs(x);
    // NOLINTNEXTLINE(misc-redundant-expression): a NaN unless a is finite.
    Turns t = {Math::Widen(Of(kFunction == Function::kCos ? 1 : 0)), Math::Widen(a - a)};
    t = AddTurns(t, a, 0xa2f983p-24, 0x1p49F);
    t = AddTurns(t, a, 0x6e4e44p-48, 0x1p73F);
    t = AddTurns(t, a, 0x1529fcp-72, 0x1p97F);
    t = AddTurns(t, a, 0x2757d1p-96, 0x1p121F);
    t = AddTurns(t, a, 0xf534ddp-120, kInfinite);
    t = AddTurns(t, a, 0xc0db62p-144, kInfinite);
    t = AddTurns(t, a, 0x95993cp-168, kInfinite);
    t = AddTurns(t, a, 0x439041p-192, kInfinite);
    const F quarter = Math::Narrow(t.whole - RoundWide(t.whole * 0.25) * 4.0);  // -2 to 2
    const D r = t.rest * 1.5707963267948966;
    const D z = r * r;
    const D sine =
        r * WideSeries(z, 1.0, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800);
    const D cosine =
        WideSeries(z, 1.0, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800);
    if constexpr (kFunction == Function::kTan) {
      return Signed(
          Abs(quarter) == 1.0F ? -Math::Narrow(cosine / sine) : Math::Narrow(sine / cosine), x);
    } else {
      const F result = Abs(quarter) == 1.0F ? quarter * Math::Narrow(cosine)
                                            : (1.0F - Abs(quarter)) * Math::Narrow(sine);
      return kFunction == Function::kCos ? result : Signed(result, x);
    }
  }

  // x times a polynomial in w = -log(1 - x^2), or in its root.
  DRIFT_FORMULA F Erfinv(F x) {
    const F a = Abs(x);
    const F w = -Math::Narrow(WideLog(Fma(-a, a, Of(1))));
    const F middle = Series(w - 2.5F, 0x1.805c5ep+0F, 0x1.f91e8ap-3F, -0x1.11c994p-8F,
                            -0x1.4866f8p-10F, 0x1.ca61ccp-13F, -0x1.4bca9ap-18F, -0x1.d8cdbap-19F,
                            0x1.ee0c88p-22F, 0x1.e2dc84p-26F, -0x1.1b80b4p-27F);
    const F tail = Series(Math::Sqrt(w) - 3.0F, 0x1.6a9efcp+1F, 0x1.006dcap+0F, 0x1.35814ep-7F,
                          -0x1.f4c520p-8F, 0x1.748dccp-8F, -0x1.d571a6p-9F, 0x1.875476p-10F,
                          -0x1.5a6b62p-14F, -0x1.4bd6c2p-12F, 0x1.1206e8p-13F);
    return x * (a == 1.0F ? Of(kInfinite) : w < 5.0F ? middle : tail);
  }

  template <Function kFunction>
  DRIFT_FORMULA F Apply(F a, F b, F c) {
    if constexpr (kFunction == Function::kMulAdd) return Fma(a, b, c);
    if constexpr (kFunction == Function::kDivide) return a / b;
    if constexpr (kFunction == Function::kPow) return Pow(a, b);
    if constexpr (kFunction == Function::kCube) return a * a * a;
    if constexpr (kFunction == Function::kSqrt) return Math::Sqrt(a);
    if constexpr (kFunction == Function::kRsqrt) return 1.0F / Math::Sqrt(a);
    if constexpr (kFunction == Function::kExp) return Exp(a);
    if constexpr (kFunction == Function::kExp2) return WideExp2(Math::Widen(a));
    if constexpr (kFunction == Function::kExpm1) return Expm1(a);
    if constexpr (kFunction == Function::kLog) return Math::Narrow(WideLog(a));
    if constexpr (kFunction == Function::kLog2) return Math::Narrow(WideLog(a) * (1 / kLn2));
    if constexpr (kFunction == Function::kLog10)
      return Math::Narrow(WideLog(a) * 0.4342944819032518);
    if constexpr (kFunction == Function::kLog1p) return Log1p(a);
    if constexpr (kFunction >= Function::kSin && kFunction <= Function::kTan)
      return Circular<kFunction>(a);
    if constexpr (kFunction == Function::kTanh) return Tanh(a);
    if constexpr (kFunction == Function::kErf) return Erf(a);
    if constexpr (kFunction == Function::kErfinv) return Erfinv(a);
    if constexpr (kFunction == Function::kSigmoid) return Logistic(Of(1), a, Of(0));
    if constexpr (kFunction == Function::kSilu) return Logistic(a, a, Of(0));
    if constexpr (kFunction == Function::kGelu) return Gelu(a);
    if constexpr (kFunction == Function::kGeluTanh) return GeluTanh(a);
  }
};

}  // namespace drift::portable

#undef DRIFT_FORMULA
