"""Finds drift_bench and its libraries, and starts it from a wheel."""

from __future__ import annotations

import importlib.util
import os
import shutil
import signal
import sys
from pathlib import Path

from drift import errors
from drift.errors import UsageError

_PACKAGE = Path(__file__).resolve().parent
NATIVE = _PACKAGE / "native"  # In a wheel.


def _nvidia_wheels() -> str | None:
    """The folder where pip put cuBLAS for this interpreter, say for PyTorch."""
    spec = importlib.util.find_spec("nvidia")
    folders = (spec and spec.submodule_search_locations) or ()
    return next((f for f in folders if any(Path(f).glob("*/lib/libcublas.so.*"))), None)


def _packed(name: str) -> Path | None:
    """A program of the wheel, which the environment then tells where it is installed."""
    if not (NATIVE / "bin" / name).exists():
        return None
    os.environ["DRIFT_PACKAGE"] = str(_PACKAGE.parent)
    os.environ.setdefault("DRIFT_PYTHON", sys.executable)
    if wheels := _nvidia_wheels():
        os.environ.setdefault("DRIFT_LIBS", wheels)
    return NATIVE / "bin" / name


def find_program(given: str | None) -> Path:
    packed = _packed("drift_bench")
    if given is not None:
        if found := shutil.which(given) or shutil.which(os.path.abspath(given)):
            return Path(found).resolve()
        raise UsageError(f"--program: {given} is not a program")
    beside = Path(sys.argv[0]).resolve().with_name("drift_bench")
    for place in (packed, beside, "drift_bench", "build/drift_bench", *_of_this_package()):
        if place and (found := shutil.which(str(place))):
            return Path(found).resolve()
    raise UsageError("found no drift_bench beside drift, on PATH or in build/; use --program=FILE")


def _of_this_package() -> list[Path]:
    """Where the program is if this package is in a checkout, or was installed by CMake."""
    return [_PACKAGE / "../../build/drift_bench", _PACKAGE / "../../../bin/drift_bench"]


def find_library(name: str) -> Path:
    """A shared library of ours, from the same build as drift_bench."""
    folder = (NATIVE / "bin") if NATIVE.exists() else find_program(None).parent
    for pattern in (name, f"../lib*/drift_bench/{name}", f"../lib/*/drift_bench/{name}"):
        for file in folder.glob(pattern):
            return file.resolve()
    raise UsageError(f"the drift_bench in {folder} was built without {name}")


def _start(name: str) -> int:
    if (program := _packed(name)) is None:
        sys.stderr.write(f"{name}: not part of this installation; it needs Linux on x86-64\n")
        return errors.BAD_INPUT
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])


def start_drift_bench() -> int:
    return _start("drift_bench")


def start_survey() -> int:
    return _start("survey")
