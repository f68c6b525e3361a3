"""Runs your PyTorch program with the same bits at any batch size, thread count or CPU."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import tempfile

from drift import errors, output, signals
from drift.portable_torch.library import ISAS
from drift.portable_torch.settings import environment


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "drift portable [--allow-uncovered] [--isa NAME] -- COMMAND..."
    parser.epilog = "The exit status is the command's."
    use = "run and list the operations whose bits may vary, instead of stopping at the first"
    parser.add_argument("--allow-uncovered", action="store_true", help=use)
    use = "the widest instruction set to use; it changes only the speed"
    parser.add_argument("--isa", choices=ISAS, default=ISAS[-1], help=use)
    parser.add_argument("words", metavar="COMMAND", nargs=argparse.REMAINDER, help="what to run")


def run(arguments: argparse.Namespace) -> int:
    command = arguments.words[arguments.words[:1] == ["--"] :]
    if not command:
        raise errors.UsageError("give a command, as in: drift portable -- python run.py")
    with tempfile.TemporaryDirectory(prefix="drift-portable-") as folder:
        witness = os.path.join(folder, "witness")
        variables = environment(arguments.allow_uncovered, arguments.isa, witness)
        with errors.trying(f"run {command[0]}"):
            process = subprocess.Popen(command, env={**os.environ, **variables}, close_fds=False)
        # Ctrl-C reaches the program by itself.
        with signals.on_stop(lambda n: None if n == signal.SIGINT else process.send_signal(n)):
            status = process.wait()
        if not os.path.exists(witness):
            output.warn(
                "nothing ran on portable: no Python process imported torch, or it ignored "
                "PYTHONPATH, as with -I, -E or -S. There, use `with drift.portable():`"
            )
    return status if status >= 0 else 128 - status
