#pragma once

#include "kernels/portable/cpu/vector/pack.h"
#include "kernels/portable/cpu/vector/tile.h"

// Products with a few rows, whose time goes on reading B. Here B passes through the registers, in
// the order that suits its storage, and the chains wait in memory.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

inline void Clear(Buffer buffer, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes)
      Store(Zero(), buffer.data + row * buffer.pitch + column);
  }
}

// Adds finished chains to the segment's sums, and starts new ones.
inline void EndChains(Buffer chains, int64_t rows, int64_t columns, Buffer sums, bool resumes) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      float* chain = chains.data + row * chains.pitch + column;
      float* sum = sums.data + row * sums.pitch + column;
      Store(Add(resumes ? Load(sum) : Zero(), Load(chain)), sum);
      Store(Zero(), chain);
    }
  }
}

// A few terms of B, stored with a row for each.
template <Type kType>
struct Slab {
  const Element<kType>* data;
  int64_t pitch, terms, columns;
};

// Takes the chains of kRows rows through the slab, kVectors vectors of columns at a time from
// `column` on. Returns the column at which too few are left.
template <Type kType, int kRows, int kVectors>
[[gnu::noinline]] int64_t AdvanceThroughSlab(Rows a, const Slab<kType> b, int64_t column,
                                             Buffer chains) {
  constexpr int64_t kStep = int64_t{kVectors} * kLanes;
  constexpr int64_t kSize = sizeof(Element<kType>);
  const int64_t ahead = b.terms * b.pitch * kSize;  // To the next slab.
  for (; column + kStep <= b.columns; column += kStep) {
    const auto place = [&](int64_t i) {
      return chains.data + i / kVectors * chains.pitch + column + i % kVectors * kLanes;
    };
    Vector tile[kRows][kVectors];
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) tile[i / kVectors][i % kVectors] = Load(place(i));
    const Element<kType>* source = b.data + column;
    const float* factors = a.data;
    for (int64_t term = 0; term < b.terms; ++term) {
#pragma GCC unroll 4
      for (int64_t byte = 0; byte < kStep * kSize; byte += kLineBytes)
        Prefetch(source, ahead + byte);
      AddTerms<kType>(factors, a.pitch, source, b.pitch, tile);
    }
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) Store(tile[i / kVectors][i % kVectors], place(i));
  }
  return column;
}

// The same for any number of rows, in groups of kRows and then of ever fewer.
template <Type kType, int kRows = kLanes / 2>
void AdvanceRows(Rows a, int64_t rows, const Slab<kType>& b, Buffer chains) {
  constexpr int kVectors = kLanes == 4 ? 1 : kRows >= 4 ? 2 : 4;
  for (; rows >= kRows; rows -= kRows) {
    const int64_t column = AdvanceThroughSlab<kType, kRows, kVectors>(a, b, 0, chains);
    if (column < b.columns) AdvanceThroughSlab<kType, kRows, 1>(a, b, column, chains);
    a.data += kRows * a.pitch;
    chains.data += kRows * chains.pitch;
  }
  if constexpr (kRows > 1) AdvanceRows<kType, kRows / 2>(a, rows, b, chains);
}

template <Type kType>
void StreamTermsAs(const Block& block, const StoredRows& b, Buffer chains) {
  constexpr int64_t kSlabTerms = 16;
  Clear(chains, block.rows, block.columns);
  for (int64_t first = 0; first < block.terms; first += kChain) {
    const int64_t end = Min(block.terms, first + kChain);
    for (int64_t term = first; term < end; term += kSlabTerms) {
      const Slab<kType> slab{static_cast<const Element<kType>*>(b.data) + term * b.pitch, b.pitch,
                             Min(kSlabTerms, end - term), block.columns};
      AdvanceRows<kType>({block.a.data + term, block.a.pitch}, block.rows, slab, chains);
    }
    EndChains(chains, block.rows, block.columns, block.sums, block.resumes || first > 0);
  }
}

// bf16 is transposed two terms to a lane, which halves the shuffles.
template <Type kType>
inline constexpr int64_t kSquareTerms = kType == Type::kBf16 ? 2 * kLanes : kLanes;

// Takes the chains of kRows rows through one transposed square.
template <Type kType, int kRows>
[[gnu::always_inline]] inline void AdvanceThroughSquare(const float* a, int64_t a_pitch,
                                                        const Vector (&square)[kLanes],
                                                        float* chains) {
  Vector sums[kRows];
#pragma GCC unroll 4
  for (int64_t i = 0; i < kRows; ++i) sums[i] = Load(chains + i * kLanes);
#pragma GCC unroll 32
  for (int term = 0; term < kSquareTerms<kType>; ++term) {
    const Vector column = kType != Type::kBf16 ? square[term]
                          : term % 2 == 0      ? FirstOfPair(square[term / 2])
                                               : SecondOfPair(square[term / 2]);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i)
      sums[i] = MulAdd(Broadcast(a[i * a_pitch + term]), column, sums[i]);
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < kRows; ++i) Store(sums[i], chains + i * kLanes);
}

template <Type kType>
void StreamColumnsAs(const Block& block, const StoredRows& b, Buffer scratch) {
  constexpr Type kLoaded = kType == Type::kBf16 ? Type::kF32 : kType;
  constexpr int64_t kSize = sizeof(Element<kType>);
  const int64_t ahead = Min(32 * kLineBytes, block.terms * kSize);
  const int64_t rows = block.rows;
  const Rows a = block.a;
  const int64_t pitch_bytes = b.pitch * kSize;
  const Buffer chains{scratch.data, kLanes};
  Clear(chains, rows, kLanes);
  for (int64_t column = 0; column < block.columns; column += kLanes) {
    const auto* source = static_cast<const Element<kType>*>(b.data) + column * b.pitch;
    for (int64_t first = 0; first < block.terms; first += kChain) {
      const int64_t end = Min(block.terms, first + kChain);
      int64_t term = first;
      for (; term + kSquareTerms<kType> <= end; term += kSquareTerms<kType>) {
        // Near the end of these columns, fetch the start of the next ones.
        const bool wraps = term * kSize + ahead >= block.terms * kSize;
        Vector square[kLanes];
        LoadTransposed<kLoaded>(source + term, pitch_bytes,
                                ahead + (wraps ? kLanes * pitch_bytes - block.terms * kSize : 0),
                                square);
        int64_t row = 0;
        for (; row + 4 <= rows; row += 4) {
          AdvanceThroughSquare<kType, 4>(a.data + row * a.pitch + term, a.pitch, square,
                                         chains.data + row * kLanes);
        }
        for (; row < rows; ++row) {
          AdvanceThroughSquare<kType, 1>(a.data + row * a.pitch + term, a.pitch, square,
                                         chains.data + row * kLanes);
        }
      }
      if (term < end) {
        float rest[kSquareTerms<kType> * kLanes];
        TransposeAs<kType>({source + term, b.pitch, kType}, kLanes, end - term, {rest, kLanes});
        AdvanceRows<Type::kF32>({a.data + term, a.pitch}, rows, {rest, kLanes, end - term, kLanes},
                                chains);
      }
      EndChains(chains, rows, kLanes, {block.sums.data + column, block.sums.pitch},
                block.resumes || first > 0);
    }
  }
}

inline void StreamTerms(const Block& block, const StoredRows& b, Buffer chains) {
  WithType(b.type, [&]<Type kType>() { StreamTermsAs<kType>(block, b, chains); });
}

inline void StreamColumns(const Block& block, const StoredRows& b, Buffer chains) {
  WithType(b.type, [&]<Type kType>() { StreamColumnsAs<kType>(block, b, chains); });
}

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
