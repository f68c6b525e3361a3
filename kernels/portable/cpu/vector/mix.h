#pragma once

#include "kernels/portable/cpu/vector/stream.h"

// A product whose rows each have their own terms, and so their own chains. Rows go through the
// terms that they share as a tile, and through the others alone. None reads a term that it lacks.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

// Takes kVectors vectors of one row's chain through some terms. Only the last may be partial.
template <Type kType, int kVectors>
void AdvanceAlone(const float* factors, const Terms& terms, const Element<kType>* b, int64_t pitch,
                  int64_t columns, float* chain) {
  constexpr int64_t kAhead = 12;
  Vector sums[kVectors];
#pragma GCC unroll 8
  for (int64_t j = 0; j < kVectors; ++j) sums[j] = Load(chain + j * kLanes);
  for (int64_t t = 0; t < terms.count; ++t) {
    const bool picks = terms.picks != nullptr;
    const Element<kType>* row = b + (picks ? terms.picks[t] : terms.first + t) * pitch;
    const int64_t next =
        picks ? terms.picks[Min(t + kAhead, terms.count - 1)] - terms.picks[t] : kAhead;
    const Vector factor = Broadcast(factors != nullptr ? factors[t] : 1);
#pragma GCC unroll 8
    for (int64_t j = 0; j < kVectors; ++j) {
      if (j * kLanes * sizeof(*b) % kLineBytes == 0)
        Prefetch(row + j * kLanes, next * pitch * int64_t{sizeof(*b)});
      const int64_t count = kVectors == 1 ? columns : kLanes;
      sums[j] = MulAdd(factor, LoadFirst<kType>(row + j * kLanes, count), sums[j]);
    }
  }
#pragma GCC unroll 8
  for (int64_t j = 0; j < kVectors; ++j) Store(sums[j], chain + j * kLanes);
}

template <Type kType, int kVectors = 8>
void AdvanceAllColumns(const float* factors, const Terms& terms, const Element<kType>* b,
                       int64_t pitch, int64_t columns, float* chain) {
  constexpr int64_t kStep = int64_t{kVectors} * kLanes;
  for (; columns >= (kVectors == 1 ? 1 : kStep); columns -= kStep, b += kStep, chain += kStep)
    AdvanceAlone<kType, kVectors>(factors, terms, b, pitch, columns, chain);
  if constexpr (kVectors > 1)
    AdvanceAllColumns<kType, kVectors / 2>(factors, terms, b, pitch, columns, chain);
}

class Mixer {
 public:
  explicit Mixer(const Mixture& mixture)
      : mix_(mixture),
        chains_{mixture.scratch, mixture.totals.pitch},
        segments_{chains_.data + mixture.rows * chains_.pitch, chains_.pitch} {}

  void Run() const {
    Clear(chains_, 2 * mix_.rows, mix_.columns);  // And the segments.
    Clear(mix_.totals, mix_.rows, mix_.columns);
    int64_t first = INT64_MAX;
    int64_t end = 0;
    for (int64_t row = 0; row < mix_.rows; ++row) {
      if (mix_.terms[row].count == 0) continue;
      first = Min(first, mix_.terms[row].first);
      end = Max(end, End(row));
    }
    for (; first < end; first += mix_.block_terms) {
      for (int64_t row = 0; row < mix_.rows; row += kTileRows)
        Strip(row, Min(mix_.rows, row + kTileRows), first, Min(end, first + mix_.block_terms));
    }
    for (int64_t row = 0; row < mix_.rows; ++row) {
      float* total = RowOf(mix_.totals, row).data;
      for (int64_t i = 0; i < mix_.columns; i += kLanes) {
        const Vector sum = Add(Load(total + i), Add(Load(RowOf(segments_, row).data + i),
                                                    Load(RowOf(chains_, row).data + i)));
        Store(mix_.divisors != nullptr ? Divide(sum, Broadcast(mix_.divisors[row])) : sum,
              total + i);
      }
    }
  }

 private:
  static Buffer RowOf(Buffer buffer, int64_t row) {
    return {buffer.data + row * buffer.pitch, buffer.pitch};
  }
  int64_t End(int64_t row) const { return mix_.terms[row].first + mix_.terms[row].count; }
  int64_t LeftOf(int64_t run, int64_t row, int64_t term) const {
    return run - ((term - mix_.terms[row].first) & (run - 1));
  }

  // Ends the chain and the segment that lie before `term`, if they are complete.
  void Arrive(int64_t row, int64_t term, bool in_chain = true) const {
    if (in_chain && LeftOf(kChain, row, term) == kChain)
      EndChains(RowOf(chains_, row), 1, mix_.columns, RowOf(segments_, row), true);
    if (LeftOf(kSegment, row, term) == kSegment)
      EndChains(RowOf(segments_, row), 1, mix_.columns, RowOf(mix_.totals, row), true);
  }

  void Strip(int64_t top, int64_t bottom, int64_t first, int64_t end) const {
    int64_t shared_first = first;
    int64_t shared_end = mix_.panels.data != nullptr && bottom - top > 1 ? end : first;
    for (int64_t row = top; row < bottom; ++row) {
      shared_first = Max(shared_first, mix_.terms[row].first);
      shared_end = Min(shared_end, mix_.terms[row].picks == nullptr ? End(row) : first);
    }
    if (shared_first >= shared_end) shared_first = shared_end = end;
    for (int64_t row = top; row < bottom; ++row) Alone(row, first, shared_first);
    Together(top, bottom, shared_first, shared_end);
    for (int64_t row = top; row < bottom; ++row) Alone(row, shared_end, end);
  }

  void Alone(int64_t row, int64_t term, int64_t end) const {
    const Terms& all = mix_.terms[row];
    term = Max(term, all.first);
    end = Min(end, End(row));
    while (term < end) {
      const Terms some{term, Min(end - term, LeftOf(kChain, row, term)),
                       all.picks != nullptr ? all.picks + (term - all.first) : nullptr};
      const float* factors = mix_.factors.data != nullptr
                                 ? mix_.factors.data + row * mix_.factors.pitch + term
                                 : nullptr;
      WithType(mix_.stored.type, [&]<Type kType>() {
        AdvanceAllColumns<kType>(factors, some,
                                 static_cast<const Element<kType>*>(mix_.stored.data),
                                 mix_.stored.pitch, mix_.columns, RowOf(chains_, row).data);
      });
      term += some.count;
      Arrive(row, term);
    }
  }

  void Together(int64_t top, int64_t bottom, int64_t term, int64_t end) const {
    while (term < end) {
      int64_t in_chain = end - term;
      int64_t in_segment = end - term;
      for (int64_t row = top; row < bottom; ++row) {
        in_chain = Min(in_chain, LeftOf(kChain, row, term));
        in_segment = Min(in_segment, LeftOf(kSegment, row, term));
      }
      const bool whole = in_chain == kChain;  // Then the chains need not leave the registers.
      const int64_t count = whole ? in_segment / kChain * kChain : in_chain;
      const Panels& b = mix_.panels;
      MultiplyBlock({bottom - top,
                     mix_.columns,
                     count,
                     {mix_.factors.data + top * mix_.factors.pitch + term, mix_.factors.pitch},
                     RowOf(whole ? segments_ : chains_, top),
                     whole,
                     !whole},
                    {b.data + term * b.pitch, b.pitch, b.panel_stride}, {}, {});
      term += count;
      for (int64_t row = top; row < bottom; ++row) Arrive(row, term, !whole);
    }
  }

  const Mixture& mix_;
  Buffer chains_, segments_;
};

inline void Mix(const Mixture& mixture) { Mixer(mixture).Run(); }

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
