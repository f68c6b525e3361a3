#include "kernels/portable/cpu/sight.h"

#include <cstring>
#include <utility>

#include "kernels/portable/arguments.h"

namespace drift::portable {
namespace {

// `first` and `end` need only enclose the terms that are seen. `whole` tells if all between two
// are.
template <typename Sees, typename Whole>
Terms Narrow(int64_t first, int64_t end, int64_t* picks, const Sees& sees, const Whole& whole) {
  while (first < end && !sees(first)) ++first;
  while (first < end && !sees(end - 1)) --end;
  if (first == end || whole(first, end)) return {first, end - first, nullptr};
  int64_t count = 0;
  for (int64_t term = first; term < end; ++term) {
    picks[count] = term;
    count += sees(term) ? 1 : 0;
  }
  return {first, count, picks};
}

template <typename Sees>
Terms Narrow(int64_t first, int64_t end, int64_t* picks, const Sees& sees) {
  return Narrow(first, end, picks, sees, [&](int64_t from, int64_t to) {
    int hidden = 0;  // Without a way out, the loop is vectorised.
    for (int64_t term = from; term < to; ++term) hidden |= sees(term) ? 0 : 1;
    return hidden == 0;
  });
}

}  // namespace

Sight::Sight(const Attention& call, int64_t sequence, bool lines_are_keys)
    : call_(call),
      sequence_(sequence),
      lines_(call.query_lengths != nullptr ? IntegerAt<int64_t>(call.query_lengths, sequence)
                                           : call.queries),
      terms_(call.key_lengths != nullptr ? IntegerAt<int64_t>(call.key_lengths, sequence)
                                         : call.keys),
      line_stride_(call.mask.strides.row),
      term_stride_(call.mask.key_stride) {
  const int64_t offset = terms_ - lines_ + call.shift;
  const int64_t distance = call.window > 0 ? call.window - 1 : 8 * arguments::kMostElements;
  lowest_ = offset - distance;
  highest_ = offset + (call.causal ? 0 : distance);
  if (!lines_are_keys) return;
  std::swap(lines_, terms_);
  std::swap(line_stride_, term_stride_);
  lowest_ = -std::exchange(highest_, -lowest_);
}

Span Sight::Reach(Span lines) const {
  const int64_t last = std::min(lines.first + lines.count, lines_) - 1;
  const int64_t first = std::max<int64_t>(0, lines.first + lowest_);
  const int64_t end = std::min(terms_, last + highest_ + 1);
  return lines.first <= last && first < end ? Span{first, end - first} : Span{0, 0};
}

Terms Sight::Look(const Kernels& kernels, int64_t head, int64_t line, int64_t origin,
                  int64_t* picks, float* bias) const {
  const Span reach = Reach({line, 1});
  if (reach.count == 0) return {};
  int64_t first = reach.first - origin;
  int64_t end = first + reach.count;
  const Attention::Mask& mask = call_.mask;
  if (mask.data == nullptr) return {first, reach.count, nullptr};
  const int64_t size = mask.boolean ? 1 : SizeOf(mask.type);
  const int64_t step = term_stride_ * size;
  const char* row = static_cast<const char*>(mask.data) +
                    (mask.strides.At(sequence_, head, 0) + line * line_stride_) * size +
                    origin * step;
  if (mask.boolean) {
    const auto sees = [&](int64_t term) { return row[term * step] != 0; };
    if (step != 1) return Narrow(first, end, picks, sees);
    while (end - first >= 8 && IntegerAt<int64_t>(row + first, 0) == 0) first += 8;
    while (end - first >= 8 && IntegerAt<int64_t>(row + end, -1) == 0) end -= 8;
    return Narrow(first, end, picks, sees, [&](int64_t from, int64_t to) {
      return std::memchr(row + from, 0, to - from) == nullptr;
    });
  }
  const StoredRows stored{row + first * step, term_stride_, mask.type};
  if (term_stride_ == 1) {
    kernels.copy(stored, 1, reach.count, {bias + first, 0}, kernels.panel_columns);
  } else {
    kernels.transpose(stored, reach.count, 1, {bias + first, 0});
  }
  const float lowest = mask.type == Type::kF32   ? -0x1.fffffep127F
                       : mask.type == Type::kF16 ? -65504
                                                 : -0x1.fep127F;
  return Narrow(first, end, picks, [&](int64_t term) { return !(bias[term] <= lowest); });
}

}  // namespace drift::portable
