// --observed: the user's own output as a row, which is judged and never run.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include "bench/base/text.h"
#include "bench/measure/checker.h"
#include "bench/studies/observed/matches.h"
#include "bench/studies/study.h"
#include "kernels/cpu/host_device.h"
#include "reference/error/diagnosis.h"
#include "reference/tensor/digest.h"
#include "reference/tensor/files/tensor_file.h"

namespace drift {
namespace {

constexpr const char* kObserved = "observed";
// Any model may be the one that has its bits, so all are tried on a problem up to this size.
constexpr double kGflopForEveryModel = 0.2;

class ObservedBackend : public Backend {
 public:
  explicit ObservedBackend(std::string_view operation) : operation_(operation) {}

  std::string_view name() const override { return kObserved; }
  Device& device() const override { return ModellingDevice(); }  // Its rows are not timed either.
  Facts Libraries() const override { return {}; }
  std::vector<Implementation> Table() const override {
    const auto list = [](const Problem& problem, const Query&) {
      return Listing{{{"output", {}, PlainArithmetic(problem.dtype)}}, {}, {}};
    };
    return {{operation_, list, nullptr}};
  }

 private:
  std::string_view operation_;
};

// From FILE or NAME=FILE. The name is empty unless it is a word in lower case.
std::pair<std::string, std::string> SplitName(const std::string& argument) {
  const size_t end = argument.find_first_not_of("abcdefghijklmnopqrstuvwxyz_");
  if (end == std::string::npos || argument[end] != '=') return {"", argument};
  return {argument.substr(0, end), argument.substr(end + 1)};
}

// One for each output, in their order.
std::vector<std::string> FilesFor(const Problem& problem,
                                  const std::vector<std::string>& arguments) {
  std::vector<std::string> names;
  for (const Operand& result : OperationOf(problem).Results(problem)) names.push_back(result.name);
  const std::string has = fmt::format("the output{} of {}: {}", names.size() == 1 ? "" : "s",
                                      OperationOf(problem).name(), fmt::join(names, ", "));
  std::vector<std::string> files(names.size());
  for (const std::string& argument : arguments) {
    const auto [name, file] = SplitName(argument);
    const auto found =
        name.empty() && names.size() == 1 ? names.begin() : std::ranges::find(names, name);
    if (found == names.end())
      throw UsageError(
          fmt::format("--observed: '{}' is not NAME=FILE with one of {}", argument, has));
    std::string& slot = files[found - names.begin()];
    if (!slot.empty() && slot != file) {
      throw UsageError(
          fmt::format("--observed takes one value for {}, and was given both '{}' and '{}'; keep "
                      "one, or run once for each",
                      *found, slot, file));
    }
    slot = file;
  }
  if (const auto missing = std::ranges::find(files, ""); missing != files.end())
    throw UsageError(
        fmt::format("--observed={}=FILE is missing from {}", names[missing - files.begin()], has));
  return files;
}

// Axes of size 1 may be missing or extra, and the first axis may be spread over several.
bool Fits(std::vector<int64_t> held, std::vector<int64_t> wanted) {
  while (held.size() > std::max<size_t>(wanted.size(), 2)) {
    held[1] *= held[0];
    held.erase(held.begin());
  }
  std::erase(held, 1);
  std::erase(wanted, 1);
  return held == wanted;
}

// How many elements have the same bits. All NaNs count as one value.
int64_t CountEqual(const Tensor& output, const Tensor& observed) {
  int64_t count = 0;
  std::vector<double> theirs(Tensor::kChunk);
  ForEachChunk(output, [&](int64_t first, std::span<const double> ours) {
    observed.Read(first, std::span(theirs).first(ours.size()));
    for (size_t i = 0; i < ours.size(); ++i) {
      const bool same = std::bit_cast<uint64_t>(ours[i]) == std::bit_cast<uint64_t>(theirs[i]);
      count += same || (std::isnan(ours[i]) && std::isnan(theirs[i])) ? 1 : 0;
    }
  });
  return count;
}

class Observing : public Inquiry {
 public:
  // Throws a UsageError if the files are not the outputs of the problem.
  Observing(const Problem& problem, const std::vector<std::string>& files) : problem_(problem) {
    for (const Operand& result : OperationOf(problem).Results(problem)) {
      TensorFile file(files[outputs_.size()]);
      if (!Fits(file.shape(), result.layout.shape)) {
        throw UsageError(
            fmt::format("--observed: {}, but the output {} of {} has shape {}; --shape gives what "
                        "the input files cannot",
                        file.Text(), result.name, NameOf(problem), TupleText(result.layout.shape)));
      }
      Tensor& output = outputs_.emplace_back(result.dtype, Layout::RowMajor(result.layout.shape));
      part_.rounded += std::move(file).ReadInto(output, TensorFile::NonFinite::kKeep);
      part_.outputs += output.layout().Elements();
    }
  }

  const Outputs& outputs() const { return outputs_; }

  void Label(const Case& /*chosen*/, Row& row) const override {
    row.is_observed = row.backend == kObserved;
  }

  void OnFirstRun(const Outputs& outputs, Row& row) override {
    int64_t equal = 0;
    for (size_t i = 0; i < outputs.size(); ++i) equal += CountEqual(outputs[i], outputs_[i]);
    if (!row.is_reference) row.parts[kEqualOutputs] = equal;
  }

  bool Measure(const Case& /*chosen*/, ProblemRun& run, Row& row) override {
    if (!row.is_observed) return false;
    Verdict& verdict = row.verdict;
    DescribeFirstRun(problem_, outputs_, run.judge(), verdict);
    verdict.worst_max_relative = verdict.errors.max_relative;
    verdict.runs = verdict.distinct = 1;
    Diagnosis worst{Diagnosis::Kind::kRounding, ""};
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Diagnosis diagnosis = OperationOf(problem_).Diagnose(
          problem_, run.inputs().tensors, run.judge().answers()[i], outputs_[i], i);
      verdict.overflowed += diagnosis.overflowed;
      if (i == 0) verdict.stall = diagnosis.stall;
      if (outputs_.size() > 1 && diagnosis.kind != Diagnosis::Kind::kRounding)
        diagnosis.explanation.insert(0, fmt::format("in {}, ", verdict.outputs[i].name));
      if (diagnosis.kind == worst.kind && worst.kind >= Diagnosis::Kind::kUnclear)
        worst.explanation += "; " + diagnosis.explanation;
      if (i == 0 || diagnosis.kind > worst.kind) worst = diagnosis;
    }
    verdict.beyond_limit = worst.kind == Diagnosis::Kind::kBug;
    if (worst.kind == Diagnosis::Kind::kUnclear) row.status = Status::kUnclear;
    if (worst.kind >= Diagnosis::Kind::kUnclear)
      (verdict.beyond_limit ? verdict.faults : verdict.notes).push_back(worst.explanation);
    if (verdict.overflowed > 0)
      verdict.notes.push_back(fmt::format("{} outputs overflowed", verdict.overflowed));
    part_.verdict = NameOf(worst.kind);
    part_.explanation = worst.explanation;
    row.parts[kObserved] = Mapper::Encode(part_);
    row.timings = {Timing()};
    return true;
  }

 private:
  const Problem& problem_;
  Outputs outputs_;
  Observed part_;
};

class ObservedStudy : public Study {
 public:
  using Study::Study;

  void AddFlags(Flags& flags) override {
    flags.Repeated("--observed", given_, "[NAME=]FILE",
                   "Judge your own output of the problem; once for each if it has several");
  }

  void Prepare(const Flags& /*flags*/, ProblemFlags& problems) override {
    if (given_.empty()) return;
    problems.output_file = SplitName(given_.front()).second;
    Selection& selection = job().selection;
    selection.unfiltered_backend = kObserved;
    selection.unrequested_gflop = kGflopForEveryModel;
  }

  void Validate(const Flags& /*flags*/, const ProblemFlags& /*problems*/) override {
    if (given_.empty()) return;
    if (job().set.problems.size() != 1 || job().selection.shard)
      throw UsageError(
          "--observed needs one problem, as from its tensor files and one --dtype, unsharded");
    files_ = FilesFor(job().set.problems.front(), given_);
  }

  std::vector<NamedFile> FilesRead() const override {
    std::vector<NamedFile> files;
    for (const std::string& argument : given_) {
      const auto [name, file] = SplitName(argument);
      files.push_back({name.empty() ? "--observed" : "--observed=" + name, file});
    }
    return files;
  }

  std::string_view OwnBackend() const override { return given_.empty() ? "" : kObserved; }

  // It comes last, so that it can be compared with every other row.
  void AddBackends(Backends& backends) const override {
    if (!given_.empty())
      backends.available.push_back(
          std::make_unique<ObservedBackend>(OperationOf(job().set.problems.front()).name()));
  }

  void Describe(const std::vector<ProblemPlan>& /*plans*/, Json& context) const override {
    if (!given_.empty())
      context["observed_digest"] =
          InputDigest(Observing(job().set.problems.front(), files_).outputs());
  }

  std::unique_ptr<Inquiry> Begin(const Problem& problem) const override {
    return given_.empty() ? nullptr : std::make_unique<Observing>(problem, files_);
  }

  std::string RerunFlags(const Row& row) const override {
    std::string text;
    for (const auto& [flag, file] : FilesRead())
      text += fmt::format(" {}={}", flag, Quoted(WithoutFolder(file)));
    return row.is_observed ? text : "";
  }

  void Settle(const Results& results, Row& row) const override { MatchObserved(results, row); }

  std::string Text(const Json& problem, const std::vector<Row>& rows,
                   bool /*all_rows*/) const override {
    return ObservedText(problem, rows);
  }

 private:
  std::vector<std::string> given_;
  std::vector<std::string> files_;
};

}  // namespace

std::unique_ptr<Study> MakeObservedStudy(Job& job) { return std::make_unique<ObservedStudy>(job); }

}  // namespace drift
