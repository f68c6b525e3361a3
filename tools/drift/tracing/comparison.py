"""Compares two sides record by record, and tells a difference of its own from an inherited one."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from drift.tracing.alignment import Leader, is_within
from drift.tracing.difference import Difference, by_digests
from drift.tracing.findings import Finding, Findings
from drift.tracing.sharing import Frame, Part, whole
from drift.tracing.trace_file import COMPILED, ROOT, Record, Tensor

_REMEMBERED = 4096  # Operations whose fate is kept for those that read their outputs.
Pair = tuple[Tensor, Tensor, Difference]


class Values(Protocol):
    """What the follower can do while its tensors exist."""

    def measure(self, a: Tensor, b: Tensor, part: Part) -> Difference: ...
    def judge(self, a: Record, b: Record, pairs: list[Pair]) -> dict[str, Any]: ...
    def adopt(self, pairs: list[Pair]) -> bool: ...


class _Fate(NamedTuple):
    state: str  # same, differs, alone (the leader did not run it), unknown or unshared
    place: Record  # Where it ran.
    partner: int | None = None


def _is_float(tensor: Tensor) -> bool:
    return bool(tensor["dtype"].startswith(("f", "bf", "complex")))


def _place(record: Record) -> Record:
    keys = ("op", "module", "phase", "source", "site", "random")
    return {key: record[key] for key in keys if key in record}


def _paired(a: Record, b: Record, key: str) -> list[tuple[Tensor, Tensor]]:
    theirs = {tensor.get("arg") or i: tensor for i, tensor in enumerate(a.get(key, ()))}
    ours = {tensor.get("arg") or i: tensor for i, tensor in enumerate(b.get(key, ()))}
    return [(theirs[name], ours[name]) for name in ours if name in theirs]


def _reduces_more(a: Record, b: Record) -> bool:
    """Whether an output of one size comes from inputs of two sizes, as a mean over a batch does."""
    return any(x["shape"] != y["shape"] for x, y in _paired(a, b, "inputs")) and any(
        x["shape"] == y["shape"] and math.prod(x["shape"]) for x, y in _paired(a, b, "outputs")
    )


class Comparison:
    """`labels` names the leader and the follower. Without `causes`, only outputs are compared.

    `even` says that the sides are known to call their models on the same shapes.
    """

    def __init__(
        self,
        records: Iterator[Record],
        labels: tuple[str, str],
        values: Values | None = None,
        revisit: bool = False,
        piped: bool = False,
        causes: bool = True,
        even: bool = False,
    ) -> None:
        self.findings = Findings(labels)
        self.values, self.causes, self.even = values, causes, even
        self.leader = Leader(records, revisit, piped, self._leader_alone)
        self.fates: OrderedDict[int, _Fate] = OrderedDict()
        self.leader_only: Record | None = None  # The latest such operation.
        # Operations that one side alone ran made a difference, which their module's end will size.
        self.suspect: Finding | None = None

    def _leader_alone(self, a: Record) -> None:
        if a["kind"] == "op":
            self.leader_only = _place(a)
        frame = self.leader.frame
        if not (a.get("read") and frame and not frame.is_identity):
            self.findings.alone(0, a)

    def _remember(self, n: int, fate: _Fate) -> None:
        self.fates[n] = fate
        if len(self.fates) > _REMEMBERED:
            self.fates.popitem(last=False)

    def _state(self, tensor: Tensor) -> str:
        fate = self.fates.get(tensor.get("from", -1))
        return fate.state if fate else ""

    def _compare(self, a: Tensor, b: Tensor, frame: Frame) -> Difference | None:
        if "digest" not in a or "digest" not in b:
            return None
        same_shape = a["shape"] == b["shape"]
        if same_shape and (a["dtype"], a["digest"]) == (b["dtype"], b["digest"]):
            return Difference(False, whole(b["shape"]))
        part = whole(b["shape"]) if same_shape and "name" in b else frame.part(a, b)
        if part is None:
            return None
        if self.values and "_read" in a and "_tensor" in b:
            return self.values.measure(a, b, part)
        return by_digests(a, b, part, frame)

    def feed(self, b: Record) -> None:
        if b["kind"] == "call":
            self._blame_suspect()
            is_paired, frame = self.leader.begin_call(b), self.leader.frame
            if frame and not frame.is_identity and not self.findings.call:
                self.findings.forget_preparation()
                for n, fate in self.fates.items():
                    self.fates[n] = fate._replace(state=fate.state.replace("differs", "unknown"))
            self.findings.begin_call(b, is_paired, frame)
        elif "outputs" in b:
            frame = self.leader.frame
            if b.get("read") and frame and not frame.is_identity:
                return  # What a program prints of a larger batch may well differ.
            a = self.leader.match(b) if frame else None
            if a is None or frame is None:
                self.findings.alone(1, b)
                state = "differs" if "differs" in map(self._state, b.get("inputs", ())) else "alone"
                self._remember(b["n"], _Fate(state, _place(b)))
            else:
                state = self._settle(a, b, frame)
                self._remember(b["n"], _Fate(state, _place(b), a["n"]))

    def finish(self) -> None:
        self._blame_suspect()
        while self.leader.begin_call(None):
            self.findings.extra_calls[0] += 1

    def _blame_suspect(self) -> None:
        if self.suspect:
            self.findings.cause(self.suspect)
            self.suspect = None

    def _settle(self, a: Record, b: Record, frame: Frame) -> str:
        """Returns the state in which the follower's outputs are left."""
        outputs = [(x, y, self._compare(x, y, frame)) for x, y in _paired(a, b, "outputs")]
        known = [(x, y, found) for x, y, found in outputs if found]
        pairs = [pair for pair in known if pair[2].differs]
        unknown = len(outputs) - len(known) if outputs else 1
        if "final" in b and frame.is_identity and outputs:
            unknown += len(a["outputs"]) + len(b["outputs"]) - 2 * len(outputs)
            self.findings.note_shapes(known, same_input=bool(frame.b.rows))
        self.findings.note(a, b, known, unknown)
        if not self.causes:
            return ""
        if b["kind"] != "op":
            self._settle_result(a, b, pairs, frame)
            return ""
        if "unshared" in map(self._state, b.get("inputs", ())) and pairs:
            state = "unshared"
        elif not pairs:
            state = "same" if known else "unknown"
        else:
            state = self._explain(a, b, pairs, frame)
        if state in ("unknown", "unshared"):
            self.findings.counts["not_compared"] += 1
        else:
            self.findings.counts["compared"] += 1
            self.findings.counts["differing"] += bool(pairs)
        return state

    def _inputs(self, a: Record, b: Record, frame: Frame) -> tuple[list[Pair], bool]:
        """Those that differ, and whether the others are known to be equal."""
        paired = _paired(a, b, "inputs")
        sure = len(paired) == len(a.get("inputs", ())) == len(b.get("inputs", ()))
        differing = []
        for x, y in paired:
            found = self._compare(x, y, frame)
            fate = self.fates.get(y.get("from", -1))
            if found is None and fate and fate.state == "differs":
                found = Difference(True, whole(y["shape"]))
            if found and found.differs:
                differing.append((x, y, found))
            elif found is None:
                sure &= bool(fate and fate.state == "same" and fate.partner == x.get("from"))
        return differing, sure

    def _explain(self, a: Record, b: Record, pairs: list[Pair], frame: Frame) -> str:
        alike = frame.is_identity and pairs[0][2].part.is_whole
        if not alike and not _is_float(pairs[0][1]):
            return "unknown"  # Indices and masks follow the shapes. Their readers will tell.
        inputs, sure = self._inputs(a, b, frame)
        if all(found.part.guessed for *_, found in pairs) and (inputs or not sure):
            return "unknown"
        finding = self.findings.describe(a, b, pairs)
        fresh = [pair for pair in inputs if not self._is_inherited(pair[1])]
        inherits = len(fresh) < len(inputs)
        if fresh:
            self._name_input(finding, a, b, fresh[0])
        elif not inherits:
            self._name_own(finding, a, b, pairs, sure, frame)
        kind, blamed = finding["kind"], finding["module"]
        if inherits and kind in ("operation", "sequence"):
            self.findings.counts["inherited"] += 1
            return "differs"
        if kind == "unshared" and not blamed:
            return "unshared"
        is_open = blamed not in ("", ROOT) and is_within(b.get("module", ""), blamed)
        if kind == "sequence" and is_open and "phase" not in b:
            self.suspect = self.suspect or finding
            return "differs"
        if kind == "sequence" and blamed and "phase" not in b:
            finding["reason"] = "to be judged, the differing operations need a module of their own"
        self.findings.cause(finding)
        # Adopting the leader's padding or mask would spoil a batch that is meant to be another.
        preparing = not (self.even or self.findings.call) and kind not in ("operation", "random")
        return "same" if not (inherits or preparing) and self._adopt(pairs) else "differs"

    def _name_own(
        self, finding: Finding, a: Record, b: Record, pairs: list[Pair], sure: bool, frame: Frame
    ) -> None:
        """No input is known to differ."""
        if b.get("random"):
            finding["kind"] = "random"
            return
        self._judge(finding, a, b, pairs)
        if finding["verdict"] == "rounding" or self.findings.labels[1] in finding.get("wrong", ()):
            return
        # The leader was judged on the follower's inputs, which may not be all that it read.
        if _reduces_more(a, b):
            finding["kind"] = "unshared"
        elif a.get("args") != b.get("args") and frame.is_identity and pairs[0][2].part.is_whole:
            arguments = self.findings.by_side(a.get("args", ""), b.get("args", ""))
            finding.update(kind="argument", arguments=arguments)
        elif "errors" in finding and frame.moved and frame.keys.sizes[0] in _inner_sizes(a, b):
            finding["reason"] = "it reads positions that only one side has; check the mask"
        elif not sure:
            finding["reason"] = "some of its inputs could not be compared"
        else:
            return
        finding["verdict"] = "unclear"
        for key in ("case", "errors", "wrong"):
            finding.pop(key, None)

    def _is_inherited(self, tensor: Tensor) -> bool:
        forgotten = "from" in tensor and not self._state(tensor) and bool(self.findings.causes)
        return forgotten or self._state(tensor) == "differs"

    def _judge(self, finding: Finding, a: Record, b: Record, pairs: list[Pair]) -> None:
        if self.values and all("_read" in x for x, _, _ in pairs):
            finding.update(self.values.judge(a, b, pairs))
        else:
            finding["reason"] = "judging it needs the tensors' values"

    def _adopt(self, pairs: list[Pair]) -> bool:
        """The follower continues from the leader's output, so its next difference is its own."""
        if not self.values or not all("_read" in x for x, _, _ in pairs):
            return False
        self.findings.counts["adopted"] += 1
        return self.values.adopt(pairs)

    def _unpaired_maker(self, a: Record, tensor: Tensor, theirs: Tensor) -> Record | None:
        """The operation, run by one side only, that led to this tensor."""
        fate = self.fates.get(tensor.get("from", -1))
        if self.leader_only and self.leader_only["op"] == COMPILED and not fate:
            return self.leader_only
        made = (r for r in self.leader.waiting if r["n"] == theirs.get("from") and r["n"] < a["n"])
        leaders = next(map(_place, made), None)
        if fate and fate.partner is not None and fate.partner != theirs.get("from"):
            leaders = leaders or self.leader_only
        if fate and fate.state == "alone":
            compiled = self.leader_only and self.leader_only["op"] == COMPILED
            return self.leader_only if compiled else fate.place
        return leaders

    def _name_input(self, finding: Finding, a: Record, b: Record, pair: Pair) -> None:
        theirs, tensor, found = pair
        fate = self.fates.get(tensor.get("from", -1))
        maker = self._unpaired_maker(a, tensor, theirs)
        finding["input"] = tensor.get("arg", "")
        if "name" in tensor:
            name = tensor["name"]
            finding.update(
                kind="weight", input=b.get("module", "") + name if name.startswith(".") else name
            )
        elif maker and (maker.get("module") or maker["op"] == COMPILED or not b.get("module")):
            finding.update(self.findings.locate(maker), kind="sequence")
        else:
            maker = maker or (fate.place if fate else None)
            finding["kind"] = "random" if maker and maker.get("random") else "input"
            if found.max_abs is not None:
                finding.update(found.size)
            if maker:
                finding["made_by"] = self.findings.locate(maker)

    def _settle_result(self, a: Record, b: Record, pairs: list[Pair], frame: Frame) -> None:
        """At a module's end, differences that no pair of operations explains are the module's."""
        module = b.get("module", "")
        is_module = b["kind"] == "module"
        suspect = self.suspect if self.suspect and self.suspect["module"] == module else None
        pairs = [pair for pair in pairs if _is_float(pair[1]) or frame.is_identity or "final" in b]
        states = {self._state(y) for _, y, _ in pairs}
        if suspect and is_module and not pairs:
            self._blame_suspect()
        if not pairs or not (suspect or states - {"differs", "unshared", "unknown"}):
            return
        came_so = any(self._state({"from": n}) == "differs" for n in b.get("_makers", ()))
        if came_so or (not suspect and self._is_inherited(pairs[0][1])):
            self.suspect = None if suspect else self.suspect
            return
        finding = self.findings.describe(a, b, pairs)
        inputs, _ = self._inputs(a, b, frame)
        maker = suspect or self._unpaired_maker(a, pairs[0][1], pairs[0][0])
        if inputs and not suspect and not self.findings.causes:
            self._name_input(finding, a, b, inputs[0])
        elif maker:
            finding.update(self.findings.locate(maker), kind="sequence")
            if is_module:
                finding.update(module=module, **self.findings.unpaired_in(module))
                self._judge(finding, a, b, pairs)
        elif self.findings.causes:
            return
        else:
            finding["kind"] = "input"
        self.suspect = None if suspect else self.suspect
        self.findings.cause(finding)
        if is_module and all("from" in y for _, y, _ in pairs):
            state = "same" if self._adopt(pairs) else "differs"
            for _, y, _ in pairs:
                self._remember(y["from"], _Fate(state, _place(b), pairs[0][0].get("from")))


def _inner_sizes(a: Record, b: Record) -> set[int]:
    """Of the leader's axes that differ from the follower's, and that may be summed over."""
    sizes = set()
    for x, y in _paired(a, b, "inputs"):
        if len(x["shape"]) > 2:
            axes = (
                slice(-2, None) if "attention" in a["op"] or "bmm" in a["op"] else slice(-1, None)
            )
            sizes |= {m for m, n in zip(x["shape"][axes], y["shape"][axes]) if m != n}
    return sizes
