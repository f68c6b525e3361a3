"""Assertions for a kernel's tests, with tolerances derived from its arithmetic and the problem.

They take what `drift.run` takes, and return its records for the kernel. What could not be checked
fails.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from drift import text
from drift.advice.precision import shortcuts
from drift.errors import NothingToShow
from drift.results import Entry, Json, Problem
from drift.results.invariance import AXES, sweeps_of
from drift.results.records import records_of
from drift.running import Kernel, execute

__all__ = ["assert_accurate", "assert_invariant"]

_Flaws = Callable[[Problem, Entry], Iterator[str]]


def _assert(kernel: Kernel, flags: dict[str, Any], quality: str, flaws: _Flaws) -> list[Json]:
    __tracebackhide__ = True
    try:
        run, raised = execute(kernel, {"backend": "kernel", "benchmark_dry_run": True, **flags})
    except NothingToShow as error:
        raise AssertionError(f"nothing was checked: {error}") from None
    lines = run.warnings()
    for facts in run.planned:
        problem, census = run.problems[facts["name"]], facts["backends"].get("kernel", {})
        entries = [entry for entry in problem.entries.values() if entry.backend == "kernel"]
        for omission in (*census.get("unsupported", ()), *census.get("left_out", ())):
            lines.append(f"{problem.name}: not run: {omission['reason']}")
        for entry in entries:
            found = [f"{entry.status}: {entry.message}"] if entry.status != "ok" else []
            lines += [f"{problem.name}: {words}" for words in found or flaws(problem, entry)]
    if lines:
        name = getattr(kernel, "__name__", str(kernel))
        raise AssertionError(
            "\n  ".join([f"{name} is not shown to be {quality}:", *lines])
        ) from raised
    return [record for record in records_of(run) if record["backend"] == "kernel"]


def _inaccuracies(problem: Problem, entry: Entry) -> Iterator[str]:
    if entry.overflowed:
        yield "its types overflow on these inputs, so some outputs were not checked"
    if entry.settings["arithmetic"] == "measured" and (found := shortcuts(problem, entry)):
        yield (
            f"it {text.listing(found)}, for an L2 error of {text.error(entry.error)}: "
            f"{entry.message}. If that is meant, pass it as arithmetic=..."
        )


def assert_accurate(kernel: Kernel, op: Any = None, shape: Any = None, **flags: Any) -> list[Json]:
    """Every output is within the error limit, and inputs with an exact answer get it.

    The limit is that of sums in f32 (f64 for f64), unless `arithmetic` declares less.
    """
    __tracebackhide__ = True
    flags = {"op": op, "shape": shape, "runs": 3, **flags}
    return _assert(kernel, flags, "accurate", _inaccuracies)


def assert_invariant(
    kernel: Kernel, op: Any = None, shape: Any = None, vary: Any = "batch", **flags: Any
) -> list[Json]:
    """It is right, it repeats, and its bits are the same at every value of the axes of --vary."""
    __tracebackhide__ = True
    listed = vary if isinstance(vary, str) else ",".join(vary)
    named = {item.partition(":")[0] for item in listed.split(",")}

    def flaws(problem: Problem, entry: Entry) -> Iterator[str]:
        if not entry.repeatable:
            yield f"it does not repeat: {entry.repeats_text}"
            return
        sweeps = sweeps_of(entry)
        for axis in sorted(named & set(AXES) - sweeps.keys()):
            yield f"{axis} does not apply to it, so that was not checked"
        for sweep in sweeps.values():
            if not sweep.holds:
                groups = f". Equal bits: {sweep.groups_text()}" * (len(sweep.groups) > 1)
                yield sweep.flaw() + groups

    return _assert(kernel, {"op": op, "shape": shape, "vary": listed, **flags}, "invariant", flaws)
