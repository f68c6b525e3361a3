"""The axes of --vary that make other calls for the same outputs, and --vary alone."""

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
        ("1x2048x1024", "n:1024,2048", [[1024], [2048]]),  # Two halves along N.
        ("8x8x512_b128", "count:1,128", [[1], [128]]),  # A loop against one batched call.
    ],
)
def test_a_gpu_library_splits_a_smaller_call_differently(bench, shape, axis, groups):
    flags = [f"--shape={shape}", "--dtype=f16", "--benchmark_filter=cublas/default$", "--runs=1"]
    [row] = bench(*flags, f"--vary={axis}", gpu="v100").rows
    assert row["invariance"] == {axis.partition(":")[0]: groups}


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
