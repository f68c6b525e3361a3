#include "reference/ops/attention/fp64_attention.h"

#include <array>

#include "reference/cpu/isa.h"
#include "reference/cpu/threads.h"
#include "reference/numbers/divide_up.h"

// What each build of attention_build.cc defines.
#define DRIFT_DECLARE_ATTENTION(name)                \
  namespace name {                                   \
  void AddBlock(const drift::AttentionBlock& block); \
  }
DRIFT_DECLARE_ATTENTION(drift_sse2)
DRIFT_DECLARE_ATTENTION(drift_avx2)
DRIFT_DECLARE_ATTENTION(drift_avx512)

namespace drift {
namespace {

using Targets = std::array<AttentionBlock::Target, 3>;  // By output.

constexpr int64_t kScoresInBlock = 1 << 17;

int64_t ElementsOf(const Attention& a, size_t output) {
  return a.batch * a.width *
         (HasRowPerQuery(a, output) ? a.heads * a.queries : a.kv_heads * a.keys);
}

AttentionBlock::Target From(AttentionBlock::Target target, int64_t offset) {
  for (double** start : {&target.sums, &target.squares, &target.common}) {
    if (*start != nullptr) *start += offset;
  }
  return target;
}

// The queries of the heads that share a key head lie together, and a block may span several.
void AddBlocks(const Attention& a, const double* const* inputs, Quantity quantity,
               const Slips& slips, const Targets& targets, int threads) {
  const auto add = std::array{drift_sse2::AddBlock, drift_avx2::AddBlock,
                              drift_avx512::AddBlock}[static_cast<size_t>(ActiveIsa())];
  const int64_t rows = a.heads / a.kv_heads * a.queries;
  const int64_t step = std::clamp<int64_t>(kScoresInBlock / a.keys, 16, 64);
  // One thread adds all that goes to a key.
  const bool to_keys =
      targets[Attention::kDk].sums != nullptr || targets[Attention::kDv].sums != nullptr;
  const int64_t share = to_keys ? rows : step;
  const int64_t shares = DivideUp(rows, share);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int64_t task = 0; task < a.batch * a.kv_heads * shares; ++task) {
    const int64_t head = task / shares;
    const int64_t end = std::min(rows, (task % shares + 1) * share);
    for (int64_t first = task % shares * share; first < end; first += step) {
      std::vector<Attention::Range> seen;
      Attention::Range all{a.keys, 0};
      for (int64_t row = first; row < std::min(end, first + step); ++row) {
        const auto range = seen.emplace_back(a.KeysSeenBy(head / a.kv_heads, row % a.queries));
        if (range.size() > 0)
          all = {std::min(all.first, range.first), std::max(all.end, range.end)};
      }
      if (all.size() <= 0) continue;
      for (Attention::Range& range : seen) {
        if (range.size() > 0) range = {range.first - all.first, range.end - all.first};
      }
      const int64_t query = (head * rows + first) * a.width;
      const int64_t key = (head * a.keys + all.first) * a.width;
      const AttentionBlock::Target none;
      add({.queries = std::ssize(seen),
           .keys = all.size(),
           .width = a.width,
           .scale = a.scale,
           .q = inputs[Attention::kQ] + query,
           .k = inputs[Attention::kK] + key,
           .v = inputs[Attention::kV] + key,
           .dy = a.gradient ? inputs[Attention::kDy] + query : nullptr,
           .seen = seen.data(),
           .quantity = quantity,
           .slips = slips,
           .y = a.gradient ? none : From(targets[0], query),
           .dq = a.gradient ? From(targets[Attention::kDq], query) : none,
           .dk = From(targets[Attention::kDk], key),
           .dv = From(targets[Attention::kDv], key)});
    }
  }
}

}  // namespace

Fp64Inputs::Fp64Inputs(std::span<const Tensor> inputs) {
  tensors_.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    const Tensor& widened = tensors_.emplace_back(input.ConvertedTo(DType::kF64));
    pointers_.push_back(reinterpret_cast<const double*>(widened.data()));
  }
}

void ComputeInFp64(const Attention& attention, const Fp64Call& call) {
  Targets targets;
  for (size_t output = 0; output < (attention.gradient ? 3 : 1); ++output) {
    targets[output].sums = call.outputs[output];
    if (call.outputs[output] != nullptr)
      std::fill_n(call.outputs[output], ElementsOf(attention, output), 0);
  }
  AddBlocks(attention, call.inputs, call.scales ? Quantity::kScale : Quantity::kValue, {}, targets,
            call.threads);
}

std::vector<double> OutputInFp64(const Attention& attention, const Fp64Inputs& inputs,
                                 size_t output, bool scales) {
  std::vector<double> values(ElementsOf(attention, output));
  std::array<double*, 3> outputs{};
  outputs[output] = values.data();
  ComputeInFp64(attention, {inputs.data(), outputs.data(), DefaultThreads(), scales});
  return values;
}

std::vector<double> BoundErrors(const Attention& attention, const Fp64Inputs& inputs, size_t output,
                                const Slips& slips) {
  std::vector<double> sums(ElementsOf(attention, output));
  std::vector<double> squares(slips.ordinary ? sums.size() : 0);
  std::vector<double> common(squares.size());
  Targets targets;
  targets[output] = {sums.data(), slips.ordinary ? squares.data() : nullptr,
                     slips.ordinary ? common.data() : sums.data()};
  AddBlocks(attention, inputs.data(), Quantity::kError, slips, targets, DefaultThreads());
  for (size_t i = 0; i < squares.size(); ++i)
    sums[i] = std::min(sums[i], kWalk * std::sqrt(squares[i])) + common[i];
  return sums;
}

}  // namespace drift
