#pragma once

#include <drift/portable.h>

#include <cstdint>

#include "kernels/portable/row_job.h"

// The loops that are compiled once for each instruction set. A vector holds different outputs of a
// product, or some of a row's kRowLanes lanes, which is why its width cannot change a result.
namespace drift::portable {

// As in <drift/portable_order.h>, which the library leaves to its users: the linker would otherwise
// be free to run their copy of its inline functions, compiled with their flags.
inline constexpr int64_t kChain = 128;
inline constexpr int64_t kSegment = 16 * kChain;

// Rows of contiguous elements, `pitch` elements apart.
struct StoredRows {
  const void* data;
  int64_t pitch;
  Type type;
};

struct Rows {
  const float* data;
  int64_t pitch;
};

// Scratch memory. Its rows have room for whole vectors.
struct Buffer {
  float* data;
  int64_t pitch;
};

// B, cut into panels of Kernels::panel_columns. A panel has a row for each term.
struct Panels {
  const float* data;
  int64_t pitch;
  int64_t panel_stride;
};

// A part of the product. Its terms begin at the start of a chain and stay within one segment.
struct Block {
  int64_t rows, columns, terms;
  Rows a;
  Buffer sums;             // The segment's sums, to which each chain is added.
  bool resumes;            // Otherwise they start at zero.
  bool continues = false;  // `sums` holds unfinished chains instead, which the terms take further.
  bool finishes = false;   // `sums` is the output, and its NaNs are made canonical.
};

// Memory that is needed soon, to be fetched while the arithmetic runs.
struct Lookahead {
  const char* data = nullptr;
  int64_t pitch_bytes = 0;
  int64_t row_bytes = 0;
  int64_t rows = 0;
};

// Where totals go, and what is done to them on the way. Strides are in elements.
struct Target {
  void* data;
  int64_t row_stride, column_stride;
  Type type;
  float alpha, beta;
  const void* bias;
  bool bias_follows_rows;
};

// Where a line lies in A and in the sums, or a term in A and in a panel of B.
struct Offsets {
  int64_t a, other;
};

// A Block whose A has each element at its line's offset plus its term's. Its chains may be of any
// length, even 0, and there is at least one.
struct Gathering {
  const float* a;
  // If not null, each column has an A of its own, and the sum of offsets picks a row of them here.
  const float* const* places;
  const float* b;
  int64_t panel_stride;
  const Offsets* lines;
  int64_t line_count;
  const Offsets* terms;
  const int64_t* chain_ends;
  int64_t chains, columns;
  float* sums;
  bool resumes;
  bool finishes;
};

struct Span {
  int64_t first, count;
};

// One row of a job.
struct RowWork {
  const RowJob* job;
  int64_t row;
  RowFacts<float> facts;
  float* exponentials;  // Where a softmax keeps them for its formula; otherwise null.
  uintptr_t ahead;      // A row of `ahead_type` to fetch meanwhile, or 0. It need not exist.
  Type ahead_type;
};

// A chain's sums over rows for some columns, and the segments and totals that they will join. Each
// array starts at the first of those columns, and has room for whole vectors.
struct ColumnSums {
  float *chain, *segment, *total;
};

// The terms of one row of a Mixture. Their factors start at column `first`.
struct Terms {
  int64_t first, count;
  const int64_t* picks;  // The row of B for each. If null, they are those from `first` on.
};

// A product in which each row of A has terms of its own, whose chains it counts from its first.
struct Mixture {
  int64_t rows, columns;
  const Terms* terms;
  Rows factors;           // A, or null for ones.
  StoredRows stored;      // B.
  Panels panels;          // B again, or null.
  int64_t block_terms;    // All rows go through this many before any goes further.
  const float* divisors;  // One for each row's totals, or null.
  Buffer totals;
  float* scratch;  // Twice the size of the totals.
};

// A query's products with keys (s) and its dy's with values (g, or null), or a key's with queries.
// Both have room for a vector more. The letters are those of <drift/portable_attention_order.h>.
struct Scores {
  float *s, *g;
  int64_t count;
  float scale;
};

struct Weighing {
  float largest, sum, mean_g;
};

struct Kernels {
  int64_t lanes;
  int64_t tile_rows;
  int64_t panel_columns;

  // Widens. Each run of panel_columns in a row lands `panel_stride` after the one before.
  void (*copy)(const StoredRows& from, int64_t rows, int64_t columns, Buffer to,
               int64_t panel_stride);
  // Widens, and makes each column a row.
  void (*transpose)(const StoredRows& from, int64_t rows, int64_t columns, Buffer to);

  void (*multiply)(const Block& block, const Panels& b, const Lookahead& output,
                   const Lookahead& next_b);
  void (*gather)(const Gathering& job, const Lookahead& output);
  // For a few rows and whole vectors of columns: these read B once, where it lies. It is stored
  // with a row for each term, or for each column. `chains` is as large as the block's sums.
  void (*stream_terms)(const Block& block, const StoredRows& b, Buffer chains);
  void (*stream_columns)(const Block& block, const StoredRows& b, Buffer chains);

  // to = first + second, on whole vectors.
  void (*add)(Rows first, Rows second, int64_t rows, int64_t columns, Buffer to);
  void (*finish)(Rows totals, int64_t rows, int64_t columns, const Target& target);

  // totals[lane] becomes the result of the row's segments lane, lane + kRowLanes and so on.
  void (*reduce_row)(const RowWork& work, RowPass pass, Span lanes, Pair<float>* totals);
  // A norm's gradient also adds the row's terms to the chains, which start at the first column.
  void (*write_row)(const RowWork& work, Span columns, float* dw_chain, float* dbias_chain);
  // All of a softmax or a norm, for rows of at most kRowLanes.
  void (*narrow_rows)(const RowJob& job, Span rows);
  // Adds chain number `chain` to the sums, and clears it. After the last, it stores the output.
  void (*join_chain)(const ColumnSums& sums, int64_t chain, bool is_last, Span columns, Type type,
                     void* output);

  void (*mix)(const Mixture& mixture);
  // s = s * scale + bias.
  void (*add_bias)(const Scores& row, const float* bias);
  // For a query: s becomes e, and g becomes ds.
  Weighing (*weigh_keys)(const Scores& row);
  // For a key: s becomes p, and g becomes ds. `facts` has the queries' largest, 1 / sum and mean_g.
  void (*weigh_queries)(const Scores& row, Rows facts);
};

// tests/check_isa_symbols.sh looks for these names.
namespace drift_sse2 {
extern const Kernels kKernels;
}
namespace drift_avx2 {
extern const Kernels kKernels;
}
namespace drift_avx512 {
extern const Kernels kKernels;
}

}  // namespace drift::portable
