#include "kernels/user/user_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "kernels/cpu/host_device.h"
#include "kernels/own_kernel.h"
#include "reference/error/declaration.h"
#include "reference/tensor/digest.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

namespace fs = std::filesystem;

struct Loaded {
  std::string digest;  // Of the file.
  UserKernel kernel;
};

// It goes into rows' names, which hold no regular-expression characters.
std::string AsWord(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < 128 && std::isalnum(letter) == 0; }, '_');
  return text;
}

Loaded Load(const std::string& argument, const BackendOptions& options, const Announce& announce,
            const OpenGpu& open_gpu) {
  const size_t suffix = argument.rfind(".py:");
  const bool in_python = suffix != std::string::npos;
  const fs::path file = in_python ? argument.substr(0, suffix + 3) : argument;
  const std::string function = in_python ? argument.substr(suffix + 4) : file.stem().string();
  if (argument.ends_with(".py") || function.empty())
    throw UsageError("name the function too, as FILE.py:FUNCTION");
  std::ostringstream content;
  if (std::error_code ignored; !(in_python && fs::is_socket(file, ignored)) &&
                               !(content << std::ifstream(file, std::ios::binary).rdbuf()))
    throw UsageError(fmt::format("cannot read {}, or it is empty", file.string()));

  Loaded loaded{DigestOfText(content.str()), {function, {&HostDevice(), [](Device*) {}}}};
  try {
    announce("loading " + argument);
    loaded.kernel = in_python ? LoadPythonKernel(file, function, options)
                              : LoadLibraryKernel(file, options, open_gpu);
  } catch (const UsageError&) {
    throw;
  } catch (const Unavailable& error) {
    loaded.kernel.describe = [why = std::string(error.what())](const Problem&,
                                                               const Query&) -> Variant {
      throw Unsupported(why);
    };
  } catch (const std::exception& error) {
    loaded.kernel.describe = [](const Problem&, const Query&) { return Variant(); };
    loaded.kernel.prepare = [why = std::string(error.what())](
                                const Problem&, const Variant&) -> std::unique_ptr<Runner> {
      throw std::runtime_error(why);
    };
  }
  loaded.kernel.name = AsWord(loaded.kernel.name);
  return loaded;
}

class UserBackend : public Backend {
 public:
  UserBackend(Loaded loaded, std::string variant)
      : loaded_(std::move(loaded)), variant_(std::move(variant)) {}

  std::string_view name() const override { return kOwnBackend; }
  Device& device() const override { return *loaded_.kernel.device; }

  bool is_framework() const override { return loaded_.kernel.is_in_python; }

  // The digest keeps an edited kernel from passing for the same set-up.
  Facts Libraries() const override {
    Facts libraries = loaded_.kernel.libraries;
    libraries.emplace(OwnLibrary(variant_), loaded_.digest);
    return libraries;
  }

  std::vector<Implementation> Table() const override {
    std::vector<Implementation> table;
    for (const Operation* operation : AllOperations())
      table.push_back({operation->name(), std::bind_front(&UserBackend::ListOne, this),
                       loaded_.kernel.prepare});
    return table;
  }

 private:
  Listing ListOne(const Problem& problem, const Query& query) const {
    Listing listing;
    try {
      if (IsTraining(problem)) throw Unsupported("a training is not one call");
      Variant variant = loaded_.kernel.describe(problem, query);
      Facts& settings = variant.settings;
      const bool declares = settings.contains("declares");
      settings["arithmetic"] = std::string(declares ? "declared" : "measured");
      const std::string declaration = declares ? Get<std::string>(settings, "declares") : "";
      variant.name = variant_;
      variant.arithmetic = ReadDeclaration(declaration, problem.dtype);
      listing.variants.push_back(std::move(variant));
    } catch (const Unsupported& why) {
      listing.unsupported.push_back({variant_, why.what()});
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("the arithmetic of kernel/{}: {}", variant_, error.what()));
    }
    return listing;
  }

  Loaded loaded_;
  std::string variant_;
};

}  // namespace

std::vector<std::unique_ptr<Backend>> OpenUserBackends(const BackendOptions& options,
                                                       const Announce& announce,
                                                       const OpenGpu& open_gpu) {
  std::vector<Loaded> kernels;
  std::multiset<std::string> names;
  for (const std::string& argument : options.kernels) {
    try {
      kernels.push_back(Load(argument, options, announce, open_gpu));
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("--kernel={}: {}", argument, error.what()));
    }
    names.insert(kernels.back().kernel.name);
  }
  std::vector<std::unique_ptr<Backend>> backends;
  for (Loaded& loaded : kernels) {
    // Namesakes, such as a kernel before and after an edit, go by their place among the flags.
    std::string variant = loaded.kernel.name;
    if (names.count(variant) > 1) variant += fmt::format("/flag:{}", backends.size() + 1);
    backends.push_back(std::make_unique<UserBackend>(std::move(loaded), variant));
  }
  return backends;
}

}  // namespace drift
