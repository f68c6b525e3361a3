#pragma once

#include "kernels/portable/cpu/vector/lanes.h"

// From the segments' sums to the output.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

inline void AddRows(Rows first, Rows second, int64_t rows, int64_t columns, Buffer to) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      Store(Add(Load(first.data + row * first.pitch + column),
                Load(second.data + row * second.pitch + column)),
            to.data + row * to.pitch + column);
    }
  }
}

template <Type kType>
Vector LoadStrided(const Element<kType>* from, int64_t stride, int64_t count) {
  Element<kType> elements[kLanes] = {};
  for (int64_t i = 0; i < count; ++i) CopyElement(from + i * stride, elements + i);
  return Load<kType>(elements);
}

template <Type kType, bool kContiguous>
void FinishAs(Rows totals, int64_t rows, int64_t columns, const Target target) {
  const Vector alpha = Broadcast(target.alpha);
  const Vector beta = Broadcast(target.beta);
  const bool reads_output = target.beta != 0;
  const auto* bias = static_cast<const Element<kType>*>(target.bias);
  const int64_t stride = kContiguous ? 1 : target.column_stride;
  const auto finish = [&](int64_t row, int64_t column, int64_t count)
      __attribute__((always_inline)) {
    auto* output =
        static_cast<Element<kType>*>(target.data) + row * target.row_stride + column * stride;
    Vector result =
        Mul(alpha, LoadFirst<Type::kF32>(totals.data + row * totals.pitch + column, count));
    if (reads_output) {
      result = MulAdd(
          beta,
          kContiguous ? LoadFirst<kType>(output, count) : LoadStrided<kType>(output, stride, count),
          result);
    }
    if (bias != nullptr) {
      result = Add(result, target.bias_follows_rows ? LoadStrided<kType>(bias + row, 0, kLanes)
                                                    : LoadFirst<kType>(bias + column, count));
    }
    result = WithCanonicalNans(result);
    if constexpr (kContiguous) {
      StoreFirst<kType>(result, output, count);
    } else {
      Element<kType> elements[kLanes];
      Store<kType>(result, elements);
      for (int64_t i = 0; i < count; ++i) CopyElement(elements + i, output + i * stride);
    }
  };

  if constexpr (kContiguous) {
    for (int64_t row = 0; row < rows; ++row) {
      int64_t column = 0;
      for (; column + kLanes <= columns; column += kLanes) finish(row, column, kLanes);
      if (column < columns) finish(row, column, columns - column);
    }
  } else {  // Here it is the rows that share cache lines.
    for (int64_t column = 0; column < columns; column += kLanes) {
      for (int64_t row = 0; row < rows; ++row) finish(row, column, Min(kLanes, columns - column));
    }
  }
}

// For an output that stores columns, and takes the totals as they are.
template <Type kType>
void FinishTransposed(const Rows totals, int64_t rows, int64_t columns, const Target target) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      const float* from = totals.data + row * totals.pitch + column;
      auto* to = static_cast<Element<kType>*>(target.data) + column * target.column_stride + row;
      const auto write = [&](int64_t height, int64_t width) __attribute__((always_inline)) {
        Vector square[kLanes];
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i, from += totals.pitch) {
          Obscure(from);
          square[i] = i < height ? WithCanonicalNans(Load(from)) : Zero();
        }
        Transpose(square);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i, to += target.column_stride) {
          Obscure(to);
          if (i < width) StoreFirst<kType>(square[i], to, height);
        }
      };
      row + kLanes <= rows ? write(kLanes, columns - column) : write(rows - row, columns - column);
    }
  }
}

inline void Finish(Rows totals, int64_t rows, int64_t columns, const Target& target) {
  WithType(target.type, [&]<Type kType>() {
    if (target.column_stride == 1) return FinishAs<kType, true>(totals, rows, columns, target);
    if (target.row_stride == 1 && rows > 2 && target.alpha == 1 && target.beta == 0 &&
        target.bias == nullptr)
      return FinishTransposed<kType>(totals, rows, columns, target);
    FinishAs<kType, false>(totals, rows, columns, target);
  });
}

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
