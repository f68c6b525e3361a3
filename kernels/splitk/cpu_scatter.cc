#include "kernels/splitk/cpu_scatter.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "reference/numbers/convert.h"
#include "reference/numbers/divide_up.h"
#include "reference/numbers/minifloat.h"
#include "reference/ops/scatter/segments.h"

namespace drift {
namespace {

constexpr int64_t kStrip = 256;  // Columns at a time.
constexpr int64_t kRowsPerTurn = 64;

// The two ways to keep a sum. Each has a Term, which x is decoded to, and a Sum.
template <typename Real>
struct Wide {
  using Term = Real;
  using Sum = Real;
  static Sum Add(Sum sum, Term term) { return sum + term; }
};

template <typename Codec>
struct InOutput {
  using Term = float;
  using Sum = typename Codec::Storage;
  static Sum Add(Sum sum, Term term) { return Codec::Encode(double{Codec::Decode(sum)} + term); }
};

bool ScattersAtomically(const Variant& variant) {
  return Get<std::string>(variant.settings, "method") == "atomic";
}

template <typename Keep>
class ScatterRunner : public Runner {
 public:
  ScatterRunner(const Problem& problem, const Variant& variant, int threads)
      : problem_(problem),
        scatter_(std::get<Scatter>(problem.op)),
        atomic_(ScattersAtomically(variant)),
        threads_(threads),
        apart_(atomic_ && !InPlace() ? scatter_.into * scatter_.width : 0) {}

  void Run(const Operands& operands) override {
    const std::span index(reinterpret_cast<const int32_t*>(operands.inputs[Scatter::kIndex]),
                          scatter_.n);
    (this->*(atomic_ ? &ScatterRunner::Atomic : &ScatterRunner::Sorted))(
        operands.inputs[Scatter::kX], index, operands.outputs[0]);
  }

 private:
  using Term = typename Keep::Term;
  using Sum = typename Keep::Sum;

  bool InPlace() const { return sizeof(Sum) == SizeOf(problem_.out_dtype); }

  std::span<Term> Load(const std::byte* x, int64_t row, int64_t left,
                       std::array<Term, kStrip>& buffer) const {
    const std::span<Term> terms(buffer.data(), std::min(kStrip, scatter_.width - left));
    Decode(problem_.dtype, x + (row * scatter_.width + left) * SizeOf(problem_.dtype), 1, terms);
    return terms;
  }

  void Store(std::span<const Sum> sums, std::byte* y) const {
    if constexpr (std::is_floating_point_v<Sum>) {
      Encode(sums, problem_.out_dtype, y, 1);
    } else {
      std::ranges::copy(std::as_bytes(sums), y);
    }
  }

  // No update is lost, but the rows of x arrive in whichever order the threads reach them.
  void Atomic(const std::byte* x, std::span<const int32_t> index, std::byte* y) {
    const std::span<Sum> sums(InPlace() ? reinterpret_cast<Sum*>(y) : apart_.data(),
                              scatter_.into * scatter_.width);
    std::ranges::fill(sums, Sum{0});
#pragma omp parallel for num_threads(threads_) schedule(dynamic, kRowsPerTurn)
    for (int64_t row = 0; row < scatter_.n; ++row) {
      std::array<Term, kStrip> buffer;
      for (int64_t left = 0; left < scatter_.width; left += kStrip) {
        Sum* target = &sums[index[row] * scatter_.width + left];
        for (const Term term : Load(x, row, left, buffer)) {
          const std::atomic_ref sum(*target++);
          Sum seen = sum.load(std::memory_order_relaxed);
          while (
              !sum.compare_exchange_weak(seen, Keep::Add(seen, term), std::memory_order_relaxed)) {
          }
        }
      }
    }
    if (!InPlace()) Store(sums, y);
  }

  // One thread adds all of an output's terms, in the order of their rows.
  void Sorted(const std::byte* x, std::span<const int32_t> index, std::byte* y) {
    const Segments segments(index, scatter_.into);
    const int64_t strips = DivideUp(scatter_.width, kStrip);
#pragma omp parallel for num_threads(threads_) schedule(dynamic, 8)
    for (int64_t job = 0; job < scatter_.into * strips; ++job) {
      const int64_t left = job % strips * kStrip;
      std::array<Term, kStrip> buffer;
      std::array<Sum, kStrip> sums{};
      for (const int64_t row : segments.Of(job / strips)) {
        const std::span<const Term> terms = Load(x, row, left, buffer);
        for (size_t i = 0; i < terms.size(); ++i) sums[i] = Keep::Add(sums[i], terms[i]);
      }
      Store(std::span(sums).first(std::min(kStrip, scatter_.width - left)),
            y + (job / strips * scatter_.width + left) * SizeOf(problem_.out_dtype));
    }
  }

  Problem problem_;
  Scatter scatter_;
  bool atomic_;
  int threads_;
  std::vector<Sum> apart_;  // The sums, if the output is too narrow for them.
};

}  // namespace

int64_t ScatterWorkspace(const Problem& problem, const Variant& variant) {
  const Scatter& scatter = std::get<Scatter>(problem.op);
  if (!ScattersAtomically(variant)) return 4 * (scatter.n + scatter.into + 2);
  const bool in_place = variant.arithmetic.accumulator == FormatOf(problem.out_dtype);
  return in_place ? 0 : 4 * scatter.into * scatter.width;
}

std::unique_ptr<Runner> MakeScatterRunner(const Problem& problem, const Variant& variant,
                                          int threads) {
  const auto make = [&]<typename Keep>(Keep) -> std::unique_ptr<Runner> {
    return std::make_unique<ScatterRunner<Keep>>(problem, variant, threads);
  };
  const Format& accumulator = variant.arithmetic.accumulator;
  if (accumulator == kF16) return make(InOutput<Float16>());
  if (accumulator == kBf16) return make(InOutput<BFloat16>());
  return accumulator == kF64 ? make(Wide<double>()) : make(Wide<float>());
}

}  // namespace drift
