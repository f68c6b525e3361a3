#ifndef TESTS_STAND_IN_ARITHMETIC_DATAFLOW_H_
#define TESTS_STAND_IN_ARITHMETIC_DATAFLOW_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "tests/stand_in/arithmetic/rows.h"

// A graph of products, reductions and element-wise steps on 4-D tensors, computed in f32 one step
// at a time. It knows nothing of attention.
namespace stand_in {

using Index4 = std::array<std::int64_t, 4>;

struct Edge {
  enum class Home : std::uint8_t { kVirtual, kDevice, kHost };

  Index4 sizes{};
  Index4 strides{};
  Format format = Format::kF32;
  bool is_integer = false;  // int32 or Boolean. Its format is kF32, which has the same size.
  Home home = Home::kVirtual;
  std::int64_t alignment = 1;
  std::uintptr_t address = 0;  // On the device.
  float value = 0;             // From the host.

  std::int64_t Offset(const Index4& at) const {
    return at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
  }
  // From the first element to the last.
  std::int64_t Span() const {
    return Offset({sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1}) + 1;
  }
  float Read(std::uintptr_t element) const;
};

enum class Step : std::uint8_t {
  kMatmul,
  kReshape,  // The same memory under other strides.
  kSum,
  kMaximum,
  kIndex,
  kIdentity,
  kExp,
  kLog,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kLess,
  kGreater,
  kGreaterOrEqual,
  kAnd,
  kSelect,  // The first input where the third is true, and else the second.
};

// Where two tensors differ in a dimension, each entry of the shorter goes with a run of the longer.
// That covers broadcasting, reducing and grouped heads.
struct Node {
  Step step;
  std::vector<std::int64_t> inputs;
  std::int64_t axis = 0;
  // For a product, tensors with each batch entry's m, n and k. Beyond m and n a virtual result is
  // 0, and one in memory is left as it was.
  std::array<std::optional<std::int64_t>, 3> limits = {};
};

// Both maps are by the tensors' ids.
struct Dataflow {
  std::map<std::int64_t, Edge> edges;
  std::map<std::int64_t, Node> producers;
};

// Writes every tensor on the device that has a producer. Products are on tensor cores that take
// `recipe.lanes` terms at a time. A shuffle applies to those of them whose result is f32 in memory.
void ComputeDataflow(const Dataflow& flow, const RowRecipe& recipe);

}  // namespace stand_in

#endif  // TESTS_STAND_IN_ARITHMETIC_DATAFLOW_H_
