// Shares softmax and the norms out among threads.

#include <omp.h>

#include <bit>

#include "kernels/portable/cpu/default_arithmetic.h"
#include "kernels/portable/cpu/product.h"
#include "kernels/portable/cpu/scratch.h"
#include "kernels/portable/row_formulas.h"

namespace drift::portable {
namespace {

struct ScalarMath {
  using Number = float;

  static float Add(float a, float b) { return a + b; }
  static float Sub(float a, float b) { return a - b; }
  static float Mul(float a, float b) { return a * b; }
  static float Divide(float a, float b) { return a / b; }
  static float Sqrt(float a) { return _mm_cvtss_f32(_mm_sqrt_ss(_mm_set_ss(a))); }
  static float Larger(float a, float b) { return a > b ? a : b; }
  static float Count(int64_t count) { return static_cast<float>(count); }
  static uint32_t BitsOf(float a) { return std::bit_cast<uint32_t>(a); }
  static float FromBits(uint32_t bits) { return std::bit_cast<float>(bits); }
};

using Formulas = RowFormulas<ScalarMath>;

// An element takes about as long as this many of a product's multiply-adds.
constexpr int64_t kElementCost = 32;

// Whether threads that take whole items are busy for four fifths of the time.
bool SharesEvenly(int64_t items, int64_t threads) {
  return 5 * items >= 4 * RoundUp(items, threads);
}

// Part `index` of `parts` nearly equal ones, which are cut at multiples of `unit`.
Span PartOf(int64_t count, int64_t unit, int64_t index, int64_t parts) {
  const int64_t units = CeilDivide(count, unit);
  const auto edge = [&](int64_t i) {
    return std::min(count, (units / parts * i + std::min(i, units % parts)) * unit);
  };
  return {edge(index), edge(index + 1) - edge(index)};
}

struct Team {
  int member, size;

  Span Share(int64_t count, int64_t unit = 1) const { return PartOf(count, unit, member, size); }

  // A team of one may be a thread of the caller's own parallel region.
  void Wait() const {
    if (size == 1) return;
#pragma omp barrier
  }
};

class RowPlan {
 public:
  RowPlan(const RowJob& job, const Machine& machine)
      : job_(job),
        kernels_(*machine.kernels),
        lanes_(std::min<int64_t>(kRowLanes, CeilDivide(job.width, kRowSegment))),
        pitch_(PitchFor(job.width)),
        chains_(CeilDivide(job.rows, kChain)),
        threads_(static_cast<int>(std::clamp<int64_t>(
            job.rows * job.width * kElementCost / machine.thread_work, 1, machine.threads))),
        sums_columns_(job.formula == RowFormula::kNormGradient),
        keeps_(job.formula == RowFormula::kSoftmax || job.formula == RowFormula::kSoftmaxGradient),
        splits_rows_(lanes_ > 1 && job.rows <= kChain && !SharesEvenly(job.rows, threads_)),
        wide_(3 * job.width > machine.block_floats),
        takes_chains_(sums_columns_ && !wide_ && SharesEvenly(chains_, threads_)),
        slots_(threads_ == 1
                   ? 1
                   : std::min(chains_, threads_ * std::max<int64_t>(
                                                      1, machine.partial_floats / (2 * pitch_)))) {
    const int64_t kept_rows = !keeps_ || job.output_type == Type::kF32 ? 0
                              : splits_rows_                           ? job.rows
                                                                       : threads_;
    const int64_t sum_rows = !sums_columns_ ? 0 : takes_chains_ ? 4 + 2 * slots_ : 4;
    const int64_t row_floats = (kept_rows + sum_rows) * pitch_;
    const int64_t total_floats = splits_rows_ ? 2 * job.rows * kMostRowPasses * kRowLanes : 0;
    rows_ = Scratch(row_floats + total_floats);
    totals_ = reinterpret_cast<Pair<float>*>(rows_ + row_floats);
  }

  int threads() const { return threads_; }

  // Every member of the team calls it.
  void Run(const Team& team) {
    const DefaultArithmetic arithmetic;
    if (takes_chains_) return TakeChains(team);
    if (sums_columns_) return TakeColumns(team);
    if (splits_rows_) return SplitRows(team);
    const Span rows = team.Share(job_.rows);
    if (job_.width <= kRowLanes && rows.count > 2 &&
        (job_.formula == RowFormula::kSoftmax || job_.formula == RowFormula::kNorm))
      return kernels_.narrow_rows(job_, rows);
    if (wide_ && job_.formula == RowFormula::kNorm) return TakeGroups(rows);
    for (int64_t row = rows.first; row < rows.first + rows.count; ++row)
      kernels_.write_row(Study(row, team.member), {0, job_.width}, nullptr, nullptr);
  }

 private:
  // A row of which nothing is known yet. Exponentials wait in an f32 output, or else in `slot`.
  RowWork Begin(int64_t row, int64_t slot) const {
    RowWork work{};
    work.job = &job_;
    work.row = row;
    if (keeps_) {
      work.exponentials = job_.output_type == Type::kF32
                              ? static_cast<float*>(job_.output) + row * job_.width
                              : rows_ + slot * pitch_;
    }
    return work;
  }

  // Memory would stand idle while a row is worked on in the cache, so the last three loops over it
  // each fetch a row that is needed soon. `left` loops follow this one. A softmax looks one loop
  // further ahead, as its pass of exponentials takes the longest and already writes the output.
  void LookAhead(RowWork& work, int left) const {
    const bool is_norm = job_.w != nullptr;
    const void* const norm[] = {job_.x, job_.output, job_.dy, nullptr};
    const void* const softmax[] = {job_.output, job_.x, job_.dy, nullptr};
    const void* tensor = wide_ ? nullptr : is_norm ? norm[left] : softmax[left];
    const int64_t first = (work.row - (is_norm && left > 0 ? 1 : 0)) * job_.width +
                          std::max<int64_t>(job_.width, kRowSegment);
    work.ahead_type = tensor == job_.output ? job_.output_type : job_.input_type;
    work.ahead = tensor == nullptr
                     ? 0
                     : reinterpret_cast<uintptr_t>(tensor) + first * SizeOf(work.ahead_type);
  }

  // Folds the lanes in place. Those beyond lanes_ would hold Formulas::Start, which changes
  // nothing.
  void Learn(RowPass pass, Pair<float>* totals, RowFacts<float>& facts) const {
    for (auto count = static_cast<uint64_t>(lanes_); count > 1;) {
      const uint64_t half = std::bit_floor(count - 1);
      for (uint64_t lane = 0; lane + half < count; ++lane)
        totals[lane] = Formulas::Combine(pass, totals[lane], totals[lane + half]);
      count = half;
    }
    Formulas::Learn(job_, pass, totals[0], facts);
  }

  // All passes over a row, by one thread.
  RowWork Study(int64_t row, int64_t slot) const {
    RowWork work = Begin(row, slot);
    Pair<float> totals[kRowLanes];
    for (int i = 0; i < job_.pass_count; ++i) {
      LookAhead(work, job_.pass_count - i);
      kernels_.reduce_row(work, job_.passes[i], {0, lanes_}, totals);
      Learn(job_.passes[i], totals, work.facts);
    }
    LookAhead(work, 0);
    return work;
  }

  // A norm of wide rows, several of which share one reading of w and the bias.
  void TakeGroups(Span rows) const {
    constexpr int64_t kGroup = 8;
    RowWork works[kGroup];
    for (int64_t done = 0; done < rows.count; done += kGroup) {
      const int64_t count = std::min(kGroup, rows.count - done);
      for (int64_t i = 0; i < count; ++i) works[i] = Study(rows.first + done + i, 0);
      for (int64_t first = 0; first < job_.width; first += kRowSegment) {
        const Span columns{first, std::min<int64_t>(kRowSegment, job_.width - first)};
        for (int64_t i = 0; i < count; ++i) kernels_.write_row(works[i], columns, nullptr, nullptr);
      }
    }
  }

  // Calls visit(row, part) for a member's share of all rows, each of which has `length` units.
  template <typename Visit>
  void ForShare(const Team& team, int64_t length, const Visit& visit) const {
    const Span share = team.Share(job_.rows * length);
    for (int64_t at = share.first; at < share.first + share.count;) {
      const int64_t count = std::min(length - at % length, share.first + share.count - at);
      visit(at / length, Span{at % length, count});
      at += count;
    }
  }

  // All passes over all rows, by the whole team. Each member
  // folds for itself the lanes of the rows that it goes on with, which saves a barrier.
  void StudyTogether(const Team& team) const {
    for (int i = 0; i < job_.pass_count; ++i) {
      ForShare(team, lanes_, [&](int64_t row, Span lanes) {
        kernels_.reduce_row(Recall(row, i), job_.passes[i], lanes, TotalsOf(row, i));
      });
      team.Wait();
    }
  }

  Pair<float>* TotalsOf(int64_t row, int pass) const {
    return totals_ + (row * kMostRowPasses + pass) * kRowLanes;
  }

  // What the first `passes` of StudyTogether have found.
  RowWork Recall(int64_t row, int passes) const {
    RowWork work = Begin(row, row);
    Pair<float> totals[kRowLanes];
    for (int i = 0; i < passes; ++i) {
      std::copy_n(TotalsOf(row, i), lanes_, totals);
      Learn(job_.passes[i], totals, work.facts);
    }
    return work;
  }

  void SplitRows(const Team& team) const {
    StudyTogether(team);
    ForShare(team, CeilDivide(job_.width, kRowSegment), [&](int64_t row, Span segments) {
      const int64_t first = segments.first * kRowSegment;
      const Span columns{first, std::min(segments.count * kRowSegment, job_.width - first)};
      kernels_.write_row(Recall(row, job_.pass_count), columns, nullptr, nullptr);
    });
  }

  void Join(int64_t chain, Span columns, float* dw_chain, float* dbias_chain) const {
    float* sums = rows_ + columns.first;
    const bool is_last = chain == chains_ - 1;
    kernels_.join_chain({dw_chain, sums, sums + pitch_}, chain, is_last, columns, job_.output_type,
                        job_.dw);
    if (job_.dbias == nullptr) return;
    kernels_.join_chain({dbias_chain, sums + 2 * pitch_, sums + 3 * pitch_}, chain, is_last,
                        columns, job_.output_type, job_.dbias);
  }

  // A norm's gradient in one visit to each row. Members sum whole chains, each into a slot of its
  // own. After a round of those, they share the columns and join the slots in ascending order.
  void TakeChains(const Team& team) const {
    const auto slot = [&](int64_t i) { return rows_ + (4 + 2 * i) * pitch_; };
    const Span columns = team.Share(job_.width, kRowLanes);
    for (int64_t first = 0; first < chains_; first += slots_) {
      const int64_t count = std::min(slots_, chains_ - first);
      const Span share = team.Share(count);
      if (first > 0) team.Wait();
      for (int64_t i = share.first; i < share.first + share.count; ++i) {
        std::fill_n(slot(i), 2 * pitch_, 0.0F);
        const int64_t start = (first + i) * kChain;
        for (int64_t row = start; row < std::min(job_.rows, start + kChain); ++row)
          kernels_.write_row(Study(row, 0), {0, job_.width}, slot(i), slot(i) + pitch_);
      }
      team.Wait();
      for (int64_t i = 0; i < count; ++i)
        Join(first + i, columns, slot(i) + columns.first, slot(i) + pitch_ + columns.first);
    }
  }

  // A norm's gradient in two visits: the team studies a chain's rows, and then shares its columns.
  void TakeColumns(const Team& team) {
    alignas(64) float dw_chain[kRowSegment] = {};
    alignas(64) float dbias_chain[kRowSegment] = {};
    const Span share = team.Share(job_.width, kRowLanes);
    if (splits_rows_) StudyTogether(team);
    for (int64_t chain = 0; chain < chains_; ++chain) {
      const int64_t count = std::min(kChain, job_.rows - chain * kChain);
      RowWork* works = works_[chain % 2];
      const Span rows = team.Share(count);
      for (int64_t i = rows.first; i < rows.first + rows.count; ++i)
        works[i] = splits_rows_ ? Recall(i, job_.pass_count) : Study(chain * kChain + i, 0);
      team.Wait();
      for (int64_t done = 0; done < share.count; done += kRowSegment) {
        const Span columns{share.first + done, std::min<int64_t>(kRowSegment, share.count - done)};
        for (int64_t i = 0; i < count; ++i)
          kernels_.write_row(works[i], columns, dw_chain, dbias_chain);
        Join(chain, columns, dw_chain, dbias_chain);
      }
    }
  }

  const RowJob& job_;
  const Kernels& kernels_;
  int64_t lanes_;  // Those that get a segment.
  int64_t pitch_;
  int64_t chains_;
  int threads_;
  bool sums_columns_, keeps_, splits_rows_;
  bool wide_;  // Six rows do not fit the level 2 cache.
  bool takes_chains_;
  int64_t slots_;  // The chains of one round.
  // Exponentials; or the segments and totals of dw and dbias, and then each slot's two chains.
  float* rows_;
  Pair<float>* totals_;
  RowWork works_[2][kChain];  // One member may begin a chain while another ends the one before.
};

}  // namespace

void NormalizeOn(const RowJob& job, const Machine& machine) {
  if (job.rows == 0) {
    for (void* sums : {job.dw, job.dbias}) {
      if (sums != nullptr)
        std::fill_n(static_cast<char*>(sums), job.width * SizeOf(job.output_type), 0);
    }
    return;
  }
  RowPlan plan(job, machine);
  if (plan.threads() == 1) return plan.Run({0, 1});
#pragma omp parallel num_threads(plan.threads())
  plan.Run({omp_get_thread_num(), omp_get_num_threads()});
}

}  // namespace drift::portable
