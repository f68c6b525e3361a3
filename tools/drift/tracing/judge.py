"""Rounding or wrong: both sides' outputs against the same work done in fp64.

With u the roundoff of the narrowest type and U that of the sums (f32, or f64), an output of K
terms may be off by (2 u + 8 sqrt(K) U) S. S is the element's magnitude plus how far it moves when
each input moves by a random share of itself, plus the root mean square of both along its row.
It is wrong beyond 8 times that and beyond sqrt(K) u S, which sums in the narrow type can lose.
A region of many operations counts as 8 u and 4,096 terms.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from drift.tracing.tensors import dtype_of, leaves
from drift.tracing.timing import is_plain
from drift.tracing.trace_file import Record, Tensor

JUDGE_THREAD = "drift-fp64"
_LARGE = 1 << 22
_NUDGE = 2.0**-30
_CLEARLY = 8.0  # Times the limit, from which an error is wrong and not unclear.
_TF32 = 2.0**-11
_DISAGREE = "the sides compute different functions"
_MULTIPLYING = ("mm", "conv", "attention", "compile", "module")


class Output(NamedTuple):
    position: int  # Among the record's outputs.
    values: tuple[Any, Any]  # The leader's and the follower's, both in the follower's shape.
    mask: Any  # The shared part.
    described: tuple[Tensor, Tensor]


class Verdict(NamedTuple):
    sides: tuple[str, str] = ("unclear", "unclear")
    errors: tuple[float | None, float | None] = (None, None)
    reason: str = ""

    def labelled(self, labels: Sequence[str]) -> dict[str, Any]:
        worst = max(self.sides, key=["rounding", "unclear", "wrong"].index)
        verdict: dict[str, Any] = {"verdict": worst, "judged_by": "fp64"}
        if self.errors != (None, None):
            verdict["errors"] = dict(sorted(zip(labels, self.errors), key=lambda item: item[0]))
        if worst == "wrong" and self.reason != _DISAGREE:
            verdict["wrong"] = sorted(x for x, side in zip(labels, self.sides) if side == "wrong")
        return {**verdict, "reason": self.reason} if self.reason else verdict


def _widened(value: Any, noise: Any = None, copy: bool = True) -> Any:
    if isinstance(value, torch.dtype) and value.is_floating_point:
        return torch.float64
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not isinstance(value, torch.Tensor):
        return value
    wide = value.to("cpu", torch.float64 if value.is_floating_point() else None, copy=copy)
    if noise is not None and wide.is_floating_point() and wide.numel():
        shares = wide.new_empty(min(wide.numel(), 4099)).uniform_(generator=noise)
        shares = 1 + 4 * _NUDGE * (shares - 0.5)
        shares = shares.repeat(-(-wide.numel() // len(shares)))[: wide.numel()]
        wide.mul_(shares.view(wide.shape))
    return wide


class _InFp64(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map(lambda x: _widened(x, copy=False), (args, kwargs or {}))
        return func(*args, **kwargs)


def _attention(named: dict[str, Any]) -> Any:
    """The fused kernels of a GPU have no fp64 form."""
    mask = named.get("attn_mask", named.get("attn_bias"))
    q, k, v = (named[name] for name in ("query", "key", "value"))
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    options = {"is_causal": bool(named.get("is_causal")), "scale": named.get("scale")}
    return torch.ops.aten._scaled_dot_product_attention_math(q, k, v, mask, **options)[0]


def arguments_of(record: Record) -> dict[str, Any]:
    """As they were before the operation wrote to any."""
    before = {t["arg"]: t["_tensor"] for t in record["_inputs"] if "_tensor" in t}
    return {
        name: [before.get(f"{name}.{i}", x) for i, x in enumerate(value)]
        if isinstance(value, (list, tuple))
        else before.get(name, value)
        for name, value in record["_arguments"].items()
    }


def _operation(record: Record) -> Callable[[Any], list[Any]]:
    func, arguments = record["_func"], arguments_of(record)
    schema = func._schema.arguments
    written = [x.name for x in schema if x.alias_info and x.alias_info.is_write]

    large = {  # Widened once, and not nudged: the other operands show the sensitivity.
        name: _widened(x)
        for name, x in arguments.items()
        if isinstance(x, torch.Tensor) and x.numel() > _LARGE and name not in written
    }

    def run(noise: Any) -> list[Any]:
        small = {name: x for name, x in arguments.items() if name not in large}
        named = {**tree_map(lambda x: _widened(x, noise), small), **large}
        if "_scaled_dot_product" in record["op"] and "backward" not in record["op"]:
            return [_attention(named)]
        outputs = [t for _, t in leaves(func(**named))]
        names = written or ["running_mean", "running_var"] * bool(named.get("training"))
        changed = [t for _, t in leaves([named.get(name) for name in sorted(names)])]
        outputs += [t for t in changed if not any(t is output for output in outputs)]
        return [t for t in outputs if t.numel()]

    return run


def _region(record: Record) -> Callable[[Any], list[Any]]:
    function, args, kwargs = record["_rerun"]

    def run(noise: Any) -> list[Any]:
        # A cache would be written to again. Without it the result may be another, which shows.
        plain = [x if is_plain(x) else None for x in args]
        named = {name: x if is_plain(x) else None for name, x in kwargs.items()}
        plain, named = tree_map(lambda x: _widened(x, noise), (plain, named))
        with torch.random.fork_rng(devices=[]), torch.no_grad(), _InFp64():
            return [t for _, t in leaves(function(*plain, **named))]

    def in_new_thread(noise: Any) -> list[Any]:
        with ThreadPoolExecutor(
            1, JUDGE_THREAD
        ) as pool:  # Free of the program's modes and autocast.
            return pool.submit(run, noise).result()

    return in_new_thread


def _terms(record: Record, output: Any) -> int:
    """At most how many terms an output sums."""
    shapes = [t["shape"] for t in record.get("inputs", ()) if t["shape"]] or [[1]]
    if "_func" not in record:
        return 4096
    if torch.Tag.pointwise in record["_func"].tags or "_foreach_" in record["op"]:
        return 1
    sizes = [math.prod(shape) for shape in shapes]
    if "conv" in record["op"] or "batch_norm" in record["op"] or "group_norm" in record["op"]:
        per_channel = (size // max(1, min(shape[:2])) for size, shape in zip(sizes, shapes))
        return int(min(max(per_channel), 1 << 16))
    return int(max(max(sizes) // output.numel(), *(max(shape) for shape in shapes)))


def _roundoff(name: str) -> float:
    dtype = dtype_of(name) if name != "list" else torch.int8
    return float(torch.finfo(dtype).eps) / 2 if dtype.is_floating_point else 0.0


def _is_pytorchs(op: str) -> bool:
    """Whether the follower runs it with PyTorch's own kernel."""
    replaced = (key.split("/") for key in torch.library._impls)
    names = {f"{key[0]}.{key[1].partition('.')[0]}" for key in replaced if key[-1] == "CPU"}
    return op.startswith("aten.") and op not in names


def _row_rms(t: Any) -> Any:
    return t.square().mean(-1, keepdim=True).sqrt() if t.dim() else t


def verdict(record: Record, outputs: Sequence[Output], on_gpu: tuple[bool, bool]) -> Verdict:
    is_region = "_func" not in record
    if is_region and not record.get("_rerun"):
        return Verdict(reason="running it again in fp64 could change the model")
    distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    if distributed and not record["op"].startswith("aten."):
        return Verdict(reason="it may depend on the other ranks")
    if not all(output.values[1].is_floating_point() for output in outputs):
        return Verdict(reason="its result is no floating-point number")
    try:
        run = _region(record) if is_region else _operation(record)
        exact, nudged = run(None), run(torch.Generator().manual_seed(1))
        pairs = [(exact[o.position].double(), nudged[o.position].double()) for o in outputs]
        pairs = [(x.view_as(o.mask), y.view_as(o.mask)) for (x, y), o in zip(pairs, outputs)]
    except Exception as error:
        return Verdict(reason=f"it does not run in fp64 ({type(error).__name__})")
    excess, errors = [0.0, 0.0], [0.0, 0.0]
    clearly = _CLEARLY
    narrow = max([0.0, *(_roundoff(t["dtype"]) for t in record.get("inputs", ()))])
    for output, (reference, moved) in zip(outputs, pairs):
        scale = (reference.abs() + (moved - reference).abs() / _NUDGE).nan_to_num(0, 0, 0)
        scale = (scale + _row_rms(scale))[output.mask]
        reference = reference[output.mask]
        for side, (values, tensor) in enumerate(zip(output.values, output.described)):
            dtype = dtype_of(tensor["dtype"])
            own = max(_roundoff(tensor["dtype"]), narrow * (side or not is_region))
            root = math.sqrt(_terms(record, output.mask))
            share = (8 if is_region else 2) * own + 8 * root * min(own, _roundoff("f32"))
            limit = share * scale + torch.finfo(dtype).smallest_normal
            clearly = max(clearly, root * own / share)
            values = values[output.mask].double()
            right = (values == reference.to(dtype)) | (values.isnan() & reference.isnan())
            gaps = (values - reference).abs()
            gaps = torch.where(right, gaps.nan_to_num(0, 0), gaps.nan_to_num(math.inf, math.inf))
            excess[side] = max(excess[side], float((gaps / limit).max()))
            size = float(reference.nan_to_num(0, 0, 0).norm())
            errors[side] = max(errors[side], float(gaps.norm()) / size if size else 0.0)
    sides, reason = [], ""
    for side in (0, 1):
        if excess[side] <= 1:
            sides.append("rounding")
        elif (
            on_gpu[side]
            and errors[side] < 2 * _TF32
            and any(w in record["op"] for w in _MULTIPLYING)
        ):
            sides.append("unclear")
            reason = "its error is that of TF32"
        else:
            sides.append("wrong" if excess[side] > clearly else "unclear")
    finite = [error if math.isfinite(error) else None for error in errors]
    if is_region and sides[1] == "wrong" and not is_plain(record["_rerun"][1:]):
        return Verdict(reason="it depends on a cache, so it cannot run again in fp64")
    if sides[0] == "wrong" != sides[1] and not _is_pytorchs(record["op"]):
        return Verdict(("wrong", "wrong"), reason=_DISAGREE)  # The fp64 run may share the fault.
    return Verdict((sides[0], sides[1]), (finite[0], finite[1]), reason)
