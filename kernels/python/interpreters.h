#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>

#include "kernels/child_process.h"
#include "kernels/python/python_backend.h"

namespace drift {

// What sets a process apart. Variants that agree in all of it share one.
struct ProcessKind {
  std::string variables = {};  // NAME=VALUE lines. A variable named *_FLAGS is added to.
  std::string label = {};
  bool with_gpu = false;

  bool operator==(const ProcessKind&) const = default;
};

// A back end's Python processes. tools/drift/frameworks/worker.py describes their messages. One is
// started when it is first needed, and again after it has died.
class Interpreters {
 public:
  Interpreters(PythonService service, BackendOptions options);

  const PythonService& service() const { return service_; }
  const BackendOptions& options() const { return options_; }

  // What the first process said when it had opened. Throws what it said instead.
  const Json& Greeting();

  // Throws Unsupported, or the failure.
  Json Ask(const ProcessKind& kind, const Json& request);
  // To every process that has opened. Failures show when it is next asked.
  void Tell(const Json& message);
  // Stops each until it is next needed. Idle OpenMP threads would spin for up to 200 ms, and spoil
  // the next row's time.
  void Rest();

  // Of the one that was asked last, or 0.
  int LatestPid() const;

 private:
  struct Process {
    ProcessKind kind;
    std::unique_ptr<ChildProcess> child = nullptr;
    std::unique_ptr<Channel> borrowed = nullptr;  // Instead of a child's.
    std::optional<Json> greeting = std::nullopt;

    void Signal(int number) const;
    Channel& channel() const { return child ? child->channel() : *borrowed; }
  };

  // These two leave it at the front of the list.
  void Start(const ProcessKind& kind);
  Process& Opened(ProcessKind kind);
  Json AnswerOfFront();

  PythonService service_;
  BackendOptions options_;
  std::list<Process> processes_;  // The most recently used first.
  std::optional<Json> greeting_;
  std::exception_ptr refusal_;
};

}  // namespace drift
