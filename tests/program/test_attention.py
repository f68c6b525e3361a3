"""Attention: real frameworks' outputs and planted faults as the user's own, and its variants."""

import math
import sys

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


def test_a_small_fault_in_a_few_rows_is_not_taken_for_tf32(bench):
    inputs = tensors("f32", 16, 512)
    outputs = outputs_of(flash, "attention", inputs)
    outputs["y"][0, 1, -2:] *= 1.001
    assert verdict(bench, "attention", "f32", inputs, outputs, status=3) == "unclear"


def test_a_wrong_scale_is_named_where_rounded_scores_could_be_as_far_off(bench):
    inputs = tensors("bf16", 1, 4096, heads=16, kv_heads=2, width=64)
    outputs = outputs_of(flash, "attention", inputs, scale=0.1375)
    row = judged(bench, "attention", "bf16", arrays(inputs, ""), arrays(outputs), status=1)
    assert row["observed"]["explanation"] in {
        f"it is the answer for a scale of {near}, not 0.125" for near in (0.137, 0.138)
    }
    inputs = tensors("bf16", 64, 512)
    outputs = outputs_of(flash, "attention_grad", inputs)
    outputs["dk"] *= 1.1
    row = judged(bench, "attention_grad", "bf16", arrays(inputs), arrays(outputs), status=1)
    assert row["observed"]["explanation"] == "in dk, it is the answer times 1.1"


def test_pytorchs_own_causal_mask_is_named_and_can_be_asked_for(bench):
    inputs = tensors("f16", 5, 40)
    y = functional.scaled_dot_product_attention(
        *(inputs[name] for name in "qkv"), is_causal=True, enable_gqa=True
    )
    row = judged(
        bench, "attention", "f16", arrays(inputs, ""), arrays({"y": y}), "--causal", status=1
    )
    assert row["observed"]["explanation"].endswith("add len5 to --shape")
    assert verdict(bench, "attention", "f16", inputs, {"y": y}, "--shape=causal_len5") == "rounding"


def test_every_plain_variant_passes_on_every_kind_of_mask(bench):
    shapes = [
        "h2_sq150_sk150_d20_window40",
        "h3_hkv1_sq70_sk20_d16_causal",
        "b3_h2_hkv1_sq9_sk300_d24_causal_window100_scale2_len300-1-77_qlen1-9-4",
    ]
    run = bench(
        "--op=attention,attention_grad",
        f"--shape={','.join(shapes)}",
        "--dtype=f32,f16,bf16",
        "--input=logits",
        "--backend=textbook,reference",
        "--threads=1",
        "--runs=1",
        timing="--benchmark_min_time=1x",
    )
    assert len(run.rows) == 3 * (9 + 10 + 10 + 3 * 3)
    assert all(row["status"] == "ok" and row["exact_probes"] >= 3 for row in run.rows)


def test_the_ordinary_error_follows_the_scores_and_is_near_a_fused_kernels(bench):
    flags = ("--shape=h2_sq64_sk256_d64", "--dtype=f32,bf16", "--input=uniform,normal,logits")
    only = "--benchmark_filter=block:64/keys:rising|ordered"
    run = bench("--op=attention,attention_grad", *flags, only, "--backend=textbook", *QUICK[1:])
    ordinary = {problem["name"]: problem["ordinary_l2_err"] for problem in run.document["problems"]}
    assert len(run.rows) == 12
    for row in run.rows:
        assert 1 < ordinary[row["problem"]] / row["l2_rel_err"] < 10, row["name"]


def groups(bench, shape, axes):
    only = "--benchmark_filter=by_batch|block:64/keys:rising"
    flags = (f"--shape={shape}", "--dtype=f16", "--backend=textbook", f"--vary={axes}", only)
    rows = bench("--op=attention", *flags, *QUICK[1:]).rows
    return {row["settings"]["method"]: row["invariance"] for row in rows}


def test_a_decoded_token_depends_on_how_its_keys_are_split(bench):
    """flash-attention's issue 1647."""
    found = groups(bench, "h16_hkv8_sq1_sk4096_d128", "batch:1..2,decode:1,16")
    assert found["split"] == {"batch": [[1], [2]], "decode": [[1], [16]]}
    assert found["online"] == {"batch": [[1, 2]], "decode": [[1, 16]]}


def test_a_sequence_depends_on_its_neighbours_length(bench):
    """vLLM's issue 51902."""
    found = groups(bench, "h8_sq1_sk1024_d64", "neighbours:1,1024,8192,padding:0,512")
    assert found["split"] == {"neighbours": [[1, 1024], [8192]], "padding": [[0, 512]]}
    assert found["online"] == {"neighbours": [[1, 1024, 8192]], "padding": [[0, 512]]}


def test_memory_is_linear_in_the_length(bench, tmp_path):
    """The scores alone would take 1.1 GB in fp64."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open('peak', 'w'))"
    )
    flags = ("--op=attention", "--shape=sq12000_sk12000_d4_causal_window2000", *QUICK)
    wrapper = (sys.executable, "-S", "-c", measure)
    bench(*flags, timing="--benchmark_min_time=1x", wrapper=wrapper, env={"OMP_NUM_THREADS": "1"})
    assert int((tmp_path / "peak").read_text()) < 500_000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shape=h32_sq1000000_sk1000000_d128", "more than 2^27 elements, which is the limit"),
        ("--shape=sq1000000_sk1000000_d64", "256 TFLOP a call, and the limit for attention is 10"),
        ("--shape=h8_hkv3_sq1_sk9_d8", "h is 8, which hkv = 3 key and value heads do not divide"),
        ("--shape=sq1_d8", "the shape lacks sk"),
        ("--shape=sq1_sk9_d8_casual", "cannot read 'casual'"),
        ("--shape=sq1_sk9_d8_window0", "window is 0"),
        ("--shape=sq1_sk9_d8_window4 --window=5", "--window contradicts the shape"),
        ("--shape=sq1_sk9_d8 --scale=0", "the scale is 0"),
        ("--shape=b2_sq1_sk9_d8_len9", "one length for each of the b = 2 sequences, not 1"),
        ("--shape=sq1_sk9_d8_len10", "len holds 10, but a length must be from 1 to sk = 9"),
        ("--shape=sq1_sk9_d8 --out_dtype=f16", "whose outputs are f32 too"),
        ("--tensor=q=q.npy --tensor=k=k.npy", "needs the tensor v"),
        ("--tensor=q=q.npy --tensor=k=k.npy --tensor=v=q.npy", "position, width) = (1, 2, 9, 32)"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(bench, flags, message):
    flags_for("tensor", arrays(tensors("f32", 3, 9)))
    assert message in " ".join(bench("--op=attention", *flags.split(), status=2).err.split())


def test_tables_and_suites_hold_attention(bench, tmp_path):
    (tmp_path / "mine.csv").write_text("shape,causal,window,scale\nh4_sq1_sk9_d8,yes,4,0.5\n")
    written = bench("--problems=mine.csv", "--write_problems=-").out
    assert "attention,f32,b1_h4_hkv4_sq1_sk9_d8_causal_window4_scale0.5" in written
    llama, bert = (bench(f"--suite={s}", "--write_problems=-").out for s in ("llama3-8b", "bert"))
    assert "b1_h32_hkv8_sq512_sk512_d128_causal" in llama and "rms_norm,bf16,1x4096" in llama
    assert "b8_h12_hkv12_sq128_sk128_d64" in bert and "1024x768_eps1e-12" in bert
