#pragma once

#include <cstdint>

namespace drift {

class Operation;

// y[index[i], :] += x[i, :] for each of the n rows of x, where y starts at zero. It is also an
// embedding's gradient, index_add, and index_put with accumulation.
//
// x is (n, width) and y is (into, width), both row-major. index is (n), of DType::kI32, and each
// lies in [0, into). A variant writes all of y, so clearing it is part of what is timed.
struct Scatter {
  enum Input { kX, kIndex };
  // How generated indices are drawn.
  enum class Indices { kUniform, kZipf, kEqual };

  int64_t n = 1;
  int64_t width = 1;
  int64_t into = 1;
  Indices indices = Indices::kUniform;

  bool operator==(const Scatter&) const = default;
};

const Operation& OperationFor(const Scatter& scatter);

}  // namespace drift
