#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/portable/cpu/kernels.h"

namespace drift::portable {

constexpr int64_t CeilDivide(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t RoundUp(int64_t value, int64_t unit) { return CeilDivide(value, unit) * unit; }

// For rows of scratch memory: an odd number of cache lines, so that they fall in different sets.
constexpr int64_t PitchFor(int64_t columns) { return (CeilDivide(columns, 16) | 1) * 16; }

// The part of `whole` that starts `done` into it.
constexpr Span Next(Span whole, int64_t done, int64_t most) {
  return {whole.first + done, std::min(most, whole.count - done)};
}

// Element `index` of an array that may start at any byte.
template <typename Integer>
int64_t IntegerAt(const void* data, int64_t index) {
  Integer value = 0;
  std::memcpy(&value, static_cast<const char*>(data) + index * int64_t{sizeof(value)},
              sizeof(value));
  return value;
}

// A part of a Matrix.
struct Part {
  int64_t item;
  Span lines, terms;
};

// A factor of a product. Its lines are the rows of A or the columns of B, and each has an element
// for every term.
struct Matrix {
  const void* data;
  Type type;
  int64_t item_stride, pitch;
  bool stores_lines;  // Otherwise a stored row is a term.

  // Whether it can be read as an array of floats. Anything else is read by vectors.
  bool HoldsFloats() const {
    return type == Type::kF32 && reinterpret_cast<uintptr_t>(data) % alignof(float) == 0;
  }

  StoredRows From(const Part& part) const {
    const int64_t line = part.lines.first;
    const int64_t term = part.terms.first;
    const int64_t offset =
        part.item * item_stride + (stores_lines ? line * pitch + term : term * pitch + line);
    return {static_cast<const char*>(data) + offset * SizeOf(type), pitch, type};
  }

  // Give `to` a row for each line, or each of its panels a row for each term. They may write a
  // vector beyond the end of a row.
  void PackRows(const Kernels& kernels, const Part& part, Buffer to) const {
    if (!stores_lines) return kernels.transpose(From(part), part.terms.count, part.lines.count, to);
    kernels.copy(From(part), part.lines.count, part.terms.count, to, kernels.panel_columns);
  }

  void PackPanels(const Kernels& kernels, const Part& part, Buffer to, int64_t panel_stride) const {
    if (!stores_lines)
      return kernels.copy(From(part), part.terms.count, part.lines.count, to, panel_stride);
    for (int64_t done = 0; done < part.lines.count;
         done += kernels.panel_columns, to.data += panel_stride) {
      const Span lines = Next(part.lines, done, kernels.panel_columns);
      kernels.transpose(From({part.item, lines, part.terms}), lines.count, part.terms.count, to);
    }
  }
};

}  // namespace drift::portable
