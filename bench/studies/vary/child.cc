#include "bench/studies/vary/child.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "bench/base/pulse.h"
#include "bench/base/worker_process.h"
#include "bench/studies/vary/counterpart.h"
#include "kernels/own_kernel.h"

namespace drift {
namespace {

using OwnedFile = std::unique_ptr<FILE, decltype([](FILE* file) { std::fclose(file); })>;

// It goes before each output in the file.
struct Heading {
  size_t set;
  size_t count;
};

Json AwaitAnswer(WorkerProcess& child, double timeout_seconds) {
  constexpr int kWaitMilliseconds = 200;
  for (double silent_seconds = 0; silent_seconds < timeout_seconds;) {
    Pulse::Beat();
    silent_seconds += kWaitMilliseconds / 1e3;
    if (!child.channel().Ready(kWaitMilliseconds)) continue;
    const std::optional<Json> message = child.channel().Receive();
    if (!message) {
      const std::string death = child.Wait();
      throw std::runtime_error(death.empty() ? "the worker process exited" : death);
    }
    if ((*message)["type"] == "stopped") throw std::runtime_error((*message)["message"]);
    if ((*message)["type"] == "observation") return *message;
    silent_seconds = 0;
  }
  throw std::runtime_error(
      fmt::format("hung: a call did not return within {:g} s (--timeout)", timeout_seconds));
}

// Our own variants are named after the instruction set that they use.
std::string NameAt(const Point& point, std::string name) {
  const std::string own = fmt::format("/{}/", NameOf(ActiveIsa()));
  if (const size_t at = ("/" + name).find(own); point.isa && at != std::string::npos)
    name.replace(at, own.size() - 2, NameOf(*point.isa));
  return name;
}

Observation Try(const Job& job, const Json& order, const OutputSink& sink) {
  CapIsa(order["isa"]);
  const auto problem = std::ranges::find(job.set.problems, order["problem"].get<std::string>(),
                                         [](const Problem& each) { return NameOf(each); });
  if (problem == job.set.problems.end()) throw std::runtime_error("the problems have changed");
  BackendOptions backend_options = job.selection.backend_options;
  backend_options.use_gpu = order["on_gpu"];
  const Backends backends = OpenBackends({order["backend"]}, backend_options);
  const auto backend = std::ranges::find_if(backends.available, [&](const auto& open) {
    if (open->name() == kOwnBackend)
      return open->Libraries().contains(OwnLibrary(order["variant"]));
    return open->device().is_host() != backend_options.use_gpu;
  });
  if (backend == backends.available.end())
    return {.not_run = backends.unavailable.empty() ? "it did not load again"
                                                    : backends.unavailable.begin()->second};

  const LoadedInputs inputs = OperationOf(*problem).Load(*problem, job.set.files);
  Trials trials(*problem, inputs.tensors, job);
  trials.Begin(std::nullopt);
  Circumstances circumstances;
  Mapper::Decode(order["workspace_limit"], circumstances.workspace_limit);
  return trials.Run(**backend, order["variant"],
                    {.value = {},
                     .problem = *problem,
                     .circumstances = circumstances,
                     .streams = order["streams"],
                     .one_runner = order["one_runner"],
                     .is_timed = order["is_timed"]},
                    sink);
}

}  // namespace

void Map(Mapper& map, Observation& seen) {
  map("not_run", seen.not_run);
  map("chosen", seen.chosen);
  map("declared_to_vary", seen.declared_to_vary);
  map("wrote_outside", seen.wrote_outside);
  map("seconds", seen.seconds);
  map("memory_bytes", seen.memory_bytes);
}

Observation TryInChild(const Job& job, const Case& chosen, const Point& point,
                       const OutputSink& sink) {
  const OwnedFile file(std::tmpfile());
  if (!file) throw std::runtime_error("cannot make a temporary file for the child's outputs");
  WorkerProcess child(job.arguments, point.variables);
  child.channel().Send({{"trial",
                         {{"descriptor", fileno(file.get())},
                          {"problem", NameOf(point.problem)},
                          {"backend", chosen.backend->name()},
                          {"on_gpu", !chosen.backend->device().is_host()},
                          {"variant", NameAt(point, chosen.variant.name)},
                          {"isa", point.isa.value_or(ActiveIsa())},
                          {"workspace_limit", OrNull(point.circumstances.workspace_limit)},
                          {"streams", point.streams},
                          {"one_runner", point.one_runner},
                          {"is_timed", point.is_timed}}}});
  const Json answer =
      AwaitAnswer(child, job.run.CallSeconds(OperationOf(point.problem).Flops(point.problem)));
  child.Wait();

  Observation seen;
  Mapper::Decode(answer["seen"], seen);
  if (seen.chosen == ChosenName(chosen.variant)) seen.arithmetic = chosen.variant.arithmetic;
  std::rewind(file.get());
  std::vector<double> values;
  for (Heading heading{}; std::fread(&heading, sizeof(heading), 1, file.get()) == 1;) {
    values.resize(heading.count);
    if (std::fread(values.data(), sizeof(double), values.size(), file.get()) != values.size())
      throw std::runtime_error("the child's outputs were cut short");
    sink(heading.set, values, seen);
  }
  return seen;
}

void ServeTrial(const Job& job, const Json& order, const Channel& channel) {
  const OwnedFile file(fdopen(order["descriptor"], "w"));
  InitialiseTimer(job.run.timing);
  Pulse::Listen([&channel] { channel.Send({{"type", "alive"}}); });
  std::map<size_t, std::vector<double>> latest;
  const OutputSink write = [&](size_t set, std::span<double> values, const Observation&) {
    if (std::ranges::equal(std::as_bytes(values), std::as_bytes(std::span(latest[set])))) return;
    latest[set].assign(values.begin(), values.end());
    const Heading heading{set, values.size()};
    if (!file || std::fwrite(&heading, sizeof(heading), 1, file.get()) != 1 ||
        std::fwrite(values.data(), sizeof(double), values.size(), file.get()) != values.size() ||
        std::fflush(file.get()) != 0) {
      throw std::runtime_error("the temporary folder has no room for the child's outputs");
    }
  };
  channel.Send({{"type", "observation"}, {"seen", Mapper::Encode(Try(job, order, write))}});
}

}  // namespace drift
