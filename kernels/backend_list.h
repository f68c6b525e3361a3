#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "kernels/backend.h"

namespace drift {

struct Backends {
  std::vector<std::unique_ptr<Backend>> available;
  std::map<std::string, std::string>
      unavailable;               // Name to reason. A missing half is "<name> on the GPU".
  std::string why_no_gpu;        // If one was asked for and no back end is on it.
  std::set<std::string> failed;  // Those of them that are installed, and should have opened.
};

struct BackendName {
  std::string name;
  bool on_gpu = false;
  bool on_cpu = false;     // One that is on both has a Backend for each.
  bool in_python = false;  // The user installs it, so nothing is amiss without it or its GPU half.

  // Its GPU side's key in Backends::unavailable.
  std::string GpuLabel() const { return on_cpu ? name + " on the GPU" : name; }
};

// Every back end of this release, built or not, in the order they run.
std::vector<BackendName> BackendNames();

// Is told of each step that could crash or hang, before it is taken. It may throw to prevent it.
using Announce = std::function<void(const std::string& step)>;

// Opens those with the given names. One that cannot be opened is a reason, never an error.
Backends OpenBackends(
    const std::vector<std::string>& names, const BackendOptions& options,
    const Announce& announce = [](const std::string&) {});

}  // namespace drift
