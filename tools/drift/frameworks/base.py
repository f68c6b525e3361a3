"""What the worker asks of a framework, and the plain data that passes between them."""

from __future__ import annotations

import abc
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
SIZES = {"f64": 8, "f32": 4, "f16": 2, "bf16": 2, "e4m3": 1, "e5m2": 1, "i32": 4}


class Unavailable(Exception):
    """The back end cannot open here. The text is "cause; remedy"."""


class Unsupported(Exception):
    """The framework turns the problem or the variant down. It is not a failure."""


class Failed(Exception):
    """Fails the row with this text alone."""


@dataclass(frozen=True)
class Operand:
    name: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements.

    @property
    def size(self) -> int:
        """Bytes from the first element to the last."""
        last = sum((count - 1) * stride for count, stride in zip(self.shape, self.strides))
        return (last + 1) * SIZES[self.dtype]


@dataclass(frozen=True)
class Problem:
    op: str
    dtype: str
    out_dtype: str
    shape: Json  # As in the result file.
    flops: float
    inputs: list[Operand]  # A product's c is among them if beta is not zero.
    outputs: list[Operand]
    on_gpu: bool


@dataclass(frozen=True)
class Query:
    threads: list[int]  # 0 stands for the count that the framework starts with.
    wide: bool
    named: str  # A variant to list even if the search is not wide.


@dataclass
class Variant:
    name: str
    settings: Json = field(default_factory=dict)  # Its process gets `env`: NAME=VALUE lines.
    # Where it departs from plain arithmetic: members of Arithmetic, with formats by their names.
    arithmetic: Json = field(default_factory=dict)
    is_default: bool = False
    on_request: bool = False
    repeatable: bool | None = None
    note: str = ""
    process: str = ""  # Variants share a process only if this and `env` are equal.
    lacking: str = ""  # Why it cannot run.


class Framework(abc.ABC):
    """`gpu` is the number of the GPU that problems may ask for, if any."""

    operations: tuple[str, ...] = ()  # Names or families.

    def __init__(self, gpu: int | None) -> None:
        self.gpu = gpu

    @abc.abstractmethod
    def libraries(self) -> dict[str, str]:
        """The version of each library as loaded."""

    @abc.abstractmethod
    def why_no_gpu(self) -> str:
        """Empty if it can use the GPU."""

    @abc.abstractmethod
    def variants(self, problem: Problem, query: Query) -> list[Variant]:
        """The same in every process. Raises Unsupported if there is none."""

    @abc.abstractmethod
    def adopt(self, operand: Operand, raw: memoryview, offset: int, on_gpu: bool) -> Any:
        """A copy in the framework's own memory, `offset` bytes past an aligned address."""

    @abc.abstractmethod
    def prepare(self, problem: Problem, variant: Variant) -> Callable[..., Callable[[], Any]]:
        """Puts the variant's setting in force, until the next is prepared.

        The result takes the adopted inputs, and gives the call to time. That returns the output,
        or a tuple of them.
        """

    @abc.abstractmethod
    def store(self, value: Any, operand: Operand, raw: memoryview, on_gpu: bool) -> None:
        """Raises unless the value has the operand's shape and type, and lies on the device."""

    def declines(self, error: Exception) -> bool:
        """Whether the error is the framework's way to say that it has no such kernel."""
        return False

    def release(self) -> None:
        """Gives back memory that the framework holds on to."""
        return

    def time(self, call: Callable[[], Any], count: int, method: Json, on_gpu: bool) -> Json:
        """A Sample of kernels/device.h, for so many calls. `method` is its SampleMethod."""
        start = time.perf_counter()
        for _ in range(count):
            call()
        seconds = time.perf_counter() - start
        return {"seconds": seconds, "hold_failed": on_gpu and method["hold_stream"]}


def require_output(operand: Operand, shape: Any, dtype: Any, wanted_dtype: Any) -> None:
    if tuple(shape) != operand.shape:
        raise ValueError(f"{operand.name} has the shape {tuple(shape)}, and not {operand.shape}")
    if dtype != wanted_dtype:
        raise ValueError(f"{operand.name} has the type {dtype}, and not {wanted_dtype}")
