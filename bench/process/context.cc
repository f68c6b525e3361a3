#include "bench/process/context.h"

#include <algorithm>
#include <array>

#include "bench/base/machine.h"
#include "bench/base/text.h"
#include "bench/plan/budget.h"
#include "kernels/variables.h"

namespace drift {
namespace {

constexpr int kFormatVersion = 1;

// The flags that decide which rows there are and what their figures mean, and have no key of their
// own.
Json DecidingFlags(const Selection& selection, const RunSettings& run) {
  const TimingOptions& timing = run.timing;
  Json flags{{"backends", selection.backends},
             {"rerun", selection.rerun_variant},
             {"threads", selection.backend_options.threads},
             {"runs", run.runs},
             {"max_gflop", OrNull(selection.max_gflop)},
             {"reference_gflop", run.reference_gflop},
             {"dump", !run.dump_directory.empty()},
             {"min_seconds", OrNull(timing.min_seconds)},
             {"iterations", OrNull(timing.iterations)},
             {"wall_seconds", OrNull(timing.wall_seconds)},
             {"warmup_seconds", timing.warmup_seconds},
             {"repetitions", timing.repetitions},
             {"random_interleaving", timing.interleave},
             {"perf_counters", timing.perf_counters},
             {"time_unit", timing.unit}};
  if (run.keep_sample) flags["keep_sample"] = true;
  return flags;
}

void DescribeBackends(const Backends& backends, Json& context) {
  Facts libraries;
  context["gpu"] = nullptr;
  for (const auto& backend : backends.available) {
    libraries.merge(backend->Libraries());
    if (!backend->device().is_host() && context["gpu"].is_null())
      context["gpu"] = ToJson(backend->device().Describe());
  }
  const std::string why = backends.why_no_gpu.empty() ? "no GPU back end was asked for"
                                                      : WithoutFolders(backends.why_no_gpu);
  context["gpu_unavailable"] = context["gpu"].is_null() ? Json(why) : Json();
  context["libraries"] = ToJson(libraries);
  context["unavailable_backends"] = Json::object();
  for (const auto& [name, reason] : backends.unavailable)
    context["unavailable_backends"][name] = WithoutFolders(reason);
}

}  // namespace

Json MakeContext(const Command& command, const Backends& backends,
                 const std::vector<ProblemPlan>& plans) {
  const auto& [arguments, set, selection, run] = command.job;
  Json context{{"drift_format", kFormatVersion},
               {"complete", false},
               {"resumed", 0},
               {"trouble", Json::array()}};
  context.update(MachineContext());
  DescribeBackends(backends, context);
  context["seed"] = set.seed;
  context["suite"] = set.suite.empty() ? Json() : Json(set.suite);
  if (!set.summary.empty()) context["problem_files"] = Json::parse(set.summary);
  context["shard"] =
      selection.shard ? Json{{"index", selection.shard->index}, {"count", selection.shard->count}}
                      : Json();
  context["filter"] = selection.filter;
  context["search"] =
      std::array{"none", "quick", "wide", "all"}[static_cast<size_t>(selection.search)];
  context["search_seconds"] = SearchSeconds(selection);
  context["gpu_cache"] = run.timing.cold_cache ? "cold" : "hot";
  context["flags"] = DecidingFlags(selection, run);
  context["environment"] = NumericVariables();
  for (const auto& study : command.studies) study->Describe(plans, context);
  for (const auto& [key, value] : command.context) {
    const auto adds = [&name = key](const auto& study) { return study->AddsLater(name); };
    if (context.contains(key) || key == "json_schema_version" ||
        std::ranges::any_of(command.studies, adds)) {
      throw UsageError("--benchmark_context: the result file uses the key '" + key + "' itself");
    }
    context[key] = value;
  }
  return context;
}

}  // namespace drift
