#pragma once

#include <drift/portable.h>

// Element-wise functions and sums, which `drift portable` needs beside <drift/portable.h>.
namespace drift::portable {

// formulas.h defines them. The first three read more than `a`.
enum class Function {
  kMulAdd,  // a * b + c, rounded once.
  kDivide,  // a / b
  kPow,     // a to the power b
  kCube,
  kSqrt,
  kRsqrt,
  kExp,
  kExp2,
  kExpm1,
  kLog,
  kLog2,
  kLog10,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kTanh,
  kErf,
  kErfinv,
  kSigmoid,
  kSilu,
  kGelu,
  kGeluTanh
};

inline constexpr int kFunctionCount = static_cast<int>(Function::kGeluTanh) + 1;

// output[i] = function(a, b, c) for i below `count`, computed in f32 and stored as a product is.
// The output may be an operand of its own type and size, and must not otherwise overlap one.
struct Map {
  // Element i is data[i / repeat % period], or else `value`.
  struct Operand {
    const void* data = nullptr;
    int64_t repeat = 1;
    int64_t period = 1;
    Type type = Type::kF32;
    float value = 0;
  };

  Function function = Function::kMulAdd;
  Type output_type = Type::kF32;
  int64_t count = 0;
  void* output = nullptr;
  Operand a = {}, b = {}, c = {};
};

// output[row] = order::RowSum(that row of a dense x) / divisor.
struct Sum {
  int64_t rows = 0;
  int64_t width = 1;
  float divisor = 1;
  Type input_type = Type::kF32;
  Type output_type = Type::kF32;
  const void* x = nullptr;
  void* output = nullptr;
};

void Apply(const Map& map, const Options& options = {});
void Reduce(const Sum& sum, const Options& options = {});

}  // namespace drift::portable
