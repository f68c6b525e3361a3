#pragma once

#include <string>
#include <vector>

#include "reference/ops/attention/attention.h"
#include "reference/request.h"

namespace drift {

inline constexpr const char* kAttentionShapeForm = "b1_h32_hkv8_sq512_sk512_d128_causal";

// In the order of Attention::Input.
std::vector<std::string> InputNamesOf(bool gradient);
std::vector<int64_t> ShapeOfInput(const Attention& attention, size_t input);

std::string AttentionShapeName(const Attention& attention);
bool LooksLikeAttention(const std::string& shape);

// Four for each query, key that it sees and column, and ten more in a gradient.
double AttentionFlops(const Attention& attention);

// These throw a UsageError.
Attention ReadAttentionRequest(bool gradient, const Request& request);
void ValidateAttention(const Attention& attention);

}  // namespace drift
