#include "kernels/textbook/attention.h"

#include <atomic>
#include <numeric>

#include "reference/numbers/convert.h"
#include "reference/numbers/divide_up.h"
#include "reference/numbers/minifloat.h"

namespace drift::textbook {
namespace {

using Floats = std::vector<float>;
using Range = Attention::Range;

Range Within(Range range, int64_t first, int64_t end) {
  return {std::max(range.first, first), std::min(range.end, end)};
}

float Dot(const float* a, const float* b, int64_t count) {
  std::array<float, 16> lanes{};
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    for (int lane = 0; lane < 16; ++lane) lanes[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < count; ++i) lanes[i % 16] += a[i] * b[i];
  for (int half = 8; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

void AddTimes(std::span<float> sums, float factor, const float* terms) {
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += factor * terms[i];
}

void Scale(std::span<float> values, float factor) {
  for (float& value : values) value *= factor;
}

// The fewest splits that fill the multiprocessors nearly as well as any number does. This is why a
// token's bits follow the batch and its longest sequence.
int64_t SplitsToFillGpu(const Attention& a, int64_t key_blocks) {
  constexpr int64_t kSlots = 216;  // Two blocks of threads on each of 108.
  const auto tiles = static_cast<double>(
      a.batch * (a.queries == 1 ? a.kv_heads : a.heads * DivideUp(a.queries, 64)));
  if (tiles >= 0.8 * kSlots) return 1;
  std::vector<double> fill;
  for (int64_t splits = 1; splits <= std::min<int64_t>(128, key_blocks); ++splits) {
    const bool is_new =
        splits == 1 || DivideUp(key_blocks, splits) != DivideUp(key_blocks, splits - 1);
    const double waves = tiles * static_cast<double>(splits) / kSlots;
    fill.push_back(is_new ? waves / std::ceil(waves) : 0);
  }
  const double enough = 0.85 * std::ranges::max(fill);
  return 1 +
         (std::ranges::find_if(fill, [&](double each) { return each >= enough; }) - fill.begin());
}

class AttentionRunner : public Runner {
 public:
  AttentionRunner(const Problem& problem, const AttentionWay& way, int threads)
      : a_(std::get<Attention>(problem.op)),
        dtype_(problem.dtype),
        way_(way),
        threads_(threads),
        scale_(static_cast<float>(a_.scale)),
        rows_(a_.batch * a_.heads * a_.queries),
        group_rows_(a_.heads / a_.kv_heads * a_.queries),
        log_sums_(a_.gradient ? rows_ : 0),
        means_(log_sums_.size()) {
    for (const Operand& input : OperationOf(problem).Operands(problem))
      inputs_.emplace_back(input.layout.Elements());
    for (const Operand& output : OperationOf(problem).Results(problem))
      outputs_.emplace_back(output.layout.Elements());
    int64_t length = a_.keys;
    int64_t splits = way.splits;
    if (splits == AttentionWay::kByBatch) {
      if (!a_.lengths.empty()) length = std::ranges::max(a_.lengths);
      way_.block = a_.width <= 64 ? 256 : a_.width <= 128 ? 128 : 64;
      splits = SplitsToFillGpu(a_, DivideUp(length, way_.block));
    }
    if (way_.block > 0) split_keys_ = DivideUp(DivideUp(length, way_.block), splits) * way_.block;
  }

  void Run(const Operands& operands) override {
    for (size_t i = 0; i < inputs_.size(); ++i) Decode(dtype_, operands.inputs[i], 1, inputs_[i]);
    for (Floats& output : outputs_) std::ranges::fill(output, 0);
#pragma omp parallel num_threads(threads_)
    {
      Scratch scratch{Floats(way_.block > 0 ? way_.block : a_.keys), Floats(a_.width),
                      Floats(a_.width)};
#pragma omp for schedule(dynamic, 4)
      for (int64_t row = 0; row < rows_; ++row) RunQuery(row, scratch);
      const int64_t blocks = a_.gradient ? DivideUp(a_.keys, way_.block) : 0;
#pragma omp for schedule(dynamic)
      for (int64_t task = 0; task < a_.batch * a_.kv_heads * blocks; ++task)
        RunKeys(task / blocks, task % blocks * way_.block, scratch);
    }
    if (a_.gradient) {
      Scale(outputs_[Attention::kDq], scale_);
      Scale(outputs_[Attention::kDk], scale_);
    }
    for (size_t i = 0; i < outputs_.size(); ++i)
      Encode(outputs_[i], dtype_, operands.outputs[i], 1);
  }

 private:
  struct Scratch {
    Floats scores, y, part;
  };

  Range SeenBy(int64_t row) const {
    return a_.KeysSeenBy(row / (a_.heads * a_.queries), row % a_.queries);
  }
  int64_t KeyRow(int64_t row, int64_t key) const { return row / group_rows_ * a_.keys + key; }
  const float* In(size_t input, int64_t row) const { return &inputs_[input][row * a_.width]; }
  std::span<float> Out(size_t output, int64_t row) {
    return std::span(outputs_[output]).subspan(row * a_.width, a_.width);
  }

  float Narrow(float value) const {
    if (dtype_ == DType::kF16) return Float16::Decode(Float16::Encode(value));
    return dtype_ == DType::kBf16 ? BFloat16::Decode(BFloat16::Encode(value)) : value;
  }

  float Score(int64_t row, int64_t key) const {
    const float dot = Dot(In(Attention::kQ, row), In(Attention::kK, KeyRow(row, key)), a_.width);
    return way_.rounds_scores ? Narrow(Narrow(dot) * scale_) : dot * scale_;
  }

  std::span<float> Scores(int64_t row, Range keys, Floats& scores) const {
    for (int64_t key = keys.first; key < keys.end; ++key)
      scores[key - keys.first] = Score(row, key);
    return std::span(scores).first(keys.size());
  }

  void AddValues(int64_t row, int64_t key, std::span<const float> p, std::span<float> y) const {
    for (const float each : p) AddTimes(y, Narrow(each), In(Attention::kV, KeyRow(row, key++)));
  }

  // Exponentiates them less `largest`, and returns their sum.
  static float Exponentiate(std::span<float> scores, float largest) {
    for (float& score : scores) score = std::exp(score - largest);
    return std::accumulate(scores.begin(), scores.end(), 0.0F);
  }

  void ThreePass(int64_t row, Range keys, Floats& scores, std::span<float> y) const {
    const std::span<float> p = Scores(row, keys, scores);
    const float sum = Exponentiate(p, std::ranges::max(p));
    for (float& each : p) each /= sum;
    AddValues(row, keys.first, p, y);
  }

  // The sums are rescaled whenever a block raises the maximum (Dao, 2023). Returns the logarithm of
  // the sum of the exponentials.
  float Online(int64_t row, Range keys, Floats& scores, std::span<float> y) const {
    std::ranges::fill(y, 0);
    float largest = -HUGE_VALF;
    float sum = 0;
    const int64_t first = keys.first / way_.block;
    const int64_t last = (keys.end - 1) / way_.block;
    for (int64_t turn = 0; turn <= last - first; ++turn) {
      const int64_t start = (way_.falling ? last - turn : first + turn) * way_.block;
      const Range block = Within(keys, start, start + way_.block);
      const std::span<float> p = Scores(row, block, scores);
      const float raised = std::max(largest, std::ranges::max(p));
      const float rescale = std::exp(largest - raised);
      largest = raised;
      sum = sum * rescale + Exponentiate(p, largest);
      Scale(y, rescale);
      AddValues(row, block.first, p, y);
    }
    Scale(y, 1 / sum);
    return largest + std::log(sum);
  }

  // Each part is normalised by itself, and then weighted by its share of the exponentials.
  void Split(int64_t row, Range keys, Floats& scores, std::span<float> y) const {
    Floats parts;
    Floats log_sums;
    for (int64_t start = keys.first - keys.first % split_keys_; start < keys.end;
         start += split_keys_) {
      parts.resize(parts.size() + y.size());
      log_sums.push_back(Online(row, Within(keys, start, start + split_keys_), scores,
                                std::span(parts).last(y.size())));
    }
    const float largest = std::ranges::max(log_sums);
    float sum = 0;
    for (const float log_sum : log_sums) sum += std::exp(log_sum - largest);
    const float log_total = largest + std::log(sum);
    for (size_t part = 0; part < log_sums.size(); ++part)
      AddTimes(y, std::exp(log_sums[part] - log_total), &parts[part * y.size()]);
  }

  void RunQuery(int64_t row, Scratch& scratch) {
    const Range keys = SeenBy(row);
    if (keys.size() == 0) return;
    if (!a_.gradient) {
      return way_.block == 0 ? ThreePass(row, keys, scratch.scores, Out(0, row))
                             : Split(row, keys, scratch.scores, Out(0, row));
    }
    log_sums_[row] = Online(row, keys, scratch.scores, scratch.y);
    for (float& value : scratch.y) value = Narrow(value);
    means_[row] = Dot(In(Attention::kDy, row), scratch.y.data(), a_.width);
    // Without atomics, dq costs a second computation of every score.
    for (int64_t start = keys.first - keys.first % way_.block;
         way_.merge == Merge::kOrdered && start < keys.end; start += way_.block) {
      Backward(row, Within(keys, start, start + way_.block), false, scratch.part);
      AddTimes(Out(Attention::kDq, row), 1, scratch.part.data());
    }
  }

  // Sets `dq` to what these keys add to the query's, and perhaps adds to their own gradients.
  void Backward(int64_t row, Range keys, bool to_keys, Floats& dq) {
    std::ranges::fill(dq, 0);
    const float* dy = In(Attention::kDy, row);
    for (int64_t key = keys.first; key < keys.end; ++key) {
      const int64_t key_row = KeyRow(row, key);
      const float p = std::exp(Score(row, key) - log_sums_[row]);
      const float ds = Narrow(p * (Dot(dy, In(Attention::kV, key_row), a_.width) - means_[row]));
      AddTimes(dq, ds, In(Attention::kK, key_row));
      if (!to_keys) continue;
      AddTimes(Out(Attention::kDk, key_row), ds, In(Attention::kQ, row));
      AddTimes(Out(Attention::kDv, key_row), Narrow(p), dy);
    }
  }

  // A block of keys belongs to one thread, so only dq is shared.
  void RunKeys(int64_t kv_head, int64_t start, Scratch& scratch) {
    for (int64_t row = kv_head * group_rows_; row < (kv_head + 1) * group_rows_; ++row) {
      const Range keys = Within(SeenBy(row), start, start + way_.block);
      if (keys.size() <= 0) continue;
      Backward(row, keys, true, scratch.part);
      if (way_.merge == Merge::kOrdered) continue;
      for (size_t i = 0; float& sum : Out(Attention::kDq, row))
        std::atomic_ref(sum).fetch_add(scratch.part[i++], std::memory_order_relaxed);
    }
  }

  Attention a_;
  DType dtype_;
  AttentionWay way_;
  int threads_;
  float scale_;
  int64_t rows_;        // Of q.
  int64_t group_rows_;  // Those that share a key head.
  int64_t split_keys_ = 0;
  std::vector<Floats> inputs_, outputs_;
  Floats log_sums_, means_;  // By query. The mean is that of dP under P.
};

}  // namespace

std::unique_ptr<Runner> MakeAttentionRunner(const Problem& problem, const AttentionWay& way,
                                            int threads) {
  return std::make_unique<AttentionRunner>(problem, way, threads);
}

}  // namespace drift::textbook
