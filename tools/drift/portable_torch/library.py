"""The C interface of kernels/portable/c/interface.h. It needs no framework."""

from __future__ import annotations

import ctypes
import struct
from typing import Callable

ISAS = ("sse2", "avx2", "avx512")
F32, F16, BF16 = range(3)
FUNCTIONS = (
    *("fma", "divide", "pow", "cube", "sqrt", "rsqrt", "exp", "exp2", "expm1"),
    *("log", "log2", "log10", "log1p", "sin", "cos", "tan", "tanh", "erf", "erfinv"),
    *("sigmoid", "silu", "gelu", "gelu_tanh"),
)

# Each packs the fields of the struct of that name, in their order.
_VIEW = "P3q"
pack_gemm = struct.Struct("3q ii Pq? Pq? Pq ffP 4q").pack
pack_convolution = struct.Struct("i 4q 5q 5q ? ii 3P").pack
pack_softmax = struct.Struct("i qq ii 3P").pack
pack_norm = struct.Struct("i? qq f ii 7P").pack
pack_attention = struct.Struct(f"? 7q f PP q?q {_VIEW}q?i ii {_VIEW * 8}").pack
pack_scatter = struct.Struct("3q ii PP? P? 0q").pack
pack_map = struct.Struct("ii qP" + "Pqqif" * 3).pack
pack_sum = struct.Struct("qq f ii PP").pack
pack_place = struct.Struct("ii PPNP").pack


class Library:
    def __init__(self, path: str) -> None:
        loaded = ctypes.CDLL(path)
        self.functions: dict[str, Callable[[bytes, bytes], bytes | None]] = {}
        for name in (
            "gemm",
            "convolution",
            "softmax",
            "norm",
            "attention",
            "scatter",
            "map",
            "sum",
        ):
            self.functions[name] = function = loaded[f"drift_portable_{name}"]
            function.restype = ctypes.c_char_p

    def queue(
        self, name: str, arguments: bytes, stream: int, allocate: Callable[[int], int]
    ) -> None:
        """On a GPU. `allocate` gives the address of a workspace of that many bytes."""
        needed = ctypes.c_size_t()
        report = ctypes.addressof(needed)
        failure = self.functions[name](arguments, pack_place(0, 0, stream, 0, 0, report))
        if not failure and (size := needed.value):
            place = pack_place(0, 0, stream, allocate(size), size, report)
            failure = self.functions[name](arguments, place)
        if failure:
            raise RuntimeError(failure.decode())
