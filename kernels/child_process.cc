#include "kernels/child_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <system_error>

#include "reference/cpu/threads.h"

namespace drift {
namespace {

// Google Benchmark reads BENCHMARK_* as it loads, and would then overwrite BENCHMARK_OUT itself.
// Their values reach a worker as flags instead.
std::vector<std::string> ChildEnvironment(const std::vector<Variable>& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("BENCHMARK_") &&
        std::ranges::count(variables, text.substr(0, text.find('=')), &Variable::name) == 0)
      entries.emplace_back(text);
  }
  for (const Variable& variable : variables) {
    if (!variable.value.empty()) entries.push_back(variable.name + "=" + variable.value);
  }
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1, nullptr);
  for (size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

}  // namespace

ChildProcess::ChildProcess(const std::pair<std::string, std::string>& start,
                           std::vector<std::string> arguments,
                           const std::vector<Variable>& variables) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a socket for the worker");
  }
  fcntl(ends[0], F_SETFD, FD_CLOEXEC);
  channel_ = std::make_unique<Channel>(ends[0]);
  const Channel far_end(ends[1]);

  arguments.insert(arguments.begin(), {start.first, start.second, std::to_string(ends[1])});
  std::vector<std::string> environment = ChildEnvironment(variables);
  // OpenMP may have bound this thread to one CPU, which the child would inherit.
  cpu_set_t own_cpus;
  const bool has_cpus = sched_getaffinity(0, sizeof(own_cpus), &own_cpus) == 0;
  UnpinThisThread();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // Libraries log to standard output, which may be carrying JSON.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const int error = posix_spawnp(&pid_, start.first.c_str(), &actions, nullptr,
                                 Pointers(arguments).data(), Pointers(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (has_cpus) sched_setaffinity(0, sizeof(own_cpus), &own_cpus);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start " + start.first);
}

ChildProcess::~ChildProcess() {
  if (pid_ == 0) return;
  Kill();
  Wait();
}

void ChildProcess::Kill() const { kill(pid_, SIGKILL); }

std::string ChildProcess::Wait(const std::string& name) {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  if (WIFSIGNALED(status)) {
    return fmt::format(
        "{} died of signal {} ({}){}", name, WTERMSIG(status), strsignal(WTERMSIG(status)),
        WTERMSIG(status) == SIGKILL ? ", which is how the kernel answers a lack of memory" : "");
  }
  return WEXITSTATUS(status) == 0
             ? ""
             : fmt::format("{} exited with status {}", name, WEXITSTATUS(status));
}

}  // namespace drift
