"""What the following side does with both sides' values: it measures, judges and adopts."""

from __future__ import annotations

import math
from typing import Any

import torch

from drift.tracing import cases, judge
from drift.tracing.comparison import Pair
from drift.tracing.difference import Difference
from drift.tracing.job import Job
from drift.tracing.sharing import Part
from drift.tracing.tensors import Describer, from_bytes
from drift.tracing.trace_file import Record, Tensor

_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_MOST_CASES = 5  # Of each verdict, whose tensors are kept for drift_bench.
_MOST_JUDGED = 4096


def _shared(t: Any, part: Part, side: int) -> Any:
    """A view, if t is contiguous."""
    index = tuple(slice(cut.starts[side], cut.starts[side] + cut.length) for cut in part.cuts)
    return t.reshape([cut.sizes[side] for cut in part.cuts])[index]


def _with_theirs(a: Tensor, b: Tensor, part: Part) -> tuple[Any, Any]:
    """The follower's tensor with the leader's values in the shared part, and that part's mask."""
    theirs = _shared(from_bytes(a), part, 0)
    dtype = torch.promote_types(theirs.dtype, b["_tensor"].dtype)
    merged = b["_tensor"].to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
    mask = torch.zeros_like(merged, dtype=torch.bool)
    _shared(merged, part, 1).copy_(theirs)
    _shared(mask, part, 1).fill_(True)
    return merged, mask


class Live:
    def __init__(self, job: Job, describer: Describer) -> None:
        self.job, self.describer = job, describer
        self.rounding: dict[str, tuple[float, float, dict[str, Any]]] = {}
        self.cases: dict[str, set[str]] = {}

    def measure(self, a: Tensor, b: Tensor, part: Part) -> Difference:
        x, y = _shared(from_bytes(a), part, 0), _shared(b["_tensor"], part, 1).cpu()
        if x.is_complex() or y.is_complex():
            x, y = (torch.view_as_real(t.resolve_conj()) if t.is_complex() else t for t in (x, y))
        if x.shape != y.shape:
            return Difference(True, part)
        if x.dtype == y.dtype:
            changed = x.view(_BITS[x.element_size()]) != y.view(_BITS[y.element_size()])
            if not changed.any():
                return Difference(False, part)
            x, y = x.double(), y.double()
        else:
            x, y = x.double(), y.double()
            changed = x != y
        equal = (x == y) | (x.isnan() & y.isnan())
        gaps = torch.where(equal, 0, (x - y).abs()).nan_to_num(math.inf, math.inf)
        scale = max(float(t.nan_to_num(0, 0, 0).norm()) for t in (x, y))
        relative = float(gaps.norm()) / scale if scale else 0.0
        return Difference(
            True,
            part,
            max_abs=float(gaps.max()),
            relative=relative if math.isfinite(relative) else None,
            changed=int(changed.sum()),
        )

    def judge(self, a: Record, b: Record, pairs: list[Pair]) -> dict[str, Any]:
        """A difference no larger than one that was found to be rounding is not judged again."""
        group = repr([b["op"], *((t["dtype"], t["shape"]) for t in b.get("inputs", ()))])
        if b["kind"] != "op" or "_func" not in b:
            group += b.get("module", "")
        relative = max(math.inf if d.relative is None else d.relative for *_, d in pairs)
        largest = max(d.max_abs or 0 for *_, d in pairs)
        known = self.rounding.get(group)
        if known and relative <= 2 * known[0] and largest <= 2 * known[1]:
            return known[2]
        outputs = []
        for x, y, found in pairs:
            index = next(i for i, output in enumerate(b["outputs"]) if output is y)
            merged, mask = _with_theirs(x, y, found.part)
            outputs.append(judge.Output(index, (merged, y["_tensor"].cpu()), mask, (x, y)))
        on_gpu = ("device" in a, "device" in b)
        verdict = judge.verdict(b, outputs, on_gpu).labelled(self.job.labels)
        if verdict["verdict"] == "rounding" and len(self.rounding) < _MOST_JUDGED:
            self.rounding[group] = (relative, largest, dict(verdict))
        kept = self.cases.setdefault(verdict["verdict"], set())
        room = group not in kept and len(kept) < _MOST_CASES
        if room and "_func" in b and all(tensor.get("problem") for tensor in outputs[0].described):
            verdict["case"] = cases.saved(b, outputs[0], self.job)
            kept.update([group] if verdict["case"] else [])
        return verdict

    def adopt(self, pairs: list[Pair]) -> bool:
        """Whether the outputs are then equal. They are not if their types differ."""
        for a, b, found in pairs:
            t = b["_tensor"]
            if 0 in [step for step, size in zip(t.stride(), t.shape) if size > 1]:
                return False
            if self.job.in_caller and self.describer.memory(t).older:
                return False
            with torch.inference_mode(t.is_inference()):
                t.data.copy_(_with_theirs(a, b, found.part)[0])  # Autograd must not see a write.
            self.describer.memory(t).digests.clear()
        return all(a["dtype"] == b["dtype"] for a, b, _ in pairs)
