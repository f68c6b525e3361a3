"""The dispatch mode, which turns each operation that computes something into a record."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from drift.tracing import cases, places
from drift.tracing.tensors import is_dense, leaves
from drift.tracing.trace_file import Record, Tensor

if TYPE_CHECKING:
    from drift.tracing.tracer import Tracer

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_MOST_INPUTS = 8
_VIEWS = {"_unsafe_view", "lift_fresh", "_local_scalar_dense", "record_stream", "set_"}
_BLANK = ("empty", "new_empty", "resize_", "_efficientzerotensor")
_OVERWRITING = {"copy_", "fill_", "zero_", "normal_", "uniform_", "bernoulli_", "random_"}
_OVERWRITING |= {"exponential_", "broadcast_"}
_SHAPE_ONLY = ("new_", "_like")
_UNSAID = ("pin_memory", "non_blocking", "filename")
# Later outputs are seeds, workspaces or uninitialised memory.
_REAL_OUTPUTS = {"_scaled_dot_product": 1, "cudnn_batch_norm": 3, "_embedding_bag": 1}
_REAL_OUTPUTS |= {"mkldnn_rnn_layer": 3, "_cudnn_rnn": 3, "_ctc_loss": 1}


class _Traits(NamedTuple):
    name: str
    role: str  # view, blank, collective, lists or compute
    arguments: tuple[str, ...]
    written: frozenset[str]
    unread: frozenset[str]
    outputs: int | None
    random: bool
    composite: bool


@functools.cache
def _traits(func: Any) -> _Traits:
    schema = func._schema
    space, _, name = schema.name.partition("::")
    arguments = tuple(argument.name for argument in schema.arguments)
    written = {a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write}
    unread = {a.name for a in schema.arguments if a.kwarg_only} & written
    is_view = not written and any(result.alias_info for result in schema.returns)
    is_view |= torch.Tag.inplace_view in func.tags
    role = "compute"
    if "c10d" in space:
        # Waiting for a send or a receive could deadlock a program that pairs them up later.
        waits = name == "wait_tensor" or (space == "c10d" and not name.startswith(("send", "recv")))
        role = "collective" if waits and "barrier" not in name else "view"
        written = set(arguments[:1])
        if name not in ("allreduce_", "allreduce_coalesced_", "reduce_"):
            unread = written
    elif name.startswith(_BLANK):
        role = "blank"
    elif is_view or name in _VIEWS or space in ("profiler", "prim"):
        role = "view"
    elif name.startswith(("_foreach_", "_fused_adam", "_fused_sgd", "_fused_adagrad")):
        role = "lists"
    if name in _OVERWRITING or name.startswith(_SHAPE_ONLY) or name.endswith(_SHAPE_ONLY):
        unread |= set(arguments[:1])
    outputs = next((n for start, n in _REAL_OUTPUTS.items() if name.startswith(start)), None)
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    own = ("CPU", "CUDA", "CompositeExplicitAutograd")
    return _Traits(
        f"{space}.{name}",
        role,
        arguments,
        frozenset(written),
        frozenset(unread),
        None if "backward" in name else outputs,
        torch.Tag.nondeterministic_seeded in func.tags,
        torch._C._dispatch_has_kernel(func.name()) and has(_COMPOSITE) and not any(map(has, own)),
    )


def _scalars(named: dict[str, Any]) -> str:
    def is_plain(value: Any) -> bool:
        if isinstance(value, (list, tuple)):
            return all(map(is_plain, value))
        return isinstance(value, (int, float, str, torch.dtype))

    words = ", ".join(f"{k}={v}" for k, v in named.items() if is_plain(v) and k not in _UNSAID)
    return words if len(words) <= 120 else f"{words[:108]}...{zlib.crc32(words.encode()):08x}"


def _draws(traits: _Traits, named: dict[str, Any]) -> bool:
    rates = (argument for argument in traits.arguments if argument in ("dropout_p", "dropout"))
    return traits.random and all(map(named.get, rates)) and named.get("train") is not False


class Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Or torch.compile would fall back to eager code.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tracer = self.tracer
        if not hasattr(func, "_schema") or not tracer.is_listening():
            return func(*args, **kwargs)
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # The subclass runs it, as plain operations that come back here.
        traits = _traits(func)
        if traits.composite and all(is_dense(t) for _, t in leaves(args)):
            with self:  # Inference mode skips the step that takes these apart.
                return func._op_dk(_COMPOSITE, *args, **kwargs)
        if traits.role == "view" and "c10d" not in traits.name:
            if torch.is_grad_enabled():
                tracer.place()
            return func(*args, **kwargs)
        named = {**dict(zip(traits.arguments, args)), **kwargs}
        written = [t for name in sorted(traits.written) for _, t in leaves(named.get(name))]
        tracer.describer.will_overwrite(written)
        place = tracer.place() if traits.role not in ("view", "blank") else None
        if place is None or ("module" not in place and places.is_setting_up()):
            result = func(*args, **kwargs)
            for _, t in leaves([written, result]):
                tracer.describer.written(t, None, blank=traits.role == "blank")
            return result
        inputs: list[Tensor] = []
        with tracer.recording():
            inputs = self._inputs(traits, named, written, place.get("module", ""))
        result = func(*args, **kwargs)
        with tracer.recording():
            record = {"kind": "op", "op": traits.name, **place, "args": _scalars(named)}
            if _draws(traits, named):
                record["random"] = True
            self._record(record, func, named, inputs, written, result)
        return result

    def _inputs(
        self, traits: _Traits, named: dict[str, Any], written: list[Any], module: str
    ) -> list[Tensor]:
        """Before the operation, which may overwrite them."""
        describer, inputs = self.tracer.describer, []
        for arg, t in leaves({k: v for k, v in named.items() if k not in traits.unread}):
            memory, is_written = describer.memory(t), any(t is w for w in written)
            # A kernel outside the dispatcher, as Triton's are, may have filled or changed it.
            if not (memory.opaque or (memory.blank and (is_written or named.get("beta") == 0))):
                fresh = self.tracer.gives_verdicts and not memory.names
                tensor = describer.describe(t, arg, fully=False, fresh=fresh)
                if tensor.get("name", "").startswith(module + "."):
                    tensor["name"] = tensor["name"][len(module) :]
                if self.tracer.keeps_inputs and "_tensor" in tensor and is_written:
                    tensor["_tensor"] = tensor["_tensor"].clone()
                inputs.append(tensor)
        return inputs

    def _record(
        self,
        record: Record,
        func: Any,
        named: dict[str, Any],
        inputs: list[Tensor],
        written: list[Any],
        result: Any,
    ) -> None:
        traits, describer = _traits(func), self.tracer.describer
        if traits.role == "collective":
            for work in result if isinstance(result, tuple) else [result]:
                if isinstance(work, torch.ScriptObject):
                    torch.distributed.distributed_c10d.Work.unbox(work).wait()
            if all(t.dtype == torch.uint8 for t in written):
                return  # Pickled objects, with addresses and times in them.
        if "batch_norm" in traits.name and named.get("training"):  # Its schema does not say so.
            written = [
                named[k] for k in ("running_mean", "running_var") if named.get(k) is not None
            ]
            describer.will_overwrite(written)
        if named.get("non_blocking") and torch.cuda.is_initialized():
            torch.cuda.synchronize()  # The host's copy would be read before it arrives.
        results = [t for _, t in leaves(result)]
        outputs = results[: traits.outputs]
        for t in results[len(outputs) :]:  # Or the backward pass would blame them as its inputs.
            describer.written(t, None).opaque = True
        outputs += [t for t in written if not any(t is output for output in outputs)]
        if traits.role == "lists":
            pieces = list(_by_element(named, inputs, outputs))
        else:
            pieces = [(named, inputs, outputs)] if outputs else []
        call = describer.call
        for arguments, ins, outs in pieces:
            described: list[Tensor] = []
            for t in outs:
                memory = describer.written(t, self.tracer.count)
                if call and call.batch > 1 and call.tokens != call.batch and is_dense(t):
                    by_time = t.shape[:2] == (call.tokens, call.batch)
                    inherited = t.dim() == 2 and any("order" in tensor for tensor in ins)
                    memory.order = "time" if by_time or inherited else ""
                if not is_dense(t) or t.numel():
                    tensor = describer.describe(t, "", fully=len(described) < 3)
                    tensor.pop("from", None)
                    if len(described) < 2 and is_dense(t):
                        stated = (traits.name, arguments, len(described), tensor["dtype"])
                        tensor["problem"] = cases.statement(*stated)
                    described.append(tensor)
            if described:
                live = {"_func": func, "_arguments": arguments, "_inputs": ins}
                self.tracer.emit({**record, "inputs": _few(ins), "outputs": described, **live})


def _by_element(
    named: dict[str, Any], inputs: list[Tensor], outputs: list[Any]
) -> Iterator[tuple[dict[str, Any], list[Tensor], list[Any]]]:
    """An operation on lists of tensors, as one for each weight."""
    count = len(next(iter(named.values())))
    by_index: dict[str, list[Tensor]] = {}
    for tensor in inputs:
        name, dot, index = tensor["arg"].partition(".")
        by_index.setdefault(index, []).append({**tensor, "arg": f"{name}.0" if dot else name})
    for i in range(count):
        one = {k: v[i : i + 1] if isinstance(v, (list, tuple)) else v for k, v in named.items()}
        yield one, by_index.get(str(i), []) + by_index.get("", []), outputs[i::count]


def _few(inputs: list[Tensor]) -> list[Tensor]:
    """Keeps a record short, by giving the tail of a long list one digest."""
    if len(inputs) <= _MOST_INPUTS:
        return inputs
    rest = inputs[_MOST_INPUTS - 1 :]
    digest = zlib.crc32("".join(tensor.get("digest", "") for tensor in rest).encode())
    size = sum(tensor["_tensor"].numel() for tensor in rest if "_tensor" in tensor)
    tail = {"arg": "rest", "dtype": "list", "shape": [size], "digest": f"{digest:08x}"}
    if makers := [tensor["from"] for tensor in rest if "from" in tensor]:
        tail["from"] = max(makers)
    return [*inputs[: _MOST_INPUTS - 1], tail]


def suspend(mode: Mode | None) -> bool:
    """Takes the mode off the stack, unless one of the program's lies above it."""
    depth = torch._C._len_torch_dispatch_stack()
    if mode is None or not depth or torch._C._get_dispatch_stack_at(depth - 1) is not mode:
        return False
    mode.__exit__(None, None, None)
    return True
