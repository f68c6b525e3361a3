#include "tests/stand_in/arithmetic/dataflow.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

namespace stand_in {
namespace {

template <typename Visit>
void ForEachIndex(const Index4& sizes, const Visit& visit) {
  Index4 at;
  for (at[0] = 0; at[0] < sizes[0]; ++at[0])
    for (at[1] = 0; at[1] < sizes[1]; ++at[1])
      for (at[2] = 0; at[2] < sizes[2]; ++at[2])
        for (at[3] = 0; at[3] < sizes[3]; ++at[3]) visit(at);
}

// Packed, whatever the strides of its tensor.
struct Values {
  explicit Values(const Index4& shape, float fill = 0)
      : sizes(shape), data(shape[0] * shape[1] * shape[2] * shape[3], fill) {}

  float& operator[](const Index4& at) {
    return data[((at[0] * sizes[1] + at[1]) * sizes[2] + at[2]) * sizes[3] + at[3]];
  }
  // The entry that goes with `at` in a tensor that is at least as large.
  float& For(Index4 at, const Index4& larger) {
    for (int axis = 0; axis < 4; ++axis) {
      if (sizes[axis] != larger[axis])
        at[axis] = sizes[axis] == 1 ? 0 : at[axis] / (larger[axis] / sizes[axis]);
    }
    return (*this)[at];
  }

  Index4 sizes;
  std::vector<float> data;
};

float Apply(Step step, float a, float b, float c) {
  switch (step) {
    // Through double, so that the C library's last bit almost never shows.
    case Step::kExp:
      return static_cast<float>(std::exp(static_cast<double>(a)));
    case Step::kLog:
      return static_cast<float>(std::log(static_cast<double>(a)));
    case Step::kAdd:
    case Step::kSum:
      return a + b;
    case Step::kMaximum:
      return std::max(a, b);
    case Step::kSubtract:
      return a - b;
    case Step::kMultiply:
      return a * b;
    case Step::kDivide:
      return a / b;
    case Step::kLess:
      return static_cast<float>(a < b);
    case Step::kGreater:
      return static_cast<float>(a > b);
    case Step::kGreaterOrEqual:
      return static_cast<float>(a >= b);
    case Step::kAnd:
      return static_cast<float>(a != 0 && b != 0);
    case Step::kSelect:
      return c != 0 ? a : b;
    default:
      return a;
  }
}

float Truncated(double value) {
  const auto nearest = static_cast<float>(value);
  return std::fabs(nearest) > std::fabs(value) ? std::nextafter(nearest, 0.0F) : nearest;
}

class Evaluator {
 public:
  Evaluator(const Dataflow& flow, const RowRecipe& recipe)
      : flow_(flow), recipe_(recipe), random_(recipe.shuffle_seed) {}

  void Write(std::int64_t id) {
    const Edge& edge = flow_.edges.at(id);
    const Node& node = flow_.producers.at(id);
    Values& values = Get(id);
    ForEachIndex(edge.sizes, [&](const Index4& at) {
      if (at[2] >= Limit(node, 0, at[0], INT64_MAX) || at[3] >= Limit(node, 1, at[0], INT64_MAX))
        return;
      Store(edge.format, values[at], reinterpret_cast<void*>(AddressOf(edge, at)));
    });
  }

 private:
  static std::uintptr_t AddressOf(const Edge& edge, const Index4& at) {
    return edge.address + edge.Offset(at) * SizeOf(edge.format);
  }

  Values& Get(std::int64_t id) {
    if (const auto found = known_.find(id); found != known_.end()) return found->second;
    const Edge& edge = flow_.edges.at(id);
    Values values(edge.sizes, edge.value);
    if (const auto producer = flow_.producers.find(id); producer != flow_.producers.end()) {
      Compute(producer->second, edge, values);
      if (edge.format != Format::kF32) Round(edge.format, values);
    } else if (edge.home == Edge::Home::kDevice) {
      ForEachIndex(edge.sizes,
                   [&](const Index4& at) { values[at] = edge.Read(AddressOf(edge, at)); });
    }
    return known_.emplace(id, std::move(values)).first->second;
  }

  static void Round(Format format, Values& values) {
    for (float& value : values.data) value = static_cast<float>(RoundTo(format, value));
  }

  std::int64_t Limit(const Node& node, int which, std::int64_t entry, std::int64_t size) {
    const std::optional<std::int64_t>& limit = node.limits[which];
    return limit ? std::min(size, static_cast<std::int64_t>(Get(*limit).data[entry])) : size;
  }

  void Compute(const Node& node, const Edge& edge, Values& result) {
    if (node.step == Step::kMatmul) return Multiply(node, edge, result);
    if (node.step == Step::kIndex) {
      return ForEachIndex(
          edge.sizes, [&](const Index4& at) { result[at] = static_cast<float>(at[node.axis]); });
    }
    Values& a = Get(node.inputs.front());
    if (node.step == Step::kReshape) {
      const Edge& source = flow_.edges.at(node.inputs.front());
      std::vector<float> memory(std::max(source.Span(), edge.Span()), NAN);
      ForEachIndex(a.sizes, [&](const Index4& at) { memory[source.Offset(at)] = a[at]; });
      ForEachIndex(edge.sizes, [&](const Index4& at) { result[at] = memory[edge.Offset(at)]; });
    } else if (node.step == Step::kSum || node.step == Step::kMaximum) {
      std::ranges::fill(result.data, 0.0F);
      if (node.step == Step::kMaximum) std::ranges::fill(result.data, -INFINITY);
      ForEachIndex(a.sizes, [&](const Index4& at) {
        float& total = result.For(at, a.sizes);
        total = Apply(node.step, total, a[at], 0);
      });
    } else {
      Values& b = Get(node.inputs[node.inputs.size() / 2]);
      Values& c = Get(node.inputs.back());
      ForEachIndex(edge.sizes, [&](const Index4& at) {
        result[at] =
            Apply(node.step, a.For(at, edge.sizes), b.For(at, edge.sizes), c.For(at, edge.sizes));
      });
    }
  }

  void Multiply(const Node& node, const Edge& edge, Values& result) {
    // As in FlashAttention, a quotient's numerator goes into the product, which is then divided.
    const auto producer = flow_.producers.find(node.inputs[0]);
    const bool quotient =
        producer != flow_.producers.end() && producer->second.step == Step::kDivide;
    Values a = Get(quotient ? producer->second.inputs[0] : node.inputs[0]);
    Values& b = Get(node.inputs[1]);
    const Edge& right = flow_.edges.at(node.inputs[1]);
    // A reshaped operand is virtual, and has the type of its source.
    const auto reshape = flow_.producers.find(node.inputs[1]);
    Round((reshape == flow_.producers.end() ? right : flow_.edges.at(reshape->second.inputs[0]))
              .format,
          a);
    const bool atomic = recipe_.shuffle_seed != 0 && edge.home == Edge::Home::kDevice &&
                        edge.format == Format::kF32;
    std::vector<double> blocks;
    ForEachIndex(edge.sizes, [&](const Index4& at) {
      if (at[2] >= Limit(node, 0, at[0], INT64_MAX) || at[3] >= Limit(node, 1, at[0], INT64_MAX))
        return;
      const std::int64_t depth = Limit(node, 2, at[0], a.sizes[3]) - recipe_.drops_last_term;
      const float* row = &a[{at[0], at[1], at[2], 0}];
      const float* column = &b[{at[0], at[1] / (edge.sizes[1] / b.sizes[1]), 0, at[3]}];
      blocks.assign((depth + recipe_.lanes - 1) / recipe_.lanes, 0);
      for (std::int64_t k = 0; k < depth; ++k)
        blocks[k / recipe_.lanes] += static_cast<double>(row[k]) * column[k * b.sizes[3]];
      if (atomic) std::ranges::shuffle(blocks, random_);
      float sum = 0;
      for (const double block : blocks)
        sum = atomic ? sum + Truncated(block) : Truncated(sum + block);
      result[at] = quotient ? sum / Get(producer->second.inputs[1]).For(at, edge.sizes) : sum;
    });
  }

  const Dataflow& flow_;
  RowRecipe recipe_;
  std::mt19937_64 random_;
  std::map<std::int64_t, Values> known_;
};

}  // namespace

float Edge::Read(std::uintptr_t element) const {
  const auto* pointer = reinterpret_cast<const void*>(element);
  if (!is_integer) return static_cast<float>(Load(format, pointer));
  std::int32_t integer = 0;
  std::memcpy(&integer, pointer, sizeof(integer));
  return static_cast<float>(integer);
}

void ComputeDataflow(const Dataflow& flow, const RowRecipe& recipe) {
  Evaluator evaluator(flow, recipe);
  for (const auto& [id, node] : flow.producers) {
    if (flow.edges.at(id).home == Edge::Home::kDevice) evaluator.Write(id);
  }
}

}  // namespace stand_in
