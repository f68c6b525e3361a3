"""Where in the user's source the running operation was asked for."""

from __future__ import annotations

import functools
import os
import sys
from types import FrameType

import torch

_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep
_LOADERS = (
    "nn/init.py",
    "nn/modules/module.py",
    "torch/serialization.py",
    "utils/data/dataloader.py",
)


@functools.lru_cache(maxsize=4096)
def _owner(path: str) -> tuple[str, str]:
    """Whose file it is, and its name in reports."""
    if path.startswith((_OURS, _TORCH, _STANDARD, "<frozen")) and (
        path.startswith((_OURS, _TORCH)) or "-packages" not in path
    ):
        return "torch" if path.startswith(_TORCH) else "hidden", os.path.basename(path)
    if "site-packages" in path or "dist-packages" in path:
        return "library", os.path.basename(path)
    name = path.removeprefix(os.getcwd() + os.sep)  # A trace is shared, so it names no more.
    return "user", os.path.basename(name) if os.path.isabs(name) else name


def is_users(frame: FrameType) -> bool:
    return _owner(frame.f_code.co_filename)[0] == "user"


def here() -> tuple[str, str]:
    """The user's innermost line, and the innermost one outside PyTorch if that is another."""
    frame: FrameType | None = sys._getframe(1)
    site = ""
    while frame:
        owner, name = _owner(frame.f_code.co_filename)
        if owner == "user":
            return f"{name}:{frame.f_lineno}", site
        if owner == "library" and not site:
            site = f"{name}:{frame.f_lineno}"
        frame = frame.f_back
    return site, ""


def is_setting_up() -> bool:
    """Whether a library is being imported, a model built, or a model or batch loaded.

    Much of that is overwritten. What lasts is compared where it is used, as a weight or input.
    """
    frame: FrameType | None = sys._getframe(1)
    in_library = True
    while frame:
        code = frame.f_code
        in_library &= not is_users(frame)
        if code.co_filename.endswith("torch/utils/data/sampler.py"):
            return False  # So that a shuffle is named as a random draw.
        if code.co_filename.endswith(_LOADERS) or code.co_name == "from_pretrained":
            return True
        if in_library and code.co_filename.startswith("<frozen importlib"):
            return True
        if code.co_name == "__init__" and isinstance(frame.f_locals.get("self"), torch.nn.Module):
            return True
        frame = frame.f_back
    return False
