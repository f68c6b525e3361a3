// ../c/interface.h for the current GPU.

#include <drift/portable_cuda.h>

#include "kernels/portable/c/interface.h"
#include "kernels/portable/cuda/job.h"
#include "kernels/portable/cuda/ordered_launch.h"
#include "kernels/portable/pointwise/arguments.h"

namespace drift::portable {
namespace {

template <typename Call>
size_t BytesFor(const Call& call) {
  if constexpr (std::is_same_v<Call, Map> || std::is_same_v<Call, Sum>) {
    return 0;
  } else {
    return cuda::WorkspaceBytes(Checked(call));
  }
}

// Calls queue(*call, stream, workspace), if the workspace is large enough.
template <typename Call, typename Queue>
const char* OnGpu(const Call* call, const Place* place, const Queue& queue) {
  return Reported(call, place, [&](const Call& given, const Place& at) {
    if (at.needed_bytes != nullptr && (*at.needed_bytes = BytesFor(given)) > at.workspace_bytes)
      return;
    queue(given, static_cast<cudaStream_t>(at.stream),
          cuda::Workspace{at.workspace, at.workspace_bytes});
  });
}

}  // namespace

const char* drift_portable_gemm(const Gemm* gemm, const Place* place) {
  return OnGpu(gemm, place, [](const auto&... all) { cuda::Multiply(all...); });
}

const char* drift_portable_convolution(const Convolution* convolution, const Place* place) {
  return OnGpu(convolution, place, [](const auto&... all) { cuda::Convolve(all...); });
}

const char* drift_portable_softmax(const Softmax* softmax, const Place* place) {
  return OnGpu(softmax, place, [](const auto&... all) { cuda::Normalize(all...); });
}

const char* drift_portable_norm(const Norm* norm, const Place* place) {
  return OnGpu(norm, place, [](const auto&... all) { cuda::Normalize(all...); });
}

const char* drift_portable_attention(const Attention* attention, const Place* place) {
  return OnGpu(attention, place, cuda::Attend);
}

const char* drift_portable_scatter(const Scatter* scatter, const Place* place) {
  return OnGpu(scatter, place, cuda::ScatterAdd);
}

const char* drift_portable_map(const Map* map, const Place* place) {
  return OnGpu(map, place, [](const Map& given, cudaStream_t stream, const cuda::Workspace&) {
    Check(given, Alignment::kElement);
    cuda::CheckLaunch(cuda::LaunchMap(given, stream));
  });
}

const char* drift_portable_sum(const Sum* sum, const Place* place) {
  return OnGpu(sum, place, [](const Sum& given, cudaStream_t stream, const cuda::Workspace&) {
    Check(given, Alignment::kElement);
    cuda::CheckLaunch(cuda::LaunchSum(given, stream));
  });
}

}  // namespace drift::portable
