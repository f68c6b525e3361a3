"""Python imports this at its start, from PYTHONPATH. It hands over to the user's own as well."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType

_HERE = os.path.dirname(os.path.abspath(__file__))
_INJECTION = os.path.dirname(_HERE)


def _load(name: str, folder: str) -> ModuleType:
    """By path: the folder above the package may hold another interpreter's libraries."""
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _start() -> None:
    if "drift" not in sys.modules:
        _load("drift", os.path.dirname(_INJECTION))
    for call in os.environ.get("DRIFT_INJECT", "").split():
        module, _, function = call.partition(":")
        getattr(importlib.import_module(module), function)()


def _chain() -> None:
    # Every copy of this folder, or two installations would hand over to each other for ever.
    sys.path[:] = [
        p for p in sys.path if not p.endswith(os.path.join("drift", "injection", "path"))
    ]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


_load("_drift_injection", _INJECTION).after_import("torch", _start)
_chain()
