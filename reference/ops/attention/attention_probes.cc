// A key spells its position in Gray code, with two columns for each bit, of which one holds a 1. A
// query is very negative in the columns that it does not want. So the keys that it asks for score
// exactly 0, whatever the scale and the rounding, and the others' exponentials vanish.
#include "reference/ops/attention/attention_probes.h"

#include <bit>
#include <numbers>
#include <numeric>

#include "reference/numbers/convert.h"

namespace drift {
namespace {

enum class Kind {
  // One dominant key. At an edge of the mask, the key beyond it would tie with it.
  kLast,
  kFirst,
  kAny,
  // These are exact only once they are rounded to 16 bits.
  kScale,  // A second key, with a weight of about e^-9, adds two units in the last place.
  kEqual,  // A power of two of equal scores.
  // One dominant key, whose values need many bits.
  kBits
};

constexpr double kSecondScore = 9;
// A gradient adds the dy of at most this many queries for each key, which is exact in bf16.
constexpr int kMostQueriesPerKey = 32;

uint64_t Gray(int64_t key) { return static_cast<uint64_t>(key ^ (key >> 1)); }

// With one dominant key, dq and dk are 0.
size_t OutputOf(const Attention& a) { return a.gradient ? size_t{Attention::kDv} : 0; }

class Prober {
 public:
  Prober(const Problem& problem, int precision)
      : problem_(problem),
        a_(std::get<Attention>(problem.op)),
        precision_(precision),
        bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(a_.keys - 1) | 1))),
        barrier_(std::exp2(
            std::ceil(std::log2((problem.dtype == DType::kF64 ? 1024 : 128) / a_.scale)))),
        second_(RoundTo(problem.dtype, kSecondScore / a_.scale)) {}

  bool IsPossible() const {
    return int64_t{2} * bits_ <= a_.width && barrier_ < FormatOf(problem_.dtype).max_finite &&
           second_ * std::min(1.0, a_.scale) >= FormatOf(problem_.dtype).MinNormal();
  }

  // The share of the positions that some query sees and that some probe asks for.
  double Coverage(const std::vector<Kind>& kinds) const {
    std::vector<int64_t> seen(a_.keys + 1);
    std::vector<int64_t> asked(a_.keys + 1);
    const auto mark = [](std::vector<int64_t>& steps, Attention::Range range) {
      ++steps[range.first];
      --steps[range.end];
    };
    for (int64_t row = 0; row < a_.batch * a_.heads * a_.queries; ++row) {
      mark(seen, SeenBy(row));
      for (const Kind kind : kinds) mark(asked, WishOf(kind, row).keys);
    }
    const auto count = [](std::vector<int64_t>& steps) {
      std::partial_sum(steps.begin(), steps.end(), steps.begin());
      return static_cast<double>(std::ssize(steps) - std::ranges::count(steps, 0));
    };
    return count(asked) / count(seen);
  }

  Probe Make(Kind kind) const {
    Probe probe{AllocateInputs(problem_), std::move(AllocateOutputs(problem_)[OutputOf(a_)])};
    FillRows(probe.inputs[Attention::kK], [&](int64_t row, std::span<double> values) {
      for (int bit = 0; bit < bits_; ++bit) values[ColumnOf(bit, Gray(row % a_.keys) >> bit)] = 1;
    });
    FillRows(probe.inputs[Attention::kQ], [&](int64_t row, std::span<double> values) {
      const Wish wish = WishOf(kind, row);
      for (int bit = 0; bit < bits_; ++bit) {
        values[ColumnOf(bit, ~Gray(wish.keys.first) >> bit)] = (wish.free_bits >> bit & 1) == 0
                                                                   ? -barrier_
                                                               : kind == Kind::kScale ? -second_
                                                                                      : 0;
      }
    });
    FillRows(probe.inputs[Attention::kV], [&](int64_t row, std::span<double> values) {
      for (int64_t column = 0; column < a_.width; ++column)
        values[column] = ValueOf(kind, row, column);
    });
    a_.gradient ? ExpectDv(kind, probe) : ExpectY(kind, probe);
    return probe;
  }

 private:
  struct Wish {
    Attention::Range keys;
    uint64_t free_bits = 0;  // In which a key may differ from the first of them.
  };

  Attention::Range SeenBy(int64_t row) const {
    return a_.KeysSeenBy(row / (a_.heads * a_.queries), row % a_.queries);
  }
  int64_t FirstKeyRowOf(int64_t row) const {
    return row / (a_.heads / a_.kv_heads * a_.queries) * a_.keys;
  }
  // They spread over the width from its end.
  int64_t ColumnOf(int bit, uint64_t code) const {
    return a_.width - 1 - (2 * bit + static_cast<int>(code & 1)) * a_.width / (int64_t{2} * bits_);
  }

  Wish WishOf(Kind kind, int64_t row) const {
    const Attention::Range seen = SeenBy(row);
    if (seen.size() == 0) return {};
    if (kind == Kind::kLast || kind == Kind::kFirst) {
      const int64_t key = kind == Kind::kLast ? seen.end - 1 : seen.first;
      const int64_t beyond = kind == Kind::kLast ? key + 1 : std::max<int64_t>(0, key - 1);
      return {{key, key + 1}, Gray(key) ^ Gray(beyond)};
    }
    const double turn = std::fmod(static_cast<double>(row) * std::numbers::phi, 1);
    const int64_t key = seen.first + static_cast<int64_t>(turn * static_cast<double>(seen.size()));
    // No column of v then holds more than 64 ones.
    const auto most = static_cast<uint64_t>(std::min<int64_t>(4096, 64 * a_.width));
    for (auto size = static_cast<int64_t>(kind == Kind::kEqual   ? std::bit_floor(most)
                                          : kind == Kind::kScale ? 2
                                                                 : 1);
         ; size /= 2) {
      const int64_t first = key - key % size;
      if (seen.Has(first) && seen.Has(first + size - 1))
        return {{first, first + size}, static_cast<uint64_t>(size - 1)};
    }
  }

  double LastPlaces() const { return 4 * FormatOf(problem_.out_dtype).UnitRoundoff(); }

  double ValueOf(Kind kind, int64_t key_row, int64_t column) const {
    const int64_t key = key_row % a_.keys;
    if (kind == Kind::kEqual) return key % a_.width == column ? 1 : 0;
    if (kind == Kind::kScale) {
      const double second = 1 + LastPlaces() * (1 + std::exp(second_ * a_.scale));
      return key % 2 == 0 ? 1 : RoundTo(problem_.dtype, second);
    }
    if (kind == Kind::kBits)
      return 1 + std::ldexp(1.0, -1 - static_cast<int>((key + column) % (precision_ - 1)));
    const Random random = Random(0).At(key_row).At(column);
    return static_cast<double>(random.Sign() * (1 + random.Below(15)));
  }

  void ExpectY(Kind kind, Probe& probe) const {
    FillRows(probe.expected, [&](int64_t row, std::span<double> values) {
      const Attention::Range keys = WishOf(kind, row).keys;
      for (int64_t column = 0; keys.size() > 0 && column < a_.width; ++column) {
        const auto ones_below = [&](int64_t key) {
          return (key + a_.width - 1 - column) / a_.width;
        };
        values[column] = keys.size() == 1 ? ValueOf(kind, FirstKeyRowOf(row) + keys.first, column)
                         : kind == Kind::kScale
                             ? 1 + LastPlaces()
                             : static_cast<double>(ones_below(keys.end) - ones_below(keys.first)) /
                                   static_cast<double>(keys.size());
      }
    });
  }

  void ExpectDv(Kind kind, Probe& probe) const {
    std::vector<double> dv(probe.expected.layout().Elements());
    std::vector<int> uses(probe.expected.layout().Rows());
    std::vector<double> dy(a_.width);
    // From the end, where a kernel has its remainders.
    for (int64_t row = a_.batch * a_.heads * a_.queries - 1; row >= 0; --row) {
      const Attention::Range keys = WishOf(kind, row).keys;
      const int64_t key_row = FirstKeyRowOf(row) + keys.first;
      const bool is_silent = keys.size() > 0 && ++uses[key_row] > kMostQueriesPerKey;
      for (int64_t column = 0; column < a_.width; ++column) {
        dy[column] = is_silent ? 0 : static_cast<double>(1 + Random(1).At(row).At(column).Below(4));
        if (keys.size() > 0) dv[key_row * a_.width + column] += dy[column];
      }
      probe.inputs[Attention::kDy].Write(row * a_.width, dy);
    }
    probe.expected.Write(0, dv);
  }

  // `set` gets each whole row, as zeros.
  template <typename Set>
  void FillRows(Tensor& tensor, const Set& set) const {
    tensor.Fill([&](int64_t row, int64_t first, std::span<double> values) {
      std::vector<double> whole(a_.width);
      set(row, whole);
      std::copy_n(whole.begin() + first, values.size(), values.begin());
    });
  }

  Problem problem_;
  Attention a_;
  int precision_;
  int bits_;
  double barrier_;  // Times the scale, its exponential vanishes.
  double second_;
};

ProbeSeries SeriesOf(const Problem& problem, int precision, const std::vector<Kind>& kinds) {
  const Prober prober(problem, precision);
  if (!prober.IsPossible()) return {problem};
  return {.problem = problem,
          .count = std::ssize(kinds),
          .coverage = prober.Coverage(kinds),
          .make = [=](int64_t index) { return prober.Make(kinds[index]); },
          .precision = precision,
          .output = OutputOf(std::get<Attention>(problem.op))};
}

}  // namespace

ProbeSeries AttentionExactProbes(const Problem& problem, int precision) {
  std::vector kinds{Kind::kLast, Kind::kFirst, Kind::kAny};
  if (SizeOf(problem.out_dtype) == 2 && !std::get<Attention>(problem.op).gradient) {
    kinds.push_back(Kind::kScale);
    if (precision >= kF32.precision) kinds.push_back(Kind::kEqual);
  }
  return SeriesOf(problem, precision, kinds);
}

ProbeSeries AttentionPrecisionProbes(const Problem& problem, int precision) {
  const auto& attention = std::get<Attention>(problem.op);
  if (attention.gradient || attention.width < precision - 1) return {problem};
  return SeriesOf(problem, precision, {Kind::kBits});
}

}  // namespace drift
