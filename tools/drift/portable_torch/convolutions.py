"""Convolutions in one to three dimensions. A transposed one is a plain one's data gradient."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from drift.portable_torch.calls import TYPES, is_integral, require, run, total, type_of
from drift.portable_torch.library import pack_convolution
from drift.portable_torch.table import STOCK, Uncovered, covers

_FORWARD, _DATA_GRADIENT, _WEIGHT_GRADIENT = range(3)


class _Convolution:
    def __init__(self, x: Tensor, w: Tensor, *settings: Any) -> None:
        stride, padding, dilation, transposed, extra, self.groups = settings
        self.rank = rank = w.dim() - 2
        type_of(x.dtype)
        stride, padding, dilation, extra = (
            values * rank if len(values) == 1 else values
            for values in (stride, padding, dilation, extra)
        )
        k, c = w.shape[0], w.shape[1] * self.groups
        fits = x.dim() == w.dim() and x.shape[1] == (k if transposed else c) and x.dtype is w.dtype
        require(fits, f"the input does not fit the weight in {self.groups} groups", x, w)
        valid = 1 <= len(stride) == len(padding) == len(dilation) == rank <= 3
        require(valid and min(*stride, *dilation) > 0, "bad strides, padding or dilation")
        self.axes = [1, 1, 0, 1, 1]  # The height of a 1-D one.
        self.x_shape, self.w_shape, self.y_shape = [len(x), c], list(w.shape), [len(x), k]
        for i, (size, taps) in enumerate(zip(x.shape[2:], w.shape[2:])):
            reach = dilation[i] * (taps - 1) + 1 - 2 * padding[i]
            if transposed:
                if extra[i] >= stride[i]:
                    raise Uncovered("with an output_padding as large as the stride")
                size = (size - 1) * stride[i] + reach + extra[i]
            require(size >= max(reach, 1), "the kernel is larger than the padded input", x, w)
            self.axes += [size, taps, padding[i], stride[i], dilation[i]]
            self.x_shape.append(size)
            self.y_shape.append((size - reach) // stride[i] + 1)
        self.last = any(
            t.is_contiguous(memory_format=torch.channels_last) and not t.is_contiguous()
            for t in (x, w)
        )

    def run(self, which: int, first: Tensor, second: Tensor, dtype: torch.dtype) -> Tensor:
        if self.rank == 3:
            return self._in_depth(which, first, second, dtype)
        return self._flat(which, first, second, dtype, self.y_shape, self.x_shape, self.w_shape)

    def _flat(self, which: int, a: Tensor, b: Tensor, dtype: torch.dtype, *shapes: Any) -> Tensor:
        layout = torch.channels_last if self.last else torch.contiguous_format
        a, b = a.contiguous(memory_format=layout), b.contiguous(memory_format=layout)
        y = torch.empty(shapes[which], dtype=dtype, device=a.device, memory_format=layout)
        arguments = pack_convolution(
            which, *shapes[1][:2], shapes[0][1], self.groups, *self.axes[-10:], self.last,
            TYPES[a.dtype], TYPES[dtype], a.data_ptr(), b.data_ptr(), y.data_ptr(),
        )  # fmt: skip
        return run("convolution", arguments, y)

    def _in_depth(self, which: int, a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
        """Each layer of y is an image, and the layers of x that it sees are further channels."""
        depth, taps, pad, stride, dilation = self.axes[5:10]
        n, c, _, *x_plane = self.x_shape
        _, k, layers, *y_plane = self.y_shape
        seen = [layer * stride + tap * dilation for layer in range(layers) for tap in range(taps)]
        index = torch.tensor(seen, device=a.device)
        w_shape = k, c // self.groups * taps, *self.w_shape[3:]
        shapes = (n * layers, k, *y_plane), (n * layers, c * taps, *x_plane), w_shape
        if which != _DATA_GRADIENT:
            a = torch.constant_pad_nd(a, [0, 0, 0, 0, pad, pad]).index_select(2, index)
            a = a.unflatten(2, (layers, taps))
        a = a.transpose(1, 2).reshape(shapes[which != _DATA_GRADIENT])
        if which == _WEIGHT_GRADIENT:
            dy = b.transpose(1, 2).reshape(shapes[0])
            return self._flat(which, a, dy, dtype, *shapes).view(self.w_shape)
        if which == _FORWARD:
            y = self._flat(which, a, b.reshape(w_shape), dtype, *shapes)
            return y.unflatten(0, (n, layers)).transpose(1, 2).contiguous()
        parts = self._flat(which, a, b.reshape(w_shape), torch.float32, *shapes)
        parts = parts.view(n, layers, c, taps, *x_plane).transpose(1, 2).flatten(2, 3)
        dx = parts.new_zeros(n, c, depth + 2 * pad, *x_plane).index_add(2, index, parts)
        return dx.narrow(2, pad, depth).to(dtype).contiguous()


@covers("convolution", "_convolution")
def convolution(x: Tensor, w: Tensor, bias: Any, *settings: Any) -> Tensor:
    if is_integral(x, w):
        return STOCK
    passes = _Convolution(x, w, *settings[:6])
    which = _DATA_GRADIENT if settings[3] else _FORWARD
    if bias is None:
        return passes.run(which, x, w, x.dtype)
    y = passes.run(which, x, w, torch.float32)
    require(bias.shape == y.shape[1:2], "expected a bias for each channel", w, bias)
    return y.add_(bias.view(-1, *[1] * passes.rank)).to(x.dtype)


@covers("convolution_backward")
def convolution_backward(dy: Tensor, x: Tensor, w: Tensor, _: Any, *rest: Any) -> Any:
    *settings, wanted = rest
    passes, transposed, dtype = _Convolution(x, w, *settings), settings[3], x.dtype
    fits = list(dy.shape) == (passes.x_shape if transposed else passes.y_shape)
    require(fits and dy.dtype is dtype, "the gradient does not fit the output", dy, x, w)
    factors = (dy, x) if transposed else (x, dy)
    return (
        passes.run(_FORWARD if transposed else _DATA_GRADIENT, dy, w, dtype) if wanted[0] else None,
        passes.run(_WEIGHT_GRADIENT, *factors, dtype) if wanted[1] else None,
        total(dy, [0, *range(2, dy.dim())], False, dtype=dtype) if wanted[2] else None,
    )
