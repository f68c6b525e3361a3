#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/base/exit_status.h"
#include "bench/base/flags.h"
#include "bench/measure/problem_run.h"
#include "bench/row/phrases.h"
#include "bench/row/results.h"
#include "kernels/channel.h"

namespace drift {

// What is to be measured, and how. Every process of a run makes the same from the same arguments.
struct Job {
  std::vector<std::string> arguments;
  ProblemSet set;
  Selection selection;
  RunSettings run;
};

// A file that a flag names, as FILE or FILE:NAME.
struct NamedFile {
  std::string flag;
  std::string argument;
};

// One further question about the variants, with its own flags and its own part of the row. Every
// study is always there, and does nothing unless it is asked for.
class Study {
 public:
  explicit Study(Job& job) : job_(job) {}
  virtual ~Study() = default;

  // On the command line. These throw a UsageError.

  virtual void AddFlags(Flags& /*flags*/) {}
  // Before the problems are chosen, unless it chooses them itself.
  virtual void Prepare(const Flags& /*flags*/, ProblemFlags& /*problems*/) {}
  // Afterwards. There may be none.
  virtual void Validate(const Flags& /*flags*/, const ProblemFlags& /*problems*/) {}
  // No output may replace them.
  virtual std::vector<NamedFile> FilesRead() const { return {}; }

  // One that it adds, and that --backend may name.
  virtual std::string_view OwnBackend() const { return ""; }

  // In a worker process.

  virtual void AddBackends(Backends& /*backends*/) const {}
  // Records its settings. May refuse the plans, as MakePlan does.
  virtual void Describe(const std::vector<ProblemPlan>& /*plans*/, Json& /*context*/) const {}
  // Before the first variant. Returns further keys for the context.
  virtual Json Start(const Backends& /*backends*/, const Announce& /*announce*/) const {
    return Json::object();
  }
  // Null if it has nothing to ask of the problem, which outlives the inquiry.
  virtual std::unique_ptr<Inquiry> Begin(const Problem& /*problem*/) const { return nullptr; }
  // What the command that runs the row alone needs, with a space before each flag.
  virtual std::string RerunFlags(const Row& /*row*/) const { return ""; }
  // Returns whether this process was started by the study, with these orders, and has served it.
  virtual bool Serve(const Json& /*orders*/, const Channel& /*channel*/) const { return false; }

  // In the supervisor.

  virtual void BeforeWorkers() {}
  // Before a row joins the results.
  virtual void Settle(const Results& /*results*/, Row& /*row*/) const {}
  // When no more rows will come.
  virtual void Close(Results& /*results*/) const {}
  // For a run without a wrong or failed row.
  virtual Ending Judge(const Results& /*results*/) const { return {}; }
  // Whether it adds this key to the context after the start.
  virtual bool AddsLater(const std::string& /*key*/) const { return false; }

  // In the reports.

  // They replace the usual columns, and the usual summary is then left out.
  virtual std::optional<Columns> ColumnsFor(const Json& /*problem*/) const { return std::nullopt; }
  // Lines to go below a problem's table, and below the last.
  virtual std::string Text(const Json& /*problem*/, const std::vector<Row>& /*rows*/,
                           bool /*all_rows*/) const {
    return "";
  }
  // One line on what it could have tested and was not asked to: of a problem, or if that is null of
  // all.
  virtual std::string Untested(const Json& /*problem*/) const { return ""; }
  virtual std::string Footer(const Json& /*context*/) const { return ""; }
  // Whether Report replaces all of that on standard output.
  virtual bool HasReport() const { return false; }
  virtual std::string Report(const Results& /*results*/) const { return ""; }
  // By column. Every row must give the same columns.
  virtual Json CsvCells(const Row& /*row*/) const { return Json::object(); }

 protected:
  Job& job() const { return job_; }

 private:
  Job& job_;
};

using Studies = std::vector<std::unique_ptr<Study>>;

// In the order in which they act and print.
Studies MakeStudies(Job& job);

}  // namespace drift
