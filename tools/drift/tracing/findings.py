"""What a comparison has found so far, in memory that does not grow with the run."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

from drift.tracing.alignment import is_within
from drift.tracing.difference import Difference
from drift.tracing.sharing import Frame
from drift.tracing.trace_file import COMPILED, ROOT, Record, Tensor

Finding = dict[str, Any]
_T = TypeVar("_T")
_MOVES = re.compile(r"clone|copy|cat|arange|full|zeros|ones|scalar_tensor|repeat")
_MOST_GROUPS = 200  # After these, shapes are no longer told apart.
_MOST_NAMES = 500
_MOST_POINTS = 2000


def rank(finding: Finding) -> tuple[bool, float, float]:
    """Larger for a larger difference."""
    size = finding["max_abs_diff"] or finding["max_abs_diff_at_least"] or 0
    return finding["non_finite"], finding["l2_rel_diff"] or 0, size


def _typed(tensors: Sequence[Tensor]) -> list[str]:
    return [f"{t['dtype']}[{','.join(map(str, t['shape']))}]" for t in tensors]


class Findings:
    def __init__(self, labels: tuple[str, str]) -> None:
        self.labels = labels
        self.counts: Counter[str] = Counter()
        self.extra_calls = [0, 0]
        self.model, self.call = "", 0
        self.shared = ""
        self.causes: dict[str, Finding] = {}
        self.first: Finding | None = None
        self.worst_output: Finding | None = None
        self.parted: dict[str, Finding] = {}  # Each side's first operation without a partner.
        self.unpaired: dict[tuple[str, str, str], Finding] = {}  # In this call.
        # Outside models: each side's latest unpaired operation, unless an output followed it.
        self.last_alone, self.last_output = [-1, -1], [-1, -1]
        self.paired_outside: set[str] = set()
        self.depth: list[dict[str, Any]] = []
        self.depth_call: int | None = None  # The first call in which a module's output differs.

    def by_side(self, a: _T, b: _T) -> dict[str, _T]:
        return dict(sorted(zip(self.labels, (a, b)), key=lambda item: item[0]))

    def locate(self, record: Record) -> Finding:
        return {key: record.get(key, "") for key in ("op", "module", "phase", "source", "site")}

    def describe(
        self, a: Record, b: Record, pairs: Sequence[tuple[Tensor, Tensor, Difference]]
    ) -> Finding:
        x, y, found = max(pairs, key=lambda pair: pair[2].relative or 0)
        (op, _, shape_x), (other, _, shape_y) = (
            t.get("problem", "").partition(" ") for t in (x, y)
        )
        problem = {"op": op, "dtype": y["dtype"], "shapes": self.by_side(shape_x, shape_y)}
        return {
            "kind": "operation",
            "problem": problem if op and op == other and b["kind"] == "op" else None,
            **self.locate(b),
            "model": self.model,
            "call": self.call,
            "index": b["n"],
            "inputs": self.by_side(*(_typed(r.get("inputs", ())) for r in (a, b))),
            "output": y.get("arg", ""),
            "shapes": self.by_side(x["shape"], y["shape"]),
            "dtypes": self.by_side(x["dtype"], y["dtype"]),
            "devices": self.by_side(a.get("device", "cpu"), b.get("device", "cpu")),
            **found.size,
            "verdict": "unclear",
        }

    def begin_call(self, record: Record, is_paired: bool, frame: Frame | None) -> None:
        self.model, self.call = record["module"], self.call + 1
        self.extra_calls[1] += not is_paired
        if frame and not frame.is_identity:
            self.shared = frame.in_words()
        self.unpaired.clear()
        if self.depth_call is None:
            self.depth = []

    def forget_preparation(self) -> None:
        """The sides prepared different batches on purpose. What matters shows as an input."""
        self.causes = {key: c for key, c in self.causes.items() if c["kind"] == "operation"}
        self.first = next((dict(cause) for cause in self.causes.values()), None)
        self.counts = Counter({key: n for key, n in self.counts.items() if "output" not in key})
        self.counts["inherited"], self.worst_output = 0, None

    def unpaired_in(self, module: str) -> Finding:
        """Each side's own operations in it, and the place of the first that computes anything."""
        found = [place for key, place in self.unpaired.items() if is_within(key[1], module)]
        found.sort(key=lambda place: (place["op"] != COMPILED, bool(_MOVES.search(place["op"]))))
        ops = ([*dict.fromkeys(p["op"] for p in found if p["side"] == x)] for x in self.labels)
        first = {key: found[0][key] for key in ("op", "source", "site")} if found else {}
        return {**first, "only": self.by_side(*ops)}

    def alone(self, side: int, record: Record) -> None:
        label = self.labels[side]
        if record["kind"] == "op":
            self.counts[f"only_{label}"] += 1
            repeats = self.shared and record["op"] in self.paired_outside  # For further samples.
            if not (record.get("module") or record.get("phase") or repeats):
                self.last_alone[side] = max(self.last_alone[side], record["n"])
            key = (label, record.get("module", ""), record["op"])
            self.unpaired.setdefault(key, {**self.locate(record), "side": label})
            self.parted.setdefault(
                label, {**self.locate(record), "model": self.model, "index": record["n"]}
            )
        elif "final" in record:
            self.counts["outputs_not_compared"] += 1

    def note_shapes(self, known: list[tuple[Tensor, Tensor, Difference]], same_input: bool) -> None:
        """Of outputs, where no batch or padding is known to differ."""
        for x, y, found in known:
            if [n for n in x["shape"] if n != 1] != [n for n in y["shape"] if n != 1]:
                if same_input or found.part.is_whole:
                    self.counts["outputs_of_other_shapes"] += 1
                else:
                    self.shared = self.shared or "leading elements"

    def note(
        self, a: Record, b: Record, known: list[tuple[Tensor, Tensor, Difference]], unknown: int
    ) -> None:
        pairs = [pair for pair in known if pair[2].differs]
        if b["kind"] == "op" and not b.get("module"):
            self.paired_outside.add(b["op"])
        if "final" in b:
            self.last_output = [a["n"], b["n"]]
            self.counts["outputs_compared"] += len(known)
            self.counts["outputs_differing"] += len(pairs)
            self.counts["outputs_not_compared"] += unknown
            self.counts["outputs_partly_compared"] += sum(not d.complete for *_, d in known)
            if pairs:
                finding = self.describe(a, b, pairs)
                if self.worst_output is None or rank(finding) > rank(self.worst_output):
                    self.worst_output = finding
        elif not all(found.complete for *_, found in known):
            self.counts["partly_compared"] += b["kind"] == "op"
        if b["kind"] == "module" and known and self.depth_call in (None, self.call):
            if pairs:
                self.depth_call = self.call
            if len(self.depth) < _MOST_POINTS:
                found = max((d for *_, d in known), key=lambda d: (d.differs, d.relative or 0))
                name = self.model if b.get("module") == ROOT else b.get("module", "")
                self.depth.append({"module": name, "differs": found.differs, **found.size})

    def cause(self, finding: Finding) -> None:
        """A group is described by its first member, and sized by its largest."""
        self.first = self.first or dict(finding)
        key = [finding["kind"], finding["verdict"]]
        if finding["kind"] != "weight":
            key += [finding["op"], finding["phase"]]
            if finding["kind"] == "operation" and len(self.causes) < _MOST_GROUPS:
                key.append(finding["inputs"])
        group = self.causes.setdefault(repr(key), {**finding, "count": 0, "names": []})
        group["count"] += 1
        name = finding["input"] if finding["kind"] == "weight" else finding["module"]
        if name not in group["names"] and len(group["names"]) < _MOST_NAMES:
            group["names"].append(name)
        for key_of_size in ("max_abs_diff", "max_abs_diff_at_least", "l2_rel_diff", "non_finite"):
            sizes = [f[key_of_size] for f in (group, finding) if f[key_of_size] is not None]
            group[key_of_size] = max(sizes, default=None)
        for label, error in finding.get("errors", {}).items():
            errors = group["errors"] = dict(group.get("errors", {}))
            if error is not None:
                errors[label] = max(error, errors.get(label) or 0)

    def as_json(self) -> dict[str, Any]:
        extra = {f"calls_only_{label}": n for label, n in zip(self.labels, self.extra_calls)}
        extra["loose_ends"] = sum(x > y for x, y in zip(self.last_alone, self.last_output))
        return {
            "counts": {**self.counts, **extra},
            "shared": self.shared,
            "first": self.first,
            "causes": list(self.causes.values()),
            "worst_output": self.worst_output,
            "parted": self.parted,
            "depth": self.depth,
        }
