"""The `torch` back end."""

from __future__ import annotations

import importlib.util
import math
import re
from collections.abc import Callable
from typing import Any

import torch

from drift.frameworks import native, scripted, torch_calls
from drift.frameworks.base import (
    SIZES,
    Json,
    Operand,
    Problem,
    Unsupported,
    Variant,
    require_output,
)
from drift.frameworks.settings import Setting
from drift.frameworks.torch_settings import SETTINGS, TF32_FORCED

_REFUSALS = (
    "not implemented for|No available kernel|No viable backend|only supported (on|for) CUDA devices"
    "|unable to find an engine|FlashAttention .*only supports|too old to be supported"
)
# Of the GPU's clock: how long it waits for a sample's calls to be queued, and for each of them.
_HOLD_CYCLES, _HOLD_CYCLES_PER_CALL = 4_000_000, 1_000_000


def _other_calls() -> list[Setting]:
    """The variants that change the call, and not only a setting."""
    others = [Setting("compile"), Setting("index_put", ops="scatter_add", usual=True)]
    others += [
        Setting(
            "index_put/deterministic", s.code, s.devices, "scatter_add", "", s.env, repeats=True
        )
        for s in SETTINGS
        if s.name == "deterministic"
    ]
    if importlib.util.find_spec("flash_attn"):
        code, types = ("import flash_attn",), "f16 bf16"
        others += [
            Setting("flash_attn", code, "gpu", "attention", types, usual=True),
            Setting("flash_attn/deterministic", code, "gpu", "attention_grad", types, repeats=True),
        ]
    return others


def _set_deterministic(on: bool) -> None:
    if on != torch.are_deterministic_algorithms_enabled():  # Setting it imports for seconds.
        torch.use_deterministic_algorithms(on)


def _older_switch(get: Callable[[], Any], initial: Any) -> Any:
    try:
        return get()
    except RuntimeError:  # It cannot be read once a program has set an `fp32_precision`.
        return initial


def switches() -> list[tuple[Callable[..., Any], tuple[Any, ...]]]:
    """Calls that, in this order, put every switch in SETTINGS back to what it is at present."""
    backends, cuda, cudnn = torch.backends, torch.backends.cuda, torch.backends.cudnn
    precision = _older_switch(torch.get_float32_matmul_precision, "highest")
    calls: list[tuple[Any, Any]] = [
        (torch.set_float32_matmul_precision, (precision,)),
        (setattr, (cudnn, "allow_tf32", _older_switch(lambda: cudnn.allow_tf32, True))),
        (_set_deterministic, (torch.are_deterministic_algorithms_enabled(),)),
    ]
    for name in ("math", "flash", "mem_efficient", "cudnn"):
        if put := getattr(cuda, f"enable_{name}_sdp", None):
            calls.append((put, (getattr(cuda, f"{name}_sdp_enabled")(),)))
    if torch.version.cuda and hasattr(cuda, "preferred_blas_library"):
        calls.append((cuda.preferred_blas_library, (cuda.preferred_blas_library(),)))
    for name in (f"allow_{each}_reduced_precision_reduction" for each in ("fp16", "bf16")):
        allowed, splits = getattr(cuda.matmul, name), getattr(cuda.matmul, f"{name}_split_k", True)
        calls.append((setattr, (cuda.matmul, name, allowed if splits else (allowed, splits))))
    attributes = [(backends.mkldnn, "enabled"), (cudnn, "deterministic"), (cudnn, "benchmark")]
    if hasattr(backends, "fp32_precision"):  # The first two calls overwrite these.
        owners = cuda.matmul, backends.mkldnn.matmul, cudnn.conv, cudnn.rnn
        attributes += [(owner, "fp32_precision") for owner in owners]
    return calls + [(setattr, (owner, name, getattr(owner, name))) for owner, name in attributes]


def _type_of(dtype: str) -> Any:
    if not hasattr(torch, torch_calls.TYPES[dtype]):
        raise Unsupported(f"this PyTorch has no {dtype}")
    return getattr(torch, torch_calls.TYPES[dtype])


def _view(operand: Operand, flat: Any) -> Any:
    return flat.view(_type_of(operand.dtype)).as_strided(operand.shape, operand.strides)


class PyTorch(scripted.Scripted):
    operations = ("gemm", "conv", "sum", "softmax", "norm", "attention", "scatter_add")
    wide_only = "compile"

    def __init__(self, gpu: int | None) -> None:
        super().__init__(gpu)
        self.names = {"torch": torch, "F": torch.nn.functional}
        self.settings = (*SETTINGS, *_other_calls())
        self._switches = switches()
        self._evictor: Any = None

    def _device(self, on_gpu: bool) -> Any:
        if on_gpu:
            torch.cuda.set_device(self.gpu)
        return torch.device("cuda", self.gpu) if on_gpu else torch.device("cpu")

    def libraries(self) -> dict[str, str]:
        config = torch.__config__.show()
        patterns = {
            "mkl": r"Math Kernel Library Version ([\d.]+)",
            "onednn": r"(?:MKL-DNN|oneDNN) v([\d.]+)",
            "cpu_capability": r"CPU capability usage: (.+)",
        }
        found = {k: match[1] for k, each in patterns.items() if (match := re.search(each, config))}
        if "mkl" not in found:  # Or else an OpenBLAS in this process is NumPy's.
            found.update(native.blas())
        if self.gpu is not None and not self.why_no_gpu():
            torch.backends.cudnn.version()  # Loads it.
            found.update({"cuda": torch.version.cuda, **native.nvidia_libraries()})
        return {"torch": str(torch.__version__), **{f"torch_{k}": v for k, v in found.items()}}

    def why_no_gpu(self) -> str:
        if torch.version.cuda is None:
            return "this PyTorch was built without CUDA; install a build with it"
        if (self.gpu or 0) >= torch.cuda.device_count() or not torch.cuda.is_available():
            return f"PyTorch cannot use GPU {self.gpu}; check the driver and CUDA_VISIBLE_DEVICES"
        return ""

    def threads(self) -> int:
        return int(torch.get_num_threads())

    def with_threads(self, count: int) -> Setting:
        # That call also stops MKL from choosing fewer threads, for good.
        return Setting("threads", (f"torch.set_num_threads({count})",), lasting=True)

    def undo(self) -> None:
        for function, arguments in self._switches:
            function(*arguments)

    def call(self, problem: Problem, setting: Setting) -> str:
        text = torch_calls.forward(problem, setting.name)
        for marker, since in [("F.rms_norm", "2.4"), ("enable_gqa", "2.5"), ("out_dtype", "2.8")]:
            if marker in text and torch.__version__ < since:
                raise Unsupported(f"needs PyTorch {since}")
        return text

    def shown(self, problem: Problem, setting: Setting, call: str) -> str:
        if setting.name == "compile":
            call = f"torch.compile(lambda: {call})()"
        leaves = ", ".join(scripted.differentiated(problem))
        return f"torch.autograd.grad({call}, [{leaves}], dy)" if leaves else call

    def describe(self, problem: Problem, setting: Setting, variant: Variant) -> None:
        op, dtype, declared = problem.op, problem.dtype, variant.arithmetic
        narrow, is_conv = SIZES[dtype] == 2, op.startswith("conv")
        multiplies = is_conv or op.startswith(("gemm", "attention"))
        if op == "gemm" and not variant.settings["call"].startswith("F."):
            declared["output_roundings"] = scripted.roundings(problem)
        if op == "scatter_add":
            declared.update(accumulator=dtype, flushes_subnormals=problem.on_gpu and not narrow)
            races = problem.on_gpu != setting.name.startswith("index_put")
            if races and not setting.repeats and variant.settings.get("threads") != 1:
                variant.repeatable = False
        if narrow and (op == "attention_grad" or op.endswith("norm_grad")):
            declared["partial_sums"] = dtype
        # Autograd saves a softmax's y in 16 bits, and on a CPU some statistics are kept so too.
        if narrow and op in ("log_softmax", "softmax_grad", "layer_norm_grad"):
            declared["output_roundings"] = scripted.EVERY_STEP
        if problem.on_gpu and multiplies:
            self._describe_on_gpu(problem, setting, declared)
        elif multiplies:
            self._describe_on_cpu(problem, setting, variant)

    @staticmethod
    def _describe_on_cpu(problem: Problem, setting: Setting, variant: Variant) -> None:
        dtype, shape, declared = problem.dtype, problem.shape, variant.arithmetic
        declared["flushes_subnormals"] = "bf16" in (dtype, setting.cuts_to)
        has_onednn = torch.backends.mkldnn.is_available() and setting.name != "onednn:off"
        taps = math.prod(shape.get(key, 1) for key in "trs")
        if SIZES[dtype] == 2:
            query = f"_is_mkldnn_{'fp16' if dtype == 'f16' else dtype}_supported"
            if not (has_onednn and getattr(torch.ops.mkldnn, query, bool)()):
                variant.on_request |= problem.flops > scripted.SLOW_FLOPS
            # Its own code, which small problems also get, adds each tap or image into the output.
            if parts := {"conv_dgrad": taps, "conv_wgrad": shape.get("n")}.get(problem.op):
                declared.update(partial_sums=dtype, partial_count=parts)
        elif problem.op == "conv_fwd" and dtype == "f32" and not has_onednn:
            if shape["n"] < 16 or "d" in shape:
                return
            is_3x3 = shape.get("r") == shape["s"] == 3  # NNPACK takes over.
            declared.update(transform="winograd" if is_3x3 else "fft", winograd_tile=8 * is_3x3)

    @staticmethod
    def _describe_on_gpu(problem: Problem, setting: Setting, declared: Json) -> None:
        is_conv = problem.op.startswith("conv")
        if (is_conv or TF32_FORCED) and problem.dtype == "f32" and "tf32:off" not in setting.name:
            declared.setdefault("input", "tf32")
        if problem.op.startswith("attention") and problem.dtype == "f32":
            declared.update(pieces_per_product=3, truncates=True)  # Three products of TF32.
        if "input" in declared or SIZES[problem.dtype] < 4:
            declared["truncates"] = True
        if SIZES[problem.dtype] == 1:
            declared["accumulator"] = "f32_14bit"
        # torch.bmm ignores the switches for reduced-precision reduction.
        full_sums = setting.name.endswith(":off") and problem.shape.get("batch") == 1
        if SIZES[problem.out_dtype] == 2 and (is_conv or (problem.op == "gemm" and not full_sums)):
            declared["partial_sums"] = problem.out_dtype
        if is_conv:
            declared.update(scripted.transform(problem), flushes_subnormals=problem.dtype != "f16")

    def hold(self, problem: Problem, setting: Setting, inputs: Json) -> Json:
        held, shape = super().hold(problem, setting, inputs), problem.shape
        device = self._device(problem.on_gpu)
        for name in scripted.differentiated(problem):
            held[name] = held[name].detach().requires_grad_()
        if SIZES[problem.dtype] == 1:
            held["one"] = torch.ones((), device=device)
        if problem.op == "scatter_add":
            held["index"] = held["index"].long()
        elif problem.op.startswith("conv") and "dy" in held:
            unread = problem.outputs[0]
            held[unread.name[1:]] = held["dy"].new_empty_strided(unread.shape, unread.strides)
        elif problem.op.startswith("attention") and not setting.name.startswith("flash_attn"):
            kind = scripted.mask_kind(shape)
            if kind == "lower_right" and problem.on_gpu:  # Flash attention takes no other mask.
                bias = importlib.import_module("torch.nn.attention.bias")
                held["mask"] = bias.causal_lower_right(shape["queries"], shape["keys"])
            elif kind in ("lower_right", "explicit"):
                held["mask"] = scripted.visible_keys(torch, shape).to(device)
        return held

    def wrap(self, problem: Problem, setting: Setting, function: Any, names: list[str]) -> Any:
        if setting.name == "compile":
            # Without fullgraph, what it cannot compile would run eagerly under this name.
            function = torch.compile(function, fullgraph=True, dynamic=False)
        leaves = [names.index(name) for name in scripted.differentiated(problem)]
        if not leaves:
            return function
        dy = names.index("dy")
        return lambda *held: torch.autograd.grad(
            function(*held), [held[i] for i in leaves], held[dy]
        )

    def adopt(self, operand: Operand, raw: memoryview, offset: int, on_gpu: bool) -> Any:
        with torch.inference_mode(False):  # A caller's would leave writes to it uncounted.
            flat = torch.empty(offset + len(raw), dtype=torch.uint8, device=self._device(on_gpu))
            return _view(operand, flat[offset:].copy_(torch.frombuffer(raw, dtype=torch.uint8)))

    def store(self, value: Any, operand: Operand, raw: memoryview, on_gpu: bool) -> None:
        require_output(operand, value.shape, value.dtype, _type_of(operand.dtype))
        if value.is_cuda != on_gpu:
            raise ValueError(f"{operand.name} was computed on {value.device}")
        _view(operand, torch.frombuffer(raw, dtype=torch.uint8)).copy_(value.detach())

    def declines(self, error: Exception) -> bool:
        no_room = isinstance(error, torch.cuda.OutOfMemoryError)
        return no_room or bool(re.search(_REFUSALS, str(error)))

    def release(self) -> None:
        torch.cuda.empty_cache()

    def time(self, call: Callable[[], Any], count: int, method: Json, on_gpu: bool) -> Json:
        if not on_gpu:
            return super().time(call, count, method, on_gpu)
        if self._evictor is None:
            size = native.gpu_facts(self.gpu or 0)["l2_bytes"]
            self._evictor = torch.empty(size, dtype=torch.uint8, device=self._device(True))
        if method["cold_cache"]:
            self._evictor.zero_()
        if method["hold_stream"]:
            torch.cuda._sleep(_HOLD_CYCLES + count * _HOLD_CYCLES_PER_CALL)
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(count):
            call()
        stop.record()
        began_early = method["hold_stream"] and start.query()
        stop.synchronize()
        return {"seconds": start.elapsed_time(stop) / 1e3, "hold_failed": began_early}


def open_framework(argument: str, gpu: int | None) -> PyTorch:
    return PyTorch(gpu)
