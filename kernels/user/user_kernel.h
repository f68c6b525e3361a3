#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "kernels/backend.h"

namespace drift {

// The GPU. It throws Unavailable if there is none to use.
using OpenGpu = std::function<std::shared_ptr<Device>()>;

// What one --kernel has loaded.
struct UserKernel {
  std::string name;
  std::shared_ptr<Device> device;
  Facts libraries = {};
  bool is_in_python = false;
  // Without its name and arithmetic. A declaration is the setting `declares`. Throws Unsupported.
  std::function<Variant(const Problem&, const Query&)> describe = nullptr;
  std::function<std::unique_ptr<Runner>(const Problem&, const Variant&)> prepare = nullptr;
};

// These throw a UsageError if the file does not hold a kernel.
UserKernel LoadLibraryKernel(const std::filesystem::path& file, const BackendOptions& options,
                             const OpenGpu& open_gpu);
UserKernel LoadPythonKernel(const std::filesystem::path& file, const std::string& function,
                            const BackendOptions& options);

}  // namespace drift
