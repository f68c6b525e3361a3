#pragma once

#include <string>

#include "kernels/backend.h"
#include "kernels/cuda/cuda_calls.h"
#include "kernels/cuda/nvml.h"
#include "kernels/cuda/stream_gate.h"
#include "kernels/device.h"

namespace drift {

// One GPU, and the stream that work on it goes to. The cuDNN plug-in does not link this
// class's code, so all that it calls is inline or virtual.
class CudaDevice : public Device {
 public:
  // Throws, in words for the user, why the GPU cannot be used.
  explicit CudaDevice(int index);

  // Always the same one, except within OnStreams.
  cudaStream_t stream() const { return side_stream_ != nullptr ? side_stream_ : stream_.get(); }
  // 86 for compute capability 8.6.
  int architecture() const { return architecture_; }
  bool has_clusters() const { return has_clusters_; }
  int runtime_version() const { return runtime_version_; }
  // NVIDIA's advice for cuBLAS.
  int64_t RecommendedWorkspace() const { return architecture_ >= 90 ? 32 << 20 : 4 << 20; }

  // Like Allocate, but a variant that wants more than is free is Unsupported rather than failed.
  Buffer AllocateWorkspace(size_t bytes) {
    if (static_cast<double>(bytes) > AvailableBytes())
      throw Unsupported("its workspace does not fit in the GPU's free memory");
    return Allocate(bytes);
  }

  bool is_host() const override { return false; }
  Source source() const override { return source_; }
  Facts Describe() const override { return description_; }
  double AvailableBytes() const override;
  std::optional<int64_t> UsedBytes() const override;
  std::optional<int64_t> ContextBytes() const override { return context_bytes_; }

  Buffer Allocate(size_t bytes) override;
  void Fill(std::byte* target, std::byte value, size_t bytes) override;
  void Upload(std::byte* target, std::span<const std::byte> source) override;
  void Download(std::span<std::byte> target, const std::byte* source) override;
  void Synchronize() override;
  void* NativeStream() const override { return stream(); }
  void OnStreams(int count, const std::function<void(int)>& queue) override;
  Sample Time(const std::function<void()>& work, const SampleMethod& method) override;

 private:
  Source source_;
  int architecture_ = 0;
  bool has_clusters_ = false;
  int runtime_version_ = 0;
  int default_clock_mhz_ = 0;
  Facts description_;
  std::unique_ptr<Nvml> nvml_;
  StreamGate gate_;
  std::optional<int64_t> context_bytes_;
  double available_at_start_ = 0;
  size_t l2_bytes_ = 0;
  Buffer l2_evictor_{nullptr, nullptr};
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cudaEvent_t, cudaEventDestroy> start_;
  Owned<cudaEvent_t, cudaEventDestroy> stop_;
  std::vector<Owned<cudaStream_t, cudaStreamDestroy>> side_streams_;
  cudaStream_t side_stream_ = nullptr;  // The one that is current, if any.
  Owned<cudaEvent_t, cudaEventDestroy> meeting_;
};

}  // namespace drift
