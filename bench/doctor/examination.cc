#include "bench/doctor/examination.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>

#include <algorithm>
#include <filesystem>

#include "bench/base/machine.h"
#include "kernels/backend_list.h"
#include "kernels/cuda/advice.h"
#include "kernels/cuda/plugin_loader.h"
#include "kernels/cuda/presence.h"
#include "kernels/cuda/support.h"
#include "kernels/variables.h"
#include "reference/units.h"

namespace drift {
namespace {

namespace fs = std::filesystem;

// With links followed, since the name of the real file tells the release.
std::string FileText(const std::optional<fs::path>& file) {
  std::error_code error;
  const fs::path real = fs::canonical(file.value_or(""), error);
  return error ? "" : real.string();
}

std::vector<fs::path> LoadedFiles(std::string_view prefix) {
  std::vector<fs::path> files;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* list) {
        static_cast<std::vector<fs::path>*>(list)->emplace_back(info->dlpi_name);
        return 0;
      },
      &files);
  std::erase_if(
      files, [&](const fs::path& file) { return !file.filename().string().starts_with(prefix); });
  return files;
}

// 13000 from "13.0", with `minor_weight` 10; 86 from "8.6", with 1.
int NumberOf(const std::string& version, int major_weight, int minor_weight) {
  return std::stoi(version) * major_weight +
         std::stoi(version.substr(version.find('.') + 1)) * minor_weight;
}

class Examination {
 public:
  Examination(const Selection& selection, const Channel& channel)
      : selection_(selection), channel_(channel) {}

  void Run() {
    DescribeMachine();
    DescribeDriver();
    Send("step", "opening the GPU");
    CudaPlugins plugins(selection_.backend_options);
    if (plugins.device() != nullptr) ExpectGpu();
    for (const CudaPlugins::Plugin& plugin : plugins.tried()) DescribePlugin(plugin);
    Send("step", "loading cuDNN");
    for (const CudaPlugins::Plugin& plugin : plugins.CudnnPlugins()) DescribePlugin(plugin);
    if (plugins.device() != nullptr) DescribeGpu(*plugins.device(), plugins.tried().back());
    OpenGpuBackends(plugins);
    for (const char* prefix : {"libcudnn_", "libnvrtc.", "libcuda.", "libnvidia-ml."}) {
      for (const fs::path& file : LoadedFiles(prefix)) Say("Also loaded", FileText(file));
    }
    OpenCpuBackends();
    OpenFrameworks();
    DescribeVariables();
    Conclude(plugins.device());
  }

 private:
  void Send(const char* type, const std::string& message) const {
    channel_.Send({{"type", type}, {"message", message}});
  }
  void Say(const std::string& label, const std::string& text) const {
    channel_.Send({{"type", "fact"}, {"label", label}, {"message", text}});
  }

  void ExpectGpu() {
    expects_gpu_ = selection_.backend_options.use_gpu;
    if (expects_gpu_) Send("expects_gpu", "");
  }

  void DescribeMachine() const {
    const Json context = MachineContext();
    const auto text = [&](const char* pointer) {
      return context[Json::json_pointer(pointer)].get<std::string>();
    };
    Say("drift_bench",
        fmt::format("{} ({}), {} build by {}", text("/build/version"), text("/build/commit"),
                    text("/build/type"), text("/build/compiler")));
    Say("System",
        fmt::format("{}, kernel {}, glibc {}", text("/os"), text("/kernel"), text("/glibc")));
    Say("CPU", fmt::format("{}, {} threads, {}", text("/cpu/name"),
                           context["cpu"]["threads"].dump(), text("/cpu/isa")));
    if (const std::string note = AdviceOnKernel(text("/kernel")); !note.empty()) Send("note", note);
  }

  // Before this process takes any memory, and whether or not CUDA works.
  void DescribeDriver() {
    Send("step", "asking the driver");
    const std::optional<std::string> release = nvml_.DriverVersion();
    const std::optional<int> cuda = nvml_.CudaVersion();
    Say("Driver", !release ? "none answers through NVML"
                           : fmt::format("{}, for CUDA up to {}", *release,
                                         cuda ? CudaVersionText(*cuda) : "unknown"));
    const std::vector<Nvml::Gpu> gpus = nvml_.Gpus();
    const bool is_there = !gpus.empty() || HasGpuOnBus();
    if (is_there && gpus.empty()) Say("GPUs", "one of NVIDIA's is on the PCI bus");
    if (selection_.gpu_required ||
        (is_there && !HidesEveryGpu(std::getenv("CUDA_VISIBLE_DEVICES"))))
      ExpectGpu();
    for (int index = 0; const Nvml::Gpu& gpu : gpus) {
      Say(index++ == 0 ? "GPUs" : "",
          fmt::format("{}, compute capability {}.{}, {}", gpu.name, gpu.architecture / 10,
                      gpu.architecture % 10, BytesText(static_cast<double>(gpu.total_bytes))));
      if (const std::string note = AdviceOnSharing(gpu); !note.empty()) Send("note", note);
    }
  }

  void DescribePlugin(const CudaPlugins::Plugin& plugin) const {
    Say("Plug-in", plugin.file.filename().string() +
                       (plugin.library == nullptr ? ", not loaded: " + plugin.trouble : ""));
    for (const PluginLibrary& library : plugin.libraries) {
      Say("  " + library.name,
          fmt::format("{}, built against {}: {}", library.loaded_version, library.built_version,
                      FileText(LoadedFile(library.file_name))));
      if (!library.mismatch.empty()) Send("problem", library.mismatch);
    }
  }

  void DescribeGpu(const Device& device, const CudaPlugins::Plugin& plugin) {
    const Facts facts = device.Describe();
    const auto& name = std::get<std::string>(facts.at("name"));
    const auto& driver = std::get<std::string>(facts.at("driver_cuda"));
    const bool simulated = device.source() == Source::kSimulated;
    Say("GPU in use",
        fmt::format("{}{}, number {}, {} SMs, driver for CUDA {}",
                    simulated ? "SIMULATED by the test stand-in: " : "", name,
                    Get<int64_t>(facts, "index"), Get<int64_t>(facts, "multiprocessors"), driver));
    Say("  memory",
        fmt::format("{} free of {}", BytesText(device.AvailableBytes()),
                    BytesText(static_cast<double>(Get<int64_t>(facts, "memory_bytes")))));
    const std::optional<int64_t> context = device.ContextBytes();
    Say("  context",
        context ? BytesText(static_cast<double>(*context)) : "size unknown without NVML");

    const int runtime = NumberOf(plugin.libraries.front().loaded_version, 1000, 10);
    const std::string lacking = WhyCudaLacksGpu(
        runtime, NumberOf(Get<std::string>(facts, "compute_capability"), 10, 1), name);
    lacks_code_ = !lacking.empty();
    if (lacks_code_) Send("problem", "outside the stand-in, " + lacking);
    if (NumberOf(driver, 1000, 10) < runtime) {
      Send(
          "note",
          fmt::format(
              "the driver is for CUDA {}, older than the runtime, so kernels that it would have to "
              "compile cannot run; update it if variants fail",
              driver));
    }
  }

  void OpenGpuBackends(CudaPlugins& plugins) {
    const Device* device = plugins.device();
    std::vector<std::unique_ptr<Backend>> open;
    for (const BackendName& backend : BackendNames()) {
      if (!backend.on_gpu || backend.in_python) continue;
      Send("step", "opening " + backend.name);
      try {
        const double before = device != nullptr ? device->AvailableBytes() : 0;
        open.push_back(plugins.Open(backend.name));
        if (!backend.on_cpu)
          Say(fmt::format("  {} handle", backend.name),
              BytesText(std::max(0.0, before - open.back()->device().AvailableBytes())));
        own_libraries_.merge(open.back()->Libraries());
        on_gpu_.push_back(backend.name);
      } catch (const Unavailable& error) {
        Send("problem", error.what());
        missing_.push_back(backend.name);
      } catch (const std::exception& error) {
        Send("problem",
             fmt::format("{}; free GPU memory if it is short, or try other libraries with --libs",
                         error.what()));
        missing_.push_back(backend.name);
      }
    }
  }

  void OpenCpuBackends() {
    std::vector<std::string> names;
    for (const BackendName& backend : BackendNames()) {
      if (!backend.in_python) names.push_back(backend.name);
    }
    BackendOptions options = selection_.backend_options;
    options.use_gpu = false;
    const Backends backends =
        OpenBackends(names, options, [&](const std::string& step) { Send("step", step); });
    Facts libraries;
    for (const auto& backend : backends.available) {
      libraries.merge(backend->Libraries());
      on_cpu_.emplace_back(backend->name());
    }
    for (const auto& [name, version] : libraries) {
      const std::vector<fs::path> files = LoadedFiles("lib" + (name == "onednn" ? "dnnl" : name));
      Say(name, fmt::format("{}: {}", std::get<std::string>(version),
                            files.empty() ? "built in" : FileText(files.front())));
    }
    for (const auto& [name, reason] : backends.unavailable)
      Send("note", fmt::format("no {}: {}", name, reason));
    own_libraries_.merge(libraries);
  }

  void OpenFrameworks() {
    std::vector<std::string> names;
    for (const BackendName& backend : BackendNames()) {
      if (backend.in_python && std::ranges::count(selection_.backends, backend.name) > 0)
        names.push_back(backend.name);
    }
    const std::string& python = selection_.backend_options.python;
    Say("Python", names.empty()
                      ? "not examined; --python=FILE names the one that has your framework"
                  : python.empty() ? "python3"
                                   : python);
    const Backends backends = OpenBackends(names, selection_.backend_options,
                                           [&](const std::string& step) { Send("step", step); });
    for (const auto& backend : backends.available) {
      (backend->device().is_host() ? on_cpu_ : frameworks_on_gpu_).emplace_back(backend->name());
      if (backend->device().is_host()) DescribeFramework(*backend);
    }
    for (const auto& [name, reason] : backends.unavailable)
      Send(backends.failed.contains(name) ? "problem" : "note",
           fmt::format("no {}: {}", name, reason));
    if (!frameworks_on_gpu_.empty())
      Say("  on the GPU", fmt::format("{}", fmt::join(frameworks_on_gpu_, ", ")));
  }

  // Its libraries' keys are its own name, and then those of ours.
  void DescribeFramework(const Backend& framework) const {
    const std::string prefix = fmt::format("{}_", framework.name());
    std::vector<std::string> different;
    for (const auto& [key, fact] : framework.Libraries()) {
      const bool is_part = key.starts_with(prefix);
      const std::string name = key.substr(is_part ? prefix.size() : 0);
      const auto own = own_libraries_.find(name);
      std::string text = std::get<std::string>(fact);
      if (own != own_libraries_.end() ? own->second != fact : name == "mkl")
        different.push_back(fmt::format("{} {}", name, text));
      if (own != own_libraries_.end())
        text += own->second == fact ? ", as ours"
                                    : ", and ours is " + std::get<std::string>(own->second);
      Say((is_part ? "    " : "  ") + name, text);
    }
    if (different.empty()) return;
    Send("note", fmt::format("{0} loads {1}, which drift_bench's own rows do not; read the {0} "
                             "rows for what your program gets",
                             framework.name(), fmt::join(different, " and ")));
  }

  void DescribeVariables() const {
    std::vector<std::string> lines;
    for (const auto& [name, value] : NumericVariables()) {
      const std::string effect = EffectOfVariable(name);
      lines.push_back(
          fmt::format("{}={}{}", name, value, effect.empty() ? "" : " (" + effect + ")"));
    }
    if (lines.empty()) lines.emplace_back("none that changes numerics is set");
    for (const char* name : {"LD_LIBRARY_PATH", "LD_PRELOAD"}) {
      if (const char* value = std::getenv(name)) lines.push_back(fmt::format("{}={}", name, value));
    }
    for (const std::string& line : lines) Say(&line == lines.data() ? "Variables" : "", line);
  }

  void Conclude(const Device* device) const {
    std::string verdict =
        fmt::format("No GPU can be used. These run on the CPU: {}.", fmt::join(on_cpu_, ", "));
    if (!frameworks_on_gpu_.empty())
      verdict =
          fmt::format("Only these start on the GPU: {}.", fmt::join(frameworks_on_gpu_, ", "));
    if (!on_gpu_.empty()) {
      verdict = fmt::format(
          "These start on the {}{}: {}.{} --selftest checks their results.",
          device->source() == Source::kSimulated ? "simulated " : "",
          Get<std::string>(device->Describe(), "name"), fmt::join(on_gpu_, ", "),
          missing_.empty() ? "" : fmt::format(" These do not: {}.", fmt::join(missing_, ", ")));
    }
    const auto is_unusable = [&](const std::string& name) {
      return std::ranges::count(missing_, name) > 0 ||
             (lacks_code_ && std::ranges::count(on_gpu_, name) > 0);
    };
    const bool is_fit = !expects_gpu_ || std::ranges::none_of(selection_.backends, is_unusable);
    channel_.Send({{"type", "verdict"}, {"message", verdict}, {"is_fit", is_fit}});
  }

  const Selection& selection_;
  const Channel& channel_;
  Nvml nvml_;
  std::vector<std::string> on_gpu_, on_cpu_, missing_, frameworks_on_gpu_;
  Facts own_libraries_;
  bool expects_gpu_ = false;
  bool lacks_code_ = false;  // For this GPU, in a CUDA that starts all the same.
};

}  // namespace

void Examine(const Selection& selection, const Channel& channel) {
  Examination(selection, channel).Run();
}

}  // namespace drift
