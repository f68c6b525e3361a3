"""Makes the kernel that PyTorch's dispatcher calls for one overload of an operation.

Kernels sit at the key BackendSelect. It lies below autocast, autograd and every dispatch mode, is
on in every thread, and leaves PyTorch's own kernel within reach. Exact operations get none, and so
never enter Python.
"""

from __future__ import annotations

import functools
import importlib
import os
import re
import threading
from typing import Any, Callable

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves, tree_map_only

from drift.portable_torch.calls import is_integral, require, require_real
from drift.portable_torch.exact import EXACT, EXACT_IF_REAL, EXACT_IN_ORDER, EXACT_ON_CPU, TRANSFERS
from drift.portable_torch.table import COMPOSED, COVERED, STOCK, Kernel, Uncovered

for _kernels in ("convolutions", "elementwise", "factories", "indexing", "products", "reductions"):
    importlib.import_module(f"drift.portable_torch.{_kernels}")  # It fills the tables.

Refuse = Callable[[str], None]  # It raises, or else the operation may go on.
_KEY, _KEYS = torch._C.DispatchKey, torch._C.DispatchKeySet
_OURS = _KEY.BackendSelect
_NUMBERS = (int, float, bool, complex)
_CPU = _KEYS(_KEY.CPU)
_PLAIN_CPU = _CPU.add(_OURS).raw_repr()
_AUTOGRAD_CPU = _CPU.add(_OURS).add(_KEY.AutogradCPU).raw_repr()
# Composite in name, these call a library or a loop of their own.
_OPAQUE = re.compile(r"^mkldnn_conv|nnpack_spatial|cpu_fallback|fbgemm|qparams|^quantized|kaiser")
_CONVOLUTIONS = ("convolution", "_convolution", "convolution_backward")
_COMPOSITE = _KEYS(_KEY.VE)  # A back end with no kernels of its own.
_ORDERING = threading.RLock()
os.register_at_fork(
    before=_ORDERING.acquire, after_in_parent=_ORDERING.release, after_in_child=_ORDERING.release
)


def _has(name: str, *keys: str) -> bool:
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys)


def _tensors(*values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


class _Overload:
    def __init__(self, name: str, refuse: Refuse) -> None:
        self.name, self.refuse = name, refuse
        self.space, _, rest = name.partition("::")
        self.packet, _, self.overload = rest.partition(".")

    @functools.cached_property
    def op(self) -> Any:
        packet = getattr(getattr(torch.ops, self.space), self.packet)
        return getattr(packet, self.overload or "default")

    @functools.cached_property
    def arguments(self) -> list[Any]:
        schema = torch._C._get_schema(f"{self.space}::{self.packet}", self.overload)
        return list(schema.arguments)

    @functools.cached_property
    def outs(self) -> list[str]:
        return [argument.name for argument in self.arguments if argument.is_out]

    @functools.cached_property
    def is_binary(self) -> bool:
        return [str(argument.type) for argument in self.arguments[:2]] == ["Tensor", "Tensor"]

    def stock(self, keys: Any, args: Any, kwargs: Any) -> Any:
        if (
            self.is_binary
            and len(args) == 2
            and (type(args[0]) in _NUMBERS or type(args[1]) in _NUMBERS)
        ):
            args = _wrapped(*args), _wrapped(*args[::-1])
        return self.op._handle.redispatch_boxed(keys, *args, **kwargs)

    def in_order(self, kernel: Kernel) -> Kernel:
        """The setting is not left on, since it also changes how a GPU interpolates."""

        def ordered(*args: Any, **kwargs: Any) -> Any:
            with _ORDERING:
                was = torch._C._get_deterministic_algorithms()
                warned = torch._C._get_deterministic_algorithms_warn_only()
                torch._C._set_deterministic_algorithms(True, warn_only=warned)
                try:
                    return kernel(*args, **kwargs)
                finally:
                    torch._C._set_deterministic_algorithms(was, warn_only=warned)

        return ordered

    def uncovered(self, why: object = "") -> None:
        self.refuse(f"{self.space}.{self.packet} {why}".strip())

    def covering(self, function: Kernel) -> Kernel:
        def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
            plain = keys.raw_repr() == _PLAIN_CPU
            keys = _CPU if plain else keys.remove(_OURS)
            try:
                if not plain:
                    if keys.has(_KEY.Meta):
                        return self.stock(keys, args, kwargs)
                    args, kwargs = self.together(keys, args, kwargs)
                if (result := function(*args, **kwargs)) is not STOCK:
                    return result
            except Uncovered as why:
                self.uncovered(why)
            return self.stock(keys, args, kwargs)

        return kernel

    def together(self, keys: Any, args: Any, kwargs: Any) -> Any:
        """The arguments on one device. PyTorch lets a scalar or an index lie on the CPU."""
        if (backend := keys.highestPriorityTypeId()) not in (_KEY.CPU, _KEY.CUDA):
            raise Uncovered(f"on {backend.name} tensors")
        if self.packet == "_index_put_impl_":
            return args, kwargs
        devices = {t.device for t in _tensors(args, kwargs) if t.dim() or not t.is_cpu}
        require(len(devices) < 2, f"expected all tensors on one device, but found {devices}")
        return tree_map_only(Tensor, lambda t: t.to(*devices), (args, kwargs))

    def writing(self, function: Kernel) -> Kernel:
        """The in-place or the out= form."""

        def kernel(*args: Any, **kwargs: Any) -> Any:
            targets = [kwargs.pop(name) for name in self.outs] or args[:1]
            if self.outs and self.packet in ("sum", "mean"):
                kwargs.setdefault("dtype", targets[0].dtype)
            results = function(*args, **kwargs)
            if results is STOCK:
                return STOCK
            for y, result in zip(targets, results if isinstance(results, tuple) else [results]):
                if result is None:
                    continue
                require(
                    torch.can_cast(result.dtype, y.dtype), "cannot cast to the output", result, y
                )
                if y.shape != result.shape:
                    require(bool(self.outs), "the result does not fit in place", result, y)
                    y.resize_(result.shape)
                y.copy_(result)
            return targets[0] if len(targets) == 1 else tuple(targets)

        return kernel

    def on_cpu(self, *args: Any, **kwargs: Any) -> Any:
        given = _tensors(args, kwargs)
        require_real(*given)
        device = next((t.device for t in given if not t.is_cpu), None)
        if device is None:
            return STOCK
        if (generator := kwargs.get("generator")) is not None and generator.device.type != "cpu":
            raise Uncovered("with a GPU's generator")
        moved, moved_kwargs = tree_map_only(Tensor, lambda t: t.cpu(), (args, kwargs))
        result = self.op(*moved, **moved_kwargs)
        if self.outs or self.packet.endswith("_"):
            return self.writing(lambda *_, **__: result)(*args, **kwargs)
        return tree_map_only(Tensor, lambda t: t.to(device), result)

    def if_real(self, *args: Any, **_: Any) -> Any:
        require_real(args[0])
        return STOCK

    def refusing(self, keys: Any, *args: Any, **kwargs: Any) -> Any:
        keys = keys.remove(_OURS)
        has_parts = self.space != "aten" and _has(self.name, "CompositeImplicitAutograd")
        if has_parts or keys.has(_KEY.Meta):
            return self.stock(keys, args, kwargs)
        given = _tensors(args, kwargs)
        draws = any(argument.name == "generator" for argument in self.arguments)
        integral = is_integral(*given) and not any(t.is_quantized for t in given)
        if self.space != "aten" or draws or not integral:
            self.uncovered()
            return self.stock(keys, args, kwargs)
        result = self.stock(keys, args, kwargs)
        if not is_integral(*_tensors(result)):
            self.uncovered()
        return result

    def opaque(self, _: Any, *args: Any, **kwargs: Any) -> Any:
        self.uncovered()
        return self.op.redispatch(_COMPOSITE, *args, **kwargs)

    def in_parts(self, keys: Any, *args: Any, **kwargs: Any) -> Any:
        """Instead of a GPU's fused kernel, the composite that a CPU runs, as for _foreach_add."""
        below = keys.remove(_OURS)
        on_gpu = below.highestPriorityTypeId() == _KEY.CUDA
        return self.op.redispatch(_CPU if on_gpu else below, *args, **kwargs)

    def composing(self, function: Kernel) -> Kernel:
        def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
            raw = keys.raw_repr()
            plain = raw == _PLAIN_CPU or (
                raw == _AUTOGRAD_CPU
                and not torch.is_grad_enabled()
                and forward_ad._current_level < 0
            )
            if not plain and keys.highestPriorityTypeId() == _OURS:
                backend = keys.remove(_OURS).highestPriorityTypeId()
                if backend not in (_KEY.CPU, _KEY.CUDA):
                    return self.refusing(keys, *args, **kwargs)
            result = function(plain, *args, **kwargs)
            return self.op.decompose(*args, **kwargs) if result is STOCK else result

        return kernel


def _wrapped(x: Any, other: Any) -> Tensor:
    """Python gets PyTorch's wrapped numbers unwrapped. A scalar of this type is promoted alike."""
    if isinstance(x, Tensor):
        return x
    dtype = torch.result_type(x, other)
    device = other.device if isinstance(other, Tensor) else "cpu"
    wide = torch.promote_types(dtype, torch.float64 if dtype.is_floating_point else torch.int64)
    scalar = torch.scalar_tensor(x, dtype=wide, device=device)
    yields = getattr(other, "ndim", 0) and other.dtype is dtype and dtype is not torch.bool
    return scalar if yields else scalar.to(dtype)


def kernels_for(name: str, refuse: Refuse) -> dict[str, Kernel]:
    """By dispatch key, for an overload such as "aten::add.out"."""
    it = _Overload(name, refuse)
    base, ours = it.packet if it.packet.endswith("__") else it.packet.rstrip("_"), _OURS.name
    composite = not _has(name, "CPU") and _has(
        name,
        "CompositeImplicitAutograd",
        "CompositeExplicitAutograd",
        "CompositeExplicitAutogradNonFunctional",
    )
    if it.space == "aten" and composite and _OPAQUE.search(base):
        return dict.fromkeys(("CPU", "CUDA"), it.opaque)
    if _has(name, ours):  # A factory, which goes on to an in-place or out= form.
        return {}
    if it.space != "aten":
        exempt = it.space in ("prims", "profiler") or (it.space == "c10d" and base in TRANSFERS)
        takes_tensors = any("Tensor" in str(argument.type) for argument in it.arguments)
        return {ours: it.refusing} if takes_tensors and not exempt else {}
    if base in COMPOSED and not it.overload:
        return dict.fromkeys((ours, "AutogradCPU", "AutogradCUDA"), it.composing(COMPOSED[base]))
    on_cpu = base in EXACT_ON_CPU or f"{base}.{it.overload}" in EXACT_ON_CPU
    if base in EXACT and not on_cpu:
        return {}
    if composite and base not in _CONVOLUTIONS:
        return {ours: it.in_parts} if _has(name, "CUDA") else {}
    if on_cpu or base in EXACT_IF_REAL:
        return {ours: it.covering(it.on_cpu if on_cpu else it.if_real)}
    if base in EXACT_IN_ORDER and "reduce" not in it.overload:
        return {ours: it.in_order(it.covering(COVERED.get(it.packet, lambda *_, **__: STOCK)))}
    if it.packet != base and it.packet in COVERED:
        return {ours: it.covering(COVERED[it.packet])}
    if f"{base}.out" in COVERED:
        return {ours: it.covering(COVERED[f"{base}.out"])}
    if (function := COVERED.get(base)) is None:
        return {ours: it.refusing}
    return {ours: it.covering(it.writing(function) if it.packet != base or it.outs else function)}
