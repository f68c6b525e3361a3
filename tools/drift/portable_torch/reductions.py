"""Sums, softmax, the norms and losses, with their gradients."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, where

from drift.portable_torch.calls import (
    TYPES,
    apply,
    axes_of,
    formula,
    is_integral,
    require,
    result_type,
    run,
    total,
    type_of,
)
from drift.portable_torch.library import pack_norm, pack_softmax
from drift.portable_torch.table import COMPOSED, STOCK, covers

_NONE, _MEAN, _SUM = range(3)  # A loss's reduction.
_MISFIT = "expected shapes that end in normalized_shape"


def _sum_in_pairs(mean: bool, x: Tensor, axes: list[int], keep: bool) -> Tensor:
    """For f64, which the library lacks: neighbours are added until one number is left."""
    y = x.clone()
    for axis in axes:
        while y.shape[axis] != 1:
            pairs = max(1, (y.shape[axis] + 1) // 2)
            padding = [0, 0] * (y.dim() - 1 - axis) + [0, 2 * pairs - y.shape[axis]]
            y = torch.add(
                *torch.constant_pad_nd(y, padding).unflatten(axis, (pairs, 2)).unbind(axis + 1)
            )
    y = y / math.prod(x.shape[axis] for axis in axes) if mean else y
    return (y if keep else y.squeeze(axes)).contiguous()


def _sum(mean: bool, x: Tensor, dim: Any, keepdim: bool = False, dtype: Any = None) -> Tensor:
    dtype = dtype or x.dtype
    if not (dtype.is_floating_point or dtype.is_complex):
        return STOCK
    if dtype is torch.float64:
        return _sum_in_pairs(mean, x.double(), axes_of(x, dim), keepdim)
    return total(x if x.dtype is dtype else x.to(dtype), dim, keepdim, mean=mean, dtype=dtype)


covers("sum")(functools.partial(_sum, False))
covers("mean")(functools.partial(_sum, True))


@covers("nansum")
def sum_of_numbers(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    return where(x.isnan(), torch.zeros_like(x), x).sum(dim, keepdim, dtype=dtype)


def _moments(x: Tensor, dims: Sequence[int] | None, correction: float = 0) -> tuple[Tensor, ...]:
    """The mean, the deviations from it and the variance, in f32. The second pass mends the mean."""
    type_of(x.dtype)
    rough = total(x, dims, mean=True)
    deviations = x.float() - rough
    rest = total(deviations, dims, mean=True).nan_to_num_(0, 0, 0)
    deviations.sub_(rest)
    count = math.prod(x.shape[axis] for axis in axes_of(x, dims))
    variance = total(deviations * deviations, dims) / max(count - correction, 0)
    return rough + rest, deviations, variance


def _variance(
    name: str, x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    mean, _, variance = _moments(x, dim, 1 if correction is None else correction)
    both = (variance.sqrt() if name.startswith("std") else variance, mean)
    results = tuple((t if keepdim else t.squeeze(axes_of(x, dim))).to(x.dtype) for t in both)
    return results if name.endswith("mean") else results[0]


for _name in ("var", "std", "var_mean", "std_mean"):
    covers(_name)(functools.partial(_variance, _name))


@covers("linalg_vector_norm", "norm")
def vector_norm(
    x: Tensor, order: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    order = 2 if order is None else order
    dtype = dtype or x.dtype
    type_of(x.dtype), type_of(dtype)
    size = x.float().abs()
    if math.isinf(order):
        return (size.amax if order > 0 else size.amin)(axes_of(x, dim), keepdim).to(dtype)
    if order in (0, 1):
        return total(size if order else (size != 0).float(), dim, keepdim, dtype=dtype)
    return total(size.pow(order), dim, keepdim).pow(1 / order).to(dtype)


def _softmax(kind: int, x: Tensor, dim: int, to_f32: bool) -> Tensor:
    given = type_of(x.dtype)
    rows = x.transpose(dim, -1).contiguous()
    y = torch.empty_like(rows, dtype=torch.float32 if to_f32 else x.dtype)
    if y.numel():
        width = y.shape[-1] if y.dim() else 1
        types = given, TYPES[y.dtype]
        addresses = rows.data_ptr(), 0, y.data_ptr()
        run("softmax", pack_softmax(kind, y.numel() // width, width, *types, *addresses), y)
    return y.transpose(dim, -1).contiguous()


covers("_softmax")(functools.partial(_softmax, 0))
covers("_log_softmax")(functools.partial(_softmax, 1))


@covers("_softmax_backward_data")
def softmax_backward(dy: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    result_type(dy, y)
    dy, y = dy.float(), y.float()
    return (y * (dy - total(dy * y, [dim]))).to(dtype)


@covers("_log_softmax_backward_data")
def log_softmax_backward(dy: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    result_type(dy, y)
    return apply("fma", y.float().exp(), -total(dy, [dim]), dy, dtype)


def _layer_norm(x: Tensor, shape: list[int], w: Tensor, bias: Tensor, eps: float) -> Tensor:
    output_type, size = type_of(x.dtype), tuple(shape)
    fits = (w is None or w.shape == size) and (bias is None or bias.shape == size)
    require(fits and x.shape[-len(size) :] == size, _MISFIT, x, w, bias)
    y = x.new_empty(*x.shape)
    w = x.new_ones(size) if w is None else w
    if w.dtype is not x.dtype or (bias is not None and bias.dtype is not x.dtype):
        result_type(w, bias)
        x, w, bias = x.float(), w.float(), bias if bias is None else bias.float()
    x, w, bias = x.contiguous(), w.contiguous(), bias if bias is None else bias.contiguous()
    if not (count := y.numel()):
        return y
    width = w.numel()
    arguments = pack_norm(
        0, False, count // width, width, eps, TYPES[x.dtype], output_type,
        x.data_ptr(), w.data_ptr(), 0 if bias is None else bias.data_ptr(), 0, y.data_ptr(), 0, 0,
    )  # fmt: skip
    return run("norm", arguments, y)


@covers("layer_norm", table=COMPOSED)
def layer_norm(
    plain: bool, x: Tensor, shape: Any, w: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    """Only a gradient needs the statistics."""
    return _layer_norm(x, shape, w, bias, eps) if plain and x.dtype in TYPES else STOCK


@covers("native_layer_norm")
def native_layer_norm(x: Tensor, shape: list[int], w: Any, bias: Any, eps: float) -> Any:
    y = _layer_norm(x, shape, w, bias, eps)
    mean, _, variance = _moments(x, range(-len(shape), 0))
    return y, mean, (variance + eps).rsqrt()


@covers("rms_norm", table=COMPOSED)
def rms_norm(_: bool, x: Tensor, shape: list[int], w: Any = None, eps: Any = None) -> Tensor:
    if x.dtype not in TYPES:
        return STOCK
    fits = x.shape[-len(shape) :] == tuple(shape) and (w is None or w.shape == tuple(shape))
    require(fits, _MISFIT, x, w)
    wide = x.float()
    square = (wide * wide).mean(list(range(-len(shape), 0)), keepdim=True)
    y = wide * (square + (torch.finfo(torch.float32).eps if eps is None else eps)).rsqrt()
    return (y if w is None else y * w).to(x.dtype)


@covers("_weight_norm", table=COMPOSED)
def weight_norm(_: bool, v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / torch.norm_except_dim(v, 2, dim))


def _affine(h: Tensor, scale: Tensor, w: Any, bias: Any, shape: Any, dtype: torch.dtype) -> Tensor:
    scale = scale if w is None else scale * w.view(shape)
    return apply("fma", h, scale, -0.0 if bias is None else bias.view(shape), dtype)


def _norm_backward(
    dy: Tensor, x: Tensor, mean: Tensor, scale: Tensor, w: Any, dims: Any, others: Any, wanted: Any
) -> list[Any]:
    """The statistics are over `dims`, or constants if that is None. `others` are those w lacks."""
    result_type(dy, x)
    h, dy = (x.float() - mean) * scale, dy.float()
    g = dy if w is None else dy * w
    if wanted[0] and dims is not None:
        g = apply("fma", h, -total(g * h, dims, mean=True), g - total(g, dims, mean=True))
    dtype = x.dtype if w is None else w.dtype
    return [
        (g * scale).to(x.dtype) if wanted[0] else None,
        total(dy * h, others, False, dtype=dtype) if wanted[1] else None,
        total(dy, others, False, dtype=dtype) if wanted[2] else None,
    ]


@covers("native_layer_norm_backward")
def layer_norm_backward(
    dy: Tensor, x: Tensor, shape: Any, mean: Tensor, scale: Tensor, w: Any, _: Any, wanted: Any
) -> Any:
    dims, others = range(-len(shape), 0), range(x.dim() + 1 - len(shape))
    dx, dw, dbias = _norm_backward(dy[None], x[None], mean, scale, w, dims, others, wanted)
    return None if dx is None else dx[0], dw, dbias


def _channels(x: Tensor) -> tuple[list[int], list[int]]:
    """The shape that broadcasts along them, and the other dimensions."""
    return [x.shape[1]] + [1] * (x.dim() - 2), [0, *range(2, x.dim())]


@covers("native_batch_norm")
def batch_norm(
    x: Tensor,
    w: Any,
    bias: Any,
    means: Any,
    variances: Any,
    training: bool,
    rate: float,
    eps: float,
) -> Any:
    type_of(x.dtype)
    shape, dims = _channels(x)
    if not training:
        scale = (variances.float() + eps).rsqrt()
        scale = scale if w is None else scale * w
        shift = apply("fma", -means, scale, -0.0 if bias is None else bias, torch.float32)
        y = apply("fma", x, scale.view(shape), shift.view(shape), x.dtype)
        return y, scale.new_empty(0), scale.new_empty(0)
    mean, deviations, variance = _moments(x, dims)
    count = x.numel() // x.shape[1]
    if means is not None:
        means.lerp_(mean.view(-1), rate)
    if variances is not None:
        variances.lerp_(variance.view(-1) * (count / max(count - 1, 1)), rate)
    scale = (variance + eps).rsqrt()
    return _affine(deviations, scale, w, bias, shape, x.dtype), mean.view(-1), scale.view(-1)


@covers("_native_batch_norm_legit")
def exported_batch_norm(x: Tensor, w: Any, bias: Any, *rest: Any) -> Any:
    """One form lacks the running statistics."""
    return batch_norm(x, w, bias, *(rest if len(rest) == 5 else [None, None, *rest]))


@covers("native_batch_norm_backward")
def batch_norm_backward(dy: Tensor, x: Tensor, w: Any, *rest: Any) -> Any:
    means, variances, mean, scale, training, eps, wanted = rest
    type_of(x.dtype)
    if not training:
        mean, scale = means.float(), (variances.float() + eps).rsqrt()
    shape, dims = _channels(x)
    mean, scale, w = mean.view(shape), scale.view(shape), w if w is None else w.view(shape)
    return tuple(_norm_backward(dy, x, mean, scale, w, dims if training else None, dims, wanted))


@covers("native_group_norm")
def group_norm(x: Tensor, w: Any, bias: Any, n: int, c: int, area: int, *rest: Any) -> Any:
    groups, eps = rest
    mean, deviations, variance = _moments(x.reshape(n, groups, c // groups, area), [2, 3])
    scale = (variance + eps).rsqrt()
    y = _affine(deviations, scale, w, bias, (groups, -1, 1), x.dtype)
    return y.reshape(x.shape), mean.view(n, groups), scale.view(n, groups)


@covers("native_group_norm_backward")
def group_norm_backward(
    dy: Tensor, x: Tensor, mean: Tensor, scale: Tensor, w: Any, *rest: Any
) -> Any:
    n, c, area, groups, wanted = rest
    shape, each = (n, groups, c // groups, area), (n, groups, 1, 1)
    w = w if w is None else w.view(groups, -1, 1)
    given = dy.reshape(shape), x.reshape(shape), mean.view(each), scale.view(each), w
    results = zip(_norm_backward(*given, [2, 3], [0, 3], wanted), (x.shape, c, c))
    return tuple(t if t is None else t.reshape(size) for t, size in results)


def _targets(x: Tensor, target: Tensor, w: Any, ignored: int) -> tuple[int, Tensor, Tensor, Tensor]:
    """The classes' dimension, and each target's class, weight and whether it counts."""
    type_of(x.dtype)
    dim = min(x.dim() - 1, 1)
    target = target.reshape(()) if dim == 0 else target
    fits = target.shape == x.shape[:dim] + x.shape[dim + 1 :] and is_integral(target)
    require(fits and (w is None or w.numel() == x.shape[dim]), "targets do not fit", x, target, w)
    counts = (target != ignored).unsqueeze(dim)
    index = where(counts, target.unsqueeze(dim).long(), 0)
    return dim, index, counts.float() if w is None else w.float().take(index) * counts, counts


@covers("nll_loss_forward", "nll_loss2d_forward")
def nll_loss(x: Tensor, target: Tensor, w: Any, reduction: int, ignored: int) -> Any:
    dim, index, weights, counts = _targets(x, target, w, ignored)
    losses = where(counts, -x.gather(dim, index).float() * weights, 0.0)
    weight = total(weights, keep=False)
    if reduction == _NONE:
        return losses.squeeze(dim).to(x.dtype), weight.to(x.dtype)
    loss = total(losses, keep=False)
    return (loss / weight if reduction == _MEAN else loss).to(x.dtype), weight.to(x.dtype)


@covers("nll_loss_backward", "nll_loss2d_backward")
def nll_loss_backward(dy: Tensor, x: Tensor, target: Tensor, w: Any, *rest: Any) -> Tensor:
    reduction, ignored, _ = rest
    dim, index, weights, counts = _targets(x, target, w, ignored)
    dy = dy.float().unsqueeze(dim) if dy.dim() else dy.float()
    dy = dy / total(weights) if reduction == _MEAN else dy
    return x.new_zeros(x.shape).scatter_(dim, index, where(counts, -dy * weights, 0.0).to(x.dtype))


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == _NONE else total(losses, keep=False, mean=reduction == _MEAN)


def _shared(dy: Tensor, slopes: Tensor, reduction: int) -> Tensor:
    return (dy / slopes.numel() if reduction == _MEAN else dy) * slopes


def _huber(d: Tensor, delta: float) -> Tensor:
    return where(d.abs() < delta, d * d * 0.5, (d.abs() - delta / 2) * delta)


def _smooth_l1(x: Tensor, y: Tensor, reduction: int = _MEAN, beta: float = 1.0) -> Tensor:
    return _reduced(_huber(x - y, beta) / beta if beta else (x - y).abs(), reduction)


def _smooth_l1_backward(dy: Tensor, x: Tensor, y: Tensor, reduction: int, beta: float) -> Tensor:
    return _shared(dy, (x - y).clamp(-beta, beta) / beta if beta else (x - y).sign(), reduction)


def _binary_cross_entropy(x: Tensor, y: Tensor, w: Any = None, reduction: int = _MEAN) -> Tensor:
    require(bool(((x >= 0) & (x <= 1)).all()), "all elements of input should be between 0 and 1")
    losses = (y - 1) * (-x).log1p().clamp(min=-100) - y * x.log().clamp(min=-100)
    return _reduced(losses if w is None else losses * w, reduction)


def _binary_backward(
    dy: Tensor, x: Tensor, y: Tensor, w: Any = None, reduction: int = _MEAN
) -> Any:
    slopes = (x - y) / ((1 - x) * x).clamp(min=1e-12)
    return _shared(dy, slopes if w is None else slopes * w, reduction)


formula("mse_loss", lambda x, y, reduction=_MEAN: _reduced((x - y).square(), reduction))
formula("mse_loss_backward", lambda dy, x, y, reduction: _shared(dy, (x - y) * 2, reduction))
formula("huber_loss", lambda x, y, how=_MEAN, delta=1.0: _reduced(_huber(x - y, delta), how))
formula("huber_loss_backward", lambda dy, x, y, how, d: _shared(dy, (x - y).clamp(-d, d), how))
formula("smooth_l1_loss", _smooth_l1)
formula("smooth_l1_loss_backward", _smooth_l1_backward)
formula("binary_cross_entropy", _binary_cross_entropy)
formula("binary_cross_entropy_backward", _binary_backward)
