#include "bench/process/records.h"

#include <fmt/format.h>

#include "bench/base/text.h"
#include "bench/measure/checker.h"
#include "reference/tensor/files/tensor_file.h"

namespace drift {
namespace {

void AddOmissions(const std::vector<Omission>& omissions, Json& list) {
  for (const Omission& omission : omissions) {
    const std::string reason = WithoutFolders(omission.reason);
    if (!list.empty() && list.back()["variant"] == omission.variant &&
        list.back()["reason"] == reason) {
      list.back()["count"] = list.back()["count"].get<int64_t>() + omission.count;
    } else {
      list.push_back(
          {{"variant", omission.variant}, {"reason", reason}, {"count", omission.count}});
    }
  }
}

Json UsageEntry(const Usage& usage) {
  const auto text = [](const std::string& words) { return words.empty() ? Json() : Json(words); };
  return {{"calls", usage.Total()},
          {"label", text(usage.label)},
          {"compute", text(usage.MostCalled().compute)},
          {"in_use", text(usage.MostCalled().variant)}};
}

}  // namespace

Json ProblemEntry(const ProblemPlan& plan, const ProblemSet& set) {
  const Problem& problem = plan.problem;
  const Operation& operation = OperationOf(problem);
  Json backends = Json::object();
  for (const Census& census : plan.census) {
    // A back end that runs on both devices has a census for each.
    Json& entry = backends[census.backend];
    if (entry.is_null())
      entry = {{"found", 0},
               {"run", 0},
               {"filtered_out", 0},
               {"unsupported", Json::array()},
               {"left_out", Json::array()}};
    entry["found"] = entry["found"].get<int64_t>() + census.found;
    entry["filtered_out"] = entry["filtered_out"].get<int64_t>() + census.filtered_out;
    AddOmissions(census.unsupported, entry["unsupported"]);
    AddOmissions(census.left_out, entry["left_out"]);
  }
  Json entry{{"name", NameOf(problem)},
             {"op", operation.name()},
             {"dtype", NameOf(problem.dtype)},
             {"out_dtype", NameOf(problem.out_dtype)},
             {"input", NameOf(problem.input)},
             {"shape", ToJson(operation.Describe(problem))},
             {"flops", operation.Flops(problem)},
             {"input_digest", nullptr},
             {"reference", nullptr},
             {"sample_indices", OutputSampleIndices(problem)},
             {"backends", backends}};
  if (operation.IsBoundByMemory()) entry["bytes"] = InputBytes(problem) + OutputBytes(problem);
  if (const auto found = set.usage.find(NameOf(problem)); found != set.usage.end())
    entry["usage"] = UsageEntry(found->second);
  return entry;
}

Json ProblemInputsEntry(const Problem& problem, ProblemRun& run) {
  const LoadedInputs& inputs = run.inputs();
  const Reference& reference = run.judge().reference();
  size_t checked = 0;
  double ordinary = 0;
  for (size_t output = 0; const Answer& answer : run.judge().answers()) {
    checked += answer.reference().value.size();
    ordinary = std::fmax(ordinary, OperationOf(problem).OrdinaryError(
                                       problem, inputs.tensors, output++, answer.reference()));
  }
  const bool sampled = !reference.indices.empty();
  Json entry{{"input_digest", inputs.digest},
             {"reference",
              {{"method", reference.method},
               {"outputs_checked", checked},
               {"sampled", sampled},
               {"sample", sampled ? Json(reference.sample_description) : Json()}}}};
  if (ordinary > 0) entry["ordinary_l2_err"] = ordinary;
  if (!inputs.rounded.empty()) entry["rounded_inputs"] = inputs.rounded;
  return entry;
}

std::string RerunCommand(const Row& row, const Command& command) {
  const auto& [arguments, set, selection, run] = command.job;
  std::string text = "drift_bench --rerun=" + Quoted(row.FullName());
  if (set.seed != ProblemSet().seed) text += fmt::format(" --seed={}", set.seed);
  if (run.runs > RunSettings().runs) text += fmt::format(" --runs={}", run.runs);
  if (selection.isa_cap != Selection().isa_cap)
    text += fmt::format(" --isa={}", NameOf(selection.isa_cap));
  if (selection.backend_options.gpu_index != 0)
    text += fmt::format(" --device={}", selection.backend_options.gpu_index);
  if (!selection.backend_options.libraries.empty()) text += " --libs=DIR";
  if (row.is_framework && std::ranges::any_of(arguments, [](const std::string& argument) {
        return argument.starts_with("--python");
      }))
    text += " --python=FILE";
  for (const auto& [name, path] : set.files)
    text += fmt::format(" {}={}", FileFlag(name), Quoted(WithoutFolder(path)));
  for (const auto& study : command.studies) text += study->RerunFlags(row);
  return text;
}

}  // namespace drift
