"""A framework whose variants are a call and a setting, both as source text.

What a row shows is therefore what ran.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable
from typing import Any

from drift.frameworks.base import Framework, Json, Problem, Query, Unsupported, Variant
from drift.frameworks.settings import DEFAULT, Setting

# Above this, a product that no library computes takes about a second.
SLOW_FLOPS = 5e7
# As the output_roundings of a softmax or a norm: every step may be rounded to the output type.
EVERY_STEP = 4


class Scripted(Framework):
    names: dict[str, Any]  # The modules that the source text uses.
    settings: tuple[Setting, ...] = ()
    wide_only = ""  # The name of a setting that takes too long for a quick search.

    def __init__(self, gpu: int | None) -> None:
        super().__init__(gpu)
        self._own_threads = self.threads()
        self._code = ""

    @abc.abstractmethod
    def threads(self) -> int:
        """How many it uses at present."""

    @abc.abstractmethod
    def with_threads(self, count: int) -> Setting: ...

    @abc.abstractmethod
    def call(self, problem: Problem, setting: Setting) -> str:
        """Statements, parted by "; ", of which the last is the result. Raises Unsupported."""

    @abc.abstractmethod
    def describe(self, problem: Problem, setting: Setting, variant: Variant) -> None:
        """Fills in its arithmetic, and whatever else is known about it."""

    def shown(self, problem: Problem, setting: Setting, call: str) -> str:
        """The call with what `wrap` adds to it."""
        return call

    def at_each_count(self, problem: Problem, setting: Setting) -> bool:
        """Whether it runs unasked at more than one thread count."""
        return setting is DEFAULT

    def needed(self, problem: Problem) -> tuple[str, ...]:
        """Statements without which it cannot compute the problem."""
        return ()

    def undo(self) -> None:
        """Whatever a setting's statements did."""

    def hold(self, problem: Problem, setting: Setting, inputs: Json) -> Json:
        """The call's variables, from the adopted inputs. This is not timed."""
        for name in "ab" if problem.op == "gemm" else "":
            if problem.shape[f"trans_{name}"]:
                inputs[name] = inputs[name].swapaxes(-1, -2)
        return inputs

    def wrap(self, problem: Problem, setting: Setting, function: Any, names: list[str]) -> Any:
        """The function to time, from the one that makes the call. Both take the same variables."""
        return function

    def variants(self, problem: Problem, query: Query) -> list[Variant]:
        counts = [0] if problem.on_gpu else [count or self._own_threads for count in query.threads]
        main = self._own_threads if self._own_threads in counts else counts[-1]
        return [
            self._variant(problem, setting, count, is_extra=count != main)
            for setting in self._offered(problem)
            if setting.name != self.wide_only or query.wide or query.named.startswith(setting.name)
            for count in dict.fromkeys(counts)
        ]

    def _offered(self, problem: Problem) -> list[Setting]:
        self.call(problem, DEFAULT)
        device = "gpu" if problem.on_gpu else "cpu"
        return [
            setting
            for setting in (DEFAULT, *self.settings)
            if setting.applies(device, problem.op, problem.dtype) and setting.is_offered(self.names)
        ]

    def _variant(self, problem: Problem, setting: Setting, count: int, is_extra: bool) -> Variant:
        is_own = count in (0, self._own_threads)
        threads = DEFAULT if is_own else self.with_threads(count)
        variant = Variant(
            setting.name + (f"/threads:{count}" if count else "/cuda"),
            is_default=setting is DEFAULT and is_own,
            on_request=not setting.usual or (is_extra and not self.at_each_count(problem, setting)),
            repeatable=setting.repeats or None,
            process=" ".join(each.name for each in (setting, threads) if each.lasting),
        )
        try:
            call = self.call(problem, setting)
        except Unsupported as error:
            return Variant(variant.name, lacking=str(error))
        env = {**setting.env, **threads.env}
        settings = {
            "env": "\n".join(f"{name}={value}" for name, value in env.items()),
            "code": "\n".join((*self.needed(problem), *setting.code, *threads.code)),
            "call": self.shown(problem, setting, call),
            "threads": count,
        }
        variant.settings = {key: value for key, value in settings.items() if value}
        if setting.cuts_to:
            variant.arithmetic["input"] = setting.cuts_to
        self.describe(problem, setting, variant)
        return variant

    def put_in_force(self, code: str) -> None:
        """In place of the statements before."""
        if code != self._code:
            if self._code:
                self.undo()
            self._code = code
            exec(code, self.names)

    def prepare(self, problem: Problem, variant: Variant) -> Callable[..., Callable[[], Any]]:
        name = variant.name.rpartition("/")[0]
        setting = next(each for each in self._offered(problem) if each.name == name)
        self.put_in_force(variant.settings.get("code", ""))
        if not problem.on_gpu and self.threads() != variant.settings["threads"]:
            raise Unsupported(f"it uses {self.threads()} threads when it is asked for that many")
        *steps, result = self.call(problem, setting).split("; ")
        made: list[Any] = []

        def bind(*arrays: Any) -> Callable[[], Any]:
            inputs = {operand.name: array for operand, array in zip(problem.inputs, arrays)}
            held = self.hold(problem, setting, inputs)
            if not made:
                scope = dict(self.names)
                exec(
                    f"def call({', '.join(held)}): {'; '.join([*steps, 'return'])} {result}", scope
                )
                made.append(self.wrap(problem, setting, scope["call"], list(held)))
            return functools.partial(made[0], *held.values())

        return bind


def product(problem: Problem, multiply: str, transpose: str = ".mT") -> str:
    """alpha A B + beta C + bias, from a format for the product of two matrices."""
    shape = problem.shape
    text = multiply.format(*(x + (transpose if shape[f"trans_{x}"] else "") for x in "ab"))
    if shape["alpha"] != 1:
        text = f"{shape['alpha']!r} * ({text})"
    if shape["beta"] != 0:
        text += " + c" if shape["beta"] == 1 else f" + {shape['beta']!r} * c"
    return text + (" + bias" if shape["bias"] else "")


def roundings(problem: Problem) -> int:
    """How often `product`'s separate steps round to the output's type."""
    shape = problem.shape
    return int(1 + (shape["alpha"] != 1) + 2 * (shape["beta"] != 0) + shape["bias"])


def each_axis(problem: Problem, key: str) -> tuple[int, ...]:
    """A convolution's pad, stride or dilation."""
    axes = "dhw"[5 - len(problem.outputs[0].shape) :]
    return tuple(problem.shape[f"{key}_{axis}"] for axis in axes)


def mask_kind(shape: Json) -> str:
    """What an attention needs: "none", "causal" from the top left, "lower_right" or "explicit"."""
    if "lengths" in shape or shape["window"] or (shape["causal"] and has_blind_queries(shape)):
        return "explicit"
    if not shape["causal"] or shape["queries"] == 1:
        return "none"
    return "causal" if shape["queries"] == shape["keys"] else "lower_right"


def has_blind_queries(shape: Json) -> bool:
    """Whether some query may see no key."""
    limited = shape["causal"] or shape["window"]
    return any(
        queries < shape["queries"] or (limited and queries > keys)
        for queries, keys in zip(_lengths(shape, "queries"), _lengths(shape, "keys"))
    )


def _lengths(shape: Json, of: str) -> list[int]:
    given = shape.get("lengths" if of == "keys" else "query_lengths", shape[of])
    return [int(length) for length in str(given).split("-")]


def visible_keys(arrays: Any, shape: Json) -> Any:
    """Booleans by sequence, head, query and key. `arrays` is a module like NumPy."""
    keys, queries = (
        arrays.asarray(_lengths(shape, of)).reshape(-1, 1, 1, 1) for of in ("keys", "queries")
    )
    query, key = arrays.arange(shape["queries"])[:, None], arrays.arange(shape["keys"])
    position = query + keys - queries
    visible = (query < queries) & (key < keys)
    if shape["causal"]:
        visible &= key <= position
    if window := shape["window"]:
        visible &= (key > position - window) & (key < position + window)
    return visible


def differentiated(problem: Problem) -> list[str]:
    """The inputs whose gradients are the outputs, where the forward pass is part of the call."""
    is_gradient = problem.op.endswith("_grad") and not problem.op.startswith("conv")
    return [output.name[1:] for output in problem.outputs] if is_gradient else []


def transform(problem: Problem) -> Json:
    """The arithmetic of a convolution for which cuDNN is free to choose Winograd or an FFT."""
    steps = each_axis(problem, "stride") + each_axis(problem, "dilation")
    side = max(problem.shape.get(key, 1) for key in "trs")
    if side == 1 or max(steps) > 1:
        return {}
    return {"transform": "winograd" if side in (3, 5) else "fft"}
