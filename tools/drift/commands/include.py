"""Prints the folder that holds <drift/kernel.h>, for a compiler's -I."""

import argparse

from drift import errors, output
from drift.program import find_program


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--program", metavar="FILE", help="drift_bench, if it is not beside drift")


def run(arguments: argparse.Namespace) -> int:
    program = find_program(arguments.program)
    for folder in (program.parent / "include", program.parent.parent / "include"):
        if (folder / "drift/kernel.h").exists():
            output.emit(f"{folder}\n")
            return errors.FINE
    raise errors.UsageError(f"{program} was installed without <drift/kernel.h>")
