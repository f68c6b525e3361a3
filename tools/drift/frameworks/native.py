"""Asks the native libraries in this process what they are."""

from __future__ import annotations

import ctypes
import itertools
import os
import re
from typing import Any

from drift.frameworks.base import Json

# Of CUdevice_attribute.
_CLOCK, _MULTIPROCESSORS, _L2, _MAJOR, _MINOR = 13, 16, 38, 75, 76


def _function(pattern: str, names: list[str], result: Any = ctypes.c_int) -> Any:
    """The first that a loaded library has whose file's name matches, or None."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line[line.index("/") :].rstrip("\n") for line in maps if "/" in line}
    for path in sorted(paths):
        if re.match(pattern, os.path.basename(path)) and os.path.exists(path):
            library = ctypes.CDLL(path)
            for name in names:
                if function := getattr(library, name, None):
                    function.restype = result
                    return function
    return None


def _openblas(name: str, result: Any = ctypes.c_int) -> Any:
    """Wheels give its functions a prefix and a suffix."""
    spellings = itertools.product(("", "scipy_"), [f"openblas_{name}"], ("", "64_"))
    return _function(r"lib(scipy_)?openblas", ["".join(each) for each in spellings], result)


def _mkl(name: str) -> Any:
    return _function(r"libmkl_(rt|intel_i?lp64)", [name])


def blas() -> dict[str, str]:
    """The versions of those that are loaded as shared libraries."""
    found = {}
    if get_version := _mkl("MKL_Get_Version_String"):
        text = ctypes.create_string_buffer(256)
        get_version(text, len(text))
        found["mkl"] = re.findall(r"\d{4}[.\d]*", text.value.decode())[0]
    if get_config := _openblas("get_config", ctypes.c_char_p):
        found["openblas"] = get_config().decode().split()[1]
        found["openblas_kernel"] = _openblas("get_corename", ctypes.c_char_p)().decode()
    return found


def blas_threads() -> int:
    count = _mkl("MKL_Get_Max_Threads") or _openblas("get_num_threads")
    return int(count()) if count else 1


def nvidia_libraries() -> dict[str, str]:
    found = {}
    if get_cuda := _function(r"libcudart[.-]", ["cudaRuntimeGetVersion"]):
        number = ctypes.c_int()
        get_cuda(ctypes.byref(number))
        found["cuda_runtime"] = f"{number.value // 1000}.{number.value % 1000 // 10}"
    if get_cublas := _function(r"libcublasLt[.-]", ["cublasLtGetVersion"], ctypes.c_size_t):
        found["cublas"] = _dotted(get_cublas(), 10000)
    if get_cudnn := _function(r"libcudnn[.-]", ["cudnnGetVersion"], ctypes.c_size_t):
        found["cudnn"] = _dotted(get_cudnn(), 10000 if get_cudnn() >= 90000 else 1000)
    return found


def _dotted(version: int, major: int) -> str:
    return f"{version // major}.{version % major // 100}.{version % 100}"


def gpu_facts(index: int) -> Json:
    """As in a result file's context, from the driver."""
    driver = ctypes.CDLL("libcuda.so.1")

    def ask(name: str, answer: Any, *arguments: int) -> Any:
        if status := getattr(driver, name)(ctypes.byref(answer), *arguments):
            raise RuntimeError(f"{name} failed with status {status}")
        return answer.value

    driver.cuInit(0)
    device = ask("cuDeviceGet", ctypes.c_int(), index)

    def attribute(code: int) -> int:
        return int(ask("cuDeviceGetAttribute", ctypes.c_int(), code, device))

    def text(name: str) -> str:
        return str(ask(name, ctypes.create_string_buffer(256), 256, device).decode())

    cuda = ask("cuDriverGetVersion", ctypes.c_int())
    return {
        "name": text("cuDeviceGetName"),
        "bus_id": text("cuDeviceGetPCIBusId"),
        "index": index,
        "compute_capability": f"{attribute(_MAJOR)}.{attribute(_MINOR)}",
        "multiprocessors": attribute(_MULTIPROCESSORS),
        "memory_bytes": ask("cuDeviceTotalMem_v2", ctypes.c_size_t(), device),
        "l2_bytes": attribute(_L2),
        "default_sm_clock_mhz": attribute(_CLOCK) // 1000,
        "driver_cuda": f"{cuda // 1000}.{cuda % 1000 // 10}",
        "simulated": False,
    }
