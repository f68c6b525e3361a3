#include "kernels/backend_list.h"

#include <algorithm>
#include <array>

#include "kernels/cuda/plugin_loader.h"
#include "kernels/eigen/eigen_backend.h"
#include "kernels/model/model_backend.h"
#include "kernels/onednn/onednn_backend.h"
#include "kernels/openblas/openblas_backend.h"
#include "kernels/own_kernel.h"
#include "kernels/portable/portable_backend.h"
#include "kernels/python/python_backend.h"
#include "kernels/reference/reference_backend.h"
#include "kernels/splitk/splitk_backend.h"
#include "kernels/textbook/textbook_backend.h"
#include "kernels/user/user_backend.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

using Factory = std::unique_ptr<Backend> (*)(const BackendOptions&);

struct Entry {
  const char* name;
  // Null for a back end that lives in a plug-in or in Python.
  Factory open;
  bool in_python = false;
  bool on_gpu = open == nullptr;
};

constexpr Entry InPython(const char* name, bool on_gpu) { return {name, nullptr, true, on_gpu}; }

[[maybe_unused]] std::unique_ptr<Backend> NotBuilt(const BackendOptions& /*options*/) {
  throw Unavailable("its library was not found when drift_bench was built");
}

constexpr std::array kEntries{
    Entry{"cublas", nullptr},
    Entry{"cublaslt", nullptr},
    Entry{"cudnn", nullptr},
    Entry{"portable", nullptr},
    Entry{"splitk", nullptr},
    InPython("torch", /*on_gpu=*/true),
    InPython("jax", /*on_gpu=*/true),
    InPython("torch", /*on_gpu=*/false),
    InPython("jax", /*on_gpu=*/false),
    InPython("numpy", /*on_gpu=*/false),
    Entry{"eigen", MakeEigenBackend},
    Entry{"openblas", DRIFT_HAVE_OPENBLAS ? MakeOpenblasBackend : NotBuilt},
    Entry{"onednn", DRIFT_HAVE_ONEDNN ? MakeOnednnBackend : NotBuilt},
    Entry{"splitk", MakeSplitkBackend},
    Entry{"textbook", MakeTextbookBackend},
    Entry{"portable", MakePortableBackend},
    Entry{"reference", MakeReferenceBackend},
    Entry{"model", MakeModelBackend},
};

// Importing a framework takes seconds, so all are started before any is waited for.
class Frameworks {
 public:
  Frameworks(const std::vector<std::string>& names, const BackendOptions& options)
      : names_(names), options_(options) {}

  std::unique_ptr<Backend> Open(const Entry& wanted) {
    for (const Entry& entry : kEntries) {
      const std::string name = entry.name;
      if (entry.in_python && std::ranges::count(names_, name) > 0 && !started_.contains(name))
        started_.emplace(name, StartPython({name, name + "_backend"}, options_));
    }
    return MakePythonBackend(started_.at(wanted.name), wanted.on_gpu);
  }

 private:
  const std::vector<std::string>& names_;
  const BackendOptions& options_;
  std::map<std::string, std::shared_ptr<Interpreters>> started_;
};

}  // namespace

std::vector<BackendName> BackendNames() {
  std::vector<BackendName> names;
  for (const Entry& entry : kEntries) {
    auto known = std::ranges::find(names, entry.name, &BackendName::name);
    if (known == names.end()) known = names.insert(known, {entry.name});
    (entry.on_gpu ? known->on_gpu : known->on_cpu) = true;
    known->in_python = entry.in_python;
  }
  return names;
}

Backends OpenBackends(const std::vector<std::string>& names, const BackendOptions& options,
                      const Announce& announce) {
  Backends backends;
  std::optional<CudaPlugins> plugins;
  Frameworks frameworks(names, options);
  if (std::ranges::count(names, kOwnBackend) > 0) {
    backends.available = OpenUserBackends(options, announce, [&] {
      if (!options.use_gpu) throw Unavailable("it needs a GPU, but --device is cpu");
      if (!plugins) plugins.emplace(options);
      return plugins->Share();
    });
  }
  bool has_gpu = std::ranges::any_of(backends.available,
                                     [](const auto& open) { return !open->device().is_host(); });
  for (const Entry& entry : kEntries) {
    if (std::ranges::find(names, entry.name) == names.end()) continue;
    const bool on_gpu = entry.on_gpu;
    if (on_gpu && !options.use_gpu) continue;
    const bool on_cpu =
        !on_gpu || std::ranges::count(kEntries, std::string_view(entry.name), &Entry::name) > 1;
    const std::string label =
        on_gpu ? BackendName{entry.name, on_gpu, on_cpu}.GpuLabel() : entry.name;
    try {
      if (on_gpu && !entry.in_python && !plugins) {
        announce("opening the GPU");
        plugins.emplace(options);
      }
      announce("opening " + label);
      backends.available.push_back(entry.in_python ? frameworks.Open(entry)
                                   : on_gpu        ? plugins->Open(entry.name)
                                                   : entry.open(options));
      has_gpu |= on_gpu;
    } catch (const UsageError&) {
      throw;
    } catch (const std::exception& error) {
      backends.unavailable[label] = error.what();
      if (dynamic_cast<const Unavailable*>(&error) == nullptr) backends.failed.insert(label);
      if (on_gpu && backends.why_no_gpu.empty()) backends.why_no_gpu = error.what();
    }
  }
  // That a framework lacks the GPU is news only if it opened, and there is one.
  for (const BackendName& backend : BackendNames()) {
    if (!backend.in_python) continue;
    const std::string label = backend.GpuLabel();
    const bool is_absent = backends.unavailable.contains(backend.name);
    if (is_absent) backends.failed.erase(label);
    if (is_absent || (!has_gpu && !backends.failed.contains(label)))
      backends.unavailable.erase(label);
  }
  if (has_gpu) backends.why_no_gpu.clear();
  return backends;
}

}  // namespace drift
