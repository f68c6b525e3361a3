#include "kernels/portable/cpu/worker.h"

#include <algorithm>

namespace drift::portable {
namespace {

Lookahead AreaOf(const Matrix& matrix, const Part& part) {
  if (part.lines.count <= 0 || part.terms.count <= 0) return {};
  const int64_t size = SizeOf(matrix.type);
  const bool lines = matrix.stores_lines;
  return {static_cast<const char*>(matrix.From(part).data), matrix.pitch * size,
          (lines ? part.terms : part.lines).count * size, (lines ? part.lines : part.terms).count};
}

Target TargetOf(const Product& product, const Job& job) {
  Target target = product.output;
  const int64_t size = SizeOf(target.type);
  const int64_t offset = job.item * product.output_item_stride +
                         job.rows.first * target.row_stride +
                         job.columns.first * target.column_stride;
  target.data = static_cast<char*>(target.data) + offset * size;
  if (target.bias != nullptr)
    target.bias = static_cast<const char*>(target.bias) +
                  (target.bias_follows_rows ? job.rows : job.columns).first * size;
  return target;
}

// Nothing, unless the output's rows are contiguous.
Lookahead AreaOf(const Product& product, const Job& job) {
  const Target target = TargetOf(product, job);
  if (target.column_stride != 1) return {};
  const int64_t size = SizeOf(target.type);
  return {static_cast<const char*>(target.data), target.row_stride * size, job.columns.count * size,
          job.rows.count};
}

// One of `shares` runs of its rows.
Lookahead ShareOf(Lookahead area, int64_t share, int64_t shares) {
  if (area.rows == 0) return {};
  const int64_t each = CeilDivide(area.rows, shares);
  if (share * each >= area.rows) return {};
  area.data += share * each * area.pitch_bytes;
  area.rows = std::min(each, area.rows - share * each);
  return area;
}

}  // namespace

Worker::Layout::Layout(const Product& product, const Schedule& schedule, const Kernels& kernels)
    : a_pitch(PitchFor(schedule.block_terms + kernels.lanes)),
      b_pitch(schedule.streams_b ? kernels.lanes
                                 : std::min(kernels.panel_columns, schedule.block_columns)),
      sums_pitch(PitchFor(schedule.job_columns)),
      reuses_sums(!schedule.streams_b &&
                  schedule.block_terms >= std::min(product.terms, kSegment)) {
  const int64_t b_columns = schedule.streams_b ? b_pitch : RoundUp(schedule.block_columns, b_pitch);
  const int64_t job_floats = schedule.job_rows * sums_pitch;
  b = schedule.packs_a ? schedule.job_rows * a_pitch : 0;
  chains = b + (schedule.packs_b ? PitchFor(b_columns * (schedule.block_terms + 1)) : 0);
  sums = chains + (schedule.streams_b ? job_floats : 0);
  totals = sums + (reuses_sums ? kernels.tile_rows * sums_pitch : job_floats);
  end = totals + (product.terms > kSegment ? job_floats : 0);
}

int64_t Worker::ScratchFloats(const Product& product, const Schedule& schedule,
                              const Kernels& kernels) {
  return Layout(product, schedule, kernels).end;
}

Worker::Worker(const Product& product, const Schedule& schedule, const Kernels& kernels,
               float* scratch)
    : product_(product),
      schedule_(schedule),
      kernels_(kernels),
      layout_(product, schedule, kernels),
      scratch_(scratch) {}

Rows Worker::RowsOfA(const Part& part) const {
  if (schedule_.packs_a) {
    product_.a.PackRows(kernels_, part, {scratch_, layout_.a_pitch});
    return {scratch_, layout_.a_pitch};
  }
  const StoredRows from = product_.a.From(part);
  return {static_cast<const float*>(from.data), from.pitch};
}

Panels Worker::PanelsOfB(const Part& part) const {
  if (schedule_.packs_b) {
    const Buffer to{scratch_ + layout_.b, layout_.b_pitch};
    // The spare row keeps the panels out of each other's cache sets.
    const int64_t panel_stride = (part.terms.count + 1) * to.pitch;
    product_.b.PackPanels(kernels_, part, to, panel_stride);
    return {to.data, to.pitch, panel_stride};
  }
  const StoredRows from = product_.b.From(part);
  return {static_cast<const float*>(from.data), from.pitch, kernels_.panel_columns};
}

void Worker::Stream(Block block, const Part& part) const {
  const Matrix& b = product_.b;
  const int64_t ragged = block.columns % kernels_.lanes;
  block.columns -= ragged;
  (b.stores_lines ? kernels_.stream_columns : kernels_.stream_terms)(
      block, b.From(part), {scratch_ + layout_.chains, layout_.sums_pitch});
  if (ragged == 0) return;

  const Panels panel = PanelsOfB({part.item, Next(part.lines, block.columns, ragged), part.terms});
  block.sums.data += block.columns;
  block.columns = ragged;
  kernels_.multiply(block, panel, {}, {});
}

template <typename Done>
void Worker::Sum(const Job& job, int64_t segment, Buffer sums, bool reuses_sums,
                 const Done& done) const {
  const Span all_terms{0, product_.terms};
  const Span segment_terms = Next(all_terms, segment * kSegment, kSegment);
  // Strips of nearly equal height, since a low one cannot keep the multipliers busy.
  const int64_t strips = CeilDivide(job.rows.count, kernels_.tile_rows);
  const int64_t lower = job.rows.count / strips;
  const int64_t higher_strips = job.rows.count % strips;
  for (int64_t term = 0; term < segment_terms.count; term += schedule_.block_terms) {
    const Span terms = Next(segment_terms, term, schedule_.block_terms);
    const bool last = term + terms.count == segment_terms.count;
    const bool writes = terms.first + terms.count == product_.terms;
    const Rows a = RowsOfA({job.item, job.rows, terms});
    for (int64_t column = 0; column < job.columns.count; column += schedule_.block_columns) {
      const Part part{job.item, Next(job.columns, column, schedule_.block_columns), terms};
      Block block{job.rows.count,
                  part.lines.count,
                  terms.count,
                  a,
                  {sums.data + column, sums.pitch},
                  term > 0,
                  false,
                  schedule_.sums_in_output};
      if (schedule_.streams_b) {
        Stream(block, part);
        if (last) done(0, column, block);
        continue;
      }

      const Panels b = PanelsOfB(part);
      const int64_t next_column = column + part.lines.count;
      const Part next =
          next_column < job.columns.count
              ? Part{job.item, Next(job.columns, next_column, schedule_.block_columns), terms}
              : Part{job.item, Next(job.columns, 0, schedule_.block_columns),
                     Next(all_terms, terms.first + terms.count, schedule_.block_terms)};
      const Lookahead next_b = job.rows.count < kManyRows ? AreaOf(product_.b, next) : Lookahead{};
      if (job.rows.count < kManyRows && !reuses_sums && (!last || schedule_.sums_in_output)) {
        const bool begins_output = schedule_.sums_in_output && term == 0;
        kernels_.multiply(
            block, b,
            begins_output ? AreaOf(product_, {job.item, job.rows, part.lines}) : Lookahead{},
            next_b);
        continue;
      }
      for (int64_t strip = 0, row = 0; strip < strips; ++strip, row += block.rows) {
        block.rows = lower + (strip < higher_strips ? 1 : 0);
        block.a.data = a.data + row * a.pitch;
        block.sums.data = sums.data + (reuses_sums ? 0 : row * sums.pitch + column);
        kernels_.multiply(
            block, b,
            writes ? AreaOf(product_, {job.item, Next(job.rows, row, block.rows), part.lines})
                   : Lookahead{},
            ShareOf(next_b, strip, strips));
        if (last) done(row, column, block);
      }
    }
  }
}

void Worker::SumSegment(const Job& job, int64_t segment, Buffer sums) const {
  Sum(job, segment, sums, false, [](int64_t, int64_t, const Block&) {});
}

// A segment's sum starts from +0 and so is never -0. The first one can stand for +0 plus itself.
void Worker::Complete(const Job& job) const {
  const int64_t pitch = layout_.sums_pitch;
  const int64_t segments = CeilDivide(product_.terms, kSegment);
  if (segments == 0) {
    std::fill_n(scratch_ + layout_.sums, pitch, 0.0F);
    return Finish(job, {scratch_ + layout_.sums, 0});
  }
  if (schedule_.sums_in_output) {
    const Target target = TargetOf(product_, job);
    return SumSegment(job, 0, {static_cast<float*>(target.data), target.row_stride});
  }
  for (int64_t segment = 0; segment < segments; ++segment) {
    if (segment == 0 && segments > 1) {
      SumSegment(job, 0, {scratch_ + layout_.totals, pitch});
      continue;
    }
    Sum(job, segment, {scratch_ + layout_.sums, pitch}, layout_.reuses_sums,
        [&](int64_t row, int64_t column, const Block& block) {
          Rows result{block.sums.data, pitch};
          if (segment > 0) {
            float* totals = scratch_ + layout_.totals + row * pitch + column;
            kernels_.add({totals, pitch}, result, block.rows, block.columns, {totals, pitch});
            result.data = totals;
          }
          if (segment + 1 < segments) return;
          Finish(
              {job.item, Next(job.rows, row, block.rows), Next(job.columns, column, block.columns)},
              result);
        });
  }
}

void Worker::Finish(const Job& job, Rows totals) const {
  kernels_.finish(totals, job.rows.count, job.columns.count, TargetOf(product_, job));
}

}  // namespace drift::portable
