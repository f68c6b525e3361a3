// --vary: do the bits change with something that should not matter?
#include <fmt/format.h>

#include <algorithm>

#include "bench/base/text.h"
#include "bench/studies/study.h"
#include "bench/studies/vary/child.h"
#include "bench/studies/vary/console.h"
#include "bench/studies/vary/record.h"
#include "bench/studies/vary/sweeper.h"
#include "kernels/cpu/isa_variables.h"

namespace drift {
namespace {

// Which size of the shape the axis changes. A shape may have a `batch` of its own, which is another
// thing.
std::string BatchMeaning(const Problem& problem) {
  const Operation& operation = OperationOf(problem);
  const Anatomy anatomy = operation.Dissect(problem).value_or(Anatomy());
  if (!anatomy.with_batch) return "";
  const Facts one = operation.Describe(anatomy.with_batch(1));
  const Facts two = operation.Describe(anatomy.with_batch(2));
  const auto size = std::ranges::find_if(two, [&](const auto& fact) {
    return fact.second == Fact(int64_t{2}) && one.at(fact.first) == Fact(int64_t{1}) &&
           !fact.first.starts_with("ld");
  });
  std::string text = size == two.end() ? "" : fmt::format(", which is the shape's {}", size->first);
  if (one.contains("batch") && one.at("batch") != Fact(int64_t{1}))
    text += fmt::format(", and not its {} products in one call: those stayed as they were",
                        Get<int64_t>(one, "batch"));
  return text;
}

// What follows the axis's name in its heading.
std::string MeaningOf(const std::string& axis, const Problem& problem) {
  if (axis == "isa") return fmt::format(", a cap on the instruction set ({})", kIsaCaveat);
  const std::optional<Recut> recut = RecutFor(axis, problem);
  if (!recut && axis != "batch") return "";
  std::string text = recut ? ": " + recut->meaning : BatchMeaning(problem);
  const std::vector<Operand> outputs = OperationOf(problem).Results(problem);
  if (OutputsComparedAlong(axis, problem) == outputs.size()) return text;
  return fmt::format("{}. Only {} is compared: the other outputs are sums over the {}", text,
                     outputs.front().name, recut ? "queries" : "batch");
}

class Varying : public Inquiry {
 public:
  Varying(const Problem& problem, const std::vector<Axis>& axes, const Job& job)
      : problem_(problem), axes_(axes), job_(job) {}

  double LargestFlops() const override {
    return OperationOf(problem_).Flops(LargestAlong(axes_, problem_));
  }

  void Label(const Case& /*chosen*/, Row& row) const override {
    row.parts.update(InvarianceKeys({}, false));
  }

  void AfterTiming(const Case& chosen, ProblemRun& run, Row& row) override {
    if (!sweeper_)
      sweeper_.emplace(problem_, run.inputs().tensors, run.judge().answers(), axes_, job_);
    const Case checked{chosen.name, chosen.backend, row.variant};  // With arithmetic as measured.
    row.parts.update(
        InvarianceKeys(sweeper_->Run(checked, row.verdict.faults), row.verdict.distinct > 1));
  }

 private:
  const Problem& problem_;
  const std::vector<Axis>& axes_;
  const Job& job_;
  std::optional<Sweeper> sweeper_;
};

class VaryStudy : public Study {
 public:
  using Study::Study;

  void AddFlags(Flags& flags) override {
    flags.Repeated("--vary", given_, "AXIS[:VALUES],...",
                   "Do the bits change with batch (the rows, images or M; not --batch), "
                   "n, count, bias, decode, padding, neighbours, threads, isa, offset, workspace, "
                   "layout, sm_count, streams, process or 'env:NAME=A|B'? Alone, all that apply");
    flags.Imply("--vary", "all");
  }

  void Prepare(const Flags& flags, ProblemFlags& problems) override {
    axes_ = ParseAxes(given_);
    if (axes_.empty()) return;
    if (flags.Given("--selftest") || problems.suite == "fingerprint")
      throw UsageError("--vary does not go with --selftest or a fingerprint");
    problems.default_suite = "vary";
    job().selection.with_choices = true;
  }

  void Describe(const std::vector<ProblemPlan>& plans, Json& context) const override {
    if (axes_.empty()) return;
    context["flags"]["vary"] = AxesText(axes_);
    for (const ProblemPlan& plan : plans) {
      if (!plan.cases.empty()) CheckSizesAlong(axes_, plan.problem);
    }
    // Another shard may have the cases that an axis applies to.
    if (job().selection.shard) return;
    size_t idle = 0;
    std::string refusal = "--vary applies to nothing that was selected:";
    for (const Axis& axis : axes_) {
      const auto applies = [&](const ProblemPlan& plan) {
        return std::ranges::any_of(plan.cases, [&](const Case& each) {
          return !PointsOf(axis, plan.problem, *each.backend, each.variant).empty();
        });
      };
      if (std::ranges::any_of(plans, applies)) continue;
      if (!axis.implied) context["idle_axes"][axis.name] = WhatAxisNeeds(axis);
      refusal += fmt::format("\n  {} needs {}", axis.name, WhatAxisNeeds(axis));
      ++idle;
    }
    if (idle == axes_.size()) throw CannotTell(refusal);
  }

  bool AddsLater(const std::string& key) const override { return key == "idle_axes"; }

  std::unique_ptr<Inquiry> Begin(const Problem& problem) const override {
    return axes_.empty() ? nullptr : std::make_unique<Varying>(problem, axes_, job());
  }

  std::string RerunFlags(const Row& /*row*/) const override {
    return axes_.empty() ? "" : " --vary=" + Quoted(AxesText(axes_));
  }

  bool Serve(const Json& orders, const Channel& channel) const override {
    if (orders.contains("trial")) ServeTrial(job(), orders["trial"], channel);
    return orders.contains("trial");
  }

  std::string Text(const Json& problem, const std::vector<Row>& rows,
                   bool all_rows) const override {
    if (axes_.empty()) return "";
    const auto meaning = [&](const std::string& axis) {
      return MeaningOf(axis, Named(problem["name"]));
    };
    return InvarianceText(meaning, rows, all_rows);
  }

  std::string Untested(const Json& entry) const override {
    if (!axes_.empty() || job().selection.only_defaults) return "";
    if (entry.is_null())
      return "Not tested: other batch sizes, threads, streams. Add --vary=batch,threads,streams.";
    const Problem& problem = Named(entry["name"]);
    const Operation& operation = OperationOf(problem);
    const std::optional<Anatomy> anatomy = operation.Dissect(problem);
    if (!anatomy) return "";
    const char* axis = anatomy->with_batch ? "batch" : "process";
    const char* what = anatomy->with_batch ? "other batch sizes" : "other processes";
    // A command without their paths would measure something else.
    const auto names_a_file = [](const std::string& argument) {
      return argument.starts_with("--python") || argument.starts_with("--kernel");
    };
    if (problem.input == InputKind::kFile || std::ranges::any_of(job().arguments, names_a_file))
      return fmt::format("Not tested: {}. Add --vary={} to this command.", what, axis);
    std::string flags =
        &operation == AllOperations().front() ? "" : fmt::format(" --op={}", operation.name());
    flags += " --shape=" + operation.ShapeName(problem);
    if (problem.dtype != DType::kF32) flags += fmt::format(" --dtype={}", NameOf(problem.dtype));
    if (problem.out_dtype != DefaultOutput(problem.dtype))
      flags += fmt::format(" --out_dtype={}", NameOf(problem.out_dtype));
    if (problem.input != InputKind::kUniform)
      flags += fmt::format(" --input={}", NameOf(problem.input));
    if (job().set.seed != ProblemSet().seed) flags += fmt::format(" --seed={}", job().set.seed);
    return fmt::format("Not tested: {}. Try: drift_bench{} --vary={}", what, flags, axis);
  }

  std::string Footer(const Json& context) const override {
    std::string text;
    const Json idle = context.value("idle_axes", Json::object());
    for (const auto& axis : idle.items())
      text += Wrapped(fmt::format("Not varied: {}, which needs {}.", axis.key(),
                                  axis.value().get<std::string>()));
    return text;
  }

  // The groups, and the axes that hold: one group does not say so if the position matters.
  Json CsvCells(const Row& row) const override {
    if (!row.parts.contains("invariance"))
      return {{"invariance", nullptr}, {"invariant_to", nullptr}};
    std::string held;
    for (const auto& sweep : row.parts["invariance_sweep"].items()) {
      if (sweep.value()["holds"] == true) held += (held.empty() ? "" : " ") + sweep.key();
    }
    return {{"invariance", JsonText(row.parts["invariance"])}, {"invariant_to", held}};
  }

 private:
  const Problem& Named(const std::string& name) const {
    return *std::ranges::find(job().set.problems, name,
                              [](const Problem& each) { return NameOf(each); });
  }

  std::vector<std::string> given_;
  std::vector<Axis> axes_;
};

}  // namespace

std::unique_ptr<Study> MakeVaryStudy(Job& job) { return std::make_unique<VaryStudy>(job); }

}  // namespace drift
