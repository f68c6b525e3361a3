"""The call that a PyTorch program makes for a problem. `F` is torch.nn.functional."""

from __future__ import annotations

from drift.frameworks import scripted
from drift.frameworks.base import Problem, Unsupported

TYPES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "i32": "int32",
}


def _product(problem: Problem) -> str:
    shape, out_dtype = problem.shape, f"torch.{TYPES[problem.out_dtype]}"
    a, b = (x + (".mT" if shape[f"trans_{x}"] else "") for x in "ab")
    batched, alpha, beta = shape["batch"] > 1, shape["alpha"], shape["beta"]
    if problem.dtype in ("e4m3", "e5m2") or problem.out_dtype != problem.dtype:
        if not problem.on_gpu or alpha != 1 or beta != 0 or shape["bias"]:
            raise Unsupported("PyTorch changes a product's type only on a GPU, and adds nothing")
        if problem.dtype in ("f16", "bf16") and problem.out_dtype == "f32":
            return f"torch.{'bmm' if batched else 'mm'}({a}, {b}, out_dtype={out_dtype})"
        if problem.dtype != "e4m3" or batched or shape["trans_a"] or not shape["trans_b"]:
            raise Unsupported("PyTorch has only 16 bits to f32, and one e4m3 product stored as nt")
        if shape["k"] % 16 or shape["n"] % 16:
            raise Unsupported("torch._scaled_mm needs multiples of 16 for N and K")
        return f"torch._scaled_mm({a}, {b}, one, one, out_dtype={out_dtype})"
    if not batched and shape["trans_b"] and alpha == 1 and beta == 0:
        return f"F.linear({a}, b{', bias' if shape['bias'] else ''})"
    if beta == 0 and not shape["bias"]:
        return scripted.product(problem, "{} @ {}")
    scalars = f", beta={beta!r}" if beta not in (0, 1) else ""
    scalars += f", alpha={alpha!r}" if alpha != 1 else ""
    text = (
        f"torch.{'baddbmm' if batched else 'addmm'}({'c' if beta else 'bias'}, {a}, {b}{scalars})"
    )
    return text + (" + bias" if beta and shape["bias"] else "")


def _convolution(problem: Problem) -> str:
    result = problem.outputs[0]
    name = f"conv{len(result.shape) - 2}d"
    stride, pad, dilation = (scripted.each_axis(problem, k) for k in ("stride", "pad", "dilation"))
    rest = f"stride={stride}, padding={pad}, dilation={dilation}, groups={problem.shape['groups']}"
    if result.name == "y":
        return f"F.{name}(x, w, {rest})"
    # What autograd calls. torch.nn.grad would hide the layout of the tensor that is not read.
    wanted = result.name == "dx", result.name == "dw", False
    return (
        f"torch.ops.aten.convolution_backward(dy, x, w, None, {stride}, {pad}, {dilation}, False, "
        f"{(0,) * len(pad)}, {problem.shape['groups']}, {wanted})[{wanted.index(True)}]"
    )


def _flash_attn(problem: Problem, deterministic: bool) -> str:
    shape = problem.shape
    if "lengths" in shape:
        raise Unsupported("flash_attn_func takes no padding")
    reach = shape["window"] - 1
    return (
        f"flash_attn.flash_attn_func(*(x.transpose(1, 2) for x in (q, k, v)), "
        f"softmax_scale={shape['scale']!r}, causal={shape['causal']}, "
        f"window_size={(reach, reach)}, deterministic={deterministic}).transpose(1, 2)"
    )


def _attention(problem: Problem) -> str:
    shape = problem.shape
    # is_causal aligns the mask top left, which is right only for as many queries as keys.
    rest = {"none": "", "causal": ", is_causal=True"}.get(scripted.mask_kind(shape), ", mask")
    rest += ", enable_gqa=True" if shape["kv_heads"] != shape["heads"] else ""
    text = f"F.scaled_dot_product_attention(q, k, v{rest}, scale={shape['scale']!r})"
    if problem.on_gpu and scripted.has_blind_queries(shape):  # Not every kernel gives them zeros.
        text += ".where(mask.any(-1, keepdim=True), 0)"
    return text


def forward(problem: Problem, setting: str) -> str:
    """Of a gradient that autograd takes, the forward call."""
    op, shape = problem.op.removesuffix("_grad"), problem.shape
    if op == "gemm":
        return _product(problem)
    wider = f", dtype=torch.{TYPES[problem.out_dtype]}" * (problem.out_dtype != problem.dtype)
    if op == "sum":
        return f"a.sum(-1{wider})"
    if wider and (problem.out_dtype != "f32" or problem.op not in ("softmax", "log_softmax")):
        raise Unsupported("in PyTorch its output has the inputs' type")
    if op.startswith("conv"):
        return _convolution(problem)
    if op == "attention" and setting.startswith("flash_attn"):
        return _flash_attn(problem, setting.endswith("deterministic"))
    if op == "attention":
        return _attention(problem)
    if op == "scatter_add":
        zeros = f"x.new_zeros({problem.outputs[0].shape})"
        if setting.startswith("index_put"):
            return f"{zeros}.index_put_((index,), x, accumulate=True)"
        return f"{zeros}.index_add_(0, index, x)"
    if op.endswith("softmax"):
        return f"F.{op}(x, -1{wider})"
    bias = "bias, " if op == "layer_norm" else ""
    return f"F.{op}(x, ({shape['width']},), w, {bias}{shape['epsilon']!r})"
