"""Runs drift_bench, and answers questions from its result files.

`run` and `load` give records for pandas, `compare` gives what `drift compare` prints, and
`testing` has assertions for a kernel's tests.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from drift.errors import NotPortableError, UsageError
from drift.version import __version__

if TYPE_CHECKING:
    from drift.comparison.api import compare
    from drift.portable_torch.settings import portable
    from drift.results.records import load
    from drift.running import run
    from drift.tracing.api import why

# Each is imported on first use: the user's interpreter imports this package, and may have none of
# its dependencies.
_HOMES = {
    "compare": "drift.comparison.api",
    "load": "drift.results.records",
    "portable": "drift.portable_torch.settings",
    "run": "drift.running",
    "why": "drift.tracing.api",
}

__all__ = [
    "NotPortableError",
    "UsageError",
    "__version__",
    "compare",
    "load",
    "portable",
    "run",
    "why",
]


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("drift.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'drift' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
