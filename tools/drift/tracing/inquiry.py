"""The runs that answer `drift why`, in their order."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from drift.errors import NothingToShow
from drift.tracing import fixes, trace_file, verdicts
from drift.tracing.answer import Answer, failures
from drift.tracing.job import Options
from drift.tracing.passes import Found, Pass, Passes, begin_trace, compare_files
from drift.tracing.sides import Run, Sides


def _require_work(label: str, title: str, run: Run, traced: bool) -> None:
    if not run.processes or (traced and not run.total("operations")):
        why = "" if run.processes else ", as no Python process of it imported torch"
        ending = "".join(f"; {failure}" for failure in failures({label: run}))
        raise NothingToShow(f"{label} ({title}) ran no PyTorch operation{why}{ending}")


def _outputs(run: Run) -> list[str]:
    return sorted(filter(None, run.each("outputs")))


def _plain(passes: Passes, options: Options) -> Pass:
    """Both sides as they run alone. What it shows of them settles how they are paired."""

    def run() -> Pass:
        level = "modules" if options.depth else "outputs"
        return passes.both(level, "running both sides", rehearse=options.fix)

    plain = run()
    for label, one in plain.runs.items():
        _require_work(label, passes.sides.titles[label], one, traced=False)
    a, b = ({f for each in plain.runs[x].each("compiled") for f in each} for x in "AB")
    if a != b:
        passes.regions = {"A": sorted(b - a), "B": sorted(a - b)}
        plain = run()
    calls = {label: one.total("calls") for label, one in plain.runs.items()}
    # A prefill leads its decoding steps, and a region is judged by a follower with no cache.
    totals = {label: one.total for label, one in plain.runs.items()}
    passes.labels = sorted(
        calls, key=lambda x: (calls[x], totals[x]("compiles"), -totals[x]("cached"))
    )
    if calls["A"] != calls["B"]:
        passes.revisit = True
        plain = run()
    passes.even = len({tuple(one.each("shapes")) for one in plain.runs.values()}) == 1
    passes.alike = passes.even and calls["A"] > 0
    return plain


def _check_tracing(
    passes: Passes, answer: Answer, label: str, plain: Run, traced: Run | None
) -> None:
    """Whether a side's outputs under the tracer are those that it has alone."""
    if not _outputs(plain) or plain.status:
        return
    traced = traced or passes.alone(
        label, "operations", f"checking that tracing leaves {label} as it is"
    )
    if _outputs(traced) != _outputs(plain):
        again = passes.alone(label, "outputs", f"checking that {label} repeats")
        repeats = _outputs(again) == _outputs(plain)
        (answer.tracing_changed if repeats else answer.not_repeatable).append(label)


def of_two_programs(sides: Sides, folder: Path, options: Options, twice: bool = False) -> Answer:
    passes = Passes(sides, folder, options.save)
    plain = _plain(passes, options)
    leader, follower = passes.labels
    runs = plain.runs.values()
    lone = all(len(run.processes) == 1 and not run.total("distributed") for run in runs)
    lone &= all(run.each("process") in ([], [trace_file.MAIN]) for run in runs)
    traced = passes.both(
        "operations",
        "comparing operations",
        piped=sides.are_processes and lone and not (passes.revisit or options.serial),
    )
    for label, run in traced.runs.items():
        _require_work(label, sides.titles[label], run, traced=True)
    doubts = failures(plain.runs) or [f"when traced, {x}" for x in failures(traced.runs)]
    if plain.runs["A"].returned != plain.runs["B"].returned and not plain.found.shared:
        doubts.append("the functions return different values outside PyTorch")
    answer = Answer.of(sides.titles, plain.found, traced.found, doubts, from_values=True)
    with ThreadPoolExecutor(1) as pool:
        judging = pool.submit(verdicts.complete, answer, plain.runs, folder, options)
        if twice and _outputs(plain.runs["A"]) != _outputs(plain.runs["B"]):
            answer.not_repeatable = ["A", "B"]
        else:
            _check_tracing(passes, answer, leader, plain.runs[leader], traced.runs[leader])
            untouched = None if traced.found.counts["adopted"] else traced.runs[follower]
            _check_tracing(passes, answer, follower, plain.runs[follower], untouched)
        judging.result()
    answer.conclude()
    if options.fix:
        fixes.try_all(passes, answer, plain)
    return answer


def _unfinished(label: str, contents: trace_file.Contents) -> list[str]:
    if contents.status is None:
        return [f"{label}'s trace ends before its program did"]
    return [f"{label} ended with status {contents.status}"] if contents.status else []


def with_traces(
    traces: dict[str, str], sides: Sides, titles: dict[str, str], folder: Path, options: Options
) -> Answer:
    """One side at least is saved. A live one is in `sides`."""
    contents = {label: trace_file.survey(path) for label, path in traces.items()}
    doubts = [doubt for label, each in contents.items() for doubt in _unfinished(label, each)]
    for label, each in contents.items():
        if not each.operations:
            raise NothingToShow(f"{label} ({traces[label]}) ran no PyTorch operation")
    if len(traces) == 2:
        found = compare_files(traces, contents)
        answer = Answer.of(titles, found, found, doubts, from_values=False)
        verdicts.complete(answer, {}, folder, options)
        answer.conclude()
        return answer
    (saved,), (live,) = traces, sides.titles
    passes = Passes(sides, folder, options.save)
    passes.labels = [saved, live]
    begin_trace(path := str(folder / "trace"))
    traced = passes.alone(live, "operations", f"tracing {live}", write=path)
    _require_work(live, titles[live], traced, traced=True)
    contents[live] = trace_file.survey(path)
    found = operations = compare_files({**traces, live: path}, contents)
    from_values = contents[saved].has_values and contents[saved].calls <= contents[live].calls
    runs = {live: traced}
    if from_values:
        passes.even = not found.shared
        passes.revisit = contents[saved].calls != contents[live].calls
        follow, leaders = os.path.abspath(traces[saved]), list(contents[saved].processes)
        plain = passes.alone(live, "outputs", f"running {live}", follow=follow)
        runs[live] = passes.alone(live, "operations", "comparing operations", follow=follow)
        depth = found.depth
        found, operations = Found.by(plain, leaders), Found.by(runs[live], leaders)
        found.depth = depth
    else:
        plain = passes.alone(live, "outputs", f"running {live}")
    answer = Answer.of(titles, found, operations, doubts + failures(runs), from_values)
    _check_tracing(passes, answer, live, plain, traced)
    verdicts.complete(answer, runs, folder, options)
    answer.conclude()
    return answer
