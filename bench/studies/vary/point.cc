#include "bench/studies/vary/point.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <set>

#include "bench/plan/budget.h"
#include "kernels/cpu/isa_variables.h"
#include "reference/cpu/threads.h"
#include "reference/operation.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

using Numbers = std::vector<int64_t>;

constexpr int64_t kUsualStreams = 8;  // As many as the variable's settings give buffers.
constexpr int64_t kUsualProcesses = 3;

Numbers UpTo(int64_t last) {
  Numbers numbers(last);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

class Spelling {
 public:
  Spelling(const Axis& axis, const Problem& problem) : axis_(axis), problem_(problem) {}

  std::vector<Point> Batches(const Anatomy& anatomy) const {
    if (!anatomy.with_batch) return {};
    return Numbered(UpTo(anatomy.usual_largest_batch),
                    [&](int64_t size, Point& point) { point.problem = anatomy.with_batch(size); });
  }

  std::vector<Point> Threads() const {
    std::set<int64_t> usual{1, 2, 3, 4, DefaultThreads()};
    for (int64_t count = 8; count < DefaultThreads(); count *= 2) usual.insert(count);
    std::erase_if(usual, [](int64_t count) { return count > ThreadLimit(); });
    return Numbered({usual.begin(), usual.end()}, [](int64_t count, Point& point) {
      point.circumstances.threads = static_cast<int>(count);
    });
  }

  std::vector<Point> Offsets(const Backend& backend) const {
    const auto size = static_cast<int64_t>(
        backend.is_reference() ? sizeof(double)
                               : std::max(SizeOf(problem_.dtype), SizeOf(problem_.out_dtype)));
    Numbers usual{0};
    for (int64_t bytes = size; bytes <= 128; bytes *= 2) usual.push_back(bytes);
    return Numbered(usual, [&](int64_t bytes, Point& point) {
      point.offset = bytes;
      const int64_t address = bytes | point.circumstances.alignment;
      point.circumstances.alignment = static_cast<int>(address & -address);
      if (bytes % size != 0) point.refusal = fmt::format("an element takes {} bytes", size);
    });
  }

  std::vector<Point> Workspaces() const {
    return Numbered(
        {0, 16 << 10, 128 << 10, 1 << 20, 4 << 20, 32 << 20, 128 << 20},
        [](int64_t bytes, Point& point) { point.circumstances.workspace_limit = bytes; });
  }

  // The usual counts are those of a GTX 1080 Ti, a T4, a V100, an A100 and an H100.
  std::vector<Point> SmCounts(const Device& device) const {
    const int64_t own = Get<int64_t>(device.Describe(), "multiprocessors");
    Numbers usual{8, 28, 40, 80, 108, 132};
    std::erase_if(usual, [&](int64_t count) { return count >= own; });
    usual.push_back(own);
    return Numbered(usual, [&](int64_t count, Point& point) {
      point.circumstances.sm_count = static_cast<int>(count);
      if (count > own) point.refusal = fmt::format("this GPU has {} SMs", own);
    });
  }

  std::vector<Point> Layouts(const Anatomy& anatomy) const {
    std::vector<Point> points;
    for (const auto& [name, stored] : anatomy.layouts) {
      if (Wanted(name)) points.push_back({.value = name, .problem = stored, .is_timed = true});
    }
    return points;
  }

  std::vector<Point> Streams(const std::vector<StreamPlan>& plans) const {
    std::vector<Point> points{{.value = "one_stream", .problem = problem_, .is_timed = true}};
    Set(plans.front().variable, points.front());
    for (const StreamPlan& plan : plans) {
      Point point{.value = plan.name,
                  .problem = problem_,
                  .circumstances = {.workspace_limit = plan.workspace_limit},
                  .streams = static_cast<int>(Count(kUsualStreams)),
                  .one_runner = plan.one_runner,
                  .is_remedy = points.size() > 1,
                  .is_timed = true};
      Set(plan.variable, point);
      points.push_back(point);
    }
    return points;
  }

  std::vector<Point> Processes() const {
    std::vector<Point> points;
    for (const int64_t number : UpTo(Count(kUsualProcesses)))
      points.push_back({.value = number, .problem = problem_, .in_new_process = true});
    return points;
  }

  std::vector<Point> Settings() const {
    std::vector<Point> points;
    for (size_t i = 0; i < axis_.values.size(); ++i) {
      points.push_back({.value = PublicValue(axis_, i),
                        .problem = problem_,
                        .in_new_process = true,
                        .variables = {{axis_.VariableName(), TextOf(axis_.values[i])}},
                        .is_timed = true});
    }
    return points;
  }

  std::vector<Point> InstructionSets() const {
    std::vector<Point> points;
    for (const Isa isa : kAllIsas) {
      const std::string name(NameOf(isa));
      if (!Wanted(name) || (axis_.values.empty() && isa > ActiveIsa())) continue;
      Point& point =
          points.emplace_back(Point{.value = name, .problem = problem_, .is_timed = true});
      if (isa > ActiveIsa()) point.refusal = "this CPU, or --isa, does not allow it";
      if (isa >= ActiveIsa()) continue;
      point.in_new_process = true;
      point.variables = IsaVariables(isa);
      point.isa = isa;
    }
    return points;
  }

  std::vector<Point> Recuts() const {
    const std::optional<Recut> recut = RecutFor(axis_.name, problem_);
    if (!recut) return {};
    Numbers numbers = recut->usual_values;
    if (recut->labels.empty() && !axis_.values.empty()) numbers.clear();
    for (const AxisValue& value : axis_.values) {
      if (const auto* number = std::get_if<int64_t>(&value)) numbers.push_back(*number);
    }
    std::vector<Point> points;
    for (const int64_t number : numbers) {
      Point& point = points.emplace_back(Point{number, problem_});
      if (!recut->labels.empty()) point.value = recut->labels[number];
      point.calls = recut->calls(number);
      if (point.calls.empty()) point.refusal = "the shape has fewer";
      if (!point.calls.empty()) point.problem = point.calls.front().problem;
    }
    return points;
  }

 private:
  bool Wanted(const std::string& word) const {
    return axis_.values.empty() || std::ranges::count(axis_.values, AxisValue(word)) > 0;
  }

  // The two ends are timed.
  std::vector<Point> Numbered(const Numbers& usual,
                              const std::function<void(int64_t, Point&)>& apply) const {
    std::vector<Point> points;
    for (const AxisValue& value :
         axis_.values.empty() ? std::vector<AxisValue>(usual.begin(), usual.end()) : axis_.values)
      apply(std::get<int64_t>(value), points.emplace_back(Point{value, problem_}));
    points.front().is_timed = points.back().is_timed = true;
    return points;
  }

  int64_t Count(int64_t usual) const {
    return axis_.values.empty() ? usual : std::get<int64_t>(axis_.values.front());
  }

  // This process will do if it has the variable so already.
  static void Set(const std::optional<Variable>& variable, Point& point) {
    if (!variable) return;
    const char* present = std::getenv(variable->name.c_str());
    point.in_new_process = variable->value != (present != nullptr ? present : "");
    point.variables = {*variable};
  }

  const Axis& axis_;
  const Problem& problem_;
};

std::vector<Point> AllPoints(const Axis& axis, const Problem& problem, const Anatomy& anatomy,
                             const Backend& backend, const Variant& variant) {
  const Spelling spelling(axis, problem);
  // A framework chooses its own streams and workspaces.
  const bool on_gpu = !backend.device().is_host() && !backend.is_framework();
  const std::vector<Point> none;
  switch (axis.kind) {
    case Axis::Kind::kBatch:
      return spelling.Batches(anatomy);
    case Axis::Kind::kThreads:
      return variant.settings.contains("threads") ? spelling.Threads() : none;
    case Axis::Kind::kOffset:
      return spelling.Offsets(backend);
    case Axis::Kind::kWorkspace:
      return on_gpu ? spelling.Workspaces() : none;
    case Axis::Kind::kLayout:
      return spelling.Layouts(anatomy);
    case Axis::Kind::kSmCount:
      return backend.HeedsSmCount() ? spelling.SmCounts(backend.device()) : none;
    case Axis::Kind::kStreams:
      return on_gpu ? spelling.Streams(backend.StreamPlans(variant)) : none;
    case Axis::Kind::kProcess:
      return spelling.Processes();
    case Axis::Kind::kEnv:
      return spelling.Settings();
    case Axis::Kind::kIsa:
      return variant.settings.contains("threads") ? spelling.InstructionSets() : none;
    case Axis::Kind::kRecut:
      return spelling.Recuts();
  }
  return {};
}

// The points at which the problem has another shape.
std::vector<Point> Reshapings(const Axis& axis, const Problem& problem) {
  const Spelling spelling(axis, problem);
  if (axis.kind != Axis::Kind::kBatch) return spelling.Recuts();
  return spelling.Batches(OperationOf(problem).Dissect(problem).value_or(Anatomy()));
}

}  // namespace

std::vector<Point> PointsOf(const Axis& axis, const Problem& problem, const Backend& backend,
                            const Variant& variant) {
  const std::optional<Anatomy> anatomy = OperationOf(problem).Dissect(problem);
  if (!anatomy) return {};
  std::vector<Point> points = AllPoints(axis, problem, *anatomy, backend, variant);
  if (points.size() < 2) points.clear();
  return points;
}

Problem LargestAlong(const std::vector<Axis>& axes, const Problem& problem) {
  const Operation& operation = OperationOf(problem);
  Problem largest = problem;
  for (const Axis& axis : axes) {
    for (const Point& point : Reshapings(axis, problem)) {
      if (operation.Flops(point.problem) > operation.Flops(largest)) largest = point.problem;
    }
  }
  return largest;
}

void CheckSizesAlong(const std::vector<Axis>& axes, const Problem& problem) {
  for (const Axis& axis : axes) {
    for (const Point& point : Reshapings(axis, problem)) {
      if (InputBytes(point.problem) <= InputBytes(problem)) continue;
      try {
        OperationOf(problem).Validate(point.problem);
        RefuseIfTooLarge(point.problem);
      } catch (const UsageError& error) {
        throw UsageError(fmt::format("--vary={} needs values below {}: {}", axis.name,
                                     TextOf(point.value), error.what()));
      }
    }
  }
}

size_t OutputsComparedAlong(const std::string& axis, const Problem& problem) {
  const Operation& operation = OperationOf(problem);
  const size_t all = operation.Results(problem).size();
  if (const auto recut = RecutFor(axis, problem)) return recut->subject.shifts.empty() ? all : 1;
  const Anatomy anatomy = operation.Dissect(problem).value_or(Anatomy());
  if (axis != "batch" || !anatomy.with_batch) return all;
  const std::vector<Operand> one = operation.Results(anatomy.with_batch(1));
  const std::vector<Operand> two = operation.Results(anatomy.with_batch(2));
  size_t count = 1;
  while (count < all && one[count].layout.Elements() < two[count].layout.Elements()) ++count;
  return count;
}

std::optional<Recut> RecutFor(const std::string& axis, const Problem& problem) {
  const Anatomy anatomy = OperationOf(problem).Dissect(problem).value_or(Anatomy());
  const auto recut = std::ranges::find(anatomy.recuts, axis, &Recut::axis);
  return recut == anatomy.recuts.end() ? std::nullopt : std::optional(*recut);
}

}  // namespace drift
