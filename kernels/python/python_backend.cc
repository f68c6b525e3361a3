#include "kernels/python/python_backend.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/host_device.h"
#include "kernels/cuda/nvml.h"
#include "kernels/python/interpreters.h"
#include "kernels/python/shared_memory.h"
#include "reference/cpu/threads.h"

namespace drift {
namespace {

// Its memory is the host's, even for a GPU. The framework works on copies in memory of its own, as
// it does in a program, and makes them before any timed call.
class PythonDevice : public Device {
 public:
  PythonDevice(std::shared_ptr<Interpreters> interpreters, bool on_gpu)
      : interpreters_(std::move(interpreters)), facts_(HostDevice().Describe()) {
    if (!on_gpu) return;
    facts_ = ToFacts(interpreters_->Greeting().at("gpu"));
    nvml_.emplace(std::get<std::string>(facts_.extract("bus_id").mapped()));
    if (const std::optional<std::string> release = nvml_->DriverVersion())
      facts_["driver"] = *release;
  }

  bool is_host() const override { return !nvml_; }
  Source source() const override { return Source::kMeasured; }
  Facts Describe() const override { return facts_; }
  int WorkingProcess() const override { return interpreters_->LatestPid(); }

  double AvailableBytes() const override {
    if (!nvml_) return HostDevice().AvailableBytes() / 2;
    const int64_t free = Get<int64_t>(facts_, "memory_bytes") - nvml_->UsedBytes().value_or(0);
    return std::min(HostDevice().AvailableBytes(), static_cast<double>(free));
  }

  Buffer Allocate(size_t bytes) override {
    return shared_memory::Allocate(bytes, [weak = std::weak_ptr(interpreters_)](size_t block) {
      if (const auto living = weak.lock()) living->Tell({{"do", "free"}, {"block", block}});
    });
  }

  void Fill(std::byte* target, std::byte value, size_t bytes) override {
    HostDevice().Fill(target, value, bytes);
    shared_memory::MarkChanged(target);
  }

  void Upload(std::byte* target, std::span<const std::byte> source) override {
    HostDevice().Upload(target, source);
    shared_memory::MarkChanged(target);
  }

  void Download(std::span<std::byte> target, const std::byte* source) override {
    HostDevice().Download(target, source);
  }

  void Synchronize() override {}

  // The calls are only counted here. The loop and the clock are in Python, so that no message is
  // timed. The outputs are then left unwritten.
  Sample Time(const std::function<void()>& work, const SampleMethod& method) override {
    Batch batch;
    {
      batch_ = &batch;
      const std::unique_ptr<Batch*, void (*)(Batch**)> end(&batch_,
                                                           [](Batch** open) { *open = nullptr; });
      work();
    }
    if (batch.count == 0) return {};
    batch.request.update(
        {{"do", "time"},
         {"count", batch.count},
         {"method", {{"cold_cache", method.cold_cache}, {"hold_stream", method.hold_stream}}}});
    const Json answer = interpreters_->Ask(batch.kind, batch.request);
    Sample sample{answer.at("seconds"), answer.at("hold_failed")};
    if (!nvml_) return sample;
    sample.throttled =
        nvml_->IsThrottled(static_cast<int>(Get<int64_t>(facts_, "default_sm_clock_mhz")));
    sample.clock_mhz = nvml_->ClockMhz();
    return sample;
  }

  void Rest() { interpreters_->Rest(); }

  void Call(const ProcessKind& kind, const Json& subject, const Operands& operands) {
    if (batch_ != nullptr && batch_->count++ > 0) return;
    Json request = subject;
    for (const std::byte* input : operands.inputs)
      request["inputs"].push_back(shared_memory::Locate(input));
    for (const std::byte* output : operands.outputs)
      request["outputs"].push_back(shared_memory::Locate(output));
    if (batch_ != nullptr) {
      *batch_ = {1, kind, std::move(request)};
      return;
    }
    interpreters_->Ask(kind, request);
    for (const std::byte* output : operands.outputs) shared_memory::MarkChanged(output);
  }

 private:
  struct Batch {  // NOLINT(bugprone-exception-escape): Json's destructor allocates.
    int64_t count = 0;
    ProcessKind kind;
    Json request;
  };

  std::shared_ptr<Interpreters> interpreters_;
  Facts facts_;
  std::optional<Nvml> nvml_;  // On a GPU.
  Batch* batch_ = nullptr;    // Within Time.
};

class PythonRunner : public Runner {
 public:
  PythonRunner(PythonDevice& device, ProcessKind kind, Json subject)
      : device_(device), kind_(std::move(kind)), subject_(std::move(subject)) {}
  PythonRunner(const PythonRunner&) = delete;
  PythonRunner& operator=(const PythonRunner&) = delete;
  ~PythonRunner() override { device_.Rest(); }

  void Run(const Operands& operands) override { device_.Call(kind_, subject_, operands); }

 private:
  PythonDevice& device_;
  ProcessKind kind_;
  Json subject_;
};

Json OperandsJson(const std::vector<Operand>& operands) {
  Json list = Json::array();
  for (const Operand& operand : operands) {
    list.push_back({{"name", operand.name},
                    {"dtype", NameOf(operand.dtype)},
                    {"shape", operand.layout.shape},
                    {"strides", operand.layout.strides}});
  }
  return list;
}

Arithmetic DeclaredArithmetic(const Json& given, DType dtype) {
  Arithmetic arithmetic = PlainArithmetic(dtype);
  const auto format = [&](const char* key) -> std::optional<Format> {
    if (!given.contains(key)) return std::nullopt;
    for (const Format& each : {kF64, kF32, kShortF32, kTf32, kF16, kBf16, kE4m3, kE5m2}) {
      if (each.name == given[key].get<std::string>()) return each;
    }
    throw std::runtime_error(given[key].dump() + " is no floating-point format");
  };
  arithmetic.input = format("input").value_or(arithmetic.input);
  arithmetic.accumulator = format("accumulator").value_or(arithmetic.accumulator);
  arithmetic.partial_sums = format("partial_sums");
  arithmetic.partial_count = given.value("partial_count", 0);
  arithmetic.truncates = given.value("truncates", false);
  arithmetic.flushes_subnormals = given.value("flushes_subnormals", false);
  arithmetic.pieces_per_product = given.value("pieces_per_product", 1);
  arithmetic.output_roundings = given.value("output_roundings", 1);
  arithmetic.winograd_tile = given.value("winograd_tile", 0);
  for (const Transform transform : {Transform::kWinograd, Transform::kFft}) {
    if (given.value("transform", "") == NameOf(transform)) arithmetic.transform = transform;
  }
  return arithmetic;
}

class PythonBackend : public Backend {
 public:
  PythonBackend(const std::shared_ptr<Interpreters>& interpreters, bool on_gpu)
      : interpreters_(interpreters),
        device_(std::make_unique<PythonDevice>(interpreters, on_gpu)),
        operations_(interpreters->Greeting().at("operations")) {}

  std::string_view name() const override { return interpreters_->service().backend; }
  Device& device() const override { return *device_; }
  bool is_framework() const override { return true; }
  Facts Libraries() const override { return ToFacts(interpreters_->Greeting().at("libraries")); }

  std::vector<Implementation> Table() const override {
    std::vector<Implementation> table;
    table.reserve(operations_.size());
    for (const std::string& operation : operations_)
      table.push_back(Line(operation, &PythonBackend::ListCalls, &PythonBackend::PrepareCall));
    return table;
  }

  Listing ListCalls(const Problem& problem, const Query& query) const {
    Listing listing;
    try {
      const Json answer = interpreters_->Ask({}, {{"do", "list"},
                                                  {"problem", ProblemJson(problem)},
                                                  {"query",
                                                   {{"threads", ThreadCounts(query)},
                                                    {"wide", query.search > Search::kQuick},
                                                    {"named", query.named}}}});
      for (const Json& entry : answer.at("variants")) {
        if (entry.at("lacking").get<std::string>().empty()) {
          listing.variants.push_back(VariantOf(entry, problem));
        } else {
          listing.unsupported.push_back({entry["name"], entry["lacking"]});
        }
      }
    } catch (const Unsupported& unsupported) {
      listing.unsupported.push_back({"*", unsupported.what()});
    }
    return listing;
  }

  std::unique_ptr<Runner> PrepareCall(const Problem& problem, const Variant& variant) const {
    const Json settings = ToJson(variant.settings);
    const std::string label(reinterpret_cast<const char*>(variant.opaque.data()),
                            variant.opaque.size());
    return std::make_unique<PythonRunner>(
        *device_, ProcessKind{settings.value("env", ""), label, !device_->is_host()},
        Json{{"do", "run"},
             {"problem", ProblemJson(problem)},
             {"variant", {{"name", variant.name}, {"settings", settings}}}});
  }

 private:
  std::vector<int> ThreadCounts(const Query& query) const {
    if (query.circumstances.threads) return {*query.circumstances.threads};
    const BackendOptions& options = interpreters_->options();
    return options.threads_given ? options.threads : std::vector{1, 0};
  }

  Json ProblemJson(const Problem& problem) const {
    const Operation& operation = OperationOf(problem);
    return {{"op", operation.name()},
            {"dtype", NameOf(problem.dtype)},
            {"out_dtype", NameOf(problem.out_dtype)},
            {"shape", ToJson(operation.Describe(problem))},
            {"flops", operation.Flops(problem)},
            {"inputs", OperandsJson(operation.Operands(problem))},
            {"outputs", OperandsJson(operation.Results(problem))},
            {"on_gpu", !device_->is_host()}};
  }

  static Variant VariantOf(const Json& entry, const Problem& problem) {
    Variant variant{.name = entry.at("name"),
                    .settings = ToFacts(entry.at("settings")),
                    .arithmetic = DeclaredArithmetic(entry.at("arithmetic"), problem.dtype),
                    .is_default = entry.at("is_default"),
                    .note = entry.at("note"),
                    .on_request = entry.at("on_request")};
    if (!entry.at("repeatable").is_null())
      variant.declared_repeatable = entry["repeatable"].get<bool>();
    for (const char letter : entry.at("process").get<std::string>())
      variant.opaque.push_back(static_cast<std::byte>(letter));
    if (entry["settings"].value("threads", 0) > UsableCpus())
      variant.note = "more threads than the " + std::to_string(UsableCpus()) + " usable CPUs";
    return variant;
  }

  std::shared_ptr<Interpreters> interpreters_;
  std::unique_ptr<PythonDevice> device_;
  std::vector<std::string> operations_;
};

}  // namespace

std::unique_ptr<Backend> MakePythonBackend(const std::shared_ptr<Interpreters>& interpreters,
                                           bool on_gpu) {
  const Json& greeting = interpreters->Greeting();
  if (on_gpu && greeting.at("gpu").is_string()) throw Unavailable(greeting["gpu"]);
  return std::make_unique<PythonBackend>(interpreters, on_gpu);
}

}  // namespace drift
