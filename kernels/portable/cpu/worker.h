#pragma once

#include "kernels/portable/cpu/share.h"

namespace drift::portable {

// Does one thread's jobs of a GEMM.
class Worker {
 public:
  // How much scratch memory one needs.
  static int64_t ScratchFloats(const Product& product, const Schedule& schedule,
                               const Kernels& kernels);

  Worker(const Product& product, const Schedule& schedule, const Kernels& kernels, float* scratch);

  void Complete(const Job& job) const;
  void SumSegment(const Job& job, int64_t segment, Buffer sums) const;
  void Finish(const Job& job, Rows totals) const;

 private:
  // Where the parts of the scratch memory begin.
  struct Layout {
    Layout(const Product& product, const Schedule& schedule, const Kernels& kernels);

    int64_t a_pitch, b_pitch, sums_pitch;
    // The sums of a strip of rows are used up at once, and the next strip can take their place.
    bool reuses_sums;
    int64_t b, chains, sums, totals, end;
  };

  // Calls done(row, column, block) for each part of the job as its sums are ready.
  template <typename Done>
  void Sum(const Job& job, int64_t segment, Buffer sums, bool reuses_sums, const Done& done) const;

  Rows RowsOfA(const Part& part) const;
  Panels PanelsOfB(const Part& part) const;
  void Stream(Block block, const Part& part) const;

  const Product& product_;
  const Schedule& schedule_;
  const Kernels& kernels_;
  Layout layout_;
  float* scratch_;
};

}  // namespace drift::portable
