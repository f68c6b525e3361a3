"""The `jax` back end. Every call is made under jax.jit."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from drift.frameworks import native, scripted
from drift.frameworks.base import (
    SIZES,
    Json,
    Operand,
    Problem,
    Unsupported,
    Variant,
    require_output,
)
from drift.frameworks.numpy_backend import type_of, view
from drift.frameworks.settings import Setting

_PRECISION, _X64 = "jax_default_matmul_precision", "jax_enable_x64"
_REFUSALS = "^UNIMPLEMENTED|^RESOURCE_EXHAUSTED|is not supported by dot_general"
_PRODUCTS = "gemm conv attention"


def _precision(name: str, cuts_to: str) -> list[Setting]:
    code = (f'jax.config.update("{_PRECISION}", "{name}")',)
    name, usual = f"precision:{name}", not cuts_to
    return [
        Setting(name, code, "cpu", _PRODUCTS, "f32"),
        Setting(name, code, "gpu", _PRODUCTS, "f32", usual=usual, cuts_to=cuts_to),
    ]


def _flag(name: str, flag: str, repeats: bool = False) -> Setting:
    return Setting(name, devices="gpu", env={"XLA_FLAGS": flag}, usual=True, repeats=repeats)


SETTINGS = (
    *_precision("highest", ""),
    *_precision("high", "tf32"),
    *_precision("bfloat16", "tf32"),  # The default's other name, and bf16 only on a TPU.
    _flag("deterministic_ops", "--xla_gpu_deterministic_ops=true", repeats=True),
    _flag("autotune:off", "--xla_gpu_autotune_level=0"),
    Setting("implementation:cudnn", (), "gpu", "attention", "f16 bf16", usual=True),
)


def _stored_axes(problem: Problem, operand: Operand) -> tuple[int, ...]:
    """JAX has no strides, so a program holds its array with the axes in this order."""
    axes = tuple(range(len(operand.shape)))
    if problem.op.startswith("attention"):
        return 0, 2, 1, 3
    if problem.shape.get(f"trans_{operand.name}"):
        return (*axes[:-2], axes[-1], axes[-2])
    return (0, *axes[2:], 1) if problem.shape.get("layout", "").endswith("c") else axes


def _convolution(problem: Problem) -> str:
    result, axes = problem.outputs[0], _stored_axes(problem, problem.outputs[0])
    space = "DHW"[5 - len(axes) :]
    images, filters = ("".join((first + space)[i] for i in axes) for first in ("NC", "OI"))
    stride, pad, dilation = (scripted.each_axis(problem, k) for k in ("stride", "pad", "dilation"))
    text = (
        f"jax.lax.conv_general_dilated(x, w, {stride}, {[(each, each) for each in pad]}, None, "
        f"{dilation}, {(images, filters, images)}, {problem.shape['groups']})"
    )
    if result.name == "y":
        return text
    like = f"jax.ShapeDtypeStruct({tuple(result.shape[i] for i in axes)}, dy.dtype)"
    return f"jax.linear_transpose(lambda {result.name[1:]}: {text}, {like})(dy)[0]"


def _attention(problem: Problem, setting: Setting) -> str:
    shape = problem.shape
    if not hasattr(jax.nn, "dot_product_attention"):
        raise Unsupported("needs JAX 0.4.31")
    rest = {"none": "", "causal": ", is_causal=True"}.get(scripted.mask_kind(shape), ", mask=mask")
    rest += ', implementation="cudnn"' if setting.name == "implementation:cudnn" else ""
    text = f"jax.nn.dot_product_attention(q, k, v, scale={shape['scale']!r}{rest})"
    if scripted.has_blind_queries(shape):  # It would give them the mean of all values.
        return f"jnp.where(mask.any(-1, keepdims=True).swapaxes(1, 2), {text}, 0)"
    return text


def _norm(problem: Problem) -> str:
    """JAX leaves the norms to libraries such as Flax, which compute them in f32."""
    narrow, is_layer = SIZES[problem.dtype] < 4, problem.op.startswith("layer")
    steps = ["d = x.astype(jnp.float32)" if narrow else "d = x"]
    steps += ["d -= d.mean(-1, keepdims=True)"] * is_layer
    y = f"d * jax.lax.rsqrt((d * d).mean(-1, keepdims=True) + {problem.shape['epsilon']!r}) * w"
    y += " + bias" * is_layer
    return "; ".join([*steps, f"({y}).astype(x.dtype)" if narrow else y])


class Jax(scripted.Scripted):
    operations = ("gemm", "conv", "sum", "softmax", "norm", "attention", "scatter_add")
    settings = SETTINGS

    def __init__(self, gpu: int | None) -> None:
        super().__init__(gpu)
        self.names = {"jax": jax, "jnp": jnp}
        self._config = {name: getattr(jax.config, name) for name in (_PRECISION, _X64)}
        self._axes: dict[str, tuple[int, ...]] = {}

    def _device(self, on_gpu: bool) -> Any:
        return jax.devices("cuda")[self.gpu] if on_gpu else jax.devices("cpu")[0]

    def libraries(self) -> dict[str, str]:
        found = {"jax": jax.__version__, "jaxlib": importlib.import_module("jaxlib").__version__}
        return {**found, **{f"jax_{k}": v for k, v in native.nvidia_libraries().items()}}

    def why_no_gpu(self) -> str:
        try:
            self._device(True)
        except (RuntimeError, IndexError):
            return f"JAX cannot use GPU {self.gpu}; install jax[cuda], and check the driver"
        return ""

    def threads(self) -> int:
        given = os.environ.get("PJRT_NPROC") or os.environ.get("NPROC")  # As XLA decides it.
        return int(given or len(os.sched_getaffinity(0)))

    def with_threads(self, count: int) -> Setting:
        return Setting("threads", env={"NPROC": str(count)})

    def at_each_count(self, problem: Problem, setting: Setting) -> bool:
        return False  # Each count would compile everything again.

    def needed(self, problem: Problem) -> tuple[str, ...]:
        wide = "f64" in (problem.dtype, problem.out_dtype)
        return (f'jax.config.update("{_X64}", True)',) * wide

    def undo(self) -> None:
        for name, value in self._config.items():
            jax.config.update(name, value)

    def call(self, problem: Problem, setting: Setting) -> str:
        op, out_dtype = problem.op.removesuffix("_grad"), f"jnp.{type_of(problem.out_dtype).name}"
        same = problem.out_dtype == problem.dtype and SIZES[problem.dtype] > 1
        if op == "gemm" and SIZES[problem.out_dtype] > 1:
            widening = f"jnp.matmul({{}}, {{}}, preferred_element_type={out_dtype})"
            return scripted.product(problem, "{} @ {}" if same else widening)
        if op == "sum":
            return "a.sum(-1)" if same else f"a.sum(-1, {out_dtype})"
        if not same:
            raise Unsupported("JAX has no such call for these types")
        if op.startswith("conv"):
            return _convolution(problem)
        if setting.name.endswith("cudnn") and float(self._device(True).compute_capability) < 8:
            raise Unsupported("cuDNN's attention needs compute capability 8.0")
        if op == "attention":
            return _attention(problem, setting)
        if op == "scatter_add":
            return f"jnp.zeros({problem.outputs[0].shape}, x.dtype).at[index].add(x)"
        return f"jax.nn.{op}(x)" if op.endswith("softmax") else _norm(problem)

    def shown(self, problem: Problem, setting: Setting, call: str) -> str:
        leaves = ", ".join(scripted.differentiated(problem))
        return f"{call}  # Under jax.jit{f', and jax.vjp for {leaves}' if leaves else ''}."

    def describe(self, problem: Problem, setting: Setting, variant: Variant) -> None:
        op, dtype, declared = problem.op, problem.dtype, variant.arithmetic
        declared["flushes_subnormals"] = dtype != "f16"
        if op == "gemm":
            declared["output_roundings"] = scripted.roundings(problem)
        if SIZES[dtype] == 2 and "softmax" in op:
            declared["output_roundings"] = scripted.EVERY_STEP
        if op == "scatter_add":
            declared["accumulator"] = dtype
            if problem.on_gpu and not setting.repeats:
                variant.repeatable = False
        if not problem.on_gpu or not op.startswith(tuple(_PRODUCTS.split())):
            return
        if dtype == "f32" and not setting.code:
            declared["input"] = "tf32"
        declared["truncates"] = "input" in declared or SIZES[dtype] < 4
        if SIZES[dtype] == 1:
            declared["accumulator"] = "f32_14bit"
        if SIZES[problem.out_dtype] == 2:
            declared["partial_sums"] = problem.out_dtype
        if op.startswith("conv"):
            declared.update(scripted.transform(problem))

    def prepare(self, problem: Problem, variant: Variant) -> Callable[..., Callable[[], Any]]:
        operands = *problem.inputs, *problem.outputs
        self._axes = {each.name: _stored_axes(problem, each) for each in operands}
        return super().prepare(problem, variant)

    def hold(self, problem: Problem, setting: Setting, inputs: Json) -> Json:
        if "mask" in self.call(problem, setting):
            mask = scripted.visible_keys(np, problem.shape)
            inputs["mask"] = jax.device_put(mask, self._device(problem.on_gpu))
        return inputs

    def wrap(self, problem: Problem, setting: Setting, function: Any, names: list[str]) -> Any:
        leaves = scripted.differentiated(problem)

        def gradients(*arrays: Any) -> Any:
            held = dict(zip(names, arrays))
            _, backward = jax.vjp(
                lambda *values: function(**{**held, **dict(zip(leaves, values))}),
                *(held[name] for name in leaves),
            )
            return backward(held["dy"])

        compiled = jax.jit(gradients if leaves else function)
        return lambda *held: jax.block_until_ready(compiled(*held))

    def adopt(self, operand: Operand, raw: memoryview, offset: int, on_gpu: bool) -> Any:
        axes = self._axes.get(operand.name, range(len(operand.shape)))
        stored = view(operand, raw).transpose(axes).copy()
        return jax.device_put(stored, self._device(on_gpu)).block_until_ready()

    def store(self, value: Any, operand: Operand, raw: memoryview, on_gpu: bool) -> None:
        if value.devices() != {self._device(on_gpu)}:
            raise ValueError(f"{operand.name} was computed on {value.devices()}")
        value = np.asarray(value).transpose(
            np.argsort(self._axes.get(operand.name, range(value.ndim)))
        )
        require_output(operand, value.shape, value.dtype, type_of(operand.dtype))
        view(operand, raw)[...] = value

    def declines(self, error: Exception) -> bool:
        return isinstance(error, NotImplementedError) or bool(re.search(_REFUSALS, str(error)))

    def time(self, call: Callable[[], Any], count: int, method: Json, on_gpu: bool) -> Json:
        """JAX has no events, so on a GPU too this is the host's clock around a call that waits."""
        if on_gpu and method["cold_cache"]:
            size = native.gpu_facts(self.gpu or 0)["l2_bytes"]
            jnp.zeros(size, jnp.uint8, device=self._device(True)).block_until_ready()
        return super().time(call, count, method, on_gpu)


def open_framework(argument: str, gpu: int | None) -> Jax:
    if gpu is None:
        jax.config.update("jax_platforms", "cpu")
    # It would otherwise take three quarters of a GPU that the other back ends need too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return Jax(gpu)
