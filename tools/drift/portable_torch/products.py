"""Matrix products and attention."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from drift.portable_torch.calls import TYPES, is_integral, require, run, type_of
from drift.portable_torch.library import pack_attention, pack_gemm
from drift.portable_torch.table import COMPOSED, STOCK, Uncovered, covers


def _stored(x: Tensor) -> tuple[Tensor, int, bool, int]:
    """A matrix or a batch as the library reads it: its pitch, transposition and batch stride."""
    *items, down, across = x.stride()
    *_, rows, columns = x.shape
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return x, max(down, columns), False, sum(items)
    if (down == 1 or rows == 1) and (across >= rows or columns == 1):
        return x, max(across, rows), True, sum(items)
    return x.contiguous(), columns, False, rows * columns


def _product(rank: int, a: Tensor, b: Tensor, c: Any = None, beta: Any = 1, alpha: Any = 1) -> Any:
    if a.dtype not in TYPES and is_integral(a, b):
        return STOCK
    kind = type_of(a.dtype)
    require(a.dim() == b.dim() == rank, f"expected {rank} dimensions", a, b)
    (*items, m, k), (*theirs, n) = a.shape, b.shape
    require(theirs == [*items, k], "the shapes cannot be multiplied", a, b)
    require(a.dtype is b.dtype is (a if c is None else c).dtype, "expected the same dtype", a, b, c)
    y, bias = a.new_empty(*items, m, n), 0
    if c is None or beta == 0:
        beta = 0
    elif beta == 1 and c.shape == (n,) and c.is_contiguous():
        beta, bias = 0, c.data_ptr()
    else:
        y.copy_(c.expand(y.shape))
    a, lda, trans_a, stride_a = _stored(a)
    b, ldb, trans_b, stride_b = _stored(b)
    arguments = pack_gemm(
        m, n, k, kind, kind, a.data_ptr(), lda, trans_a, b.data_ptr(), ldb, trans_b,
        y.data_ptr(), 0, alpha, beta, bias, items[0] if items else 1, stride_a, stride_b, m * n,
    )  # fmt: skip
    return run("gemm", arguments, y)


def _shaped(y: Any, *shape: int) -> Tensor:
    return y if y is STOCK else y.view(shape)


covers("mm")(lambda a, b: _product(2, a, b))
covers("bmm")(lambda a, b: _product(3, a, b))
covers("addmm")(lambda c, a, b, **scales: _product(2, a, b, c, **scales))
covers("baddbmm")(lambda c, a, b, **scales: _product(3, a, b, c, **scales))
covers("dot", "vdot")(lambda a, b: _shaped(_product(2, a[None], b[:, None])))
covers("addr")(lambda c, a, b, **scales: _product(2, a[:, None], b[None], c, **scales))


@covers("addmv")
def add_product_with_vector(c: Tensor, a: Tensor, b: Tensor, **scales: Any) -> Tensor:
    return _shaped(_product(2, a, b[:, None], c[..., None], **scales), len(a))


@covers("linear", table=COMPOSED)
def linear(plain: bool, x: Tensor, w: Tensor, bias: Any = None) -> Tensor:
    """PyTorch rounds before it adds the bias if x is not contiguous, which a batch may decide."""
    dtype, shape = x.dtype, x.shape
    kind = TYPES.get(dtype)
    if kind is None or not shape or w.dim() != 2:
        return STOCK
    n, k = w.shape
    *items, width = shape
    if width != k or (bias is not None and bias.shape != (n,)):
        return STOCK
    rows = math.prod(items)
    usual = bias is None or (bias.dtype is dtype and bias.is_contiguous())
    if not (plain and usual and w.dtype is dtype and w.is_contiguous()):
        x = x.reshape(rows, k)
        y = x.mm(w.t()) if bias is None else torch.addmm(bias, x, w.t())
        return torch.ops.aten._unsafe_view(y, (*items, n))
    x, y = x.contiguous(), x.new_empty(*items, n)
    arguments = pack_gemm(
        rows, n, k, kind, kind, x.data_ptr(), 0, False, w.data_ptr(), 0, True,
        y.data_ptr(), 0, 1.0, 0.0, 0 if bias is None else bias.data_ptr(), 1, 0, 0, 0,
    )  # fmt: skip
    return run("gemm", arguments, y)


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: Any, dy: Any) -> Any:
    """y, or given dy the three gradients."""
    kind = type_of(q.dtype)
    batch, heads, queries, width = q.shape
    _, kv_heads, keys, value_width = v.shape
    fits = k.shape == (batch, kv_heads, keys, width) and v.shape[0] == batch
    require(fits and q.dtype is k.dtype is v.dtype, "query, key and value do not fit", q, k, v)
    masking: tuple[Any, ...] = (0, 0, 0, 0, 1, True, 0)
    if mask is not None:
        mask, boolean = mask.expand(batch, heads, queries, keys), mask.dtype is torch.bool
        masking = (mask.data_ptr(), *mask.stride(), boolean, 0 if boolean else type_of(mask.dtype))
    if dy is None:  # In the order in which the heads are then joined, as PyTorch's own is.
        shape = batch, heads, queries, value_width
        steps = queries * heads * value_width, value_width, heads * value_width, 1
        outputs = [q.new_empty_strided(shape, steps)]
        tensors = [q, k, v, *outputs]
    else:
        fits = dy.shape == (batch, heads, queries, value_width) and dy.dtype is q.dtype
        require(fits, "the gradient does not fit the output", dy, q, v)
        outputs = [t.new_empty(t.shape) for t in (q, k, v)]
        tensors = [q, k, v, dy, dy, *outputs]
    views: list[int] = []
    for i, tensor in enumerate(tensors):
        steps = tensor.stride()
        if steps[3] != 1:
            tensors[i] = tensor = tensor.contiguous()
            steps = tensor.stride()
        views += (tensor.data_ptr(), *steps[:3])
    arguments = pack_attention(
        dy is not None, batch, heads, kv_heads, queries, keys, width, value_width,
        1 / math.sqrt(width) if scale is None else scale, 0, 0, queries - keys, causal, 0,
        *masking, kind, kind, *views, *[0] * (32 - len(views)),
    )  # fmt: skip
    run("attention", arguments, outputs[0])
    return outputs[0] if dy is None else tuple(outputs)


@covers("_scaled_dot_product_flash_attention_for_cpu")
def fused_attention(
    q: Tensor, k: Tensor, v: Tensor, dropout: float = 0, causal: bool = False, **more: Any
) -> Any:
    """It serves GPUs too. The second result is for the gradient, and ours needs none."""
    if dropout:
        raise Uncovered("with dropout")
    y = _attend(q, k, v, more.get("attn_mask"), causal, more.get("scale"), None)
    return y, q.new_full(q.shape[:3], math.nan, dtype=torch.float32)


@covers("_scaled_dot_product_flash_attention_for_cpu_backward")
def fused_attention_backward(
    dy: Tensor, q: Tensor, k: Tensor, v: Tensor, *rest: Any, **more: Any
) -> Any:
    return _attend(q, k, v, more.get("attn_mask"), rest[3], more.get("scale"), dy)


@covers("scaled_dot_product_attention", table=COMPOSED)
def attention(
    plain: bool,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Any = None,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if q.dtype not in TYPES:
        return STOCK
    aten = torch.ops.aten
    learns_mask = mask is not None and mask.requires_grad and torch.is_grad_enabled()
    if dropout or learns_mask or not (q.numel() and v.numel()):
        if mask is not None and mask.dtype is torch.bool:
            mask = torch.zeros_like(mask, dtype=q.dtype).masked_fill(~mask, -math.inf)
        whole = aten._scaled_dot_product_attention_math
        return whole(q, k, v, mask, dropout, causal, scale=scale, enable_gqa=enable_gqa)[0]
    shared = 1 if enable_gqa else 2
    if not (
        q.dim() == k.dim() == v.dim() == 4
        and q.shape[:shared] == k.shape[:shared] == v.shape[:shared]
    ):
        if enable_gqa:
            k, v = (t.repeat_interleave(q.shape[-3] // t.shape[-3], -3) for t in (k, v))
        items = torch.broadcast_tensors(*(t[..., 0, 0] for t in (q, k, v)))[0].shape
        mask = mask if mask is None else mask.expand(*items, q.shape[-2], k.shape[-2])
        q, k, v, mask = (
            t if t is None else t.expand(*items, -1, -1).reshape(-1, 1, *t.shape[-2:])
            for t in (q, k, v, mask)
        )
        y = attention(plain, q, k, v, mask, 0.0, causal, scale=scale)
        return y.reshape(*items, *y.shape[-2:])
    if plain:
        return _attend(q, k, v, mask, causal, scale, None)
    fused = aten._scaled_dot_product_flash_attention_for_cpu
    return fused(q, k, v, 0.0, causal, attn_mask=mask, scale=scale)[0]
