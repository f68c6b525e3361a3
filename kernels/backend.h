#pragma once

#include <memory>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "kernels/device.h"
#include "kernels/variant.h"
#include "reference/operation.h"

namespace drift {

// Thrown by Prepare or the first Run when the library turns a variant down. It is not a failure.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Thrown when a back end is opened on a machine that is not set up for it, with the cause and the
// remedy. Any other exception there is a failure.
class Unavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The first elements of a problem's tensors, in the back end's device memory.
struct Operands {
  std::vector<const std::byte*> inputs;  // In the operation's order, such as Gemm::Input.
  std::vector<std::byte*> outputs;       // Likewise.
};

// A variant that is ready to run, and owns what it needs for that. The harness works with one
// variant at a time, so a runner may set a library's global state when it is made.
class Runner {
 public:
  virtual ~Runner() = default;

  // Queues one execution on the device. Everything in here is timed.
  virtual void Run(const Operands& operands) = 0;
};

// How widely a back end with too many variants to run looks for them.
enum class Search { kNone, kQuick, kWide, kAll };

// What the user wants listed. A back end with few variants lists them all and ignores this.
struct Query {
  Search search = Search::kQuick;
  // A variant to list if it exists, whether or not the search would find it.
  std::string named = {};
  // Whether the filter takes a variant's name; empty if it takes all. Lets a search spend its
  // caps on those.
  std::function<bool(const std::string&)> wanted = {};
  bool only_named = false;  // Nothing else will be looked at, so it need not be listed.
  Circumstances circumstances = {};
};

// How a back end computes one operation, or a family of them.
struct Implementation {
  std::string_view operation;
  // Must allocate no tensors, and must give the same answer in every process.
  std::function<Listing(const Problem&, const Query&)> list;
  // The problem may differ from the listed one in its scalars, as a probe's does.
  std::function<std::unique_ptr<Runner>(const Problem&, const Variant&)> prepare;
};

// A library's ways to compute problems. A back end never times, checks or prints.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  virtual Device& device() const = 0;

  // The version of each library as loaded.
  virtual Facts Libraries() const = 0;

  virtual std::vector<Implementation> Table() const = 0;

  bool Computes(const Operation& operation) const { return Find(operation).has_value(); }
  // These two are only for problems that it computes.
  Listing List(const Problem& problem, const Query& query) const {
    return Find(OperationOf(problem)).value().list(problem, query);
  }
  std::unique_ptr<Runner> Prepare(const Problem& problem, const Variant& variant) const {
    return Find(OperationOf(problem)).value().prepare(problem, variant);
  }

  // The reference back end is given every problem widened to f64, and is no contender.
  virtual bool is_reference() const { return false; }

  // Its variants show how kernels are written, and are in no library that a program could call.
  virtual bool is_teaching() const { return false; }

  // It is what the user's own programs call, such as PyTorch, and manages streams and workspaces.
  virtual bool is_framework() const { return false; }

  virtual bool HeedsSmCount() const { return false; }

  // For a GPU: what a program would do first, and then the remedies if that can change the bits.
  virtual std::vector<StreamPlan> StreamPlans(const Variant& /*variant*/) const {
    return {{"workspace_per_stream"}};
  }

 protected:
  // A line of the table, from two member functions.
  template <typename Lister, typename Preparer>
  Implementation Line(std::string_view operation,
                      Listing (Lister::*list)(const Problem&, const Query&) const,
                      std::unique_ptr<Runner> (Preparer::*prepare)(const Problem&, const Variant&)
                          const) const {
    return {operation, std::bind_front(list, static_cast<const Lister*>(this)),
            std::bind_front(prepare, static_cast<const Preparer*>(this))};
  }

 private:
  std::optional<Implementation> Find(const Operation& operation) const {
    for (Implementation& line : Table()) {
      if (line.operation == operation.name() || line.operation == operation.family())
        return std::move(line);
    }
    return std::nullopt;
  }
};

// What the user chose that back ends need to know.
struct BackendOptions {
  std::vector<int> threads;  // A threaded CPU variant is listed once for each.
  int gpu_index = 0;
  std::string libraries = {};  // Where NVIDIA's libraries must come from; empty for anywhere.
  bool use_gpu = true;
  std::vector<std::string> recipes = {};  // The GPU kernels to model, instead of the usual ones.
  bool threads_given = false;  // Otherwise the last count is "all", which a library may differ on.
  // The user's interpreter. If empty, python3 serves the back ends that are asked for by name.
  std::string python = {};
  std::vector<std::string> kernels = {};  // The user's own, as --kernel names them.
};

}  // namespace drift
