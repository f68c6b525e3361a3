"""Runs drift_bench from Python."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Union

from drift import errors
from drift.frameworks.local import LocalKernel
from drift.program import find_program
from drift.results import Json, Run, read_run
from drift.results.records import records_of

Kernel = Union[Callable[..., Any], str, "os.PathLike[str]"]

_REPEATED = ("kernel", "problems", "observed", "tensor")  # Their values may hold commas.


class Finished(NamedTuple):
    run: Run
    raised: BaseException | None  # By the function.


def _words(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    items = list(value) if isinstance(value, (list, tuple, range)) else [value]
    if name == "shape":  # (64, 64, 256) is one shape.
        items = [items] if all(hasattr(item, "__index__") for item in items) else items
        items = [each if isinstance(each, str) else "x".join(map(str, each)) for each in items]
    texts = [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
    for each in texts if name in _REPEATED else [",".join(texts)]:
        yield f"--{name}={each}"


def execute(kernel: Kernel | list[Kernel] | None, flags: dict[str, Any]) -> Finished:
    """Raises UsageError unless there is a result."""
    declared = {key: flags.pop(key, None) for key in ("arrays", "arithmetic")}
    program = find_program(flags.pop("program", None))
    kernels = list(kernel) if isinstance(kernel, (list, tuple)) else [kernel] if kernel else []
    functions = [each for each in kernels if callable(each)]
    if len(functions) > 1:
        raise errors.UsageError("a run takes one function; others can be 'FILE.py:FUNCTION'")
    if any(declared.values()) and not functions:
        raise errors.UsageError("arrays and arithmetic describe a function, and there is none")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="drift-")))
        local = None
        if functions:
            local = LocalKernel(functions[0], folder, {"op": flags.get("op"), **declared})
            stack.callback(local.close)
        flags["kernel"] = [local.path if local and callable(k) else k for k in kernels]
        flags = {"python": sys.executable, "benchmark_out": folder / "result.json"} | {
            name: value for name, value in flags.items() if value is not None
        }
        words = [word for name, value in flags.items() for word in _words(name, value)]
        said = stack.enter_context(open(folder / "stderr", "w+", errors="replace"))
        result = Path(str(flags["benchmark_out"]))
        before = result.stat().st_mtime_ns if result.exists() else None
        process = subprocess.Popen([program, *words], stdout=subprocess.DEVNULL, stderr=said)
        try:
            if local:
                local.serve_while(lambda: process.poll() is None)
            process.wait()
        finally:
            process.terminate()
            process.wait()
        said.seek(0)
        cause = said.read().strip().rpartition("drift_bench: ")[2]
        is_stale = not result.exists() or result.stat().st_mtime_ns == before
        if process.returncode == errors.BAD_INPUT:
            raise errors.UsageError(cause)
        if (is_stale and process.returncode) or " ran on no problem: " in cause:
            raise errors.NothingToShow(cause)
        finished = read_run(result)
        finished.path = "drift.run" if result.parent == folder else finished.path
        return Finished(finished, local.raised if local else None)


def run(
    op: Any = None, shape: Any = None, kernel: Kernel | list[Kernel] | None = None, **flags: Any
) -> list[Json]:
    """Runs drift_bench, and returns a record for each row, as `load` does.

    Each keyword is a flag: `dtype=["f16", "bf16"]`, `vary="batch"`, `backend="kernel"`. A kernel is
    what --kernel takes, or a function, which then runs in this process. `arrays` and `arithmetic`
    stand in for the function's attributes. A wrong or failed row is returned like any other. A bad
    flag, or a kernel that takes none of the problems, raises UsageError.
    """
    finished = execute(kernel, {"op": op, "shape": shape, **flags}).run
    for warning in finished.warnings():
        warnings.warn(warning, stacklevel=2)
    return list(records_of(finished))
