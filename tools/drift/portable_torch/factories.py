"""Random numbers and ranges. Every device draws from the CPU's generator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from drift.portable_torch.calls import apply, is_integral, require, require_real, type_of
from drift.portable_torch.table import STOCK, Uncovered, covers

_ON_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)


def _uniform(like: Tensor, shape: Sequence[int], generator: Any) -> Tensor:
    """Multiples of 2^-24 below 1, which PyTorch makes from integers."""
    if generator is not None and generator.device.type != "cpu":
        raise Uncovered("with a GPU's generator")
    drawn = torch.empty(shape, dtype=torch.float32, device="cpu")
    torch.ops.aten.uniform_.default.redispatch(_ON_CPU, drawn, generator=generator)
    return drawn.to(like.device)


@covers("uniform_")
def uniform(y: Tensor, low: float = 0, high: float = 1, generator: Any = None) -> Tensor:
    if y.dtype is torch.float64 and y.is_cpu and (low, high) == (0, 1):
        return STOCK
    type_of(y.dtype)
    require(low <= high, f"uniform_ expects from <= to, but found {low} and {high}")
    drawn = apply("fma", _uniform(y, y.shape, generator), high - low, low, y.dtype)
    return y.copy_(drawn.masked_fill_(drawn == high, low))


def _normal(like: Tensor, count: int, generator: Any) -> Tensor:
    """Box and Muller's method, in PyTorch's blocks of 16: a seed gives nearly the usual numbers."""
    whole = count // 16 * 16
    drawn = _uniform(like, [count + 16 if count > whole else count], generator)
    pairs = torch.cat([drawn[:whole], drawn[count:]]).view(-1, 2, 8)
    radius, angle = ((1 - pairs[:, 0]).log() * -2).sqrt(), pairs[:, 1] * (2 * math.pi)
    values = torch.cat([radius * angle.cos(), radius * angle.sin()], 1).view(-1)
    if count == whole or count < 16:
        return values[:count]
    return torch.cat([values[: count - 16], values[-16:]])


@covers("normal_")
def fill_normal(y: Tensor, mean: float = 0, deviation: float = 1, generator: Any = None) -> Tensor:
    type_of(y.dtype)
    require(deviation >= 0, f"normal expects std >= 0.0, but found std {deviation}")
    return y.copy_(apply("fma", _normal(y, y.numel(), generator), deviation, mean).view(y.shape))


@covers("normal")
def normal(mean: Any, deviation: Any = 1.0, generator: Any = None) -> Tensor:
    like = mean + deviation
    type_of(like.dtype)
    require(bool(torch.as_tensor(deviation >= 0).all()), "normal expects std >= 0.0")
    drawn = _normal(like, like.numel(), generator).view(like.shape)
    return apply("fma", drawn, deviation, mean, like.dtype)


@covers("exponential_")
def exponential(y: Tensor, rate: float = 1, generator: Any = None) -> Tensor:
    """Never 0, since multinomial divides by it."""
    type_of(y.dtype)
    require(rate > 0, f"exponential_ expects lambda > 0.0, but found lambda={rate}")
    return y.copy_((-_uniform(y, y.shape, generator).clamp_(min=1 / (1 << 25))).log1p() / -rate)


@covers("bernoulli_")
def fill_bernoulli(y: Tensor, p: Any = 0.5, generator: Any = None) -> Tensor:
    require(bool(torch.as_tensor((p >= 0) & (p <= 1)).all()), "bernoulli_ expects p in [0, 1]")
    return y.copy_(_uniform(y, y.shape, generator) < p)


@covers("bernoulli")
def bernoulli(p: Tensor, generator: Any = None) -> Tensor:
    return fill_bernoulli(torch.empty_like(p), p, generator)


@covers("native_dropout")
def dropout(x: Tensor, p: float, training: bool | None) -> tuple[Tensor, Tensor]:
    """What dropout is made of on a CPU."""
    if training is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = fill_bernoulli(torch.empty_like(x, dtype=torch.bool), 1 - p)
    return x * (kept.to(x.dtype) / (1 - p or 1)), kept


@covers("native_dropout_backward")
def dropout_backward(dy: Tensor, kept: Tensor, scale: float) -> Tensor:
    return dy * (kept.to(dy.dtype) / (1 / scale if scale else math.inf))


def _steps(out: Tensor, count: int, start: float, step: float) -> Tensor:
    return torch.arange(count, device=out.device).double() * step + start


@covers("arange.out")
def arange(start: Any, end: Any, step: Any = 1, *, out: Tensor) -> Tensor:
    if is_integral(out):
        return STOCK
    require(step != 0 and (end - start) / step >= 0, "the step does not lead from start to end")
    count = math.ceil((end - start) / step)
    return out.resize_(count).copy_(_steps(out, count, start, step))


@covers("linspace.out")
def linspace(start: Any, end: Any, count: int, *, out: Tensor) -> Tensor:
    require_real(out)
    if is_integral(out):
        start, end = int(start), int(end)
    values = _steps(out, count, start, (end - start) / max(count - 1, 1))
    if count > 1:
        values[-1] = end
    return out.resize_(count).copy_(values)
