#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/portable/cpu/kernels.h"

// The two factors of a product. Each has lines, which are the rows of A or the columns of B, and
// each line has an element for every term.
namespace drift::portable {

constexpr int64_t CeilDivide(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t RoundUp(int64_t value, int64_t unit) { return CeilDivide(value, unit) * unit; }

// Element `index` of an array that may start at any byte.
template <typename Integer>
int64_t IntegerAt(const void* data, int64_t index) {
  Integer value = 0;
  std::memcpy(&value, static_cast<const char*>(data) + index * int64_t{sizeof(value)},
              sizeof(value));
  return value;
}

// For rows of scratch memory: an odd number of cache lines, so that they fall in different sets.
constexpr int64_t PitchFor(int64_t columns) { return (CeilDivide(columns, 16) | 1) * 16; }

// Turns an index into an offset in elements. The indices may come in pieces, as pixels do in
// images.
struct Stepping {
  int64_t stride = 1;
  int64_t piece = 0;  // 0 if there is only one.
  int64_t piece_stride = 0;

  int64_t At(int64_t index) const {
    return piece == 0 ? index * stride : index / piece * piece_stride + index % piece * stride;
  }

  // Calls visit(done, count) for each part of `span` that lies in one piece.
  template <typename Visit>
  void ForEachRun(Span span, const Visit& visit) const {
    for (int64_t done = 0; done < span.count;) {
      int64_t count = span.count - done;
      if (piece != 0) count = std::min(count, piece - (span.first + done) % piece);
      visit(done, count);
      done += count;
    }
  }
};

// A part of an operand.
struct Part {
  int64_t item;
  Span lines, terms;
};

class Matrix;

class Operand {
 public:
  virtual ~Operand() = default;

  // Not null if it lies in memory as rows at one pitch.
  virtual const Matrix* plain() const { return nullptr; }

  // Give `to` a row for each line, or each of its panels a row for each term. They may write a
  // vector beyond the end of a row.
  virtual void PackRows(const Kernels& kernels, const Part& part, Buffer to) const = 0;
  virtual void PackPanels(const Kernels& kernels, const Part& part, Buffer to,
                          int64_t panel_stride) const = 0;
};

// Either its lines or its terms have a stride of 1.
class Matrix final : public Operand {
 public:
  Matrix(const void* data, Type type, int64_t item_stride, int64_t line_stride, Stepping terms)
      : data_(data),
        type_(type),
        item_stride_(item_stride),
        line_stride_(line_stride),
        terms_(terms) {}

  const Matrix* plain() const override { return terms_.piece == 0 ? this : nullptr; }
  void PackRows(const Kernels& kernels, const Part& part, Buffer to) const override;
  void PackPanels(const Kernels& kernels, const Part& part, Buffer to,
                  int64_t panel_stride) const override;

  Type type() const { return type_; }
  // Whether it can be read as an array of floats. Anything else is read by vectors or by bytes.
  bool holds_floats() const {
    return type_ == Type::kF32 && reinterpret_cast<uintptr_t>(data_) % alignof(float) == 0;
  }
  // Whether a stored row is a line. Otherwise it is a term.
  bool stores_lines() const { return terms_.stride == 1; }
  int64_t pitch() const { return stores_lines() ? line_stride_ : terms_.stride; }

  StoredRows From(int64_t item, int64_t line, int64_t term) const {
    const int64_t offset = item * item_stride_ + line * line_stride_ + terms_.At(term);
    return {static_cast<const char*>(data_) + offset * SizeOf(type_), pitch(), type_};
  }

 private:
  const void* data_;
  Type type_;
  int64_t item_stride_, line_stride_;
  Stepping terms_;
};

// A convolution's signal, whose items are the groups. As A, its lines are taps and its terms are
// pixels. As B, it is the other way round.
class UnfoldedSignal final : public Operand {
 public:
  UnfoldedSignal(const Unfolding& signal, int64_t group_stride)
      : signal_(signal), group_stride_(group_stride) {}

  void PackRows(const Kernels& kernels, const Part& part, Buffer to) const override {
    kernels.unfold(signal_, part.item * group_stride_, part.lines, part.terms, to,
                   kernels.panel_columns);
  }

  void PackPanels(const Kernels& kernels, const Part& part, Buffer to,
                  int64_t panel_stride) const override {
    kernels.unfold(signal_, part.item * group_stride_, part.terms, part.lines, to, panel_stride);
  }

 private:
  Unfolding signal_;
  int64_t group_stride_;
};

}  // namespace drift::portable
