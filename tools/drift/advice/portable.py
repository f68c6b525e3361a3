"""Calls of drift_bench's own library."""

from collections.abc import Callable

from drift.advice.recipe import Recipe, real, stored, whole
from drift.results import Entry, Json, Problem

_TYPES = {"f32": "kF32", "f16": "kF16", "bf16": "kBf16"}
_ISAS = {"sse2": "kSse2", "avx2": "kAvx2", "avx512": "kAvx512"}
_TILES = {"128x128": "k128x128", "64x64": "k64x64", "16x128": "k16x128"}
_SLICES = {"whole": "kWhole", "segment": "kSegment", "chain": "kChain"}
# The pass, its two inputs and its output.
_PASSES = {
    "conv_fwd": ("kForward", "x", "w", "y"),
    "conv_dgrad": ("kDataGradient", "dy", "w", "dx"),
    "conv_wgrad": ("kWeightGradient", "x", "dy", "dw"),
}


def _assign(**members: object) -> list[str]:
    statements = ", ".join(f"call.{member} = {value}" for member, value in members.items())
    return [f"{statements};"] if members else []


def _gemm(op: str, shape: Json) -> list[str]:
    m, n, k, batch = (whole(shape, key) for key in ("m", "n", "k", "batch"))
    leading = {name: whole(shape, f"ld{name}") for name in "abc"}
    lines = [
        "dp::Gemm call;  // a, b and c are row-major.",
        *_assign(m=m, n=n, k=k, a="a", b="b", c="c"),
        *_assign(**{f"ld{name}": size for name, size in leading.items()}),
        *_assign(**{key: "true" for key in ("trans_a", "trans_b") if shape[key]}),
        *_assign(alpha=real(shape, "alpha"), beta=real(shape, "beta")),
    ]
    if batch > 1:
        strides = {f"stride_{x}": stored(shape, x)[0] * leading[x] for x in "abc"}
        lines += _assign(batch=batch, **strides)
    return lines + (_assign(bias="bias") if shape.get("bias") else [])


def _convolution(op: str, shape: Json) -> list[str]:
    name, first, second, output = _PASSES[op]

    def axis(size: str, window: str) -> str:
        keys = (size, window, f"pad_{size}", f"stride_{size}", f"dilation_{size}")
        return f"{{{', '.join(str(whole(shape, key)) for key in keys)}}}"

    return [
        "dp::Convolution call;",
        f"call.pass = dp::Convolution::Pass::{name};",
        *_assign(**{key: whole(shape, key) for key in ("n", "c", "k", "groups")}),
        "// Input, filter, pad, stride and dilation.",
        *_assign(**({"height": axis("h", "r")} if "h" in shape else {}), width=axis("w", "s")),
        *_assign(channels_last="true" if shape["layout"] in ("nwc", "nhwc") else "false"),
        *_assign(first=first, second=second, output=output),
    ]


def _sizes(shape: Json, keys: str) -> list[str]:
    return _assign(**{key: whole(shape, key) for key in keys.split()})


def _tensors(names: str) -> list[str]:
    return _assign(**{name: name for name in names.split()})


def _softmax(op: str, shape: Json) -> list[str]:
    kind = {"softmax": "kSoftmax", "log_softmax": "kLog", "softmax_grad": "kGradient"}[op]
    tensors = {"dy": "dy", "output": "dx"} if op.endswith("_grad") else {"output": "y"}
    own = _assign(kind=f"dp::Softmax::Kind::{kind}", x="x", **tensors)
    return ["dp::Softmax call;", *_sizes(shape, "rows width"), *own]


def _norm(op: str, shape: Json) -> list[str]:
    is_layer, is_gradient = op.startswith("layer"), op.endswith("_grad")
    kind = f"dp::Norm::Kind::{'kLayer' if is_layer else 'kRms'}"
    return [
        "dp::Norm call;",
        *_sizes(shape, "rows width"),
        *_assign(kind=kind, gradient=str(is_gradient).lower(), epsilon=real(shape, "epsilon")),
        *_tensors("x w dy dw" + " dbias" * is_layer if is_gradient else "x w" + " bias" * is_layer),
        *_assign(output="dx" if is_gradient else "y"),
    ]


def _attention(op: str, shape: Json) -> list[str]:
    is_gradient = op.endswith("_grad")
    switches = {"gradient": is_gradient, "causal": bool(shape["causal"])}
    lines = [
        "dp::Attention call;",
        *_sizes(shape, "batch heads kv_heads"),
        *_sizes(shape, "queries keys width window"),
        *_assign(scale=real(shape, "scale"), **{k: str(v).lower() for k, v in switches.items()}),
        "const auto of_q = dp::Attention::Dense(call.heads, call.queries, call.width);",
        "const auto of_k = dp::Attention::Dense(call.kv_heads, call.keys, call.width);",
    ]
    for names in ("q k v", "dy dq dk dv" if is_gradient else "y"):
        lines += _assign(
            **{x: f"{{{x}, of_{'k' if x[-1] in 'kv' else 'q'}}}" for x in names.split()}
        )
    return lines + _tensors("key_lengths query_lengths" * ("lengths" in shape))


def _scatter(op: str, shape: Json) -> list[str]:
    index = "call.wide_index = false;  // The indices are int32_t."
    return ["dp::Scatter call;", *_sizes(shape, "n width into"), *_tensors("x index y"), index]


# By a word in the operation's name: the function, and what fills in its argument.
_FAMILIES: dict[str, tuple[str, Callable[[str, Json], list[str]]]] = {
    "gemm": ("Multiply", _gemm),
    "conv": ("Convolve", _convolution),
    "softmax": ("Normalize", _softmax),
    "norm": ("Normalize", _norm),
    "attention": ("Attend", _attention),
    "scatter": ("ScatterAdd", _scatter),
}


def _on_gpu(function: str, entry: Entry) -> list[str]:
    settings, tuning, extra = entry.settings, [], ""
    if not entry.is_default and "rows" in settings:
        extra = f", dp::cuda::RowSharing::{'kSplit' if settings['rows'] == 'split' else 'kWhole'}"
    elif not entry.is_default and function in ("Multiply", "Convolve"):
        tile, part = _TILES[str(settings["tile"])], _SLICES[str(settings["slice"])]
        choices = f"dp::cuda::Tile::{tile}, dp::cuda::Slice::{part}"
        tuning, extra = [f"const dp::cuda::Tuning tuning{{{choices}}};"], ", tuning"
    return [
        *tuning,
        f"const size_t bytes = dp::cuda::WorkspaceBytes(call{extra});",
        f"dp::cuda::{function}(call, stream, {{workspace, bytes}}{extra});",
    ]


def _on_cpu(function: str, entry: Entry) -> list[str]:
    options = f"{whole(entry.settings, 'threads')}, dp::Isa::{_ISAS[entry.settings['isa']]}"
    return [f"dp::{function}(call, {{{options}}});  // The threads and the widest instructions."]


def library(problem: Problem, entry: Entry) -> Recipe:
    facts, on_gpu = problem.facts, entry.place == "gpu"
    name = "portable_cuda" if on_gpu else "portable"
    function, fill = _FAMILIES[next((word for word in _FAMILIES if word in facts["op"]), "")]
    types = (f"dp::Type::{_TYPES[facts[key]]}" for key in ("dtype", "out_dtype"))
    code = [
        "namespace dp = drift::portable;",
        *fill(facts["op"], facts["shape"]),
        *_assign(**dict(zip(("input_type", "output_type"), types))),
        *(_on_gpu if on_gpu else _on_cpu)(function, entry),
    ]
    use = f"Include <drift/{name}.h> and link drift::{name}; see docs/portable.md."
    promise = "The last call's options change the speed, and never the bits."
    return Recipe(code, notes=[use, promise])
