#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/base/mapper.h"
#include "bench/row/timing.h"
#include "bench/row/verdict.h"
#include "kernels/device.h"
#include "kernels/variant.h"

namespace drift {

enum class Status { kOk, kWrong, kFailed, kUnclear };

constexpr const char* NameOf(Status status) {
  return std::array{"ok", "wrong", "failed", "unclear"}[static_cast<size_t>(status)];
}

// By the driver's count of free memory, so another process on the GPU disturbs both.
struct DeviceMemory {
  int64_t variant_bytes = 0;  // What preparing and running the variant took.
  int64_t peak_bytes = 0;     // All that was held, tensors and probes included.
};

// All that is known about one variant of one problem. results/schema.json defines the fields.
struct Row {
  std::string problem;
  std::string backend;
  Variant variant;
  bool on_gpu = false;
  Source source = Source::kMeasured;
  bool is_observed = false;  // The user's own output, whose source is none of those.
  bool is_reference = false;
  bool is_teaching = false;
  bool is_framework = false;
  bool in_use = false;

  Status status = Status::kOk;
  std::string message;
  std::string rerun;        // A command, if it is not ok.
  std::string unsupported;  // Why the library declined. The row is then dropped.

  std::string input_digest;
  std::map<std::string, std::string> input_files;
  Verdict verdict;  // Its digest is empty if there is none.
  std::optional<DeviceMemory> memory;

  int64_t family_index = 0;
  int repetitions = 1;
  std::string time_unit = "ns";
  std::vector<Timing> timings;  // The repetitions, and then any aggregates.

  Json parts = Json::object();  // The keys that studies add.

  std::string Name() const { return backend + "/" + variant.name; }
  std::string FullName() const { return problem + "/" + Name(); }
  const char* SourceName() const { return is_observed ? "observed" : NameOf(source); }

  // The mean over all repetitions. Absent unless it was measured.
  std::optional<double> Seconds() const;
  // It is measured, and the machine's load spoiled no repetition.
  bool HasSoundTime() const {
    return Seconds() && std::ranges::none_of(timings, &Timing::disturbed);
  }
  // The standard deviation of the timing samples, relative to their mean.
  std::optional<double> Noise() const;
  // What accuracy goes by. Where the answer is all zeros, no relative error exists.
  double Error() const {
    return verdict.errors.l2_relative.value_or(verdict.errors.max_absolute.value_or(0));
  }

  // Whether it may be ranked.
  bool Contends() const {
    return status == Status::kOk && verdict.overflowed == 0 && !is_reference &&
           source != Source::kModelled;
  }
  // A race that happened to agree with itself does not count.
  bool Repeated() const {
    return verdict.runs > 1 && verdict.distinct == 1 && variant.declared_repeatable != false;
  }
  bool BreaksDeclaration() const {
    return variant.declared_repeatable == true && verdict.distinct > 1;
  }

  // It loses its times.
  void Fail(const std::string& why);
  // Drops the repetitions if there are aggregates, whose mean then holds what only they knew.
  void KeepOnlyAggregates();
};

// The entries of `benchmarks`: one for each timing.
Json RowToJson(const Row& row);
// Throws if they are not such entries.
Row RowFromJson(const Json& entries);

}  // namespace drift
