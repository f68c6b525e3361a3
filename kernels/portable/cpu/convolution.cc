#include <numeric>
#include <span>
#include <utility>

#include "kernels/portable/arguments.h"
#include "kernels/portable/cpu/convolution_plan.h"
#include "kernels/portable/cpu/share.h"

namespace drift::portable {
namespace {

using Pass = Convolution::Pass;
using Lanes = ConvolutionPlan::Lanes;

// Does one thread's jobs.
class Convolver {
 public:
  Convolver(const ConvolutionPlan& plan, float* scratch)
      : plan_(plan),
        conv_(plan.conv),
        kernels_(plan.kernels),
        scratch_(scratch),
        lines_(reinterpret_cast<Offsets*>(scratch + plan.tables)),
        terms_(lines_ + plan.schedule.job_rows),
        starts_(reinterpret_cast<int64_t*>(terms_ + plan.schedule.block_terms)),
        met_(starts_ + plan.signal.phases() + 2),
        places_(reinterpret_cast<const float**>(met_ + plan.area)) {}

  void Complete(const Job& job) {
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

  void SumSegment(const Job& job, int64_t segment, Buffer sums) {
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

  // Makes a block of the signal ready as A, and returns its steps. Those of a depthwise layer lead
  // through places_. `gap` takes any line to zeros.
  struct Steps {
    int64_t channel, position, gap;
  };
  Steps PrepareSignal(const Job& job, Span channels, Span positions) const {
    const bool groups = plan_.lanes == Lanes::kGroups;
    channels =
        groups ? job.columns : Span{job.item * plan_.channels + channels.first, channels.count};
    const Signal::Steps steps = plan_.signal.StepsFor(channels.count, positions.count);
    float* zeros = scratch_ + plan_.zeros;
    std::fill(zeros, scratch_ + plan_.b, 0.0F);
    if (!plan_.in_place) plan_.signal.Copy(kernels_, channels, positions, scratch_);
    if (!groups) return {steps.channel, steps.position, plan_.zeros};
    if (plan_.in_place) {
      plan_.signal.Locate(channels.first, positions, zeros, places_);
    } else {
      for (int64_t i = 0; i < positions.count; ++i) places_[i] = scratch_ + i * steps.position;
    }
    if (plan_.keeps_gaps) std::fill_n(places_ + positions.count, positions.count, zeros);
    return {0, 1, positions.count};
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
    if (conv_.pass == Pass::kForward || plan_.lanes == Lanes::kGroups) {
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

  // Lists the terms that pixels of one phase meet, each in the chain that its number gives it.
  void ListTaps(int64_t phase, Span terms, Steps steps) {
    const int64_t area = plan_.area;
    const Signal::Reach* taps = plan_.signal.taps().data();
    int64_t* met_end = met_;
    for (int64_t tap = 0; tap < area; ++tap) {
      if (taps[tap].phase == phase || plan_.keeps_gaps) *met_end++ = tap;
    }
    const int64_t skipped = terms.first % area;
    const int64_t pitch = plan_.b_pitch;
    const bool trades = plan_.lanes == Lanes::kPixels;
    int64_t count = 0;
    chains_ = 0;
    for (int64_t channel = 0, chain = -1; channel * area < skipped + terms.count; ++channel) {
      for (const int64_t tap : std::span(met_, met_end)) {
        const int64_t row = channel * area + tap;
        if (row < skipped || row >= skipped + terms.count) continue;
        const int64_t at = taps[tap].phase == phase
                               ? channel * steps.channel + taps[tap].position * steps.position
                               : steps.gap;
        if (count > 0 && (row - skipped) / kChain != chain) chain_ends_[chains_++] = count;
        chain = (row - skipped) / kChain;
        terms_[count++] = trades ? Offsets{row * pitch, at} : Offsets{at, row * pitch};
      }
    }
    chain_ends_[chains_++] = count;
  }

  // The lines of phase p become those from starts_[p] up to starts_[p + 1].
  void ListPixels(Span pixels, int64_t origin, Steps steps, int64_t pitch) const {
    const Signal& signal = plan_.signal;
    const auto line = [=](int64_t i, Signal::Reach pixel) {
      return Offsets{(pixel.position - origin) * steps.position, i * pitch};
    };
    std::fill_n(starts_, signal.phases() + 2, 0);
    if (!plan_.has_gaps) {
      starts_[1] = pixels.count;
      return signal.ForEach(pixels,
                            [&](int64_t i, Signal::Reach pixel) { lines_[i] = line(i, pixel); });
    }
    signal.ForEach(pixels, [&](int64_t, Signal::Reach pixel) { ++starts_[pixel.phase + 2]; });
    std::partial_sum(starts_, starts_ + signal.phases() + 2, starts_);
    signal.ForEach(pixels, [&](int64_t i, Signal::Reach pixel) {
      lines_[starts_[pixel.phase + 1]++] = line(i, pixel);
    });
  }

  // Of the listed terms, with the signal as A and the packed B.
  Gathering ProductOf(std::span<const Offsets> lines, int64_t columns, float* sums,
                      bool resumes) const {
    return {.a = scratch_,
            .places = plan_.lanes == Lanes::kGroups ? places_ : nullptr,
            .b = scratch_ + plan_.b,
            .panel_stride = plan_.panel_stride,
            .lines = lines.data(),
            .line_count = std::ssize(lines),
            .terms = terms_,
            .chain_ends = chain_ends_,
            .chains = chains_,
            .columns = columns,
            .sums = sums,
            .resumes = resumes,
            .finishes = plan_.sums_in_output};
  }

  // Sums a whole segment at every position from the first pixel's to the last's, and picks theirs.
  void SumAlongPixels(std::span<const Offsets> pixels, float* sums) const {
    const auto [lowest, highest] = std::ranges::minmax(pixels, {}, &Offsets::a);
    const int64_t positions = highest.a - lowest.a + 1;
    const int64_t columns = plan_.shape.columns;
    const Buffer turned{scratch_ + plan_.turned, PitchFor(positions)};
    Offsets lines[8];  // Half a vector.
    for (int64_t i = 0; i < columns; ++i) lines[i] = {i, i * turned.pitch};
    Gathering product = ProductOf({lines, lines + columns}, positions, turned.data, false);
    product.a = std::exchange(product.b, product.a + lowest.a);
    product.panel_stride = kernels_.panel_columns;
    kernels_.gather(product, {});
    for (const Offsets pixel : pixels) {
      for (int64_t i = 0; i < columns; ++i)
        sums[pixel.other + i] = turned.data[i * turned.pitch + pixel.a - lowest.a];
    }
  }

  void SumTaps(const Job& job, Span terms, Buffer sums, bool resumes) {
    const Span channels = ChannelsOf(terms);
    const Span positions = plan_.signal.RangeOf(job.rows);
    const Steps steps = PrepareSignal(job, channels, positions);
    ListPixels(job.rows, positions.first, steps, sums.pitch);
    const bool fetches_output =
        terms.first + terms.count == plan_.shape.terms && !plan_.has_gaps && !plan_.in_place;
    for (int64_t done = 0; done < job.columns.count; done += plan_.schedule.block_columns) {
      const Span columns = Next(job.columns, done, plan_.schedule.block_columns);
      PackFilter(job.item, channels, columns);
      for (int64_t phase = 0; phase < plan_.signal.phases(); ++phase) {
        if (starts_[phase + 1] <= starts_[phase]) continue;
        const std::span pixels(lines_ + starts_[phase], lines_ + starts_[phase + 1]);
        ListTaps(phase, terms, steps);
        if (plan_.lanes == Lanes::kPixels) {
          SumAlongPixels(pixels, sums.data);
        } else {
          kernels_.gather(ProductOf(pixels, columns.count, sums.data + done, resumes),
                          fetches_output ? OutputOf(job, columns) : Lookahead{});
        }
      }
    }
  }

  // The lines are in the order in which dw stores them.
  void SumPixels(const Job& job, Span pixels, Buffer sums, bool resumes) {
    const Signal& signal = plan_.signal;
    const Images& y = plan_.result;
    const bool last = conv_.channels_last;
    const Span channels = last ? Span{0, plan_.channels} : ChannelsOf(job.rows);
    const Span positions = signal.RangeOf(pixels);
    const Steps steps = PrepareSignal(job, channels, positions);
    const int64_t inner_count = last ? plan_.channels : plan_.area;
    int64_t outer = job.rows.first / inner_count;
    for (int64_t i = 0, inner = job.rows.first % inner_count; i < job.rows.count; ++i) {
      const int64_t position = signal.taps()[last ? outer : inner].position;
      lines_[i] = {
          ((last ? inner : outer) - channels.first) * steps.channel + position * steps.position,
          i * sums.pitch};
      if (++inner == inner_count) inner = 0, ++outer;
    }
    const int64_t pitch = plan_.in_place ? y.pixel_step : plan_.b_pitch;
    signal.ForEach(pixels, [&](int64_t i, Signal::Reach pixel) {
      terms_[i] = {(pixel.position - positions.first) * steps.position, i * pitch};
    });
    for (chains_ = 0; chains_ * kChain < pixels.count; ++chains_)
      chain_ends_[chains_] = std::min(pixels.count, (chains_ + 1) * kChain);

    for (int64_t done = 0; done < job.columns.count; done += plan_.schedule.block_columns) {
      const Span columns = Next(job.columns, done, plan_.schedule.block_columns);
      Gathering product =
          ProductOf({lines_, lines_ + job.rows.count}, columns.count, sums.data + done, resumes);
      if (plan_.in_place) {
        product.b = static_cast<const float*>(conv_.second) + y.At(columns.first, pixels.first);
        product.panel_stride = kernels_.panel_columns;
      }
      for (int64_t i = 0, run = 0; !plan_.in_place && i < pixels.count; i += run) {
        run = y.RunOf(Next(pixels, i, INT64_MAX));
        const Matrix dy = Second(y.At(job.item * plan_.shape.columns, pixels.first + i),
                                 last ? y.pixel_step : y.channel_step, !last);
        dy.PackPanels(kernels_, {0, columns, {0, run}}, {scratch_ + plan_.b + i * pitch, pitch},
                      plan_.panel_stride);
      }
      kernels_.gather(product, {});
    }
  }

  const ConvolutionPlan& plan_;
  const Convolution& conv_;
  const Kernels& kernels_;
  float* scratch_;
  Offsets *lines_, *terms_;
  int64_t *starts_, *met_;
  const float** places_;
  int64_t chain_ends_[kSegment / kChain];
  int64_t chains_ = 0;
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
  const ConvolutionPlan plan(conv, machine);
  Share(plan.shape, plan.schedule, machine, plan.end,
        [&](float* scratch) { return Convolver(plan, scratch); });
}

}  // namespace drift::portable
