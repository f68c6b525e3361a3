#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "reference/facts.h"

namespace drift {

// Where a row's numbers come from.
enum class Source { kMeasured, kModelled, kSimulated };

constexpr const char* NameOf(Source source) {
  return std::array{"measured", "modelled", "simulated"}[static_cast<size_t>(source)];
}

// Device memory, on a multiple of 256 bytes. The host must not dereference it.
using Buffer = std::unique_ptr<std::byte, void (*)(std::byte*)>;

// How one timing sample is taken. The host ignores both.
struct SampleMethod {
  bool cold_cache = false;   // Evict the L2 cache first.
  bool hold_stream = false;  // Start the work only when all of it has been queued.
};

struct Sample {
  double seconds = 0;
  // The work waited for the device while the stream was held, which spoils this sample.
  bool hold_failed = false;
  std::optional<bool> throttled = std::nullopt;  // Absent where that cannot be known.
  std::optional<int> clock_mhz = std::nullopt;   // Just after the sample.
};

// Memory and a clock: the host, or a GPU. Work runs in the order it was queued. A failure throws,
// perhaps from a later call than the one that caused it.
class Device {
 public:
  virtual ~Device() = default;

  virtual bool is_host() const = 0;
  virtual Source source() const = 0;
  virtual Facts Describe() const = 0;
  virtual double AvailableBytes() const = 0;
  // On a GPU, how much less is free than when it was opened.
  virtual std::optional<int64_t> UsedBytes() const { return std::nullopt; }
  // On a GPU, what opening it took, if that is known.
  virtual std::optional<int64_t> ContextBytes() const { return std::nullopt; }
  // The id of the process that does the host's share of the work; 0 for this one.
  virtual int WorkingProcess() const { return 0; }

  virtual Buffer Allocate(size_t bytes) = 0;
  virtual void Fill(std::byte* target, std::byte value, size_t bytes) = 0;
  // Both copies have finished when they return.
  virtual void Upload(std::byte* target, std::span<const std::byte> source) = 0;
  virtual void Download(std::span<std::byte> target, const std::byte* source) = 0;
  virtual void Synchronize() = 0;

  // On a GPU, the cudaStream_t that work goes to.
  virtual void* NativeStream() const { return nullptr; }

  // Calls `queue` for each of `count` streams, with that stream as the one that work goes to. They
  // run side by side, after all that was queued before and ahead of all that is queued later.
  virtual void OnStreams(int count, const std::function<void(int stream)>& queue) {
    for (int stream = 0; stream < count; ++stream) queue(stream);
  }

  // The time that the device spends on what `work` queues. Waits for it to finish.
  virtual Sample Time(const std::function<void()>& work, const SampleMethod& method) = 0;
};

}  // namespace drift
