// Attention, a few lines at a time: their scores against all the terms that they see, the softmax,
// and the products with it. The gradient goes over the queries for dq, and then over the keys.

#include <utility>

#include "kernels/portable/arguments.h"
#include "kernels/portable/cpu/schedule.h"
#include "kernels/portable/cpu/scratch.h"
#include "kernels/portable/cpu/sight.h"
#include "kernels/portable/cpu/tasks.h"

namespace drift::portable {
namespace {

constexpr int64_t kBlockLines = 24;

// One sweep over the queries or over the keys. The queries of the heads that share their keys are
// interleaved as lines, so that a step of decoding reads the cache once.
struct Sweep {
  Sweep(const Attention& call, const Machine& machine, bool over_keys)
      : call(call),
        kernels(*machine.kernels),
        over_keys(over_keys),
        group(call.heads / call.kv_heads),
        lines(over_keys ? call.keys : call.queries * group),
        terms(over_keys ? call.queries : call.keys),
        widest(std::max(call.width, call.value_width)),
        block_terms(std::max(kChain, machine.block_floats / 2 / widest / kChain * kChain)) {
    const int64_t heads = call.batch * call.kv_heads;
    // In whole numbers, as this runs in the caller's floating-point mode.
    const __int128 work = __int128{heads} * (lines + 12) * terms * 2 * widest;
    threads =
        static_cast<int>(std::clamp<__int128>(work / machine.thread_work, 1, machine.threads));
    int64_t cuts = CeilDivide(lines, machine.job_side);
    if (threads > 1)
      cuts = std::max(cuts, CeilDivide(int64_t{4} * threads, std::max<int64_t>(1, heads)));
    task_lines =
        RoundUp(std::max<int64_t>(1, CeilDivide(lines, std::max<int64_t>(1, cuts))), kBlockLines);
    tasks = heads * CeilDivide(lines, task_lines);
    threads = static_cast<int>(std::clamp<int64_t>(tasks, 1, threads));
    packs = lines > kThinRows || terms < kernels.lanes;
  }

  const Attention& call;
  const Kernels& kernels;
  bool over_keys;
  int64_t group, lines, terms, widest, block_terms;
  int threads;
  int64_t task_lines, tasks;
  bool packs;  // Otherwise the terms are read where they lie.
};

// The terms' side of a product: some rows of k, v, q or dy, in the forms that the kernels read.
struct Side {
  int64_t width;
  float *transposed, *copy;  // Null where it is not needed.
  StoredRows stored = {};
  int64_t count = 0;
  Panels by_columns = {}, by_rows = {};
};

class Attender {
 public:
  // With null for `scratch`, it only counts the floats that it needs. `facts` has three rows for
  // each head: each query's largest score, 1 / its sum, and its mean of g.
  Attender(const Sweep& sweep, float* scratch, float* facts)
      : sweep_(sweep), call_(sweep.call), kernels_(sweep.kernels), facts_(facts) {
    const auto take = [&](bool needed, int64_t floats) {
      const int64_t start = std::exchange(floats_, floats_ + (needed ? PitchFor(floats) : 0));
      return needed && scratch != nullptr ? scratch + start : nullptr;
    };
    const int64_t block = std::min(kBlockLines, sweep.lines);
    const auto rows = [&](bool needed, int64_t count, int64_t columns) {
      return Buffer{take(needed, count * PitchFor(columns)), PitchFor(columns)};
    };
    const auto side = [&](int64_t width, bool scored, bool mixed) {
      const int64_t panel = kernels_.panel_columns;
      return Side{width, take(scored, RoundUp(sweep.packs ? sweep.terms : 1, panel) * (width + 1)),
                  take(mixed && sweep.packs, RoundUp(width, panel) * (sweep.terms + 1))};
    };
    const bool masked = call_.mask.data != nullptr;
    const int64_t room = sweep.terms + kernels_.lanes;
    first_ = side(call_.width, true, call_.gradient);
    second_ = side(call_.value_width, call_.gradient, !call_.gradient || sweep.over_keys);
    own_ = rows(true, block, sweep.widest);
    totals_ = rows(true, block, sweep.widest);
    chains_ = rows(true, 2 * block, sweep.widest);
    s_ = rows(true, block, room);
    g_ = rows(call_.gradient, block, room);
    bias_ = rows(masked && !call_.mask.boolean, block, room);
    picks_ = rows(masked, block, 2 * room);
    dk_ = rows(sweep.over_keys, sweep.task_lines, call_.width);
    dv_ = rows(sweep.over_keys, sweep.task_lines, call_.value_width);
  }

  int64_t floats() const { return floats_; }

  void Do(int64_t task) {
    const int64_t cuts = CeilDivide(sweep_.lines, sweep_.task_lines);
    sequence_ = task / cuts / call_.kv_heads;
    kv_head_ = task / cuts % call_.kv_heads;
    // Under a causal mask, this puts a head's longest task first.
    const int64_t first =
        (sweep_.over_keys ? task % cuts : cuts - 1 - task % cuts) * sweep_.task_lines;
    const Span lines{first, std::min(sweep_.task_lines, sweep_.lines - first)};
    const Sight sight(call_, sequence_, sweep_.over_keys);
    sweep_.over_keys ? DoKeys(sight, lines) : DoQueries(sight, lines);
  }

 private:
  // A line's head, and its query or key.
  struct Place {
    int64_t head, row;
  };

  static float* RowOf(Buffer buffer, int64_t row) { return buffer.data + row * buffer.pitch; }

  StoredRows At(const Attention::Input& input, Place place) const {
    const int64_t offset = input.strides.At(sequence_, place.head, place.row);
    return {static_cast<const char*>(input.data) + offset * SizeOf(call_.input_type),
            input.strides.row, call_.input_type};
  }

  static StoredRows From(StoredRows rows, int64_t row) {
    rows.data = static_cast<const char*>(rows.data) + row * rows.pitch * SizeOf(rows.type);
    return rows;
  }

  float* FactsOf(Place query) const {
    return facts_ + 3 * (sequence_ * call_.heads + query.head) * call_.queries + query.row;
  }

  void Write(const float* totals, int64_t width, float factor, const Attention::Output& output,
             Place place) const {
    const int64_t offset = output.strides.At(sequence_, place.head, place.row);
    kernels_.finish({totals, 0}, 1, width,
                    {static_cast<char*>(output.data) + offset * SizeOf(call_.output_type), 0, 1,
                     call_.output_type, factor, 0, nullptr, false});
  }

  void Prepare(Side& side, const Attention::Input& input, int64_t head, Span terms) {
    const int64_t panel = kernels_.panel_columns;
    origin_ = terms.first;
    side.count = terms.count;
    side.by_columns = side.by_rows = {};
    if (terms.count == 0) return;
    side.stored = At(input, {head, terms.first});
    if (side.transposed != nullptr && (sweep_.packs || terms.count < kernels_.lanes)) {
      side.by_columns = {side.transposed, panel, (side.width + 1) * panel};
      for (int64_t term = 0; term < terms.count; term += panel) {
        kernels_.transpose(From(side.stored, term), std::min(panel, terms.count - term), side.width,
                           {side.transposed + term * (side.width + 1), panel});
      }
    }
    if (side.copy != nullptr) {
      side.by_rows = {side.copy, panel, (terms.count + 1) * panel};
      kernels_.copy(side.stored, terms.count, side.width, {side.copy, panel},
                    side.by_rows.panel_stride);
    } else if (side.stored.type == Type::kF32 && side.width % kernels_.lanes == 0) {
      side.by_rows = {static_cast<const float*>(side.stored.data), side.stored.pitch, panel};
    }
  }

  void Look(const Sight& sight, int64_t line, Place place) {
    terms_[line] = sight.Look(
        kernels_, place.head, place.row, origin_,
        reinterpret_cast<int64_t*>(picks_.data != nullptr ? RowOf(picks_, line) : nullptr),
        sight.adds_bias() ? RowOf(bias_, line) : nullptr);
  }

  // From the first term that any of these lines sees to the last, with the holes.
  Span Extent(int64_t top, int64_t lines) const {
    int64_t first = INT64_MAX;
    int64_t end = 0;
    for (const Terms* terms = terms_ + top; terms < terms_ + top + lines; ++terms) {
      if (terms->count == 0) continue;
      first = std::min(first, terms->first);
      end = std::max(end, terms->picks != nullptr ? terms->picks[terms->count - 1] + 1
                                                  : terms->first + terms->count);
    }
    return end > 0 ? Span{first, end - first} : Span{0, 0};
  }

  // The products of the lines' rows of `input` with each term in their extent.
  void Score(const Attention::Input& input, const Side& side, Buffer to) const {
    const int64_t panel = kernels_.panel_columns;
    const auto [first, count] = Extent(0, lines_);
    if (count == 0) return;
    for (int64_t line = 0; line < lines_; ++line)
      kernels_.copy(At(input, places_[line]), 1, side.width, {RowOf(own_, line), 0}, panel);
    if (side.by_columns.data == nullptr) {
      const auto stream = [&](int64_t term, int64_t terms) {
        kernels_.stream_columns(
            {lines_, terms, side.width, {own_.data, own_.pitch}, {to.data + term, to.pitch}, false},
            From(side.stored, term), chains_);
      };
      const int64_t lanes = kernels_.lanes;
      stream(first, count / lanes * lanes);
      if (count % lanes != 0) stream(std::max<int64_t>(0, first + count - lanes), lanes);
      return;
    }
    for (int64_t block = first / panel * panel; block < first + count;
         block += sweep_.block_terms) {
      for (int64_t top = 0; top < lines_; top += kernels_.tile_rows) {
        const int64_t rows = std::min(kernels_.tile_rows, lines_ - top);
        const Span extent = Extent(top, rows);
        const int64_t term = std::max(block, extent.first / panel * panel);
        const int64_t end = std::min(block + sweep_.block_terms, extent.first + extent.count);
        if (term >= end) continue;
        Panels panels = side.by_columns;
        panels.data += term / panel * panels.panel_stride;
        kernels_.multiply({rows,
                           end - term,
                           side.width,
                           {RowOf(own_, top), own_.pitch},
                           {RowOf(to, top) + term, to.pitch},
                           false},
                          panels, {}, {});
      }
    }
  }

  // A line's extent of scores, with the mask's bias.
  Scores ScoresOf(const Sight& sight, int64_t line) const {
    const auto [first, count] = Extent(line, 1);
    Scores row{RowOf(s_, line) + first, call_.gradient ? RowOf(g_, line) + first : nullptr, count,
               call_.scale};
    if (sight.adds_bias()) {
      kernels_.add_bias(row, RowOf(bias_, line) + first);
      row.scale = 1;
    }
    return row;
  }

  void CloseHoles(int64_t line, Scores& row) const {
    const Terms& terms = terms_[line];
    row.count = terms.count;
    for (float* values : {row.s, row.g}) {
      if (terms.picks == nullptr || values == nullptr) continue;
      for (int64_t t = 0; t < terms.count; ++t) values[t] = values[terms.picks[t] - terms.first];
    }
  }

  void Mix(Buffer factors, const Side& side, const float* divisors = nullptr) const {
    kernels_.mix({lines_,
                  side.width,
                  terms_,
                  {factors.data, factors.pitch},
                  side.stored,
                  side.by_rows,
                  sweep_.block_terms,
                  divisors,
                  totals_,
                  chains_.data});
  }

  void DoQueries(const Sight& sight, Span lines) {
    const int64_t group = sweep_.group;
    const int64_t end = lines.first + lines.count;
    const Span keys =
        sight.Reach({lines.first / group, (end - 1) / group + 1 - lines.first / group});
    Prepare(first_, call_.k, kv_head_, keys);
    Prepare(second_, call_.v, kv_head_, keys);
    for (int64_t top = lines.first; top < end; top += kBlockLines) {
      lines_ = std::min(kBlockLines, end - top);
      for (int64_t line = 0; line < lines_; ++line) {
        places_[line] = {kv_head_ * group + (top + line) % group, (top + line) / group};
        Look(sight, line, places_[line]);
      }
      Score(call_.q, first_, s_);
      if (call_.gradient) Score(call_.dy, second_, g_);
      float sums[kBlockLines];
      for (int64_t line = 0; line < lines_; ++line) {
        Scores row = ScoresOf(sight, line);
        CloseHoles(line, row);
        const Weighing weighing = row.count > 0 ? kernels_.weigh_keys(row) : Weighing{0, 1, 0};
        sums[line] = weighing.sum;
        if (!call_.gradient) continue;
        float* facts = FactsOf(places_[line]);
        facts[0] = weighing.largest;
        facts[call_.queries] = 1 / weighing.sum;
        facts[2 * call_.queries] = weighing.mean_g;
      }
      call_.gradient ? Mix(g_, first_) : Mix(s_, second_, sums);
      for (int64_t line = 0; line < lines_; ++line) {
        call_.gradient
            ? Write(RowOf(totals_, line), call_.width, call_.scale, call_.dq, places_[line])
            : Write(RowOf(totals_, line), call_.value_width, 1, call_.y, places_[line]);
      }
    }
  }

  void DoKeys(const Sight& sight, Span keys) {
    for (const Buffer sums : {dk_, dv_}) std::fill_n(sums.data, keys.count * sums.pitch, 0.0F);
    for (int64_t head = kv_head_ * sweep_.group; head < (kv_head_ + 1) * sweep_.group; ++head) {
      Prepare(first_, call_.q, head, sight.Reach(keys));
      Prepare(second_, call_.dy, head, sight.Reach(keys));
      for (int64_t top = 0; top < keys.count; top += kBlockLines) {
        lines_ = std::min(kBlockLines, keys.count - top);
        for (int64_t line = 0; line < lines_; ++line) {
          places_[line] = {kv_head_, keys.first + top + line};
          Look(sight, line, {head, places_[line].row});
        }
        Score(call_.k, first_, s_);
        Score(call_.v, second_, g_);
        for (int64_t line = 0; line < lines_; ++line) {
          if (terms_[line].count == 0) continue;
          Scores row = ScoresOf(sight, line);
          kernels_.weigh_queries(row,
                                 {FactsOf({head, origin_ + terms_[line].first}), call_.queries});
          CloseHoles(line, row);
        }
        const auto add = [&](Buffer factors, const Side& side, Buffer sums) {
          Mix(factors, side);
          kernels_.add({RowOf(sums, top), sums.pitch}, {totals_.data, totals_.pitch}, lines_,
                       side.width, {RowOf(sums, top), sums.pitch});
        };
        add(g_, first_, dk_);
        add(s_, second_, dv_);
      }
    }
    for (int64_t key = 0; key < keys.count; ++key) {
      Write(RowOf(dk_, key), call_.width, call_.scale, call_.dk, {kv_head_, keys.first + key});
      Write(RowOf(dv_, key), call_.value_width, 1, call_.dv, {kv_head_, keys.first + key});
    }
  }

  const Sweep& sweep_;
  const Attention& call_;
  const Kernels& kernels_;
  float* facts_;
  int64_t floats_ = 0;
  Side first_, second_;  // k and v, or q and dy.
  Buffer own_, totals_, chains_, s_, g_, bias_, picks_, dk_, dv_;
  // Of the task, and of its present block of lines. Terms are numbered from the origin.
  int64_t sequence_ = 0, kv_head_ = 0, origin_ = 0, lines_ = 0;
  Place places_[kBlockLines];
  Terms terms_[kBlockLines];
};

int64_t FloatsOfEach(const Sweep& sweep) { return Attender(sweep, nullptr, nullptr).floats(); }

void Run(const Sweep& sweep, float* scratch, float* facts) {
  const int64_t each = FloatsOfEach(sweep);
  ShareTasks(sweep.threads, sweep.tasks, [&](int thread, int64_t task) {
    Attender(sweep, scratch + thread * each, facts).Do(task);
  });
}

void CheckLengths(const char* name, const int64_t* lengths, int64_t batch, int64_t most) {
  for (int64_t i = 0; lengths != nullptr && i < batch; ++i) {
    if (const int64_t length = IntegerAt<int64_t>(lengths, i); length < 0 || length > most)
      arguments::RefuseValue((name + ("[" + std::to_string(i) + "]")).c_str(), length, 0);
  }
}

}  // namespace

void AttendOn(const Attention& call, const Machine& machine) {
  CheckLengths("key_lengths", call.key_lengths, call.batch, call.keys);
  CheckLengths("query_lengths", call.query_lengths, call.batch, call.queries);
  const Sweep queries(call, machine, false);
  if (!call.gradient)
    return Run(queries, Scratch(queries.threads * FloatsOfEach(queries)), nullptr);
  const Sweep keys(call, machine, true);
  const int64_t floats =
      std::max(queries.threads * FloatsOfEach(queries), keys.threads * FloatsOfEach(keys));
  float* scratch = Scratch(floats + 3 * call.batch * call.heads * call.queries);
  Run(queries, scratch, scratch + floats);
  Run(keys, scratch, scratch + floats);
}

}  // namespace drift::portable
