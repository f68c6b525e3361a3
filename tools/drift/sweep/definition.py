"""All that a stack's results depend on, as far as it can be known without running it."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from drift.results import Json
from drift.sweep.program import Program
from drift.sweep.request import RECORDED_VARIABLES, Request
from drift.sweep.spec import Stack

_MOST_HASHED_BYTES = 64 << 20
_CODE_SUFFIXES = (".sh", ".py", ".sif", ".simg", ".sqsh")


def _stamp(file: Path) -> str:
    """Changes with the content. A large file is not read, since each run of a sweep asks."""
    status = file.stat()
    if status.st_size > _MOST_HASHED_BYTES:
        return f"{status.st_size} bytes, written at {status.st_mtime_ns}"
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _stamps(files: Iterable[Path]) -> list[str]:
    readable = (file for file in files if os.path.isfile(file) and os.access(file, os.R_OK))
    return list(map(_stamp, readable))


def _library_files(request: Request) -> set[Path]:
    """cuDNN's kernels are in the files beside it, or are compiled by NVRTC."""
    files = {library.file for library in request.libraries.values()}
    if cudnn := request.libraries.get("cudnn"):
        files.update(cudnn.file.parent.glob(f"libcudnn_*.so.{cudnn.major}"))
    files.update(file for each in request.nvidia_folders for file in each.glob("libnvrtc.so.*"))
    return {file.resolve() for file in files}


def _input_files(stack: Stack, start: Path) -> Iterator[Path]:
    """Tensors, and the files in a folder of data."""
    for before, word in zip(["", *stack.flags], stack.flags):
        if value := word.partition("=")[2] if word.startswith("-") else word:
            path = start / value
            if ".py:" in value:  # As in --kernel=FILE.py:FUNCTION.
                yield start / value.rpartition(":")[0]
            if named := value.partition("=")[2]:  # As in --tensor=NAME=FILE.
                yield start / named
            if not os.path.isdir(path):
                yield path
            elif word.startswith("--data=") or before == "--data":
                yield from sorted(path.iterdir())


def _command_files(stack: Stack, start: Path) -> Iterator[Path]:
    """Scripts and images. Any other file that a command names may be one that it writes."""
    for word in filter(None, (*stack.wrapper, *stack.container)):
        if word.endswith(_CODE_SUFFIXES) or os.access(start / word, os.X_OK):
            yield start / word


def definition(request: Request, program: Program, start: Path, shards: int) -> Json:
    """Earlier results are stale when it changes. A library's path alone does not change it."""
    stack = request.stack
    keys = asdict(stack)
    return {
        **{key: keys[key] for key in ("env", "container", "wrapper", "flags", "conda", "pip")},
        "libraries": sorted(_stamps(_library_files(request))),
        "input files": _stamps(_input_files(stack, start)),
        "scripts or images": _stamps(_command_files(stack, start)),
        "frameworks": request.python and request.python.versions,
        "shards": shards,
        "program": [program.digest, *_stamps(program.plugins)] if stack.uses_program else None,
    }


def inherited_variables(stack: Stack) -> dict[str, str]:
    """Those of the caller's that can change bits. A new login changes them, so they only warn."""
    starts = (*RECORDED_VARIABLES, "LD_LIBRARY_PATH", "LD_PRELOAD")
    return {k: v for k, v in os.environ.items() if k.startswith(starts) and k not in stack.env}
