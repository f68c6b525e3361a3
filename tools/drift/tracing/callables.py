"""Runs two Python functions as the sides, one after the other in this process."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from drift.frameworks.torch_backend import switches
from drift.portable_torch.settings import portable
from drift.tracing import timing
from drift.tracing.hooks import Hooks, original
from drift.tracing.job import Job
from drift.tracing.sides import Change, Progress, Run
from drift.tracing.tracer import Tracer


@contextlib.contextmanager
def _applied(change: Change) -> Iterator[None]:
    """Afterwards, settings are as before, so that one side's do not reach the other."""
    with contextlib.ExitStack() as undo:
        fast_path, threads = torch.backends.mha.get_fastpath_enabled(), torch.get_num_threads()
        undo.callback(torch.backends.mha.set_fastpath_enabled, fast_path)
        undo.callback(lambda: threads == torch.get_num_threads() or torch.set_num_threads(threads))
        for function, arguments in reversed(switches()):
            undo.callback(function, *arguments)
        if any("seed" in line for line in change.code):
            undo.enter_context(torch.random.fork_rng())
            undo.callback(random.setstate, random.getstate())
            if numpy := sys.modules.get("numpy"):
                undo.callback(numpy.random.set_state, numpy.random.get_state())
        if any("set_stance" in line for line in change.code):
            undo.callback(torch.compiler.set_stance, "default")
        if change.portable:
            undo.enter_context(portable())
        exec("\n".join(change.code), {"torch": torch})
        yield


@contextlib.contextmanager
def _watching(function: Any, hooks: Hooks) -> Iterator[Any]:
    """The function, with the compiled functions that it names made known to the hooks."""
    with contextlib.ExitStack() as undo:
        for cell in getattr(function, "__closure__", None) or ():
            with contextlib.suppress(ValueError):  # The cell is empty.
                if (made := hooks.watched(cell.cell_contents)) is not cell.cell_contents:
                    undo.callback(setattr, cell, "cell_contents", cell.cell_contents)
                    cell.cell_contents = made
        names = getattr(function, "__globals__", {})
        for name in function.__code__.co_names if names else ():
            if name in names and (made := hooks.watched(names[name])) is not names[name]:
                undo.callback(names.__setitem__, name, names[name])
                names[name] = made
        yield hooks.watched(function) if original(function) else function


def _digest_of_rest(result: Any) -> str:
    """Of text, numbers and arrays. Other objects may hold addresses."""
    digest = hashlib.sha256()
    for leaf in tree_leaves(result):
        if hasattr(leaf, "__array_interface__") and getattr(leaf, "dtype", None) != "O":
            digest.update(leaf.tobytes())
        elif isinstance(leaf, (str, bytes, int, float)):
            digest.update(f"{leaf!r},".encode())
    return digest.hexdigest()


class Callables:
    are_processes = False

    def __init__(self, functions: dict[str, Callable[[], Any]]) -> None:
        self.functions = functions
        self.titles = {
            x: getattr(f, "__qualname__", type(f).__name__) for x, f in functions.items()
        }

    def _run(self, function: Callable[[], Any], job: Job, change: Change) -> Run:
        tracer = Tracer(dataclasses.replace(job, wait_for=[], rehearse=False, in_caller=True))
        with _applied(change):
            try:
                with tracer.hooks.installed(), _watching(function, tracer.hooks) as watched:
                    result = watched()
                    if isinstance(result, (int, float)) or hasattr(result, "__array_interface__"):
                        wide = torch.float64 if isinstance(result, float) else None
                        with tracer.recording():
                            result = torch.tensor(result, dtype=wide)
                    tracer.hooks.output("returned value", "", result)
            finally:
                tracer.finish()
            run = Run.collect(job, 0)
            run.returned = _digest_of_rest(result)
            if job.rehearse and tracer.hooks.rehearsal.calls is not None:
                run.processes[0]["seconds"] = timing.fastest(function)
        return run

    def run(self, jobs: dict[str, Job], change: Change, doing: str) -> dict[str, Run]:
        progress, done = Progress(doing, jobs.values(), in_place=False), threading.Event()

        def show() -> None:
            while not done.wait(1):
                progress.show()

        threading.Thread(target=show, daemon=True).start()
        try:
            return {x: self._run(self.functions[x], job, change) for x, job in jobs.items()}
        finally:
            done.set()
