#include <drift/portable_cuda.h>

#include <string>

#include "kernels/portable/arguments.h"
#include "kernels/portable/cuda/job.h"

namespace drift::portable::cuda {
namespace {

// Stands in for the pointers of a call that is only being sized.
float placeholders[2];

Shape ShapeOf(Gemm gemm) {
  gemm.a = gemm.b = gemm.bias = &placeholders[0];
  gemm.c = &placeholders[1];
  return JobOf(Checked(gemm)).shape;
}

Shape ShapeOf(Convolution convolution) {
  convolution.first = convolution.second = &placeholders[0];
  convolution.output = &placeholders[1];
  return JobOf(Checked(convolution)).shape;
}

Tuning Resolve(const Shape& shape, const Tuning& tuning) {
  if (tuning.tile < Tile::kAutomatic || tuning.tile > Tile::k16x128)
    arguments::Refuse("tuning.tile is not a Tile");
  if (tuning.slice < Slice::kAutomatic || tuning.slice > Slice::kChain)
    arguments::Refuse("tuning.slice is not a Slice");
  if (shape.Outputs() == 0) return {Tile::k16x128, Slice::kWhole};
  return Choose(shape, tuning, Multiprocessors());
}

size_t BytesFor(const Shape& shape, const Slices& slices) {
  if (slices.count == 1) return 0;
  return sizeof(float) * arguments::Elements("the workspace", {slices.count, shape.Outputs()});
}

size_t WorkspaceBytes(const Shape& shape, const Tuning& tuning) {
  return BytesFor(shape, SlicesOf(shape, Resolve(shape, tuning).slice));
}

template <typename A, typename B>
void Run(const Job<A, B>& job, cudaStream_t stream, const Workspace& workspace,
         const Tuning& tuning) {
  const auto [tile, slice] = Resolve(job.shape, tuning);
  const Launch launch{job.shape, tile, SlicesOf(job.shape, slice), stream};
  const size_t bytes = BytesFor(job.shape, launch.slices);
  if (bytes == 0) return CheckLaunch(LaunchProduct(launch, job.a, job.b, job.output));

  CheckWorkspace(workspace, bytes);
  CheckLaunch(
      LaunchProduct(launch, job.a, job.b, PartialSums(job.shape, workspace.data, Type::kF32)));
  CheckLaunch(LaunchMerge(launch, static_cast<const float*>(workspace.data), job.output));
}

}  // namespace

void CheckLaunch(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // The exception has it now.
  throw Error(status, "cudaLaunchKernel");
}

void CheckWorkspace(const Workspace& workspace, size_t bytes) {
  if (workspace.bytes < bytes) {
    arguments::Refuse("the workspace has " + std::to_string(workspace.bytes) +
                      " bytes, and WorkspaceBytes asks for " + std::to_string(bytes));
  }
  if (bytes > 0) arguments::CheckPointer("the workspace", workspace.data, 4, Alignment::kElement);
}

Error::Error(cudaError_t status, const char* call)
    : std::runtime_error(std::string(call) + ": " + cudaGetErrorName(status) + " (" +
                         cudaGetErrorString(status) + ")"),
      status_(status) {}

Tuning Resolve(const Gemm& gemm, const Tuning& tuning) { return Resolve(ShapeOf(gemm), tuning); }

Tuning Resolve(const Convolution& convolution, const Tuning& tuning) {
  return Resolve(ShapeOf(convolution), tuning);
}

size_t WorkspaceBytes(const Gemm& gemm, const Tuning& tuning) {
  return WorkspaceBytes(ShapeOf(gemm), tuning);
}

size_t WorkspaceBytes(const Convolution& convolution, const Tuning& tuning) {
  return WorkspaceBytes(ShapeOf(convolution), tuning);
}

void Multiply(const Gemm& gemm, cudaStream_t stream, const Workspace& workspace,
              const Tuning& tuning) {
  Run(JobOf(Checked(gemm)), stream, workspace, tuning);
}

void Convolve(const Convolution& convolution, cudaStream_t stream, const Workspace& workspace,
              const Tuning& tuning) {
  Run(JobOf(Checked(convolution)), stream, workspace, tuning);
}

}  // namespace drift::portable::cuda
