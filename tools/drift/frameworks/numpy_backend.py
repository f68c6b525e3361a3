"""The `numpy` back end."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from drift.frameworks import native, scripted
from drift.frameworks.base import Operand, Problem, Unsupported, Variant, require_output
from drift.frameworks.settings import Setting, mkl_cbwr

_TYPES = {"f64": "float64", "f32": "float32", "f16": "float16", "i32": "int32"}
_EXTRA_TYPES = {"bf16": "bfloat16", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}
_ALIGNMENT = 256


def type_of(dtype: str) -> Any:
    if dtype in _TYPES:
        return np.dtype(_TYPES[dtype])
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), _EXTRA_TYPES[dtype]))
    except ImportError:
        raise Unsupported(f"NumPy has no {dtype} without ml_dtypes") from None


def view(operand: Operand, raw: Any) -> Any:
    dtype = type_of(operand.dtype)
    strides = [stride * dtype.itemsize for stride in operand.strides]
    return np.ndarray(operand.shape, dtype, raw, strides=strides)


class NumPy(scripted.Scripted):
    operations = ("gemm", "sum", "scatter_add")

    def __init__(self, gpu: int | None) -> None:
        super().__init__(gpu)
        self.names = {"np": np}
        self.settings = mkl_cbwr("gemm", str("mkl" in native.blas()))

    def libraries(self) -> dict[str, str]:
        return {"numpy": np.__version__, **{f"numpy_{k}": v for k, v in native.blas().items()}}

    def why_no_gpu(self) -> str:
        return "NumPy runs only on the CPU"

    def threads(self) -> int:
        return native.blas_threads()

    def with_threads(self, count: int) -> Setting:
        name = "MKL_NUM_THREADS" if "mkl" in native.blas() else "OPENBLAS_NUM_THREADS"
        return Setting("threads", env={name: str(count)})

    def call(self, problem: Problem, setting: Setting) -> str:
        if problem.dtype not in _TYPES or problem.out_dtype not in _TYPES:
            raise Unsupported("NumPy has only f16, f32 and f64")
        same = problem.out_dtype == problem.dtype
        dtype = f"np.{_TYPES[problem.out_dtype]}"
        if problem.op == "sum":
            return "a.sum(-1)" if same else f"a.sum(-1, {dtype})"
        if problem.op == "scatter_add":
            return f"y = np.zeros({problem.outputs[0].shape}, {dtype}); np.add.at(y, index, x); y"
        multiply = "{} @ {}" if same else f"np.matmul({{}}, {{}}, dtype={dtype})"
        flip = ".T" if problem.shape["batch"] == 1 else ".swapaxes(1, 2)"
        return scripted.product(problem, multiply, flip)

    def describe(self, problem: Problem, setting: Setting, variant: Variant) -> None:
        narrow = problem.out_dtype == "f16"
        if problem.op == "gemm":
            variant.arithmetic["output_roundings"] = scripted.roundings(problem)
            variant.on_request |= narrow and problem.flops > scripted.SLOW_FLOPS
        elif problem.op == "scatter_add":
            variant.arithmetic["accumulator"] = problem.out_dtype

    def at_each_count(self, problem: Problem, setting: Setting) -> bool:
        return super().at_each_count(problem, setting) and problem.op == "gemm"  # Only the BLAS.

    def adopt(self, operand: Operand, raw: memoryview, offset: int, on_gpu: bool) -> Any:
        room = np.empty(len(raw) + _ALIGNMENT, np.uint8)
        copy = room[(offset - room.ctypes.data) % _ALIGNMENT :][: len(raw)]
        copy[:] = np.frombuffer(raw, np.uint8)
        return view(operand, copy)

    def store(self, value: Any, operand: Operand, raw: memoryview, on_gpu: bool) -> None:
        value = np.asarray(value)
        require_output(operand, value.shape, value.dtype, type_of(operand.dtype))
        view(operand, raw)[...] = value


def open_framework(argument: str, gpu: int | None) -> NumPy:
    np.seterr(all="ignore")  # The checker reports an overflow.
    return NumPy(gpu)
