#pragma once

#include <string>

#include "reference/error/arithmetic.h"

namespace drift {

// Plain arithmetic on `dtype`, changed by a list such as "input=tf32,truncates". Its keys are the
// members of Arithmetic. Throws a UsageError.
Arithmetic ReadDeclaration(const std::string& text, DType dtype);

}  // namespace drift
