#include "reference/numbers/convert.h"

#include "reference/numbers/minifloat.h"

// Highway compiles the plain loops below once per instruction set. Their results do not depend on
// it.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reference/numbers/convert.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace drift {
namespace HWY_NAMESPACE {

template <typename T>
struct Native {
  using Storage = T;
  static T Encode(double value) { return static_cast<T>(value); }
  static T Decode(T stored) { return stored; }
};

struct Decoder {
  template <typename Codec, typename Value>
  static void Run(const void* stored, int64_t stride, Value* values, int64_t count) {
    const auto* source = static_cast<const typename Codec::Storage*>(stored);
    if (stride == 1) {
      for (int64_t i = 0; i < count; ++i) values[i] = static_cast<Value>(Codec::Decode(source[i]));
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      values[i] = static_cast<Value>(Codec::Decode(source[i * stride]));
    }
  }
};

struct Encoder {
  template <typename Codec, typename Value>
  static void Run(void* stored, int64_t stride, const Value* values, int64_t count) {
    auto* target = static_cast<typename Codec::Storage*>(stored);
    if (stride == 1) {
      for (int64_t i = 0; i < count; ++i) target[i] = Codec::Encode(values[i]);
      return;
    }
    for (int64_t i = 0; i < count; ++i) target[i * stride] = Codec::Encode(values[i]);
  }
};

template <typename Direction, typename... Arguments>
void Convert(DType dtype, Arguments... arguments) {
  switch (dtype) {
    case DType::kF64:
      return Direction::template Run<Native<double>>(arguments...);
    case DType::kF32:
      return Direction::template Run<Native<float>>(arguments...);
    case DType::kF16:
      return Direction::template Run<Float16>(arguments...);
    case DType::kBf16:
      return Direction::template Run<BFloat16>(arguments...);
    case DType::kE4m3:
      return Direction::template Run<Float8E4m3>(arguments...);
    case DType::kE5m2:
      return Direction::template Run<Float8E5m2>(arguments...);
    case DType::kI32:
      return Direction::template Run<Native<int32_t>>(arguments...);
  }
}

void DecodeDoubles(DType dtype, const void* stored, int64_t stride, double* values, int64_t count) {
  Convert<Decoder>(dtype, stored, stride, values, count);
}

void DecodeFloats(DType dtype, const void* stored, int64_t stride, float* values, int64_t count) {
  Convert<Decoder>(dtype, stored, stride, values, count);
}

void EncodeDoubles(DType dtype, void* stored, int64_t stride, const double* values, int64_t count) {
  Convert<Encoder>(dtype, stored, stride, values, count);
}

void EncodeFloats(DType dtype, void* stored, int64_t stride, const float* values, int64_t count) {
  Convert<Encoder>(dtype, stored, stride, values, count);
}

}  // namespace HWY_NAMESPACE
}  // namespace drift
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drift {

HWY_EXPORT(DecodeDoubles);
HWY_EXPORT(DecodeFloats);
HWY_EXPORT(EncodeDoubles);
HWY_EXPORT(EncodeFloats);

void Decode(DType dtype, const void* stored, int64_t stride, std::span<double> values) {
  HWY_DYNAMIC_DISPATCH(DecodeDoubles)(dtype, stored, stride, values.data(), std::ssize(values));
}

void Decode(DType dtype, const void* stored, int64_t stride, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(DecodeFloats)(dtype, stored, stride, values.data(), std::ssize(values));
}

void Encode(std::span<const double> values, DType dtype, void* stored, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(EncodeDoubles)(dtype, stored, stride, values.data(), std::ssize(values));
}

void Encode(std::span<const float> values, DType dtype, void* stored, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(EncodeFloats)(dtype, stored, stride, values.data(), std::ssize(values));
}

double RoundTo(DType dtype, double value) {
  alignas(double) std::array<std::byte, sizeof(double)> stored{};
  Encode(std::span<const double>(&value, 1), dtype, stored.data(), 1);
  Decode(dtype, stored.data(), 1, std::span(&value, 1));
  return value;
}

}  // namespace drift
#endif
