"""The command line."""

from __future__ import annotations

import argparse
import contextlib
import io
import sys
from collections.abc import Sequence

from drift import errors, output
from drift.commands import (
    capture,
    compare,
    include,
    merge,
    portable,
    recommend,
    report,
    sweep,
    table,
    trace,
    why,
)
from drift.version import __version__

COMMANDS = (why, trace, compare, recommend, table, report, merge, capture, portable, sweep, include)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="drift",
        description="Answers questions from drift_bench's result files.",
        epilog="Exit status: 0 fine; 1 a failed gate; 2 a bad flag or file; 3 cannot tell.",
    )
    parser.add_argument("--version", action="version", version=f"drift {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        name, about = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def _prepare_standard_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        if isinstance(sys.stdout.buffer, io.RawIOBase):  # Unbuffered, it overlooks a short write.
            sys.stdout = io.TextIOWrapper(io.BufferedWriter(sys.stdout.buffer), sys.stdout.encoding)
        sys.stdout.reconfigure(errors="backslashreplace")


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """argparse would overlook a failure to write --help or --version."""
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said):
            return make_parser().parse_args(argv)
    finally:
        if said.getvalue():
            output.emit(said.getvalue())


def main(argv: Sequence[str] | None = None) -> int:
    _prepare_standard_output()
    try:
        arguments = _parse(argv)
        return int(arguments.run(arguments))
    except errors.UsageError as error:
        output.warn(str(error))
        return error.status
    except KeyboardInterrupt:
        return errors.INTERRUPTED
