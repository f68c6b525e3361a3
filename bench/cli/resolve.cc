#include "bench/cli/resolve.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <sstream>
#include <utility>

#include "bench/base/output_file.h"
#include "bench/import/named_suites.h"
#include "bench/import/tables/table.h"
#include "kernels/backend_list.h"
#include "kernels/own_kernel.h"
#include "reference/cpu/threads.h"
#include "reference/tensor/files/tensor_file.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

constexpr size_t kMostListedProblems = 5000;

double ParseMinTime(std::string_view text) {
  static const std::map<std::string_view, double> per_second{
      {"", 1}, {"s", 1}, {"ms", 1e3}, {"us", 1e6}, {"ns", 1e9}};
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const auto unit = per_second.find({end, text.end()});
  if (error == std::errc() && unit != per_second.end() && number >= 0 &&
      number / unit->second <= 1e6) {
    return number / unit->second;
  }
  throw UsageError(fmt::format(
      "--benchmark_min_time: '{}' is neither a time of 0 to 1000000 s, as in 0.5s, 10ms or 50us, "
      "nor a count of calls, as in 100x",
      text));
}

bool HoldsTable(const std::string& /*path*/, std::string_view start) {
  std::string hint;
  return start.find('\0') == std::string_view::npos && HasTableHeader(start, hint);
}

constexpr FileKind kTable{"a table of problems", HoldsTable};

void WriteProblemTable(const std::string& path, const ProblemSet& set) {
  std::vector<ListedProblem> problems;
  for (const Problem& problem : set.problems) {
    const auto usage = set.usage.find(NameOf(problem));
    problems.push_back({problem, usage == set.usage.end() ? Usage() : usage->second});
  }
  const auto write = [&](std::ostream& out) { out << TableOf(problems) << std::flush; };
  if (path == "-") return write(std::cout);
  CheckOutput("--write_problems", path, kTable);
  WriteOutput(path, kTable, write);
}

void ApplyRerun(const std::string& name, ProblemFlags& flags, Selection& selection) {
  if (!flags.operations.empty() || flags.HasMoreThanOperations() || !selection.backends.empty() ||
      !selection.filter.empty()) {
    throw UsageError(
        "--rerun names the problem, the back end and the variant; of the flags that choose them, "
        "only --seed and tensor files go with it");
  }
  std::istringstream text(name);
  std::array<std::string, 5> parts;
  for (std::string& part : parts) std::getline(text, part, '/');
  if (!std::getline(text, selection.rerun_variant) || selection.rerun_variant.empty()) {
    throw UsageError("--rerun: '" + name + "' is not op/dtype/shape/input/backend/variant");
  }
  const auto& [operation, types, shape, input, backend] = parts;
  const size_t arrow = types.find("_to_");
  flags.operations = {operation};
  flags.dtypes = {types.substr(0, arrow)};
  if (arrow != std::string::npos) flags.out_dtypes = {types.substr(arrow + 4)};
  flags.shapes = {shape};
  flags.inputs = {input};
  selection.backends = {backend};
  selection.search = Search::kNone;
}

class Resolver {
 public:
  Resolver(const Flags& flags, GivenFlags given, Command& command)
      : flags_(flags),
        given_(std::move(given)),
        command_(command),
        set_(command.job.set),
        selection_(command.job.selection),
        run_(command.job.run) {}

  bool Resolve() {
    ResolveExtent();
    if (!given_.rerun.empty()) ApplyRerun(given_.rerun, given_.problems, selection_);
    ResolveTiming();
    for (const auto& study : command_.studies) study->Prepare(flags_, given_.problems);
    if (!ResolveProblems()) return false;
    for (const auto& study : command_.studies) study->Validate(flags_, given_.problems);
    ResolveBackends();
    ResolveThreads();
    ResolveReport();
    return true;
  }

 private:
  void ResolveExtent() {
    // Only a wide search has every split count.
    const bool wide = given_.search == "wide" ||
                      (given_.problems.suite == "sweep-splits" && given_.search.empty());
    selection_.search = given_.search == "all" ? Search::kAll
                        : wide                 ? Search::kWide
                                               : Search::kQuick;
    if (flags_.Given("--runs")) run_.model_runs = run_.runs;
    if (command_.report.resume && command_.report.file.empty())
      throw UsageError("--resume needs the --benchmark_out of the run that it is to finish");
    if (given_.shard.empty()) return;
    const size_t slash = given_.shard.find('/');
    if (slash == std::string::npos)
      throw UsageError(fmt::format("--shard: '{}' is not I/N, as in 2/8", given_.shard));
    const int count = ParseNumber("--shard's N", given_.shard.substr(slash + 1), 1, 100000);
    // Job arrays count from 0 or from 1, and either way must cover every share once.
    const int index = ParseNumber("--shard's I", given_.shard.substr(0, slash), 0, count);
    selection_.shard = {index == 0 ? count : index, count};
  }

  void ProtectInputFiles() const {
    std::vector<NamedFile> inputs;
    for (const std::string& list : given_.problems.lists) inputs.push_back({"--problems", list});
    for (const auto& [name, argument] : given_.problems.files)
      inputs.push_back({FileFlag(name), argument});
    for (const auto& study : command_.studies)
      std::ranges::copy(study->FilesRead(), std::back_inserter(inputs));
    for (const std::string& output : {given_.write_problems, command_.report.file}) {
      for (const auto& [flag, argument] : inputs) {
        if (std::error_code ignored;
            std::filesystem::equivalent(PathOfTensor(argument), output, ignored))
          throw UsageError(
              fmt::format("{} is read by {}, so it cannot be written too", output, flag));
      }
    }
  }

  // Returns whether there is anything to run.
  bool ResolveProblems() {
    if (given_.problems.suite == "list") {
      std::cout << SuiteListText();
      return false;
    }
    ProtectInputFiles();
    if (set_.problems.empty()) ChooseProblems(given_.problems, set_);
    if (!given_.write_problems.empty()) {
      WriteProblemTable(given_.write_problems, set_);
      return false;
    }
    if (set_.usage.size() > kMostListedProblems) {
      throw UsageError(fmt::format("{} problems are more than one run takes ({}); use --top",
                                   set_.usage.size(), kMostListedProblems));
    }
    if (!set_.worker_flag.empty()) command_.job.arguments.push_back(set_.worker_flag);
    return true;
  }

  void ResolveBackends() {
    std::vector<std::string> known = KnownBackends();
    selection_.backends_named = !selection_.backends.empty();
    if (!selection_.backends_named) selection_.backends = known;
    if (!selection_.backend_options.kernels.empty() && selection_.rerun_variant.empty() &&
        std::ranges::count(selection_.backends, kOwnBackend) == 0)
      selection_.backends.emplace_back(kOwnBackend);
    for (const std::string& name : selection_.backends) {
      if (std::ranges::count(known, name) +
              std::ranges::count(command_.studies, name, &Study::OwnBackend) >
          0)
        continue;
      throw UsageError(
          fmt::format("--backend: '{}' is not one of {}", name, fmt::join(known, ", ")));
    }
    ResolvePython();
    if (given_.device == "cpu") {
      selection_.backend_options.use_gpu = false;
      for (const BackendName& backend : BackendNames()) {
        if (!backend.on_cpu && std::erase(selection_.backends, backend.name) > 0 &&
            selection_.backends_named) {
          throw UsageError(
              fmt::format("--backend={} needs a GPU, but --device is cpu", backend.name));
        }
      }
    } else if (!given_.device.empty()) {
      selection_.backend_options.gpu_index =
          ParseNumber("--device (cpu, or a GPU's number)", given_.device, 0, 1023);
      selection_.gpu_required = true;
    }
    const std::string& libraries = selection_.backend_options.libraries;
    if (std::error_code ignored; !libraries.empty() && !std::filesystem::exists(libraries, ignored))
      throw UsageError("--libs: Path does not exist: " + libraries);
    for (const Isa isa : kAllIsas) {
      if (NameOf(isa) == given_.isa) selection_.isa_cap = isa;
    }
  }

  void ResolvePython() {
    BackendOptions& options = selection_.backend_options;
    const char* installed_in = std::getenv("DRIFT_PYTHON");
    if (options.python.empty() && installed_in != nullptr) options.python = installed_in;
    if (options.python == "none") options.python.clear();
    for (const BackendName& backend : BackendNames()) {
      if (backend.in_python && options.python.empty() && !selection_.backends_named)
        std::erase(selection_.backends, backend.name);
    }
  }

  void ResolveThreads() {
    const size_t named = selection_.rerun_variant.rfind("threads:");
    if (named != std::string::npos) given_.threads = {selection_.rerun_variant.substr(named + 8)};
    selection_.backend_options.threads_given = !given_.threads.empty();
    if (given_.threads.empty()) given_.threads = {"1", std::to_string(DefaultThreads())};
    std::vector<int>& counts = selection_.backend_options.threads;
    for (const std::string& text : given_.threads) {
      const int count = ParseNumber("--threads", text, 1,
                                    std::min(ThreadLimit(), std::max(1024, DefaultThreads())));
      if (std::ranges::count(counts, count) == 0) counts.push_back(count);
    }
  }

  void ResolveTiming() {
    TimingOptions& timing = run_.timing;
    std::string_view text = given_.min_time;
    if (text.ends_with('x')) {
      text.remove_suffix(1);
      timing.iterations = ParseNumber<int64_t>("--benchmark_min_time", text, 1, 1000000000);
    } else if (!text.empty()) {
      const double seconds = ParseMinTime(text);
      if (seconds > 0) timing.min_seconds = seconds;
      if (seconds == 0) timing.iterations = 1;
    } else if (given_.quick) {
      timing.min_seconds = TimingOptions::kQuickSeconds;
    }
    timing.cold_cache = given_.cache != "hot";
    if (given_.dry_run) timing.TimeOneCall();
  }

  void ResolveReport() {
    ReportOptions& report = command_.report;
    const std::map<std::string, OutputFormat> formats{{"console", OutputFormat::kConsole},
                                                      {"json", OutputFormat::kJson},
                                                      {"csv", OutputFormat::kCsv}};
    report.display.format = formats.at(given_.format);
    report.display.aggregates_only |= report.file_style.aggregates_only;
    report.file_style.format = formats.at(given_.file_format);
    report.file_style.all_rows = report.display.all_rows;
    report.file_style.verbose = report.display.verbose;
    report.file_style.all_models = report.display.all_models =
        report.display.all_rows || selection_.backends_named ||
        !selection_.backend_options.recipes.empty();
    const std::set<std::string> yes{"true", "yes", "on", "1"};
    const std::set<std::string> no{"false", "no", "off", "0"};
    if (given_.colour != "auto" && !yes.contains(given_.colour) && !no.contains(given_.colour))
      throw UsageError(
          fmt::format("--benchmark_color: '{}' is not auto, true or false", given_.colour));
    report.display.colour = given_.colour == "auto"
                                ? isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr
                                : yes.contains(given_.colour);
    for (const std::string& pair : given_.context) {
      const size_t equals = pair.find('=');
      if (equals == 0 || equals == std::string::npos) {
        throw UsageError(fmt::format("--benchmark_context: '{}' is not KEY=VALUE", pair));
      }
      command_.context[pair.substr(0, equals)] = pair.substr(equals + 1);
    }
  }

  const Flags& flags_;
  GivenFlags given_;
  Command& command_;
  ProblemSet& set_;
  Selection& selection_;
  RunSettings& run_;
};

}  // namespace

std::vector<std::string> KnownBackends() {
  std::vector<std::string> names;
  for (const BackendName& backend : BackendNames()) names.push_back(backend.name);
  return names;
}

bool ResolveFlags(const Flags& flags, GivenFlags given, Command& command) {
  return Resolver(flags, std::move(given), command).Resolve();
}

}  // namespace drift
