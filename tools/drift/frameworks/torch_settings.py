"""PyTorch's settings that can change bits, as plain data. Importing this needs no PyTorch."""

from __future__ import annotations

import os

from drift.frameworks.settings import Setting, mkl_cbwr

# Products then start out in TF32, as in NVIDIA's containers.
TF32_FORCED = os.environ.get("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE") == "1"
_MATMUL = "torch.backends.cuda.matmul"
_CUDNN = "torch.backends.cudnn"
_PREFER = "torch.backends.cuda.preferred_blas_library"
_PREFER_LT = f'{_PREFER}("cublaslt")'
_ONEDNN = "torch.backends.mkldnn.is_available()"
_KERNELS = {"math": "math", "flash": "flash", "efficient": "mem_efficient", "cudnn": "cudnn"}


def _precision(level: str, cut_to: str) -> Setting:
    line = f'torch.set_float32_matmul_precision("{level}")'
    return Setting(f"matmul_precision:{level}", (line,), ops="gemm", dtypes="f32", cuts_to=cut_to)


def _reductions(dtype: str, spelled: str) -> list[Setting]:
    switch = f"{_MATMUL}.allow_{spelled}_reduced_precision_reduction"
    since = f"hasattr({_MATMUL}, 'allow_{spelled}_reduced_precision_reduction_split_k')"
    return [
        Setting("reduced_reduction:off", (f"{switch} = False",), "gpu", "gemm", dtype, usual=True),
        Setting(
            "split_k:off",
            (_PREFER_LT, f"{switch} = (False, False)"),
            *("gpu", "gemm", dtype),
            needs=since,
            usual=True,
        ),
    ]


def _only_kernel(name: str, device: str) -> Setting:
    lines = [
        f"torch.backends.cuda.enable_{spelled}_sdp({other == name})"
        for other, spelled in _KERNELS.items()
    ]
    needs = "hasattr(torch.backends.cuda, 'enable_cudnn_sdp')"
    return Setting(f"sdpa:{name}", tuple(lines), device, "attention", needs=needs, usual=True)


_DETERMINISTIC = ("torch.use_deterministic_algorithms(True)",)
NO_MATMUL_TF32 = Setting(
    "matmul_tf32:off",
    (f"{_MATMUL}.allow_tf32 = False",),
    *("gpu", "gemm attention", "f32"),
    needs=str(TF32_FORCED),
    usual=True,
)

SETTINGS = (
    *mkl_cbwr("gemm attention", "torch.backends.mkl.is_available()"),
    Setting(
        "onednn:off",
        ("torch.backends.mkldnn.enabled = False",),
        *("cpu", "gemm conv"),
        needs=_ONEDNN,
    ),
    Setting("deterministic", _DETERMINISTIC, "cpu", "scatter_add", usual=True, repeats=True),
    Setting(
        "deterministic",
        _DETERMINISTIC,
        *("gpu", "gemm conv attention scatter_add"),
        env={"CUBLAS_WORKSPACE_CONFIG": ":4096:8"},
        usual=True,
        repeats=True,
    ),
    Setting(
        "tf32:on",
        (f"{_MATMUL}.allow_tf32 = True",),
        *("gpu", "gemm attention", "f32"),
        usual=True,
        cuts_to="tf32",
    ),
    Setting("tf32:off", (f"{_CUDNN}.allow_tf32 = False",), "gpu", "conv", "f32", usual=True),
    NO_MATMUL_TF32,
    _precision("high", "tf32"),
    _precision("medium", "bf16"),
    *_reductions("f16", "fp16"),
    *_reductions("bf16", "bf16"),
    Setting("blas:cublaslt", (_PREFER_LT,), "gpu", "gemm", needs=f"callable({_PREFER})"),
    Setting(
        "cudnn_deterministic",
        (f"{_CUDNN}.deterministic = True",),
        *("gpu", "conv"),
        repeats=True,
    ),
    # PyTorch keeps the plans that it timed, and would use them after the switch is off again.
    Setting("cudnn_benchmark", (f"{_CUDNN}.benchmark = True",), "gpu", "conv", lasting=True),
    _only_kernel("math", "cpu gpu"),
    _only_kernel("flash", "cpu gpu"),
    _only_kernel("efficient", "gpu"),
    _only_kernel("cudnn", "gpu"),
)
