#pragma once

#include "kernels/portable/cpu/operand.h"

namespace drift::portable {

// Who sees whom in one sequence. A line is a query and its terms are keys, or the other way round.
class Sight {
 public:
  Sight(const Attention& call, int64_t sequence, bool lines_are_keys);

  // The terms that some of these lines may see, whatever the mask.
  Span Reach(Span lines) const;

  // Narrows a line's reach to the first and the last term that it sees. If it has holes, the count
  // is of those that it sees, and they are listed in `picks`. Both are numbered from `origin`.
  // `bias` has room for the reach and a vector more, and gets what the mask adds.
  Terms Look(const Kernels& kernels, int64_t head, int64_t line, int64_t origin, int64_t* picks,
             float* bias) const;

  bool adds_bias() const { return call_.mask.data != nullptr && !call_.mask.boolean; }

 private:
  const Attention& call_;
  int64_t sequence_;
  int64_t lines_, terms_;              // The real ones.
  int64_t lowest_, highest_;           // Of a term minus a line that sees it.
  int64_t line_stride_, term_stride_;  // Of the mask.
};

}  // namespace drift::portable
