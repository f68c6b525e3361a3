"""States one PyTorch operation as a problem of drift_bench's, and saves its tensors for it."""

from __future__ import annotations

import json
import math
import os
import tempfile
from typing import Any, NamedTuple

import torch

from drift.tracing.job import Job
from drift.tracing.judge import Output, arguments_of
from drift.tracing.tensors import name_of, to_bytes
from drift.tracing.trace_file import Record

_TYPES = {"f64": "F64", "f32": "F32", "f16": "F16", "bf16": "BF16"}
_MOST_COLUMNS = 1024  # Of a product that is only judged: those that differ most.


class _Problem(NamedTuple):
    op: str
    shape: str  # As --shape takes it.
    inputs: dict[str, Any] | None = None  # None if drift_bench would compute something else.
    by_row: str = ""  # The inputs whose first axis is the output's.
    rows: int = 1  # How many of the output's leading axes count as that one.
    with_files: tuple[str, ...] = ()  # Flags that files do not make needless.


def _product(named: dict[str, Any]) -> _Problem:
    *added, a, b = (t for name, t in named.items() if torch.is_tensor(t) and name != "out")
    *batch, m, k = a.shape
    storage = "".join("t" if t.stride(-1) != 1 and t.shape[-1] > 1 else "n" for t in (a, b))
    shape = f"{m}x{b.shape[-1]}x{k}" + (f"_b{batch[0]}" if batch and batch[0] > 1 else "")
    shape += "" if storage == "nn" else f"_{storage}"
    inputs = {"a": a, "b": b}
    if added and added[0].dim() == 1:
        inputs["bias"], shape = added[0].expand(b.shape[-1]), shape + "_bias"
    elif added:
        inputs["c"], shape = added[0].expand(*a.shape[:-1], b.shape[-1]), shape + "_beta1"
    plain = named.get("alpha", 1) == named.get("beta", 1) == 1
    return _Problem("gemm", shape, inputs if plain else None, "a b c" if batch else "a c")


def _convolution(name: str, named: dict[str, Any], index: int) -> _Problem | None:
    x, w = named["input"], named["weight"]
    if named["transposed"]:
        return None
    axes = x.dim() - 2
    steps = (("pad", "padding"), ("stride", "stride"), ("dil", "dilation"))
    options = [word + "x".join(map(str, (named[key] * axes)[:axes])) for word, key in steps]
    options.append(f"g{named['groups']}")
    letters = "nc" + "dhw"[-axes:] + "k" + "trs"[-axes:]
    shape = "_".join([*map("{}{}".format, letters, [*x.shape, len(w), *w.shape[2:]]), *options])
    if name != "convolution":
        wanted = [op for op, on in zip(("conv_dgrad", "conv_wgrad"), named["output_mask"]) if on]
        return _Problem(wanted[index], shape) if index < len(wanted) else None
    inputs = {"x": x, "w": w} if named["bias"] is None else None
    return _Problem("conv_fwd", shape, inputs, "x", 1, (f"--shape={'_'.join(options)}",))


def _rows(name: str, named: dict[str, Any], index: int) -> _Problem | None:
    x = named["input" if "input" in named else "self"]
    last = x.dim() - 1
    if last < 0 or named.get("dim", -1) not in (-1, last):
        return None
    if len(named.get("normalized_shape", [0])) > 1:
        return None
    shape, inputs = f"{math.prod(x.shape[:-1])}x{x.shape[-1]}", {"x": x}
    if "softmax" in name:
        return _Problem(name[1:], shape, inputs, "x", last)
    if name != "native_layer_norm":
        return _Problem("layer_norm_grad", shape)
    inputs["w"] = x.new_ones(x.shape[-1]) if named["weight"] is None else named["weight"]
    inputs["bias"] = x.new_zeros(x.shape[-1]) if named["bias"] is None else named["bias"]
    flags = (f"--epsilon={named['eps']}",)
    return _Problem("layer_norm", shape, None if index else inputs, "x", last, flags)


def _attention(name: str, named: dict[str, Any]) -> _Problem:
    q, k = named["query"], named["key"]
    (batch, heads, queries, width), (_, groups, keys, _) = q.shape, k.shape
    causal = "_causal" * bool(named.get("is_causal"))
    shape = f"b{batch}_h{heads}_hkv{groups}_sq{queries}_sk{keys}_d{width}{causal}"
    if "backward" in name:
        return _Problem("attention_grad", shape)
    # PyTorch aligns a causal mask at the top left, and drift_bench at the bottom right.
    alike = named.get("attn_mask", named.get("attn_bias")) is None
    alike &= not causal or queries == keys
    options = causal + (f"_scale{named['scale']}" if named.get("scale") else "")
    flags = (f"--shape={options[1:]}",) if options else ()
    inputs = {"q": q, "k": k, "v": named["value"]} if alike else None
    return _Problem("attention", shape, inputs, "q k v", 1, flags)


def _problem(op: str, named: dict[str, Any], index: int) -> _Problem | None:
    name = op.removeprefix("aten.")
    if name in ("mm", "addmm", "bmm", "baddbmm"):
        return _product(named)
    if name in ("convolution", "convolution_backward"):
        return _convolution(name, named, index)
    if name in ("_softmax", "_log_softmax", "native_layer_norm", "native_layer_norm_backward"):
        return _rows(name, named, index)
    if name.startswith("_scaled_dot_product") and named["query"].dim() == 4:
        return _attention(name, named)
    if name in ("index_add", "index_add_") and named["dim"] == 0 and named["self"].dim():
        n, *rest = named["source"].shape
        return _Problem("scatter_add", f"n{n}_d{math.prod(rest)}_into{len(named['self'])}")
    if name == "sum" and named.get("dim") is None:
        return _Problem("sum", f"1x{named['self'].numel()}")
    if name == "sum" and named["dim"] in ([-1], [named["self"].dim() - 1]):
        *rows, width = named["self"].shape or [1]
        return _Problem("sum", f"{math.prod(rows)}x{width}")
    return None


def statement(op: str, named: dict[str, Any], index: int, dtype: str) -> str:
    """The --op and --shape that give one output, or nothing."""
    problem = _problem(op, named, index) if dtype in _TYPES else None
    return f"{problem.op} {problem.shape}" if problem else ""


def _save(folder: str, stem: str, tensors: dict[str, Any]) -> str:
    """As safetensors, which has bf16."""
    header, end = {}, 0
    for name, t in tensors.items():
        start, end = end, end + t.numel() * t.element_size()
        kind = _TYPES[name_of(t.dtype)]
        header[name] = {"dtype": kind, "shape": list(t.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    descriptor, path = tempfile.mkstemp(".safetensors", f"{stem}-", folder)
    with os.fdopen(descriptor, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(map(to_bytes, tensors.values()))
    return path


def _shared_tensors(problem: _Problem, output: Output, job: Job) -> dict[str, Any] | None:
    """The inputs of the shared rows, and each side's output under its label."""
    mask = output.mask.reshape(math.prod(output.mask.shape[: problem.rows]), -1)
    rows = mask.any(1)
    if problem.inputs is None or not mask[rows].all():
        return None
    tensors = {name: t.cpu() for name, t in problem.inputs.items()}
    for name in tensors.keys() & problem.by_row.split():
        tensors[name] = tensors[name].reshape(len(rows), *tensors[name].shape[problem.rows :])[rows]
    for label, values in zip(job.labels, output.values):
        tensors[label] = values.reshape(len(rows), *values.shape[problem.rows :])[rows]
    first, second = (tensors[label] for label in job.labels)
    if problem.op == "gemm" and not job.save and first.shape[-1] > _MOST_COLUMNS:
        gaps = (first.double() - second.double()).abs().nan_to_num(math.inf).flatten(0, -2)
        columns = gaps.amax(0).topk(_MOST_COLUMNS).indices.sort().values
        tensors = {k: t if k == "a" else t[..., columns] for k, t in tensors.items()}
    return tensors


def saved(record: Record, output: Output, job: Job) -> dict[str, Any] | None:
    """The file of the tensors, and the flags that make drift_bench read its inputs."""
    problem = _problem(record["op"], arguments_of(record), output.position)
    if not problem or not problem.inputs or not (tensors := _shared_tensors(problem, output, job)):
        return None
    path = _save(job.save or job.folder, problem.op, tensors)
    files = (f"--tensor={name}={path}:{name}" for name in problem.inputs)
    return {"file": path, "flags": [f"--op={problem.op}", *problem.with_files, *files]}
