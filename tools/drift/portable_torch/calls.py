"""From tensors to the library: its two general kernels, and what all the others share."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from drift.portable_torch import library
from drift.portable_torch.library import pack_map, pack_place, pack_sum
from drift.portable_torch.settings import library_path
from drift.portable_torch.table import Kernel, Uncovered, covers

TYPES = {torch.float32: library.F32, torch.float16: library.F16, torch.bfloat16: library.BF16}
_FUNCTIONS = {name: number for number, name in enumerate(library.FUNCTIONS)}
# Loaded after PyTorch, it binds to PyTorch's OpenMP. A second pool of threads would fight that one.
_PATH = library_path()
_CPU = library.Library(str(_PATH))
_places: dict[int, bytes] = {}
isa = library.ISAS[-1]


def cap_isa(name: str) -> None:
    global isa
    isa = name
    _places.clear()


@functools.cache
def _gpu() -> library.Library:
    major = str(torch.version.cuda).partition(".")[0]
    path = _PATH.with_name(f"libdrift_portable_c_cuda{major}.so")
    if not path.exists():
        raise Uncovered(f"on a GPU, for want of {path},")
    return library.Library(str(path))


def run_on_gpu(name: str, arguments: bytes, output: Tensor) -> None:
    held = []  # Freeing it early is safe: PyTorch lends it again only to the same stream.

    def allocate(size: int) -> int:
        held.append(output.new_empty(size, dtype=torch.uint8))
        return int(held[0].data_ptr())

    with torch.cuda.device(output.device):
        _gpu().queue(name, arguments, torch.cuda.current_stream().cuda_stream, allocate)


def run(name: str, arguments: bytes, output: Tensor) -> Tensor:
    """The caller keeps alive every tensor whose address it has packed."""
    if not output.is_cpu:
        run_on_gpu(name, arguments, output)
        return output
    threads = torch.get_num_threads()
    if (place := _places.get(threads)) is None:
        place = _places[threads] = pack_place(threads, library.ISAS.index(isa), 0, 0, 0, 0)
    if failure := _CPU.functions[name](arguments, place):
        raise RuntimeError(failure.decode())
    return output


def require(condition: bool, complaint: str, *tensors: Tensor | None) -> None:
    if not condition:
        given = ", ".join(f"{t.dtype} {list(t.shape)}" for t in tensors if t is not None)
        raise RuntimeError(f"{complaint}; got {given}" if given else complaint)


def type_of(dtype: torch.dtype) -> int:
    if (kind := TYPES.get(dtype)) is None:
        raise Uncovered(f"on {dtype}")
    return kind


def is_integral(*values: Any) -> bool:
    """Whether no tensor or number among them is real or complex."""
    for value in values:
        if isinstance(value, Tensor):
            if value.is_floating_point() or value.is_complex():
                return False
        elif isinstance(value, (float, complex)):
            return False
    return True


def require_real(*values: Any) -> None:
    for value in values:
        if value.is_complex() if isinstance(value, Tensor) else isinstance(value, complex):
            raise Uncovered("on complex numbers")


def result_type(*values: Any) -> torch.dtype:
    """By PyTorch's rules, for a result that is no integer. It is one of TYPES."""
    require_real(*values)
    reals = [v for v in values if isinstance(v, Tensor) and v.is_floating_point()]
    types = {v.dtype for v in reals if v.dim()} or {v.dtype for v in reals}
    dtype = functools.reduce(torch.promote_types, types or [torch.get_default_dtype()])
    type_of(dtype)
    return dtype


def _spread(x: Tensor, y: Tensor) -> tuple[int, int] | None:
    """The repeat and the period with which x follows y's memory, if it does."""
    axes = [a for a in zip(y.shape, x.expand(y.shape).stride(), y.stride()) if a[0] > 1 and a[1]]
    repeat, period = min((a[2] for a in axes), default=1), math.prod(a[0] for a in axes)
    dense = sum((size - 1) * step for size, step, _ in axes) + 1 == period
    if dense and all(step * repeat == theirs for _, step, theirs in axes):
        return (repeat, period) if axes else (max(y.numel(), 2), 1)
    return None


def apply(function: str, a: Any, b: Any = 0.0, c: Any = 0.0, dtype: torch.dtype = None) -> Tensor:
    """An element-wise function of tensors and numbers, which are broadcast."""
    dtype = dtype or result_type(a, b, c)
    tensors = torch.broadcast_tensors(*(v for v in (a, b, c) if isinstance(v, Tensor)))
    like = next((t for t in tensors if 0 not in t.stride()), tensors[0])
    y = torch.empty_like(like, dtype=dtype)
    fields: list[Any] = []
    held = []
    for x in (a, b, c):
        if not isinstance(x, Tensor):
            fields += (0, 1, 1, 0, ctypes.c_float(x).value)
            continue
        if x.dtype not in TYPES:
            x = x.float()
        if (spread := _spread(x, y)) is None:
            x, spread = torch.empty_like(y, dtype=x.dtype).copy_(x), (1, y.numel())
        held.append(x)
        fields += (x.data_ptr(), *spread, TYPES[x.dtype], 0)
    arguments = pack_map(_FUNCTIONS[function], type_of(dtype), y.numel(), y.data_ptr(), *fields)
    return run("map", arguments, y)


def apply_to(function: str, x: Tensor, b: float = 0.0, c: float = 0.0) -> Tensor:
    """The same for one tensor and two numbers, in a third of the time."""
    kind = TYPES.get(x.dtype)
    if kind is None or not (-1e38 < b < 1e38 and -1e38 < c < 1e38):
        return apply(function, x, b, c)
    y = torch.empty_like(x)
    if not x.is_contiguous() and x.stride() != y.stride():
        x = y.copy_(x)
    count = y.numel()
    arguments = pack_map(
        _FUNCTIONS[function], kind, count, y.data_ptr(),
        x.data_ptr(), 1, count, kind, 0,
        0, 1, 1, 0, b,
        0, 1, 1, 0, c,
    )  # fmt: skip
    return run("map", arguments, y)


def axes_of(x: Tensor, dims: Sequence[int] | None) -> list[int]:
    """In ascending order. None and the empty list mean all."""
    rank = x.dim()
    if not dims:
        return list(range(rank))
    limit = rank or 1
    if min(dims) < -limit or max(dims) >= limit:
        raise IndexError(f"dimension {list(dims)} is out of range for {rank} dimensions")
    axes = sorted({dim % limit for dim in dims})
    require(len(axes) == len(dims), "a dimension appears twice")
    return axes if rank else []


def total(
    x: Tensor,
    dims: Sequence[int] | None = None,
    keep: bool = True,
    *,
    mean: bool = False,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """The terms of a sum are numbered in logical order, whatever the layout."""
    kind, shape = type_of(x.dtype), x.shape
    if dims == [-1] and shape:
        width, sizes = shape[-1], (*shape[:-1], 1) if keep else shape[:-1]
    else:
        axes = axes_of(x, dims)
        width = math.prod(shape[axis] for axis in axes)
        sizes = [1 if i in axes else n for i, n in enumerate(shape) if keep or i not in axes]
        x = x.permute([i for i in range(len(shape)) if i not in axes] + axes)
    x = x.contiguous()
    y = x.new_empty(sizes) if dtype is x.dtype else x.new_empty(sizes, dtype=dtype)
    divisor = width if mean else 1
    arguments = pack_sum(
        y.numel(), width, divisor, kind, type_of(dtype), x.data_ptr(), y.data_ptr()
    )
    return run("sum", arguments, y)


def formula(name: str, function: Kernel) -> None:
    """Covers an operation with a function of f32 tensors, whose result is then rounded once."""

    @covers(name)
    def kernel(*args: Any, **kwargs: Any) -> Tensor:
        dtype = result_type(*args)
        widened = (a.float() if isinstance(a, Tensor) else a for a in args)
        return function(*widened, **kwargs).to(dtype)
