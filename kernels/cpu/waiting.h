#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace drift {

// Both stay 0 under a kernel that keeps no scheduler statistics.
struct CpuUse {
  double main_thread_seconds = 0;
  double waiting_seconds = 0;  // Ready to run and without a CPU, over all threads.
};

// Of the process with that id, or of this one for 0.
inline CpuUse CpuUseOf(int process) {
  const std::string id = process == 0 ? "self" : std::to_string(process);
  CpuUse use;
  std::error_code ignored;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/" + id + "/task", ignored)) {
    double running = 0;
    double waiting = 0;
    if (!(std::ifstream(thread.path() / "schedstat") >> running >> waiting)) continue;
    use.waiting_seconds += waiting / 1e9;
    if (thread.path().filename() == id) use.main_thread_seconds = running / 1e9;
  }
  return use;
}

}  // namespace drift
