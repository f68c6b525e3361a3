#include "bench/report/console.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "bench/base/text.h"
#include "bench/report/fold.h"
#include "bench/report/models.h"
#include "bench/report/summary.h"
#include "bench/report/table.h"
#include "bench/report/trade_offs.h"
#include "bench/report/usage.h"
#include "kernels/backend_list.h"
#include "reference/units.h"

namespace drift {
namespace {

constexpr size_t kMostNamesListed = 4;
constexpr int kFewVariants = 20;

std::string Plain(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string Pairs(const Json& object, std::string_view between) {
  std::vector<std::string> pairs;
  for (const auto& pair : object.items())
    pairs.push_back(fmt::format("{}{}{}", pair.key(), between, Plain(pair.value())));
  return fmt::format("{}", fmt::join(pairs, ", "));
}

std::string GpuText(const Json& context) {
  const Json& gpu = context["gpu"];
  if (gpu.is_null()) return "none in use: " + Plain(context["gpu_unavailable"]);
  return fmt::format("{}{}, compute capability {}, {} SMs, {}, driver {}for CUDA {}",
                     gpu["simulated"].get<bool>() ? "SIMULATED by the test stand-in: " : "",
                     Plain(gpu["name"]), Plain(gpu["compute_capability"]),
                     Plain(gpu["multiprocessors"]), BytesText(gpu["memory_bytes"]),
                     gpu.contains("driver") ? Plain(gpu["driver"]) + " " : "",
                     Plain(gpu["driver_cuda"]));
}

std::string Title(const Json& problem) {
  std::string title = Plain(problem["name"]);
  if (problem["out_dtype"] != problem["dtype"])
    title += ", " + Plain(problem["out_dtype"]) + " output";
  const Json& reference = problem["reference"];
  if (reference.is_null()) return title;
  title += ", error against " + Plain(reference["method"]);
  if (reference["sampled"].get<bool>())
    title += " on a sample of " + Plain(reference["sample"]) + ", and a projection of all";
  return title;
}

std::string RoundingText(const Json& problem) {
  std::vector<std::string> counts;
  const Json rounded = problem.value("rounded_inputs", Json::object());
  for (const auto& operand : rounded.items()) {
    if (operand.value() != 0)
      counts.push_back(fmt::format("{} of {}", Plain(operand.value()), operand.key()));
  }
  if (counts.empty()) return "";
  return Wrapped(fmt::format("Values changed by rounding the files to the problem's types: {}.",
                             fmt::join(counts, ", ")),
                 2);
}

// Never wrapped, so that it can be pasted.
std::string RerunText(const std::vector<Row>& rows) {
  std::string text;
  for (size_t shown = 0; const Row& row : rows) {
    if (!row.rerun.empty() && shown++ < kMostNamesListed)
      text += fmt::format("  Alone: {}\n", row.rerun);
  }
  return text;
}

int64_t Total(const Json& omissions) {
  int64_t total = 0;
  for (const Json& omission : omissions) total += omission["count"].get<int64_t>();
  return total;
}

// For each back end that found more than a glance can count.
std::string CensusText(const Json& problem) {
  std::string text;
  for (const auto& backend : problem["backends"].items()) {
    const Json& census = backend.value();
    if (census["found"] <= kFewVariants || census["run"] == 0) continue;
    const std::string filtered =
        census["filtered_out"] == 0
            ? ""
            : fmt::format(", {} filtered out", Plain(census["filtered_out"]));
    text += Wrapped(fmt::format("{}: {} found, {} run, {} unsupported, {} left out{}.",
                                backend.key(), Plain(census["found"]), Plain(census["run"]),
                                Total(census["unsupported"]), Total(census["left_out"]), filtered),
                    2);
  }
  return text;
}

// A line for each reason.
std::string OmissionsText(const Json& problem, const char* list, const char* label) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& backend : problem["backends"].items()) {
    for (const Json& omission : backend.value()[list]) {
      const std::string variant = omission["variant"];
      const bool whole =
          omission["count"] == backend.value()["found"] || backend.value()["run"] == 0;
      by_reason[omission["reason"]].push_back(
          variant != "*" ? backend.key() + "/" + variant
          : whole        ? backend.key()
                         : fmt::format("{} of {}", Plain(omission["count"]), backend.key()));
    }
  }
  std::string text;
  for (const auto& [reason, names] : by_reason) {
    text += Wrapped(fmt::format("{}: {}: {}.", label, Listed(names, kMostNamesListed), reason), 2);
  }
  return text;
}

std::string Bookkeeping(const Json& problem, const std::vector<Row>& rows) {
  std::string text = CensusText(problem) + OmissionsText(problem, "unsupported", "Unsupported") +
                     OmissionsText(problem, "left_out", "Left out");
  const bool simulated = std::ranges::count(rows, Source::kSimulated, &Row::source) > 0;
  for (const std::string& sentence : TradeOffs(rows))
    text += Wrapped((simulated ? "(Simulated) " : "") + sentence, 2);
  return text;
}

// They are not wrapped, so that a command in one can be pasted.
std::string AnswerText(std::vector<std::string> lines, const Json& problem,
                       const Studies& studies) {
  if (lines.size() > 1) {
    for (const auto& study : studies) lines.push_back(study->Untested(problem));
  }
  std::erase(lines, "");
  std::string text;
  for (const std::string& line : lines) text += "  " + line + "\n";
  return text;
}

std::optional<Columns> OwnColumns(const Json& problem, const Studies& studies) {
  for (const auto& study : studies) {
    if (std::optional<Columns> own = study->ColumnsFor(problem)) return own;
  }
  return std::nullopt;
}

std::vector<Row> RowsOf(const Results& results, size_t problem) {
  std::vector<Row> rows;
  results.ForEachRow(problem, [&](const Row& row) { rows.push_back(row); });
  return rows;
}

// Beside a GPU or the user's own output, the models that matter are those with the same bits.
void DropIdleModels(const std::vector<Row>& rows, std::vector<Line>& lines) {
  std::set<std::string> digests;
  for (const Row& row : rows) {
    if (row.on_gpu || row.is_observed) digests.insert(row.verdict.digest);
  }
  std::erase_if(lines, [&](const Line& line) {
    return !digests.empty() && line.row->variant.model && line.row->status == Status::kOk &&
           !digests.contains(line.row->verdict.digest);
  });
}

// Unless the user chose the back ends.
std::string FrameworkText(const Json& context) {
  const Json& chosen = context["flags"]["backends"];
  for (const BackendName& backend : BackendNames()) {
    // NumPy, which has no GPU half, is installed nearly everywhere and may not be the user's.
    const bool measured = backend.on_gpu && context["libraries"].contains(backend.name);
    if (backend.in_python ? measured : std::ranges::count(chosen, Json(backend.name)) == 0)
      return "";
  }
  return "\n" + Wrapped(
                    "Your framework was not measured: PyTorch and JAX bring their own libraries, "
                    "and give other bits. --python=FILE names the interpreter that has one.");
}

}  // namespace

std::string HeaderText(const Json& context, const OutputStyle& style) {
  const Json& build = context["build"];
  const Json& cpu = context["cpu"];
  std::string text =
      Wrapped(fmt::format("drift_bench {} ({}, {} build), seed {}", Plain(build["version"]),
                          Plain(build["commit"]), Plain(build["type"]), Plain(context["seed"])));
  text += Wrapped("GPU: " + GpuText(context));
  if (style.verbose && !context["gpu"].is_null()) {
    text +=
        Wrapped(fmt::format("GPU timing with a {} L2 cache; search {}, for up to {:g} s a problem",
                            Plain(context["gpu_cache"]), Plain(context["search"]),
                            context["search_seconds"].get<double>()));
  }
  text += Wrapped(fmt::format("CPU: {}, {} threads, {}", Plain(cpu["name"]), Plain(cpu["threads"]),
                              Plain(cpu["isa_in_use"])));
  if (!context["libraries"].empty())
    text += Wrapped("Libraries: " + Pairs(context["libraries"], " "));
  for (const auto& missing : context["unavailable_backends"].items()) {
    if (missing.value() != context["gpu_unavailable"])
      text += Wrapped(fmt::format("No {}: {}", missing.key(), Plain(missing.value())));
  }
  if (style.verbose && !context["environment"].empty())
    text += Wrapped("Environment: " + Pairs(context["environment"], "="));
  text +=
      "* is a library's default. Equal letters under bits are identical outputs, and ~ varies from "
      "run to run.\n";
  if (!style.verbose) return text;
  return text + Wrapped(
                    "+- is the standard deviation of the time; max rel and L2 rel are relative "
                    "errors; input bits are the significand bits of an input that survive a "
                    "product; workspace own is left to the library. A modelled row is a GPU's "
                    "arithmetic on the CPU, resting on "
                    "hardware (captures), on a paper (published) or on neither (assumed). That "
                    "grade covers the unit only, not the K order.");
}

std::string ProblemText(const Results& results, size_t index, const OutputStyle& style,
                        const Studies& studies) {
  const Json& problem = results.problems()[index];
  const std::vector<Row> rows = RowsOf(results, index);
  std::vector<Line> shown = Fold(rows, style.all_rows);
  if (!style.all_models) DropIdleModels(rows, shown);
  const std::optional<Columns> own = OwnColumns(problem, studies);
  const auto type = [&](const char* key) {
    return DTypeNamed(Plain(problem[key])).value_or(DType::kF32);
  };

  std::string text =
      "\n" + Wrapped(Title(problem)) + Wrapped(UsageText(problem, rows), 2) + RoundingText(problem);
  if (!shown.empty())
    text += TableText(shown, own.value_or(UsualColumns(type("dtype"), problem.contains("bytes"))),
                      style);
  if (style.verbose && shown.size() < rows.size()) {
    text += Wrapped(fmt::format("{} of {} variants are shown: the defaults, and the fastest of "
                                "each group with the same bits (x3: it stands for three). "
                                "--all_rows and the JSON have them all.",
                                shown.size(), rows.size()),
                    2);
  }
  text += RerunText(rows);
  if (style.verbose || rows.empty()) text += Bookkeeping(problem, rows);
  const std::vector<std::string> answer =
      own ? std::vector<std::string>() : Summarise(problem, rows);
  text += AnswerText(answer, problem, studies);
  if (!own && (style.verbose || answer.empty())) {
    for (const std::string& sentence : ModelSentences(rows, type("out_dtype")))
      text += Wrapped(sentence, 2);
  }
  for (const auto& study : studies) text += study->Text(problem, rows, style.all_rows);
  return text;
}

std::string FooterText(const Results& results, const OutputStyle& style, const Studies& studies) {
  RunSummary summary;
  int64_t omitted = 0;
  for (size_t index = 0; const Json& problem : results.problems()) {
    if (!OwnColumns(problem, studies)) summary.Add(problem, RowsOf(results, index));
    for (const Json& census : problem["backends"])
      omitted += Total(census["unsupported"]) + Total(census["left_out"]);
    ++index;
  }
  std::string text = AnswerText(summary.Lines(), Json(), studies);
  if (!text.empty()) text.insert(0, "\nThe problems together:\n");
  const Json& context = results.context();
  text += FrameworkText(context);
  const int64_t unclear = results.Count(Status::kUnclear);
  text += fmt::format("\nVariants: {} ok, {} wrong, {} failed{}.{}{}\n", results.Count(Status::kOk),
                      results.Count(Status::kWrong), results.Count(Status::kFailed),
                      unclear > 0 ? fmt::format(", {} unclear", unclear) : "",
                      context["complete"].get<bool>() ? "" : " The run is incomplete.",
                      omitted > 0 && !style.verbose
                          ? fmt::format(" {} more did not run; --verbose says why.", omitted)
                          : "");
  for (const Json& trouble : context["trouble"]) text += Wrapped("Trouble: " + Plain(trouble));
  for (const auto& study : studies) text += study->Footer(context);
  return text;
}

}  // namespace drift
