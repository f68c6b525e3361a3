#pragma once

#include <filesystem>
#include <optional>

#include "kernels/backend.h"
#include "kernels/cuda/library_search.h"
#include "kernels/cuda/plugin.h"
#include "kernels/cuda/plugin_library.h"

namespace drift {

// The plug-ins beside the program, or where it is installed, and the GPU that they open. Nothing is
// ever unloaded.
class CudaPlugins {
 public:
  struct Plugin {
    std::filesystem::path file;
    void* library = nullptr;  // Null if it did not load.
    std::vector<PluginLibrary> libraries = {};
    std::string trouble = {};  // Why it did not load, or cannot use the GPU.
    std::string missing = {};  // Its main library, if that is the reason.
  };

  // Tries the newest CUDA first, and stops at one that can use the GPU.
  explicit CudaPlugins(const BackendOptions& options);

  // Throws Unavailable, or whatever went wrong unexpectedly.
  std::unique_ptr<Backend> Open(const std::string& name);

  // The GPU. Throws as Open does.
  std::shared_ptr<Device> Share() const;

  // Null if none could.
  Device* device() const { return device_.device.get(); }
  const std::vector<Plugin>& tried() const { return tried_; }

  // Those for the CUDA in use, or failing that for the last one that loaded, up to the first that
  // loads with a cuDNN that fits.
  const std::vector<Plugin>& CudnnPlugins();

 private:
  // `needed` must all be in one root, and `companions` are taken from it if they are there.
  Plugin Load(const std::filesystem::path& file, const std::vector<std::string>& needed,
              const std::vector<std::string>& companions) const;
  std::string WhyNoDevice() const;

  std::optional<LibraryRoot> chosen_root_;
  std::vector<Plugin> tried_;
  int major_ = 0;
  PluginDevice device_;
  bool failed_unexpectedly_ = false;
  std::optional<std::vector<Plugin>> cudnn_;
};

}  // namespace drift
