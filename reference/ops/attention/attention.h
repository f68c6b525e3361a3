#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace drift {

class Operation;

// y = softmax(scale q k^T) v over the keys that each query sees, or its gradients. Tensors are
// dense: q, y, dy and dq are [batch, heads, queries, width], and k, v, dk and dv are
// [batch, kv_heads, keys, width]. A gradient is not given y, so it includes the forward pass.
//
// A ragged sequence is padded at its end. Padded rows of the inputs hold finite numbers that must
// change nothing. Those of the outputs are 0, as are those of a query that sees no key.
struct Attention {
  enum Input : size_t { kQ, kK, kV, kDy };
  enum GradientOutput : size_t { kDq, kDk, kDv };

  // From `first` up to but without `end`. It is {0, 0} if empty.
  struct Range {
    int64_t first = 0;
    int64_t end = 0;

    int64_t size() const { return end - first; }
    bool Has(int64_t index) const { return first <= index && index < end; }
  };

  bool gradient = false;
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t kv_heads = 1;  // Divides `heads`.
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t width = 1;
  bool causal = false;
  int64_t window = 0;  // A query sees only keys less than this far from its position. 0 for all.
  double scale = 1;    // Positive, and usually DefaultScale().
  // Each sequence's real keys, from 1 to `keys`. Empty if there is no padding.
  std::vector<int64_t> lengths = {};
  // Its real queries, where they are not as many as `queries` and its length allow.
  std::vector<int64_t> query_lengths = {};

  double DefaultScale() const { return 1 / std::sqrt(static_cast<double>(width)); }
  int64_t KvHeadOf(int64_t head) const { return head / (heads / kv_heads); }

  bool IsRagged() const { return !lengths.empty() || !query_lengths.empty(); }
  int64_t KeysOf(int64_t sequence) const { return lengths.empty() ? keys : lengths[sequence]; }
  int64_t QueriesOf(int64_t sequence) const {
    if (!query_lengths.empty()) return query_lengths[sequence];
    return lengths.empty() ? queries : std::min(queries, lengths[sequence]);
  }

  // The real queries are a sequence's last positions, so that a single one sees the whole cache.
  int64_t PositionOf(int64_t sequence, int64_t query) const {
    return query + KeysOf(sequence) - QueriesOf(sequence);
  }

  // Among the queries that see any, neither end ever falls as the query rises.
  Range KeysSeenBy(int64_t sequence, int64_t query) const {
    const int64_t position = PositionOf(sequence, query);
    Range seen{0, causal ? position + 1 : KeysOf(sequence)};
    if (window > 0)
      seen = {std::max<int64_t>(0, position - window + 1), std::min(seen.end, position + window)};
    return query < QueriesOf(sequence) && seen.first < seen.end ? seen : Range();
  }

  static std::vector<Attention> Kinds();

  bool operator==(const Attention&) const = default;
};

const Operation& OperationFor(const Attention& attention);

}  // namespace drift
