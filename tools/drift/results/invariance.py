"""What `drift_bench --vary` found for one entry."""

import math
from collections.abc import Collection, Sequence
from typing import Union

from drift import text
from drift.results.document import Json
from drift.results.entry import Entry

AXES = (
    *("batch", "n", "count", "bias", "decode", "padding", "neighbours", "threads", "isa"),
    *("offset", "workspace", "layout", "sm_count", "streams", "process"),
)
MOST_GROUPS = 6
MOST_RANGES = 8

Value = Union[int, str]


def in_order(values: list[Value]) -> list[Value]:
    """Numbers rise, and names stay as they came."""
    return sorted(values) if all(isinstance(value, int) for value in values) else values


def value_text(axis: str, value: Value) -> str:
    return text.size(value) if axis == "workspace" and isinstance(value, int) else str(value)


def values_text(axis: str, values: Sequence[Value]) -> str:
    """'2-16, 33'."""
    runs: list[list[Value]] = []
    for value in values:
        if runs and axis != "workspace" and isinstance(value, int) and runs[-1][-1] == value - 1:
            runs[-1][1:] = [value]
        else:
            runs.append([value])
    words = ["-".join(value_text(axis, value) for value in run) for run in runs]
    if len(words) > MOST_RANGES:
        words[MOST_RANGES - 2 : -1] = ["..."]
    return ", ".join(words)


class Sweep:
    """One axis."""

    def __init__(self, entry: Entry, axis: str) -> None:
        self.entry, self.axis = entry, axis
        self.groups: list[list[Value]] = entry.row["invariance"][axis]
        self.details: Json = entry.row["invariance_sweep"][axis]
        self.size: Json = (entry.row.get("invariance_size") or {}).get(axis) or {}
        self.holds: bool = self.details["holds"]
        self.group_of = {value: i for i, group in enumerate(self.groups) for value in group}
        self.not_run: dict[Value, str] = {
            value: item["reason"] for item in self.details["not_run"] for value in item["values"]
        }
        self.unstable: set[Value] = set(self.details["unstable"])
        self.racing: set[Value] = set(self.details["declared_to_vary"])
        # Its groups may then be chance.
        self.races = entry.distinct > 1 or bool(self.racing)
        self.workspace: int | None = self.details.get("workspace_bytes")
        self.seconds: dict[Value, float] = {
            cost["value"]: cost["seconds"] for cost in self.details["costs"] if cost.get("seconds")
        }
        self.values = in_order([*self.group_of, *self.not_run])  # All that were asked for.
        # Those that must agree: a remedy for busy streams may well change the bits.
        self.demanded = [value for value in self.values if value not in self.details["remedies"]]
        # The geometric mean of the times at the two ends.
        ends = [self.seconds.get(value, 0) for value in (*self.values[:1], *self.values[-1:])]
        self.pace = math.sqrt(math.prod(ends)) or None if ends else None

    def holds_on(self, values: Collection[Value]) -> bool:
        groups = {self.group_of.get(value) for value in values}
        steady = self.entry.distinct == 1 and (self.unstable | self.racing).isdisjoint(values)
        return steady and len(groups) == 1 and None not in groups

    def flaw(self) -> str:
        """Why it does not hold, in a few words."""
        if self.races:
            return "may vary from run to run"
        if self.details["differs_on"]:
            if not self.size.get("share_differing"):
                return f"the bits change with {self.axis}, though not on this input"
            return f"the bits change with {self.axis}, by up to {self.size['max_ulps']:,} ULP"
        return self.gaps()

    def gaps(self) -> str:
        reason = next(iter(self.not_run.values()), "unknown")
        return f"not run at {self.axis} {values_text(self.axis, list(self.not_run))} ({reason})"

    def groups_text(self) -> str:
        """'1 | 2-16, 33 | 17-32'."""
        words = [values_text(self.axis, group) for group in self.groups]
        return " | ".join([*words[:MOST_GROUPS], "..."] if len(words) > MOST_GROUPS else words)


def sweeps_of(entry: Entry) -> dict[str, Sweep]:
    return {axis: Sweep(entry, axis) for axis in entry.row.get("invariance") or ()}
