"""Asks drift_bench about each cause: its verdict, its order of summation, and how to repeat it."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from drift.grouping import grouped
from drift.tracing.answer import Answer
from drift.tracing.findings import Finding
from drift.tracing.job import Options
from drift.tracing.sides import Run

_VERDICTS = {"rounding": "rounding", "reduced_precision": "rounding", "bug": "wrong"}
_DEFAULTS = ("--op=gemm", "--dtype=f32")
_NO_RECIPE = {"status": "unexplained", "summary": "drift_bench found none", "reason": None}
_BRIEFLY = ("--quick", "--runs=1")
_EXPLAIN_SECONDS = 6
_PATIENCE_SECONDS = 60


def _rows(
    program: Path, flags: Sequence[str], folder: Path, env: Mapping[str, str] | None = None
) -> list[dict[str, Any]]:
    """None at all if drift_bench does not take the problem."""
    with tempfile.TemporaryDirectory(dir=folder) as place:
        result = Path(place, "result.json")
        command = [str(program), *flags, *_BRIEFLY, f"--benchmark_out={result}"]
        variables = {**os.environ, **(env or {})}
        try:
            subprocess.run(command, env=variables, capture_output=True, timeout=_PATIENCE_SECONDS)
            return list(json.loads(result.read_text())["benchmarks"])
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return []


def _observed(case: dict[str, Any], label: str) -> list[str]:
    return [*case["flags"], f"--observed={case['file']}:{label}"]


def _observe(cause: Finding, program: Path, folder: Path) -> None:
    """Replaces the traced program's own judgement, whose fp64 kernel may share a fault."""
    found = {}
    for label in "AB":
        flags = [*_observed(cause["case"], label), "--backend=reference", "--threads=1"]
        rows = [row for row in _rows(program, flags, folder) if row.get("observed")]
        if not rows:
            return
        found[label] = rows[0]
    sides = {x: _VERDICTS.get(row["observed"]["verdict"], "unclear") for x, row in found.items()}
    worst = max(sides.values(), key=["rounding", "unclear", "wrong"].index)
    unusual = [x for x, row in found.items() if row["observed"]["verdict"] != "rounding"]
    reason = "; ".join(f"{x}: {found[x]['observed']['explanation']}" for x in unusual)
    cause.update(verdict=worst, judged_by="drift_bench", reason=reason)
    cause["errors"] = {label: row["l2_rel_err"] for label, row in found.items()}
    cause["wrong"] = [label for label, verdict in sides.items() if verdict == "wrong"]


def _setup(run: Run | None) -> dict[str, Any]:
    return next((p for p in run.processes if p["process"]), {}) if run else {}


def _place(cause: Finding, label: str, setup: dict[str, Any]) -> list[str]:
    if cause["devices"][label] != "cpu":
        return []
    return ["--device=cpu", *([f"--threads={setup['threads']}"] if setup else [])]


def _problem(case: dict[str, Any], labels: str) -> list[str]:
    shapes = ",".join(dict.fromkeys(case["shapes"][label] for label in labels))
    flags = ["--backend=torch", f"--op={case['op']}", f"--dtype={case['dtype']}"]
    return [flag for flag in flags if flag not in _DEFAULTS] + [f"--shape={shapes}"]


def _reproduction(cause: Finding, setups: dict[str, dict[str, Any]], saved: bool) -> str:
    if saved and cause.get("case"):
        label = (cause.get("wrong") or ["B"])[0]
        return shlex.join(["drift_bench", "--backend=torch", *_observed(cause["case"], label)])
    case = cause["problem"]
    sizes = [shape.replace("_", "x").split("x") for shape in case["shapes"].values()]
    threads = sorted({setup["threads"] for setup in setups.values() if setup})
    flags = _problem(case, "AB")
    firsts = [size[0].lstrip("nb") for size in sizes]
    if firsts[0] != firsts[1] and sizes[0][1:] == sizes[1][1:]:
        flags = [*_problem(case, "A"), f"--vary=batch:{','.join(firsts)}"]
    if threads and "cpu" in cause["devices"].values():
        flags.append(f"--threads={','.join(map(str, threads))}")
    a, b = (setups[label].get("env", {}) for label in "AB")
    if sizes[0] == sizes[1]:
        for name in sorted({*a, *b}):
            if a.get(name) != b.get(name) and "NUM_THREADS" not in name:
                flags.append(f"--vary=env:{name}={a.get(name, '')}|{b.get(name, '')}")
    return shlex.join(["drift_bench", *flags])


def _explain(
    cause: Finding, setups: dict[str, dict[str, Any]], program: Path, folder: Path
) -> None:
    """In each live side's own interpreter and environment, with one run if those are the same."""
    places = (
        ((json.dumps([setup["python"], setup["env"]]), *_place(cause, label, setup)), label)
        for label, setup in setups.items()
        if setup
    )
    cause["orders"] = {}
    for (_, *place), labels in grouped(places).items():
        setup, case = setups[labels[0]], cause["problem"]
        flags = [*_problem(case, "".join(labels)), *place, f"--python={setup['python']}"]
        flags += ["--explain", f"--explain_seconds={_EXPLAIN_SECONDS}"]
        rows = _rows(program, [*flags, "--benchmark_filter=torch/default"], folder, setup["env"])
        for label in labels:
            sizes = case["shapes"][label].partition("_")[0]
            ours = (row for row in rows if re.search(f"/{sizes}[_/]", row["name"]))
            recipe = next((row["recipe"] for row in ours if row.get("recipe")), _NO_RECIPE)
            cause["orders"][label] = {key: recipe[key] for key in _NO_RECIPE}


def complete(answer: Answer, runs: Mapping[str, Run], folder: Path, options: Options) -> None:
    program = options.program
    setups = {label: _setup(runs.get(label)) for label in "AB"}
    stated = [cause for cause in answer.causes if cause["problem"] and cause["kind"] == "operation"]
    for cause in stated:
        if program and cause.get("case"):
            _observe(cause, program, folder)
        cause["reproduce"] = _reproduction(cause, setups, bool(options.save))
    products = (c for c in stated if c["problem"]["op"] == "gemm" and c["verdict"] != "wrong")
    if program and options.explain and (product := next(products, None)):
        _explain(product, setups, program, folder)
    for cause in answer.causes:
        cause.pop("case", None)
    if answer.first:
        answer.first.pop("case", None)
        key = ("index", "process")
        group = next((c for c in answer.causes if all(c[k] == answer.first[k] for k in key)), {})
        answer.first.update({k: group[k] for k in ("verdict", "reason", "wrong") if k in group})
