"""Reads the batch, the padding and the cache's length from a model's arguments."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from drift.tracing.sharing import Call
from drift.tracing.tensors import digests, is_dense, leaves

_MAIN_INPUTS = ("input_ids", "inputs_embeds", "pixel_values", "input_features", "input_values")
_MOST_ROWS = 64


def named_arguments(function: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        parameters = inspect.signature(function).parameters.values() if args else []
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return {**{names[i] if i < len(names) else str(i): x for i, x in enumerate(args)}, **kwargs}


def _past(arguments: dict[str, Any]) -> int:
    cache = arguments.get("past_key_values")
    if hasattr(cache, "get_seq_length"):
        return int(cache.get_seq_length())  # type: ignore[union-attr]
    for _, keys in leaves(cache):
        return int(keys.shape[-2]) if keys.dim() > 1 else 0
    for name in ("cache_position", "input_pos", "start_pos"):
        if isinstance(start := arguments.get(name), int):
            return max(0, start)
        if isinstance(start, torch.Tensor) and start.numel():
            return max(0, int(start.flatten()[0]))
    return 0


def call_of(arguments: dict[str, Any]) -> Call:
    candidates = [*(arguments.get(name) for name in _MAIN_INPUTS), *arguments.values()]
    main = next((t for _, t in leaves(candidates) if is_dense(t) and t.dim() and t.numel()), None)
    if main is None or main.dim() < 2:
        return Call()
    batch = main.shape[0]
    tokens = main.shape[1] if main.dim() == (3 if main.is_floating_point() else 2) else 0
    past = _past(arguments) if tokens else 0
    count = min(batch, _MOST_ROWS)
    mask = arguments.get("attention_mask")
    if not tokens or not isinstance(mask, torch.Tensor) or mask.shape != (batch, past + tokens):
        return Call(batch, tokens, past, rows=tuple(d[:8] for d in digests(main[:count], count)))
    real = (mask[:count] != 0).int()
    lead, trail = real.argmax(1).tolist(), real.flip(1).argmax(1).tolist()
    rows = (main[i, max(0, lead[i] - past) : max(0, tokens - trail[i])] for i in range(count))
    return Call(batch, tokens, past, (*lead,), (*trail,), tuple(digests(r)[0][:8] for r in rows))
