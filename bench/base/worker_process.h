#pragma once

#include <filesystem>

#include "kernels/child_process.h"

namespace drift {

// The program's first argument when it is a worker. The descriptor of its channel and the user's
// arguments follow.
inline constexpr std::string_view kWorkerFlag = "--internal_worker";

// This program, started afresh as a worker.
class WorkerProcess : public ChildProcess {
 public:
  explicit WorkerProcess(std::vector<std::string> arguments,
                         const std::vector<Variable>& variables = {})
      : ChildProcess({std::filesystem::read_symlink("/proc/self/exe"), std::string(kWorkerFlag)},
                     std::move(arguments), variables) {}
};

}  // namespace drift
