"""Plain programs, which share no code with the back ends.

Usage: plain_frameworks.py BACKEND RESULT_FILE DUMP_FOLDER ROW... For each row, it pastes the row's
code, makes the call on the row's inputs, and prints the name and whether the bits are the row's.
"""

import json
import os
import sys

import numpy as np

BACKEND = sys.argv[1]
if BACKEND == "torch":
    import torch
    import torch.fx.experimental.symbolic_shapes  # Or autograd would, after each fork.
    import torch.nn.functional as F
if BACKEND == "jax":
    import jax
    import jax.numpy as jnp
TYPES = {"f64": "float64", "f32": "float32", "f16": "float16", "bf16": "bfloat16"}


def mask_of(shape):
    """Causal, from the bottom right."""
    return np.tri(shape["queries"], shape["keys"], shape["keys"] - shape["queries"], dtype=bool)


def with_torch(op, shape, variant, a=None, b=None, bias=None, x=None, w=None, dy=None, **rest):
    if op == "gemm" and shape["trans_b"]:
        layer = torch.nn.Linear(shape["k"], shape["n"], dtype=a.dtype)
        layer.load_state_dict({"weight": b.T, "bias": bias})
        return [layer(a[None])[0]]
    if op == "gemm":
        return [a @ b]
    if op == "sum":
        return [a.sum(1)]
    if op == "softmax":
        return [x.softmax(1)]
    if op == "rms_norm":
        norm = torch.nn.RMSNorm(shape["width"], shape["epsilon"], dtype=x.dtype)
        norm.load_state_dict({"weight": w})
        return [(torch.compile(norm) if variant == "compile" else norm)(x)]
    if op == "layer_norm_grad":
        leaves = [each.requires_grad_() for each in (x, w, bias)]
        F.layer_norm(x, [shape["width"]], w, bias).backward(dy)
        return [each.grad for each in leaves]
    if op == "conv_fwd":
        return [{3: F.conv1d, 5: F.conv3d}[x.ndim](x, w, padding=1)]
    if op == "conv_wgrad":
        layer = torch.nn.Conv2d(shape["c"], shape["k"], 3, padding=1, bias=False)
        x, dy = (each.contiguous(memory_format=torch.channels_last) for each in (x, dy))
        layer.to(memory_format=torch.channels_last)(x).backward(dy)
        return [layer.weight.grad]
    if op == "scatter_add":
        y, index = torch.zeros(shape["into"], shape["width"]), rest["index"].long()
        put = variant.startswith("index_put")
        return [y.index_put((index,), x, accumulate=True) if put else y.index_add(0, index, x)]
    leaves = [rest[name].requires_grad_(dy is not None) for name in "qkv"]
    if shape["queries"] == shape["keys"]:
        y = F.scaled_dot_product_attention(*leaves, is_causal=True, enable_gqa=True)
    else:
        y = F.scaled_dot_product_attention(*leaves, torch.tensor(mask_of(shape)), enable_gqa=True)
    return [y] if dy is None else torch.autograd.grad(y, leaves, dy)


def with_jax(op, shape, variant, a=None, b=None, bias=None, x=None, w=None, dy=None, **rest):
    def gradients(function, dy, *leaves):
        return jax.jit(lambda dy, *leaves: jax.vjp(function, *leaves)[1](dy))(dy, *leaves)

    def layer_norm(x, w, bias):
        x = x - x.mean(1, keepdims=True)
        return x * jax.lax.rsqrt((x * x).mean(1, keepdims=True) + 1e-5) * w + bias

    def attend(q, k, v):
        if shape["queries"] == shape["keys"]:
            return jax.nn.dot_product_attention(q, k, v, is_causal=True)
        return jax.nn.dot_product_attention(q, k, v, mask=mask_of(shape))

    def convolve(x, w):
        return jax.lax.conv_general_dilated(
            x, w, (1, 1), "SAME", None, None, ("NHWC", "OHWI", "NHWC")
        )

    if op == "gemm" and shape["trans_b"]:
        return [jax.jit(lambda a, weight, bias: a @ weight.T + bias)(a, b.T.copy(), bias)]
    if op == "gemm":
        return [jax.jit(jnp.matmul)(a, b)]
    if op == "sum":
        return [jnp.sum(a, 1)]
    if op == "softmax":
        return [jax.jit(jax.nn.softmax)(x)]
    if op == "layer_norm_grad":
        return gradients(layer_norm, dy, x, w, bias)
    if op == "conv_fwd":
        return [jax.lax.conv(x, w, (1,) * (x.ndim - 2), "SAME")]
    if op == "conv_wgrad":
        x, dy = (each.transpose(0, 2, 3, 1) for each in (x, dy))
        w = np.zeros((shape["k"], 3, 3, shape["c"]), np.float32)
        return [gradients(convolve, dy, x, w)[1].transpose(0, 3, 1, 2)]
    if op == "scatter_add":
        return [jax.ops.segment_sum(x, rest["index"], shape["into"])]
    leaves = [rest[name].swapaxes(1, 2) for name in "qkv"]
    if dy is None:
        return [jax.jit(attend)(*leaves).swapaxes(1, 2)]
    return [each.swapaxes(1, 2) for each in gradients(attend, dy.swapaxes(1, 2), *leaves)]


def with_numpy(op, shape, variant, a=None, b=None, bias=None, x=None, index=None):
    if op == "gemm":
        return [a @ np.asfortranarray(b) + bias if shape["trans_b"] else a @ b]
    if op == "sum":
        return [a.sum(1)]
    y = np.zeros((shape["into"], shape["width"]), x.dtype)
    np.add.at(y, index, x)
    return [y]


def has_the_bits(row, problem, folder):
    inputs = {name: np.load(f"{folder}/{file}") for name, file in row["input_files"].items()}
    for name, array in inputs.items():
        dtype = "int32" if name == "index" else TYPES[problem["dtype"]]
        if BACKEND == "torch":
            inputs[name] = torch.tensor(array, dtype=getattr(torch, dtype))
        else:
            inputs[name] = array.astype(dtype)
    variant = row["variant"].rpartition("/")[0]
    outputs = globals()[f"with_{BACKEND}"](problem["op"], problem["shape"], variant, **inputs)
    files = [each["output_file"] for each in row.get("outputs", {"": row}).values()]
    return all(
        np.array_equal(np.array(output.tolist()), np.load(f"{folder}/{file}"))
        for output, file in zip(outputs, files, strict=True)
    )


def main(result_file, folder, *names):
    with open(result_file) as file:
        document = json.load(file)
    problems = {problem["name"]: problem for problem in document["problems"]}
    rows = [row for row in document["benchmarks"] if row["name"] in names]
    # Each setting gets a process in which nothing has run yet.
    for code in {row["settings"].get("code", "") for row in rows}:
        if os.fork() == 0:
            exec(code)
            for row in rows:
                if row["settings"].get("code", "") == code:
                    print(
                        row["name"], has_the_bits(row, problems[row["problem"]], folder), flush=True
                    )
            os._exit(0)
        os.wait()


if __name__ == "__main__":
    main(*sys.argv[2:])
