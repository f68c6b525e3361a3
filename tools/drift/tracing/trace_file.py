"""The trace format: a line of JSON for each record, then the raw values that it announces."""

from __future__ import annotations

import functools
import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from drift.errors import UsageError, trying

VERSION = 1
MAIN = "main"  # The process whose records name none.
ROOT = "."  # The module that the program itself called.
COMPILED = "torch.compile"  # The operation that a compiled region counts as.
# Keys that start with "_" hold live objects, and are never written.
Record = dict[str, Any]
Tensor = dict[str, Any]

_START = b'{"drift_trace":'
_LONGEST_LINE = 1 << 24
_WORDS = "kind process op module after phase source site args device dtype digest name arg order"
_TYPES: dict[str, Any] = {
    **dict.fromkeys([*_WORDS.split(), "sample", "positions", "problem", "torch"], str),
    **dict.fromkeys(["n", "from", "bytes", "batch", "tokens", "past", "threads"], int),
    **dict.fromkeys(["shape", "lead", "trail"], [int]),
    **dict.fromkeys(["inputs", "outputs"], [dict]),
    "rows": [str],
    "stats": [float],
}
_NEEDED = {
    "process": (),
    "call": ("module", "batch", "tokens", "past", "lead", "trail", "rows"),
    **dict.fromkeys(["op", "module", "output"], ("n", "op", "outputs")),
    "end": ("status",),
}


def _public(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _public(item) for key, item in value.items() if key[0] != "_" and item != ""}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_public(item) for item in value]
    return value


def append(descriptor: int, record: Record, values: Sequence[Any] = ()) -> None:
    """Unbuffered and in one piece, so that a crash loses nothing and processes can share a file."""
    line = json.dumps(_public(record), separators=(",", ":"), allow_nan=False).encode()
    rest = memoryview(b"".join([line, b"\n", *values]))
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def tensors_of(record: Record) -> list[Tensor]:
    return [*record.get("inputs", ()), *record.get("outputs", ())]


def _fits(value: Any, kind: Any) -> bool:
    if isinstance(kind, list):
        return isinstance(value, list) and all(_fits(item, kind[0]) for item in value)
    if kind is float:
        return type(value) is float and math.isfinite(value)
    return type(value) is kind and (kind is not int or 0 <= value < 1 << 63)


def _check(record: Any) -> None:
    if not isinstance(record, dict) or not isinstance(record.get("kind"), str):
        raise ValueError("it is no record")

    def fields(item: dict[str, Any], needed: Sequence[str]) -> None:
        for key in (*needed, *item):
            mistyped = key in _TYPES and not _fits(item.get(key), _TYPES[key])
            if key not in item or key[:1] == "_" or mistyped:
                raise ValueError(f"bad or missing {key!r}")

    fields(record, _NEEDED.get(record["kind"], ()))
    for tensor in tensors_of(record):
        fields(tensor, ("dtype", "shape"))
    if record["kind"] == "call" and not record["batch"]:
        raise ValueError("bad or missing 'batch'")


def read(file: BinaryIO, process: str | None = None, check: bool = False) -> Iterator[Record]:
    """Ends at a record that was cut short. A tensor's `_read` gives its values, if it has any."""
    size = os.fstat(file.fileno()).st_size if file.seekable() else None
    latest: dict[str, list[Tensor]] = {}
    while (line := file.readline(_LONGEST_LINE)).endswith(b"\n") or len(line) == _LONGEST_LINE:
        if line.startswith(_START):
            continue
        record = json.loads(line)
        if check:
            _check(record)
        for tensor in tensors_of(record):
            if length := tensor.get("bytes"):
                if size is None:
                    if len(data := file.read(length)) < length:
                        return
                    tensor["_read"] = functools.partial(bytes, data)
                elif file.tell() + length > size:
                    return
                else:
                    tensor["_read"] = functools.partial(
                        os.pread, file.fileno(), length, file.tell()
                    )
                    file.seek(length, os.SEEK_CUR)
        owner = record.get("process", MAIN)
        if outputs := record.get("outputs"):
            if outputs[0].get("again") and owner in latest:
                outputs[0] = {**latest[owner][0], **outputs[0]}
            latest[owner] = outputs
        if record["kind"] in _NEEDED and process in (None, owner):
            yield record


@dataclass
class Contents:
    processes: dict[str, Record] = field(default_factory=dict)
    calls: int = 0
    operations: int = 0
    has_values: bool = False
    whole_bytes: int = 0  # Up to the end of the last whole record.
    status: Any = None  # The program's exit status, if the trace reaches its end.


def is_trace(path: str) -> bool:
    with trying(f"read {path}"), open(path, "rb") as file:
        return file.read(len(_START)) == _START


def survey(path: str) -> Contents:
    """Checks the whole file."""
    with trying(f"read {path}"), open(path, "rb") as file:
        number = 0
        try:
            head = json.loads(file.readline(_LONGEST_LINE))
            if head["drift_trace"] != VERSION:
                theirs = f"{path} has version {head['drift_trace']} of the trace format"
                raise UsageError(f"{theirs}, and this drift reads version {VERSION}")
            contents = Contents()
            for record in read(file, check=True):
                number, contents.whole_bytes = number + 1, file.tell()
                if record["kind"] == "process":
                    contents.processes[record.get("process", MAIN)] = record
                contents.calls += record["kind"] == "call"
                contents.operations += record["kind"] == "op"
                contents.has_values |= any("_read" in tensor for tensor in tensors_of(record))
                contents.status = record["status"] if record["kind"] == "end" else None
        except UsageError:
            raise
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is damaged after record {number}: {error}") from None
    return contents


def counterpart(process: str, others: Sequence[str]) -> str:
    """A lone process stands for rank 0."""
    return process if process in others else {MAIN: "rank 0", "rank 0": MAIN}.get(process, process)
