"""Switches `portable` on, here and in child processes. Importing this needs no framework."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from drift import injection
from drift.errors import UsageError
from drift.portable_torch.library import ISAS
from drift.program import find_library

_CALL = f"{__name__}:start"
_VARIABLE = "DRIFT_PORTABLE"


def _inherited() -> dict[str, str]:
    return dict(json.loads(os.environ.get(_VARIABLE, "{}")))


def library_path() -> Path:
    return Path(_inherited().get("library") or find_library("libdrift_portable_c.so"))


def environment(
    allow_uncovered: bool = False, isa: str = ISAS[-1], witness: str | None = None
) -> dict[str, str]:
    """The variables to add to a child's. It creates the file `witness` when it switches over."""
    if isa not in ISAS:
        raise UsageError(f"isa is {isa!r}, but must be one of {', '.join(ISAS)}")
    settings = {
        "library": str(library_path()),
        "allow_uncovered": allow_uncovered,
        "isa": isa,
        "witness": witness or _inherited().get("witness"),
    }
    injected = injection.environment(_CALL, os.environ)
    changed = {name: value for name, value in injected.items() if os.environ.get(name) != value}
    return {**changed, _VARIABLE: json.dumps(settings)}


def start() -> None:
    """For the rest of this process, as the parent asked."""
    from drift.portable_torch.switch import SWITCH

    settings = _inherited()
    SWITCH.enter(bool(settings.get("allow_uncovered")), settings.get("isa", ISAS[-1]))
    if witness := settings.get("witness"):
        with contextlib.suppress(OSError):  # The parent may have left.
            Path(witness).touch()


@contextlib.contextmanager
def portable(*, allow_uncovered: bool = False, isa: str = ISAS[-1]) -> Iterator[set[str]]:
    """Runs PyTorch on `portable`, in every thread and in the Python processes started meanwhile.

    An operation that is neither exact nor covered raises `drift.NotPortableError`. With
    `allow_uncovered` it runs, and is named on standard error and in the set that this gives.
    """
    variables = environment(allow_uncovered, isa)
    from drift.portable_torch.switch import SWITCH

    scope = SWITCH.enter(allow_uncovered, isa, variables)
    try:
        yield scope.uncovered
    finally:
        SWITCH.leave(scope)
