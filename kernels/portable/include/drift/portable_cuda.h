#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <stdexcept>

#include "drift/portable.h"

// The operations of <drift/portable.h> on the current GPU, with the same bits. All
// pointers in the arguments are device pointers. Using this needs no CUDA compiler.
namespace drift::portable::cuda {

// The rows and columns of the output that one block of threads computes.
enum class Tile { kAutomatic, k128x128, k64x64, k16x128 };

// What a block takes of each sum: all of it, a segment of 2,048 terms or a chain of 128. The last
// two give a small output with a deep K enough blocks, and need a workspace.
enum class Slice { kAutomatic, kWhole, kSegment, kChain };

// These change the speed and the size of the workspace, and never the result.
struct Tuning {
  Tile tile = Tile::kAutomatic;
  Slice slice = Slice::kAutomatic;
};

// Whether one block takes a whole row of a softmax or a norm, or many blocks share it, which gives
// a few wide rows enough blocks. Like Tuning, it never changes the result.
enum class RowSharing { kAutomatic, kWhole, kSplit };

// Device memory, on a multiple of 4 bytes. Calls that may run at the same time each need their own.
struct Workspace {
  void* data = nullptr;
  size_t bytes = 0;
};

// A CUDA call failed. A fault inside a kernel shows only when the stream is next waited for.
class Error : public std::runtime_error {
 public:
  Error(cudaError_t status, const char* call);

  cudaError_t status() const { return status_; }

 private:
  cudaError_t status_;
};

// `tuning`, with what is automatic decided for the current GPU. Only sizes matter to these.
Tuning Resolve(const Gemm& gemm, const Tuning& tuning = {});
Tuning Resolve(const Convolution& convolution, const Tuning& tuning = {});
RowSharing Resolve(const Softmax& softmax, RowSharing sharing = {});
RowSharing Resolve(const Norm& norm, RowSharing sharing = {});

// Often 0. With kWhole only a norm's gradient needs any, and attention only for its gradient.
size_t WorkspaceBytes(const Gemm& gemm, const Tuning& tuning = {});
size_t WorkspaceBytes(const Convolution& convolution, const Tuning& tuning = {});
size_t WorkspaceBytes(const Softmax& softmax, RowSharing sharing = {});
size_t WorkspaceBytes(const Norm& norm, RowSharing sharing = {});
size_t WorkspaceBytes(const Attention& attention);
size_t WorkspaceBytes(const Scatter& scatter);

// All queue their kernels and return, without allocating or waiting. Before they queue anything,
// they throw std::invalid_argument with the cause if an argument is impossible or the workspace is
// too small. A convolution's pixels in all images, and its terms, must each be fewer than 2^30.
void Multiply(const Gemm& gemm, cudaStream_t stream, const Workspace& workspace = {},
              const Tuning& tuning = {});
void Convolve(const Convolution& convolution, cudaStream_t stream, const Workspace& workspace = {},
              const Tuning& tuning = {});
void Normalize(const Softmax& softmax, cudaStream_t stream, const Workspace& workspace = {},
               RowSharing sharing = {});
void Normalize(const Norm& norm, cudaStream_t stream, const Workspace& workspace = {},
               RowSharing sharing = {});
// The lengths and indices lie on the device, so one that is out of range stops the kernel with a
// trap, which ends the CUDA context. A scatter's n and into must each be below 2^32.
void Attend(const Attention& attention, cudaStream_t stream, const Workspace& workspace = {});
void ScatterAdd(const Scatter& scatter, cudaStream_t stream, const Workspace& workspace = {});

}  // namespace drift::portable::cuda
