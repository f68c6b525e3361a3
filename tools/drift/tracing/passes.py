"""One run of both sides, with one following the other, and the sum of what was found."""

from __future__ import annotations

import dataclasses
import itertools
import os
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from drift.errors import trying
from drift.tracing import trace_file
from drift.tracing.alignment import is_collective
from drift.tracing.comparison import Comparison
from drift.tracing.findings import Finding, rank
from drift.tracing.job import Job
from drift.tracing.sides import DONE, Change, Run, Sides

_OUTPUT_BYTES = 1 << 30  # Of results whose values are kept to size a difference.


class Found:
    """The findings of every pair of processes."""

    def __init__(self, parts: dict[str, dict[str, Any]], unpaired: list[str]) -> None:
        self.unpaired = unpaired  # Processes of the leader's.
        self.counts: Counter[str] = sum((Counter(p["counts"]) for p in parts.values()), Counter())
        self.causes: list[Finding] = []
        self.parted: dict[str, Finding] = {}
        firsts = []
        for process, part in parts.items():
            # A collective also reads the other ranks' inputs, which may have differed.
            tainted = any(p["counts"].get("inherited") for p in parts.values() if p is not part)
            for cause in part["causes"]:
                if tainted and is_collective(cause):
                    self.counts["inherited"] += cause["count"]
                else:
                    self.causes.append({**cause, "process": process})
            if part["first"] and not (tainted and is_collective(part["first"])):
                firsts.append({**part["first"], "process": process})
            self.parted = {**part["parted"], **self.parted}
        self.first = min(firsts, key=lambda first: first["index"]) if firsts else None
        self.first = self.first or next(iter(self.causes), None)
        worst: list[Finding] = [p["worst_output"] for p in parts.values() if p["worst_output"]]
        self.worst_output = max(worst, key=rank) if worst else None
        self.shared = max((part["shared"] for part in parts.values()), key=len, default="")
        depths: list[list[dict[str, Any]]] = [[], *(part["depth"] for part in parts.values())]
        self.depth = max(depths, key=lambda d: (any(p["differs"] for p in d), len(d)))

    @staticmethod
    def by(follower: Run, leaders: list[str]) -> Found:
        parts = dict(zip(follower.each("process"), follower.each("findings")))
        followed = {trace_file.counterpart(name, leaders) for name in parts}
        unpaired = [name for name in leaders if name not in followed]
        return Found({name: part for name, part in parts.items() if part}, unpaired)


def compare_files(paths: dict[str, str], contents: dict[str, trace_file.Contents]) -> Found:
    """By their digests. The side with fewer calls leads, as a prefill does its decoding steps."""
    first, second = sorted(paths, key=lambda label: contents[label].calls)
    leaders = list(contents[first].processes)
    revisit = contents[first].calls != contents[second].calls
    parts, followed = {}, set()
    for name in sorted(contents[second].processes):
        followed.add(partner := trace_file.counterpart(name, leaders))
        with open(paths[first], "rb") as a, open(paths[second], "rb") as b:
            comparison = Comparison(trace_file.read(a, partner), (first, second), revisit=revisit)
            for record in trace_file.read(b, name):
                comparison.feed(record)
            comparison.finish()
        parts[name] = comparison.findings.as_json()
    return Found(parts, [name for name in leaders if name not in followed])


def begin_trace(path: str | Path) -> None:
    with trying(f"write {path}"), open(path, "wb") as file:
        trace_file.append(file.fileno(), {"drift_trace": trace_file.VERSION})


@dataclasses.dataclass
class Pass:
    runs: dict[str, Run]
    found: Found


class Passes:
    def __init__(self, sides: Sides, folder: Path, save: str = "") -> None:
        self.sides, self.folder, self.save = sides, folder, save
        self.labels = ["A", "B"]  # The leader comes first.
        self.revisit = self.even = False  # As Comparison takes them.
        self.alike = False  # All shapes agree, so digests tell whether inputs are equal.
        self.regions: dict[str, list[str]] = {"A": [], "B": []}
        self.numbers = itertools.count()

    def _job(self, label: str, level: str, **more: Any) -> Job:
        folder = self.folder / str(next(self.numbers))
        folder.mkdir()
        more.update(labels=self.labels, revisit=self.revisit, even=self.even, save=self.save)
        return Job(str(folder), level, regions=self.regions[label], **more)

    def alone(self, label: str, level: str, doing: str, **more: Any) -> Run:
        return self.sides.run({label: self._job(label, level, **more)}, Change(), doing)[label]

    def both(
        self,
        level: str,
        doing: str,
        change: Change | None = None,
        piped: bool = False,
        rehearse: bool = False,
    ) -> Pass:
        """Through a pipe they run in step. Otherwise the follower waits for the leader's end."""
        lead, follow = (self._job(x, level, piped=piped, rehearse=rehearse) for x in self.labels)
        lead.write = follow.follow = trace = os.path.join(lead.folder, "trace")
        lead.input_values = level == "operations" and not self.alike
        if piped:
            os.mkfifo(trace)
            lead.value_bytes = 1 << 62
        else:
            begin_trace(trace)
            room = shutil.disk_usage(self.folder).free // 4
            lead.value_bytes = room if level == "operations" else min(room, _OUTPUT_BYTES)
            follow.announce = os.path.join(follow.folder, "ready")
            follow.wait_for = [os.path.join(lead.folder, DONE)]
            lead.wait_for = [follow.announce, os.path.join(follow.folder, DONE)]
        runs = self.sides.run(dict(zip(self.labels, (lead, follow))), change or Change(), doing)
        os.unlink(trace)
        return Pass(runs, Found.by(runs[self.labels[1]], runs[self.labels[0]].each("process")))
