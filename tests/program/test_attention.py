"""Attention: real frameworks' outputs and planted faults as the user's own, and its variants."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from test_row_ops import QUICK, TYPES, flags_for, judged
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

GRADIENTS = ("dq", "dk", "dv")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tensors(dtype, queries, keys, batch=1, heads=4, kv_heads=2, width=32, spread=1.0):
    random = torch.Generator().manual_seed(1)
    of_queries, of_keys = (batch, heads, queries, width), (batch, kv_heads, keys, width)
    shapes = {"q": of_queries, "k": of_keys, "v": of_keys, "dy": of_queries}
    drawn = {name: torch.randn(shape, generator=random) for name, shape in shapes.items()}
    drawn["q"] *= spread
    return {name: tensor.to(TYPES[dtype][0]) for name, tensor in drawn.items()}


def causal_mask(queries, keys, shift=0):
    return torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries + shift)


def pytorch(backend):
    def attend(q, k, v, mask=None, scale=None):
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(
                q, k, v, mask, scale=scale, enable_gqa=True
            )

    return attend


flash, plain = pytorch(SDPBackend.FLASH_ATTENTION), pytorch(SDPBackend.MATH)


def unfused(q, k, v, mask=None):
    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    return (scores if mask is None else scores.masked_fill(~mask, -math.inf)).softmax(-1) @ v


def outputs_of(attend, op, inputs, **options):
    q, k, v = (inputs[name].clone().requires_grad_() for name in "qkv")
    y = attend(q, k, v, **options)
    if op == "attention":
        return {"y": y.detach()}
    return dict(zip(GRADIENTS, torch.autograd.grad(y, (q, k, v), inputs["dy"])))


def arrays(named, op="attention_grad"):
    wanted = (name for name in named if name != "dy" or op == "attention_grad")
    return {name: named[name].float().numpy() for name in wanted}


def verdict(bench, op, dtype, inputs, outputs, *flags, status=0):
    row = judged(bench, op, dtype, arrays(inputs, op), arrays(outputs), *flags, status=status)
    return row["observed"]["verdict"]


@pytest.mark.parametrize("op", ["attention", "attention_grad"])
def test_the_reference_is_pytorch_in_f64(bench, tmp_path, op):
    """Two sequences: 30 queries at the end of 90 keys, and 3 at the end of 20."""
    inputs = tensors("f32", 30, 90, batch=2)
    shape = "--shape=causal_window25_scale0.25_len90-20_qlen30-3"
    files = flags_for("tensor", arrays(inputs, op))
    run = bench(f"--op={op}", shape, *files, *QUICK, "--dump=dump")
    assert run.rows[0]["problem"] == (
        f"{op}/f32/b2_h4_hkv2_sq30_sk90_d32_causal_window25_scale0.25_len90-20_qlen30-3/file"
    )
    mask = torch.zeros(2, 1, 30, 90, dtype=torch.bool)
    for sequence, (queries, keys) in enumerate([(30, 90), (3, 20)]):
        band = causal_mask(queries, keys) & ~causal_mask(queries, keys, -25)
        mask[sequence, 0, :queries, :keys] = band
    widened = {name: tensor.double() for name, tensor in inputs.items()}
    for name, right in outputs_of(plain, op, widened, mask=mask, scale=0.25).items():
        place = run.rows[0]["outputs"][name] if op == "attention_grad" else run.rows[0]
        ours = np.load(tmp_path / "dump" / place["output_file"])
        np.testing.assert_allclose(ours, right.numpy(), rtol=0, atol=1e-13)
        assert not ours[1, :, 20:].any()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("op", ["attention", "attention_grad"])
def test_pytorchs_outputs_pass(bench, op, dtype):
    inputs = tensors(dtype, 100, 600, spread=2)
    mask = causal_mask(100, 600)
    for attend in (flash, plain, unfused):
        outputs = outputs_of(attend, op, inputs, mask=mask)
        found = verdict(bench, op, dtype, inputs, outputs, "--causal")
        narrow = dtype != "f32" and (attend is unfused or (attend is flash and op != "attention"))
        assert found == "rounding" or (narrow and found == "reduced_precision")


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_jaxs_outputs_pass(bench, dtype):
    inputs = tensors(dtype, 96, 96)
    q, k, v, dy = (jnp.array(a, TYPES[dtype][1]).swapaxes(1, 2) for a in arrays(inputs).values())

    @jax.jit
    def both(q, k, v, dy):
        y, back = jax.vjp(lambda *x: jax.nn.dot_product_attention(*x, is_causal=True), q, k, v)
        return y, *back(dy)

    y, *gradients = (torch.tensor(np.array(a, "f4")).transpose(1, 2) for a in both(q, k, v, dy))
    assert verdict(bench, "attention", dtype, inputs, {"y": y}, "--causal") == "rounding"
    gradients = dict(zip(GRADIENTS, gradients))
    assert verdict(bench, "attention_grad", dtype, inputs, gradients, "--causal") == "rounding"


def without_rescaling(q, k, v, mask):
    k, v = (each.repeat_interleave(2, 1).float() for each in (k, v))
    scores = (q.float() @ k.mT / math.sqrt(q.shape[-1])).masked_fill(~mask, -math.inf)
    so_far = scores.detach().unflatten(-1, (-1, 64)).amax(-1).cummax(-1).values
    y = (scores - so_far.repeat_interleave(64, -1)).exp() @ v
    return (y / (scores - so_far[..., -1:]).exp().sum(-1, keepdim=True)).to(q.dtype)


FAULTS = {
    "mask off by one": lambda q, k, v, mask: flash(q, k, v, causal_mask(*mask.shape, 1)),
    "last block dropped": lambda q, k, v, mask: flash(q, k, v, mask & (torch.arange(256) < 192)),
    "scale 10% off": lambda q, k, v, mask: flash(q, k, v, mask, 1.1 / math.sqrt(32)),
    "wrong key head": lambda q, k, v, mask: flash(
        q, k.repeat(1, 2, 1, 1), v.repeat(1, 2, 1, 1), mask
    ),
    "missed rescale": without_rescaling,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("op", ["attention", "attention_grad"])
def test_a_planted_fault_is_a_bug_in_bf16(bench, op, fault):
    inputs = tensors("bf16", 128, 256)
    outputs = outputs_of(FAULTS[fault], op, inputs, mask=causal_mask(128, 256))
    assert verdict(bench, op, "bf16", inputs, outputs, "--causal", status=1) == "bug"


def test_inputs_cut_to_tf32_are_named(bench):
    inputs = tensors("f32", 16, 2048)
    cut = {name: tensor.half().float() for name, tensor in inputs.items()}
    outputs = outputs_of(flash, "attention", cut)
    row = judged(bench, "attention", None, arrays(inputs, ""), arrays(outputs), status=0)
    assert row["observed"]["verdict"] == "reduced_precision"
    assert "cut to tf32" in row["observed"]["explanation"]
