// The host's side of attention and scatter-add.

#include <drift/portable_cuda.h>

#include "kernels/portable/arguments.h"
#include "kernels/portable/cuda/job.h"
#include "kernels/portable/cuda/ordered_launch.h"

namespace drift::portable::cuda {

size_t WorkspaceBytes(const Attention& attention) {
  arguments::AtLeast("batch", attention.batch, 0);
  arguments::AtLeast("heads", attention.heads, 1);
  arguments::AtLeast("queries", attention.queries, 0);
  if (!attention.gradient) return 0;
  return sizeof(QueryFacts) *
         arguments::Elements("the workspace",
                             {attention.batch, attention.heads, attention.queries});
}

// With room to align the keys.
size_t WorkspaceBytes(const Scatter& scatter) {
  arguments::AtLeast("n", scatter.n, 0);
  if (std::max(scatter.n, scatter.into) > UINT32_MAX)
    arguments::Refuse("on a GPU, n and into must each be below 2^32");
  return scatter.n == 0 ? 0 : 2 * sizeof(uint64_t) * scatter.n + 4;
}

void Attend(const Attention& attention, cudaStream_t stream, const Workspace& workspace) {
  const Attention call = Checked(attention);
  CheckWorkspace(workspace, WorkspaceBytes(call));
  auto* facts = static_cast<QueryFacts*>(workspace.data);
  CheckLaunch(LaunchAttention(call, /*by_key=*/false, facts, stream));
  if (call.gradient) CheckLaunch(LaunchAttention(call, /*by_key=*/true, facts, stream));
}

void ScatterAdd(const Scatter& scatter, cudaStream_t stream, const Workspace& workspace) {
  const Scatter call = Checked(scatter);
  CheckWorkspace(workspace, WorkspaceBytes(call));
  char* start = static_cast<char*>(workspace.data);
  start += reinterpret_cast<uintptr_t>(start) % alignof(uint64_t);
  CheckLaunch(LaunchScatter(call, reinterpret_cast<uint64_t*>(start), stream));
}

}  // namespace drift::portable::cuda
