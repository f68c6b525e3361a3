#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace drift {

struct Arithmetic;
struct Format;
struct Limit;

// A sum that slides a kernel over a signal, in each of several planes. This is what bounds the
// error of a Transform.
struct Correlation {
  struct Axis {
    int64_t filter, signal, kernel;
    int64_t span;  // Points enough that a circular correlation does not wrap around.
  };

  std::vector<Axis> axes;
  // The output has the filter's size. Otherwise the kernel has.
  bool filter_is_output;
  int64_t planes;
  double kernel_sum;  // The largest sum of the kernel's magnitudes that one output draws on.
};

// The sum behind each output, as far as an error limit needs to know it:
// alpha * (`products` products) + (`addends` further terms).
struct SumOfProducts {
  int64_t products = 1;
  int addends = 0;
  double alpha = 1;
  double beta = 0;          // The factor of the further terms, if any has one.
  double largest_left = 0;  // Largest magnitude of a left factor.
  double largest_right = 0;
  double largest_addends = 0;  // A bound on the further terms together.
  // If set, the left factors are its signal.
  std::optional<Correlation> correlation = std::nullopt;
};

// The right answer, for all outputs or for a sample of them.
struct Reference {
  // A larger output is sampled, to bound the memory.
  static constexpr double kMaxOutputs = 0x1p24;

  std::string method;
  // Says what the sample is. Empty, like `indices`, when every output is covered.
  std::string sample_description;
  std::vector<int64_t> indices;  // Logical, rising.

  std::vector<double> value;  // Infinite only where it is exact, and then with a scale of 0.
  // The true value is value + low. Empty when the method is plain fp64.
  std::vector<double> low;
  // The same operation on absolute values.
  std::vector<double> scale;

  // The reference's own error is at most this times `scale`.
  double relative_error = 0;
  // The values are so small that the reference itself loses bits, and cannot size an error.
  bool underflows = false;
  SumOfProducts sum;
  // For an operation whose limit needs more of the inputs than `sum` says. They must outlive it.
  std::function<Limit(const Reference&, const Arithmetic&, const Format& output)> limit_of =
      nullptr;

  // Sets `underflows` from `sum` and `scale`.
  void NoteUnderflow() {
    // Below this, the low half of a double-double is subnormal.
    constexpr double kSmallest = 0x1p-969;
    const bool products_vanish = sum.largest_left > 0 && sum.largest_right > 0 &&
                                 sum.largest_left * sum.largest_right < kSmallest;
    underflows = products_vanish || std::ranges::any_of(scale, [](double each) {
                   return each > 0 && each < kSmallest;
                 });
  }

  int64_t IndexOf(int64_t position) const { return indices.empty() ? position : indices[position]; }
};

}  // namespace drift
