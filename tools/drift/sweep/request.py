"""What a stack asks for, with its packages installed, and whether a result got that."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from drift import text
from drift.results import Run
from drift.sweep import libraries
from drift.sweep.failure import StackFailure
from drift.sweep.install import Cache
from drift.sweep.libraries import CPU_STEMS, FRAMEWORKS, NVIDIA, Library
from drift.sweep.program import Program
from drift.sweep.spec import Stack

# The beginnings of the variables that a context records, as drift_bench lists them.
RECORDED_VARIABLES = (
    *("CUBLAS", "CUDNN_", "NVIDIA_TF32_OVERRIDE", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_"),
    *("CUDA_MODULE_", "CUDA_LAUNCH_BLOCKING", "CUDA_FORCE_PTX_JIT"),
    *("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "OPENBLAS_", "GOTO_NUM_THREADS", "ONEDNN_", "DNNL_"),
    *("OMP_", "GOMP_", "KMP_", "DRIFT_STAND_IN_"),
    *("MKL_", "ATEN_", "TORCH_ALLOW_TF32", "TORCH_BLAS_", "TORCH_CUBLASLT_", "TORCH_CUDNN_"),
    *("XLA_FLAGS", "JAX_DEFAULT_MATMUL", "NPY_DISABLE_"),
)
_NO_GPU_WANTED = "no GPU back end was asked for"  # As drift_bench words it.
_NVIDIA_VARIABLES = ("CUBLAS", "CUDNN_", "CUDA_", "NVIDIA_")
_CPU_VARIABLES = ("OPENBLAS_", "GOTO_", "ONEDNN_", "DNNL_")


def lacks_gpu(run: Run) -> bool:
    """Whether the flags would have used a GPU, and there was none."""
    return not run.context["gpu"] and run.context["gpu_unavailable"] != _NO_GPU_WANTED


def is_version(loaded: str, wanted: str) -> bool:
    """9.1 is 9.1.0 and not 9.10. A part that the library does not report cannot disagree."""
    parts = (version.partition("+")[0].split(".") for version in (loaded, wanted))
    return all(a == b for a, b in zip(*parts))


class Python(NamedTuple):
    """The interpreter of a stack that brings a framework."""

    file: Path
    path: Path | None  # A folder of pip's, to go first in PYTHONPATH.
    versions: dict[str, str]


class Request:
    def __init__(self, stack: Stack, program: Program, cache: Cache, log: Path) -> None:
        """Installs what is missing."""
        self.stack = stack
        found, folders, self.python = _resolve(stack, program, cache, log)
        if any(flag.partition("=")[0] == "--python" for flag in stack.flags):
            self.python = None
        self.libraries = found
        self.nvidia_folders = libraries.nvidia_folders(folders) if "cublas" in found else []
        # A CPU library of another major version than the program's cannot be preloaded.
        cpu = (found[name].file for name in CPU_STEMS if name in found)
        self.preloads = [file for file in cpu if file.name in program.linked]
        majors = [found[name].major for name in ("cuda_runtime", "cudnn") if name in found]
        self.plugins = [tuple(majors[: end + 1]) for end in range(len(majors))]
        # From the files, or from `expect` where that says more.
        known = (name for name in found if "." in found[name].version or name not in stack.expect)
        self.versions = stack.expect | {name: found[name].version for name in known}
        self.versions = (self.python.versions if self.python else {}) | self.versions
        # Those that a context can confirm, as it would hold them.
        recorded = ((k, v) for k, v in stack.env.items() if k.startswith(RECORDED_VARIABLES))
        self.variables = {k: "(a path)" if v and "/" in v else v for k, v in recorded}

    def _library_fault(self, run: Run, name: str) -> str | None:
        wanted, loaded = self.versions[name], run.context["libraries"].get(name)
        if loaded is not None:
            if is_version(str(loaded), wanted):
                return None
            fault = f"{name} {wanted} was asked for, but {loaded} was loaded"
            library = self.libraries.get(name)
            if library and name in CPU_STEMS and library.file not in self.preloads:
                fault += f": drift_bench is not linked with {library.file.name}"
            return fault
        # Our own kernels run on the CPU too, so naming them asks for no GPU.
        opened, backends = run.flag("backends"), NVIDIA if name == "cuda_runtime" else (name,)
        if opened is not None and not set(backends) & set(opened):
            return None
        reasons = run.context.get("unavailable_backends") or {}
        reason = next((reasons[each] for each in backends if each in reasons), None)
        reason = reason or run.context.get("gpu_unavailable") or "the result does not say why"
        return f"{name} {wanted} was asked for, but was not loaded: {reason}"

    def fault(self, run: Run) -> str | None:
        """How the result's context differs from what was asked for."""
        for name in sorted(self.versions):
            if fault := self._library_fault(run, name):
                return fault
        for name, wanted in self.variables.items():
            if (seen := run.context["environment"].get(name)) != wanted:
                words = ["unset" if value is None else f"'{value}'" for value in (wanted, seen)]
                hint = "; the container's command must pass it on" if self.stack.container else ""
                return f"{name} should be {words[0]}, but drift_bench saw it {words[1]}{hint}"
        return None

    def exercised(self, run: Run) -> dict[str, str]:
        """The libraries that were asked for and gave a row, with their versions as loaded."""
        used = {entry.backend for entry in run.entries()}
        used |= {"cuda_runtime" for entry in run.entries() if entry.place == "gpu"}
        loaded = run.context["libraries"]
        return {name: loaded[name] for name in sorted(used & self.versions.keys() & loaded.keys())}

    def missed_gpu(self, run: Run) -> bool:
        """A container is taken for a CUDA stack unless its keys or flags are about the CPU."""
        if any(entry.place == "gpu" for entry in run.entries()):
            return False
        names = set(self.versions) - set(FRAMEWORKS)
        variables = [name for name in self.stack.env if name != "CUDA_VISIBLE_DEVICES"]
        for_cpu = names & set(CPU_STEMS) or any(n.startswith(_CPU_VARIABLES) for n in variables)
        if names - set(CPU_STEMS) or any(n.startswith(_NVIDIA_VARIABLES) for n in variables):
            return run.context["gpu_unavailable"] != _NO_GPU_WANTED or not for_cpu
        tried = lacks_gpu(run) and any(each in NVIDIA for each in run.flag("backends") or NVIDIA)
        return bool(self.stack.container) and tried and not for_cpu


def _python_of(kind: str, root: Path, cache: Cache, log: Path) -> Python | None:
    if not (versions := libraries.frameworks_under(root)):
        return None
    if kind == "pip":
        return Python(cache.pip_python(log), root, versions)
    return Python(root if root.is_file() else root / "bin/python3", None, versions)


def _resolve(
    stack: Stack, program: Program, cache: Cache, log: Path
) -> tuple[dict[str, Library], list[Path], Python | None]:
    """The libraries, all folders and the interpreter. Of two sources, the earlier one's counts."""
    sources = [(f"libs, {path},", Path(path), True) for path in stack.libs]
    if stack.python:
        sources.append((f"python, {stack.python},", Path(stack.python), False))
    if stack.pip:
        sources.append(("pip", cache.pip(stack.pip, log), False))
    if stack.conda:
        sources.append(("conda", cache.conda(stack.conda, log), True))

    everywhere, for_cpu, offers = [], [], {}
    python = None
    for label, root, gives_cpu in sources:
        folders = libraries.folders_under(root)
        brought = None if label.startswith("libs") else _python_of(label, root, cache, log)
        if python and brought:
            raise StackFailure(f"{label} has a framework, and so has an earlier source")
        python = python or brought
        has_cpu = gives_cpu and libraries.holds(folders, CPU_STEMS.values())
        if not (has_cpu or brought or libraries.nvidia_folders(folders)):
            kinds = ["CUDA runtime", "cuBLAS", "cuDNN"]
            kinds += [] if label.startswith("libs") else FRAMEWORKS
            kinds += ["libopenblas.so.N", "libdnnl.so.N"] if gives_cpu else []
            raise StackFailure(f"{label} has none of {text.listing(kinds)}")
        if has_cpu or libraries.holds(folders, [*libraries.CUDA_STEMS.values(), "libcudnn"]):
            offers[label] = folders
        everywhere += folders
        for_cpu += folders if gives_cpu else []
    found = libraries.find_nvidia(everywhere) | libraries.find_cpu(for_cpu, program.linked)
    for label, folders in offers.items():
        if not any(library.file.parent in folders for library in found.values()):
            raise StackFailure(f"{label} would give nothing: an earlier source has its libraries")
    for name, wanted in stack.expect.items():
        if (own := found.get(name)) and not is_version(own.version, wanted):
            raise StackFailure(f"{name} {wanted} is expected, but {own.file} is {own.version}")
    return found, everywhere, python
