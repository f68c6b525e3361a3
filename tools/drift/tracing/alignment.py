"""Finds, for each record of the following side, the leading side's record of the same work."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from drift.tracing.sharing import Call, Frame
from drift.tracing.trace_file import ROOT, Record, tensors_of

_WINDOW = 256  # How far ahead or behind an operation is looked for.
_NEAR = 8
_MOST_BYTES = 1 << 29  # Of values that wait, from a pipe. Beyond it, digests must do.
# The same work under the names that devices and versions give it.
_ALIASES = (
    (
        re.compile(r"aten\._scaled_dot_product_\w+?attention(_backward)?(_for_cpu)?(_backward)?"),
        "sdpa",
    ),
    (re.compile(r"aten\._?(?:native|cudnn|miopen)_batch_norm\w*"), "batch_norm"),
)


def is_within(module: str, outer: str) -> bool:
    return module == outer or (outer == ROOT and module != "") or module.startswith(outer + ".")


def _key(record: Record) -> tuple[str, ...]:
    if "_key" not in record:
        op = record["op"]
        for pattern, name in _ALIASES:
            op = name + "_backward" * ("backward" in op) if pattern.fullmatch(op) else op
        place = (record.get(key, "") for key in ("module", "after", "phase"))
        record["_key"] = (record["kind"], op, *place)
    key: tuple[str, ...] = record["_key"]
    return key


def _line(record: Record) -> str:
    return str(record.get("site") or record.get("source"))


def _form(record: Record) -> object:
    shape = record["outputs"][0]["shape"] if record["outputs"] else []
    return shape if "read" in record else len(shape)


def is_collective(record: Record) -> bool:
    return bool("c10d" in record["op"])


class Leader:
    """Reads its records no further than needed. `alone` gets each one that found no partner.

    The nth call of a model is paired with the nth. With `revisit`, one call of the leader also
    serves the follower's next calls while they take its later positions or samples.
    """

    def __init__(
        self, records: Iterator[Record], revisit: bool, piped: bool, alone: Callable[[Record], None]
    ) -> None:
        self.records, self.revisit, self.piped, self.alone = records, revisit, piped, alone
        self.frame: Frame | None = Frame(Call(), Call())  # None once the leader has ended.
        self.waiting: list[Record] = []
        self.next_call: Record | None = None
        self.this_call: list[Record] = []

    def _read(self) -> Record | None:
        """The next record of this call."""
        while self.next_call is None and (record := next(self.records, None)):
            if record["kind"] == "call":
                self.next_call = record
            elif "outputs" in record:
                self.waiting.append(record)
                if self.revisit:
                    self.this_call.append(record)
                return record
        return None

    def _drop(self, count: int) -> None:
        dropped, self.waiting = self.waiting[:count], self.waiting[count:]
        for record in dropped:
            if not record.get("_met"):
                record["_met"] = True
                self.alone(record)

    def end_call(self) -> None:
        self._drop(len(self.waiting))
        while self._read():
            self._drop(1)

    def begin_call(self, record: Record | None) -> bool:
        """Whether the leader has another call."""
        b = Call.of(record) if record else Call()
        if record and self.revisit and self.frame and (frame := self.frame.continued(b)):
            self.frame, self.waiting = frame, list(self.this_call)
            return True
        self.end_call()
        call, self.next_call, self.this_call = self.next_call, None, []
        earlier = self.frame
        rows = None
        if call and earlier and b.past and earlier.samples.sizes == (call["batch"], b.batch):
            rows = earlier.samples.starts  # One new token does not identify its sample.
        self.frame = Frame(Call.of(call), b, rows) if call else None
        return call is not None

    def _lighten(self) -> None:
        held = [tensor for record in self.waiting for tensor in tensors_of(record)]
        total = sum(tensor.get("bytes", 0) for tensor in held)
        for tensor in held:
            if total > _MOST_BYTES:
                total -= tensor.pop("bytes", 0)
                tensor.pop("_read", None)

    def match(self, b: Record) -> Record | None:
        """The next of the same kind and place, and if one is near, from the same line."""
        key, module = _key(b), b.get("module", "")
        is_op = b["kind"] == "op" or "read" in b
        found = second_best = None
        index, furthest = 0, 2 * _WINDOW
        while found is None and (index < len(self.waiting) or self._read()):
            a = self.waiting[index]
            if _key(a) == key:
                if not is_op or _line(a) == _line(b):
                    found = index
                    break
                if second_best is None and _form(a) == _form(b):
                    second_best, furthest = index, index + _NEAR
            left = a["kind"] == "module" and "phase" not in {**a, **b}
            if left and is_within(module, a.get("module", "")):
                break
            index += 1
            if is_op and index > furthest:
                break
            if self.piped and index == len(self.waiting):
                self._lighten()
        if found is None and (found := second_best) is None:
            return None
        a = self.waiting.pop(found)
        a["_met"] = True
        self._drop(found if not is_op or is_collective(b) else max(0, found - _WINDOW // 4))
        return a
