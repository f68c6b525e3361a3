#pragma once

#include <drift/portable_order.h>

#include <cstdlib>

// The definition of attention's results. It is the order of a product and of a softmax, taken over
// the keys that a query sees and numbered from the first of those, as if no other key existed.
namespace drift::portable::order {

// One head of one sequence.
struct Head {
  const Attention& call;
  int64_t sequence, head;

  int64_t KvHead() const { return head / (call.heads / call.kv_heads); }
  int64_t ValueWidth() const { return call.value_width != 0 ? call.value_width : call.width; }

  // Each of these gives the columns of one row.
  auto Row(const Attention::Input& input, int64_t in_heads, int64_t row) const {
    return [type = call.input_type, data = input.data,
            start = input.strides.At(sequence, in_heads, row)](int64_t column) {
      return Load(type, data, start + column);
    };
  }
  auto Q(int64_t query) const { return Row(call.q, head, query); }
  auto Dy(int64_t query) const { return Row(call.dy, head, query); }
  auto K(int64_t key) const { return Row(call.k, KvHead(), key); }
  auto V(int64_t key) const { return Row(call.v, KvHead(), key); }

  // What the mask adds to a score, or -infinity if it hides the key.
  float Bias(int64_t query, int64_t key) const {
    const Attention::Mask& mask = call.mask;
    if (mask.data == nullptr) return 0;
    const int64_t at = mask.strides.At(sequence, head, query) + key * mask.key_stride;
    if (mask.boolean) return static_cast<const char*>(mask.data)[at] != 0 ? 0 : -INFINITY;
    const float lowest = mask.type == Type::kF32   ? -0x1.fffffep127F
                         : mask.type == Type::kF16 ? -65504
                                                   : -0x1.fep127F;
    const float bias = Load(mask.type, mask.data, at);
    return bias == lowest ? -INFINITY : bias;
  }

  bool Sees(int64_t query, int64_t key) const {
    const int64_t keys = call.key_lengths != nullptr ? call.key_lengths[sequence] : call.keys;
    const int64_t queries =
        call.query_lengths != nullptr ? call.query_lengths[sequence] : call.queries;
    const int64_t position = query + keys - queries + call.shift;
    return query < queries && key < keys && (!call.causal || key <= position) &&
           (call.window == 0 || std::abs(position - key) < call.window) &&
           Bias(query, key) != -INFINITY;
  }
};

// A query's softmax. Element t belongs to keys[t].
struct Weights {
  std::vector<int64_t> keys;
  std::vector<float> e;
  float sum;

  Weights(const Head& head, int64_t query) {
    float largest = -INFINITY;
    for (int64_t key = 0; key < head.call.keys; ++key) {
      if (!head.Sees(query, key)) continue;
      const float product = Sum(head.call.width, head.Q(query), head.K(key));
      keys.push_back(key);
      e.push_back(Times(product, head.call.scale) + head.Bias(query, key));
      largest = e.back() > largest ? e.back() : largest;
    }
    for (float& score : e) score = Exp(score - largest);
    sum = RowSum(
        Count(), [&](int64_t t) { return e[t]; }, One);
  }

  int64_t Count() const { return static_cast<int64_t>(keys.size()); }

  // The sum of factors[t] * row_of(keys[t])(column).
  template <typename RowOf>
  float Mix(const std::vector<float>& factors, const RowOf& row_of, int64_t column) const {
    return Sum(
        Count(), [&](int64_t t) { return factors[t]; },
        [&](int64_t t) { return row_of(keys[t])(column); });
  }
};

inline void AttendForward(const Head& head) {
  const Attention& call = head.call;
  for (int64_t query = 0; query < call.queries; ++query) {
    const Weights weights(head, query);
    for (int64_t column = 0; column < head.ValueWidth(); ++column) {
      const float total = weights.Mix(
          weights.e, [&](int64_t key) { return head.V(key); }, column);
      Store(call.output_type, weights.keys.empty() ? 0 : total / weights.sum, call.y.data,
            call.y.strides.At(head.sequence, head.head, query) + column);
    }
  }
}

// Stores dq, and adds the head's sums to those of dk and dv. A key's sums are over the queries that
// see it, numbered from the first of those.
inline void AttendBackward(const Head& head, std::vector<float>& dk, std::vector<float>& dv) {
  const Attention& call = head.call;
  struct Term {
    int64_t query;
    float p, ds;
  };
  std::vector<std::vector<Term>> terms(call.keys);
  for (int64_t query = 0; query < call.queries; ++query) {
    const Weights weights(head, query);
    std::vector<float> g, ds;
    for (const int64_t key : weights.keys)
      g.push_back(Sum(head.ValueWidth(), head.Dy(query), head.V(key)));
    const float mean_g = RowSum(
                             weights.Count(), [&](int64_t t) { return weights.e[t]; },
                             [&](int64_t t) { return g[t]; }) /
                         weights.sum;
    for (int64_t t = 0; t < weights.Count(); ++t) {
      const float p = Times(weights.e[t], 1 / weights.sum);
      ds.push_back(Times(p, g[t] - mean_g));
      terms[weights.keys[t]].push_back({query, p, ds[t]});
    }
    for (int64_t column = 0; column < call.width; ++column) {
      const float total = weights.Mix(
          ds, [&](int64_t key) { return head.K(key); }, column);
      Store(call.output_type, Times(total, call.scale), call.dq.data,
            call.dq.strides.At(head.sequence, head.head, query) + column);
    }
  }
  for (int64_t key = 0; key < call.keys; ++key) {
    const std::vector<Term>& seen = terms[key];
    const auto count = static_cast<int64_t>(seen.size());
    for (int64_t column = 0; column < call.width; ++column) {
      dk[key * call.width + column] += Sum(
          count, [&](int64_t t) { return seen[t].ds; },
          [&](int64_t t) { return head.Q(seen[t].query)(column); });
    }
    for (int64_t column = 0; column < head.ValueWidth(); ++column) {
      dv[key * head.ValueWidth() + column] += Sum(
          count, [&](int64_t t) { return seen[t].p; },
          [&](int64_t t) { return head.Dy(seen[t].query)(column); });
    }
  }
}

inline void Attend(const Attention& call) {
  const int64_t group = call.heads / call.kv_heads;
  const int64_t value_width = Head{call, 0, 0}.ValueWidth();
  for (int64_t sequence = 0; sequence < call.batch; ++sequence) {
    for (int64_t kv_head = 0; kv_head < call.kv_heads; ++kv_head) {
      std::vector<float> dk(call.keys * call.width), dv(call.keys * value_width);
      for (int64_t head = kv_head * group; head < (kv_head + 1) * group; ++head)
        call.gradient ? AttendBackward({call, sequence, head}, dk, dv)
                      : AttendForward({call, sequence, head});
      for (int64_t key = 0; call.gradient && key < call.keys; ++key) {
        for (int64_t column = 0; column < call.width; ++column) {
          Store(call.output_type, Times(dk[key * call.width + column], call.scale), call.dk.data,
                call.dk.strides.At(sequence, kv_head, key) + column);
        }
        for (int64_t column = 0; column < value_width; ++column) {
          Store(call.output_type, dv[key * value_width + column], call.dv.data,
                call.dv.strides.At(sequence, kv_head, key) + column);
        }
      }
    }
  }
}

}  // namespace drift::portable::order
