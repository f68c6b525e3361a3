"""Runs your program, and writes its GEMMs and convolutions as a table for --problems."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from drift import errors, output, signals
from drift.logged_run import run_logged
from drift.program import find_program

_USUAL_TABLE = "problems.csv"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "drift capture [-o FILE] [--logs DIR] [--program FILE] -- COMMAND..."
    use = f"default: {_USUAL_TABLE}, if there is none yet"
    parser.add_argument("-o", "--output", metavar="FILE", help=use)
    parser.add_argument("--logs", metavar="DIR", help="keep the raw logs in a new folder in here")
    parser.add_argument("--program", metavar="FILE", help="drift_bench, if it is not beside drift")
    parser.add_argument("words", metavar="COMMAND", nargs=argparse.REMAINDER, help="what to run")


def _new_folder(parent: str | None) -> Path:
    with errors.trying("make a folder for the logs"):
        if parent is not None:
            os.makedirs(parent, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="drift-capture-", dir=parent))


def _table_of(program: Path, logs: list[Path]) -> bytes | None:
    command = [str(program), *(f"--problems={log}" for log in logs), "--write_problems=-"]
    # A session of its own keeps the terminal's signals away.
    process = subprocess.run(command, capture_output=True, start_new_session=True)
    output.relay(process.stderr.decode(errors="replace"))
    return process.stdout if process.returncode == 0 else None


def _capture(command: list[str], program: Path, path: str, arguments: argparse.Namespace) -> int:
    folder = _new_folder(arguments.logs)
    keep = False
    try:
        status, unshown = run_logged(command, folder)
        if status != 0:
            how = f"exited with status {status}" if status > 0 else f"ended by signal {-status}"
            output.warn(f"{command[0]} {how}, so only its calls until then are known")
        logs = sorted(log for log in folder.iterdir() if log.stat().st_size > 0)
        if not logs:
            output.warn("it logged no call of cuBLAS, cuBLASLt, cuDNN, oneDNN or MKL")
            return errors.CANNOT_TELL if status == 0 else errors.FAILED
        keep = True  # Until the table is safe: the job may have taken hours.
        if (table := _table_of(program, logs)) is None:
            return errors.CANNOT_TELL
        output.write_file(path, table, keep_earlier=arguments.output is None or status != 0)
        keep = arguments.logs is not None
    finally:
        if keep:
            output.warn(f"the logs are in {folder}")
        else:
            shutil.rmtree(folder, ignore_errors=True)
    flags = [f"--problems={path}", "--top=10"]
    if re.fullmatch(
        r"python[0-9.]*", os.path.basename(command[0])
    ):  # Its framework is the subject.
        flags.append(f"--python={command[0]}")
    output.warn(f"wrote {path}; next: drift_bench {shlex.join(flags)}")
    if unshown:
        raise errors.UsageError(f"cannot write to standard output: {unshown}")
    return errors.FINE if status == 0 else errors.FAILED


def run(arguments: argparse.Namespace) -> int:
    command = arguments.words[arguments.words[:1] == ["--"] :]
    if not command:
        raise errors.UsageError("give a command, as in: drift capture -- python train.py")
    program = find_program(arguments.program)
    path = _USUAL_TABLE if arguments.output is None else arguments.output
    if arguments.output is None and os.path.lexists(path):
        raise errors.UsageError(f"{path} exists; give -o FILE, or -o {path} to replace it")
    folder = os.path.dirname(os.path.abspath(path))
    if os.path.isdir(path) or not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise errors.UsageError(f"cannot write {path}")
    output.protect_inputs(path, [*command, *(word.partition("=")[2] for word in command)])
    output.protect_results(path, b"op,")
    with signals.on_stop(lambda _: None):  # Only the program stops. Its calls are still written.
        return _capture(command, program, path, arguments)
