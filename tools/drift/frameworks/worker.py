"""Answers kernels/python/. Each message is a line of JSON, whose `do` names a method below.

Tensors lie in a file that both processes map. An answer that has `error` says that the request
failed, and its `kind` whether that was "unavailable" or "unsupported" instead.
"""

from __future__ import annotations

import dataclasses
import importlib
import json
import mmap
import socket
from collections.abc import Callable
from typing import Any

from drift.frameworks import native
from drift.frameworks.base import (
    Failed,
    Framework,
    Json,
    Operand,
    Problem,
    Query,
    Unavailable,
    Unsupported,
    Variant,
)

Opener = Callable[[str, Any], Framework]
_ALIGNMENT = 256
_MOST_LETTERS = 400  # Of an error. PyTorch's can list every back end that it has.


def _problem(given: Json) -> Problem:
    operands = {
        key: [
            Operand(each["name"], each["dtype"], tuple(each["shape"]), tuple(each["strides"]))
            for each in given[key]
        ]
        for key in ("inputs", "outputs")
    }
    return Problem(**{**given, **operands})


def _opener(module: str) -> Opener:
    try:
        found: Opener = importlib.import_module(f"drift.frameworks.{module}").open_framework
    except ModuleNotFoundError as error:
        if f"{error.name}_backend" != module:
            raise
        remedy = "pip install it there, or name another with --python"
        raise Unavailable(f"it is not installed in this Python; {remedy}") from None
    return found


class _Worker:
    def __init__(self, opener: Opener | None) -> None:
        self._opener = opener
        self.framework: Framework | None = None

    def open(self, request: Json) -> Json:
        self._path = request["memory"]
        self._memory = memoryview(b"")
        self._copies: dict[int, tuple[Any, Any]] = {}  # By block: what it is a copy of, and it.
        self._subject: Any = None
        self._bound: tuple[Any, Callable[[], Any]] | None = None
        gpu = request["gpu"]
        opener = self._opener or _opener(request["module"])
        self.framework = framework = opener(request["argument"], gpu)
        why_not = "no GPU was asked for" if gpu is None else framework.why_no_gpu()
        return {
            "operations": framework.operations,
            "libraries": framework.libraries(),
            "gpu": why_not or native.gpu_facts(gpu),
        }

    def list(self, request: Json) -> Json:
        assert self.framework is not None
        variants = self.framework.variants(_problem(request["problem"]), Query(**request["query"]))
        return {"variants": [dataclasses.asdict(variant) for variant in variants]}

    def run(self, request: Json) -> Json:
        assert self.framework is not None
        result = self._call(request)()
        values = result if isinstance(result, tuple) else (result,)
        outputs = self._problem.outputs
        if len(values) != len(outputs):
            names = ", ".join(output.name for output in outputs)
            raise ValueError(f"it returned {len(values)} values, and not {names}")
        for value, output, place in zip(values, outputs, request["outputs"]):
            self.framework.store(value, output, self._raw(output, place), self._problem.on_gpu)
        return {}

    def time(self, request: Json) -> Json:
        assert self.framework is not None
        call = self._call(request)
        return self.framework.time(call, request["count"], request["method"], self._problem.on_gpu)

    def free(self, request: Json) -> Json:
        if self.framework is not None and request["block"] in self._copies:
            del self._copies[request["block"]]
            self._bound = None
            self.framework.release()
        return {}

    def _raw(self, operand: Operand, place: Json) -> memoryview:
        end = place["at"] + operand.size
        if end > len(self._memory):
            with open(self._path, "r+b") as file:
                self._memory = memoryview(mmap.mmap(file.fileno(), 0))
        return self._memory[place["at"] : end]

    def _call(self, request: Json) -> Callable[[], Any]:
        assert self.framework is not None
        subject = request["problem"], request["variant"]
        if subject != self._subject:
            self._subject = self._bound = None
            self._problem = _problem(request["problem"])
            self._bind = self.framework.prepare(self._problem, Variant(**request["variant"]))
            self._subject = subject
        inputs, on_gpu = self._problem.inputs, self._problem.on_gpu
        # A product's c comes last, and lies where its output will.
        places = [*request["inputs"], *request["outputs"]][: len(inputs)]
        if self._bound is None or self._bound[0] != places:
            self._bound = None
            for operand, place in zip(inputs, places):
                source = operand, place, on_gpu
                if self._copies.get(place["block"], [None])[0] != source:
                    raw, offset = self._raw(operand, place), place["at"] % _ALIGNMENT
                    copy = self.framework.adopt(operand, raw, offset, on_gpu)
                    self._copies[place["block"]] = source, copy
            self._bound = places, self._bind(*(self._copies[each["block"]][1] for each in places))
        return self._bound[1]


def _refusal(error: Exception, framework: Framework | None) -> Json:
    text = " ".join(str(error).split())[:_MOST_LETTERS]
    if isinstance(error, Unavailable):
        return {"error": text, "kind": "unavailable"}
    if isinstance(error, Unsupported) or (framework is not None and framework.declines(error)):
        return {"error": text, "kind": "unsupported"}
    return {"error": text if isinstance(error, Failed) else f"{type(error).__name__}: {text}"}


def serve(channel: socket.socket, open: Opener | None = None) -> None:
    """Returns when the other side has gone. `open` stands in for a module's `open_framework`."""
    worker = _Worker(open)
    for line in channel.makefile("rb"):
        request = json.loads(line)
        try:
            answer = getattr(worker, request["do"])(request)
        except Exception as error:
            answer = _refusal(error, worker.framework)
        channel.sendall(json.dumps(answer).encode() + b"\n")
