"""Runs the sides, and collects what their processes found."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from drift import injection, output, text
from drift.portable_torch import settings as portable
from drift.tracing.job import PROGRESS, RESULT, VARIABLE, Job

DONE = "done"  # A file in a job's folder.
_QUIET_SECONDS = 10
_LOGGED_SECONDS = 30


class Change(NamedTuple):
    """What --fix applies to both sides."""

    env: Mapping[str, str] = {}
    code: tuple[str, ...] = ()
    portable: bool = False


@dataclasses.dataclass
class Run:
    status: int
    processes: list[dict[str, Any]]  # One for each that imported PyTorch.
    last_words: str = ""
    returned: str = ""  # A digest of what a function returned besides tensors.

    @staticmethod
    def collect(job: Job, status: int, last_words: str = "") -> Run:
        files = Path(job.folder).glob(f"*{RESULT}")
        processes = [json.loads(file.read_text()) for file in files]
        return Run(status, sorted(processes, key=lambda p: p["process"] or "~"), last_words)

    def total(self, key: str) -> Any:
        return sum(process[key] for process in self.processes)

    def each(self, key: str) -> list[Any]:
        """Of the processes that did some work."""
        return [process[key] for process in self.processes if process["process"]]


class Sides(Protocol):
    titles: dict[str, str]
    are_processes: bool

    def run(self, jobs: dict[str, Job], change: Change, doing: str) -> dict[str, Run]:
        """The leader's job comes first."""


def environment(job: Job, base: Mapping[str, str]) -> dict[str, str]:
    variables = injection.environment("drift.tracing.tracer:start", base)
    return {**variables, VARIABLE: json.dumps(dataclasses.asdict(job))}


class Progress:
    """A line on standard error that a terminal rewrites, and a log gets seldom."""

    def __init__(self, doing: str, jobs: Iterable[Job], in_place: bool = True) -> None:
        self.doing, self.folders = doing, [job.folder for job in jobs]
        self.in_place = in_place and sys.stderr is not None and sys.stderr.isatty()
        self.start = time.monotonic()
        self.due = self.start + (0 if self.in_place else _QUIET_SECONDS)

    def show(self) -> None:
        if (now := time.monotonic()) < self.due:
            return
        counts = [0]
        for folder in self.folders:
            counts.append(sum(int(f.read_text() or 0) for f in Path(folder).glob(f"*{PROGRESS}")))
        words = f"{self.doing}: {now - self.start:.0f} s"
        words += f", {text.count(max(counts), 'operation')}" if max(counts) else ""
        if self.in_place:
            output.relay(f"\r\x1b[Kdrift: {text.printable(words)}"[:100])
        else:
            output.warn(words)
        self.due = now + (1 if self.in_place else _LOGGED_SECONDS)

    def clear(self) -> None:
        if self.in_place:
            output.relay("\r\x1b[K")


def _last_words(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4096))
        lines = file.read().decode(errors="replace").strip().splitlines()
    errors = [line for line in lines if "Error" in line]
    return (errors or lines or [""])[-1].strip()[:200]


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        for number in (signal.SIGTERM, signal.SIGKILL):  # Its children may outlive the shell.
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(5)  # A launcher needs time to stop its workers.


class Commands:
    are_processes = True

    def __init__(self, titles: dict[str, str], serial: bool) -> None:
        self.titles, self.serial = titles, serial

    def _start(self, label: str, job: Job, change: Change) -> subprocess.Popen[bytes]:
        base = {**os.environ, **change.env, **(portable.environment() if change.portable else {})}
        if job.piped:
            base.setdefault("OMP_WAIT_POLICY", "passive")  # Idle threads would hold the cores.
        with open(Path(job.folder, "log"), "wb") as log:
            return subprocess.Popen(
                self.titles[label],
                shell=True,
                env=environment(dataclasses.replace(job, code=list(change.code)), base),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
            )

    def run(self, jobs: dict[str, Job], change: Change, doing: str) -> dict[str, Run]:
        if self.serial and len(jobs) > 1:
            alone = {x: dataclasses.replace(job, wait_for=[]) for x, job in jobs.items()}
            return {x: self.run({x: job}, change, doing)[x] for x, job in alone.items()}
        runs: dict[str, Run] = {}
        progress = Progress(doing, jobs.values())
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(progress.clear)
            # Each end of the pipe stays open as long as its side lives, whenever that opens it.
            ends = {label: cleanup.enter_context(contextlib.ExitStack()) for label in jobs}
            for label, job in reversed(jobs.items()):
                if job.piped:
                    mode = os.O_RDONLY | os.O_NONBLOCK if job.follow else os.O_WRONLY
                    ends[label].callback(os.close, os.open(job.follow or job.write, mode))
            processes = {}
            for label, job in jobs.items():
                processes[label] = self._start(label, job, change)
                cleanup.callback(_stop, processes[label])
            while len(runs) < len(jobs):
                time.sleep(0.02)
                progress.show()
                for label, job in jobs.items():
                    if label not in runs and (status := processes[label].poll()) is not None:
                        runs[label] = Run.collect(job, status, _last_words(Path(job.folder, "log")))
                        Path(job.folder, DONE).touch()
                        ends[label].close()
        return {label: runs[label] for label in jobs}
