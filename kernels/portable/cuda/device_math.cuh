#pragma once

#include <cstdint>

namespace drift::portable::cuda {

// The `Math` of ../row_formulas.h and ../pointwise/formulas.h.
struct DeviceMath {
  using Number = float;
  using Word = uint32_t;
  using Wide = double;

  __device__ static float Of(float value) { return value; }
  __device__ static float Add(float a, float b) { return __fadd_rn(a, b); }
  __device__ static float Sub(float a, float b) { return __fsub_rn(a, b); }
  __device__ static float Mul(float a, float b) { return __fmul_rn(a, b); }
  __device__ static float MulAdd(float a, float b, float c) { return __fmaf_rn(a, b, c); }
  __device__ static float Divide(float a, float b) { return __fdiv_rn(a, b); }
  __device__ static float Sqrt(float a) { return __fsqrt_rn(a); }
  __device__ static float Larger(float a, float b) { return a > b ? a : b; }
  __device__ static float Count(int64_t count) { return __ll2float_rn(count); }
  __device__ static uint32_t BitsOf(float a) { return __float_as_uint(a); }
  __device__ static float FromBits(uint32_t bits) { return __uint_as_float(bits); }
  __device__ static float ShiftToExponent(float a) { return FromBits(BitsOf(a) << 23); }
  __device__ static double Widen(float a) { return a; }
  __device__ static float Narrow(double a) { return __double2float_rn(a); }
};

}  // namespace drift::portable::cuda
