"""A setting that a user can paste into a program."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Setting:
    """`devices`, `ops` and `dtypes` are lists of words, and an empty one means any."""

    name: str
    code: tuple[str, ...] = ()  # Statements that follow the framework's import.
    devices: str = ""  # cpu, gpu
    ops: str = ""  # The start of an operation's name, such as conv.
    dtypes: str = ""
    env: dict[str, str] = field(default_factory=dict)  # Read once, so set before the program.
    needs: str = "True"  # An expression: whether the installed version has it.
    usual: bool = False  # It runs without being asked for.
    repeats: bool = False  # The framework promises the same bits on every run.
    cuts_to: str = ""  # A narrower format that it allows f32 inputs to be cut to.
    lasting: bool = False  # It cannot be undone within a process.

    def applies(self, device: str, op: str, dtype: str) -> bool:
        return (
            device in (self.devices.split() or [device])
            and op.startswith(tuple(self.ops.split() or [op]))
            and dtype in (self.dtypes.split() or [dtype])
        )

    def is_offered(self, names: dict[str, Any]) -> bool:
        """`names` holds the framework's module, as in {"torch": torch}."""
        try:
            return bool(eval(self.needs, dict(names)))
        except (AttributeError, ImportError):
            return False


DEFAULT = Setting("default", usual=True)


def mkl_cbwr(ops: str, needs: str) -> tuple[Setting, ...]:
    """MKL's conditional numerical reproducibility."""
    return tuple(
        Setting(f"mkl_cbwr:{name}", (), "cpu", ops, "f32 f64", {"MKL_CBWR": value}, needs, usual)
        for name, value, usual in [
            ("auto_strict", "AUTO,STRICT", True),
            ("compatible", "COMPATIBLE", False),
        ]
    )
