"""The path of CUDA tensors. PyTorch's CPU build has none, so mocks bring it to the stand-in."""

import contextlib
import ctypes
import subprocess
import sys
from types import SimpleNamespace

from conftest import BUILD, ROOT, needs_kernels


@needs_kernels
def test_gpu_tensors_get_the_cpu_s_bits():
    words = [BUILD / "on-stand-in", "v100", sys.executable, "-B", __file__]
    run = subprocess.run(words, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def main():
    sys.path.insert(0, str(ROOT / "tools"))
    sys.argv[0] = str(BUILD / "drift")  # The library is looked for beside it.
    import drift
    import torch
    from drift.portable_torch import calls, dispatch, library

    cuda, held = ctypes.CDLL(None), []

    class Memory:
        is_cpu, device = False, None

        def __init__(self, size, dtype=None):
            self.address = ctypes.c_void_p()
            assert cuda.cudaMalloc(ctypes.byref(self.address), ctypes.c_size_t(size)) == 0
            held.append(self)

        def new_empty(self, size, dtype):
            return Memory(size)

        def data_ptr(self):
            return self.address.value

    def copy(to, source, size):
        addresses = (ctypes.c_void_p(t.data_ptr()) for t in (to, source))
        assert cuda.cudaMemcpy(*addresses, ctypes.c_size_t(size), 2 if to.is_cpu else 1) == 0

    built = max(BUILD.glob("libdrift_portable_c_cuda*.so"), key=lambda file: file.stat().st_mtime)
    torch.version.cuda = built.stem.rpartition("cuda")[2] + ".0"
    torch.cuda.device = contextlib.nullcontext
    torch.cuda.current_stream = lambda: SimpleNamespace(cuda_stream=0)

    x, y = torch.rand(2, 5000), torch.empty(2, 2)
    a, c = Memory(x.nbytes), Memory(y.nbytes)
    copy(a, x, x.nbytes)
    factors = a.data_ptr(), 0, False, a.data_ptr(), 0, True
    gemm = library.pack_gemm(2, 2, 5000, 0, 0, *factors, c.data_ptr(), 0, 1, 0, 0, 1, 0, 0, 0)
    calls.run("gemm", gemm, c)
    copy(y, c, y.nbytes)
    assert len(held) == 3  # So deep a product needs a workspace.
    assert all(cuda.cudaFree(memory.address) == 0 for memory in held)

    class Remote(torch.Tensor):
        is_cpu = False

        def cpu(self):
            return self.as_subclass(torch.Tensor).clone()

    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA).add(dispatch._OURS)
    with drift.portable():
        assert torch.equal(y, x @ x.T)
        assert torch.equal(x.clone().as_subclass(Remote).cumsum_(1), x.cumsum(1))
        assert torch.equal(x.as_subclass(Remote).median(1).indices, x.median(1).indices)
        parts = dispatch._Overload("aten::_foreach_add.List", print).in_parts(
            keys, [x], [x], alpha=0.3
        )
        assert torch.equal(parts[0], x.add(x, alpha=0.3))


if __name__ == "__main__":
    main()
