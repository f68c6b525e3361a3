"""How two tensors differ, and what their digests alone can tell of it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from drift.tracing.sharing import POSITION_DIGITS, Call, Frame, Part
from drift.tracing.trace_file import Tensor


@dataclass
class Difference:
    differs: bool
    part: Part
    complete: bool = True  # All of the shared part was compared.
    at_least: float | None = None  # A bound on max_abs, where the values are not at hand.
    max_abs: float | None = None  # Infinite if only one side is finite somewhere.
    relative: float | None = None  # In the L2 norm.
    changed: int | None = None

    @property
    def size(self) -> dict[str, float | int | bool | None]:
        finite = self.max_abs is None or math.isfinite(self.max_abs)
        return {
            "max_abs_diff": self.max_abs if finite else None,
            "max_abs_diff_at_least": self.at_least,
            "l2_rel_diff": self.relative,
            "non_finite": not finite,
            "differing": self.changed,
            "elements": math.prod(cut.length for cut in self.part.cuts),
        }


def _bound(a: list[float], b: list[float]) -> float | None:
    """Extremes cannot move further than some element does."""
    return max((abs(x - y) for x, y in zip(a, b)), default=0) or None


def _by_position(tensor: Tensor, call: Call, shift: int) -> dict[int, str]:
    digits = tensor.get("positions", "")
    pieces = (digits[i : i + POSITION_DIGITS] for i in range(0, len(digits), POSITION_DIGITS))
    return {column + shift: piece for column, piece in zip(call.sampled(), pieces)}


def by_digests(a: Tensor, b: Tensor, part: Part, frame: Frame) -> Difference | None:
    """None if they cannot tell."""
    stats_a, stats_b = a.get("stats", []), b.get("stats", [])
    if "digest" not in a or "digest" not in b:
        return None
    if part.is_whole:
        differs = (a["dtype"], a["digest"]) != (b["dtype"], b["digest"])
        return Difference(differs, part, at_least=_bound(stats_a[:2], stats_b[:2]))
    if part.guessed or frame.samples.starts != (0, 0):
        return None
    sizes = []
    for tensor, call in ((a, frame.a), (b, frame.b)):
        if (layout := call.layout(tensor["shape"], tensor.get("order", ""))) is None:
            return None
        shape, samples, positions = layout
        left_out = (samples, positions) if frame.moved else (samples,)
        sizes.append(math.prod(size for axis, size in enumerate(shape) if axis not in left_out))
    if sizes[0] != sizes[1]:
        return None
    complete = frame.samples.length == 1
    first_a, first_b = _by_position(a, frame.a, 0), _by_position(b, frame.b, frame.shift)
    if frame.moved and (first_a or first_b):
        if not (shared := first_a.keys() & first_b.keys()):
            return None
        differs = any(first_a[column] != first_b[column] for column in shared)
        return Difference(differs, part, complete and len(shared) == frame.queries.length)
    if "sample" not in {**a, **b}:
        return None
    one_a, one_b = (
        tensor.get("sample", tensor["digest"] if call.batch == 1 else None)
        for tensor, call in ((a, frame.a), (b, frame.b))
    )
    if one_a is None or one_b is None:
        return None
    bound = _bound(stats_a[3:] or stats_a[:2], stats_b[3:] or stats_b[:2])
    return Difference(one_a != one_b, part, complete, bound)
