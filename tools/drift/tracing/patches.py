"""Replaces attributes in a way that can be lifted, since torch.compile must see the originals."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

_INHERITED = object()


class Patches:
    def __init__(self) -> None:
        self.entries: list[tuple[Any, str, Any, Any]] = []
        self.applied = True

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """`around` gets the original, then its arguments."""
        inner = getattr(owner, name)

        @functools.wraps(inner)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_dynamo_compiling() or not self.applied:
                return inner(*args, **kwargs)
            return around(inner, *args, **kwargs)

        self.entries.append((owner, name, vars(owner).get(name, _INHERITED), wrapper))
        if self.applied:
            setattr(owner, name, wrapper)

    def remove(self) -> None:
        self.applied = False
        for owner, name, before, wrapper in self.entries:
            if vars(owner).get(name) is not wrapper:
                continue  # The program has replaced it in turn.
            if before is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, before)

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        was_applied = self.applied
        self.remove()
        try:
            yield
        finally:
            self.applied = was_applied
            for owner, name, before, wrapper in self.entries if was_applied else ():
                if vars(owner).get(name, _INHERITED) is before:
                    setattr(owner, name, wrapper)
