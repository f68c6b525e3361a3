#pragma once

#include "kernels/portable/cpu/product.h"

namespace drift::portable {

// How a product is cut into jobs for the threads, and a job into blocks for the caches.
struct Schedule {
  int threads = 1;
  int64_t job_rows = 0;
  int64_t job_columns = 0;
  // A job is one segment, and not all of them.
  bool shares_segments = false;

  int64_t block_terms = 0;  // Whole chains, unless that is more than there are terms.
  int64_t block_columns = 0;
  bool packs_a = true;
  bool packs_b = true;
  bool streams_b = false;
  bool sums_in_output = false;
};

// Up to this many rows, B is read where it lies.
inline constexpr int64_t kThinRows = 16;
// From this many on, reading B takes little of the time.
inline constexpr int64_t kManyRows = 256;

// Whether the output takes the sums as they are, in whole vectors.
bool CanSumInOutput(const Product& product, const Kernels& kernels);

struct JobLimits {
  int64_t rows, columns;
  int64_t a_cost;  // Of getting an element of A ready, in multiply-adds.
};

// Sets the threads and the jobs, and fits block_columns to those.
void CutIntoJobs(const Shape& shape, const Machine& machine, JobLimits limits, Schedule& schedule);

Schedule ScheduleFor(const Product& product, const Machine& machine);

}  // namespace drift::portable
