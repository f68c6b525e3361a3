"""Sums over indices: scatter-add, pooling and interpolation. Also the indices of ties."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from drift.portable_torch.calls import apply, is_integral, require, run, type_of
from drift.portable_torch.library import pack_scatter
from drift.portable_torch.table import STOCK, Uncovered, covers


def _add_rows(y: Tensor, index: Tensor, x: Tensor) -> Tensor:
    """y[index[i]] += x[i], for a contiguous y and indices that PyTorch has found in range."""
    types = type_of(x.dtype), type_of(y.dtype)
    x, index = x.contiguous(), index.long().contiguous()
    if not x.numel():
        return y
    sizes = index.numel(), y.numel() // len(y), len(y)
    addresses = x.data_ptr(), index.data_ptr(), True, y.data_ptr()
    return run("scatter", pack_scatter(*sizes, *types, *addresses, True), y)


def _places(like: Tensor, shape: Sequence[int]) -> Tensor:
    return torch.arange(math.prod(shape), device=like.device).view(shape)


def _add_at(y: Tensor, places: Tensor, x: Tensor) -> Tensor:
    require(x.dtype is y.dtype, "expected the same dtype", y, x)
    flat = y.clone(memory_format=torch.contiguous_format).view(-1)
    return _add_rows(flat, places, x.expand(places.shape)).view(y.shape)


@covers("scatter_add")
def scatter_add(y: Tensor, dim: int, index: Tensor, x: Tensor) -> Tensor:
    if is_integral(y) or not index.numel():
        return STOCK
    x = x[tuple(slice(size) for size in index.shape)]
    require(x.shape == index.shape, "the index is larger than the source", index, x)
    return _add_at(y, _places(y, y.shape).gather(dim, index), x)


@covers("scatter_reduce")
def scatter_reduce(
    y: Tensor, dim: int, index: Tensor, x: Tensor, how: str, include_self: bool = True
) -> Tensor:
    if how in ("amax", "amin") or is_integral(y) or not index.numel():
        return STOCK
    if how not in ("sum", "mean"):
        raise Uncovered(f"with {how}")
    sums = scatter_add(y if include_self else y.scatter(dim, index, 0), dim, index, x)
    if how == "sum":
        return sums
    counts = torch.full_like(y, include_self, dtype=torch.int64)
    counts.scatter_add_(dim, index, torch.ones_like(index, dtype=torch.int64))
    return apply("divide", sums, counts.clamp_(min=1))


@covers("_index_put_impl_")
def index_put(y: Tensor, indices: Any, x: Tensor, accumulate: bool = False, *_: Any) -> Tensor:
    if not accumulate or is_integral(y):
        return STOCK
    places = torch.ops.aten.index.Tensor(_places(y, y.shape), indices)
    return y.copy_(_add_at(y, places, x.to(y.device)))


@covers("index_add")
def index_add(y: Tensor, dim: int, index: Tensor, x: Tensor, alpha: Any = 1) -> Tensor:
    if is_integral(y):
        return STOCK
    type_of(y.dtype)
    rows, x = (torch.atleast_1d(t).movedim(dim, 0) for t in (y, x))
    fits = x.shape == (index.numel(), *rows.shape[1:]) and x.dtype is y.dtype
    require(fits, "the source does not fit", y, index, x)
    index = _places(y, rows.shape[:1]).index_select(0, index)
    rows = rows.clone(memory_format=torch.contiguous_format)
    _add_rows(rows, index, x if alpha == 1 else x.float() * alpha)
    return rows.movedim(0, dim).contiguous().view(y.shape)


@covers("embedding_dense_backward")
def embedding_backward(dy: Tensor, index: Tensor, rows: int, padding: int, scaled: bool) -> Tensor:
    index, width = index.reshape(-1), dy.shape[-1]
    dy = dy.reshape(len(index), width)
    if scaled:
        dy = dy / index.bincount()[index, None]
    dw = index_add(dy.new_zeros(rows, width), 0, index, dy)
    if padding >= 0:
        dw[padding] = 0
    return dw


def _return_to(dy: Tensor, shape: Sequence[int], rank: int, sources: Tensor) -> Tensor:
    """The gradient of outputs that were each copied from one place of their plane."""
    planes = dy.new_zeros(*shape[:-rank], math.prod(shape[-rank:]))
    sources = sources.expand(dy.shape).flatten(-rank)
    return (
        scatter_add(planes, -1, sources, dy.flatten(-rank)).view(shape)
        if dy.numel()
        else planes.view(shape)
    )


def _max_pool_backward(rank: int, dy: Tensor, x: Tensor, *rest: Any) -> Tensor:
    return _return_to(dy, x.shape, rank, rest[-1])


def _nearest(offset: float, x: Tensor, sizes: Any, *scales: Any) -> Tensor:
    """PyTorch's choice of a neighbour depends on the layout, the type and the instruction set."""
    for dim, (count, scale) in enumerate(zip(sizes, [*scales, None, None, None]), 2):
        at = (_places(x, [count]).float() + offset) * (1 / scale if scale else x.shape[dim] / count)
        index = at.long().clamp_(max=x.shape[dim] - 1).view(-1, *[1] * (x.dim() - 1 - dim))
        x = x.gather(dim, index.expand(*x.shape[:dim], count, *x.shape[dim + 1 :]))
    return x


def _nearest_backward(offset: float, dy: Tensor, sizes: Any, shape: Any, *scales: Any) -> Tensor:
    sources = _nearest(offset, _places(dy, [1, 1, *shape[2:]]), sizes, *scales)
    return _return_to(dy, shape, len(sizes), sources)


@covers("sort")
def sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    return STOCK if stable else x.sort(dim=dim, descending=descending, stable=True)


@covers("topk")
def top(x: Tensor, k: int, dim: int = -1, largest: bool = True, _: bool = True) -> Any:
    """Of equals, the first comes first. PyTorch's choice depends on the row's length."""
    size = x.size(dim) if x.dim() else 1
    require(0 <= k <= size, "selected index k out of range", x)
    if size < 2:
        return STOCK
    device = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, x.device.type.upper()))
    both = torch.ops.aten.topk.default.redispatch(device, x, min(k + 1, size), dim, largest)
    if both[0].isnan().any() or (both[0] == both[0].roll(1, dim)).any():
        both = x.sort(dim=dim, descending=largest, stable=True)
    return tuple(t.narrow(dim, 0, k).contiguous() for t in both)


class _Axis(NamedTuple):
    """Output i sums taps[i], which are inputs with their weights, and divides by counts[i]."""

    inputs: int
    taps: list[list[tuple[int, float]]]
    counts: list[int] | None = None


def _sum_taps(x: Tensor, dim: int, taps: list[list[tuple[int, float]]]) -> Tensor:
    """An output with few taps takes zeros for the rest, so that no infinity spreads to it."""
    zero, most = x.shape[dim], max(map(len, taps))
    x = torch.constant_pad_nd(x, [0, 0] * (-1 - dim) + [0, 1])
    padded = [row + [(zero, 0.0)] * (most - len(row)) for row in taps]
    table = torch.tensor(padded, dtype=torch.float64, device="cpu").to(x.device)
    y: Any = 0.0
    for tap in range(most):
        weights = table[:, tap, 1].float().view(-1, *[1] * (-1 - dim))
        y = apply("fma", x.index_select(dim, table[:, tap, 0].long()), weights, y)
    return y


def _resample(x: Tensor, axes: list[_Axis], backward: bool) -> Tensor:
    """Along each of the last dimensions in turn. The gradient takes the same taps the other way."""
    if x.dtype is torch.uint8:  # An image.
        return _resample(x.float(), axes, backward).round_().clamp_(0, 255).to(x.dtype)
    type_of(x.dtype)
    y, divisor = x.float(), torch.ones((), dtype=torch.float32, device=x.device)
    for axis in axes:
        divisor = divisor[..., None] * divisor.new_tensor(axis.counts or [1])
    y = y / divisor if backward else y
    for dim, axis in enumerate(axes, -len(axes)):
        taps = axis.taps
        if backward:
            taps = [[] for _ in range(axis.inputs)]
            for output, row in enumerate(axis.taps):
                for source, weight in row:
                    taps[source].append((output, weight))
        y = _sum_taps(y, dim, taps)
    return (y if backward else y / divisor).to(x.dtype)


def _windows(
    rank: int,
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = (0,),
    ceil: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> list[_Axis]:
    axes: list[_Axis] = []
    settings = (v * rank if len(v) == 1 else v for v in (kernel, stride or kernel, padding))
    for size, width, step, pad in zip(x.shape[-rank:], *settings):
        valid = step > 0 and width > 0 and 0 <= 2 * pad <= width and divisor != 0
        last = size + pad - width + (step - 1 if ceil else 0)
        require(valid and last >= -pad, "the windows do not fit the input", x)
        starts = range(-pad, min(last + 1, size), step)
        taps = [[(i, 1.0) for i in range(max(s, 0), min(s + width, size))] for s in starts]
        counts = [
            min(width, size + pad - s) if counts_padding else len(t) for s, t in zip(starts, taps)
        ]
        axes.append(_Axis(size, taps, counts if divisor is None else [1 if axes else divisor]))
    return axes


def _adaptive_windows(x: Tensor, sizes: Sequence[int]) -> list[_Axis]:
    axes = []
    for size, count in zip(x.shape[-len(sizes) :], sizes):
        spans = [range(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        axes.append(_Axis(size, [[(i, 1.0) for i in s] for s in spans], [len(s) for s in spans]))
    return axes


def _weight(d: float, cubic: bool, a: float = -0.75) -> float:
    """At the distance d. The cubic is Keys' kernel."""
    if not cubic or d >= 2:
        return max(1 - d, 0)
    return ((a + 2) * d - (a + 3)) * d * d + 1 if d <= 1 else (((d - 5) * d + 8) * d - 4) * a


def _smoothed(cubic: bool, shape: Any, sizes: Any, corners: bool, *scales: Any) -> list[_Axis]:
    """With antialiasing, the kernel widens as the image shrinks."""
    axes = []
    for size, count, scale in zip(shape[2:], sizes, [*scales, None, None]):
        step = (size - 1) / (count - 1 or math.inf) if corners else 1 / (scale or count / size)
        spread, taps = max(step, 1), []
        for i in range(count):
            at, reach = step * (i + 0.5), spread * (1 + cubic)
            near = range(max(int(at - reach + 0.5), 0), min(int(at + reach + 0.5), size))
            weights = [_weight(abs(j + 0.5 - at) / spread, cubic, -0.5) for j in near]
            whole = math.fsum(weights)
            taps.append([(j, w / whole) for j, w in zip(near, weights) if w])
        axes.append(_Axis(size, taps))
    return axes


def _neighbours(cubic: bool, shape: Any, sizes: Any, corners: bool, *scales: Any) -> list[_Axis]:
    axes = []
    for size, count, scale in zip(shape[2:], sizes, [*scales, None, None, None]):
        taps = []
        for i in range(count):
            if corners:
                at = i * (size - 1) / max(count - 1, 1)
            else:
                at = (i + 0.5) / (scale or count / size) - 0.5
            if not cubic:
                at = i if size == count else max(at, 0)
            near = range(math.floor(at) - cubic, math.floor(at) + 2 + cubic)
            weights = [_weight(abs(j - at), cubic) for j in near]
            taps.append([(min(max(j, 0), size - 1), w) for j, w in zip(near, weights) if w])
        axes.append(_Axis(size, taps))
    return axes


def _cover_pools(rank: int) -> None:
    windows = functools.partial(_windows, rank)
    covers(f"avg_pool{rank}d")(lambda x, *rest: _resample(x, windows(x, *rest), False))
    covers(f"avg_pool{rank}d_backward")(lambda dy, *rest: _resample(dy, windows(*rest), True))
    adaptive = f"adaptive_avg_pool{rank}d"
    covers(adaptive, f"_{adaptive}")(lambda x, to: _resample(x, _adaptive_windows(x, to), False))
    covers(f"{adaptive}_backward", f"_{adaptive}_backward")(
        lambda dy, x: _resample(dy, _adaptive_windows(x, dy.shape[-rank:]), True)
    )
    maxima = f"max_pool{rank}d_with_indices_backward", f"adaptive_max_pool{rank}d_backward"
    covers(*maxima)(functools.partial(_max_pool_backward, rank))


def _cover_interpolation(name: str) -> None:
    taps = functools.partial(_smoothed if name.endswith("_aa") else _neighbours, "cubic" in name)
    covers(name)(lambda x, *rest: _resample(x, taps(x.shape, *rest), False))
    covers(f"{name}_backward")(lambda dy, to, of, *rest: _resample(dy, taps(of, to, *rest), True))


_cover_pools(2)
_cover_pools(3)
for _name in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d"):
    _cover_interpolation(f"upsample_{_name}")
_cover_interpolation("_upsample_bilinear2d_aa")
_cover_interpolation("_upsample_bicubic2d_aa")
for _rank in (1, 2, 3):
    for _name, _offset in (("upsample_nearest", 0.0), ("_upsample_nearest_exact", 0.5)):
        covers(f"{_name}{_rank}d")(functools.partial(_nearest, _offset))
        covers(f"{_name}{_rank}d_backward")(functools.partial(_nearest_backward, _offset))
