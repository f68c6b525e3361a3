// --kernel=FILE.py:FUNCTION, and drift.run's function. The other side is drift.frameworks.user.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <system_error>

#include "kernels/json.h"
#include "kernels/own_kernel.h"
#include "kernels/python/python_backend.h"
#include "kernels/user/user_kernel.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

// drift.run listens there, and serves one process at a time. The lock lasts as long as this one.
int Connect(const std::filesystem::path& file) {
  const int folder = open(file.parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (flock(folder, LOCK_EX | LOCK_NB) != 0)
    throw Unavailable("a function cannot move to a fresh process; give it as FILE.py:FUNCTION");
  // By way of the folder, since an address is shorter than a path may be.
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  fmt::format_to_n(address.sun_path, sizeof(address.sun_path) - 1, "/proc/self/fd/{}/{}", folder,
                   file.filename().string());
  const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot reach drift.run");
  return descriptor;
}

// On the GPU if its framework has one.
std::shared_ptr<Backend> Open(const PythonService& service, const BackendOptions& options) {
  try {
    const std::shared_ptr<Interpreters> python = StartPython(service, options);
    std::shared_ptr<Backend> on_cpu = MakePythonBackend(python, false);
    try {
      return options.use_gpu ? MakePythonBackend(python, true) : on_cpu;
    } catch (const Unavailable&) {
      return on_cpu;
    }
  } catch (const Unavailable& error) {
    throw UsageError(error.what());
  }
}

}  // namespace

UserKernel LoadPythonKernel(const std::filesystem::path& file, const std::string& function,
                            const BackendOptions& options) {
  Json argument{{"file", std::filesystem::absolute(file)}, {"function", function}};
  for (const Operation* operation : AllOperations())
    argument["families"][std::string(operation->name())] = operation->family();
  const std::shared_ptr<Backend> backend =
      Open({kOwnBackend, "user", argument.dump(), is_socket(file) ? Connect(file) : -1}, options);

  UserKernel kernel{function, {backend, &backend->device()}, backend->Libraries()};
  kernel.is_in_python = true;
  kernel.describe = [backend](const Problem& problem, const Query& query) {
    const Listing listing = backend->List(problem, {.circumstances = query.circumstances});
    if (listing.variants.empty()) throw Unsupported(listing.unsupported.at(0).reason);
    return listing.variants.front();
  };
  kernel.prepare = std::bind_front(&Backend::Prepare, backend);
  return kernel;
}

}  // namespace drift
