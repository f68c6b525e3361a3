#include "bench/process/worker.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <omp.h>
#include <sys/prctl.h>

#include <array>
#include <chrono>
#include <csignal>
#include <set>

#include "bench/base/exit_status.h"
#include "bench/base/pulse.h"
#include "bench/doctor/examination.h"
#include "bench/plan/budget.h"
#include "bench/process/context.h"
#include "bench/process/records.h"
#include "kernels/channel.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

// Cases that are measured together.
using Group = std::vector<const Case*>;
// The search budget is looked at between groups.
constexpr size_t kMostInterleaved = 32;

// Empty if it still works.
std::string WhyLost(Device& device) {
  try {
    device.Synchronize();
    return "";
  } catch (const std::exception& error) {
    return std::string("the device failed after it ran: ") + error.what();
  }
}

Backends Open(const Command& command, const Announce& announce) {
  const Selection& selection = command.job.selection;
  Backends backends = OpenBackends(selection.backends, selection.backend_options, announce);
  for (const auto& study : command.studies) study->AddBackends(backends);
  return backends;
}

class Worker {
 public:
  Worker(Channel& channel, const Command& command, const Json& orders)
      : channel_(channel),
        command_(command),
        job_(command.job),
        fatal_steps_(orders.at("fatal_steps")),
        backends_(Open(command, Announcer())),
        plans_(MakePlan(job_.set, job_.selection, backends_, Announcer())) {}

  void Run() {
    if (!job_.selection.list_only) const Dump refused_early_if_unwritable(job_.run.dump_directory);
    SendPlan();
    const std::optional<Json> orders = channel_.Receive();
    if (!orders) return;
    todo_ = orders->at("todo").get<std::set<std::string>>();
    search_spent_ = orders->at("search_spent");
    InitialiseTimer(job_.run.timing);
    Pulse::Listen([&channel = channel_] { channel.Send({{"type", "alive"}}); });
    if (todo_.empty()) return;
    for (const auto& study : command_.studies)
      channel_.Send({{"type", "context"}, {"entry", study->Start(backends_, Announcer())}});
    for (const ProblemPlan& plan : plans_) {
      if (!RunProblem(plan)) return;
    }
  }

 private:
  // A step that killed an earlier worker throws instead, like one that fails.
  void Step(const std::string& name, double further_seconds = 0) const {
    if (fatal_steps_.contains(name)) throw std::runtime_error(fatal_steps_.at(name));
    channel_.Send(
        {{"type", "step"}, {"name", name}, {"timeout", job_.run.StepSeconds() + further_seconds}});
  }

  Announce Announcer() const {
    return [this](const std::string& name) { Step(name); };
  }

  void Trouble(const std::string& message) const {
    channel_.Send({{"type", "trouble"}, {"message", message}});
  }

  void SendPlan() {
    const Json context = MakeContext(command_, backends_, plans_);
    for (const std::string& name : backends_.failed)
      Trouble(fmt::format("{} did not open: {}", name, backends_.unavailable.at(name)));
    Json problems = Json::array();
    Json planned = Json::array();
    for (const ProblemPlan& plan : plans_) {
      if (!plan.trouble.empty()) Trouble(plan.trouble);
      problems.push_back(ProblemEntry(plan, job_.set));
      // A bad value in a file should stop the run before it starts, in whichever type it shows.
      if (plan.problem.input == InputKind::kFile && !job_.selection.list_only) {
        Step("reading the tensor files");
        problems.back()["input_digest"] = file_digests_[NameOf(plan.problem)] =
            OperationOf(plan.problem).Load(plan.problem, job_.set.files).digest;
      }
      planned.push_back(Json::array());
      for (const Case& entry : plan.cases) {
        const Device& device = entry.backend->device();
        if (device.source() != Source::kModelled) ++(device.is_host() ? counts_.cpu : counts_.gpu);
        planned.back().push_back(Json::array({entry.backend->name(), entry.variant.name}));
      }
    }
    channel_.Send(
        {{"type", "plan"}, {"context", context}, {"problems", problems}, {"planned", planned}});
  }

  // Without its inputs and reference no variant of a problem can run, but other problems can.
  std::unique_ptr<ProblemRun> Prepare(const ProblemPlan& plan, const std::vector<Group>& groups) {
    const std::string name = NameOf(plan.problem);
    std::string reason;
    try {
      Step("making the reference of " + name,
           job_.run.CallSeconds(OperationOf(plan.problem).Flops(plan.problem)));
      Inquiries inquiries;
      for (const auto& study : command_.studies) inquiries.push_back(study->Begin(plan.problem));
      std::erase(inquiries, nullptr);
      auto run = std::make_unique<ProblemRun>(plan.problem, job_.run, job_.set.files,
                                              std::move(inquiries), counts_);
      if (file_digests_.contains(name) && file_digests_.at(name) != run->inputs().digest)
        throw std::runtime_error("the tensor files changed during the run");
      Json entry = ProblemInputsEntry(plan.problem, *run);
      entry["name"] = name;
      channel_.Send({{"type", "problem"}, {"entry", entry}});
      return run;
    } catch (const std::bad_alloc&) {
      reason = "out of host memory for the inputs and the reference of " + name;
    } catch (const std::exception& error) {
      reason = error.what();
    }
    std::vector<std::string> names;
    for (const Group& group : groups) {
      for (const Case* entry : group) names.push_back(entry->name);
    }
    Trouble(reason);
    Omit(names, "left_out", reason);
    return nullptr;
  }

  // Interleaved cases must be timed together. Otherwise each is finished and reported on its own.
  // Those that the budget may drop are never mixed with the others.
  std::vector<Group> GroupsToRun(const ProblemPlan& plan) const {
    std::vector<Group> groups;
    std::array<std::optional<size_t>, 2> open;
    for (const Case& entry : plan.cases) {
      if (!todo_.contains(entry.name)) continue;
      if (entry.backend->device().source() == Source::kModelled) {  // It is not timed.
        groups.push_back({&entry});
        continue;
      }
      const bool droppable = entry.variant.within_search_budget;
      std::optional<size_t>& index = open[droppable ? 1 : 0];
      if (!index || !job_.run.timing.interleave ||
          (droppable && groups[*index].size() == kMostInterleaved)) {
        index = groups.size();
        groups.emplace_back();
      }
      groups[*index].push_back(&entry);
    }
    return groups;
  }

  // Returns whether this process can go on.
  bool RunProblem(const ProblemPlan& plan) {
    const std::vector<Group> groups = GroupsToRun(plan);
    if (groups.empty()) return true;
    const std::string name = NameOf(plan.problem);
    const std::unique_ptr<ProblemRun> run = Prepare(plan, groups);
    if (!run) return true;

    double& spent = search_spent_[name];
    std::vector<std::string> dropped;
    for (const Group& group : groups) {
      const bool droppable = group.front()->variant.within_search_budget;
      if (droppable && spent >= SearchSeconds(job_.selection)) {
        for (const Case* entry : group) dropped.push_back(entry->name);
        continue;
      }
      const auto start = std::chrono::steady_clock::now();
      const bool sound = RunGroup(*run, group);
      if (droppable) {
        spent += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        channel_.Send(
            {{"type", "problem"}, {"entry", {{"name", name}, {"search_seconds_spent", spent}}}});
      }
      if (!sound) return false;
    }
    Omit(dropped, "left_out",
         fmt::format("the search's {:g} s were spent (--search_seconds)",
                     SearchSeconds(job_.selection)));
    return true;
  }

  // Returns whether the device still works.
  bool RunGroup(ProblemRun& run, const Group& group) {
    const auto with_rerun = [&](Row row) {
      if (row.status != Status::kOk) row.rerun = RerunCommand(row, command_);
      return RowToJson(row);
    };
    const Case* culprit = nullptr;
    std::string loss;
    const auto is_lost = [&] {
      if (loss.empty() && culprit != nullptr) loss = WhyLost(culprit->backend->device());
      return !loss.empty();
    };
    std::vector<Row> rows = run.Measure(group, [&](const Case& entry) {
      // Once the GPU is lost, later variants would fail through no fault of their own.
      if (is_lost()) return;
      culprit = &entry;
      Row died = run.NewRow(entry);
      died.Fail("unfinished");
      channel_.Send({{"type", "started"},
                     {"row", with_rerun(died)},
                     {"budgeted", entry.variant.within_search_budget},
                     {"timeout", run.TimeoutSeconds()}});
    });
    if (!run.dump().trouble().empty()) Trouble("the dump is incomplete: " + run.dump().trouble());
    const bool lost = is_lost();
    for (size_t i = 0; i < group.size(); ++i) {
      if (lost && group[i] != culprit) continue;
      if (lost && rows[i].status != Status::kFailed) rows[i].Fail(loss);
      if (lost || rows[i].unsupported.empty()) {
        channel_.Send({{"type", "row"}, {"row", with_rerun(rows[i])}});
      } else {
        Omit({group[i]->name}, "unsupported", rows[i].unsupported);
      }
    }
    return !lost;
  }

  void Omit(const std::vector<std::string>& names, const std::string& list,
            const std::string& reason) {
    channel_.Send({{"type", "omitted"}, {"names", names}, {"list", list}, {"reason", reason}});
  }

  Channel& channel_;
  const Command& command_;
  const Job& job_;
  std::map<std::string, std::string> fatal_steps_;
  std::set<std::string> todo_;
  std::map<std::string, std::string> file_digests_;  // By problem.
  std::map<std::string, double> search_spent_;
  Backends backends_;
  std::vector<ProblemPlan> plans_;
  CaseCounts counts_;
};

}  // namespace

int RunWorker(int channel_descriptor, const std::function<std::unique_ptr<Command>()>& parse) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // These may reach both processes, and are the supervisor's to handle. A file that grows too large
  // is an error like any other.
  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGXFSZ}) std::signal(number, SIG_IGN);
  fcntl(channel_descriptor, F_SETFD, FD_CLOEXEC);  // A child must not keep it open.
  Channel channel(channel_descriptor);
  const std::optional<Json> orders = channel.Receive();
  if (!orders) return kExitWrongOrFailed;
  const auto stop = [&](ExitStatus status, const std::exception& error) {
    channel.Send({{"type", "stopped"}, {"status", status}, {"message", error.what()}});
  };
  try {
    const std::unique_ptr<Command> command = parse();
    if (!command) return kExitWrongOrFailed;
    CapIsa(command->job.selection.isa_cap);
    omp_set_dynamic(0);  // A row that says threads:2 must get two.
    const auto serves = [&](const auto& study) { return study->Serve(*orders, channel); };
    if (orders->contains("doctor")) {
      Examine(command->job.selection, channel);
    } else if (std::ranges::none_of(command->studies, serves)) {
      Worker(channel, *command, *orders).Run();
    }
  } catch (const UsageError& error) {
    stop(kExitBadUsage, error);
  } catch (const CannotTell& error) {
    stop(kExitCannotTell, error);
  } catch (const std::exception& error) {
    stop(kExitWrongOrFailed, error);
  }
  return kExitFine;
}

}  // namespace drift
