#pragma once

#include "kernels/portable/pointwise/pointwise.h"

namespace drift::portable {

// The vector code of one instruction set.
struct PointLoops {
  // Elements from `first` up to `end`.
  void (*apply)(const Map& map, int64_t first, int64_t end);
  // The sum of at most one segment of a row.
  float (*sum)(const void* x, Type type, int64_t count);
};

namespace drift_sse2 {
extern const PointLoops kPointLoops;
}
namespace drift_avx2 {
extern const PointLoops kPointLoops;
}
namespace drift_avx512 {
extern const PointLoops kPointLoops;
}

}  // namespace drift::portable
