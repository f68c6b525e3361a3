#pragma once

#include "kernels/portable/arguments.h"
#include "kernels/portable/pointwise/pointwise.h"

// As ../arguments.h, for every device.
namespace drift::portable {

inline void Check(const Map& map, Alignment alignment) {
  using namespace arguments;
  if (map.function < Function::kMulAdd || static_cast<int>(map.function) >= kFunctionCount)
    Refuse("function is not a Function");
  AtLeast("count", map.count, 0);
  for (const Map::Operand* operand : {&map.a, &map.b, &map.c}) {
    CheckTypes(operand->type, map.output_type);
    if (operand->data == nullptr || map.count == 0) continue;
    AtLeast("repeat", operand->repeat, 1);
    AtLeast("period", operand->period, 1);
    CheckPointer("an operand", operand->data, SizeOf(operand->type), alignment);
  }
  if (map.count > 0) CheckPointer("output", map.output, SizeOf(map.output_type), alignment);
}

inline void Check(const Sum& sum, Alignment alignment) {
  using namespace arguments;
  AtLeast("rows", sum.rows, 0);
  AtLeast("width", sum.width, 0);
  CheckTypes(sum.input_type, sum.output_type);
  if (Elements("x", {sum.rows, sum.width}) > 0)
    CheckPointer("x", sum.x, SizeOf(sum.input_type), alignment);
  if (sum.rows > 0) CheckPointer("output", sum.output, SizeOf(sum.output_type), alignment);
}

}  // namespace drift::portable
