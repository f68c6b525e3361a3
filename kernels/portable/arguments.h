#pragma once

#include <drift/portable.h>

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

// The checks of the library's arguments, for every device. Each throws std::invalid_argument.
namespace drift::portable {

// Where a tensor may start: a GPU cannot read an element at just any byte.
enum class Alignment { kElement, kAny };

namespace arguments {

// Keeps every byte offset, and every sum of a few, far inside int64_t.
inline constexpr int64_t kMostElements = int64_t{1} << 56;
// One segment, so that a score is a sum of chains.
inline constexpr int64_t kWidestHead = 2048;

[[noreturn]] inline void Refuse(const std::string& cause) {
  throw std::invalid_argument("drift::portable: " + cause);
}

[[noreturn]] inline void RefuseValue(const char* name, int64_t value, int64_t least) {
  Refuse(
      std::string(name) + " is " + std::to_string(value) +
      (value < least ? ", but must be at least " + std::to_string(least) : ", which is too large"));
}

inline void AtLeast(const char* name, int64_t value, int64_t least) {
  if (value < least || value > kMostElements) RefuseValue(name, value, least);
}

inline int64_t Elements(const char* name, std::initializer_list<int64_t> sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) {
    if (__builtin_mul_overflow(product, size, &product) || product > kMostElements) {
      Refuse(std::string(name) + " is too large to address");
    }
  }
  return product;
}

inline void CheckTypes(Type input, Type output) {
  if (input < Type::kF32 || input > Type::kBf16) Refuse("input_type is not a Type");
  if (output < Type::kF32 || output > Type::kBf16) Refuse("output_type is not a Type");
}

inline void CheckPointer(const char* name, const void* pointer, int64_t size, Alignment alignment) {
  if (pointer == nullptr) Refuse(std::string(name) + " is null");
  if (alignment == Alignment::kElement && reinterpret_cast<uintptr_t>(pointer) % size != 0) {
    Refuse(std::string(name) + " is not aligned to the size of its elements");
  }
}

// Returns the leading dimension, with 0 resolved.
inline int64_t Leading(const char* name, int64_t leading, int64_t rows, int64_t columns) {
  if (leading == 0) leading = columns;
  AtLeast(name, leading, columns);
  Elements("a matrix", {rows, leading});
  return leading;
}

inline void CheckAxis(const char* name, const Convolution::Axis& axis) {
  const auto check = [&](const char* member, int64_t value, int64_t least) {
    if (value < least || value > INT32_MAX)
      RefuseValue((std::string(name) + member).c_str(), value, least);
  };
  check(".input", axis.input, 1);
  check(".filter", axis.filter, 1);
  check(".pad", axis.pad, 0);
  check(".stride", axis.stride, 1);
  check(".dilation", axis.dilation, 1);
  check(" with its padding", axis.input + 2 * axis.pad, 1);
  if (axis.dilation * (axis.filter - 1) >= axis.input + 2 * axis.pad) {
    Refuse(std::string("the filter's ") + name + " exceeds that of the padded input");
  }
}

// A comparison of floats would depend on the caller's floating-point mode.
inline uint32_t BitsOf(const float& value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  return bits;
}

inline void CheckStrides(const char* name, const Attention::Strides& strides, int64_t batch,
                         int64_t heads, int64_t rows) {
  for (const auto& [stride, size] :
       {std::pair{strides.batch, batch}, {strides.head, heads}, {strides.row, rows}}) {
    if (stride < 0) Refuse(std::string(name) + " has a negative stride");
    Elements(name, {stride, size});
  }
}

// From the smallest stride up, each must pass all that the ones before it span.
inline void CheckDisjoint(const char* name, const Attention::Strides& strides, int64_t batch,
                          int64_t heads, int64_t rows, int64_t columns) {
  std::pair<int64_t, int64_t> axes[] = {
      {strides.batch, batch}, {strides.head, heads}, {strides.row, rows}};
  std::sort(std::begin(axes), std::end(axes));
  for (const auto& [stride, size] : axes) {
    if (size > 1 && stride < columns)
      Refuse(std::string(name) + "'s strides make its rows overlap");
    columns += stride * (size - 1);
  }
}

// A pointer that a call uses.
struct Named {
  const char* name;
  const void* pointer;
  bool used = true;
};

// For a Softmax or a Norm.
template <typename Call>
void CheckRows(const Call& call, Alignment alignment, std::initializer_list<Named> inputs,
               std::initializer_list<Named> outputs) {
  AtLeast("rows", call.rows, 0);
  AtLeast("width", call.width, 1);
  Elements("x", {call.rows, call.width});
  CheckTypes(call.input_type, call.output_type);
  for (const Named& input : inputs) {
    if (input.used) CheckPointer(input.name, input.pointer, SizeOf(call.input_type), alignment);
  }
  for (const Named& output : outputs) {
    if (!output.used) continue;
    CheckPointer(output.name, output.pointer, SizeOf(call.output_type), alignment);
    for (const auto& others : {inputs, outputs}) {
      for (const Named& other : others) {
        if (other.used && &other != &output && other.pointer == output.pointer)
          Refuse(std::string(output.name) + " is also " + other.name);
      }
    }
  }
}

}  // namespace arguments

// Returns the same product with its leading dimensions filled in. Any size may be 0.
inline Gemm Checked(Gemm gemm, Alignment alignment = Alignment::kElement) {
  using namespace arguments;
  AtLeast("m", gemm.m, 0);
  AtLeast("n", gemm.n, 0);
  AtLeast("k", gemm.k, 0);
  AtLeast("batch", gemm.batch, 0);
  CheckTypes(gemm.input_type, gemm.output_type);
  gemm.lda = gemm.trans_a ? Leading("lda", gemm.lda, gemm.k, gemm.m)
                          : Leading("lda", gemm.lda, gemm.m, gemm.k);
  gemm.ldb = gemm.trans_b ? Leading("ldb", gemm.ldb, gemm.n, gemm.k)
                          : Leading("ldb", gemm.ldb, gemm.k, gemm.n);
  gemm.ldc = Leading("ldc", gemm.ldc, gemm.m, gemm.n);
  AtLeast("stride_a", gemm.stride_a, 0);
  AtLeast("stride_b", gemm.stride_b, 0);
  AtLeast("stride_c", gemm.stride_c, 0);
  for (const int64_t stride : {gemm.stride_a, gemm.stride_b, gemm.stride_c}) {
    Elements("the batch", {gemm.batch, stride});
  }
  if (gemm.m == 0 || gemm.n == 0 || gemm.batch == 0) return gemm;

  // The outputs may follow each other, or lie side by side within the rows, as attention heads do.
  const bool stacked = gemm.stride_c >= (gemm.m - 1) * gemm.ldc + gemm.n;
  const bool side_by_side =
      gemm.stride_c >= gemm.n && (gemm.batch - 1) * gemm.stride_c + gemm.n <= gemm.ldc;
  if (gemm.batch > 1 && !stacked && !side_by_side) {
    Refuse("stride_c is " + std::to_string(gemm.stride_c) + ", so the batch's outputs overlap");
  }
  if (gemm.k > 0) {
    CheckPointer("a", gemm.a, SizeOf(gemm.input_type), alignment);
    CheckPointer("b", gemm.b, SizeOf(gemm.input_type), alignment);
  }
  CheckPointer("c", gemm.c, SizeOf(gemm.output_type), alignment);
  if (gemm.bias != nullptr) CheckPointer("bias", gemm.bias, SizeOf(gemm.output_type), alignment);
  if (gemm.c == gemm.a || gemm.c == gemm.b || gemm.c == gemm.bias) Refuse("c is also an input");
  return gemm;
}

inline Convolution Checked(const Convolution& conv, Alignment alignment = Alignment::kElement) {
  using namespace arguments;
  if (conv.pass < Convolution::Pass::kForward || conv.pass > Convolution::Pass::kWeightGradient) {
    Refuse("pass is not a Pass");
  }
  AtLeast("n", conv.n, 1);
  AtLeast("c", conv.c, 1);
  AtLeast("k", conv.k, 1);
  AtLeast("groups", conv.groups, 1);
  if (conv.c % conv.groups != 0 || conv.k % conv.groups != 0) {
    Refuse("groups is " + std::to_string(conv.groups) + ", which does not divide both c and k");
  }
  CheckAxis("height", conv.height);
  CheckAxis("width", conv.width);
  Elements("x", {conv.n, conv.c, conv.height.input + 2 * conv.height.pad,
                 conv.width.input + 2 * conv.width.pad});
  Elements("w", {conv.k, conv.c / conv.groups, conv.height.filter, conv.width.filter});
  Elements("y", {conv.n, conv.k, conv.height.Output(), conv.width.Output()});
  CheckTypes(conv.input_type, conv.output_type);
  CheckPointer("first", conv.first, SizeOf(conv.input_type), alignment);
  CheckPointer("second", conv.second, SizeOf(conv.input_type), alignment);
  CheckPointer("output", conv.output, SizeOf(conv.output_type), alignment);
  if (conv.output == conv.first || conv.output == conv.second) Refuse("output is also an input");
  return conv;
}

inline Softmax Checked(const Softmax& softmax, Alignment alignment = Alignment::kElement) {
  using Kind = Softmax::Kind;
  if (softmax.kind < Kind::kSoftmax || softmax.kind > Kind::kGradient)
    arguments::Refuse("kind is not a Kind");
  const bool any = softmax.rows > 0;
  arguments::CheckRows(
      softmax, alignment,
      {{"x", softmax.x, any}, {"dy", softmax.dy, any && softmax.kind == Kind::kGradient}},
      {{"output", softmax.output, any}});
  return softmax;
}

inline Norm Checked(const Norm& norm, Alignment alignment = Alignment::kElement) {
  if (norm.kind < Norm::Kind::kLayer || norm.kind > Norm::Kind::kRms)
    arguments::Refuse("kind is not a Kind");
  const uint32_t bits = arguments::BitsOf(norm.epsilon);
  if (bits >= 0x7f800000 && bits != 0x80000000)
    arguments::Refuse("epsilon must be finite and not negative");
  const bool any = norm.rows > 0;
  arguments::CheckRows(norm, alignment,
                       {{"x", norm.x, any},
                        {"w", norm.w, any},
                        {"bias", norm.bias, !norm.gradient && norm.bias != nullptr},
                        {"dy", norm.dy, any && norm.gradient}},
                       {{"output", norm.output, any},
                        {"dw", norm.dw, norm.gradient},
                        {"dbias", norm.dbias, norm.gradient && norm.dbias != nullptr}});
  return norm;
}

// Fills in value_width. The lengths are not read, as they may lie on a GPU.
inline Attention Checked(Attention call, Alignment alignment = Alignment::kElement) {
  using namespace arguments;
  if (call.value_width == 0) call.value_width = call.width;
  AtLeast("batch", call.batch, 0);
  AtLeast("heads", call.heads, 1);
  AtLeast("kv_heads", call.kv_heads, 1);
  AtLeast("queries", call.queries, 0);
  AtLeast("keys", call.keys, 0);
  AtLeast("width", call.width, 1);
  AtLeast("value_width", call.value_width, 1);
  AtLeast("shift", call.shift, -kMostElements);
  AtLeast("window", call.window, 0);
  if (std::max(call.width, call.value_width) > kWidestHead)
    Refuse("a head may have at most " + std::to_string(kWidestHead) + " columns");
  if (call.heads % call.kv_heads != 0)
    Refuse("kv_heads is " + std::to_string(call.kv_heads) + ", which does not divide heads");
  if ((BitsOf(call.scale) & 0x7fffffff) >= 0x7f800000) Refuse("scale must be finite");
  CheckTypes(call.input_type, call.output_type);

  const auto check = [&](const char* name, const auto& tensor, bool of_keys, int64_t columns) {
    constexpr bool kWritten = std::is_same_v<decltype(tensor), const Attention::Output&>;
    const int64_t heads = of_keys ? call.kv_heads : call.heads;
    const int64_t rows = of_keys ? call.keys : call.queries;
    if (Elements(name, {call.batch, heads, rows, columns}) == 0) return;
    CheckPointer(name, tensor.data, SizeOf(kWritten ? call.output_type : call.input_type),
                 alignment);
    CheckStrides(name, tensor.strides, call.batch, heads, rows);
    if (!kWritten) return;
    CheckDisjoint(name, tensor.strides, call.batch, heads, rows, columns);
    const bool gradient = call.gradient;
    for (const Named& other : std::initializer_list<Named>{{"q", call.q.data},
                                                           {"k", call.k.data},
                                                           {"v", call.v.data},
                                                           {"mask", call.mask.data},
                                                           {"dy", call.dy.data, gradient},
                                                           {"dq", call.dq.data, gradient},
                                                           {"dk", call.dk.data, gradient}}) {
      if (other.used && other.pointer == tensor.data && std::strcmp(other.name, name) != 0)
        Refuse(std::string(name) + " is also " + other.name);
    }
  };
  check("q", call.q, false, call.width);
  check("k", call.k, true, call.width);
  check("v", call.v, true, call.value_width);
  if (call.gradient) {
    check("dy", call.dy, false, call.value_width);
    check("dq", call.dq, false, call.width);
    check("dk", call.dk, true, call.width);
    check("dv", call.dv, true, call.value_width);
  } else {
    check("y", call.y, false, call.value_width);
  }
  if (const Attention::Mask& mask = call.mask; mask.data != nullptr) {
    if (mask.type < Type::kF32 || mask.type > Type::kBf16) Refuse("mask.type is not a Type");
    CheckPointer("mask", mask.data, mask.boolean ? 1 : SizeOf(mask.type), alignment);
    CheckStrides("mask", mask.strides, call.batch, call.heads, call.queries);
    CheckStrides("mask", {mask.key_stride}, call.keys, 1, 1);
  }
  return call;
}

// The indices are not read, as they may lie on a GPU.
inline Scatter Checked(const Scatter& scatter, Alignment alignment = Alignment::kElement) {
  using namespace arguments;
  AtLeast("n", scatter.n, 0);
  AtLeast("width", scatter.width, 0);
  AtLeast("into", scatter.into, scatter.n > 0 ? 1 : 0);
  CheckTypes(scatter.input_type, scatter.output_type);
  if (scatter.n > 0) CheckPointer("index", scatter.index, scatter.wide_index ? 8 : 4, alignment);
  if (Elements("x", {scatter.n, scatter.width}) > 0)
    CheckPointer("x", scatter.x, SizeOf(scatter.input_type), alignment);
  if (Elements("y", {scatter.into, scatter.width}) > 0) {
    CheckPointer("y", scatter.y, SizeOf(scatter.output_type), alignment);
    if (scatter.y == scatter.x || scatter.y == scatter.index) Refuse("y is also an input");
  }
  return scatter;
}

}  // namespace drift::portable
