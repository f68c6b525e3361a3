"""The answer to one `drift why`, and the rule for when it may say "same"."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from drift import errors, text
from drift.tracing.findings import Finding
from drift.tracing.passes import Found
from drift.tracing.sides import Run

FORMAT = 1


def failures(runs: Mapping[str, Run]) -> list[str]:
    said = []
    for label, run in sorted(runs.items()):
        if run.status:
            how = f"exited with status {run.status}"
            how = how if run.status > 0 else f"was ended by signal {-run.status}"
            said.append(f"{label} {how}" + (f": {run.last_words}" if run.last_words else ""))
        elif not all(run.each("finished")):
            said.append(f"a process of {label} did not reach its end")
        said += [f"tracing {label} failed: {what}" for what in run.each("failure") if what][:1]
        if any(run.each("other_threads")):
            said.append(f"{label} runs models on several threads at once, and only one was traced")
    return said


def gaps(found: Found) -> list[str]:
    """What keeps equal outputs from meaning that the sides agree."""
    counts, said = found.counts, []
    if found.unpaired:
        said.append(f"only one side has {text.listing(found.unpaired, 3)}")
    for label in "AB":
        if calls := counts[f"calls_only_{label}"]:
            said.append(f"{label} makes {text.count(calls, 'more call')} of a model")
    if (left := counts["outputs_not_compared"]) and not said:
        said.append(f"{text.count(left, 'output')} had nothing to be compared with")
    if misshapen := counts["outputs_of_other_shapes"]:
        said.append(f"the sides give {text.count(misshapen, 'output')} different shapes")
    if counts["outputs_partly_compared"]:
        said.append("the traces hold digests of only the first sample, and 16 of its positions")
    return said


@dataclasses.dataclass
class Answer:
    """`same` is None where it cannot be told. `print` gives the report, and `as_json` the data."""

    sides: dict[str, str]
    outputs: dict[str, Any]
    first: Finding | None
    causes: list[Finding]
    operations: dict[str, int]
    parted: dict[str, Finding]
    depth: list[dict[str, Any]]
    doubts: list[str]  # Each one rules out "same".
    from_values: bool  # Whether one side could continue from the other's outputs.
    tracing_changed: list[str] = dataclasses.field(default_factory=list)
    not_repeatable: list[str] = dataclasses.field(default_factory=list)
    fixes: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    fix_note: str = ""
    same: bool | None = dataclasses.field(init=False, default=None)

    @staticmethod
    def of(
        sides: dict[str, str], plain: Found, traced: Found, doubts: list[str], from_values: bool
    ) -> Answer:
        counts = traced.counts
        outputs = {
            "compared": plain.counts["outputs_compared"],
            "differing": plain.counts["outputs_differing"],
            "shared": plain.shared,
            "largest": plain.worst_output,
        }
        keys = "compared differing inherited partly_compared not_compared only_A only_B"
        operations = {key: counts[key] for key in keys.split()}
        doubts = list(dict.fromkeys([*doubts, *gaps(plain)]))
        left_out = counts["not_compared"] + counts["only_A"] + counts["only_B"]
        if not outputs["compared"] and (left_out or not counts["compared"]):
            doubts.append("no output was compared, and not every operation")
        elif counts["loose_ends"] and not doubts:
            doubts.append("the sides run different operations after their last output")
        found = (traced.first, traced.causes, operations, traced.parted)
        return Answer(sides, outputs, *found, plain.depth, doubts, from_values)

    def conclude(self) -> None:
        seen_without_tracing = bool(self.outputs["differing"])
        if seen_without_tracing or (self.first and not self.tracing_changed):
            self.same = False
        else:
            self.same = None if self.doubts or self.tracing_changed or self.not_repeatable else True

    @property
    def status(self) -> int:
        return {True: errors.FINE, False: errors.FAILED, None: errors.CANNOT_TELL}[self.same]

    def as_json(self) -> dict[str, Any]:
        return {"drift_why": FORMAT, "same": self.same, **dataclasses.asdict(self)}

    def html(self) -> str:
        from drift.tracing.page import page

        return page(self)

    def __repr__(self) -> str:
        from drift.tracing.as_text import as_text

        return as_text(self)
