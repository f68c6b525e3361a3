"""Runs our code in an unedited Python program and its children, once they import PyTorch."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")


def environment(call: str, base: Mapping[str, str]) -> dict[str, str]:
    """`base`, with what makes Python call "MODULE:FUNCTION" after `import torch`. Calls add up."""
    paths = [path for path in base.get("PYTHONPATH", "").split(os.pathsep) if path != _FOLDER]
    calls = dict.fromkeys([*base.get("DRIFT_INJECT", "").split(), call])
    python_path = os.pathsep.join([_FOLDER, *paths] if any(paths) else [_FOLDER])
    return {**base, "PYTHONPATH": python_path, "DRIFT_INJECT": " ".join(calls)}


class _Watcher:
    def __init__(self, name: str, callback: Callable[[], None]) -> None:
        self.name, self.callback, self.asking = name, callback, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.name or self.asking:
            return None
        self.asking = True
        try:
            found = (finder.find_spec(name, path, target) for finder in list(sys.meta_path))
            spec = next(filter(None, found), None)
        finally:
            self.asking = False
        if spec and spec.loader:
            load = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self.callback()

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def after_import(name: str, callback: Callable[[], None]) -> None:
    """Calls back as soon as the module has been imported, which may be now."""
    if name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _Watcher(name, callback))
