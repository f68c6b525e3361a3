"""Watches modules, compiled regions, backward passes, optimisers and what the program reads."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from drift.injection import after_import
from drift.tracing import places
from drift.tracing.calls import call_of, named_arguments
from drift.tracing.dispatch import Mode, suspend
from drift.tracing.judge import JUDGE_THREAD
from drift.tracing.patches import Patches
from drift.tracing.tensors import is_dense, leaves
from drift.tracing.timing import Rehearsal, now
from drift.tracing.trace_file import COMPILED, ROOT, Record

if TYPE_CHECKING:
    from drift.tracing.tracer import Tracer

_READS = ("__repr__", "__format__", "__array__", "__float__", "item", "tolist", "numpy")
_WRAPPERS = {"OptimizedModule": "_orig_mod", "DistributedDataParallel": "module"}
_MOST_RESULTS = 64
_CALLS_IN_DEPTH = 4


@dataclass
class _Visit:
    name: str
    after: str = ""  # The child that returned last.


def _unwrapped(module: Any) -> Any:
    while (inner := _WRAPPERS.get(type(module).__name__)) and inner in module._modules:
        module = module._modules[inner]
    return module


def original(function: Any) -> Any:
    """What torch.compile made this from, or None."""
    attributes = getattr(getattr(function, "__func__", function), "__dict__", {})
    return (
        None
        if "_torchdynamo_disable" in attributes
        else attributes.get("_torchdynamo_orig_callable")
    )


def _eager_form(module: Any) -> Any:
    """None unless it is compiled."""
    if "_orig_mod" in module._modules:
        return module._orig_mod
    if module._compiled_call_impl is not None:
        return module._call_impl
    return original(module.__dict__.get("forward"))


def _title(code: Any) -> str:
    return f"{os.path.basename(code.co_filename)}:{code.co_name}"


class Hooks:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.level = tracer, tracer.job.level
        self.mode = Mode(tracer) if self.level == "operations" else None
        self.patches, self.undo = Patches(), contextlib.ExitStack()
        self.names: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self.models: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
        self.stack: list[_Visit] = []
        self.phase = ""
        self.owner: int | None = None  # The thread that is inside a model.
        self.missed = 0  # Calls that other threads made meanwhile.
        self.seconds = self.step_began = 0.0
        self.compiled: set[str] = set()
        self.distributed = self.compiles = False
        self.rehearsal = Rehearsal()
        self.regions: list[tuple[FrameType, Callable[[Any], None]]] = []

    def installed(self) -> contextlib.ExitStack:
        """Until what this returns is closed."""
        self.patches = Patches()
        wrap = self.patches.wrap
        wrap(torch.nn.Module, "__call__", self._call)
        wrap(torch, "compile", self._compile)
        wrap(torch, "save", self._read)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.autograd, "grad", self._backward)
        for name in _READS:
            wrap(torch.Tensor, name, self._read)
        self.undo.callback(self.patches.remove)
        self.undo.enter_context(register_optimizer_step_pre_hook(self._before_step))
        self.undo.enter_context(register_optimizer_step_post_hook(self._after_step))
        if self.tracer.job.wait_for and torch.distributed.is_available():
            wrap(torch.distributed, "init_process_group", self._connect)
            launcher = "torch.distributed.launcher.api"
            after_import(
                launcher, lambda: wrap(sys.modules[launcher], "launch_agent", self._connect)
            )
        if self.tracer.job.regions:
            self.undo.callback(sys.setprofile, sys.getprofile())
            sys.setprofile(self._profile)
        if self.mode:
            self.undo.enter_context(self.mode)
        return self.undo

    def owns_thread(self) -> bool:
        return self.owner in (None, threading.get_ident()) or self.phase == "backward"

    def place(self) -> Record:
        place = {"phase": self.phase} if self.phase else {}
        if self.stack:
            place.update(module=self.stack[-1].name, after=self.stack[-1].after)
        return place

    def _clock(self) -> float:
        return now() - self.tracer.overhead

    def _connect(self, connect: Any, *args: Any, **kwargs: Any) -> Any:
        self.distributed = True
        with self.tracer.recording():
            self.tracer.wait_for_turn()
        return connect(*args, **kwargs)

    def _learn(self, module: Any, name: str) -> None:
        """Names it, and all that it holds."""
        model, prefix = _unwrapped(module), "" if name == ROOT else name
        self.names[module] = name
        for path, child in model.named_modules(prefix=prefix):
            self.names[child] = path.replace("._orig_mod", "") or ROOT
        if self.mode:
            for path, t in (*model.named_parameters(prefix), *model.named_buffers(prefix)):
                if is_dense(t) and not torch.nn.parameter.is_lazy(t):
                    names = self.tracer.describer.memory(t).names
                    names[t.storage_offset()] = path.replace("._orig_mod", "")
        self.models[model] = None

    def _call(self, call: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        tracer = self.tracer
        if not tracer.is_listening():
            is_ours = threading.current_thread().name.startswith(JUDGE_THREAD)
            self.missed += not (self.owns_thread() or is_ours)
            return call(module, *args, **kwargs)
        outermost = not self.stack and self.phase != "backward"
        if not outermost and self.level == "outputs" and not self.regions:
            if (eager := _eager_form(module)) is not None:
                return self._region(functools.partial(call, module), eager, None, *args, **kwargs)
            return call(module, *args, **kwargs)
        model = _unwrapped(module)
        title = type(model).__name__
        is_model = outermost and next(model.parameters(), None) is not None
        if is_model or module not in self.names:
            with tracer.recording():
                self._learn(module, ROOT if is_model else title)
        name = ROOT if is_model else title if outermost else self.names.get(module, title)
        run = functools.partial(call, module)
        if (eager := _eager_form(module)) is not None:
            run = functools.partial(self._region, run, eager, model)
        if self.stack and self.stack[-1].name == name:  # A wrapper's own model.
            return run(*args, **kwargs)
        arguments = named_arguments(model.forward, args, kwargs) if outermost else {}
        if outermost and tracer.job.rehearse:
            self.rehearsal.add(module, args, kwargs)
        rerun = None if model.training else (model if eager is None else eager, args, kwargs)
        with self._visiting(name, title if is_model else "", arguments, rerun) as returned:
            return returned(run(*args, **kwargs))

    @contextlib.contextmanager
    def _visiting(
        self, name: str, model: str, arguments: dict[str, Any], rerun: Any
    ) -> Iterator[Callable[[Any], Any]]:
        """Gives a function to pass the result through. `model` names a call that is paired."""
        tracer = self.tracer
        outermost = not self.stack and self.phase != "backward"
        record: Record = {"kind": "module", "op": "module", "module": name, "_rerun": rerun}
        record.update({"phase": self.phase} if self.phase else {})
        with contextlib.ExitStack() as leaving:
            if outermost:
                self.owner = threading.get_ident()
                leaving.callback(setattr, self, "owner", None)
                if self.mode and not torch._C._len_torch_dispatch_stack():  # A new thread.
                    leaving.enter_context(self.mode)
                with tracer.recording():
                    if model:
                        tracer.describer.call = call = call_of(arguments)
                        lists = {k: list(v) for k, v in call._asdict().items() if type(v) is tuple}
                        tracer.emit({"kind": "call", "module": model, **call._asdict(), **lists})
                    tracer.wait_for_turn()
                    inputs = list(leaves(arguments))[:4] if self.mode else []
                    record["inputs"] = [tracer.describer.describe(t, n, False) for n, t in inputs]
                    record.update(final=True, source=places.here()[0])
            if tracer.comparison and self.mode and rerun:
                record["_makers"] = [tracer.describer.memory(t).maker for _, t in leaves(rerun[1:])]
            began = self._clock() if outermost else 0

            def returned(result: Any) -> Any:
                if outermost and not self.phase:
                    self.seconds += self._clock() - began
                in_depth = self.level == "modules" and tracer.calls <= _CALLS_IN_DEPTH
                if outermost or ((self.mode or in_depth) and self.phase != "backward"):
                    self.result(record, result)
                return result

            self.stack.append(_Visit(name))
            try:
                yield returned
            finally:
                self.stack.pop()
                if self.stack:
                    self.stack[-1].after = name.rpartition(".")[2]

    def result(self, record: Record, value: Any) -> None:
        tracer = self.tracer
        with tracer.recording():
            outputs: list[Record] = []
            final = "final" in record
            for name, t in list(leaves(value))[: None if final else _MOST_RESULTS]:
                if self.mode and not outputs and not final:
                    brief, last = tracer.describer.describe(t, name, fully=False), tracer.previous
                    shapes = [brief["shape"], last.get("shape", [])]
                    alike = shapes[0][-1:] == shapes[1][-1:] and max(map(len, shapes)) < 4
                    same = all(brief.get(key, 0) == last.get(key) for key in ("digest", "dtype"))
                    if same and "from" in brief and (alike or shapes[0] == shapes[1]):
                        outputs.append({**last, **brief, "again": True})
                        continue
                outputs.append(tracer.describer.describe(t, name, fully=True, fresh=final))
            if outputs:
                tracer.emit({**record, "outputs": outputs})

    def _region(self, run: Any, eager: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Compiled code runs with nothing of ours in its way, and counts as one operation."""
        tracer, describer = self.tracer, self.tracer.describer
        self.compiles = True
        inputs = []
        if self.mode:
            with tracer.recording():
                weights = list(model.parameters()) if model is not None else []
                inputs = [describer.describe(t, n, False) for n, t in leaves([*args, kwargs])][:7]
                digests = (describer.describe(t, "", False).get("digest", "0") for t in weights)
                total = f"{sum(int(digest, 16) for digest in digests) % (1 << 64):016x}"
                whole = {"dtype": "list", "shape": [len(weights)], "digest": total}
                inputs += [{**whole, "arg": "weights", "name": "its weights"}] if weights else []
        with contextlib.ExitStack() as undo:
            undo.enter_context(self.patches.lifted())
            if suspend(self.mode) and self.mode:
                undo.callback(self.mode.__enter__)
            undo.callback(sys.setprofile, sys.getprofile())
            if self.tracer.job.regions:
                sys.setprofile(None)
            undo.callback(setattr, tracer, "quiet", False)
            tracer.quiet = True
            result = run(*args, **kwargs)
        if self.mode:
            with tracer.recording():
                tensors = [t for _, t in leaves(result)][:_MOST_RESULTS]
                for t in tensors:
                    describer.written(t, tracer.count)
                if outputs := [describer.describe(t, "", fully=True) for t in tensors]:
                    record = {"kind": "op", "op": COMPILED, **(tracer.place() or {})}
                    rerun = None if getattr(model, "training", False) else (eager, args, kwargs)
                    tracer.emit({**record, "inputs": inputs, "outputs": outputs, "_rerun": rerun})
        return result

    def _compile(self, compile_: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self.patches.lifted():
            made = compile_(*args, **kwargs)
        if (args[0] if args else kwargs.get("model")) is None:
            return lambda model: self.watched(made(model))
        return self.watched(made)

    def watched(self, compiled: Any) -> Any:
        """A compiled function, as a region. Modules are noticed when they are called."""
        eager = original(compiled) if isinstance(compiled, FunctionType) else None
        if eager is None:
            return compiled
        code = getattr(eager, "__code__", None)

        @functools.wraps(compiled)
        def region(*args: Any, **kwargs: Any) -> Any:
            if not self.patches.applied or not self.tracer.is_listening():
                return compiled(*args, **kwargs)
            if code is None or code.co_name == "forward":
                return self._region(compiled, eager, None, *args, **kwargs)
            self.compiled.add(_title(code))
            name, arguments = f"{code.co_name}()", named_arguments(eager, args, kwargs)
            with self._visiting(name, name, arguments, (eager, args, kwargs)) as returned:
                return returned(self._region(compiled, eager, None, *args, **kwargs))

        return region

    def _profile(self, frame: FrameType, event: str, value: Any) -> None:
        """Marks the eager calls of a function that the other side compiles."""
        if event == "return" and self.regions and self.regions[-1][0] is frame:
            self.regions.pop()[1](value)
        elif event == "call" and _title(frame.f_code) in self.tracer.job.regions:
            if not self.tracer.is_listening():
                return
            name, visit = f"{frame.f_code.co_name}()", contextlib.ExitStack()
            returned = visit.enter_context(self._visiting(name, name, dict(frame.f_locals), None))

            def leave(result: Any) -> None:
                with visit:
                    returned(result)

            self.regions.append((frame, leave))

    def output(self, what: str, name: str, value: Any, **more: Any) -> None:
        record = {"kind": "output", "op": what, "module": name, "final": True, **more}
        self.result({**record, "source": places.here()[0]}, value)

    def _read(self, read: Any, /, *args: Any, **kwargs: Any) -> Any:
        """What the program prints, saves or takes out of PyTorch is one of its outputs."""
        tracer = self.tracer
        outside = not self.stack and not self.phase and tracer.is_listening()
        if not outside or not (places.is_users(sys._getframe(2)) or read.__name__ == "__array__"):
            return read(*args, **kwargs)
        self.output("value read", "", args[0] if args else kwargs.get("obj"), read=True)
        tracer.quiet = True  # Printing runs operations of its own.
        try:
            return read(*args, **kwargs)
        finally:
            tracer.quiet = False

    def _weights(self) -> dict[Any, str]:
        return {t: name for model in list(self.models) for name, t in model.named_parameters()}

    def _backward(self, backward: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.stack or self.phase == "backward" or not self.tracer.is_listening():
            return backward(*args, **kwargs)
        self.rehearsal.give_up()
        with self.tracer.recording():
            self.tracer.wait_for_turn()
        began, earlier, self.phase = self._clock(), self.phase, "backward"
        try:
            result = backward(*args, **kwargs)
        finally:
            self.phase = earlier
        self.seconds += 0 if earlier else self._clock() - began
        self.tracer.nodes.clear()
        if result is not None:
            self.output("gradient", "", result)
        else:
            for t, name in self._weights().items():
                if t.is_leaf and t.grad is not None:
                    self.output("gradient", name, t.grad)
        return result

    def _before_step(self, *_: Any) -> None:
        if self.patches.applied and self.tracer.is_listening() and not self.stack:
            self.rehearsal.give_up()
            self.phase, self.step_began = "optimiser", self._clock()

    def _after_step(self, optimiser: Any, *_: Any) -> None:
        if self.phase == "optimiser" and self.patches.applied:
            self.phase = ""
            self.seconds += self._clock() - self.step_began
            names = self._weights()
            weights = (t for group in optimiser.param_groups for t in group["params"])
            for index, t in enumerate(weights):
                self.output("updated weight", names.get(t, f"parameter {index}"), t)

    def rehearse(self) -> None:
        suspend(self.mode)
        with self.patches.lifted():
            self.seconds = self.rehearsal.warm_seconds(self.seconds)
