"""States one PyTorch operation as a problem of drift_bench's, and saves its tensors for it."""

from __future__ import annotations

import json
import math
import os
import tempfile
from typing import Any, NamedTuple

from drift.tracing.job import Job
from drift.tracing.judge import Output, arguments_of
from drift.tracing.tensors import name_of, to_bytes
from drift.tracing.trace_file import Record

_TYPES = {"f64": "F64", "f32": "F32", "f16": "F16", "bf16": "BF16", "int32": "I32"}
_MOST_COLUMNS = 1024  # Of a product that is only judged: those that differ most.
Shapes = dict[str, list[int]]


class _Problem(NamedTuple):
    op: str
    shapes: list[str]  # As --shape takes them, for the leader and the follower.
    inputs: dict[str, Any] | None = None  # None if drift_bench would compute something else.
    by_row: str = ""  # The inputs whose first axis is the output's.
    rows: int = 1  # How many of the output's leading axes count as that one.
    with_files: tuple[str, ...] = ()  # Flags that files do not make needless.


def _product(name: str, named: dict[str, Any], sides: list[Shapes]) -> _Problem:
    left, right = {"addmm": ("mat1", "mat2"), "baddbmm": ("batch1", "batch2")}.get(
        name, ("self", "mat2")
    )
    a, b, added = named[left], named[right], named["self"] if left != "self" else None
    storage = "".join("t" if t.stride(-1) != 1 and t.shape[-1] > 1 else "n" for t in (a, b))
    inputs, suffix = {"a": a, "b": b}, "" if storage == "nn" else f"_{storage}"
    if added is not None and added.dim() == 1:
        inputs["bias"], suffix = added.expand(b.shape[-1]), suffix + "_bias"
    elif added is not None:
        inputs["c"], suffix = added.expand(*a.shape[:-1], b.shape[-1]), suffix + "_beta1"
    shapes = []
    for side in sides:
        *batch, m, k = side[left]
        count = f"_b{batch[0]}" if batch and batch[0] > 1 else ""
        shapes.append(f"{m}x{side[right][-1]}x{k}{count}{suffix}")
    plain = named.get("alpha", 1) == named.get("beta", 1) == 1
    return _Problem("gemm", shapes, inputs if plain else None, "a c" if a.dim() == 2 else "a b c")


def _convolution(
    name: str, named: dict[str, Any], sides: list[Shapes], index: int
) -> _Problem | None:
    x, w = named["input"], named["weight"]
    if named["transposed"]:
        return None
    axes = x.dim() - 2
    steps = (("pad", "padding"), ("stride", "stride"), ("dil", "dilation"))
    options = [word + "x".join(map(str, (named[key] * axes)[:axes])) for word, key in steps]
    options.append(f"g{named['groups']}")
    shapes = []
    for side in sides:
        letters = "nc" + "dhw"[-axes:] + "k" + "trs"[-axes:]
        sizes = [*side["input"], w.shape[0], *w.shape[2:]]
        shapes.append("_".join([*map("{}{}".format, letters, sizes), *options]))
    if name != "convolution":
        wanted = [op for op, on in zip(("conv_dgrad", "conv_wgrad"), named["output_mask"]) if on]
        return _Problem(wanted[index], shapes) if index < len(wanted) else None
    inputs = {"x": x, "w": w} if named["bias"] is None else None
    return _Problem("conv_fwd", shapes, inputs, "x", 1, (f"--shape={'_'.join(options)}",))


def _rows(name: str, named: dict[str, Any], sides: list[Shapes], index: int) -> _Problem | None:
    key = "input" if "input" in named else "self"
    x = named[key]
    last = len(named.get("normalized_shape", [0])) == 1 and named.get("dim", -1) in (
        -1,
        x.dim() - 1,
    )
    if not last or not x.dim():
        return None
    shapes = [f"{math.prod(side[key][:-1])}x{side[key][-1]}" for side in sides]
    inputs = {"x": x.reshape(-1, x.shape[-1])}
    if "softmax" in name:
        return _Problem(name[1:], shapes, inputs, "x", x.dim() - 1)
    if name != "native_layer_norm":
        return _Problem("layer_norm_grad", shapes)
    inputs["w"] = x.new_ones(x.shape[-1]) if named["weight"] is None else named["weight"]
    inputs["bias"] = x.new_zeros(x.shape[-1]) if named["bias"] is None else named["bias"]
    flags = (f"--epsilon={named['eps']}",)
    return _Problem("layer_norm", shapes, None if index else inputs, "x", x.dim() - 1, flags)


def _attention(name: str, named: dict[str, Any], sides: list[Shapes]) -> _Problem:
    q, k = named["query"], named["key"]
    causal = "_causal" * bool(named.get("is_causal"))
    scale = f"_scale{named['scale']}" if named.get("scale") else ""
    shapes = []
    for side in sides:
        (batch, heads, queries, width), (_, groups, keys, _) = side["query"], side["key"]
        shapes.append(f"b{batch}_h{heads}_hkv{groups}_sq{queries}_sk{keys}_d{width}{causal}")
    if "backward" in name:
        return _Problem("attention_grad", shapes)
    # PyTorch aligns a causal mask at the top left, and drift_bench at the bottom right.
    alike = named.get("attn_mask", named.get("attn_bias")) is None
    alike &= not causal or q.shape[2] == k.shape[2]
    inputs = {"q": q, "k": k, "v": named["value"]} if alike else None
    flags = (f"--shape={(causal + scale)[1:]}",) if causal or scale else ()
    return _Problem("attention", shapes, inputs, "q k v", 1, flags)


def _problem(a: Record, b: Record, index: int) -> _Problem | None:
    name, named = b["op"].removeprefix("aten."), arguments_of(b)
    ours = {t["arg"]: t["shape"] for t in b["inputs"]}
    sides = [{**ours, **{t.get("arg", ""): t["shape"] for t in a.get("inputs", ())}}, ours]
    if name in ("mm", "addmm", "bmm", "baddbmm"):
        return _product(name, named, sides)
    if name in ("convolution", "convolution_backward"):
        return _convolution(name, named, sides, index)
    if name in ("_softmax", "_log_softmax", "native_layer_norm", "native_layer_norm_backward"):
        return _rows(name, named, sides, index)
    if name.startswith("_scaled_dot_product") and named["query"].dim() == 4:
        return _attention(name, named, sides)
    if name.rstrip("_") == "index_add" and named["dim"] == 0 and named["source"].dim():
        sizes = ((s["source"][0], math.prod(s["source"][1:]), s["self"][0]) for s in sides)
        return _Problem("scatter_add", ["n{}_d{}_into{}".format(*size) for size in sizes])
    if name == "sum" and named.get("dim") in (None, [-1], [named["self"].dim() - 1]):
        whole = named.get("dim") is None
        rows = (s["self"] if not whole else [math.prod(s["self"])] for s in sides)
        return _Problem("sum", [f"{math.prod(shape[:-1])}x{shape[-1]}" for shape in rows])
    return None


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
    by_row = problem.by_row.split()
    tensors = {k: t.cpu()[rows] if k in by_row else t.cpu() for k, t in problem.inputs.items()}
    for label, values in zip(job.labels, output.values):
        tensors[label] = values.reshape(len(rows), *values.shape[problem.rows :])[rows]
    first, second = (tensors[label] for label in job.labels)
    if problem.op == "gemm" and not job.save and first.shape[-1] > _MOST_COLUMNS:
        gaps = (first.double() - second.double()).abs().nan_to_num(math.inf).flatten(0, -2)
        columns = gaps.amax(0).topk(_MOST_COLUMNS).indices.sort().values
        tensors = {k: t if k == "a" else t[..., columns] for k, t in tensors.items()}
    return tensors


def case_of(a: Record, b: Record, output: Output, job: Job, keep: bool) -> dict[str, Any] | None:
    dtype = output.described[1]["dtype"]
    if dtype not in _TYPES or not (problem := _problem(a, b, output.position)):
        return None
    shapes = dict(sorted(zip(job.labels, problem.shapes)))
    case: dict[str, Any] = {"op": problem.op, "dtype": dtype, "shapes": shapes}
    if keep and problem.inputs and (tensors := _shared_tensors(problem, output, job)):
        path = _save(job.save or job.folder, problem.op, tensors)
        files = (f"--tensor={name}={path}:{name}" for name in problem.inputs)
        case.update(file=path, flags=[f"--op={problem.op}", *problem.with_files, *files])
    return case
