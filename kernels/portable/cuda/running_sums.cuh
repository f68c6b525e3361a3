#pragma once

#include <cstdint>

#include "kernels/portable/cuda/numbers.cuh"

// The two sums of <drift/portable_order.h>, for terms that arrive one by one. Both start at +0 and
// so are never -0, which lets them close an empty chain or segment.
namespace drift::portable::cuda {

inline constexpr int kWarp = 32;

__device__ inline int Lane() { return static_cast<int>(threadIdx.x % kWarp); }

__device__ inline void Store(float value, void* data, Type type, int64_t index) {
  StoreBits(data, type, index, Narrow(value, type));
}

// kCount of order::Sum in one thread, with their first factors in common.
template <int kCount>
class RunningSums {
 public:
  // `other(i)` is the second factor for sum i.
  template <typename Other>
  __device__ void Add(float factor, const Other& other) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) chain_[i] = __fmaf_rn(factor, other(i), chain_[i]);
    if (++terms_ % kChainTerms == 0) Close(chain_, segment_);
    if (terms_ % kSegmentTerms == 0) Close(segment_, total_);
  }

  __device__ float Total(int i) const {
    return __fadd_rn(total_[i], __fadd_rn(segment_[i], chain_[i]));
  }

 private:
  __device__ static void Close(float (&part)[kCount], float (&whole)[kCount]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      whole[i] = __fadd_rn(whole[i], part[i]);
      part[i] = 0;
    }
  }

  uint32_t terms_ = 0;  // It may wrap.
  float chain_[kCount] = {}, segment_[kCount] = {}, total_[kCount] = {};
};

// order::RowSum in one warp, all of which makes every call. A thread holds 4 of the 128 lanes:
// Lane(), Lane() + 32 and so on.
class RunningRowSum {
 public:
  // One term, which every thread knows.
  __device__ void Add(float a, float b) {
    AddTo(lanes_, terms_, a, b);
    Advance(1);
  }

  // 128 terms, of which `term(i)` is the one for lane i. Not to be mixed with Add.
  template <typename Term>
  __device__ void AddRound(const Term& term) {
#pragma unroll
    for (int i = 0; i < 4; ++i) lanes_[i] = __fadd_rn(lanes_[i], term(i * kWarp + Lane()));
    Advance(kLanes);
  }

  // Ends the sum, and gives every thread the result.
  __device__ float Finish() {
    CloseSegment();
    return Fold(segments_);
  }

  static constexpr int kLanes = 128;

 private:
  __device__ static void AddTo(float (&lanes)[4], uint32_t number, float a, float b) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (static_cast<int>(number % kLanes) == i * kWarp + Lane())
        lanes[i] = __fmaf_rn(a, b, lanes[i]);
    }
  }

  // Addition commutes, so both sides of an exchange get the same.
  __device__ static float Fold(const float (&lanes)[4]) {
    float sum = __fadd_rn(__fadd_rn(lanes[0], lanes[2]), __fadd_rn(lanes[1], lanes[3]));
#pragma unroll
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      sum = __fadd_rn(sum, __shfl_xor_sync(~0U, sum, distance));
    return sum;
  }

  __device__ void Advance(int terms) {
    terms_ += terms;
    if (terms_ == 8 * kLanes) CloseSegment();
  }

  __device__ void CloseSegment() {
    AddTo(segments_, closed_++, Fold(lanes_), 1);
    terms_ = 0;
#pragma unroll
    for (float& lane : lanes_) lane = 0;
  }

  uint32_t terms_ = 0;  // In the open segment.
  uint32_t closed_ = 0;
  float lanes_[4] = {}, segments_[4] = {};
};

}  // namespace drift::portable::cuda
