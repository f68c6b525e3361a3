#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "bench/studies/study.h"
#include "bench/studies/vary/point.h"
#include "bench/studies/vary/stand.h"

namespace drift {

// What running a variant at one point showed, besides its outputs.
struct Observation {
  std::string not_run = {};  // Why the library would not.
  std::string chosen = {};   // The kernel, if the library picks one and says which.
  // Absent if the outputs cannot be held to a limit.
  std::optional<Arithmetic> arithmetic = std::nullopt;
  std::optional<int64_t> workspace_bytes = std::nullopt;
  bool declared_to_vary = false;
  bool wrote_outside = false;
  std::optional<double> seconds = std::nullopt;        // Per call. Absent unless it was measured.
  std::optional<int64_t> memory_bytes = std::nullopt;  // On a GPU: handles and workspaces.
  std::vector<size_t> crowd = {};                      // A hash of each of its rows.
};

// Is given an output for one set of stimuli, in logical order: the first, and then any others that
// came from another position in the batch, another stream or another round.
using OutputSink =
    std::function<void(size_t set, std::span<double> values, const Observation& so_far)>;

// Runs one problem's variants at points, in this process. They share inputs and device memory.
class Trials {
 public:
  // `own` must outlive it.
  Trials(const Problem& problem, const Inputs& own, const Job& job)
      : problem_(problem), own_(own), job_(job) {}
  // For stimuli that are made already, which must outlive it. It needs no Begin.
  Trials(const Stimuli& stimuli, const Job& job)
      : problem_(stimuli.problem), own_(stimuli.sets.front()), job_(job), present_(&stimuli) {}

  // Makes the stimuli for what follows. With a size, only the first row or image is looked at.
  const Stimuli& Begin(std::optional<int64_t> largest_batch);

  // Throws what the variant throws, but for Unsupported.
  Observation Run(const Backend& backend, const std::string& variant, const Point& point,
                  const OutputSink& sink);

  // After a variant that may have damaged the inputs.
  void DropDeviceMemory() { stands_.clear(); }

 private:
  struct Held {
    const Stimuli* stimuli;
    const Device* device;
    Problem problem;
    int64_t offset;
    double bytes;
    std::unique_ptr<Stand> stand;
  };

  Stand& StandFor(const Backend& backend, const Point& point);
  void Deliver(const Outputs& outputs, size_t set, Observation& seen, const OutputSink& sink) const;
  std::optional<double> Time(Device& device, const std::function<void()>& work) const;

  const Problem& problem_;
  const Inputs& own_;
  const Job& job_;
  std::optional<int64_t> largest_batch_;
  std::map<std::optional<int64_t>, Stimuli> stimuli_;
  const Stimuli* present_ = nullptr;
  std::vector<Held> stands_;
};

}  // namespace drift
