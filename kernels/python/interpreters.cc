#include "kernels/python/interpreters.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <sstream>

#include "kernels/python/shared_memory.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

// Each holds a framework, and perhaps a context on the GPU.
constexpr size_t kMostProcesses = 7;

std::string StartScript() {
  namespace fs = std::filesystem;
  const char* given = std::getenv("DRIFT_PACKAGE");
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path installed = here / "../share/drift_bench";
  const fs::path folder = given != nullptr && *given != '\0' ? given
                          : fs::exists(installed / "drift")  ? installed
                                                             : here / DRIFT_PACKAGE_DIR;
  const fs::path script = folder / "drift/frameworks/start.py";
  if (!fs::exists(script))
    throw Unavailable("the drift package is missing; DRIFT_PACKAGE names the folder that holds it");
  return script;
}

std::vector<Variable> ParseVariables(const std::string& lines) {
  std::vector<Variable> variables;
  std::istringstream text(lines);
  for (Variable next; std::getline(text, next.name, '=') && std::getline(text, next.value);) {
    const char* present = std::getenv(next.name.c_str());
    if (present != nullptr && next.name.ends_with("_FLAGS"))
      next.value = fmt::format("{} {}", present, next.value);
    variables.push_back(next);
  }
  return variables;
}

}  // namespace

Interpreters::Interpreters(PythonService service, BackendOptions options)
    : service_(std::move(service)), options_(std::move(options)) {
  Start({.with_gpu = options_.use_gpu});
}

void Interpreters::Start(const ProcessKind& kind) {
  if (processes_.size() == kMostProcesses) processes_.pop_back();
  Process process{kind};
  const std::string python = options_.python.empty() ? "python3" : options_.python;
  try {
    if (service_.descriptor >= 0) {
      process.borrowed = std::make_unique<Channel>(fcntl(service_.descriptor, F_DUPFD_CLOEXEC, 0));
    } else {
      process.child = std::make_unique<ChildProcess>(std::pair(python, StartScript()),
                                                     std::vector<std::string>(),
                                                     ParseVariables(kind.variables));
    }
  } catch (const std::system_error& error) {
    if (!options_.python.empty()) throw UsageError(fmt::format("--python: {}", error.what()));
    throw Unavailable(fmt::format("{}; --python names another interpreter", error.what()));
  }
  process.channel().Send({{"do", "open"},
                          {"module", service_.module},
                          {"argument", service_.argument},
                          {"gpu", kind.with_gpu ? Json(options_.gpu_index) : Json()},
                          {"memory", shared_memory::Path()}});
  processes_.push_front(std::move(process));
}

Json Interpreters::AnswerOfFront() {
  Process& process = processes_.front();
  const std::optional<Json> answer = process.channel().Receive();
  if (answer && !answer->contains("error")) return *answer;
  std::string message = answer ? answer->value("error", "") : "";
  if (!answer && process.child) message = process.child->Wait("the Python process");
  // One that failed may have lost its GPU, or be half way through a setting.
  const std::string kind = answer ? answer->value("kind", "") : "";
  if (kind != "unsupported" || !process.greeting) processes_.pop_front();
  if (kind == "unavailable") throw Unavailable(message);
  if (kind == "unsupported") throw Unsupported(message);
  throw std::runtime_error(message.empty() ? "the Python process exited" : message);
}

Interpreters::Process& Interpreters::Opened(ProcessKind kind) {
  // The plain one serves both devices.
  if (kind.variables.empty() && kind.label.empty()) kind.with_gpu = options_.use_gpu;
  const auto found = std::ranges::find(processes_, kind, &Process::kind);
  found == processes_.end() ? Start(kind)
                            : processes_.splice(processes_.begin(), processes_, found);
  if (!processes_.front().greeting) {
    Json greeting = AnswerOfFront();
    processes_.front().greeting = std::move(greeting);
  }
  return processes_.front();
}

const Json& Interpreters::Greeting() {
  try {
    if (!greeting_ && !refusal_) greeting_ = Opened({}).greeting;
  } catch (const std::exception&) {
    refusal_ = std::current_exception();
  }
  if (!greeting_) std::rethrow_exception(refusal_);
  return *greeting_;
}

Json Interpreters::Ask(const ProcessKind& kind, const Json& request) {
  const Process& process = Opened(kind);
  process.Signal(SIGCONT);
  process.channel().Send(request);
  return AnswerOfFront();
}

void Interpreters::Tell(const Json& message) {
  for (const Process& process : processes_) {
    if (!process.greeting) continue;
    process.Signal(SIGCONT);
    process.channel().Send(message);
    process.channel().Receive();
    process.Signal(SIGSTOP);
  }
}

void Interpreters::Rest() {
  for (const Process& process : processes_) process.Signal(SIGSTOP);
}

void Interpreters::Process::Signal(int number) const {
  if (child && greeting) kill(child->pid(), number);
}

int Interpreters::LatestPid() const {
  if (ucred peer{}; service_.descriptor >= 0) {
    socklen_t size = sizeof(peer);
    getsockopt(service_.descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.pid;
  }
  return processes_.empty() || !processes_.front().child ? 0 : processes_.front().child->pid();
}

std::shared_ptr<Interpreters> StartPython(const PythonService& service,
                                          const BackendOptions& options) {
  return std::make_shared<Interpreters>(service, options);
}

}  // namespace drift
