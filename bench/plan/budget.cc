#include "bench/plan/budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "kernels/cpu/host_device.h"
#include "reference/operation.h"
#include "reference/units.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::max();
constexpr double kCpuGflop = 20;
constexpr double kCpuGflopWhenAlone = 200;  // For the user's own problem, when no GPU runs it.
constexpr double kCpuGflopInSweep = 500;
constexpr double kStandInGflop = 0.1;

// The inputs, a probe being made, the output as fetched, two probes' expected outputs, and the
// reference.
double HostBytes(const Problem& problem) {
  return 2 * InputBytes(problem) + 3 * OutputBytes(problem) +
         OperationOf(problem).ReferenceBytes(problem);
}

// The inputs, two probes' inputs and the output.
double DeviceBytes(const Problem& problem) {
  return 3 * InputBytes(problem) + OutputBytes(problem);
}

// Room for a CPU variant to widen every operand to f32.
double ScratchBytes(Problem problem) {
  if (SizeOf(problem.dtype) >= 4 && SizeOf(problem.out_dtype) >= 4) return 0;
  problem.dtype = problem.out_dtype = DType::kF32;
  return InputBytes(problem) + OutputBytes(problem);
}

double GflopLimit(const Selection& selection, bool in_suite, const Device& device,
                  bool beside_gpu) {
  if (selection.max_gflop) return *selection.max_gflop;
  if (device.source() == Source::kSimulated) return in_suite ? kStandInGflop : kUnlimited;
  if (!device.is_host()) return kUnlimited;
  if (in_suite) return kCpuGflop;
  if (selection.backends_named) return kUnlimited;
  return beside_gpu ? kCpuGflop : kCpuGflopWhenAlone;
}

std::string Shortage(double needed, const Device& device) {
  const double available = device.AvailableBytes();
  if (needed <= available) return "";
  return fmt::format("needs {} of {} memory with its checks, and {} is available",
                     BytesText(needed), device.is_host() ? "host" : "GPU", BytesText(available));
}

}  // namespace

void RefuseIfTooLarge(const Problem& problem) {
  const std::string shortage = Shortage(HostBytes(problem), HostDevice());
  if (!shortage.empty()) throw UsageError(NameOf(problem) + " " + shortage);
}

std::string WhyLeftOut(const Selection& selection, bool in_suite, const Backend& backend,
                       const Problem& problem, const Problem& as_run, bool beside_gpu) {
  const Device& device = backend.device();
  const double gflop = OperationOf(problem).Flops(problem) / 1e9;
  if (const double limit = GflopLimit(selection, in_suite, device, beside_gpu); gflop > limit) {
    return fmt::format("too slow: {:.4g} GFLOP a call, and --max_gflop is {:g}", gflop, limit);
  }
  double host_bytes = HostBytes(as_run) + (as_run == problem ? 0 : InputBytes(problem));
  if (device.is_host()) host_bytes += DeviceBytes(as_run) + ScratchBytes(as_run);
  const std::string shortage = Shortage(host_bytes, HostDevice());
  return shortage.empty() && !device.is_host() ? Shortage(DeviceBytes(as_run), device) : shortage;
}

std::string WhySweepLeftOut(const Selection& selection, const Backend& backend, double flops) {
  if (!backend.device().is_host() || selection.backends_named) return "";
  if (backend.device().source() == Source::kModelled)
    return "a model has one order by construction; --backend runs it anyway";
  if (flops <= kCpuGflopInSweep * 1e9) return "";
  return fmt::format("too slow: {:.0f} GFLOP for each input; --backend runs it anyway",
                     flops / 1e9);
}

double SearchSeconds(const Selection& selection) {
  return selection.search_seconds.value_or(selection.search == Search::kAll    ? 900
                                           : selection.search == Search::kWide ? 180
                                                                               : 30);
}

}  // namespace drift
