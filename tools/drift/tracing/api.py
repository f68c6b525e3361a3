"""`drift.why`."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Union

from drift.errors import UsageError, trying
from drift.program import find_program
from drift.tracing import inquiry, trace_file
from drift.tracing.answer import Answer
from drift.tracing.job import Options
from drift.tracing.sides import Commands

Side = Union[Callable[[], Any], str, "os.PathLike[str]"]


def _is_saved(side: str) -> bool:
    if os.path.isfile(side):
        if trace_file.is_trace(side):
            return True
        if not os.access(side, os.X_OK):
            raise UsageError(f"{side} is neither a trace from `drift trace` nor a program")
    elif not side.strip():
        raise UsageError("a side is empty; give a trace or a quoted command")
    elif os.path.isdir(side) or (len(side.split()) == 1 and "." in os.path.basename(side)):
        raise UsageError(f"there is no file {side}; give a trace or a quoted command")
    return False


def why(
    a: Side,
    b: Side | None = None,
    *,
    fix: bool = False,
    depth: bool = True,
    explain: bool = True,
    save: str | os.PathLike[str] | None = None,
    serial: bool = False,
    program: str | None = None,
) -> Answer:
    """Finds where and why two PyTorch computations differ. docs/why.md has the details.

    Both sides are functions without arguments, or each is a shell command or a trace's path.
    One side alone is compared with itself. A side is run several times.
    """
    sides = {"A": a, "B": a if b is None else b}
    options = Options(fix, depth, explain, os.path.abspath(save) if save else "", serial)
    with contextlib.nullcontext() if program else contextlib.suppress(UsageError):
        options.program = find_program(program)  # Without it, the verdicts are from fp64 alone.
    if save:
        with trying(f"make the folder {save}"):
            os.makedirs(save, exist_ok=True)
    functions = {label: side for label, side in sides.items() if callable(side)}
    titles = {x: os.fspath(s) for x, s in sides.items() if isinstance(s, (str, os.PathLike))}
    with tempfile.TemporaryDirectory(prefix="drift-why-") as place:
        folder = Path(place)
        if len(functions) == 2:
            from drift.tracing.callables import Callables

            return inquiry.of_two_programs(Callables(functions), folder, options, b is None)
        if len(titles) != 2:
            raise UsageError("give two functions, as in lambda: model(x), or commands and traces")
        traces = {label: title for label, title in titles.items() if _is_saved(title)}
        commands = Commands({x: title for x, title in titles.items() if x not in traces}, serial)
        if not traces:
            return inquiry.of_two_programs(commands, folder, options, titles["A"] == titles["B"])
        if b is None:
            raise UsageError(f"{a} is a trace, so it needs a second side")
        if fix:
            raise UsageError("--fix runs both sides again, so both must be commands")
        return inquiry.with_traces(traces, commands, titles, folder, options)
