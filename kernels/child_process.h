#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "kernels/channel.h"
#include "kernels/circumstances.h"

namespace drift {

// A program with a channel to this one. It is killed if it is still running on destruction.
class ChildProcess {
 public:
  // The child's end of the channel is passed as the third word, after those of `start`. It gets
  // this process's environment with `variables` changed, and prints to standard error.
  ChildProcess(const std::pair<std::string, std::string>& start, std::vector<std::string> arguments,
               const std::vector<Variable>& variables);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  Channel& channel() { return *channel_; }
  pid_t pid() const { return pid_; }

  void Kill() const;

  // Waits for the end, and describes it unless it was a clean exit.
  std::string Wait(const std::string& name = "the worker process");

 private:
  pid_t pid_ = 0;
  std::unique_ptr<Channel> channel_;
};

}  // namespace drift
