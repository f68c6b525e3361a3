// --kernel=LIBRARY.so. It runs in the worker process, so the supervisor sees a crash or a hang.
#include <dlfcn.h>
#include <fmt/format.h>
#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <set>
#include <sstream>
#include <system_error>

#include "kernels/cpu/host_device.h"
#include "kernels/user/include/drift/kernel.h"
#include "kernels/user/user_kernel.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

// While it lives, standard output goes to a file in memory.
class Printed {
 public:
  Printed() : file_(memfd_create("printed", MFD_CLOEXEC)), original_(dup(STDOUT_FILENO)) {
    std::fflush(stdout);
    if (dup2(file_, STDOUT_FILENO) < 0)
      throw std::system_error(errno, std::generic_category(), "cannot watch standard output");
  }
  Printed(const Printed&) = delete;
  Printed& operator=(const Printed&) = delete;
  ~Printed() {
    std::fflush(stdout);
    dup2(original_, STDOUT_FILENO);
    close(original_);
    close(file_);
  }

  // Runners on several streams live side by side, and end in any order.
  static std::shared_ptr<Printed> Shared() {
    static std::weak_ptr<Printed> current;
    std::shared_ptr<Printed> printed = current.lock();
    if (!printed) current = printed = std::make_shared<Printed>();
    return printed;
  }

  void RequireSilence() const {
    std::fflush(stdout);
    std::array<char, 200> start{};
    if (pread(file_, start.data(), start.size() - 1, 0) <= 0) return;
    const std::string_view text = start.data();
    throw std::runtime_error(fmt::format("it printed to standard output, which would be timed: {}",
                                         text.substr(0, text.find('\n'))));
  }

 private:
  int file_;
  int original_;
};

class LibraryRunner : public Runner {
 public:
  LibraryRunner(const drift_kernel& kernel, const Device& device, const Problem& problem,
                const Variant& variant)
      : kernel_(kernel),
        device_(device),
        operation_(OperationOf(problem).name()),
        facts_(OperationOf(problem).Describe(problem)),
        operands_(OperationOf(problem).Operands(problem)),
        results_(OperationOf(problem).Results(problem)),
        inputs_(Tensors(operands_)),
        outputs_(Tensors(results_)) {
    for (const auto& [name, fact] : facts_) {
      drift_parameter& parameter = parameters_.emplace_back(drift_parameter{name.c_str(), NAN, {}});
      std::visit(
          [&]<typename T>(const T& value) {
            if constexpr (std::is_same_v<T, std::string>) {
              parameter.text = value.c_str();
            } else {
              parameter.number = static_cast<double>(value);
            }
          },
          fact);
    }
    if (!device.is_host()) return;
    threads_ = static_cast<int>(Get<int64_t>(variant.settings, "threads"));
    omp_set_num_threads(threads_);
  }

  void Run(const Operands& operands) override {
    for (size_t i = 0; i < inputs_.size(); ++i)
      inputs_[i].data = const_cast<std::byte*>(operands.inputs[i]);
    for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].data = operands.outputs[i];
    const drift_call call{.op = operation_.c_str(),
                          .inputs = inputs_.data(),
                          .outputs = outputs_.data(),
                          .parameters = parameters_.data(),
                          .input_count = static_cast<int>(inputs_.size()),
                          .output_count = static_cast<int>(outputs_.size()),
                          .parameter_count = static_cast<int>(parameters_.size()),
                          .threads = threads_,
                          .stream = device_.NativeStream()};
    if (const char* cause = kernel_.run(&call)) {
      constexpr std::string_view kDeclined = DRIFT_DECLINE("");
      if (std::string_view(cause).starts_with(kDeclined))
        throw Unsupported(cause + kDeclined.size());
      throw std::runtime_error(fmt::format("it returned: {}", cause));
    }
    // Ever more seldom, so that the look adds nothing to the time.
    if (std::has_single_bit(++calls_)) printed_->RequireSilence();
  }

 private:
  static std::vector<drift_tensor> Tensors(const std::vector<Operand>& operands) {
    std::vector<drift_tensor> tensors;
    for (const Operand& operand : operands) {
      if (operand.starts_output) continue;
      const Layout& layout = operand.layout;
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
      tensors.push_back({operand.name.c_str(), NameOf(operand.dtype).data(), nullptr,
                         static_cast<int>(layout.shape.size()), layout.shape.data(),
                         layout.strides.data()});
    }
    return tensors;
  }

  const drift_kernel& kernel_;
  const Device& device_;
  // The structures of the call point into these four.
  std::string operation_;
  Facts facts_;
  std::vector<Operand> operands_;
  std::vector<Operand> results_;
  std::vector<drift_tensor> inputs_;
  std::vector<drift_tensor> outputs_;
  std::vector<drift_parameter> parameters_;
  int threads_ = 1;
  uint64_t calls_ = 0;
  std::shared_ptr<Printed> printed_ = Printed::Shared();
};

std::set<const Operation*> OperationsIn(const std::string& text) {
  std::set<const Operation*> operations;
  std::istringstream list(text);
  for (std::string name; std::getline(list >> std::ws, name, ',');) {
    const std::vector<const Operation*> named = OperationsNamed(name);
    if (named.empty()) throw UsageError(fmt::format("'{}' is not an operation", name));
    operations.insert(named.begin(), named.end());
  }
  return operations;
}

// The program's own libraries come first when the dynamic loader binds a call. A kernel that brings
// another BLAS would be given our bits under its name.
void RequireItsOwnLibraries(void* library) {
  for (const char* function : {"cblas_sgemm", "sgemm_", "dnnl_version"}) {
    const void* own = dlsym(library, function);
    const void* ours = dlsym(RTLD_DEFAULT, function);
    if (own == nullptr || ours == nullptr || own == ours) continue;
    throw std::runtime_error(fmt::format(
        "its calls of {} would reach drift_bench's library and not its own. Link that statically "
        "with -Wl,--exclude-libs,ALL, or call it from a Python kernel",
        function));
  }
}

}  // namespace

UserKernel LoadLibraryKernel(const std::filesystem::path& file, const BackendOptions& options,
                             const OpenGpu& open_gpu) {
  // It is never unloaded: its threads and exit handlers may outlive the run.
  void* library = dlopen(std::filesystem::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(fmt::format("it did not load: {}", dlerror()));
  const auto* kernel = static_cast<const drift_kernel*>(dlsym(library, "drift_my_kernel"));
  if (kernel == nullptr) throw UsageError("it has no DRIFT_KERNEL(...) of <drift/kernel.h>");
  if (kernel->version != DRIFT_KERNEL_VERSION)
    throw UsageError("it was built with another release's <drift/kernel.h>");
  if (kernel->op == nullptr || *kernel->op == '\0')
    throw UsageError("its DRIFT_KERNEL names no operation");
  RequireItsOwnLibraries(library);

  UserKernel loaded{kernel->name, {&HostDevice(), [](Device*) {}}};
  loaded.describe = [kernel, operations = OperationsIn(kernel->op),
                     threads = std::ranges::max(options.threads)](const Problem& problem,
                                                                  const Query& query) {
    if (!operations.contains(&OperationOf(problem)))
      throw Unsupported(fmt::format("it computes {}", kernel->op));
    Facts settings;
    if (kernel->arithmetic != nullptr) settings["declares"] = std::string(kernel->arithmetic);
    if (kernel->memory == DRIFT_HOST)
      settings["threads"] = int64_t{query.circumstances.threads.value_or(threads)};
    return Variant{"", settings, {}};
  };
  if (kernel->memory != DRIFT_HOST) loaded.device = open_gpu();
  loaded.prepare = [kernel, device = loaded.device](const Problem& problem,
                                                    const Variant& variant) {
    return std::make_unique<LibraryRunner>(*kernel, *device, problem, variant);
  };
  return loaded;
}

}  // namespace drift
