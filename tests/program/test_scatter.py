"""Scatter-add on the CPU and on the stand-in, with NumPy as the judge."""

import re

import numpy as np
import pytest
from conftest import needs_kernels

SCATTER = ("--op=scatter_add", "--runs=2")
OURS = ("--backend=splitk", "--threads=2")


def added(x, index, into, dtype=np.float64):
    """Term by term in the order of the rows, with the sums in `dtype`."""
    y = np.zeros((into, x.shape[1]), dtype)
    np.add.at(y, index.astype(int), x.astype(dtype))
    return y


def test_an_f16_sum_that_stops_growing_is_measured_and_named(bench):
    """PyTorch's issue 156173: index_put with accumulation, 131,072 terms into one element."""
    case = ("--shape=n131072_d1_into1", "--dtype=f16", "--input=small")
    run = bench(*SCATTER, *case, "--backend=splitk,portable", "--threads=2", verbose=False)
    narrow = [row for row in run.rows if "/acc_f16/" in row["variant"]]
    assert len(narrow) == 2 and len(run.rows) == 5
    for row in run.rows:
        assert (row["status"], row["limit"]["result"]) == ("ok", "within")
        assert row["exact_probe_coverage"] == 1
        if row not in narrow:
            assert row["l2_rel_err"] < 2**-11 and "stall" not in row
            continue
        stall = row["stall"]
        assert (stall["format"], stall["terms"], stall["value"]) == ("f16", 131072, 32)
        assert stall["answer"] == pytest.approx(131072 * 0.005, rel=0.01)
        assert row["l2_rel_err"] == pytest.approx(1 - 32 / stall["answer"])
        sentence = f"a sum in f16 stopped growing: 131072 terms gave 32 for {stall['answer']:.0f}"
        assert row["message"] == sentence
    assert re.search(rf"In splitk/\w+/acc_f16/threads:2 \(one of 2\), {sentence}\.", run.prose)


def test_a_stall_is_no_overflow_where_the_answer_is_too_large_for_the_type(bench):
    rows = bench(*SCATTER, *OURS, "--shape=n140000_d1_into1", "--dtype=f16").by_variant
    assert rows["sorted/threads:2"]["limit"]["result"] == "overflow"
    narrow = rows["sorted/acc_f16/threads:2"]
    assert (narrow["limit"]["result"], narrow["stall"]["value"]) == ("within", 2048)


@pytest.mark.parametrize("gpu", [None, pytest.param("gtx1080ti", marks=needs_kernels)])
def test_the_figures_are_those_of_the_dumped_tensors(bench, tmp_path, gpu):
    shapes = "--shape=n300_d5_into40_zipf,n70_d259_into3,n97_d1_into3_equal"
    flags = (shapes, "--dtype=f32,f16", "--input=normal", "--dump=dump", "--threads=2")
    run = bench(*SCATTER, *flags, "--backend=splitk,reference", gpu=gpu)
    assert "stand-in:" not in run.err
    assert len(run.rows) == 3 * (2 + 4) * (2 if gpu else 1) + 6
    for row in run.rows:
        x, index = (np.load(tmp_path / "dump" / row["input_files"][key]) for key in ("x", "index"))
        y = np.load(tmp_path / "dump" / row["output_file"])
        assert index.dtype == np.int32
        error = np.abs(y - added(x, index, len(y))).max()
        assert row["max_abs_err"] == pytest.approx(error, abs=1e-12)
        if row["variant"].startswith("sorted"):
            y_type = np.float16 if "/f16/" in row["problem"] else np.float32
            sums = added(x, index, len(y), np.float16 if "acc" in row["variant"] else np.float32)
            assert np.array_equal(y, sums.astype(y_type))


@needs_kernels
def test_atomics_on_a_gpu_change_from_run_to_run_and_sorting_does_not(bench):
    flags = ("--shape=n512_d4_into3", "--input=normal", "--dtype=bf16", "--runs=4")
    rows = bench("--op=scatter_add", *flags, *OURS, gpu="a100").by_variant
    assert rows["atomic/acc_bf16/cuda"]["distinct"] > 1
    assert rows["sorted/acc_bf16/cuda"]["distinct"] == 1
    assert rows["sorted/acc_bf16/cuda"]["digest"] == rows["sorted/acc_bf16/threads:2"]["digest"]


@pytest.fixture
def files(tmp_path):
    random = np.random.default_rng(1)
    index = random.zipf(1.5, (4, 500)) % 50
    x = random.uniform(0, 1, (4, 500, 6)).astype(np.float16)
    arrays = {
        "x": x,
        "index": index,
        "index32": index.astype(np.int32).ravel(),
        "negative": np.array([0, -1]),
        "huge": np.array([0, 1, 2**32 + 1]),
        "floats": np.array([0.0, 1.0]),
    }
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)
    return x.reshape(-1, 6), index.ravel()


FILES = ("--tensor=x=x.npy", "--tensor=index=index.npy")


def test_either_input_may_be_a_file(bench, files):
    def problem(*flags):
        return bench(*SCATTER, "--backend=reference", *flags).document["problems"][0]

    both = problem(*FILES)
    assert both["name"] == "scatter_add/f16/n2000_d6_into50/file"
    assert problem("--a=x.npy", "--b=index32.npy")["input_digest"] == both["input_digest"]
    only_index = problem("--tensor=index=index.npy", "--shape=d3_into64")
    assert only_index["name"] == "scatter_add/f32/n2000_d3_into64/file"
    only_x = problem("--tensor=x=x.npy", "--shape=into7_zipf")
    assert only_x["name"] == "scatter_add/f16/n2000_d6_into7_zipf/file"


def test_an_observed_output_is_explained(bench, tmp_path, files):
    x, index = files

    def judged(y, status):
        np.save(tmp_path / "y.npy", y.astype(np.float16))
        run = bench(*SCATTER, *FILES, "--observed=y.npy", "--backend=reference", status=status)
        return next(row for row in run.rows if row["backend"] == "observed")

    right = added(x, index, 50)
    assert judged(right, 0)["observed"]["verdict"] == "rounding"
    order = np.random.default_rng(2).permutation(len(x))
    raced = added(x[order], index[order], 50, np.float16)
    assert judged(raced, 0)["observed"]["verdict"] == "reduced_precision"
    # A row of few terms lacks one. The busiest row's rounding is larger than that.
    rare = np.flatnonzero(index == np.bincount(index).argmin())[0]
    raced[index[rare]] -= x[rare]
    assert judged(raced, 1)["observed"]["verdict"] == "bug"


def test_an_observed_stall_is_named_and_half_of_the_terms_are_no_stall(bench, tmp_path):
    x = np.random.default_rng(3).uniform(0, 0.01, 131072).astype(np.float16)
    np.save(tmp_path / "x.npy", x)
    flags = ("--tensor=x=x.npy", "--shape=into1", "--observed=y.npy", "--backend=reference")
    np.save(tmp_path / "y.npy", np.float16([[32]]))
    run = bench(*SCATTER, *flags)
    assert f"131072 terms gave 32 for {x.sum(dtype=float):.0f}" in run.prose
    assert run.by_variant["output"]["observed"]["verdict"] == "reduced_precision"
    np.save(tmp_path / "y.npy", np.float16([[x[::2].sum(dtype=float)]]))
    assert "stall" not in bench(*SCATTER, *flags, status=3).by_variant["output"]


@pytest.mark.parametrize(
    "flags,cause",
    [
        ("--shape=n8_d2", "the shape lacks into"),
        ("--shape=n8_d2_into3_sorted", "is written as in n131072_d64_into1000"),
        ("--shape=n0_d2_into3", "n is 0"),
        ("--shape=n2000000000_d64_into3", "n times d is 128000000000, and a tensor has at most"),
        ("--shape=n8_d2_into3 --dtype=e4m3", "e4m3 does not go with scatter_add"),
        (
            "--shape=d2_into9 --b=negative.npy",
            "element [1] is -1, but an index must be from 0 to 8",
        ),
        ("--shape=d2 --b=huge.npy", "element [2] is 4294967297"),
        ("--shape=d2_into49 --b=index.npy", "is 49, but an index must be from 0 to 48"),
        ("--shape=d2 --b=floats.npy", "save the indices as int32 or int64"),
        ("--shape=d2_zipf --b=index.npy", "the shape cannot say how to draw them"),
        ("--shape=d5 --a=x.npy --b=index.npy", "so d is 6 and not 5"),
        ("--shape=n9_into3 --a=x.npy", "so n is 2000 and not 9"),
    ],
)
def test_what_is_impossible_is_named(bench, files, flags, cause):
    assert cause in bench("--op=scatter_add", *flags.split(), status=2).err


def test_tables_and_hints_know_its_shapes(bench, tmp_path):
    (tmp_path / "in.csv").write_text("shape,dtype,input\nn64_d2_into5_zipf,f16,small\n")
    bench("--problems=in.csv", "--write_problems=out.csv")
    run = bench("--problems=out.csv", "--backend=reference")
    assert run.document["problems"][0]["name"] == "scatter_add/f16/n64_d2_into5_zipf/small"
    assert "did you mean --op=scatter_add" in bench("--shape=n64_d2_into5", status=2).err


def test_sorted_segments_keep_their_bits_at_any_thread_count_and_width(bench):
    flags = ("--shape=n600_d3_into4", "--backend=splitk", "--benchmark_filter=sorted")
    run = bench("--op=scatter_add", *flags, "--vary=threads:1..4,n")
    assert "1-4: same bits" in run.prose and "1-3: same bits" in run.prose
