"""Element-wise operations, their gradients, and the steps of optimisers.

In a formula, each operator is an exact operation of PyTorch's or comes back to this module.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor, where

from drift.portable_torch.calls import (
    TYPES,
    apply,
    apply_to,
    formula,
    is_integral,
    require,
    require_real,
    result_type,
)
from drift.portable_torch.library import FUNCTIONS
from drift.portable_torch.table import STOCK, covers

_REALS = (int, float, bool)
_NARROW = (torch.float16, torch.bfloat16)

for _name in FUNCTIONS[FUNCTIONS.index("sqrt") : FUNCTIONS.index("gelu")]:
    covers(_name)(functools.partial(apply_to, _name))


@covers("gelu")
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), "approximate must be 'none' or 'tanh'")
    return apply_to("gelu" if approximate == "none" else "gelu_tanh", x)


@covers("add")
def add(a: Any, b: Any, alpha: Any = 1) -> Tensor:
    if alpha == 1 or alpha == -1:
        if type(b) in _REALS and isinstance(a, Tensor) and a.dtype in TYPES:
            return apply_to("fma", a, 1.0, float(b) * alpha)
        return STOCK
    return STOCK if is_integral(a, b) else apply("fma", b, alpha, a)


@covers("sub")
def subtract(a: Any, b: Any, alpha: Any = 1) -> Tensor:
    return add(a, b, -alpha)


@covers("rsub")
def subtract_from(a: Any, b: Any, alpha: Any = 1) -> Tensor:
    if type(b) in _REALS and isinstance(a, Tensor) and a.dtype in TYPES:
        return apply("fma", a, -alpha, b)
    return add(b, a, -alpha)


def _narrows(a: Any, b: Any) -> bool:
    """Whether PyTorch would first round b to 16 bits, except on a CPU if b has one element."""
    mixed = getattr(a, "dtype", None) in _NARROW and isinstance(b, Tensor) and b.dtype != a.dtype
    return mixed and torch.result_type(a, b) is a.dtype


@covers("mul")
def multiply(a: Any, b: Any) -> Tensor:
    if type(a) is type(b) is Tensor and a.dtype is b.dtype and a.dtype in TYPES:
        return STOCK
    if type(b) in _REALS and isinstance(a, Tensor) and a.dtype in TYPES:
        return apply_to("fma", a, float(b), -0.0)
    require_real(a, b)
    return apply("fma", a, b, -0.0) if _narrows(a, b) else STOCK


@covers("div")
def divide(a: Any, b: Any, rounding_mode: str | None = None) -> Tensor:
    """On a GPU, PyTorch would multiply by a number's reciprocal."""
    require_real(a, b)
    if rounding_mode is None and _narrows(a, b):
        return apply("divide", a, b)
    if rounding_mode is not None and (narrow := torch.result_type(a, b)) in _NARROW:
        wide = (v.float() if isinstance(v, Tensor) else v for v in (a, b))
        return torch.div(*wide, rounding_mode=rounding_mode).to(narrow)
    by_number = rounding_mode is None and type(b) in _REALS and isinstance(a, Tensor)
    if by_number and (a.dtype in TYPES or is_integral(a)):
        dtype = a.dtype if a.is_floating_point() else torch.get_default_dtype()
        return apply_to("divide", a.to(dtype), b) if dtype in TYPES else a.to(dtype) / b
    return STOCK


covers("floor_divide")(functools.partial(divide, rounding_mode="floor"))


@covers("threshold")
def threshold(x: Tensor, low: Any, value: Any) -> Tensor:
    """A GPU would round `low` to 16 bits."""
    return x.masked_fill(x.float() <= low, value) if x.dtype in _NARROW else STOCK


@covers("threshold_backward")
def threshold_backward(dy: Tensor, x: Tensor, low: Any) -> Tensor:
    return where(x.float() <= low, 0.0, dy) if low and x.dtype in _NARROW else STOCK


def _remainder(name: str, a: Any, b: Any) -> Tensor:
    """PyTorch's vector code gives NaN if the quotient overflows, which it cannot in f64."""
    if (dtype := torch.result_type(a, b)) not in TYPES:
        return STOCK
    device = (a if isinstance(a, Tensor) else b).device
    wide = (torch.as_tensor(v, dtype=dtype, device=device).double() for v in (a, b))
    return getattr(torch, name)(*wide).to(dtype)


for _name in ("fmod", "remainder"):
    covers(_name)(functools.partial(_remainder, _name))


@covers("pow")
def power(x: Any, exponent: Any) -> Tensor:
    if type(exponent) in _REALS and x.dtype in TYPES:
        if exponent == 2:
            return x * x
        if (name := {3: "cube", 0.5: "sqrt", -0.5: "rsqrt"}.get(exponent)) is not None:
            return apply_to(name, x)
    return STOCK if is_integral(x, exponent) else apply("pow", x, exponent)


@covers("addcmul")
def add_product(x: Tensor, a: Tensor, b: Tensor, value: Any = 1) -> Tensor:
    if is_integral(x, a, b):
        return STOCK
    dtype = result_type(x, a, b, value)
    return apply("fma", a if value == 1 else a.float() * value, b, x, dtype)


@covers("addcdiv")
def add_quotient(x: Tensor, a: Tensor, b: Tensor, value: Any = 1) -> Tensor:
    dtype = result_type(x, a, b, value)
    return apply("fma", apply("divide", a, b, dtype=torch.float32), value, x, dtype)


@covers("lerp")
def interpolate(start: Tensor, end: Tensor, weight: Any) -> Tensor:
    """From the nearer end, so that the weights 0 and 1 are exact."""
    dtype = result_type(start, end, weight)
    if isinstance(weight, Tensor):
        near = weight.abs() < 0.5
        base, weight = where(near, start, end), where(near, weight, weight.float() - 1)
    else:
        base, weight = (start, weight) if abs(weight) < 0.5 else (end, weight - 1)
    return apply("fma", end.float() - start.float(), weight, base, dtype)


def _gelu_backward(dy: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    square = x * x
    if approximate == "none":
        density = (square * -0.5).exp() * 0.3989422804014327
        return dy * (((x * math.sqrt(0.5)).erf() + 1) * 0.5 + x * density)
    s = (x * (square * 0.07135481627260025 + 1.5957691216057308)).sigmoid()
    return dy * (s + x * s * (1 - s) * (square * 0.21406444881780073 + 1.5957691216057308))


def _silu_backward(dy: Tensor, x: Tensor) -> Tensor:
    s = x.sigmoid()
    return dy * s * (x * (1 - s) + 1)


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return where(x * beta > threshold, x, (x * beta).exp().log1p() / beta)


def _mish_backward(dy: Tensor, x: Tensor) -> Tensor:
    t = _softplus(x).tanh()
    return dy * (t + x * x.sigmoid() * (1 - t * t))


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return where(x > 0, x * scale, (x * input_scale).expm1() * (alpha * scale))


def _elu_backward(
    dy: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, x: Tensor
) -> Tensor:
    slope = x + alpha * scale if is_result else (x * input_scale).exp() * (alpha * scale)
    return dy * where(x > 0, scale, slope * input_scale)


def _glu(x: Tensor, dim: int = -1) -> Tensor:
    require(x.size(dim) % 2 == 0, "glu halves a dimension, which must be even", x)
    a, b = x.tensor_split(2, dim)
    return a * b.sigmoid()


def _glu_backward(dy: Tensor, x: Tensor, dim: int) -> Tensor:
    a, b = x.tensor_split(2, dim)
    s = b.sigmoid()
    return torch.cat([dy * s, dy * a * s * (1 - s)], dim)


def _logit(x: Tensor, eps: float | None = None) -> Tensor:
    x = x if eps is None else where(x < eps, eps, x.clamp(max=1 - eps))
    return (x / (1 - x)).log()


def _logit_backward(dy: Tensor, x: Tensor, eps: float | None = None) -> Tensor:
    low, outside = (0, math.nan) if eps is None else (eps, 0.0)
    return where((x < low) | (x > 1 - low), outside, dy / (x * (1 - x)))


def _log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    return torch.maximum(a, b) + where(a == b, 0.0, -(a - b).abs()).exp().log1p()


def _shrink_backward(dy: Tensor, x: Tensor, by: float = 0.5) -> Tensor:
    return where(x.abs() <= by, 0.0, dy)


def _hardswish_backward(dy: Tensor, x: Tensor) -> Tensor:
    return where(x <= -3, 0.0, where(x < 3, dy * (x / 3 + 0.5), dy))


# In these, PyTorch's vector and scalar code disagree about a NaN or the sign of a zero.
formula("hardshrink", lambda x, by=0.5: _shrink_backward(x, x, by))
formula("softshrink", lambda x, by=0.5: _shrink_backward(x - x.sign() * by, x, by))
formula("hardshrink_backward", _shrink_backward)
formula("softshrink_backward", _shrink_backward)
formula("hardswish_backward", _hardswish_backward)
formula("hardtanh_backward", lambda dy, x, low, high: where((x <= low) | (x >= high), 0.0, dy))

formula("gelu_backward", _gelu_backward)
formula("silu_backward", _silu_backward)
formula("sigmoid_backward", lambda dy, y: dy * (1 - y) * y)
formula("tanh_backward", lambda dy, y: dy * apply("fma", -y, y, 1.0))
formula("softplus", _softplus)
formula("softplus_backward", lambda dy, x, b, top: where(x * b > top, dy, dy * (x * b).sigmoid()))
formula("mish", lambda x: x * _softplus(x).tanh())
formula("mish_backward", _mish_backward)
formula("elu", _elu)
formula("elu_backward", _elu_backward)
formula("glu", _glu)
formula("glu_backward", _glu_backward)
formula("logit", _logit)
formula("logit_backward", _logit_backward)
formula("logaddexp", _log_add_exp)
formula("xlogy", lambda x, y: where((x == 0) & (y == y), 0.0, x * torch.log(torch.as_tensor(y))))


@covers("log_sigmoid_forward")
def log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    dtype, x = result_type(x), x.float()
    return (x.clamp(max=0) - (-x.abs()).exp().log1p()).to(dtype), x.new_empty(0, dtype=dtype)


formula("log_sigmoid_backward", lambda dy, x, _: dy * (-x).sigmoid())


def _adam(
    decoupled: bool,
    weights: list[Tensor],
    gradients: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    largest: list[Tensor],
    steps: list[Tensor],
    *,
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> None:
    """fused=True, with the operations of the plain loop."""
    for weight in weights:
        result_type(weight)
    if found_inf is not None and found_inf.item():
        return
    lr = float(lr)
    for i, (w, g, mean, square) in enumerate(zip(weights, gradients, means, squares)):
        g = g if grad_scale is None else g.div_(grad_scale)
        g = -g if maximize else g
        if weight_decay and decoupled:
            w.mul_(1 - lr * weight_decay)
        elif weight_decay:
            g = g.add(w, alpha=weight_decay)
        mean.lerp_(g, 1 - beta1)
        square.mul_(beta2).addcmul_(g, g, value=1 - beta2)
        if amsgrad:
            square = largest[i].copy_(torch.maximum(largest[i], square))
        step = steps[i].item()
        size = (square.sqrt() / (1 - beta2**step) ** 0.5).add_(eps)
        w.addcdiv_(mean, size, value=-lr / (1 - beta1**step))


covers("_fused_adam_")(functools.partial(_adam, False))
covers("_fused_adamw_")(functools.partial(_adam, True))
