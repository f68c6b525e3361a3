"""Runs your PyTorch program, and saves digests of its operations for `drift why`."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import subprocess
import tempfile

from drift import errors, output, signals, text
from drift.tracing import trace_file
from drift.tracing.answer import failures
from drift.tracing.job import Job
from drift.tracing.passes import begin_trace
from drift.tracing.sides import Progress, Run, environment


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "drift trace -o FILE [--values] -- COMMAND..."
    parser.add_argument("-o", "--output", metavar="FILE", required=True)
    use = "also save the activations, so that a live side can be compared with them in full"
    parser.add_argument("--values", action="store_true", help=use)
    parser.add_argument("words", metavar="COMMAND", nargs=argparse.REMAINDER, help="what to run")


def _run(command: list[str], job: Job) -> int:
    with errors.trying(f"run {command[0]}"):
        process = subprocess.Popen(command, env=environment(job, os.environ))

    def pass_on(number: int) -> None:
        if number != signal.SIGINT:  # Ctrl-C reaches the program by itself.
            process.send_signal(number)

    progress = Progress("tracing", [job], in_place=False)  # The program writes there too.
    with signals.on_stop(pass_on):
        while process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
            progress.show()
    return process.returncode


def run(arguments: argparse.Namespace) -> int:
    command, path = arguments.words[arguments.words[:1] == ["--"] :], arguments.output
    if not command:
        raise errors.UsageError("give a command, as in: drift trace -o a.trace -- python run.py")
    if os.path.exists(path) and not (
        os.path.isfile(path) and (not os.path.getsize(path) or trace_file.is_trace(path))
    ):
        raise errors.UsageError(f"{path} is no trace, so it is not replaced; name another")
    # An earlier trace is kept until this one holds something.
    partial = f"{os.path.realpath(path)}.partial" if os.path.exists(path) else os.path.abspath(path)
    begin_trace(partial)
    contents = None
    try:
        with tempfile.TemporaryDirectory(prefix="drift-trace-") as folder:
            job = Job(folder, "operations", partial, arguments.values << 62, arguments.values)
            done = Run.collect(job, _run(command, job))
        contents = trace_file.survey(partial)
    finally:
        if contents is None or not contents.operations:
            os.unlink(partial)
    problems = failures({command[0]: done})
    for problem in problems:
        output.warn(problem)
    if not contents.operations:
        raise errors.NothingToShow(f"{command[0]} ran no PyTorch operation, so there is no trace")
    with errors.trying(f"write {path}"):
        if done.status or not problems:  # Otherwise, part of the run is missing from it.
            with open(partial, "r+b") as file:
                file.truncate(contents.whole_bytes)
                file.seek(0, os.SEEK_END)
                trace_file.append(file.fileno(), {"kind": "end", "status": done.status})
        os.replace(partial, os.path.realpath(path))
    size = f"{text.count(contents.operations, 'operation')}, {text.size(os.path.getsize(path))}"
    output.warn(f"wrote {path}: {size}")
    return errors.FAILED if problems else errors.FINE
