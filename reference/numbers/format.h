#pragma once

#include <array>
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string_view>

namespace drift {

// A binary floating-point format.
struct Format {
  std::string_view name;
  int precision;     // Significand bits, the implicit one included.
  int min_exponent;  // Of the smallest normal number.
  double max_finite;

  // The largest relative error of one rounding to nearest.
  double UnitRoundoff() const { return std::ldexp(1.0, -precision); }
  double MinNormal() const { return std::ldexp(1.0, min_exponent); }
  double MinSubnormal() const { return std::ldexp(1.0, min_exponent - precision + 1); }

  bool operator==(const Format&) const = default;
};

inline constexpr Format kF64{"f64", 53, -1022, DBL_MAX};
inline constexpr Format kF32{"f32", 24, -126, FLT_MAX};
// What the fp8 units of Ada and Hopper sum in: an f32 whose low ten bits are zero.
inline constexpr Format kShortF32{"f32_14bit", 14, -126, 0x1.fff8p127};
inline constexpr Format kTf32{"tf32", 11, -126, 0x1.ffcp127};
inline constexpr Format kF16{"f16", 11, -14, 65504};
inline constexpr Format kBf16{"bf16", 8, -126, 0x1.fep127};
inline constexpr Format kE4m3{"e4m3", 4, -6, 448};
inline constexpr Format kE5m2{"e5m2", 3, -14, 57344};
inline constexpr Format kI32{"i32", 31, 30, 2147483647};

// The formats that a tensor can be stored in. Only indices are kI32.
enum class DType { kF64, kF32, kF16, kBf16, kE4m3, kE5m2, kI32 };

// Those that a problem can have.
inline constexpr std::array kAllDTypes{DType::kF64,  DType::kF32,  DType::kF16,
                                       DType::kBf16, DType::kE4m3, DType::kE5m2};

constexpr Format FormatOf(DType dtype) {
  return std::array{kF64, kF32, kF16, kBf16, kE4m3, kE5m2, kI32}[static_cast<size_t>(dtype)];
}

constexpr size_t SizeOf(DType dtype) {
  return std::array<size_t, 7>{8, 4, 2, 2, 1, 1, 4}[static_cast<size_t>(dtype)];
}

constexpr std::string_view NameOf(DType dtype) { return FormatOf(dtype).name; }

constexpr bool IsFp8(DType dtype) { return SizeOf(dtype) == 1; }

constexpr std::optional<DType> DTypeNamed(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (NameOf(dtype) == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace drift
