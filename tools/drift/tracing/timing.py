"""Times a side's work for --fix. One short, cold call would time little but start-up."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any

import torch

_SHORT_SECONDS = 3.0
_MOST_CALLS = 4


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def fastest(work: Callable[[], Any]) -> float:
    """Of up to ten runs within about half a second."""
    best, start = math.inf, now()
    for _ in range(10):
        began = now()
        work()
        best = min(best, now() - began)
        if now() - start > 0.5:
            break
    return best


def is_plain(value: Any) -> bool:
    """Whether a call cannot change it, as it would a cache."""
    if isinstance(value, (list, tuple)):
        return all(map(is_plain, value))
    if isinstance(value, dict):
        return all(map(is_plain, value.values()))
    return value is None or isinstance(value, (torch.Tensor, int, float, str, slice))


class Rehearsal:
    """Keeps the calls of a program of only a few forward passes, to repeat them at its end."""

    def __init__(self) -> None:
        self.calls: list[Callable[[], Any]] | None = []

    def give_up(self) -> None:
        self.calls = None

    def add(self, module: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if self.calls is None:
            return
        alone = not (torch.distributed.is_available() and torch.distributed.is_initialized())
        if len(self.calls) == _MOST_CALLS or not alone or not is_plain([args, kwargs]):
            return self.give_up()
        grad = torch.is_grad_enabled()
        devices = [device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device)]
        casts = {device: torch.get_autocast_dtype(device) for device in devices}

        def again() -> None:
            with contextlib.ExitStack() as stack:
                stack.enter_context(torch.set_grad_enabled(grad))
                for device, dtype in casts.items():
                    stack.enter_context(torch.autocast(device, dtype))
                module(*args, **kwargs)

        self.calls.append(again)

    def warm_seconds(self, cold: float) -> float:
        if self.calls and cold < _SHORT_SECONDS:
            with contextlib.suppress(Exception):  # The program may have taken its model apart.
                return sum(map(fastest, self.calls))
        return cold
