// What the flags are called, and their help. resolve.cc works out what they mean together.
#include "bench/cli/command_line.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <climits>
#include <iostream>

#include "bench/base/build_info.h"
#include "bench/cli/help.h"
#include "bench/cli/resolve.h"
#include "bench/import/named_suites.h"

namespace drift {
namespace {

constexpr int64_t kMaxSeed = (int64_t{1} << 53) - 1;  // What every JSON reader holds exactly.

std::string InputsHelp() {
  std::string text;
  for (const InputKind kind : kGeneratedInputKinds) text += fmt::format("{}, ", NameOf(kind));
  return text.substr(0, text.size() - 2) + "; default uniform";
}

class Parser {
 public:
  explicit Parser(Command& command) : command_(command), job_(command.job) {
    flags_.Switch("--doctor", command.doctor, "Say which CUDA is in use, and whether it will work");
    AddProblemFlags();
    flags_.Group("Further questions");
    for (const auto& study : command.studies) study->AddFlags(flags_);
    AddRunFlags();
    AddBenchmarkFlags();
    flags_.Group("");
    flags_.Text("--problems_as_read", given_.problems.lists_as_read, "FILE", "");
  }

  bool Parse(const std::vector<std::string>& arguments, bool is_worker) {
    if (!is_worker) job_.arguments = flags_.FromEnvironment();
    job_.arguments.insert(job_.arguments.end(), arguments.begin(), arguments.end());
    if (std::ranges::count(arguments, "--help") + std::ranges::count(arguments, "-h") > 0) {
      std::cout << kHelp;
      return false;
    }
    if (!flags_.Parse(job_.arguments)) return false;
    for (const auto& [name, value] : settings_) {
      if (value) given_.problems.settings[name] = *value;
    }
    for (const auto& [name, on] : file_switches_) {
      if (on) given_.problems.files[name] = "true";
    }
    for (const std::string& pair : tensors_) {
      const size_t equals = pair.find('=');
      if (equals == std::string::npos || equals + 1 == pair.size())
        throw UsageError(fmt::format("--tensor: '{}' is not NAME=FILE", pair));
      if (!std::exchange(given_.problems.files[pair.substr(0, equals)], pair.substr(equals + 1))
               .empty())
        throw UsageError(fmt::format("the tensor {} is given twice", pair.substr(0, equals)));
    }
    std::erase_if(given_.problems.files, [](const auto& file) { return file.second.empty(); });
    return ResolveFlags(flags_, given_, command_);
  }

 private:
  void AddFlag(const Flag& flag) {
    const std::string name = "--" + (flag.spelling.empty() ? flag.name : flag.spelling);
    if (flag.help.empty() || flags_.Has(name)) return;
    switch (flag.kind) {
      case Flag::Kind::kSwitch:
        return flags_.Switch(name, settings_[flag.name], flag.help);
      case Flag::Kind::kInteger:
        return flags_.Number<int64_t>(name, settings_[flag.name], 1, INT_MAX, flag.help);
      case Flag::Kind::kNumber:
        return flags_.Number(name, settings_[flag.name], -DBL_MAX, DBL_MAX, flag.help);
      case Flag::Kind::kFileSwitch:
        return flags_.Switch(name, file_switches_[flag.name], flag.help);
      default:
        flags_.Text(name, given_.problems.files[flag.name],
                    flag.kind == Flag::Kind::kFolder ? "DIR" : "FILE", flag.help);
    }
  }

  void AddProblemFlags() {
    flags_.Group("Problems");
    ProblemFlags& flags = given_.problems;
    std::vector<std::string_view> names;
    for (const Operation* operation : AllOperations()) names.push_back(operation->name());
    flags_.List("--op", flags.operations,
                fmt::format("{}; default {}", fmt::join(names, ", "), names[0]));
    flags_.List("--shape", flags.shapes, "As below, or the shape part of a name");
    flags_.Repeated("--tensor", tensors_, "NAME=FILE", "Any input from a file; may be repeated");
    flags_.Text("--suite", flags.suite, "NAME",
                fmt::format("{}; list describes them", fmt::join(SuiteNames(), ", ")));
    flags_.Repeated("--problems", flags.lists, "FILE",
                    "A library's log or a table of shapes; may be repeated");
    flags_.Number("--top", flags.top, 1, INT_MAX, "Keep the N costliest of those problems");
    flags_.Text("--write_problems", given_.write_problems, "FILE",
                "Write the problems as a table, and stop");
    flags_.List("--dtype", flags.dtypes,
                "f64, f32, f16, bf16, e4m3, e5m2; default f32, or the tensor files' type");
    flags_.List("--out_dtype", flags.out_dtypes, "Default: the input type, or bf16 for fp8");
    flags_.List("--input", flags.inputs, InputsHelp());
    flags_.Number<int64_t>("--seed", job_.set.seed, 0, kMaxSeed, "Of the inputs; default 1");
    for (const Operation* operation : AllOperations()) {
      flags_.Group(fmt::format("--op={} --shape={}", operation->family(), operation->ShapeForm()));
      for (const Flag& flag : operation->Flags()) AddFlag(flag);
    }
  }

  void AddRunFlags() {
    flags_.Group("Running");
    flags_.List("--backend", job_.selection.backends,
                fmt::format("Only these: {}", fmt::join(KnownBackends(), ", ")));
    flags_.Text("--device", given_.device, "N|cpu",
                "The GPU to use, or none; default: GPU 0 if it is usable");
    flags_.Text("--libs", job_.selection.backend_options.libraries, "DIR",
                "Take NVIDIA's libraries from this toolkit or Python environment");
    flags_.Text("--python", job_.selection.backend_options.python, "FILE|none",
                "Measure the PyTorch, JAX and NumPy of this interpreter");
    flags_.List("--threads", given_.threads, "CPU thread counts; default: 1 and all");
    flags_.List("--recipe", job_.selection.backend_options.recipes,
                "GPU kernels to model, such as v100 or a100/splitk:4/reduce:output");
    flags_.Choice("--isa", given_.isa, {"sse2", "avx2", "avx512"},
                  "Cap on drift_bench's own vector code");
    flags_.Number("--runs", job_.run.runs, 1, 1000000,
                  "Outputs to compare bit for bit; default 20, 3 for train, 1 for a model");
    flags_.Choice("--search", given_.search, {"quick", "wide", "all"},
                  "How widely to enumerate; default quick");
    flags_.Number("--search_seconds", job_.selection.search_seconds, 0.0, 1e9,
                  "Time for what the search adds, per problem");
    flags_.Text("--rerun", given_.rerun, "NAME",
                "Run the one row with this full name, without a search");
    flags_.Choice("--cache", given_.cache, {"cold", "hot"},
                  "The GPU's L2 at each timed call; default cold");
    flags_.Number("--wall_seconds", job_.run.timing.wall_seconds, 0.0, 1e6,
                  "Wall-clock budget for timing a GPU variant");
    flags_.Number("--timeout", job_.run.timeout_seconds, 1, INT_MAX,
                  "Seconds after which a call that has not returned fails");
    flags_.Switch("--all_rows", command_.report.display.all_rows, "Do not fold long tables");
    flags_.Switch("--verbose", command_.report.display.verbose,
                  "Also print what was found, left out and noted");
    flags_.Switch("--quick", given_.quick, "Shortest useful timing; the checks stay");
    flags_.Number("--max_gflop", job_.selection.max_gflop, 0.0, 1e12,
                  "Leave out problems that take more GFLOP per call");
    flags_.Number("--reference_gflop", job_.run.reference_gflop, 0.0, 1e12,
                  "Above this, check a sample of the output; default 20");
    flags_.Switch("--resume", command_.report.resume, "Finish the run that --benchmark_out holds");
    flags_.Text("--shard", given_.shard, "I/N", "Run the Ith of N shares of the variants");
    flags_.Text("--dump", job_.run.dump_directory, "DIR", "Write inputs and outputs as .npy files");
    flags_.Switch("--keep_sample", job_.run.keep_sample,
                  "Record 64 output values even when the inputs are your own files");
  }

  void AddBenchmarkFlags() {
    flags_.Group("Google Benchmark");
    TimingOptions& timing = job_.run.timing;
    ReportOptions& report = command_.report;
    flags_.Text("--benchmark_filter", job_.selection.filter, "REGEX",
                "Names to run; a leading - negates");
    flags_.Switch("--benchmark_list_tests", job_.selection.list_only, "Print the names and stop");
    flags_.Text("--benchmark_out", report.file, "FILE", "The result file");
    flags_.Choice("--benchmark_out_format", given_.file_format, {"json", "console", "csv"},
                  "Default json");
    flags_.Choice("--benchmark_format", given_.format, {"console", "json", "csv"},
                  "Of standard output");
    flags_.Text("--benchmark_min_time", given_.min_time, "Xs|Nx",
                "Time (0.5s, 10ms) or calls (100x) per repetition");
    flags_.Number("--benchmark_min_warmup_time", timing.warmup_seconds, 0.0, 1e6,
                  "Seconds of further warm-up");
    flags_.Number("--benchmark_repetitions", timing.repetitions, 1, 100000, "Timings per variant");
    flags_.Switch("--benchmark_enable_random_interleaving", timing.interleave,
                  "Shuffle a problem's timings");
    flags_.Switch("--benchmark_dry_run", given_.dry_run, "Time one call of each variant");
    flags_.Switch("--benchmark_report_aggregates_only", report.file_style.aggregates_only,
                  "Write no single repetitions");
    flags_.Switch("--benchmark_display_aggregates_only", report.display.aggregates_only,
                  "Likewise, on standard output only");
    flags_.Choice("--benchmark_time_unit", timing.unit, {"ns", "us", "ms", "s"}, "In JSON and CSV");
    flags_.Text("--benchmark_color", given_.colour, "auto|true|false",
                "Colour for wrong and failed rows");
    flags_.Switch("--benchmark_counters_tabular", tabular_, "The table is always aligned");
    flags_.List("--benchmark_context", given_.context, "KEY=VALUE pairs for the result file");
    flags_.Text("--benchmark_perf_counters", timing.perf_counters, "LIST",
                "Needs Google Benchmark built with libpfm");
    flags_.Number("--v", timing.verbosity, 0, 9, "Google Benchmark's verbosity");
  }

  Command& command_;
  Job& job_;
  Flags flags_{
      "Speed, error and repeatability of every way to compute an operation on this machine.",
      fmt::format("drift_bench {} ({})", kBuild.version, kBuild.commit),
      "Lists are comma-separated. With no problem flag, the built-in suite runs.\n"
      "Exit status: 0 fine; 1 a wrong or failed variant; 2 a bad flag, file or write; 3 nothing "
      "could run,\nan output could not be judged, or a GPU is there and unusable."};
  GivenFlags given_;
  std::map<std::string, std::optional<Fact>> settings_;
  std::map<std::string, bool> file_switches_;
  std::vector<std::string> tensors_;
  bool tabular_ = false;
};

}  // namespace

std::unique_ptr<Command> ParseCommandLine(const std::vector<std::string>& arguments,
                                          bool is_worker) {
  auto command = std::make_unique<Command>();
  return Parser(*command).Parse(arguments, is_worker) ? std::move(command) : nullptr;
}

}  // namespace drift
