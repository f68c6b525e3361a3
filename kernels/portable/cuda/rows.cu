// Softmax and the norms. The operation and the types are run-time values on which all threads
// agree, so that one kernel serves them all and compiles quickly.

#include "kernels/portable/cuda/device_math.cuh"
#include "kernels/portable/cuda/queue.cuh"
#include "kernels/portable/cuda/row_launch.h"
#include "kernels/portable/cuda/row_loader.cuh"
#include "kernels/portable/row_formulas.h"

namespace drift::portable::cuda {
namespace {

constexpr int kMostWarps = 8;

using Formulas = RowFormulas<DeviceMath>;
using Facts = RowFacts<float>;
using Lanes = Pair<float>[4];

__device__ inline int FirstLane() { return static_cast<int>(threadIdx.x % 32) * 4; }

// Gives the whole warp the result. Addition commutes, so both sides of an exchange get the same.
__device__ inline Pair<float> Fold(RowPass pass, Lanes& lanes) {
#pragma unroll 1
  for (int distance = 16; distance > 0; distance /= 2) {
#pragma unroll
    for (Pair<float>& lane : lanes) {
      lane = Formulas::Combine(pass, lane,
                               {__shfl_xor_sync(~0U, lane.first, distance),
                                __shfl_xor_sync(~0U, lane.second, distance)});
    }
  }
  return Formulas::Combine(pass, Formulas::Combine(pass, lanes[0], lanes[2]),
                           Formulas::Combine(pass, lanes[1], lanes[3]));
}

// A warp's view of a row.
class Row {
 public:
  __device__ Row(const RowJob& job, int64_t row, bool quads)
      : job_(job), start_(row * job.width), quads_(quads) {}

  __device__ const Facts& facts() const { return facts_; }

  // The result of the segments lane, lane + kRowLanes and so on.
  __device__ Pair<float> Reduce(RowPass pass, int lane) const {
    Pair<float> total = Formulas::Start(pass);
    for (int64_t first = lane * kRowSegment; first < job_.width; first += kRowLanes * kRowSegment) {
      Lanes lanes = {Formulas::Start(pass), Formulas::Start(pass), Formulas::Start(pass),
                     Formulas::Start(pass)};
#pragma unroll 1
      for (int done = 0; done < AtMost(job_.width - first, kRowSegment); done += kBatchElements)
        Step(pass, PlaceOf(first + done), lanes);
      total = Formulas::Combine(pass, total, Fold(pass, lanes));
    }
    return total;
  }

  __device__ void Learn(RowPass pass, const Pair<float>* totals, int count) {
    Lanes lanes;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      lanes[i] = Formulas::Start(pass);
      if (FirstLane() + i < count) lanes[i] = totals[FirstLane() + i];
    }
    Formulas::Learn(job_, pass, Fold(pass, lanes), facts_);
  }

  // The outputs of the same segments.
  __device__ void Write(int lane) const {
    for (int64_t first = lane * kRowSegment; first < job_.width; first += kRowLanes * kRowSegment) {
#pragma unroll 1
      for (int done = 0; done < AtMost(job_.width - first, kRowSegment); done += kBatchElements)
        WriteBatch(PlaceOf(first + done));
    }
  }

 private:
  __device__ Place PlaceOf(int64_t first) const {
    return {first + FirstLane(), AtMost(job_.width - first, kBatchElements) - FirstLane(), quads_};
  }

  __device__ const void* RowOf(const void* tensor) const {
    return Advance(tensor, job_.input_type, start_);
  }

  template <RowPass kPass>
  __device__ void StepAs(const Place& place, const Batch& x, const Batch& w, const Batch& dy,
                         Lanes& lanes) const {
#pragma unroll
    for (int i = 0; i < 4 * kBatchTerms; ++i) {
      const int term = i / 4;
      const int lane = i % 4;
      const Pair<float> next =
          Formulas::Step<kPass>(lanes[lane], Formulas::Term<kPass>(facts_, x.values[term][lane]),
                                w.values[term][lane], dy.values[term][lane]);
      if (place.Has(term, lane)) lanes[lane] = next;
    }
  }

  // Some passes are the first half of another, and the two share their code.
  __device__ void Step(RowPass pass, const Place& place, Lanes& lanes) const {
    const Batch x = LoadBatch(RowOf(job_.x), job_.input_type, place);
    Batch dy = {};
    if (pass == RowPass::kSlopes || pass == RowPass::kWeightedExponentials)
      dy = LoadBatch(RowOf(job_.dy), job_.input_type, place);
    if (pass == RowPass::kLargest) {
      StepAs<RowPass::kLargest>(place, x, x, x, lanes);
    } else if (pass == RowPass::kExponentials || pass == RowPass::kWeightedExponentials) {
      StepAs<RowPass::kWeightedExponentials>(place, x, x, dy, lanes);
    } else if (pass == RowPass::kSlopes) {
      StepAs<RowPass::kSlopes>(place, x, LoadBatch(job_.w, job_.input_type, place), dy, lanes);
    } else {  // Until a mean is known, the deviations are the values.
      StepAs<RowPass::kDeviations>(place, x, x, x, lanes);
    }
  }

  template <RowFormula kFormula>
  __device__ void Apply(Batch& values, const Batch& w, const Batch& other) const {
#pragma unroll
    for (int i = 0; i < 4 * kBatchTerms; ++i) {
      float& value = values.values[i / 4][i % 4];
      value = Formulas::Result<kFormula>(facts_, value, w.values[i / 4][i % 4],
                                         other.values[i / 4][i % 4]);
    }
  }

  template <typename Function>
  __device__ static void Map(Batch& batch, const Function& function) {
#pragma unroll
    for (int i = 0; i < 4 * kBatchTerms; ++i)
      batch.values[i / 4][i % 4] = function(batch.values[i / 4][i % 4]);
  }

  __device__ void WriteBatch(const Place& place) const {
    const RowFormula formula = job_.formula;
    Batch values = LoadBatch(RowOf(job_.x), job_.input_type, place);
    Batch other = {};
    Map(other, [](float) { return -0.0F; });
    if (const void* row = job_.dy != nullptr ? RowOf(job_.dy) : job_.bias)
      other = LoadBatch(row, job_.input_type, place);
    if (formula == RowFormula::kLogSoftmax) {
      Apply<RowFormula::kLogSoftmax>(values, other, other);
    } else if (formula == RowFormula::kNorm || formula == RowFormula::kNormGradient) {
      const Batch w = LoadBatch(job_.w, job_.input_type, place);
      Map(values, [&](float x) { return Formulas::H(facts_, x); });
      if (formula == RowFormula::kNorm) {
        Apply<RowFormula::kNorm>(values, w, other);
      } else {
        Apply<RowFormula::kNormGradient>(values, w, other);
      }
    } else {
      Map(values, [&](float x) { return Formulas::E(facts_, x); });
      if (formula == RowFormula::kSoftmax) {
        Apply<RowFormula::kSoftmax>(values, other, other);
      } else {
        Apply<RowFormula::kSoftmaxGradient>(values, other, other);
      }
    }
    StoreBatch(values, static_cast<char*>(job_.output) + start_ * BytesOf(job_.output_type),
               job_.output_type, place);
  }

  const RowJob& job_;
  int64_t start_;
  bool quads_;
  Facts facts_ = {};
};

bool HasQuads(const void* tensor, Type type) {
  return reinterpret_cast<uintptr_t>(tensor) % (4 * SizeOf(type)) == 0;
}

}  // namespace

struct RowGrid {
  int lanes;
  int row_blocks;  // 1 for whole rows. Otherwise each lane has a block of one warp.
  int stage;
  bool quads;
};

// The lanes' totals meet in shared memory after a barrier, or in the workspace after a launch.
__global__ void __launch_bounds__(32 * kMostWarps, 1)
    NormalizeRows(const RowJob job, const RowMemory memory, const RowGrid grid) {
  __shared__ RowTotals block_totals;
  const bool split = memory.totals != nullptr;
  const int warps = static_cast<int>(blockDim.x / 32) * grid.row_blocks;
  const int warp = static_cast<int>(threadIdx.x / 32 + blockIdx.y);
  for (int64_t number = blockIdx.x; number < job.rows; number += gridDim.x) {
    Row row(job, number, grid.quads);
    RowTotals& totals = split ? memory.totals[number] : block_totals;
#pragma unroll 1
    for (int i = 0; i < job.pass_count && i <= grid.stage; ++i) {
      const RowPass pass = i == 0 ? job.passes[0] : i == 1 ? job.passes[1] : job.passes[2];
      for (int lane = warp; lane < grid.lanes && (!split || i == grid.stage); lane += warps) {
        const Pair<float> total = row.Reduce(pass, lane);
        if (FirstLane() == 0) totals[i][lane] = total;
      }
      if (i == grid.stage) break;
      __syncthreads();
      row.Learn(pass, totals[i], grid.lanes);
    }
    if (grid.stage < job.pass_count) continue;
    if (memory.facts != nullptr && warp == 0 && FirstLane() == 0)
      memory.facts[number] = row.facts();
    for (int lane = warp; lane < grid.lanes; lane += warps) row.Write(lane);
    __syncthreads();
  }
}

// One thread for each chain of each column.
__global__ void SumColumnChains(const RowJob job, const RowMemory memory, const int64_t count) {
  for (int64_t number = ThreadNumber(); number < count; number += ThreadCount()) {
    const int64_t chain = number / job.width;
    const int64_t first = chain * kChainTerms;
    int64_t index = number + (first - chain) * job.width;
    float dw = 0;
    float dbias = 0;
#pragma unroll 4
    for (int i = 0; i < AtMost(job.rows - first, kChainTerms); ++i, index += job.width) {
      const float x = Widen(LoadConstantBits(job.x, job.input_type, index), job.input_type);
      const float dy = Widen(LoadConstantBits(job.dy, job.input_type, index), job.input_type);
      dw = __fmaf_rn(dy, Formulas::H(memory.facts[first + i], x), dw);
      dbias = __fadd_rn(dbias, dy);
    }
    memory.dw_chains[number] = dw;
    if (memory.dbias_chains != nullptr) memory.dbias_chains[number] = dbias;
  }
}

cudaError_t LaunchRows(const RowJob& job, const RowMemory& memory, int stage, cudaStream_t stream) {
  const bool split = memory.totals != nullptr;
  const int lanes = LanesOf(job.width);
  bool quads = job.width % 4 == 0 && HasQuads(job.output, job.output_type);
  for (const void* input : {job.x, job.w, job.bias, job.dy})
    quads = quads && HasQuads(input, job.input_type);
  const RowGrid grid{lanes, split ? lanes : 1, stage, quads};
  const dim3 blocks(static_cast<unsigned>(std::min(job.rows, kMostBlocks)), grid.row_blocks);
  return QueueGrid(NormalizeRows, blocks, split ? 32 : 32 * std::min(lanes, kMostWarps), stream,
                   job, memory, grid);
}

cudaError_t LaunchColumnChains(const RowJob& job, const RowMemory& memory, cudaStream_t stream) {
  constexpr int kThreads = 128;
  const int64_t count = DivideUp(job.rows, kChainTerms) * job.width;
  return Queue(SumColumnChains, DivideUp(count, kThreads), kThreads, stream, job, memory, count);
}

}  // namespace drift::portable::cuda
