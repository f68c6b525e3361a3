"""The operations that we compute, by their names in aten."""

from __future__ import annotations

from typing import Any, Callable, TypeVar

Kernel = Callable[..., Any]
_F = TypeVar("_F", bound=Kernel)

# A kernel takes the functional form's arguments, and the in-place and out= forms are derived from
# it. One that is listed as "name_" or "name.out" takes that form's arguments, and writes them.
COVERED: dict[str, Kernel] = {}
# These replace PyTorch's way of composing an operation of others, which depends on its version,
# the device or the layout. The first argument says that no gradient and no tracer needs the parts.
COMPOSED: dict[str, Kernel] = {}
# What a kernel returns where PyTorch's own is exact.
STOCK: Any = object()


class Uncovered(Exception):
    """A kernel cannot take these arguments. The text completes the operation's name."""


def covers(*names: str, table: dict[str, Kernel] = COVERED) -> Callable[[_F], _F]:
    def enter(kernel: _F) -> _F:
        table.update(dict.fromkeys(names, kernel))
        return kernel

    return enter
