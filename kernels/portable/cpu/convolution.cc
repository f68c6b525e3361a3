// Each pass is a product for each group, whose lanes are channels. A is a padded copy of a block of
// the signal, in which tables say where each pixel and each tap lies.
//
//                                lines    terms                columns
//   forward and data gradient    pixels   (channel, tap)       the result's channels
//   weight gradient              taps     pixels               y's channels
//
// A depthwise layer is one product whose columns are the groups, each with an A of its own.

#include <bit>
#include <numeric>
#include <span>

#include "kernels/portable/arguments.h"
#include "kernels/portable/cpu/share.h"
#include "kernels/portable/cpu/signal.h"

namespace drift::portable {
namespace {

using Pass = Convolution::Pass;

template <typename Bits>
bool AllFinite(const void* data, int64_t count, Bits exponent) {
  Bits found = 0;
  for (int64_t i = 0; i < count; ++i)
    found |= (static_cast<Bits>(IntegerAt<Bits>(data, i)) & exponent) == exponent ? 1 : 0;
  return found == 0;
}

// Whether a few channels each sum many terms, of which neighbouring pixels take neighbouring ones.
bool LeavesLanesEmpty(const Convolution& conv, const Kernels& kernels) {
  const bool forward = conv.pass == Pass::kForward;
  const int64_t terms =
      (forward ? conv.c : conv.k) / conv.groups * conv.height.filter * conv.width.filter;
  return 2 * ((forward ? conv.k : conv.c) / conv.groups) <= kernels.lanes && terms >= kChain &&
         (!forward || conv.height.stride * conv.width.stride == 1);
}

struct Plan {
  Plan(const Convolution& conv, const Machine& machine)
      : conv(conv),
        kernels(*machine.kernels),
        of_weights(conv.pass == Pass::kWeightGradient),
        depthwise(conv.groups > 1 && conv.groups == conv.c && conv.groups == conv.k),
        along_pixels(!depthwise && !of_weights && LeavesLanesEmpty(conv, kernels)),
        // With one tap, a pixel would otherwise take each term from another cache line.
        signal(conv, depthwise || (!along_pixels &&
                                   (conv.channels_last ||
                                    (!of_weights && conv.height.filter * conv.width.filter == 1)))),
        result(conv, conv.pass == Pass::kDataGradient),
        area(conv.height.filter * conv.width.filter),
        channels((conv.pass == Pass::kDataGradient ? conv.k : conv.c) / conv.groups) {
    const int64_t pixels = conv.n * result.area;
    shape.items = depthwise ? 1 : conv.groups;
    shape.columns = result.channels / shape.items;
    shape.rows = of_weights ? channels * area : pixels;
    shape.terms = of_weights ? pixels : channels * area;
    const bool has_gaps =
        conv.pass == Pass::kDataGradient && conv.height.stride * conv.width.stride > 1;
    const int64_t weights = conv.k * conv.c / conv.groups * area;
    keeps_gaps =
        has_gaps && !(conv.input_type == Type::kF32
                          ? AllFinite<uint32_t>(conv.second, weights, 0x7f800000)
                          : AllFinite<uint16_t>(conv.second, weights,
                                                conv.input_type == Type::kF16 ? 0x7c00 : 0x7f80));
    sums_in_output = conv.channels_last && !of_weights && conv.output_type == Type::kF32 &&
                     shape.columns % kernels.lanes == 0 && shape.terms <= kSegment;
    ChooseSchedule(machine, has_gaps);
    LayOut();
  }

  // A block of B and the signal that it meets share the level 2 cache.
  void ChooseSchedule(const Machine& machine, bool has_gaps) {
    const int64_t panel = kernels.panel_columns;
    const auto fitting = static_cast<int64_t>(
        std::bit_floor<uint64_t>(machine.block_floats / (of_weights ? 256 : 128)));
    schedule.block_terms =
        std::min(shape.terms, along_pixels ? kSegment : std::clamp(fitting, kChain, kSegment));
    const int64_t panels = depthwise ? 1 : machine.block_floats / 2 / schedule.block_terms / panel;
    schedule.block_columns = std::max<int64_t>(1, panels) * panel;
    const int64_t widest =
        depthwise
            ? panel
            : std::max(machine.job_side, machine.job_side * machine.job_side / shape.rows) / 2;
    // A few terms make little work for each sum, so the sums had better stay in that cache too.
    const int64_t width = std::min(widest, RoundUp(shape.columns, 16));
    const int64_t few = std::max(machine.job_side / 8, machine.block_floats / 4 / width);
    int64_t tallest = shape.terms < 2 * kChain && !of_weights ? std::min(few, machine.job_side)
                                                              : machine.job_side;
    if (has_gaps) tallest *= 2;
    if (along_pixels) tallest *= 2;
    CutIntoJobs(shape, machine, {tallest, widest, depthwise ? 0 : 2}, schedule);
  }

  void LayOut() {
    const int64_t pixels = of_weights ? schedule.block_terms : schedule.job_rows;
    const Span all{0, conv.n * result.area};
    int64_t positions = 0;
    for (int64_t done = 0; done < all.count; done += pixels)
      positions = std::max(positions, signal.RangeOf(Next(all, done, pixels)).count);
    const int64_t touched =
        std::min(channels, (of_weights ? schedule.job_rows : schedule.block_terms) / area + 2);
    const int64_t copied = depthwise                          ? kernels.panel_columns
                           : of_weights && conv.channels_last ? channels
                                                              : touched;
    zeros = signal.StepsFor(copied, positions).floats;
    b_pitch = std::min(kernels.panel_columns, RoundUp(shape.columns, kernels.lanes));
    panel_stride = ((of_weights ? schedule.block_terms : touched * area) + 1) * b_pitch;
    sums_pitch = PitchFor(schedule.job_columns);
    b = keeps_gaps ? 2 * zeros : zeros;
    turned = b + PitchFor(CeilDivide(schedule.block_columns, kernels.panel_columns) * panel_stride);
    sums = turned + (along_pixels ? shape.columns * PitchFor(positions) : 0);
    tables = sums + (shape.terms > kSegment ? 2 : 1) * schedule.job_rows * sums_pitch;
    end = tables + PitchFor(4 * (schedule.job_rows + schedule.block_terms) +
                            2 * (signal.phases() + 2 + area));
  }

  const Convolution& conv;
  const Kernels& kernels;
  bool of_weights, depthwise;
  bool along_pixels;  // The signal is B, and the filter is A.
  Signal signal;
  Images result;  // Or dy, for the weight gradient.
  int64_t area;
  int64_t channels;  // Of the signal, in a group.
  // A term between the strides is a product with 0, which matters only if a weight is not finite.
  bool keeps_gaps;
  bool sums_in_output;
  Shape shape;
  Schedule schedule;
  int64_t b_pitch, panel_stride, sums_pitch;
  int64_t zeros, b, turned, sums, tables,
      end;  // Where the parts of a thread's scratch memory begin.
};

class Convolver {
 public:
  Convolver(const Plan& plan, float* scratch)
      : plan_(plan),
        conv_(plan.conv),
        kernels_(plan.kernels),
        scratch_(scratch),
        lines_(reinterpret_cast<Offsets*>(scratch + plan.tables)),
        terms_(lines_ + plan.schedule.job_rows),
        starts_(reinterpret_cast<int64_t*>(terms_ + plan.schedule.block_terms)) {}

  void Complete(const Job& job) const {
    const int64_t pitch = plan_.sums_pitch;
    if (plan_.sums_in_output) {
      const int64_t at =
          plan_.result.At(job.item * plan_.shape.columns + job.columns.first, job.rows.first);
      return SumSegment(job, 0, {reinterpret_cast<float*>(OutputAt(at)), plan_.result.pixel_step});
    }
    const Buffer totals{scratch_ + plan_.sums, pitch};
    SumSegment(job, 0, totals);
    for (int64_t segment = 1; segment * kSegment < plan_.shape.terms; ++segment) {
      const Buffer sums{totals.data + plan_.schedule.job_rows * pitch, pitch};
      SumSegment(job, segment, sums);
      kernels_.add({totals.data, pitch}, {sums.data, pitch}, job.rows.count, job.columns.count,
                   totals);
    }
    Finish(job, {totals.data, pitch});
  }

  void SumSegment(const Job& job, int64_t segment, Buffer sums) const {
    const Span all = Next({0, plan_.shape.terms}, segment * kSegment, kSegment);
    for (int64_t done = 0; done < all.count; done += plan_.schedule.block_terms) {
      const Span terms = Next(all, done, plan_.schedule.block_terms);
      plan_.of_weights ? SumPixels(job, terms, sums, done > 0)
                       : SumTaps(job, terms, sums, done > 0);
    }
  }

  void Finish(const Job& job, Rows totals) const {
    const int64_t column = job.item * plan_.shape.columns + job.columns.first;
    const auto write = [&](int64_t done, int64_t rows, int64_t at, int64_t row_stride,
                           int64_t column_stride) {
      kernels_.finish(
          {totals.data + done * totals.pitch, totals.pitch}, rows, job.columns.count,
          {OutputAt(at), row_stride, column_stride, conv_.output_type, 1, 0, nullptr, false});
    };
    const int64_t taps = plan_.shape.rows;
    if (plan_.of_weights) return write(0, job.rows.count, column * taps + job.rows.first, 1, taps);
    const Images& result = plan_.result;
    for (int64_t done = 0, run = 0; done < job.rows.count; done += run) {
      run = result.RunOf(Next(job.rows, done, INT64_MAX));
      write(done, run, result.At(column, job.rows.first + done), result.pixel_step,
            result.channel_step);
    }
  }

 private:
  char* OutputAt(int64_t element) const {
    return static_cast<char*>(conv_.output) + element * SizeOf(conv_.output_type);
  }

  Matrix Second(int64_t element, int64_t pitch, bool stores_lines) const {
    return {static_cast<const char*>(conv_.second) + element * SizeOf(conv_.input_type),
            conv_.input_type, 0, pitch, stores_lines};
  }

  // The channels that some (channel, tap) pairs belong to.
  Span ChannelsOf(Span pairs) const {
    const int64_t first = pairs.first / plan_.area;
    return {first, (pairs.first + pairs.count - 1) / plan_.area + 1 - first};
  }

  Signal::Steps CopySignal(const Job& job, Span channels, Span positions) const {
    channels.first += job.item * plan_.channels;
    if (plan_.depthwise) channels = job.columns;
    plan_.signal.Copy(kernels_, channels, positions, scratch_);
    return plan_.signal.StepsFor(channels.count, positions.count);
  }

  // Gives B a row for each tap of these channels.
  void PackFilter(int64_t group, Span channels, Span columns) const {
    const int64_t area = plan_.area;
    const int64_t pitch = plan_.b_pitch;
    const int64_t group_c = conv_.c / conv_.groups;
    const int64_t start = group * conv_.k / conv_.groups * group_c * area;
    const auto pack = [&](const Matrix& from, Span terms, int64_t row, int64_t row_step) {
      from.PackPanels(kernels_, {0, columns, terms},
                      {scratch_ + plan_.b + row * pitch, row_step * pitch}, plan_.panel_stride);
    };
    const Span terms{channels.first * area, channels.count * area};
    if (conv_.pass == Pass::kForward || plan_.depthwise) {
      if (!conv_.channels_last || group_c == 1)
        return pack(Second(start, group_c * area, true), terms, 0, 1);
      for (int64_t tap = 0; tap < area; ++tap)
        pack(Second(start + tap * group_c, group_c * area, true), channels, tap, area);
    } else {
      if (conv_.channels_last || area == 1) return pack(Second(start, group_c, false), terms, 0, 1);
      for (int64_t k = 0; k < channels.count; ++k)
        pack(Second(start + (channels.first + k) * group_c * area, area, true), {0, area}, k * area,
             1);
    }
  }

  // Of the job's first image.
  Lookahead OutputOf(const Job& job, Span columns) const {
    const Images& result = plan_.result;
    const int64_t size = SizeOf(conv_.output_type);
    const char* data =
        OutputAt(result.At(job.item * plan_.shape.columns + columns.first, job.rows.first));
    if (conv_.channels_last)
      return {data, result.pixel_step * size, columns.count * size, job.rows.count};
    return {data, result.channel_step * size, result.RunOf(job.rows) * size, columns.count};
  }

  // Lists the terms that pixels of one phase meet. Each stays in the chain that its number gives
  // it.
  int64_t ListTaps(int64_t phase, Span terms, Signal::Steps steps, int64_t* chain_ends) const {
    const int64_t area = plan_.area;
    const Signal::Reach* taps = plan_.signal.taps().data();
    int64_t* met = starts_ + plan_.signal.phases() + 2;
    int64_t* met_end = met;
    for (int64_t tap = 0; tap < area; ++tap) {
      if (taps[tap].phase == phase || plan_.keeps_gaps) *met_end++ = tap;
    }
    const int64_t skipped = terms.first % area;
    int64_t count = 0;
    int64_t chains = 0;
    for (int64_t channel = 0, chain = -1; channel * area < skipped + terms.count; ++channel) {
      for (const int64_t tap : std::span(met, met_end)) {
        const int64_t row = channel * area + tap;
        if (row < skipped || row >= skipped + terms.count) continue;
        const int64_t at = taps[tap].phase == phase
                               ? channel * steps.channel + taps[tap].position * steps.position
                               : plan_.zeros;
        if (count > 0 && (row - skipped) / kChain != chain) chain_ends[chains++] = count;
        chain = (row - skipped) / kChain;
        terms_[count++] = plan_.along_pixels ? Offsets{row * plan_.b_pitch, at}
                                             : Offsets{at, row * plan_.b_pitch};
      }
    }
    chain_ends[chains++] = count;
    return chains;
  }

  // Sums a whole segment at every position from the first pixel's to the last's, and picks theirs.
  void SumAlongPixels(std::span<const Offsets> pixels, std::span<const int64_t> chain_ends,
                      float* sums) const {
    const auto [lowest, highest] = std::ranges::minmax(pixels, {}, &Offsets::a);
    const int64_t positions = highest.a - lowest.a + 1;
    const int64_t columns = plan_.shape.columns;
    const Buffer turned{scratch_ + plan_.turned, PitchFor(positions)};
    Offsets lines[16];
    for (int64_t i = 0; i < columns; ++i) lines[i] = {i, i * turned.pitch};
    kernels_.gather({B().data,
                     {scratch_ + lowest.a, 0, kernels_.panel_columns},
                     lines,
                     columns,
                     terms_,
                     chain_ends.data(),
                     std::ssize(chain_ends),
                     positions,
                     turned.data,
                     false,
                     false,
                     false},
                    {});
    for (const Offsets pixel : pixels) {
      for (int64_t i = 0; i < columns; ++i)
        sums[pixel.other + i] = turned.data[i * turned.pitch + pixel.a - lowest.a];
    }
  }

  void SumTaps(const Job& job, Span terms, Buffer sums, bool resumes) const {
    const Signal& signal = plan_.signal;
    const Span channels = ChannelsOf(terms);
    const Span positions = signal.RangeOf(job.rows);
    const Signal::Steps steps = CopySignal(job, channels, positions);
    if (plan_.keeps_gaps) std::fill_n(scratch_ + plan_.zeros, plan_.zeros, 0.0F);

    // The lines of phase p are those from starts_[p] up to starts_[p + 1].
    const auto line = [&](int64_t i, Signal::Reach pixel) {
      return Offsets{(pixel.position - positions.first) * steps.position, i * sums.pitch};
    };
    const int64_t phases =
        conv_.pass == Pass::kDataGradient && conv_.height.stride * conv_.width.stride > 1
            ? signal.phases()
            : 1;
    std::fill_n(starts_, phases + 2, 0);
    if (phases == 1) {
      signal.ForEach(job.rows, [&](int64_t i, Signal::Reach pixel) { lines_[i] = line(i, pixel); });
      starts_[1] = job.rows.count;
    } else {
      signal.ForEach(job.rows, [&](int64_t, Signal::Reach pixel) { ++starts_[pixel.phase + 2]; });
      std::partial_sum(starts_, starts_ + phases + 2, starts_);
      signal.ForEach(job.rows, [&](int64_t i, Signal::Reach pixel) {
        lines_[starts_[pixel.phase + 1]++] = line(i, pixel);
      });
    }

    for (int64_t done = 0; done < job.columns.count; done += plan_.schedule.block_columns) {
      const Span columns = Next(job.columns, done, plan_.schedule.block_columns);
      PackFilter(job.item, channels, columns);
      const bool writes = terms.first + terms.count == plan_.shape.terms;
      for (int64_t phase = 0; phase < phases; ++phase) {
        const int64_t count = starts_[phase + 1] - starts_[phase];
        if (count == 0) continue;
        int64_t chain_ends[kSegment / kChain];
        const int64_t chains = ListTaps(phase, terms, steps, chain_ends);
        if (plan_.along_pixels) {
          SumAlongPixels({lines_ + starts_[phase], static_cast<size_t>(count)},
                         {chain_ends, static_cast<size_t>(chains)}, sums.data);
          continue;
        }
        kernels_.gather(
            {scratch_, B(), lines_ + starts_[phase], count, terms_, chain_ends, chains,
             columns.count, sums.data + done, resumes, plan_.sums_in_output, plan_.depthwise},
            writes && phases == 1 ? OutputOf(job, columns) : Lookahead{});
      }
    }
  }

  // The lines are in the order in which dw stores them.
  void SumPixels(const Job& job, Span pixels, Buffer sums, bool resumes) const {
    const Signal& signal = plan_.signal;
    const Span channels = conv_.channels_last ? Span{0, plan_.channels} : ChannelsOf(job.rows);
    const Span positions = signal.RangeOf(pixels);
    const Signal::Steps steps = CopySignal(job, channels, positions);
    const int64_t inner_count = conv_.channels_last ? plan_.channels : plan_.area;
    for (int64_t i = 0, outer = job.rows.first / inner_count, inner = job.rows.first % inner_count;
         i < job.rows.count; ++i) {
      const int64_t channel = (conv_.channels_last ? inner : outer) - channels.first;
      const int64_t position = signal.taps()[conv_.channels_last ? outer : inner].position;
      lines_[i] = {channel * steps.channel + position * steps.position, i * sums.pitch};
      if (++inner == inner_count) inner = 0, ++outer;
    }
    signal.ForEach(pixels, [&](int64_t i, Signal::Reach pixel) {
      terms_[i] = {(pixel.position - positions.first) * steps.position, i * plan_.b_pitch};
    });
    int64_t chain_ends[kSegment / kChain];
    const int64_t chains = CeilDivide(pixels.count, kChain);
    for (int64_t i = 0; i < chains; ++i) chain_ends[i] = std::min(pixels.count, (i + 1) * kChain);

    const Images& y = plan_.result;
    for (int64_t done = 0; done < job.columns.count; done += plan_.schedule.block_columns) {
      const Span columns = Next(job.columns, done, plan_.schedule.block_columns);
      for (int64_t i = 0, run = 0; i < pixels.count; i += run) {
        run = y.RunOf(Next(pixels, i, INT64_MAX));
        Second(y.At(job.item * plan_.shape.columns, pixels.first + i),
               conv_.channels_last ? y.pixel_step : y.channel_step, !conv_.channels_last)
            .PackPanels(kernels_, {0, columns, {0, run}},
                        {scratch_ + plan_.b + i * plan_.b_pitch, plan_.b_pitch},
                        plan_.panel_stride);
      }
      kernels_.gather(
          {scratch_, B(), lines_, job.rows.count, terms_, chain_ends, chains, columns.count,
           sums.data + done, resumes, plan_.sums_in_output, plan_.depthwise},
          {});
    }
  }

  Panels B() const { return {scratch_ + plan_.b, plan_.b_pitch, plan_.panel_stride}; }

  const Plan& plan_;
  const Convolution& conv_;
  const Kernels& kernels_;
  float* scratch_;
  Offsets* lines_;
  Offsets* terms_;
  int64_t* starts_;
};

// Some passes of a 1x1 filter are products of the tensors as they lie.
bool MultiplyIfPointwise(const Convolution& conv, const Machine& machine) {
  for (const Convolution::Axis& axis : {conv.height, conv.width}) {
    if (axis.filter != 1 || axis.pad != 0 || axis.stride != 1) return false;
  }
  if (conv.groups != 1) return false;
  const int64_t area = conv.height.input * conv.width.input;
  const bool forward = conv.pass == Pass::kForward;
  const int64_t from = forward ? conv.c : conv.k;
  const int64_t to = forward ? conv.k : conv.c;
  Gemm gemm{.input_type = conv.input_type,
            .output_type = conv.output_type,
            .a = conv.second,
            .b = conv.first,
            .c = conv.output};
  if (conv.channels_last && conv.pass == Pass::kWeightGradient) {
    gemm.m = conv.k, gemm.n = conv.c, gemm.k = conv.n * area, gemm.trans_a = true;
  } else if (conv.channels_last) {
    gemm.m = conv.n * area, gemm.n = to, gemm.k = from, gemm.trans_b = forward;
    std::swap(gemm.a, gemm.b);
  } else if (conv.pass != Pass::kWeightGradient && area >= kChain) {
    gemm.m = to, gemm.n = area, gemm.k = from, gemm.trans_a = !forward;
    gemm.batch = conv.n, gemm.stride_b = from * area, gemm.stride_c = to * area;
  } else {
    return false;
  }
  MultiplyOn(Checked(gemm, Alignment::kAny), machine);
  return true;
}

}  // namespace

void ConvolveOn(const Convolution& conv, const Machine& machine) {
  if (MultiplyIfPointwise(conv, machine)) return;
  const Plan plan(conv, machine);
  Share(plan.shape, plan.schedule, machine, plan.end,
        [&](float* scratch) { return Convolver(plan, scratch); });
}

}  // namespace drift::portable
