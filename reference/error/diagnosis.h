#pragma once

#include <array>
#include <string>

#include "reference/error/answer.h"
#include "reference/error/stall.h"

namespace drift {

// What explains the error of an output whose arithmetic nobody has declared.
struct Diagnosis {
  enum class Kind { kRounding, kReducedPrecision, kUnclear, kBug };

  Kind kind;
  std::string explanation;
  int64_t overflowed = 0;  // Outputs that are not finite where the types can overflow.
  std::optional<Stall> stall = std::nullopt;
};

constexpr const char* NameOf(Diagnosis::Kind kind) {
  return std::array{"rounding", "reduced_precision", "unclear", "bug"}[static_cast<size_t>(kind)];
}

// Tries kinds of arithmetic from the most accurate down; README.md here has the method.
Diagnosis DiagnoseSums(const Problem& problem, const Inputs& inputs, Answer& answer,
                       const Tensor& output);

// Whether that type could hold it unchanged, as after mixed precision.
bool HoldsValuesOf(const Tensor& tensor, DType dtype);

// The explanation of an output that nothing excuses.
std::string BugText(const LimitCheck& check, const Layout& layout);

}  // namespace drift
