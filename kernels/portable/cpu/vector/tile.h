#pragma once

#include "kernels/portable/cpu/vector/lanes.h"

// The main loop. A tile of chains lives in registers, and is added to the segment's sums in memory
// once in 128 terms. That addition is all that the fixed order costs.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

// Walks through two areas, a cache line at a time.
class Fetcher {
 public:
  Fetcher(const Lookahead& first, const Lookahead& second) : area_(first), next_(second) {
    if (area_.rows == 0) MoveOn();
  }

  [[gnu::always_inline]] void Step() {
    if (area_.rows == 0) return;
    Prefetch(area_.data, offset_);
    offset_ += kLineBytes;
    if (offset_ < area_.row_bytes) return;
    offset_ = 0;
    if (--area_.rows == 0) return MoveOn();
    area_.data += area_.pitch_bytes;
  }

 private:
  void MoveOn() {
    area_ = next_;
    next_.rows = 0;
  }

  Lookahead area_, next_;
  int64_t offset_ = 0;
};

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void ClearTile(Vector (&tile)[kRows][kVectors]) {
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) tile[i / kVectors][i % kVectors] = Zero();
}

inline constexpr int kUnrolled = 64 / kLanes;

// Takes every chain of the tile some terms further, and moves `a` and `b` on to the next.
template <Type kType, int kTerms = 1, int kRows, int kVectors>
[[gnu::always_inline]] inline void AddTerms(const float*& a, int64_t a_pitch,
                                            const Element<kType>*& b, int64_t b_pitch,
                                            Vector (&chains)[kRows][kVectors]) {
  const float* rows[kRows];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    rows[i] = a + i * a_pitch;
    if (kTerms > 1) Obscure(rows[i]);
  }
#pragma GCC unroll 16
  for (int term = 0; term < kTerms; ++term) {
    Vector columns[kVectors];
#pragma GCC unroll 4
    for (int64_t j = 0; j < kVectors; ++j) columns[j] = Load<kType>(b + j * kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Vector factor = Broadcast(rows[i][term]);
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j)
        chains[i][j] = Accumulate(factor, columns[j], chains[i][j]);
    }
    b += b_pitch;
    Obscure(b);
  }
  a += kTerms;
  Obscure(a);
}

// Adds each row of finished chains to the sums at row_of(row).
template <int kRows, int kVectors, typename RowOf>
[[gnu::always_inline]] inline void EndTile(const Vector (&chains)[kRows][kVectors], bool resumes,
                                           bool finishes, const RowOf& row_of) {
  const auto end = [&](const auto& result) __attribute__((always_inline)) {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      float* row = row_of(i);
      Obscure(row);
#pragma GCC unroll 4
      for (int64_t j = 0; j < kVectors; ++j)
        Store(result(row + j * kLanes, chains[i][j]), row + j * kLanes);
    }
  };
  const auto sum = [&](const float* at, Vector chain) {
    return Add(resumes ? Load(at) : Zero(), chain);
  };
  finishes ? end([&](const float* at, Vector chain) { return WithCanonicalNans(sum(at, chain)); })
           : end(sum);
}

template <int kRows, int kVectors>
[[gnu::noinline]] void MultiplyTile(const Block& block, const float* a, const float* b,
                                    int64_t b_pitch, float* sums, Fetcher& fetcher,
                                    bool fetches_a) {
  const int64_t a_pitch = block.a.pitch;
  const int64_t sums_pitch = block.sums.pitch;
  for (int64_t first = 0; first < block.terms; first += kChain) {
    Vector chains[kRows][kVectors];
    ClearTile(chains);
    if (block.continues) {
#pragma GCC unroll 24
      for (int64_t i = 0; i < int64_t{kRows} * kVectors; ++i)
        chains[i / kVectors][i % kVectors] =
            Load(sums + i / kVectors * sums_pitch + i % kVectors * kLanes);
    }
    int64_t left = Min(block.terms - first, kChain);
    for (; kLanes > 4 && left >= kUnrolled; left -= kUnrolled) {
#pragma GCC unroll 2
      for (int line = 0; line < 2; ++line) fetcher.Step();
      if (fetches_a) {  // In 16 terms, this touches a cache line in each of the next strip's rows.
        constexpr int kTurns = 16 / kUnrolled;
        const float* row = a + (kRows + (left / kUnrolled & (kTurns - 1))) * a_pitch;
#pragma GCC unroll 3
        for (int i = 0; i < kRows; i += kTurns) Prefetch(row + i * a_pitch);
      }
      AddTerms<Type::kF32, kUnrolled>(a, a_pitch, b, b_pitch, chains);
    }
    for (; left > 0; --left) AddTerms<Type::kF32>(a, a_pitch, b, b_pitch, chains);

    EndTile(chains, block.resumes || first > 0, block.finishes,
            [&](int row) { return sums + row * sums_pitch; });
  }
}

// Calls function.operator()<rows, vectors>() for the largest tile that is needed.
template <int kRows = kTileRows, int kVectors = kTileVectors, typename Function>
[[gnu::always_inline]] inline void WithTile(int64_t rows, int64_t columns,
                                            const Function& function) {
  if constexpr (kRows > 1 && kVectors == kTileVectors) {
    if (rows < kRows) return WithTile<kRows - 1, kVectors>(rows, columns, function);
  }
  if constexpr (kVectors > 1) {
    if (columns <= int64_t{kVectors - 1} * kLanes)
      return WithTile<kRows, kVectors - 1>(rows, columns, function);
  }
  function.template operator()<kRows, kVectors>();
}

// Of nearly equal height, since a low one cannot keep the multipliers busy.
struct Strips {
  explicit Strips(int64_t rows)
      : count((rows + kTileRows - 1) / kTileRows), lower(rows / count), higher(rows % count) {}

  int64_t Height(int64_t strip) const { return lower + (strip < higher ? 1 : 0); }

  int64_t count, lower, higher;
};

inline void MultiplyBlock(const Block& block, const Panels& b, const Lookahead& output,
                          const Lookahead& next_b) {
  Fetcher fetcher(output, next_b);
  const Strips strips(block.rows);
  for (int64_t strip = 0, row = 0; strip < strips.count; row += strips.Height(strip++)) {
    for (int64_t column = 0; column < block.columns; column += kPanelColumns) {
      WithTile(strips.Height(strip), block.columns - column, [&]<int kRows, int kVectors>() {
        MultiplyTile<kRows, kVectors>(block, block.a.data + row * block.a.pitch,
                                      b.data + column / kPanelColumns * b.panel_stride, b.pitch,
                                      block.sums.data + row * block.sums.pitch + column, fetcher,
                                      column == 0);
      });
    }
  }
}

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
