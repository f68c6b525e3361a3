#pragma once

#include "kernels/portable/cpu/vector/rows.h"

// The softmax and the norms of rows that give no lane a second term. kLanes rows go together, so
// that their last folds, divisions and roots fill a vector.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

template <int kVectors>
class NarrowRows {
 public:
  explicit NarrowRows(const RowJob& job) : job_(job) {
    if (job.formula != RowFormula::kNorm) return;
    Read(job.w, 0, w_);
    for (int i = 0; i < kWidth; i += kLanes) Store(Broadcast(-0.0F), bias_ + i);
    if (job.bias != nullptr) Read(job.bias, 0, bias_);
  }

  [[gnu::flatten]] void Run(int64_t first, int64_t count) {
    const bool is_norm = job_.formula == RowFormula::kNorm;
    for (int64_t row = 0; row < kLanes; ++row) {
      Read(job_.x, first + Min(row, count - 1), x_[row]);
      Pad(x_[row], is_norm ? 0 : x_[row][0]);  // An exponential that underflows is slow.
    }
    is_norm ? Norm(first, count) : Softmax(first, count);
  }

 private:
  static constexpr int kWidth = kVectors * kLanes;

  void Read(const void* data, int64_t row, float* to) const {
    const int64_t width = job_.width;
    WithType(job_.input_type, [&]<Type kType>() {
      const auto* from = static_cast<const Element<kType>*>(data) + row * width;
      int64_t i = 0;
      for (; i + kLanes <= width; i += kLanes) Store(Load<kType>(from + i), to + i);
      if (i < width) Store(LoadFirst<kType>(from + i, width - i), to + i);
    });
  }

  void Pad(float* row, float padding) const {
    for (int64_t i = job_.width / kLanes * kLanes; i < kWidth; i += kLanes)
      Store(Splice(Load(row + i), Max(0, job_.width - i), Broadcast(padding)), row + i);
  }

  template <int kCount, int kStep = 1, typename Term, typename Combine>
  static Vector Tree(const Term& term, const Combine& combine, int first = 0) {
    if constexpr (kStep == kCount) {
      return term(first);
    } else {
      return combine(Tree<kCount, 2 * kStep>(term, combine, first),
                     Tree<kCount, 2 * kStep>(term, combine, first + kStep));
    }
  }

  // Each lane gets its row's fold of term(address of a vector).
  template <bool kLargest = false, typename Term>
  Vector Reduce(const Term& term) {
    const auto combine = [](Vector a, Vector b) { return kLargest ? Larger(a, b) : Add(a, b); };
    Vector square[kLanes];
#pragma GCC unroll 1
    for (int row = 0; row < kLanes; ++row) {
      square[row] = Tree<kVectors>([&](int64_t j) { return term(x_[row] + j * kLanes); }, combine);
    }
    Transpose(square);
    return Add(Tree<kLanes>([&](int i) { return square[i]; }, combine), Zero());  // Never -0.
  }

  template <bool kLargest = false>
  Vector Reduce() {
    return Reduce<kLargest>([](const float* x) { return Load(x); });
  }

  // result(row, column) gives a vector.
  template <typename Result>
  void Write(int64_t first, int64_t count, const Result& result) const {
    const int64_t width = job_.width;
    WithType(job_.output_type, [&]<Type kType>() {
      auto* to = static_cast<Element<kType>*>(job_.output) + first * width;
      for (int64_t row = 0; row < count; ++row, to += width) {
        for (int64_t i = 0; i < width; i += kLanes)
          StoreFirst<kType>(WithCanonicalNans(result(row, i)), to + i, width - i);
      }
    });
  }

  // A NaN that the maximum misses still reaches the sum.
  void Softmax(int64_t first, int64_t count) {
    float largest[kLanes], scale[kLanes];
    Store(Reduce<true>(), largest);
    for (int row = 0; row < kLanes; ++row) {
      for (float* x = x_[row]; x < x_[row] + job_.width; x += kLanes) {
        FetchNext(first, x);
        Store(Formulas::Exp(Sub(Load(x), Broadcast(largest[row]))), x);
      }
      Pad(x_[row], 0);
    }
    Store(Divide(Broadcast(1), Reduce()), scale);
    Write(first, count,
          [&](int64_t row, int64_t i) { return Mul(Load(x_[row] + i), Broadcast(scale[row])); });
  }

  void Norm(int64_t first, int64_t count) {
    const Vector width = Broadcast(static_cast<float>(job_.width));
    Vector missed = Zero();
    if (job_.centers) {
      float mean[kLanes];
      Store(Divide(Reduce(), width), mean);
      for (int row = 0; row < kLanes; ++row) {
        for (int i = 0; i < kWidth; i += kLanes)
          Store(Sub(Load(x_[row] + i), Broadcast(mean[row])), x_[row] + i);
        Pad(x_[row], 0);
      }
      missed = Divide(Reduce(), width);
    }
    const Vector squares = Reduce([&](const float* d) {
      FetchNext(first, d);
      return Mul(Load(d), Load(d));
    });
    const Vector variance = Larger(Zero(), Sub(Divide(squares, width), Mul(missed, missed)));
    float correction[kLanes], scale[kLanes];
    Store(missed, correction);
    Store(Divide(Broadcast(1), SquareRoot(Add(variance, Broadcast(job_.epsilon)))), scale);
    Write(first, count, [&](int64_t row, int64_t i) {
      const Vector h =
          Mul(Sub(Load(x_[row] + i), Broadcast(correction[row])), Broadcast(scale[row]));
      return MulAdd(h, Load(w_ + i), Load(bias_ + i));
    });
  }

  // Fetches this group's output and the next one's input, as far into them as `at` is into x_.
  [[gnu::always_inline]] void FetchNext(int64_t first, const float* at) const {
    const int64_t element = first * job_.width + (at - x_[0]);
    Prefetch(job_.output, element * (job_.output_type == Type::kF32 ? 4 : 2));
    Prefetch(job_.x, (element + kLanes * job_.width) * (job_.input_type == Type::kF32 ? 4 : 2));
  }

  const RowJob job_;
  alignas(kLineBytes) float x_[kLanes][kWidth], w_[kWidth], bias_[kWidth];
};

template <int kVectors = kRowLanes / kLanes>
void NormalizeNarrowRows(const RowJob& job, Span rows) {
  if constexpr (kVectors * kLanes > 32 && kLanes > 4) {
    if (2 * job.width <= int64_t{kVectors} * kLanes)
      return NormalizeNarrowRows<kVectors / 2>(job, rows);
  }
  NarrowRows<kVectors> group(job);
  for (int64_t done = 0; done < rows.count; done += kLanes)
    group.Run(rows.first + done, Min(kLanes, rows.count - done));
}

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
