"""Finds the operations in which two PyTorch programs differ, and what makes them agree."""

from __future__ import annotations

import argparse
import json
import os

from drift import output, signals
from drift.errors import UsageError
from drift.tracing.api import why


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 the same bits; 1 different; 2 bad usage; 3 cannot tell."
    parser.add_argument("a", metavar="A", help="a quoted shell command, or a file from drift trace")
    parser.add_argument("b", metavar="B", nargs="?", help="likewise; default: A again")
    use = "run both sides under each setting that could help, and print those that did"
    parser.add_argument("--fix", action="store_true", help=use)
    parser.add_argument("--json", metavar="FILE", help="also write all that was found")
    parser.add_argument("--html", metavar="FILE", help="also draw the difference along the model")
    parser.add_argument("--save", metavar="DIR", help="keep each cause's tensors, for drift_bench")
    use = "never have both sides alive at once, as when they share a port, a file or a full GPU"
    parser.add_argument("--serial", action="store_true", help=use)
    parser.add_argument("--program", metavar="FILE", help="drift_bench, if it is not beside drift")


def _interrupt(_: int) -> None:
    raise KeyboardInterrupt


def run(arguments: argparse.Namespace) -> int:
    for path, start in ((arguments.json, b"{"), (arguments.html, b"<")):
        if path is not None:
            output.protect_inputs(path, filter(None, [arguments.a, arguments.b]))
            output.protect_results(path, start)
            folder = os.path.dirname(os.path.abspath(path))
            if os.path.isdir(path) or not os.access(
                path if os.path.exists(path) else folder, os.W_OK
            ):
                raise UsageError(f"cannot write {path}")
    if arguments.json and arguments.json == arguments.html:
        raise UsageError("--json and --html name the same file")
    options = {name: getattr(arguments, name) for name in ("fix", "save", "serial", "program")}
    with signals.on_stop(_interrupt):
        answer = why(arguments.a, arguments.b, depth=bool(arguments.html), **options)
    output.emit(f"{answer}\n")
    if arguments.json:
        output.write_file(arguments.json, json.dumps(answer.as_json(), indent=1) + "\n")
    if arguments.html:
        output.write_file(arguments.html, answer.html())
    return answer.status
