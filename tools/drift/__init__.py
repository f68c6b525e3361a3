"""Answers questions from drift_bench's result files.

`load` gives records for pandas, and `compare` gives what `drift compare` prints.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from drift.errors import UsageError
from drift.version import __version__

if TYPE_CHECKING:
    from drift.comparison.api import compare
    from drift.results.records import load

# Each is imported on first use: the user's interpreter imports this package, and may have none of
# its dependencies.
_HOMES = {
    "compare": "drift.comparison.api",
    "load": "drift.results.records",
}

__all__ = ["UsageError", "__version__", "compare", "load"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'drift' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
