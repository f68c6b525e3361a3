#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "reference/inputs/random.h"
#include "reference/numbers/format.h"

namespace drift {

enum class InputKind {
  kUniform,
  kNormal,
  kWide,
  kCancel,
  kIntegers,
  kFile,
  kShifted,
  kLogits,
  kMasked,
  kSmall
};

inline constexpr std::array kGeneratedInputKinds{
    InputKind::kUniform, InputKind::kNormal,   InputKind::kWide,
    InputKind::kCancel,  InputKind::kIntegers, InputKind::kShifted,
    InputKind::kLogits,  InputKind::kMasked,   InputKind::kSmall};

constexpr std::string_view NameOf(InputKind kind) {
  return std::array{"uniform", "normal",  "wide",   "cancel", "integers",
                    "file",    "shifted", "logits", "masked", "small"}[static_cast<size_t>(kind)];
}

// An operand's place in a sum of products. `cancel` and `integers` treat the two factors
// differently.
enum class Role { kLeftFactor, kRightFactor, kAddend };

// Draws the values of one operand; docs/problems.md defines the kinds. Only operations that IEEE
// 754 rounds correctly are used, so every machine and compiler draws the same bits.
class Distribution {
 public:
  Distribution(InputKind kind, DType dtype, Role role);

  // Element `k` of the line that `line` stands for, before rounding to the type. For a factor, `k`
  // is the position in the sum.
  double Draw(Random line, int64_t k) const;

 private:
  double Wide(Random random) const;
  double Shifted(Random random) const;
  double Cancelling(Random line, int64_t k) const;
  double Integer(Random line, int64_t k) const;

  InputKind kind_;
  DType dtype_;
  Role role_;
  double largest_below_one_;
};

}  // namespace drift
