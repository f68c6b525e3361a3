// Attention, as <drift/portable_attention_order.h> states it. A warp takes up to 128 columns of one
// row of an output. Its threads each score one of 32 keys, and then all take those keys in order.
// Scores are computed again for each pass, so nothing grows with the square of the length.

#include "kernels/portable/cuda/device_math.cuh"
#include "kernels/portable/cuda/ordered_launch.h"
#include "kernels/portable/cuda/queue.cuh"
#include "kernels/portable/cuda/running_sums.cuh"
#include "kernels/portable/row_formulas.h"

namespace drift::portable::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kColumnsEach = 4;
constexpr int kWarpColumns = kColumnsEach * kWarp;

using Columns = RunningSums<kColumnsEach>;

__device__ inline int64_t At(const Attention::Strides& strides, int64_t sequence, int64_t head,
                             int64_t row) {
  return sequence * strides.batch + head * strides.head + row * strides.row;
}

// A warp's share of the outputs.
struct Task {
  int64_t sequence, head, row;
  int column;  // This thread's first. Its others follow at every 32nd.

  __device__ Task(int64_t number, int64_t heads, int64_t rows, int parts)
      : sequence(number / parts / rows / heads),
        head(number / parts / rows % heads),
        row(number / parts % rows),
        column(static_cast<int>(number % parts) * kWarpColumns + Lane()) {}

  // Adds `factor` times a row of an input.
  __device__ void Mix(Columns& sums, float factor, const void* input, Type type,
                      int64_t width) const {
    sums.Add(factor, [&](int i) {
      return column + i * kWarp < width ? Load(input, type, column + i * kWarp) : 0;
    });
  }

  template <typename Value>
  __device__ void Write(const Attention::Output& output, Type type, int64_t width,
                        const Value& value) const {
    const int64_t start = At(output.strides, sequence, head, row) + column;
#pragma unroll
    for (int i = 0; i < kColumnsEach; ++i) {
      if (column + i * kWarp < width) Store(value(i), output.data, type, start + i * kWarp);
    }
  }
};

// From `first` up to but without `end`.
struct Range {
  int64_t first, end;
};

// What a thread has found for one query and one key.
struct Term {
  bool seen = false;
  float first = 0, second = 0;
};

// Calls use(index, first, second) in the whole warp, in order, for each term that is seen.
template <typename Find, typename Use>
__device__ void ForEachSeen(Range range, const Find& find, const Use& use) {
  for (int64_t start = range.first; start < range.end; start += kWarp) {
    const Term term = start + Lane() < range.end ? find(start + Lane()) : Term();
#pragma unroll 1
    for (int i = 0; i < AtMost(range.end - start, kWarp); ++i) {
      if (__shfl_sync(~0U, int{term.seen}, i) != 0)
        use(start + i, __shfl_sync(~0U, term.first, i), __shfl_sync(~0U, term.second, i));
    }
  }
}

// One head of one sequence.
class Head {
 public:
  __device__ Head(const Attention& call, int64_t sequence, int64_t head)
      : call_(call),
        sequence_(sequence),
        head_(head),
        kv_head_(head / (call.heads / call.kv_heads)),
        keys_(LengthOf(call.key_lengths, call.keys)),
        queries_(LengthOf(call.query_lengths, call.queries)) {}

  __device__ const void* Q(int64_t query) const { return RowOf(call_.q, head_, query); }
  __device__ const void* Dy(int64_t query) const { return RowOf(call_.dy, head_, query); }
  __device__ const void* K(int64_t key) const { return RowOf(call_.k, kv_head_, key); }
  __device__ const void* V(int64_t key) const { return RowOf(call_.v, kv_head_, key); }

  // Before the mask hides any.
  __device__ Range KeysOf(int64_t query) const {
    const int64_t position = query + Offset();
    Range range = Near(position, query < queries_ ? keys_ : 0);
    if (call_.causal) range.end = min(range.end, position + 1);
    return range;
  }
  __device__ Range QueriesOf(int64_t key) const {
    Range range = Near(key - Offset(), key < keys_ ? queries_ : 0);
    if (call_.causal) range.first = max(range.first, key - Offset());
    return range;
  }

  // The score is `first`.
  __device__ Term Score(int64_t query, int64_t key) const {
    const float bias = Bias(query, key);
    if (bias == kLowest) return {};
    return {true, __fadd_rn(__fmul_rn(Dot(Q(query), K(key), call_.width), call_.scale), bias)};
  }

  // e, and for a gradient g.
  __device__ Term Weight(int64_t query, int64_t key, float largest) const {
    const Term score = Score(query, key);
    if (!score.seen) return score;
    return {true, RowFormulas<DeviceMath>::Exp(__fsub_rn(score.first, largest)),
            call_.gradient ? Dot(Dy(query), V(key), call_.value_width) : 0};
  }

  // p and ds.
  __device__ Term Slope(int64_t query, int64_t key, const QueryFacts& facts) const {
    const Term weight = Weight(query, key, facts.largest);
    const float p = __fmul_rn(weight.first, facts.reciprocal);
    return {weight.seen, p, __fmul_rn(p, __fsub_rn(weight.second, facts.mean_g))};
  }

  __device__ float Largest(int64_t query) const {
    const Range keys = KeysOf(query);
    float largest = kLowest;
    for (int64_t key = keys.first + Lane(); key < keys.end; key += kWarp) {
      if (const Term score = Score(query, key); score.seen && score.first > largest)
        largest = score.first;
    }
#pragma unroll
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      largest = DeviceMath::Larger(__shfl_xor_sync(~0U, largest, distance), largest);
    return largest;
  }

  __device__ int64_t NumberOf(int64_t query) const {
    return (sequence_ * call_.heads + head_) * call_.queries + query;
  }

 private:
  __device__ int64_t LengthOf(const int64_t* lengths, int64_t most) const {
    const int64_t length = lengths != nullptr ? lengths[sequence_] : most;
    if (length < 0 || length > most) __trap();
    return length;
  }

  __device__ int64_t Offset() const { return keys_ - queries_ + call_.shift; }

  __device__ Range Near(int64_t center, int64_t count) const {
    if (call_.window == 0) return {0, count};
    return {max(int64_t{0}, center - call_.window + 1), min(count, center + call_.window)};
  }

  __device__ const void* RowOf(const Attention::Input& input, int64_t head, int64_t row) const {
    return Advance(input.data, call_.input_type, At(input.strides, sequence_, head, row));
  }

  __device__ float Dot(const void* a, const void* b, int64_t width) const {
    const Type type = call_.input_type;
    RunningSums<1> sum;
#pragma unroll 1
    for (int i = 0; i < static_cast<int>(width); ++i)
      sum.Add(Load(a, type, i), [&](int) { return Load(b, type, i); });
    return sum.Total(0);
  }

  __device__ float Bias(int64_t query, int64_t key) const {
    const Attention::Mask& mask = call_.mask;
    if (mask.data == nullptr) return 0;
    const int64_t at = At(mask.strides, sequence_, head_, query) + key * mask.key_stride;
    if (mask.boolean) return static_cast<const uint8_t*>(mask.data)[at] != 0 ? 0 : kLowest;
    const uint32_t lowest = mask.type == Type::kF32   ? 0xff7fffff
                            : mask.type == Type::kF16 ? 0xfbff
                                                      : 0xff7f;
    const uint32_t bits = LoadBits(mask.data, mask.type, at);
    return bits == lowest ? kLowest : Widen(bits, mask.type);
  }

  const Attention& call_;
  int64_t sequence_, head_, kv_head_, keys_, queries_;
};

int PartsOf(int64_t width) { return static_cast<int>(DivideUp(width, kWarpColumns)); }

}  // namespace

// y, or dq and the facts.
__global__ void __launch_bounds__(kThreads, 1)
    AttendByQuery(const Attention call, QueryFacts* facts, int parts, int64_t tasks) {
  const Type type = call.input_type;
  for (int64_t number = ThreadNumber() / kWarp; number < tasks; number += ThreadCount() / kWarp) {
    const Task task(number, call.heads, call.queries, parts);
    const Head head(call, task.sequence, task.head);
    const int64_t query = task.row;
    const float largest = head.Largest(query);
    RunningRowSum weights, weighted;
    Columns sums;
    bool any = false;
    ForEachSeen(
        head.KeysOf(query), [&](int64_t key) { return head.Weight(query, key, largest); },
        [&](int64_t key, float e, float g) {
          any = true;
          weights.Add(e, 1);
          if (call.gradient) return weighted.Add(e, g);
          task.Mix(sums, e, head.V(key), type, call.value_width);
        });
    const float sum = weights.Finish();
    if (!call.gradient) {
      task.Write(call.y, call.output_type, call.value_width,
                 [&](int i) { return any ? __fdiv_rn(sums.Total(i), sum) : 0; });
      continue;
    }
    const QueryFacts found{largest, __fdiv_rn(1, sum), __fdiv_rn(weighted.Finish(), sum)};
    if (task.column == 0) facts[head.NumberOf(query)] = found;
    ForEachSeen(
        head.KeysOf(query), [&](int64_t key) { return head.Slope(query, key, found); },
        [&](int64_t key, float, float ds) { task.Mix(sums, ds, head.K(key), type, call.width); });
    task.Write(call.dq, call.output_type, call.width,
               [&](int i) { return __fmul_rn(sums.Total(i), call.scale); });
  }
}

// dk and dv.
__global__ void __launch_bounds__(kThreads, 1)
    AttendByKey(const Attention call, QueryFacts* facts, int parts, int64_t tasks) {
  const int64_t group = call.heads / call.kv_heads;
  for (int64_t number = ThreadNumber() / kWarp; number < tasks; number += ThreadCount() / kWarp) {
    const Task task(number, call.kv_heads, call.keys, parts);
    float dk[kColumnsEach] = {}, dv[kColumnsEach] = {};
    for (int64_t member = 0; member < group; ++member) {
      const Head head(call, task.sequence, task.head * group + member);
      Columns of_k, of_v;
      ForEachSeen(
          head.QueriesOf(task.row),
          [&](int64_t query) { return head.Slope(query, task.row, facts[head.NumberOf(query)]); },
          [&](int64_t query, float p, float ds) {
            task.Mix(of_k, ds, head.Q(query), call.input_type, call.width);
            task.Mix(of_v, p, head.Dy(query), call.input_type, call.value_width);
          });
#pragma unroll
      for (int i = 0; i < kColumnsEach; ++i) {
        dk[i] = __fadd_rn(dk[i], of_k.Total(i));
        dv[i] = __fadd_rn(dv[i], of_v.Total(i));
      }
    }
    task.Write(call.dk, call.output_type, call.width,
               [&](int i) { return __fmul_rn(dk[i], call.scale); });
    task.Write(call.dv, call.output_type, call.value_width, [&](int i) { return dv[i]; });
  }
}

cudaError_t LaunchAttention(const Attention& call, bool by_key, QueryFacts* facts,
                            cudaStream_t stream) {
  const int parts = PartsOf(by_key          ? std::max(call.width, call.value_width)
                            : call.gradient ? call.width
                                            : call.value_width);
  const int64_t tasks =
      call.batch * (by_key ? call.kv_heads * call.keys : call.heads * call.queries) * parts;
  if (tasks == 0) return cudaSuccess;
  return Queue(by_key ? AttendByKey : AttendByQuery, DivideUp(tasks, kThreads / kWarp), kThreads,
               stream, call, facts, parts, tasks);
}

}  // namespace drift::portable::cuda
