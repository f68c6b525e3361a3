"""cuDNN's attention on the stand-in, and its graphs on the real library."""

import numpy as np
import pytest
from test_cudnn import CUDNN, PLUGINS, listed, reasons
from test_cudnn_rows import real_cudnn

pytestmark = pytest.mark.skipif(not PLUGINS, reason="built without cuDNN")

BOTH = "--op=attention,attention_grad"
SMALL = "--shape=b1_h2_hkv2_sq16_sk24_d8"
FORWARD = "/forward/engine:1/kernel:1"
SHAPES = [
    "b2_h4_hkv2_sq9_sk21_d16_scale0.4",
    "b1_h2_hkv2_sq19_sk19_d8_causal",
    "b1_h3_hkv1_sq7_sk20_d8_causal_window5",
    "b1_h1_hkv1_sq18_sk18_d8_window4",
    "b2_h2_hkv1_sq1_sk33_d8_causal_window9_len33-5",
    "b3_h2_hkv2_sq12_sk12_d8_len12-1-7",
    "b3_h2_hkv1_sq12_sk12_d8_causal_len5-12-9",
    "b2_h2_hkv2_sq6_sk20_d8_window3_len20-11_qlen2-6",
]


@pytest.fixture
def cudnn(bench):
    """Where cuDNN is too old, that must be said, and there is nothing else to test."""

    def run(*flags, gpu="a100", dtype="f16", runs=2, status=0, **options):
        flags += ("--backend=cudnn", f"--dtype={dtype}", f"--runs={runs}", "--benchmark_dry_run")
        result = bench(*flags, gpu=gpu, status=None, timing=None, **options)
        if not PLUGINS[0].name.endswith("cudnn9.so"):
            assert "attention needs cuDNN 9.6.0 or later" in result.err
            pytest.skip("cuDNN 8 has no attention here")
        assert result.status == status, result.out + result.err
        assert status != 0 or "stand-in:" not in result.err
        return result

    return run


def by_numpy(shape, q, k, v, dy=None):
    batch, heads, queries, _ = q.shape
    keys, group = k.shape[2], heads // k.shape[1]
    real_keys, real_queries = (
        np.array(shape.get(name, str(size)).split("-"), int).reshape(-1, 1, 1, 1)
        for name, size in (("lengths", keys), ("query_lengths", queries))
    )
    row, column = np.arange(queries)[:, None], np.arange(keys)
    behind = row + real_keys - real_queries - column
    seen = (row < real_queries) & (column < real_keys) & ((behind >= 0) | (not shape["causal"]))
    seen &= abs(behind) < (shape["window"] or np.inf)
    k, v = k.repeat(group, 1), v.repeat(group, 1)
    p = np.exp(shape["scale"] * q @ k.swapaxes(2, 3)) * seen
    p /= np.maximum(p.sum(3, keepdims=True), 1e-300)
    if dy is None:
        return {"y": p @ v}
    dp = dy @ v.swapaxes(2, 3)
    ds = shape["scale"] * p * (dp - (p * dp).sum(3, keepdims=True))
    dk, dv = (
        (a.swapaxes(2, 3) @ b).reshape(batch, -1, group, keys, q.shape[3]).sum(2)
        for a, b in ((ds, q), (p, dy))
    )
    return {"dq": ds @ k, "dk": dk, "dv": dv}


def test_every_mask_agrees_with_numpy(cudnn, tmp_path):
    run = cudnn(BOTH, "--shape=" + ",".join(SHAPES), "--input=normal", "--dump=d", gpu="h100")
    shapes = {problem["name"]: problem["shape"] for problem in run.document["problems"]}
    assert len(run.rows) == 3 * len(SHAPES) and {row["status"] for row in run.rows} == {"ok"}
    for row in run.rows:
        inputs = {
            n: np.load(tmp_path / "d" / f).astype(float) for n, f in row["input_files"].items()
        }
        for name, truth in by_numpy(shapes[row["problem"]], **inputs).items():
            got = np.load(tmp_path / "d" / row.get("outputs", {name: row})[name]["output_file"])
            assert np.allclose(got, truth, rtol=0, atol=8e-3), (row["name"], name)
        assert ("clearing" in row.get("message", "")) == ("_len" in row["problem"])


def test_bf16_and_hard_inputs_are_within_the_limit(cudnn):
    shapes = "--shape=b1_h4_hkv1_sq40_sk70_d16_causal,b2_h1_hkv1_sq1_sk300_d8_len300-77"
    run = cudnn(BOTH, shapes, "--input=logits", dtype="bf16", gpu="b200")
    assert {row["status"] for row in run.rows} == {"ok"}


def test_only_dq_varies_and_only_without_the_deterministic_pass(cudnn, bench):
    shape = "--shape=b1_h4_hkv2_sq64_sk64_d64"
    run = cudnn("--op=attention_grad", shape, "--input=normal", runs=4)
    racy, steady = (
        run.by_variant[f"engine:2/kernel:1{s}{FORWARD}"] for s in ("", "/deterministic")
    )
    assert [racy["outputs"][name]["distinct"] > 1 for name in ("dq", "dk", "dv")] == [1, 0, 0]
    assert racy["is_default"] and racy["declared"]["repeatable"] is False
    assert steady["distinct"] == 1 and steady["declared"]["repeatable"]
    assert {pick["request"] for pick in steady["picked_for"]} == {"deterministic"}
    # The frontend's f32 dq and row sums are workspace too.
    assert racy["workspace_bytes"] == 4 * 4 * 64 * (64 + 1) + 256
    (again,) = bench(f"--rerun={steady['run_name']}", gpu="a100").rows
    assert again["digest"] == steady["digest"]


def test_blackwells_deterministic_pass_is_the_one_that_the_frontend_names(cudnn, bench):
    run = cudnn("--op=attention_grad", SMALL, "--search=wide", gpu="b200")
    version = tuple(map(int, run.document["context"]["libraries"]["cudnn"].split(".")))
    steady = [row["run_name"] for row in run.rows if "deterministic" in row["variant"]]
    if version < (9, 18):
        assert not steady and "Deterministic algorithm is not" in reasons(run, "unsupported")
        return
    (name,) = steady
    assert "/cudnn/engine:5/stages:2/kernel:31/deterministic/" in name
    other = bench("--rerun=" + name.replace("kernel:31", "kernel:1"), gpu="b200", status=3)
    assert "the deterministic pass is engine:5/stages:2/kernel:31" in other.err


@pytest.mark.parametrize(
    "gpu,flags,cause",
    [
        ("t4", SMALL, "needs compute capability 8.0"),
        ("a100", f"{SMALL} --dtype=f32", "takes f16 and bf16, and not f32"),
        ("a100", "--shape=b1_h1_hkv1_sq4_sk4_d12", "multiple of 8"),
        ("a100", "--shape=b1_h1_hkv1_sq4_sk4_d256", "less than or equal to 128"),
        ("h100", "--shape=b1_h1_hkv1_sq4_sk1_d8", "no backward pass for a single key"),
        ("h100", "--shape=b1_h1_hkv1_sq5_sk4_d8_causal", "a query that sees no key"),
    ],
)
def test_what_cannot_run_is_explained(bench, gpu, flags, cause):
    types = [] if "dtype" in flags else ["--dtype=f16"]
    error = bench(*CUDNN, "--op=attention_grad", *flags.split(), *types, gpu=gpu, status=3).err
    assert (cause if PLUGINS[0].name.endswith("cudnn9.so") else "needs cuDNN 9.6.0") in error


def test_a_width_that_only_the_library_refuses_is_explained(cudnn):
    run = cudnn("--op=attention", "--shape=b1_h1_hkv1_sq4_sk4_d264", gpu="h100", status=3)
    assert "heuristics offer no engine" in run.err


def test_the_frontends_workarounds_for_the_oldest_cudnn_are_followed(cudnn, preloading):
    # It builds the forward pass from parts, and gives the backward pass lengths of its own.
    old = preloading('extern "C" unsigned long cudnnGetVersion() { return 90600; }')
    run = cudnn(BOTH, f"--shape={SHAPES[0]},{SHAPES[6]}", wrapper=old)
    assert [row["status"] for row in run.rows] == ["ok"] * 6
    assert run.document["context"]["libraries"]["cudnn"] == "9.6.0"


def test_an_old_cudnn_is_named(bench, preloading):
    old = preloading('extern "C" unsigned long cudnnGetVersion() { return 8902; }')
    run = bench(*CUDNN, "--op=attention", "--dtype=f16", SMALL, gpu="a100", wrapper=old, status=3)
    assert "needs cuDNN 9.6.0 or later, and this is 8.9.2" in run.err


@pytest.mark.parametrize("fault", ["drop_k_tail", "unwritten", "overrun"])
def test_a_planted_fault_is_caught_in_its_own_rows(cudnn, fault):
    run = cudnn(BOTH, SMALL, env={"DRIFT_STAND_IN_FAULT": f"{fault}:engine=2"}, status=1)
    assert [row["status"] == "ok" for row in run.rows] == [True, False, False]


def test_vary_follows_a_token_from_the_prefill_into_decoding(cudnn):
    shape = "--shape=b2_h2_hkv1_sq8_sk8_d8_causal"
    run = cudnn("--op=attention", shape, "--vary=decode,padding,streams:2")
    for row in run.rows:
        assert {name: sweep["holds"] for name, sweep in row["invariance_sweep"].items()} == {
            "decode": True,
            "padding": True,
            "streams": True,
        }


def test_the_selftest_reaches_attention_on_ampere(cudnn, bench):
    cudnn("--op=attention", SMALL)
    run = bench("--selftest", BOTH, "--backend=cudnn", "--search_seconds=0", gpu="a100")
    assert run.out.count("PASS  cudnn") == 3 and "SKIP" not in run.out


def test_the_real_library_compiles_kernels_for_the_graphs(bench, tmp_path):
    env = real_cudnn(bench, tmp_path)
    shape = "--shape=b2_h4_hkv2_sq64_sk128_d64_causal_window32_len128-70"
    names = listed(bench, "a100", "--op=attention_grad", shape, "--dtype=bf16", env=env)
    assert {"/deterministic/" in name for name in names} == {False, True}
