"""Digests, statistics and bytes of tensors. All but the bytes are computed on their device."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
import math
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from drift.tracing.sharing import POSITION_DIGITS, Call
from drift.tracing.trace_file import Tensor

_SHORT = {"float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}
_BLOCK = 1 << 16  # Words that are hashed at a time, so that the temporaries stay in cache.
_ODD = 0x9E3779B97F4A7C15
_WORD = (1 << 64) - 1
_FOLD = (61, 509)  # 61 words, 509 apart, are added. Being prime, it cuts across rows.
_DEEPEST = 4


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """Our own work, which no mode, autograd or autocast of the program's may touch."""
    no_modes, no_overrides = torch._C._DisableTorchDispatch, torch._C.DisableTorchFunction
    with no_modes(), no_overrides(), torch.no_grad(), torch._C._DisableAutocast():
        yield


def name_of(dtype: Any) -> str:
    name = str(dtype)[len("torch.") :]
    return _SHORT.get(name, name)


def dtype_of(name: str) -> Any:
    dtype = getattr(torch, next((k for k, v in _SHORT.items() if v == name), name), None)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"{name} is no type of this PyTorch")
    return dtype


def leaves(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The tensors in a result, each with its path."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif depth < _DEEPEST:
        items: Any = ()
        if isinstance(value, Mapping):
            items = value.items()
        elif isinstance(value, (list, tuple)):
            items = enumerate(value)
        elif dataclasses.is_dataclass(value):
            items = ((f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value))
        for key, item in items:
            yield from leaves(item, f"{name}.{key}" if name else str(key), depth + 1)


def is_dense(t: Any) -> bool:
    plain = type(t).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    odd = t.is_meta or t.is_nested or t.is_quantized or t.layout != torch.strided
    return bool(plain and not odd and not torch._C._functorch.is_functorch_wrapped_tensor(t))


def _densified(t: Any) -> Any:
    """None if its values cannot be had."""
    t = getattr(t, "_local_tensor", t)
    if type(t) in (torch.Tensor, torch.nn.Parameter) and not t.is_meta:
        if t.is_nested:
            t = t.to_padded_tensor(0)
        elif t.is_quantized:
            t = t.dequantize()
        elif t.layout != torch.strided:
            t = t.to_dense()
    return t if is_dense(t) else None


@functools.cache
def _multipliers(device: Any) -> Any:
    """Odd, and the same on every device and version: only integer arithmetic makes them."""
    x = torch.arange(1, _BLOCK + 1, dtype=torch.int64, device=device)
    for _ in range(3):
        x = x * (_ODD - (1 << 64))
        x = x ^ (x >> 29)
    return x | 1


def _bytes_in_rows(t: Any, rows: int) -> Any:
    flat = t.detach().resolve_conj().resolve_neg().contiguous().view(-1)
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8).view(rows, -1)


def digests(t: Any, rows: int = 1) -> list[str]:
    """64 bits for each of `rows` equal pieces, of the elements in their logical order."""
    if not t.numel():
        return ["0" * 16] * rows
    data = _bytes_in_rows(t, rows)
    length = data.shape[1]
    if length % 8 or data.storage_offset() % 8 or data.data_ptr() % 8:
        data = torch.cat([data, data.new_zeros(rows, -length % 8 + 8)], 1)
        data = data[:, : length + -length % 8]
    words, multipliers = data.view(torch.int64), _multipliers(t.device)
    sums = []
    for block in words.split(_BLOCK, 1) if length > 8 * _BLOCK else [words]:
        # Folding the high bits down keeps flipped signs from cancelling. By 32 it would not.
        sums.append((block >> 29).add_(block).mul_(multipliers[: block.shape[1]]).sum(1))
    totals = [length] * rows
    for row_sums in torch.stack(sums).tolist() if len(sums) > 1 else [sums[0].tolist()]:
        totals = [(total + part) * _ODD & _WORD for total, part in zip(totals, row_sums)]
        totals = [total ^ total >> 32 for total in totals]
    return [f"{total:016x}" for total in totals]


def _weight_digest(t: Any) -> str:
    """In one pass over memory. It is weaker, but only names a difference that outputs show."""
    data = _bytes_in_rows(t, 1)[0]
    folded = len(data) - len(data) % (8 * math.prod(_FOLD))
    if data.storage_offset() % 8 or data.data_ptr() % 8:
        data = data.clone()
    sums = data[:folded].view(torch.int64).view(-1, *_FOLD).sum(1)
    return digests(torch.cat([sums.view(-1).view(torch.uint8), data[folded:]]))[0]


def to_bytes(t: Any) -> bytes:
    data = _bytes_in_rows(t, 1).cpu() if t.numel() else None
    if data is None:
        return b""
    return bytes((ctypes.c_char * data.numel()).from_address(data.data_ptr()))


def from_bytes(tensor: Tensor) -> Any:
    data = torch.frombuffer(bytearray(tensor["_read"]()), dtype=torch.uint8)
    return data.view(dtype_of(tensor["dtype"])).view(tensor["shape"])


def _statistics(t: Any, sample: Any) -> list[float]:
    """Minimum, maximum and root mean square, then the extremes of the sample."""
    if t.dtype not in (torch.float32, torch.float64, torch.float16, torch.bfloat16):
        return []
    norm = torch.linalg.vector_norm(t, dtype=torch.promote_types(t.dtype, torch.float32))
    low, high, rms = *map(float, torch.aminmax(t)), float(norm) / math.sqrt(t.numel())
    stats = [low, high, float(f"{rms:.4g}")]
    if sample is not None:
        stats += map(float, torch.aminmax(sample))
    if not all(map(math.isfinite, stats)):
        return []
    return stats if t.dtype == torch.float64 else [float(f"{x:.9g}") for x in stats]


@dataclasses.dataclass
class Memory:
    """What is known of one storage."""

    maker: int | None = None  # The record that wrote to it last.
    blank: bool = False  # From `empty`, and not written by any operation since.
    opaque: bool = False  # A kernel's workspace or seed.
    touched: bool = False  # An operation of this run wrote to it.
    older: bool = False  # It is changed in place, and this run did not make it.
    order: str = ""  # "time" if positions come before samples.
    names: dict[int, str] = dataclasses.field(default_factory=dict)  # Weights, by their offsets.
    digests: dict[Any, str] = dataclasses.field(default_factory=dict)


class Describer:
    def __init__(self) -> None:
        self.memories: weakref.WeakKeyDictionary[Any, Memory] = weakref.WeakKeyDictionary()
        self.call: Call | None = None

    def memory(self, t: Any) -> Memory:
        if not is_dense(t):
            return Memory()
        storage = t.untyped_storage()
        if (memory := self.memories.get(storage)) is None:
            memory = self.memories[storage] = Memory()
        return memory

    def will_overwrite(self, tensors: list[Any]) -> None:
        for memory in map(self.memory, tensors):
            memory.older |= not memory.touched

    def written(self, t: Any, maker: int | None, blank: bool = False) -> Memory:
        memory = self.memory(t)
        memory.maker, memory.blank, memory.touched = maker, blank, True
        memory.digests.clear()
        return memory

    def describe(self, t: Any, arg: str, fully: bool, fresh: bool = False) -> Tensor:
        """`fully` adds statistics, and digests of parts for a side with other shapes."""
        memory, dtype = self.memory(t), name_of(t.dtype)
        if not is_dense(t) and (t := _densified(t)) is None:
            return {"arg": arg, "dtype": dtype, "shape": []}
        tensor: Tensor = {"arg": arg, "dtype": name_of(t.dtype), "shape": list(t.shape)}
        hashed, is_weight = t, bool(memory.names) and not fully
        if memory.names:
            tensor["name"] = memory.names.get(t.storage_offset(), next(iter(memory.names.values())))
            if is_weight and t.dim() == 2 and t.stride(0) < t.stride(1):
                hashed = t.t()  # A linear layer's view of its weight, which would need a copy.
        elif memory.maker is None:
            fully = fresh = True  # It came from outside, where it may also change unseen.
        view = t.numel() if hashed.is_contiguous() else (hashed.shape, hashed.stride())
        key = (t.storage_offset(), t.dtype, view, is_weight, t.is_inference() or t._version)
        if fresh or key not in memory.digests:
            if len(memory.digests) > 4096 or (fresh and memory.names):  # A fused optimiser's work.
                memory.digests.clear()
            is_large = is_weight and t.numel() > 4 * _BLOCK
            memory.digests[key] = _weight_digest(hashed) if is_large else digests(hashed)[0]
        tensor.update(digest=memory.digests[key], _tensor=t)
        if memory.maker is not None:
            tensor["from"] = memory.maker
        if memory.order:
            tensor["order"] = memory.order
        if fully and t.numel():
            sample = None if memory.names else self._add_parts(tensor, t)
            if stats := _statistics(t, sample):
                tensor["stats"] = stats
        return tensor

    def _add_parts(self, tensor: Tensor, t: Any) -> Any:
        """Returns the first sample, if there are others."""
        call = self.call
        if not call or not (layout := call.layout(tensor["shape"], tensor.get("order", ""))):
            return None
        shape, samples, positions = layout
        first = t.reshape(shape).narrow(samples, 0, 1)
        if positions is not None and (columns := [c - call.past for c in call.sampled()]):
            rows = first.movedim(positions, 0)
            if len(columns) < call.tokens:
                rows = rows[torch.tensor(columns, device=t.device)]
            tensor["positions"] = "".join(d[:POSITION_DIGITS] for d in digests(rows, len(columns)))
        if call.batch == 1:
            return None
        tensor["sample"] = digests(first)[0]
        return first
