#pragma once

#include "kernels/portable/cpu/vector/rows.h"

// From a row of attention's scores to the factors of its next products.
namespace drift::portable::DRIFT_ISA_NAMESPACE {

inline void AddBias(const Scores& row, const float* bias) {
  for (int64_t i = 0; i < row.count; i += kLanes)
    Store(Add(Mul(Load(row.s + i), Broadcast(row.scale)), Load(bias + i)), row.s + i);
}

// Turns the scores into exponentials, and returns the sums of e and, for a gradient, of e * g.
template <RowPass kPass>
[[gnu::flatten]] Pair<float> Exponentiate(const Scores row, float largest) {
  const Formulas::Facts facts = Spread({largest, 0, 0, 0, 0});
  Pair<float> lanes[kRowLanes];
  int64_t segments = 0;
  for (int64_t first = 0; first < row.count; first += kRowSegment, ++segments) {
    float* s = row.s + first;
    const float* g = kPass == RowPass::kExponentials ? s : row.g + first;
    const Pair<float> sums = ReduceSegment<kPass>(
        Min(kRowSegment, row.count - first), [&](Pair<Vector> sum, int64_t i, int64_t) {
          const Vector e = Formulas::E(facts, Mul(Load(s + i), Broadcast(row.scale)));
          Store(e, s + i);
          return Formulas::Step<kPass>(sum, e, e, Load(g + i));
        });
    Pair<float>& lane = lanes[segments % kRowLanes];
    if (segments < kRowLanes) lane = {0, 0};
    lane = {lane.first + sums.first, lane.second + sums.second};
  }
  for (int64_t count = Min(segments, kRowLanes); count > 1;) {
    const int64_t half = int64_t{1} << (63 - __builtin_clzll(count - 1));
    for (int64_t i = 0; i + half < count; ++i)
      lanes[i] = {lanes[i].first + lanes[i + half].first, lanes[i].second + lanes[i + half].second};
    count = half;
  }
  return lanes[0];
}

inline float LargestScore(const Scores row) {
  const Vector scale = Broadcast(row.scale);
  const Vector lowest = Broadcast(kLowest);
  Vector most[4] = {lowest, lowest, lowest, lowest};
  int64_t i = 0;
  for (; i + int64_t{4} * kLanes <= row.count; i += int64_t{4} * kLanes) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < 4; ++j)
      most[j] = Larger(Mul(Load(row.s + i + j * kLanes), scale), most[j]);
  }
  for (; i < row.count; i += kLanes)
    most[0] =
        Larger(Splice(Mul(Load(row.s + i), scale), Min(kLanes, row.count - i), lowest), most[0]);
  return Fold(Larger(Larger(most[0], most[1]), Larger(most[2], most[3])),
              [](Vector a, Vector b) { return Larger(a, b); });
}

inline Weighing WeighKeys(const Scores& row) {
  const float largest = LargestScore(row);
  if (row.g == nullptr)
    return {largest, Exponentiate<RowPass::kExponentials>(row, largest).first, 0};
  const Pair<float> sums = Exponentiate<RowPass::kWeightedExponentials>(row, largest);
  const Weighing weighing{largest, sums.first, sums.second / sums.first};
  const Formulas::Facts facts = Spread({0, 0, 1 / weighing.sum, weighing.mean_g, 0});
  for (int64_t i = 0; i < row.count; i += kLanes) {
    Store(Formulas::Result<RowFormula::kSoftmaxGradient>(facts, Load(row.s + i), Zero(),
                                                         Load(row.g + i)),
          row.g + i);
  }
  return weighing;
}

inline void WeighQueries(const Scores& scores, Rows facts) {
  const Scores row = scores;  // Which the stores cannot be taken to change.
  for (int64_t i = 0; i < row.count; i += kLanes) {
    const auto fact = [&](int64_t which) {
      return LoadFirst<Type::kF32>(facts.data + which * facts.pitch + i, row.count - i);
    };
    const Vector p =
        Mul(Formulas::Exp(Sub(Mul(Load(row.s + i), Broadcast(row.scale)), fact(0))), fact(1));
    Store(p, row.s + i);
    Store(Mul(p, Sub(Load(row.g + i), fact(2))), row.g + i);
  }
}

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
