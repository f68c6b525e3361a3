#include "kernels/cuda/plugin_loader.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "kernels/cudnn/plugin.h"

namespace drift {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> PluginFile(const std::string& name) {
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& folder : {here, here / DRIFT_INSTALLED_PLUGIN_DIR}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  return std::nullopt;
}

// Each needs only those before it.
std::vector<std::string> CudaLibraries(int major) {
  return {fmt::format("libcudart.so.{}{}", major, major == 11 ? ".0" : ""),
          fmt::format("libcublasLt.so.{}", major), fmt::format("libcublas.so.{}", major)};
}

// cuDNN opens these by name when it needs them. It would then take another release's from
// LD_LIBRARY_PATH, and cuDNN 8 ends the process if it finds none.
std::vector<std::string> CudnnParts(int cuda_major, int major) {
  std::vector<std::string> names{cuda_major == 11 ? "libnvrtc.so.11.2"
                                                  : fmt::format("libnvrtc.so.{}", cuda_major)};
  for (const char* part : major == 8
                              ? std::vector{"ops_infer", "ops_train", "cnn_infer", "cnn_train"}
                              : std::vector{"graph", "ops", "engines_precompiled",
                                            "engines_runtime_compiled", "heuristic", "cnn"}) {
    names.push_back(fmt::format("libcudnn_{}.so.{}", part, major));
  }
  return names;
}

// Once a library is loaded from its file, the dynamic loader takes it for every mention of its
// name. Unlike LD_LIBRARY_PATH, that leaves the folder's other libraries alone.
void Preload(const LibraryRoot& root, const std::string& name, bool needed) {
  const std::optional<fs::path> file = root.Find(name);
  const std::optional<fs::path> loaded = LoadedFile(name);
  if (!file) return;
  if (std::error_code error; needed && loaded && !fs::equivalent(*loaded, *file, error)) {
    throw Unavailable(fmt::format("{} is loaded already, so {} cannot be; check LD_PRELOAD",
                                  loaded->string(), file->string()));
  }
  if (!loaded && dlopen(file->c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr && needed)
    throw Unavailable(dlerror());
}

// cublasGetVersion and cublasGetProperty answer with cuBLASLt's version, so only the files can show
// a mixed pair. Its rows would be labelled with the wrong release.
void RequireOneCublas(int major) {
  const std::optional<fs::path> classic = LoadedFile(fmt::format("libcublas.so.{}", major));
  const std::optional<fs::path> light = LoadedFile(fmt::format("libcublasLt.so.{}", major));
  if (!classic || !light || FromOneRelease(*classic, *light)) return;
  throw Unavailable(
      "cuBLAS and cuBLASLt were loaded from different installations; take one of them out of "
      "LD_LIBRARY_PATH or LD_PRELOAD, or choose one with --libs");
}

template <typename Function>
Function* Entry(void* library, const char* name) {
  void* entry = dlsym(library, name);
  if (entry == nullptr)
    throw Unavailable(
        "a plug-in is from another release of drift_bench; build or unpack it afresh");
  return reinterpret_cast<Function*>(entry);
}

// One cause and its remedy: those of the last plug-in that found its libraries, if any did.
std::string Reason(const std::vector<CudaPlugins::Plugin>& plugins, bool from_chosen_root) {
  std::vector<std::string> missing;
  for (auto plugin = plugins.rbegin(); plugin != plugins.rend(); ++plugin) {
    if (plugin->missing.empty()) return plugin->trouble;
    missing.push_back(plugin->missing);
  }
  return fmt::format(
      "{} not found{}; --libs=DIR must name a CUDA Toolkit, or a Python environment with PyTorch, "
      "that has it",
      fmt::join(missing, " or "), from_chosen_root ? " under --libs" : "");
}

}  // namespace

CudaPlugins::CudaPlugins(const BackendOptions& options) {
  if (!options.libraries.empty()) {
    chosen_root_.emplace(options.libraries);
  } else if (const char* usual = std::getenv("DRIFT_LIBS"); usual != nullptr && *usual != 0) {
    chosen_root_.emplace(usual);
  }
  for (const int major : {13, 12, 11}) {
    const std::optional<fs::path> file = PluginFile(fmt::format("libdrift_cuda{}.so", major));
    if (!file) continue;
    Plugin& plugin = tried_.emplace_back(Load(*file, CudaLibraries(major), {}));
    if (plugin.library == nullptr) continue;
    major_ = major;
    if (!plugin.trouble.empty()) continue;
    try {
      RequireOneCublas(major);
      Entry<decltype(DriftOpenCudaDevice)>(plugin.library, "DriftOpenCudaDevice")(options.gpu_index,
                                                                                  device_);
      return;
    } catch (const std::exception& error) {
      plugin.trouble = error.what();
      failed_unexpectedly_ |= dynamic_cast<const Unavailable*>(&error) == nullptr;
    }
  }
}

CudaPlugins::Plugin CudaPlugins::Load(const fs::path& file, const std::vector<std::string>& needed,
                                      const std::vector<std::string>& companions) const {
  Plugin plugin{file};
  const auto open = [&] {
    plugin.library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    plugin.trouble = plugin.library == nullptr ? dlerror() : "";
    return plugin.library != nullptr;
  };
  try {
    std::optional<LibraryRoot> source;
    if (chosen_root_ || !open()) {
      const bool missing = chosen_root_ || plugin.trouble.find("No such file") != std::string::npos;
      for (const LibraryRoot& root :
           chosen_root_ ? std::vector{*chosen_root_} : UsualLibraryRoots()) {
        const auto has = [&](const std::string& name) { return root.Find(name).has_value(); };
        if (!source && std::ranges::all_of(needed, has)) source = root;
      }
      if (!source && missing) {
        plugin.missing = needed.back();
        throw Unavailable(fmt::format("found no folder with {}", fmt::join(needed, ", ")));
      }
      for (size_t i = 0; source && i < needed.size(); ++i) Preload(*source, needed[i], true);
      if (!open()) {
        throw Unavailable(fmt::format(
            "{} did not load ({}); use libraries at least as new as those it was built with",
            file.filename().string(), plugin.trouble));
      }
    }
    if (const std::optional<fs::path> loaded = LoadedFile(needed.back())) {
      for (const std::string& name : companions) {
        Preload(LibraryRoot(loaded->parent_path()), name, false);
        if (source) Preload(*source, name, false);
        // cuDNN would fill the gap from wherever the dynamic loader looks.
        if (chosen_root_ && name.starts_with("libcudnn") && !chosen_root_->Find(name))
          throw Unavailable(name + " not found under --libs; install the whole of cuDNN there");
        if (name.ends_with(".so.8") && !LoadedFile(name) &&
            dlopen(name.c_str(), RTLD_LAZY) == nullptr)
          throw Unavailable(fmt::format("{}; install the whole of cuDNN 8", dlerror()));
      }
    }
    Entry<decltype(DriftListLibraries)>(plugin.library, "DriftListLibraries")(plugin.libraries);
    for (const PluginLibrary& library : plugin.libraries) plugin.trouble += library.mismatch;
  } catch (const Unavailable& error) {
    plugin.trouble = error.what();
  }
  return plugin;
}

const std::vector<CudaPlugins::Plugin>& CudaPlugins::CudnnPlugins() {
  if (cudnn_) return *cudnn_;
  cudnn_.emplace();
  for (const int major : {9, 8}) {
    const std::optional<fs::path> file =
        PluginFile(fmt::format("libdrift_cuda{}_cudnn{}.so", major_, major));
    if (!file) continue;
    cudnn_->push_back(
        Load(*file, {fmt::format("libcudnn.so.{}", major)}, CudnnParts(major_, major)));
    if (cudnn_->back().trouble.empty()) break;
  }
  return *cudnn_;
}

std::string CudaPlugins::WhyNoDevice() const {
  for (const int major : {13, 12, 11}) {
    if (!chosen_root_ || major_ != 0 || !chosen_root_->Find(CudaLibraries(major).front())) continue;
    if (PluginFile(fmt::format("libdrift_cuda{}.so", major))) continue;
    return fmt::format(
        "--libs holds CUDA {0}, and this build has no plug-in for it; build against a CUDA {0} "
        "with tools/setup, or use the wheel",
        major);
  }
  if (!tried_.empty()) return Reason(tried_, chosen_root_.has_value());
  return DRIFT_HAVE_CUDA ? "the CUDA plug-in (libdrift_cuda*.so) is not beside the program"
                         : "drift_bench was built without CUDA; tools/setup --stack=auto adds it";
}

std::shared_ptr<Device> CudaPlugins::Share() const {
  if (!device_.cuda && failed_unexpectedly_) throw std::runtime_error(WhyNoDevice());
  if (!device_.cuda) throw Unavailable(WhyNoDevice());
  return device_.device;
}

std::unique_ptr<Backend> CudaPlugins::Open(const std::string& name) {
  Share();
  if (name != "cudnn") {
    return std::unique_ptr<Backend>(Entry<decltype(DriftOpenCudaBackend)>(
        tried_.back().library, "DriftOpenCudaBackend")(name.c_str(), device_.cuda));
  }
  const std::vector<Plugin>& plugins = CudnnPlugins();
  if (plugins.empty())
    throw Unavailable(fmt::format(
        "drift_bench was built without cuDNN for CUDA {}; tools/setup can fetch it", major_));
  if (!plugins.back().trouble.empty()) throw Unavailable(Reason(plugins, chosen_root_.has_value()));
  return std::unique_ptr<Backend>(Entry<decltype(DriftOpenCudnnBackend)>(
      plugins.back().library, "DriftOpenCudnnBackend")(device_.cuda));
}

}  // namespace drift
