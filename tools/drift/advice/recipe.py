"""What to paste. Code is made of numbers and fixed words only, never of a file's text."""

from __future__ import annotations

from dataclasses import astuple, dataclass, field

from drift.results import Json


@dataclass
class Recipe:
    c: list[str] = field(default_factory=list)
    pytorch: list[str] = field(default_factory=list)
    shell: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    python: list[str] = field(default_factory=list)  # For another framework than PyTorch.

    def __add__(self, other: Recipe) -> Recipe:
        return Recipe(*(a + b for a, b in zip(astuple(self), astuple(other))))

    def __or__(self, other: Recipe) -> Recipe:
        """With no line twice."""
        return Recipe(*(list(dict.fromkeys(lines)) for lines in astuple(self + other)))


def whole(facts: Json, key: str) -> int:
    """Raises KeyError unless the fact is there, and an integer."""
    value = facts[key]
    if type(value) is not int:
        raise KeyError(key)
    return value


def real(facts: Json, key: str) -> float:
    if type(facts[key]) not in (int, float):
        raise KeyError(key)
    return float(facts[key])


def stored(shape: Json, operand: str) -> tuple[int, int, int]:
    """The rows, columns and leading dimension of a GEMM's a, b or c, in row-major terms."""
    axes = {"a": "mk", "b": "kn", "c": "mn"}[operand][:: -1 if shape.get(f"trans_{operand}") else 1]
    return whole(shape, axes[0]), whole(shape, axes[1]), whole(shape, f"ld{operand}")
