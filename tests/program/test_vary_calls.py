"""The axes of --vary that make other calls for the same outputs, and --vary alone."""

import sys

import numpy as np
import pytest

ONE = ["--threads=1", "--runs=2"]


def holds(row):
    return {axis for axis, sweep in row["invariance_sweep"].items() if sweep["holds"]}


def test_alone_it_runs_what_applies_and_names_what_changed_the_bits(bench):
    run = bench("--shape=5x19x700_b3_nt_beta2_bias", "--vary", "--backend=portable,eigen", *ONE)
    rows = {row["backend"]: row for row in run.rows}
    axes = {"batch", "n", "count", "bias", "threads", "isa", "offset", "layout", "process"}
    assert holds(rows["portable"]) == set(rows["eigen"]["invariance"]) == axes
    assert rows["portable"]["invariance"]["n"] == [[3, 5, 10, 19]]
    assert rows["portable"]["invariance"]["count"] == [[1, 2, 3]]
    assert rows["portable"]["invariance"]["bias"] == [["none", "zeros"]]
    assert rows["eigen"]["invariance"]["isa"][0] == ["sse2"]  # It has no fused multiply-add.
    changed = [axis for axis in rows["eigen"]["invariance"] if axis not in holds(rows["eigen"])]
    assert f": {', '.join(changed)}. Changed none, where it ran:" in run.prose
    assert "Not varied" not in run.prose and run.document["context"]["flags"]["vary"] == "all"


def test_instruction_sets_agree_with_separate_runs(bench):
    flags = ["--shape=9x20x700", "--input=normal", "--backend=eigen", *ONE]
    groups = bench(*flags, "--vary=isa").rows[0]["invariance"]["isa"]
    by_digest = {}
    for isa in sum(groups, []):
        by_digest.setdefault(bench(*flags, f"--isa={isa}").rows[0]["digest"], []).append(isa)
    assert list(by_digest.values()) == groups


def test_slices_of_columns_agree_with_separate_runs(bench, tmp_path):
    rng = np.random.default_rng(1)
    a, b = rng.standard_normal((2, 600), "f"), rng.standard_normal((600, 16), "f")
    np.save(tmp_path / "a.npy", a)

    def run(columns, *flags):
        np.save(tmp_path / "b.npy", np.ascontiguousarray(columns))
        [row] = bench("--a=a.npy", "--b=b.npy", "--backend=eigen", *ONE, *flags).rows
        return row

    def product(width):
        outputs = []
        for first in range(0, 16, width):
            name = run(b[:, first : first + width], f"--dump=d{width}-{first}")["output_file"]
            outputs.append(np.load(tmp_path / f"d{width}-{first}" / name))
        return np.hstack(outputs)

    apart = np.abs(product(1).astype("d") - product(16)).max()
    assert run(b, "--vary=n:1,16")["invariance_size"]["n"]["max_abs_diff"] == apart > 0


@pytest.mark.parametrize(
    ("shape", "axis", "groups"),
    [
        (
            "1x2048x1024",
            "n:1024,2048",
            [[1024], [2048]],
        ),  # Two halves, as in PyTorch's issue 106504.
        ("8x8x512_b128", "count:1,128", [[1], [128]]),  # A loop, as in its issue 59331.
    ],
)
def test_a_gpu_library_splits_a_smaller_call_differently(bench, shape, axis, groups):
    flags = [f"--shape={shape}", "--dtype=f16", "--benchmark_filter=cublas/default$", "--runs=1"]
    [row] = bench(*flags, f"--vary={axis}", gpu="v100").rows
    assert row["invariance"] == {axis.partition(":")[0]: groups}


def test_a_bias_of_zeros_takes_a_program_from_cublas_to_cublaslt(bench):
    """PyTorch's issue 137080. Only cuBLAS keeps its partial sums in f16."""
    flags = ["--shape=4x64x2048_nt", "--dtype=f16", "--input=normal", "--vary=bias", "--runs=1"]
    run = bench(*flags, "--benchmark_filter=cublas.*default$", gpu="a100")
    without, either = run.by_variant["default"], run.by_variant["choice:default"]
    assert either["invariance"] == {"bias": [["none", "zeros"]]}
    assert without["digest"] != either["digest"] and without["l2_rel_err"] > either["l2_rel_err"]
    assert holds(without) == set() and "not run at zeros: cuBLAS takes no bias" in run.prose


GRADIENTS = """
import numpy as np

def padded(q, k, v, dy, scale, lengths=None):
    real = np.arange(k.shape[2]) < np.reshape(lengths or k.shape[2], (-1, 1, 1, 1))
    p = np.exp(scale * q.astype("d") @ k.swapaxes(2, 3)) * real
    p /= p.sum(3, keepdims=True)
    dp = dy.astype("d") @ v.swapaxes(2, 3)
    ds = scale * p * (dp - (p * dp).sum(3, keepdims=True))
    dq, dk, dv = (x.astype("f") for x in (ds @ k, ds.swapaxes(2, 3) @ q, p.swapaxes(2, 3) @ dy))
    return dq, dk, dv if k.size == 9 * 4 else IN_A_LARGER_CALL

def dense(q, k, v, dy, scale):
    return padded(q, k, v, dy, scale)
"""


def swept(bench, folder, function, axes, dv="dv", status=0):
    (folder / "mine.py").write_text(GRADIENTS.replace("IN_A_LARGER_CALL", dv))
    mine = [f"--kernel=mine.py:{function}", f"--python={sys.executable}", "--backend=kernel"]
    problem = ["--op=attention_grad", "--shape=sq3_sk9_d4"]
    return bench(*problem, *mine, f"--vary={axes}", *ONE, status=status).rows[0]


@pytest.mark.parametrize(("axis", "values"), [("batch", "1,2"), ("padding", "0,5")])
def test_every_gradient_of_attention_is_compared_and_checked(bench, tmp_path, axis, values):
    sweep = (bench, tmp_path, "padded", f"{axis}:{values}")
    assert (
        swept(*sweep, "np.nextafter(dv, np.float32(9))")["invariance_size"][axis]["max_ulps"] == 1
    )
    assert "36 outputs are unwritten or beyond" in swept(*sweep, "dv + 1", status=1)["message"]


def test_a_function_that_knows_no_padding_is_not_given_any(bench, tmp_path):
    row = swept(bench, tmp_path, "dense", "padding:0,5,batch:1,2")
    (omitted,) = row["invariance_sweep"]["padding"]["not_run"]
    assert omitted["values"] == [5] and "no parameter `lengths`" in omitted["reason"]
    assert row["status"] == "ok" and holds(row) == {"batch"}


@pytest.mark.parametrize("op", ["attention", "attention_grad"])
@pytest.mark.parametrize(
    "shape",
    [
        "b1_h2_hkv1_sq150_sk150_d16_causal",
        "b2_h2_hkv2_sq1_sk300_d8_len270-9",
        "b2_h1_hkv1_sq5_sk140_d8_causal_window33",
    ],
)
def test_portable_gives_a_token_the_same_bits_in_any_call(bench, op, shape):
    axes = "--vary=batch:1..3,decode,padding,neighbours"
    [row] = bench(f"--op={op}", f"--shape={shape}", "--backend=portable", axes, *ONE).rows
    assert holds(row) == {"batch", "decode", "padding", "neighbours"}
    assert row["invariance"]["decode"][0][:2] == [1, 2]


def test_an_axis_that_cannot_apply_says_what_it_needs(bench):
    said = bench("--shape=4x4x4", "--vary=count,decode", status=3).err
    assert "count needs several matrix products" in said and "decode needs attention" in said
    huge = ["--shape=b1_h32_hkv8_sq512_sk512_d128_causal", "--vary=neighbours:1,1000000"]
    assert "limit" in bench("--op=attention", *huge, status=2).err
    # Padding costs no operations.
    padded = ["--shape=sq1_sk9_d128", "--vary=padding:0,1048576"]
    said = bench("--op=attention", *padded, status=2).err
    assert "--vary=padding needs values below 1048576" in said and "2^27" in said


def test_the_conclusion_speaks_of_defaults_only_if_one_ran(bench):
    flags = ["--op=attention", "--shape=sq1_sk600_d8", "--vary=batch:1,2,padding:0,512", *ONE]
    said = bench(*flags, "--benchmark_filter=splits:4|reference").prose
    assert "Changed the bits: padding. Changed none, where it ran: batch." in said


def test_the_conclusion_says_that_it_leaves_races_out(bench):
    flags = ["--op=scatter_add", "--shape=n64_d2_into2", "--backend=splitk", "--vary=n,threads:1,2"]
    assert "ran: n, threads. That leaves out the variants that vary" in bench(*flags, *ONE).prose
