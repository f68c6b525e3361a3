"""The `kernel` back end's Python side: the user's function, on a framework's arrays."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import inspect
import io
import json
import operator
import os
import re
import sys
import tempfile
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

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
from drift.frameworks.scripted import Scripted

Function = Callable[..., Any]
_CLASSES = {"numpy": "NumPy", "torch": "PyTorch", "jax": "Jax"}


def _parameters(function: Function) -> list[inspect.Parameter] | None:
    """None for a built-in function that does not say."""
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return None


def arrays_of(function: Function) -> str:
    """The framework that its attribute or its annotations name, or that it is a part of."""
    if given := getattr(function, "arrays", None):
        return str(given)
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    words = [str(getattr(function, "__module__", ""))]
    for parameter in _parameters(function) or ():
        hint = parameter.annotation
        if isinstance(hint, str):  # Its first name may be an alias, or imported from a framework.
            first = scope.get(re.split(r"\W", hint)[0])
            hint = hint, getattr(first, "__module__", None) or getattr(first, "__name__", "")
        words.append(repr(hint))
    named = re.search(r"(?<![\w.])(torch|jax)(lib)?\b", " ".join(words))
    return named[1] if named else "numpy"


def _facts(problem: Problem) -> Json:
    """What a function may ask for by name. "512-100" becomes a list."""
    facts = {"op": problem.op, **problem.shape}
    for name, value in facts.items():
        if isinstance(value, str) and re.fullmatch(r"[0-9]+(-[0-9]+)*", value):
            facts[name] = [int(each) for each in value.split("-")]
    return {k: v for k, v in facts.items() if all(k != each.name for each in problem.inputs)}


def _match(function: Function, problem: Problem, any_names: bool) -> tuple[bool, Json]:
    """Whether the inputs go by position, and the facts that it takes. Raises Unsupported."""
    inputs, facts = [each.name for each in problem.inputs], _facts(problem)
    parameters = _parameters(function)
    kinds = {each.kind for each in parameters or ()}
    listed = [p for p in parameters or () if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    names = [each.name for each in listed if each.kind != each.POSITIONAL_ONLY]
    needed = [each.name for each in listed if each.default is each.empty]
    takes_all = (
        inspect.Parameter.VAR_KEYWORD in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds
    )
    taken = {name: value for name, value in facts.items() if takes_all or name in names}
    if (takes_all or set(inputs) <= set(names)) and set(needed) <= {*inputs, *taken}:
        return False, taken
    open_ended = parameters is None or inspect.Parameter.VAR_POSITIONAL in kinds
    first, rest = needed[: len(inputs)], needed[len(inputs) :]
    if any_names and (open_ended or len(first) == len(inputs)) and set(rest) <= set(taken):
        return True, {name: value for name, value in taken.items() if name not in first}
    raise Unsupported(
        f"it takes ({', '.join(each.name for each in listed)}), "
        f"and {problem.op} has the inputs ({', '.join(inputs)})"
    )


@contextlib.contextmanager
def _in_silence() -> Iterator[None]:
    """Raises afterwards if Python or a library printed to standard output."""
    flush, printed = ctypes.CDLL(None).fflush, io.StringIO()
    flush(None)
    with tempfile.TemporaryFile() as file:
        original = os.dup(1)
        os.dup2(file.fileno(), 1)
        try:
            with contextlib.redirect_stdout(printed):
                yield
        finally:
            flush(None)
            os.dup2(original, 1)
            os.close(original)
        text = printed.getvalue() + os.pread(file.fileno(), 200, 0).decode(errors="replace")
    if text:
        raise Failed(f"it printed to standard output, which would be timed: {text.splitlines()[0]}")


def _failure(error: BaseException, file: str) -> Failed:
    """With the last line of the user's own that the error passed through."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == file]
    place = f" at {os.path.basename(file)}:{frames[-1].lineno}" if frames else ""
    return Failed(f"it raised {type(error).__name__}{place}: {error}")


class UserKernel(Framework):
    """`declared` stands in for the function's attributes `op` and `arithmetic`."""

    can_restart = True  # In a process with other variables.

    def __init__(self, function: Function, helper: Scripted, argument: str, declared: Json) -> None:
        super().__init__(helper.gpu)
        self.function, self.helper = function, helper
        self.raised: BaseException | None = None
        self._own_threads = helper.threads()
        ops, self._arithmetic = (
            getattr(function, key, None) if declared.get(key) is None else declared[key]
            for key in ("op", "arithmetic")
        )
        self._families: dict[str, str] = json.loads(argument)["families"]
        self.operations = tuple(self._families)
        self._ops = re.findall(r"\w+", str(ops or ""))
        for name in set(self._ops) - {*self._families, *self._families.values()}:
            raise Unavailable(f"its op, '{name}', is not an operation")

    def libraries(self) -> dict[str, str]:
        found = self.helper.libraries()
        return found | {n: sys.modules[n].__version__ for n in ("triton",) if n in sys.modules}

    def why_no_gpu(self) -> str:
        return self.helper.why_no_gpu()

    def variants(self, problem: Problem, query: Query) -> list[Variant]:
        families = set(self._ops) - set(self._families)  # As for --op, a name comes first.
        if self._ops and problem.op not in self._ops and self._families[problem.op] not in families:
            raise Unsupported(f"it computes {','.join(self._ops)}")
        taken = _match(self.function, problem, bool(self._ops))[1]
        if "lengths" in problem.shape and "lengths" not in taken:
            raise Unsupported("it has no parameter `lengths`, so it cannot be told of padding")
        variant = Variant("", {"parameters": ",".join(taken)})
        if self._arithmetic is not None:
            variant.settings["declares"] = str(self._arithmetic)
        if problem.on_gpu:
            return [variant]
        count = query.threads[-1] or self._own_threads
        variant.settings["threads"] = count
        if count != self._own_threads:
            setting = self.helper.with_threads(count)
            if setting.env and not self.can_restart:
                raise Unsupported(f"this process has {self._own_threads} threads for good")
            lines = {"env": [f"{k}={v}" for k, v in setting.env.items()], "code": setting.code}
            variant.settings |= {key: "\n".join(each) for key, each in lines.items() if each}
            variant.process = "threads" if self.can_restart else ""
        return [variant]

    def use_threads(self, count: int) -> None:
        if self.helper.threads() != count:
            exec("\n".join(self.helper.with_threads(count).code), self.helper.names)
        if self.helper.threads() != count:
            raise Unsupported(f"it uses {self.helper.threads()} threads, and not {count}")

    def prepare(self, problem: Problem, variant: Variant) -> Callable[..., Callable[[], Any]]:
        self.helper.put_in_force("\n".join(self.helper.needed(problem)))
        if not problem.on_gpu:
            self.use_threads(variant.settings["threads"])
        by_position, taken = _match(self.function, problem, bool(self._ops))

        def bind(*arrays: Any) -> Callable[[], Any]:
            named = {} if by_position else {o.name: a for o, a in zip(problem.inputs, arrays)}
            call = functools.partial(self.function, *arrays * by_position, **named, **taken)
            wait = getattr(self.helper.names.get("jax"), "block_until_ready", None)
            return functools.partial(self._once, (lambda: wait(call())) if wait else call, arrays)

        return bind

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        with _in_silence():
            try:
                yield
            except NotImplementedError as error:
                raise Unsupported(str(error) or "it raised NotImplementedError") from None
            except (Exception, SystemExit) as error:
                self.raised = error
                code = getattr(inspect.unwrap(self.function), "__code__", None)
                raise _failure(error, code.co_filename if code else "") from None

    def _once(self, call: Callable[[], Any], arrays: tuple[Any, ...]) -> Any:
        with self._watching():
            result = call()
        if any(getattr(each, "_version", 1) > 1 for each in arrays):  # PyTorch counts writes.
            raise Failed("it wrote to an input, which the next call needs as it was")
        return tuple(result) if isinstance(result, list) else result

    def time(self, call: Any, count: int, method: Json, on_gpu: bool) -> Json:
        with self._watching():
            return self.helper.time(call.args[0], count, method, on_gpu)

    def adopt(self, operand: Operand, raw: memoryview, offset: int, on_gpu: bool) -> Any:
        array = self.helper.adopt(operand, raw, offset, on_gpu)
        if hasattr(array, "setflags"):
            array.setflags(write=False)
        return array

    def store(self, value: Any, operand: Operand, raw: memoryview, on_gpu: bool) -> None:
        if not hasattr(value, "shape"):
            raise Failed(f"it returned a {type(value).__name__}, and not the array {operand.name}")
        if operand.shape == (1,) and not value.shape:  # The sum of one row.
            value = value.reshape(1)
        self.helper.store(value, operand, raw, on_gpu)

    def release(self) -> None:
        self.helper.release()


def backend_of(arrays: str) -> Any:
    """The module."""
    if arrays not in _CLASSES:
        raise Unavailable(f"its arrays, '{arrays}', are not one of {', '.join(_CLASSES)}")
    return importlib.import_module(f"drift.frameworks.{arrays}_backend")


def helper_as_it_is(arrays: str, gpu: int | None) -> Scripted:
    """Unlike `open_framework`, this changes no setting of the process."""
    helper: Scripted = getattr(backend_of(arrays), _CLASSES[arrays])(gpu)
    return helper


def open_framework(argument: str, gpu: int | None) -> UserKernel:
    file, name = operator.itemgetter("file", "function")(json.loads(argument))
    module = sys.modules["drift_kernel"] = types.ModuleType("drift_kernel")
    module.__file__ = file
    sys.path.insert(0, os.path.dirname(file))  # As for a script.
    try:
        with open(file, "rb") as source:
            exec(compile(source.read(), file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise _failure(error, file) from None
    function = getattr(module, name, None)
    if not callable(function):
        raise Unavailable(f"the file has no function {name}")
    helper = backend_of(arrays_of(function)).open_framework("", gpu)
    return UserKernel(function, helper, argument, {})
