#pragma once

#include "kernels/portable/cpu/vector/tile.h"

// The main loop of a convolution: a tile whose lines and terms each lie where a table says.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

template <bool kLaneWise, int kRows, int kVectors>
void GatherTile(const Gathering& job, const Offsets* lines, int64_t column) {
  const float* b = job.b + column / kPanelColumns * job.panel_stride;
  float* sums = job.sums + column;
  std::conditional_t<kLaneWise, const float* const*, const float*> a[kRows];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    if constexpr (kLaneWise) {
      a[i] = job.places + lines[i].a;
    } else {
      a[i] = job.a + lines[i].a;
    }
    Obscure(a[i]);
  }
  const Offsets* term = job.terms;
  for (int64_t chain = 0; chain < job.chains; ++chain) {
    Vector chains[kRows][kVectors];
    ClearTile(chains);
#pragma GCC unroll 1
    for (const Offsets* end = job.terms + job.chain_ends[chain]; term < end; ++term) {
      const int64_t at = term->a;
      const float* row = b + term->other;
      Vector columns[kVectors];
#pragma GCC unroll 4
      for (int64_t j = 0; j < kVectors; ++j) columns[j] = Load(row + j * kLanes);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const auto factor = [source = a[i][at], column]([[maybe_unused]] int64_t j) {
          if constexpr (kLaneWise) {
            return Load(source + column + j * kLanes);
          } else {
            return Broadcast(source);
          }
        };
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j)
          chains[i][j] = MulAdd(factor(j), columns[j], chains[i][j]);
      }
    }
    EndTile(chains, job.resumes || chain > 0, job.finishes,
            [&](int row) { return sums + lines[row].other; });
  }
}

inline void Gather(const Gathering& job, const Lookahead& output) {
  Fetcher fetcher(output, {});
  const Strips strips(job.line_count);
  // What stays in the nearest cache is a strip of A, or else a panel's share of it.
  const int64_t step = job.places != nullptr ? kPanelColumns : job.columns;
  for (int64_t left = 0; left < job.columns; left += step) {
    const Offsets* lines = job.lines;
    for (int64_t strip = 0; strip < strips.count; lines += strips.Height(strip++)) {
      for (int64_t column = left; column < Min(job.columns, left + step); column += kPanelColumns) {
        WithTile(strips.Height(strip), job.columns - column, [&]<int kRows, int kVectors>() {
          for (int i = 0; i < (kRows * kVectors * kLanes + 15) / 16; ++i) fetcher.Step();
          (job.places != nullptr ? GatherTile<true, kRows, kVectors>
                                 : GatherTile<false, kRows, kVectors>)(job, lines, column);
        });
      }
    }
  }
}

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
