"""Finds the libraries in a stack's folders, and asks each file for its version."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from drift import text
from drift.sweep.failure import StackFailure

# By their keys in context.libraries, which but for the runtime's are their back ends' names.
NVIDIA = ("cublas", "cublaslt", "cudnn")
CUDA_STEMS = {"cuda_runtime": "libcudart", "cublaslt": "libcublasLt", "cublas": "libcublas"}
CPU_STEMS = {"openblas": "libopenblas", "onednn": "libdnnl"}
FRAMEWORKS = ("torch", "jax", "numpy")
UNVERSIONED = "unversioned"  # The folder of a view that must be on the library path.
_PROBE_SECONDS = 300  # A gigabyte from a cold network file system.


class Library(NamedTuple):
    file: Path
    version: str
    major: int


def _major(file: Path) -> int:
    return int(file.name.rpartition(".so.")[2].partition(".")[0])


def folders_under(root: Path) -> list[Path]:
    """Where a toolkit, a prefix or an environment keeps libraries, in the order of --libs."""
    if not root.exists():
        raise StackFailure(f"{root} does not exist")
    if root.is_file():  # An interpreter, whose link must not be followed out of its environment.
        if ".so" in root.name:
            raise StackFailure(f"{root} is a library; name its folder")
        root = root.parent.parent
    wheels = [root / "nvidia", *sorted(root.glob("lib*/python*/*-packages/nvidia"), reverse=True)]
    wheels += root.glob("local/lib/python*/*-packages/nvidia")
    wheels += [root] if root.name == "nvidia" else []
    own = ("", "lib", "lib64", "targets/x86_64-linux/lib", "lib/x86_64-linux-gnu")
    found = [lib for folder in wheels for lib in sorted(folder.glob("*/lib"), reverse=True)]
    return [folder for folder in (*found, *(root / name for name in own)) if folder.is_dir()]


def frameworks_under(root: Path) -> dict[str, str]:
    """The version of each that an environment, or a folder of pip's, has installed."""
    root = root.parent.parent if root.is_file() else root
    sites = [
        root,
        *root.glob("lib*/python*/*-packages"),
        *root.glob("local/lib/python*/*-packages"),
    ]
    packages = importlib.metadata.distributions(path=list(map(str, sites)))
    versions = {str(each.metadata["Name"]).lower(): each.version for each in packages}
    return {name: versions[name] for name in FRAMEWORKS if name in versions}


def _files(folders: Iterable[Path], stem: str) -> list[Path]:
    """Under the names that programs ask for. The first folder's first, and its newest first."""
    soname = re.compile(rf"{stem}\.so\." + (r"(11\.0|1[2-9]|\d)" if "cudart" in stem else r"\d+"))
    found = []
    for folder in folders:
        files = [f for f in folder.glob(f"{stem}.so.*") if soname.fullmatch(f.name) and f.exists()]
        found += sorted(files, key=_major, reverse=True)
    return found


def _probe(name: str, file: Path, folders: Sequence[Path]) -> Library:
    env = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
    paths = [*map(str, folders), env.get("LD_LIBRARY_PATH")]
    env["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))
    command = [sys.executable, "-IS", str(Path(__file__).with_name("probe.py")), name, str(file)]
    try:
        process = subprocess.run(
            command, env=env, capture_output=True, errors="replace", timeout=_PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise StackFailure(f"{file} hung as it was opened") from None
    if process.returncode or not process.stdout.split():
        cause = process.stderr.strip().rpartition("\n")[2] or "it crashed"
        raise StackFailure(f"cannot open {file}: {cause.removeprefix(f'{file}: ')}")
    return Library(file, process.stdout.split()[-1], _major(file))


def nvidia_folders(folders: Iterable[Path]) -> list[Path]:
    patterns = ("libcudart.so*", "libcublas*.so*", "libcudnn*.so*", "libnvrtc.so*")
    return [folder for folder in folders if any(any(folder.glob(each)) for each in patterns)]


def find_nvidia(folders: Sequence[Path]) -> dict[str, Library]:
    """The newest whole CUDA, and the first cuDNN. Empty if there is no part of either."""
    folders = nvidia_folders(folders)
    found = {name: _files(folders, stem) for name, stem in CUDA_STEMS.items()}
    cudnn = _files(folders, "libcudnn")
    if not (cudnn or any(found.values())):
        return {}
    majors = set.intersection(*({_major(file) for file in files} for files in found.values()))
    if not majors:
        held = text.listing(files[0].name for files in (*found.values(), cudnn) if files)
        raise StackFailure(
            f"it has {held}, but NVIDIA's libraries come from one stack or none, so it needs the "
            "CUDA runtime, cuBLAS and cuBLASLt of one major version"
        )
    chosen = {name: next(f for f in found[name] if _major(f) == max(majors)) for name in found}
    chosen.update({"cudnn": cudnn[0]} if cudnn else {})
    return {name: _probe(name, file, folders) for name, file in chosen.items()}


def find_cpu(folders: Sequence[Path], linked: Sequence[str]) -> dict[str, Library]:
    """Of several major versions, the one that the program is linked with."""
    found = {}
    for name, stem in CPU_STEMS.items():
        if files := _files(folders, stem):
            file = next((file for file in files if file.name in linked), files[0])
            found[name] = _probe(name, file, [file.parent])
    return found


def holds(folders: Sequence[Path], stems: Iterable[str]) -> bool:
    return any(_files(folders, stem) for stem in stems)


def link_nvidia(folders: Sequence[Path], chosen: dict[str, Library], view: Path) -> None:
    """Makes one folder for --libs out of several. It is laid out as wheels are."""
    shutil.rmtree(view, ignore_errors=True)
    for place, folder in enumerate(reversed(folders)):  # --libs starts from the last name.
        link = view / f"nvidia/{place:03}/lib"
        link.parent.mkdir(parents=True)
        majors = [_major(file) for file in _files([folder], "libcudnn")]
        if majors and max(majors) > chosen["cudnn"].major:  # --libs would prefer that one.
            link.mkdir()
            for file in folder.glob("lib*.so*"):
                if not file.name.startswith("libcudnn"):
                    (link / file.name).symlink_to(file)
        else:
            link.symlink_to(folder)
    if folders:
        _link_nvrtc(folders, chosen["cuda_runtime"].major, view / UNVERSIONED)


def _link_nvrtc(folders: Sequence[Path], major: int, links: Path) -> None:
    """cuBLAS 12.0 and cuDNN 8.8 open libnvrtc.so, which wheels lack, from wherever it is."""
    links.mkdir()
    files = (file for folder in folders for file in sorted(folder.glob(f"libnvrtc.so.{major}*")))
    if nvrtc := next(files, None):
        (links / "libnvrtc.so").symlink_to(nvrtc)
        for file in nvrtc.parent.glob("libnvrtc-builtins.so*"):
            (links / file.name).symlink_to(file)
