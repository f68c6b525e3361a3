// Compiled once for each instruction set, as ../cpu/vector/kernels.cc is.

#include "kernels/portable/pointwise/loops.h"

#include <utility>

#include "kernels/portable/cpu/vector/lanes.h"
#include "kernels/portable/pointwise/formulas.h"

namespace drift::portable::DRIFT_ISA_NAMESPACE {
namespace {

struct PointMath {
  using Number = float __attribute__((vector_size(4 * DRIFT_LANES)));
  using Word = uint32_t __attribute__((vector_size(4 * DRIFT_LANES)));
  using Wide = double __attribute__((vector_size(8 * DRIFT_LANES)));

  static Number From(Vector a) { return __builtin_bit_cast(Number, a); }
  static Vector To(Number a) { return Vector{a}; }
  static Number Of(float value) { return From(Broadcast(value)); }
  static Word BitsOf(Number a) { return __builtin_bit_cast(Word, a); }
  static Number FromBits(Word bits) { return __builtin_bit_cast(Number, bits); }
  static Wide Widen(Number a) { return __builtin_convertvector(a, Wide); }
  static Number Narrow(Wide a) { return __builtin_convertvector(a, Number); }

  static Number MulAdd(Number a, Number b, Number c) {
    return From(DRIFT_ISA_NAMESPACE::MulAdd(To(a), To(b), To(c)));
  }

  static Number Sqrt(Number a) {
#if DRIFT_LANES == 4
    return _mm_sqrt_ps(a);
#else
    return From(hn::Sqrt(To(a)));
#endif
  }
};

// The loops are f32 alone. This many 16-bit numbers at a time pass through the nearest cache.
constexpr int64_t kStaged = 1024;

// With a step of 0, a vector of equal numbers.
struct Source {
  const float* data;
  int64_t step;
};

template <Function kFunction>
[[gnu::flatten]] void Loop(Source a, Source b, Source c, float* output, int64_t count) {
  const auto write = [&](int64_t i, int64_t n) {
    const auto read = [&](Source from) {
      return PointMath::From(LoadFirst<Type::kF32>(from.data + i * from.step, n));
    };
    const auto result = PointFormulas<PointMath>::Apply<kFunction>(read(a), read(b), read(c));
    StoreFirst<Type::kF32>(WithCanonicalNans(PointMath::To(result)), output + i, n);
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) write(i, kLanes);
  if (i < count) write(i, count - i);
}

template <int... kIndex>
auto LoopOf(Function function, std::integer_sequence<int, kIndex...> /*all*/) {
  static constexpr decltype(&Loop<Function::kExp>) kLoops[] = {
      Loop<static_cast<Function>(kIndex)>...};
  return kLoops[static_cast<int>(function)];
}

// Walks along an operand, in runs that are either dense or constant.
class Reader {
 public:
  Reader(const Map::Operand& operand, int64_t first) : operand_(operand) {
    Store(Broadcast(operand.value), staging_);
    if (operand.data == nullptr || first == 0) return;
    index_ = first / operand.repeat % operand.period;
    repeated_ = first % operand.repeat;
  }

  int64_t Run(int64_t most) const {
    if (operand_.data == nullptr) return most;
    if (operand_.repeat > 1) return Min(most, operand_.repeat - repeated_);
    return Min(Min(most, operand_.period - index_), operand_.type == Type::kF32 ? most : kStaged);
  }

  [[gnu::always_inline]] Source Take(int64_t count) {
    if (operand_.data == nullptr) return {staging_, 0};
    const bool dense = operand_.repeat == 1;
    const float* data = staging_;
    WithType(operand_.type, [&]<Type kType>() {
      const auto* from = static_cast<const Element<kType>*>(operand_.data) + index_;
      if (!dense) {
        Store(Broadcast(PointMath::From(LoadFirst<kType>(from, 1))[0]), staging_);
      } else if constexpr (kType == Type::kF32) {
        data = from;
      } else {
        for (int64_t i = 0; i < count; i += kLanes)
          Store(LoadFirst<kType>(from + i, count - i), staging_ + i);
      }
    });
    if (dense) {
      index_ += count;
    } else if ((repeated_ += count) == operand_.repeat) {
      repeated_ = 0, ++index_;
    }
    if (index_ == operand_.period) index_ = 0;
    return {data, dense ? 1 : 0};
  }

 private:
  alignas(kLineBytes) float staging_[kStaged];
  const Map::Operand& operand_;
  int64_t index_ = 0;
  int64_t repeated_ = 0;
};

void ApplyRange(const Map& map, int64_t first, int64_t end) {
  const auto loop = LoopOf(map.function, std::make_integer_sequence<int, kFunctionCount>());
  Reader a(map.a, first), b(map.b, first), c(map.c, first);
  alignas(kLineBytes) float staging[kStaged];
  WithType(map.output_type, [&]<Type kType>() {
    while (first < end) {
      const int64_t count =
          a.Run(b.Run(c.Run(kType == Type::kF32 ? end - first : Min(end - first, kStaged))));
      auto* output = static_cast<Element<kType>*>(map.output) + first;
      if constexpr (kType == Type::kF32) {
        loop(a.Take(count), b.Take(count), c.Take(count), output, count);
      } else {
        loop(a.Take(count), b.Take(count), c.Take(count), staging, count);
        for (int64_t i = 0; i < count; i += kLanes)
          StoreFirst<kType>(LoadFirst<Type::kF32>(staging + i, count - i), output + i, count - i);
      }
      first += count;
    }
  });
}

// A lane starts at +0 and so is never -0. Adding +0 for a missing term therefore changes nothing.
float SumSegment(const void* x, Type type, int64_t count) {
  constexpr int kVectors = kRowLanes / kLanes;
  Vector lanes[kVectors];
  for (Vector& lane : lanes) lane = Zero();
  WithType(type, [&]<Type kType>() {
    const auto* from = static_cast<const Element<kType>*>(x);
    for (int64_t round = 0; round < count; round += kRowLanes) {
#pragma GCC unroll 32
      for (int64_t v = 0; v < kVectors; ++v) {
        const int64_t i = round + v * kLanes;
        if (i < count) lanes[v] = Add(lanes[v], LoadFirst<kType>(from + i, count - i));
      }
    }
  });
  for (int half = kVectors / 2; half > 0; half /= 2) {
    for (int v = 0; v < half; ++v) lanes[v] = Add(lanes[v], lanes[v + half]);
  }
  return Fold(lanes[0], [](Vector a, Vector b) { return Add(a, b); });
}

}  // namespace

constinit const PointLoops kPointLoops{.apply = ApplyRange, .sum = SumSegment};

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
