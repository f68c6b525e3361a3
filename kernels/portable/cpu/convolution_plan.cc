#include "kernels/portable/cpu/convolution_plan.h"

#include <bit>

namespace drift::portable {
namespace {

using Pass = Convolution::Pass;
using Lanes = ConvolutionPlan::Lanes;

template <typename Bits>
bool AllFinite(const void* data, int64_t count, Bits exponent) {
  Bits found = 0;
  for (int64_t i = 0; i < count; ++i)
    found |= (static_cast<Bits>(IntegerAt<Bits>(data, i)) & exponent) == exponent ? 1 : 0;
  return found == 0;
}

bool AllFinite(const void* data, int64_t count, Type type) {
  return type == Type::kF32
             ? AllFinite<uint32_t>(data, count, 0x7f800000)
             : AllFinite<uint16_t>(data, count, type == Type::kF16 ? 0x7c00 : 0x7f80);
}

Lanes LanesFor(const Convolution& conv, const Kernels& kernels) {
  if (conv.groups > 1 && conv.groups == conv.c && conv.groups == conv.k) return Lanes::kGroups;
  const bool forward = conv.pass == Pass::kForward;
  const int64_t columns = (forward ? conv.k : conv.c) / conv.groups;
  const int64_t terms =
      (forward ? conv.c : conv.k) / conv.groups * conv.height.filter * conv.width.filter;
  const bool neighbours =
      forward ? conv.height.stride * conv.width.stride == 1 : conv.pass == Pass::kDataGradient;
  return neighbours && 2 * columns <= kernels.lanes && terms >= kChain ? Lanes::kPixels
                                                                       : Lanes::kChannels;
}

bool CopiesChannelsLast(const Convolution& conv, Lanes lanes) {
  if (lanes != Lanes::kChannels) return lanes == Lanes::kGroups;
  // With one tap, a pixel would otherwise take each term from another cache line.
  return conv.channels_last ||
         (conv.pass != Pass::kWeightGradient && conv.height.filter * conv.width.filter == 1);
}

}  // namespace

ConvolutionPlan::ConvolutionPlan(const Convolution& conv, const Machine& machine)
    : conv(conv),
      kernels(*machine.kernels),
      of_weights(conv.pass == Pass::kWeightGradient),
      lanes(LanesFor(conv, kernels)),
      signal(conv, CopiesChannelsLast(conv, lanes)),
      result(conv, conv.pass == Pass::kDataGradient),
      area(conv.height.filter * conv.width.filter),
      channels((conv.pass == Pass::kDataGradient ? conv.k : conv.c) / conv.groups) {
  shape.items = lanes == Lanes::kGroups ? 1 : conv.groups;
  shape.columns = result.channels / shape.items;
  shape.rows = conv.n * result.area;
  shape.terms = channels * area;
  if (of_weights) std::swap(shape.rows, shape.terms);
  has_gaps = conv.pass == Pass::kDataGradient && conv.height.stride * conv.width.stride > 1;
  keeps_gaps =
      has_gaps && !AllFinite(conv.second, conv.k * conv.c / conv.groups * area, conv.input_type);
  const bool whole_vectors = conv.channels_last && shape.columns % kernels.lanes == 0;
  in_place = whole_vectors && lanes == Lanes::kGroups && conv.input_type == Type::kF32;
  sums_in_output =
      whole_vectors && !of_weights && conv.output_type == Type::kF32 && shape.terms <= kSegment;
  ChooseSchedule(machine);
  LayOut();
}

// A block of B and the signal that it meets share the level 2 cache.
void ConvolutionPlan::ChooseSchedule(const Machine& machine) {
  const int64_t panel = kernels.panel_columns;
  const int64_t side = machine.job_side;
  auto terms = static_cast<int64_t>(
      std::bit_floor<uint64_t>(machine.block_floats / (of_weights ? 256 : 128)));
  if (lanes == Lanes::kPixels) terms = kSegment;
  if (in_place) terms = kChain;
  schedule.block_terms = std::min(shape.terms, std::clamp(terms, kChain, kSegment));
  schedule.block_columns =
      std::max<int64_t>(1, machine.block_floats / 2 / schedule.block_terms / panel) * panel;

  JobLimits limits{side, std::max(side, side * side / shape.rows) / 2, 2};
  if (lanes == Lanes::kGroups)
    limits = {side, in_place ? schedule.block_columns : RoundUp(32, panel), 0};
  // A few terms make little work for each sum, so the sums had better stay in that cache too.
  if (shape.terms < 2 * kChain && !of_weights && !sums_in_output) {
    const int64_t width = std::min(limits.columns, RoundUp(shape.columns, 16));
    limits.rows = std::clamp(machine.block_floats / 2 / width, side / 8, side);
  }
  if (has_gaps) limits.rows *= 2;
  if (lanes == Lanes::kPixels) limits.rows *= 2;
  CutIntoJobs(shape, machine, limits, schedule);
  if (lanes == Lanes::kGroups) schedule.block_columns = schedule.job_columns;
}

void ConvolutionPlan::LayOut() {
  const int64_t pixels = of_weights ? schedule.block_terms : schedule.job_rows;
  const Span all{0, conv.n * result.area};
  for (int64_t done = 0; done < all.count; done += pixels)
    most_positions = std::max(most_positions, signal.RangeOf(Next(all, done, pixels)).count);
  const int64_t touched =
      std::min(channels, (of_weights ? schedule.job_rows : schedule.block_terms) / area + 2);
  const bool groups = lanes == Lanes::kGroups;
  const int64_t copied = groups                             ? schedule.job_columns
                         : of_weights && conv.channels_last ? channels
                                                            : touched;
  b_pitch = std::min(kernels.panel_columns, RoundUp(shape.columns, kernels.lanes));
  panel_stride = ((of_weights ? schedule.block_terms : touched * area) + 1) * b_pitch;
  sums_pitch = PitchFor(schedule.job_columns);

  zeros = in_place ? 0 : signal.StepsFor(copied, most_positions).floats;
  b = zeros + (groups ? sums_pitch : keeps_gaps ? zeros : 0);
  turned = b + PitchFor(CeilDivide(schedule.block_columns, kernels.panel_columns) * panel_stride);
  sums = turned + (lanes == Lanes::kPixels ? shape.columns * PitchFor(most_positions) : 0);
  const int64_t sum_buffers = sums_in_output ? 0 : shape.terms > kSegment ? 2 : 1;
  tables = sums + sum_buffers * schedule.job_rows * sums_pitch;
  const int64_t words = 2 * (schedule.job_rows + schedule.block_terms) + signal.phases() + 2 +
                        area + (groups ? 2 * most_positions : 0);
  end = tables + PitchFor(2 * words);
}

}  // namespace drift::portable
