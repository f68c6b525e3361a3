#pragma once

#include <memory>
#include <string>

#include "kernels/backend.h"

namespace drift {

class Interpreters;

// What a Python process is to serve: `open_framework` of drift.frameworks.<module>.
struct PythonService {
  std::string backend;  // The name in its rows.
  std::string module;
  std::string argument = {};
  // A socket on which the first process already listens. If negative, it is started.
  int descriptor = -1;
};

// Starts the first process, and does not wait for it. Throws Unavailable.
std::shared_ptr<Interpreters> StartPython(const PythonService& service,
                                          const BackendOptions& options);

// One half of the back end. Throws Unavailable if the module does, or lacks the GPU.
std::unique_ptr<Backend> MakePythonBackend(const std::shared_ptr<Interpreters>& interpreters,
                                           bool on_gpu);

}  // namespace drift
