"""Choosing what to run, and refusing what cannot be."""

import re
import subprocess

import pytest
from conftest import PROGRAM, load

EARLIER = '{"context": {"drift_format": 1}}'


def names(bench, *flags, **options):
    return bench("--benchmark_list_tests", *flags, **options).out.split()


def problems(bench, *flags):
    return [
        name.rsplit("/eigen/")[0] for name in names(bench, "--backend=eigen", "--threads=1", *flags)
    ]


def test_lists_multiply_and_flags_reach_the_name(bench):
    assert problems(bench, "--shape=2x3x4,2x3x4", "--dtype=f16,e4m3", "--input=wide,cancel") == [
        f"gemm/{dtype}/2x3x4/{kind}" for dtype in ("f16", "e4m3") for kind in ("wide", "cancel")
    ]
    flags = [
        "--shape=2x3x4",
        "--dtype=bf16",
        "--out_dtype=f32",
        "--batch=5",
        "--trans_a",
        "--ldb=9",
    ]
    assert problems(bench, *flags, "--alpha=-0.5", "--beta", "2", "--bias") == [
        "gemm/bf16_to_f32/2x3x4_b5_tn_ldb9_alpha-0.5_beta2_bias/uniform"
    ]
    assert problems(bench, "--shape=2x3x4", "--dtype=e5m2", "--trans_b=false") == [
        "gemm/e5m2/2x3x4_nn/uniform"
    ]


def test_a_type_alone_applies_to_the_suite(bench):
    assert {name.split("/")[1] for name in problems(bench, "--dtype=f64")} == {"f64"}


def test_the_filter_sees_the_whole_name_and_can_negate(bench):
    everything = names(bench)
    assert names(bench, "--benchmark_filter=") == everything
    parts = {
        w: names(bench, f"--benchmark_filter={w}")
        for w in ("gemm", "conv", "sum", "softmax", "norm", "attention", "scatter", "train")
    }
    assert [name for part in parts.values() for name in part] == everything
    assert all(word in name.split("/")[0] for word, part in parts.items() for name in part)
    # Operations that a filter cannot match are skipped, which must never lose a name.
    for pattern in ("gemm|wgrad", "(gemm)?/f32", "gemm*|avx", "(conv|gemm).*s:1$", "convv?_fwd"):
        expected = [name for name in everything if re.search(pattern, name)]
        assert names(bench, f"--benchmark_filter={pattern}") == expected
    assert names(bench, f"--benchmark_filter=^{everything[0]}$") == everything[:1]
    assert names(bench, "--benchmark_filter=-/f32/") == [n for n in everything if "/f32/" not in n]
    assert names(bench, env={"BENCHMARK_FILTER": "bf16"}) == [n for n in everything if "bf16" in n]


def test_backend_threads_and_isa(bench):
    run = bench("--shape=8x8x8", "--backend=eigen", "--threads=3,1", "--isa=sse2")
    assert list(run.by_variant) == ["sse2/threads:3", "sse2/threads:1"]


@pytest.mark.parametrize("text,iterations", [("7x", 7), ("0", 1)])
def test_a_fixed_iteration_count(bench, text, iterations):
    run = bench("--shape=8x8x8", timing=f"--benchmark_min_time={text}")
    assert {row["iterations"] for row in run.timed_rows} == {iterations}


@pytest.mark.parametrize("text", ["0.001", "0.001s", "1ms", "1000us", "1e6ns"])
def test_every_spelling_of_a_minimum_time(bench, text):
    flags = ("--shape=8x8x8", "--backend=eigen", "--benchmark_min_warmup_time=0.001")
    run = bench(*flags, timing=f"--benchmark_min_time={text}")
    assert run.document["context"]["flags"]["min_seconds"] == 0.001 and run.rows[0]["gflops"] > 0


def test_a_flag_may_repeat_where_nothing_is_dropped_unasked(bench):
    flags = ("--shape=8x8x8", "--backend=eigen", "--seed=2", "--seed=2", "--benchmark_filter=gemm")
    run = bench(*flags, "--benchmark_min_time=3x", env={"BENCHMARK_FILTER": "conv"})
    assert (run.document["context"]["seed"], run.rows[0]["iterations"]) == (2, 3)


@pytest.mark.parametrize(
    "flags,cause",
    [
        ("--shap=8x8x8", "--shap"),
        ("--shape=8x8", "MxNxK"),
        ("--shape=", "needs a value"),
        ("--shape=8x0x8", "N is 0"),
        ("--shape=8x8x-1", "K is -1"),
        ("--shape=3000000000x1x1", "M is 3000000000"),
        ("--shape=2000000x2000000x2000000", "memory"),
        ("--shape=2147483647x2147483647x2147483647_b2147483647", "memory"),
        ("--shape=8x8x8 --lda=7", "lda is 7"),
        ("--shape=8x8x8 --alpha=0", "alpha is 0"),
        ("--shape=8x8x8 --alpha=nan", "--alpha"),
        ("--shape=8x8x8 --beta=1e39", "finite"),
        ("--shape=8x8x8 --beta=1e-50", "too small"),
        ("--shape=4x4x4_b2 --batch=3", "--batch contradicts"),
        ("--rerun=gemm/f32/8x8x8", "op/dtype/shape"),
        ("--rerun=gemm/f32/8x8x8/uniform/eigen/neon", "no variant called 'neon'"),
        ("--rerun=gemm/f32/8x8x8/uniform/eigen/x --dtype=f16", "--rerun names"),
        ("--search=deep", "wide"),
        ("--dtype=f8", "e4m3"),
        ("--out_dtype=f64", "f64 goes only with f64"),
        ("--input=file", "--a"),
        ("--op=fft", "gemm"),
        ("--backend=mkl", "eigen"),
        ("--backend=cublas --device=cpu", "needs a GPU"),
        ("--threads=0", "--threads"),
        ("--runs=0", "--runs"),
        ("--seed=-1", "--seed"),
        ("--isa=neon", "avx2"),
        ("--benchmark_filter=(", "regular expression"),
        ("--benchmark_filter=nothing", "no benchmark matches"),
        ("--benchmark_filter=*gemm*", "* is no wildcard there: write 'gemm'"),
        ("--benchmark_filter=-*gemm*f32*", "write '-gemm.*f32'"),
        ("--benchmark_min_time=soon", "soon"),
        ("--benchmark_min_time=2mins", "'2mins' is neither a time"),
        ("--shape=4x4x4 --observed=y.npy --observed=z.npy", "--observed takes one value"),
        ("--seed=1 --seed=2", "both '1' and '2'"),
        ("--suite=bert --suite=resnet50", "--suite takes one value"),
        ("--trans_b --trans_b=false", "--trans_b takes one value"),
        ("--benchmark_repetitions=0", "--benchmark_repetitions"),
        ("--benchmark_format=xml", "xml"),
        ("--benchmark_context=seed=3", "seed"),
        ("--benchmark_out=missing/r.json", "No such file"),
        ("--benchmark_out=.", "directory"),
        ("--dump=kept.json/x", "--dump"),
    ],
)
def test_a_bad_flag_is_named_and_spares_the_result_file(bench, tmp_path, flags, cause):
    kept = tmp_path / "kept.json"
    kept.write_text(EARLIER)
    run = bench("--benchmark_out=kept.json", *flags.split(), status=2)
    assert cause in run.err and run.out == ""
    assert kept.read_text() == EARLIER
    assert [path.name for path in tmp_path.iterdir()] == ["kept.json"]


@pytest.mark.parametrize(
    "flags,cause",
    [
        ("--backend=cublas", "cublas is unavailable"),
        ("--device=0", "the GPU is unavailable"),
        ("--benchmark_filter=4096x4096x4096", "--max_gflop"),
    ],
)
def test_what_cannot_run_here_exits_with_3(bench, flags, cause):
    run = bench(*flags.split(), status=3)
    assert cause in run.err and run.document is None


def test_listing_writes_no_file(bench):
    assert bench("--benchmark_list_tests=true").document is None


def test_the_result_path_may_come_from_the_environment_or_be_a_link(tmp_path):
    (tmp_path / "link.json").symlink_to("real.json")
    (tmp_path / "real.json").write_text(EARLIER)
    flags = [PROGRAM, "--shape=4x4x4", "--backend=eigen", "--benchmark_dry_run"]
    subprocess.run(flags, env={"BENCHMARK_OUT": "link.json"}, cwd=tmp_path, check=True)
    assert (tmp_path / "link.json").is_symlink()
    assert load((tmp_path / "real.json").read_text())["benchmarks"]


def test_any_row_can_be_rerun_by_its_name(bench):
    flags = ("--shape=9x8x70_b2_nt_beta0.1", "--dtype=bf16", "--out_dtype=f32", "--threads=3")
    for row in bench(*flags, "--input=wide", "--runs=1").rows:
        again = bench(f"--rerun={row['name']}", "--runs=1").rows
        assert [(r["name"], r["digest"]) for r in again] == [(row["name"], row["digest"])]
