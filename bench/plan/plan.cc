#include "bench/plan/plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/base/exit_status.h"
#include "bench/import/in_use.h"
#include "bench/plan/budget.h"
#include "bench/plan/defaults.h"
#include "bench/plan/name_filter.h"
#include "reference/operation.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

void RequireWhatWasNamed(const Selection& selection, const Backends& backends) {
  const auto models = [&](const auto& open) {
    return open->device().source() == Source::kModelled &&
           open->name() != selection.unfiltered_backend;
  };
  if (!selection.backend_options.recipes.empty() &&
      std::ranges::none_of(backends.available, models))
    throw UsageError("--recipe needs the back end that models GPUs, and --backend leaves it out");
  for (const std::string& name : selection.backends) {
    if (selection.backends_named && backends.unavailable.contains(name))
      throw CannotTell(fmt::format("{} is unavailable: {}", name, backends.unavailable.at(name)));
  }
  if (selection.gpu_required && !backends.why_no_gpu.empty())
    throw CannotTell("the GPU is unavailable: " + backends.why_no_gpu);
}

bool HasMeasuredGpu(const std::vector<Case>& cases) {
  return std::ranges::any_of(cases, [](const Case& planned) {
    const Device& device = planned.backend->device();
    return !device.is_host() && device.source() == Source::kMeasured;
  });
}

std::vector<std::string> OtherFamilies(const Problem& problem) {
  std::vector<std::string> families;
  for (const Operation* operation : AllOperations()) {
    if (operation->family() != OperationOf(problem).family())
      families.emplace_back(operation->family());
  }
  return families;
}

class Planner {
 public:
  Planner(const ProblemSet& set, const Selection& selection, const Backends& backends,
          const Announce& announce)
      : set_(set),
        selection_(selection),
        backends_(backends),
        announce_(announce),
        filter_(selection.filter) {}

  std::vector<ProblemPlan> Plan() {
    std::vector<ProblemPlan> plans;

    for (const Problem& problem : set_.problems) {
      if (!filter_.CanMatch(NameOf(problem) + "/", OtherFamilies(problem))) continue;
      // One of a suite or a log that is too large is left out instead.
      if (set_.suite.empty() && set_.usage.empty()) RefuseIfTooLarge(problem);
      ProblemPlan plan{problem, {}, {}, {}};
      bool selected = false;
      for (const auto& backend : backends_.available) {
        if (backend->Computes(OperationOf(problem))) selected |= AddBackend(*backend, plan);
      }
      if (selected) plans.push_back(std::move(plan));
    }
    if (plans.empty()) throw UsageError(NoMatchMessage());
    if (dealt_ > 0) return plans;
    const bool trouble =
        std::ranges::any_of(plans, [](const ProblemPlan& plan) { return !plan.trouble.empty(); });
    if (!trouble) throw CannotTell("nothing that was selected can run:" + reasons_);
    return plans;
  }

 private:
  // Unasked, a model runs only where it may explain another row's bits.
  bool WantsModels(const ProblemPlan& plan) const {
    const auto on_gpu = [](const Case& each) { return !each.backend->device().is_host(); };
    return selection_.with_models || !selection_.backend_options.recipes.empty() ||
           filter_.ChoosesWithin(NameOf(plan.problem) + "/") ||
           !selection_.unfiltered_backend.empty() || std::ranges::any_of(plan.cases, on_gpu);
  }

  // Returns whether the selection matches anything of the back end's, with a row or without.
  bool AddBackend(const Backend& backend, ProblemPlan& plan) {
    const std::string prefix = fmt::format("{}/{}/", NameOf(plan.problem), backend.name());
    const bool always = backend.name() == selection_.unfiltered_backend;
    const auto wanted = [&](const std::string& variant) {
      if (always) return true;
      if (selection_.rerun_variant.empty()) return filter_.Matches(prefix + variant);
      return variant == selection_.rerun_variant || variant == "*";
    };
    Query query{selection_.search, selection_.rerun_variant};
    if (query.named.empty())
      query.named = filter_.LiteralAfter(fmt::format("/{}/", backend.name()));
    if (!filter_.TakesAllThatStartWith(prefix)) query.wanted = wanted;
    const Problem problem = AsRunBy(backend, plan.problem);
    Listing listing;
    std::string excuse;
    std::string logged = LoggedVariant(plan.problem, backend);
    try {
      listing = List(backend, problem, prefix, query, plan.trouble);
      if (!logged.empty()) {
        logged = IncludeLoggedVariant(logged, listing, [&](const std::string& name) {
          return List(backend, problem, prefix + name, {Search::kNone, name}, plan.trouble);
        });
      }
      if (selection_.with_choices || query.named.find("choice:") != std::string::npos)
        AddChoices(listing);
      if (!listing.trouble.empty()) plan.trouble = listing.trouble;
      if (!always)
        excuse = WhyLeftOut(selection_, !set_.suite.empty(), backend, plan.problem, problem,
                            HasMeasuredGpu(plan.cases));
    } catch (const UsageError&) {
      throw;
    } catch (const std::exception& error) {
      plan.trouble =
          fmt::format("listing the variants of {} failed: {}", backend.name(), error.what());
      listing = {};
      listing.left_out.push_back({"*", plan.trouble});
    }
    if (selection_.only_defaults) {
      listing.filtered_out += std::ssize(listing.variants);
      KeepRepeatableDefaults(listing.variants);
      listing.filtered_out -= std::ssize(listing.variants);
    }
    const bool wants_all =
        OperationOf(problem).Flops(problem) <= selection_.unrequested_gflop * 1e9;
    if (excuse.empty() && !selection_.backends_named && selection_.search == Search::kQuick &&
        !wants_all) {
      const bool with_models = WantsModels(plan);
      for (Variant& variant : listing.variants) variant.on_request |= variant.model && !with_models;
      LeaveOutUnrequested(backend.name(), wanted, listing);
    }

    Census census{std::string(backend.name()), std::ssize(listing.variants) + listing.filtered_out,
                  listing.filtered_out, std::move(listing.unsupported),
                  std::move(listing.left_out)};
    census.filtered_out += static_cast<int64_t>(std::erase_if(
        listing.variants, [&](const Variant& variant) { return !wanted(variant.name); }));
    bool selected = !listing.variants.empty();
    const auto explain = [&](const Omission& omission) {
      selected = true;
      reasons_ += fmt::format("\n  {}{}: {}", prefix, omission.variant, omission.reason);
    };
    for (auto* omissions : {&census.unsupported, &census.left_out}) {
      std::erase_if(*omissions, [&](const Omission& omission) {
        // Some of "*" may be wanted, and a cap must never be hidden.
        const bool stays =
            omission.variant == "*"
                ? wanted("*") || !listing.variants.empty() || omission.reason == plan.trouble
                : wanted(omission.variant) && !selection_.only_defaults;
        census.found += omission.count;
        census.filtered_out += stays ? 0 : omission.count;
        if (stays) explain(omission);
        return !stays;
      });
    }

    if (excuse.empty() || listing.variants.empty()) {
      const int64_t elsewhere = Deal(prefix, listing.variants);
      if (elsewhere > 0)
        explain(census.left_out.emplace_back(Omission{"*", "in another shard", elsewhere}));
      for (Variant& variant : listing.variants) {
        const bool in_use = IsLoggedVariant(variant.name, logged);
        plan.cases.push_back({prefix + variant.name, &backend, std::move(variant), in_use});
      }
    } else {
      explain(census.left_out.emplace_back(Omission{"*", excuse, std::ssize(listing.variants)}));
    }
    plan.census.push_back(std::move(census));
    return selected;
  }

  // Empty unless the problem's log names one of this back end's.
  std::string LoggedVariant(const Problem& problem, const Backend& backend) const {
    const auto usage = set_.usage.find(NameOf(problem));
    const std::string name = usage == set_.usage.end() ? "" : usage->second.MostCalled().variant;
    const std::string prefix = fmt::format("{}/", backend.name());
    // A CPU library's log comes from the copy that the program's framework loads, and not ours.
    const std::string library = name.substr(0, name.find('/'));
    for (const auto& open : backends_.available) {
      if (!open->is_framework() || !open->device().is_host() ||
          !open->Computes(OperationOf(problem)) || !IsPlainCpuCall(name) ||
          !open->Libraries().contains(fmt::format("{}_{}", open->name(), library)))
        continue;
      return open.get() == &backend ? "default" : "";
    }
    return name.starts_with(prefix) ? name.substr(prefix.size()) : "";
  }

  // A variant's shard follows from its name alone, so a machine that lists one more or less takes
  // nothing from the others. Returns how many went elsewhere.
  int64_t Deal(const std::string& prefix, std::vector<Variant>& variants) {
    dealt_ += std::ssize(variants);
    if (!selection_.shard) return 0;
    return static_cast<int64_t>(
        std::erase_if(variants, [&, shard = *selection_.shard](const Variant& variant) {
          const uint64_t hash = Random(0).Of(prefix).Of(variant.name).bits();
          return static_cast<int>(hash % shard.count) != shard.index - 1;
        }));
  }

  // If a search fails, what the back end can list without one is still worth running.
  Listing List(const Backend& backend, const Problem& problem, const std::string& prefix,
               Query query, std::string& trouble) const {
    const std::string step =
        fmt::format("listing {}* on the {}", prefix, backend.device().is_host() ? "CPU" : "GPU");
    try {
      announce_(step);
      return backend.List(problem, query);
    } catch (const UsageError&) {
      throw;
    } catch (const std::exception& error) {
      if (query.search == Search::kNone) throw;
      query.search = Search::kNone;
      announce_(step + " without a search");
      Listing listing = backend.List(problem, query);
      trouble = fmt::format("the search of {} failed: {}", backend.name(), error.what());
      listing.left_out.push_back({"*", trouble});
      return listing;
    }
  }

  std::string NoMatchMessage() const {
    std::string message = selection_.rerun_variant.empty()
                              ? fmt::format(
                                    "no benchmark matches '{}'; --benchmark_list_tests prints the "
                                    "names, and --rerun takes any full name",
                                    selection_.filter)
                              : fmt::format("--rerun: {} has no variant called '{}' here",
                                            selection_.backends.front(), selection_.rerun_variant);
    if (const std::string hint = WildcardHint(selection_.filter); !hint.empty())
      message += "\n  " + hint;
    for (const auto& [name, reason] : backends_.unavailable) {
      message += fmt::format("\n  {} is unavailable: {}", name, reason);
    }
    return message;
  }

  const ProblemSet& set_;
  const Selection& selection_;
  const Backends& backends_;
  const Announce& announce_;
  NameFilter filter_;
  int64_t dealt_ = 0;
  std::string reasons_;
};

}  // namespace

std::vector<ProblemPlan> MakePlan(const ProblemSet& set, const Selection& selection,
                                  const Backends& backends, const Announce& announce) {
  RequireWhatWasNamed(selection, backends);
  return Planner(set, selection, backends, announce).Plan();
}

Problem AsRunBy(const Backend& backend, Problem problem) {
  if (backend.is_reference()) problem.dtype = problem.out_dtype = DType::kF64;
  return problem;
}

}  // namespace drift
