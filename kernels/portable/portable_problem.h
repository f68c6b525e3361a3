#pragma once

#include <drift/portable.h>

#include <optional>

#include "kernels/backend.h"
#include "kernels/portable/arguments.h"

// Puts drift_bench's problems into the library's terms, for both halves of the back end.
namespace drift {

inline std::optional<portable::Type> PortableType(DType dtype) {
  if (dtype == DType::kF32) return portable::Type::kF32;
  if (dtype == DType::kF16) return portable::Type::kF16;
  if (dtype == DType::kBf16) return portable::Type::kBf16;
  return std::nullopt;
}

// Empty if the library can compute the problem.
inline std::string WhyNotPortable(const Problem& problem) {
  const auto* conv = std::get_if<Conv>(&problem.op);
  if (conv != nullptr && conv->dimensions == 3) return "it has no convolution in three dimensions";
  const auto* attention = std::get_if<Attention>(&problem.op);
  if (attention != nullptr && attention->width > portable::arguments::kWidestHead)
    return "its heads have at most " + std::to_string(portable::arguments::kWidestHead) +
           " columns";
  if (PortableType(problem.dtype) && PortableType(problem.out_dtype)) return "";
  return "its order is defined for f32, f16 and bf16 only";
}

// The call without its pointers, which Bind sets.
inline portable::Gemm PortableGemm(const Problem& problem) {
  const Gemm& gemm = std::get<Gemm>(problem.op);
  return {.m = gemm.m,
          .n = gemm.n,
          .k = gemm.k,
          .input_type = PortableType(problem.dtype).value(),
          .output_type = PortableType(problem.out_dtype).value(),
          .lda = gemm.A().leading,
          .trans_a = gemm.trans_a,
          .ldb = gemm.B().leading,
          .trans_b = gemm.trans_b,
          .ldc = gemm.C().leading,
          .alpha = static_cast<float>(gemm.alpha),
          .beta = static_cast<float>(gemm.beta),
          .batch = gemm.batch,
          .stride_a = gemm.A().BatchStride(),
          .stride_b = gemm.B().BatchStride(),
          .stride_c = gemm.C().BatchStride()};
}

inline portable::Convolution PortableConvolution(const Problem& problem) {
  using Pass = portable::Convolution::Pass;
  const Conv& conv = std::get<Conv>(problem.op);
  const auto axis = [](const Conv::Axis& from) {
    return portable::Convolution::Axis{from.input, from.filter, from.pad, from.stride,
                                       from.dilation};
  };
  return {.pass = std::array{Pass::kForward, Pass::kDataGradient,
                             Pass::kWeightGradient}[static_cast<size_t>(conv.pass)],
          .n = conv.n,
          .c = conv.c,
          .k = conv.k,
          .groups = conv.groups,
          .height = axis(conv.height),
          .width = axis(conv.width),
          .channels_last = conv.nhwc,
          .input_type = PortableType(problem.dtype).value(),
          .output_type = PortableType(problem.out_dtype).value()};
}

inline portable::Softmax PortableSoftmax(const Problem& problem) {
  using Kind = portable::Softmax::Kind;
  const Softmax& softmax = std::get<Softmax>(problem.op);
  return {.kind = std::array{Kind::kSoftmax, Kind::kLog,
                             Kind::kGradient}[static_cast<size_t>(softmax.kind)],
          .rows = softmax.rows,
          .width = softmax.width,
          .input_type = PortableType(problem.dtype).value(),
          .output_type = PortableType(problem.out_dtype).value()};
}

inline portable::Norm PortableNorm(const Problem& problem) {
  using Kind = portable::Norm::Kind;
  const Norm& norm = std::get<Norm>(problem.op);
  return {.kind = norm.kind == Norm::Kind::kLayer ? Kind::kLayer : Kind::kRms,
          .gradient = norm.gradient,
          .rows = norm.rows,
          .width = norm.width,
          .epsilon = static_cast<float>(norm.epsilon),
          .input_type = PortableType(problem.dtype).value(),
          .output_type = PortableType(problem.out_dtype).value()};
}

inline portable::Attention PortableAttention(const Problem& problem) {
  const Attention& attention = std::get<Attention>(problem.op);
  const auto of_queries =
      portable::Attention::Dense(attention.heads, attention.queries, attention.width);
  const auto of_keys =
      portable::Attention::Dense(attention.kv_heads, attention.keys, attention.width);
  return {.gradient = attention.gradient,
          .batch = attention.batch,
          .heads = attention.heads,
          .kv_heads = attention.kv_heads,
          .queries = attention.queries,
          .keys = attention.keys,
          .width = attention.width,
          .scale = static_cast<float>(attention.scale),
          .causal = attention.causal,
          .window = attention.window,
          .input_type = PortableType(problem.dtype).value(),
          .output_type = PortableType(problem.out_dtype).value(),
          .q = {nullptr, of_queries},
          .k = {nullptr, of_keys},
          .v = {nullptr, of_keys},
          .y = {nullptr, of_queries},
          .dy = {nullptr, of_queries},
          .dq = {nullptr, of_queries},
          .dk = {nullptr, of_keys},
          .dv = {nullptr, of_keys}};
}

// Attention's key_lengths and then its query_lengths, or nothing unless it is ragged.
inline std::vector<int64_t> LengthsOf(const Problem& problem) {
  const Attention& attention = std::get<Attention>(problem.op);
  if (!attention.IsRagged()) return {};
  std::vector<int64_t> lengths(2 * attention.batch);
  for (int64_t sequence = 0; sequence < attention.batch; ++sequence) {
    lengths[sequence] = attention.KeysOf(sequence);
    lengths[attention.batch + sequence] = attention.QueriesOf(sequence);
  }
  return lengths;
}

inline portable::Scatter PortableScatter(const Problem& problem) {
  const Scatter& scatter = std::get<Scatter>(problem.op);
  return {.n = scatter.n,
          .width = scatter.width,
          .into = scatter.into,
          .input_type = PortableType(problem.dtype).value(),
          .output_type = PortableType(problem.out_dtype).value(),
          .wide_index = false};
}

// Calls `use` with a softmax or a norm in the library's terms.
template <typename Use>
auto WithRowCall(const Problem& problem, const Use& use) {
  return std::holds_alternative<Softmax>(problem.op) ? use(PortableSoftmax(problem))
                                                     : use(PortableNorm(problem));
}

inline void Bind(const Operands& operands, portable::Softmax& softmax) {
  softmax.x = operands.inputs[Softmax::kX];
  if (softmax.kind == portable::Softmax::Kind::kGradient)
    softmax.dy = operands.inputs[Softmax::kDy];
  softmax.output = operands.outputs[0];
}

inline void Bind(const Operands& operands, portable::Norm& norm) {
  const bool has_bias = norm.kind == portable::Norm::Kind::kLayer;
  norm.x = operands.inputs[Norm::kX];
  norm.w = operands.inputs[Norm::kW];
  norm.bias = has_bias ? operands.inputs[Norm::kBias] : nullptr;
  norm.output = operands.outputs[0];
  if (!norm.gradient) return;
  norm.dy = operands.inputs.back();
  norm.dw = operands.outputs[1];
  norm.dbias = has_bias ? operands.outputs[2] : nullptr;
}

inline void Bind(const Operands& operands, portable::Gemm& gemm) {
  gemm.a = operands.inputs[Gemm::kA];
  gemm.b = operands.inputs[Gemm::kB];
  gemm.bias = operands.inputs.size() > Gemm::kBias ? operands.inputs[Gemm::kBias] : nullptr;
  gemm.c = operands.outputs[0];
}

inline void Bind(const Operands& operands, portable::Convolution& conv) {
  conv.first = operands.inputs[0];
  conv.second = operands.inputs[1];
  conv.output = operands.outputs[0];
}

inline void Bind(const Operands& operands, portable::Attention& attention) {
  attention.q.data = operands.inputs[Attention::kQ];
  attention.k.data = operands.inputs[Attention::kK];
  attention.v.data = operands.inputs[Attention::kV];
  if (!attention.gradient) {
    attention.y.data = operands.outputs[0];
    return;
  }
  attention.dy.data = operands.inputs[Attention::kDy];
  attention.dq.data = operands.outputs[Attention::kDq];
  attention.dk.data = operands.outputs[Attention::kDk];
  attention.dv.data = operands.outputs[Attention::kDv];
}

inline void Bind(const Operands& operands, portable::Scatter& scatter) {
  scatter.x = operands.inputs[Scatter::kX];
  scatter.index = operands.inputs[Scatter::kIndex];
  scatter.y = operands.outputs[0];
}

}  // namespace drift
