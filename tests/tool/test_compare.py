"""What `drift compare` says."""

import json
import math
import random

import drift
import numpy as np
import pytest
from drift.comparison.ulps import ordinals, sample_drift
from made_up import (
    FAILED,
    OVERFLOWED,
    PROBLEM,
    RACE,
    SIMULATED,
    THROTTLED,
    WRONG,
    document,
    row,
    search,
)

SMALL = "--shape=24x20x700"


def comparison(*paths):
    return drift.compare(*paths).as_json()["comparisons"][0]


@pytest.mark.parametrize(
    ("dtype", "precision", "min_exponent", "largest"),
    [
        ("e4m3", 4, -6, 448),
        ("e5m2", 3, -14, 57344),
        ("f16", 11, -14, 65504),
        ("bf16", 8, -126, 3e38),
    ],
)
def test_every_value_of_a_narrow_type_is_one_ulp_from_the_next(
    dtype, precision, min_exponent, largest
):
    values = [0.0]
    while values[-1] < largest:
        exponent = max(math.frexp(values[-1])[1] - 1, min_exponent) if values[-1] else min_exponent
        values.append(values[-1] + 2.0 ** (exponent - precision + 1))
    both = [-value for value in reversed(values[1:])] + values
    assert list(ordinals(both, dtype)) == list(range(1 - len(values), len(values)))


@pytest.mark.parametrize(("dtype", "kind"), [("f32", np.float32), ("f64", np.float64)])
def test_ulps_count_steps_across_zero_and_powers_of_two(dtype, kind):
    generator = random.Random(2)
    for start in [0, 1, -1, 2.0**-126, *(generator.gauss(0, 1e6) for _ in range(20))]:
        low = high = kind(start)
        steps = generator.randint(1, 9)
        for _ in range(steps):
            low, high = np.nextafter(low, kind(-np.inf)), np.nextafter(high, kind(np.inf))
        assert sample_drift([float(low), 1], [float(high), 1], dtype) == (
            2,
            1,
            2 * steps,
            2 * steps,
        )


def test_samples_with_signed_zeros_and_infinities():
    assert sample_drift([0.0, 0.0], [-0.0, 0.0], "f32") == (2, 1, 0, 0)
    assert sample_drift([None, None, 1.0], [None, 2.0, 1.0], "f32") == (3, 1, None, None)
    assert sample_drift([1.0], [1.0, 2.0], "f32") is None


def test_different_versions_same_bits(cli, save):
    changed = {"libraries": {"cublas": "2.0"}, "kernel": "2", "environment": {"CUBLAS_X": "1"}}
    result = cli("compare", save(row("cublas/a")), save(row("cublas/a"), **changed))
    assert result.verdict == "Different versions, same bits: 1 of 1 paired result identical."
    assert "cublas 1.0 -> 2.0 kernel 1 -> 2 CUBLAS_X (none) -> 1" in result.prose


def test_the_five_questions_are_kept_apart(cli, save):
    after = row("cublas/a", 200, 3e-7, "other", ulps=5, workspace_bytes=4096)
    result = cli("compare", save(row("cublas/a")), save(after))
    assert result.verdict == (
        "Same linked libraries, different bits: 1 of 1 paired result changed, by up to 5 ULPs "
        "in the samples; 1 lost accuracy and 1 got slower."
    )
    for words in (
        "25% of 4 sampled outputs differ, by up to 5 ULPs",
        "accuracy 1 worse. cublas/a: L2 error 1.0e-07 -> 3.0e-07",
        "repeatability 1 same",
        "100 us +-1% -> 200 us +-1%, 2.00x the time",
        "0 B -> 4 KiB",
        "No configuration gives the same bits on both",
    ):
        assert words in result.prose


def test_equal_samples_do_not_hide_different_digests(cli, save):
    result = cli("compare", save(row("cublas/a")), save(row("cublas/a", bits="other")))
    assert "the digests differ, but none of 4 sampled outputs does" in result.prose


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ({"us": 105}, "same"),
        ({"us": 120}, "slower"),
        ({"us": 50}, "faster"),
        ({"us": 112}, "cannot tell"),
        ({"us": 150, "noise": 0.3}, "cannot tell"),
        ({"us": 100, "noise": 0.3}, "cannot tell"),
        ({"us": 0.1, "time_unit": "ms"}, "same"),
        ({"us": 200, "spread": None}, "cannot tell"),
        ({"us": 200, **THROTTLED}, "cannot tell"),
        ({"us": 200, **SIMULATED}, "not compared"),
        ({"us": 200, **WRONG}, "not compared"),
    ],
)
def test_speed_verdicts(save, after, verdict):
    result = comparison(save(row("cublas/a")), save(row("cublas/a", **after)))
    assert result["counts"]["speed"] == {verdict: 1}


def test_a_thread_that_was_kept_off_its_cpu_decides_nothing(save):
    busy = row("eigen/a", 200, cpu_time=100, settings={"threads": 1})
    quick, slow = (row("eigen/b", us, settings={"threads": 2}) for us in (100, 900))
    before = save(row("eigen/a"), quick)
    assert comparison(before, save(busy, slow))["counts"]["speed"] == {"cannot tell": 2}
    assert comparison(before, save(slow))["counts"]["speed"] == {"slower": 1}


def test_roles_pair_two_gpus_and_only_contenders_hold_them(cli, save):
    losers = [
        row("cublaslt/wrong", 1, 1e-9, **WRONG),
        row("cublaslt/overflowed", 1, 1e-9, **OVERFLOWED),
        row("cublaslt/failed", **FAILED),
        row("cublas/default", 1, 1e-9, is_default=True, **WRONG),
        row("reference/fp64", 1, 0),
    ]

    def machine(first, **context):
        return save(
            row(f"cublaslt/algo:{first}", 50, is_default=True, bits=f"{first}"),
            row(f"cublaslt/algo:{first + 1}", 10, **RACE),
            row(f"cublaslt/algo:{first + 2}", 11, promise=False, bits="lucky"),
            row(f"cublaslt/algo:{first + 3}", 12, runs=1, bits=f"once{first}"),
            row(f"cublaslt/algo:{first + 4}", 20, bits="shared"),
            row(f"cublaslt/algo:{first + 5}", 90, 1e-8),
            row("eigen/a", 2, 1e-9),
            *losers,
            **context,
        )

    paths = machine(10), machine(20, gpu_name="Another GPU")
    result = comparison(*paths)
    gpu, cpu = result["problems"]
    holders = {role: (p["a"]["name"], p["b"]["name"]) for role, p in gpu["by_role"].items()}
    assert holders == {
        "cublaslt default": ("cublaslt/algo:10", "cublaslt/algo:20"),
        "fastest": ("cublaslt/algo:11", "cublaslt/algo:21"),
        "fastest repeatable": ("cublaslt/algo:14", "cublaslt/algo:24"),
        "most accurate": ("cublaslt/algo:15", "cublaslt/algo:25"),
    }
    assert {pair["a"]["name"] for pair in cpu["by_role"].values()} == {"eigen/a"}
    assert gpu["same_bits"] == [["cublaslt/algo:14", "cublaslt/algo:24"]]
    assert len(result["only_in_a"]) == len(result["only_in_b"]) == 6
    text = cli("compare", *paths)
    assert text.verdict.startswith("Different GPUs, different bits")
    assert "Same bits on both: cublaslt/algo:14 in A with cublaslt/algo:24 in B" in text.prose


def test_a_cpu_can_be_held_against_a_gpu(save):
    paths = save(row("eigen/a", 100), gpu_name=None), save(row("cublas/a", 10))
    (section,) = comparison(*paths)["problems"]
    assert section["machines"] == ("Made-up CPU", "Made-up GPU")
    assert section["by_role"]["fastest"]["speed"] == "faster"


def test_other_seeds_are_never_compared_silently(cli, real):
    paths = real(SMALL), real(SMALL, "--seed=2")
    result = cli("compare", *paths, status=3)
    assert result.verdict == "Nothing to compare: the inputs differ (seeds 1 and 2)."
    counts = comparison(*paths)["counts"]
    assert set(counts["bits"]) == set(counts["accuracy"]) == {"not compared"}


def test_another_sample_of_the_reference_is_no_change_of_accuracy(save):
    def sampled(*rows):
        whole = document(list(rows))
        whole["problems"][0]["reference"].update(sampled=True, outputs_checked=9)
        return save(whole)

    before = save(row("cublas/a"), row("cublas/b"), row("cublas/c"))
    after = sampled(
        row("cublas/a", error=9e-7),
        row("cublas/b", 100, 1.5e-7, "x"),
        row("cublas/c", 100, 9e-7, "y"),
    )
    result = comparison(before, after)
    assert [p["accuracy"] for p in result["problems"][0]["by_name"]] == [
        "same",
        "cannot tell",
        "worse",
    ]
    assert "sample of the outputs" in result["notes"][0]


def test_real_drift_matches_the_dumped_tensors(real):
    paths = [real(SMALL, "--backend=cublas", "--dump=out", gpu=gpu) for gpu in ("v100", "a100")]
    outputs = []
    for path in paths:
        whole = json.loads(path.read_text())
        (name,) = (r["output_file"] for r in whole["benchmarks"] if r["variant"] == "fast_f16")
        values = np.load(path.parent / "out" / name).ravel()[whole["problems"][0]["sample_indices"]]
        outputs.append(values.view(np.int32))
    steps = np.abs(outputs[0] - outputs[1])
    result = comparison(*paths)
    (pair,) = (p for p in result["problems"][0]["by_name"] if p["a"]["name"] == "cublas/fast_f16")
    assert (pair["sample"]["differing"], pair["sample"]["max_ulps"]) == (
        (steps > 0).sum(),
        steps.max(),
    )
    assert "simulated" in result["verdict"] and set(result["counts"]["speed"]) == {"not compared"}
    assert {lone["reason"] for lone in result["only_in_b"]} >= {"needs compute capability 8.0"}


def test_the_worst_problem_comes_first_and_the_text_stays_short(cli, save):
    names = [f"gemm/f32/64x64x{k}/uniform" for k in range(1, 31)]
    before = [each for name in names for each in search(20, problem=name)]
    after = [{**each, "digest": "f" * 16} for each in before]
    after[-20] = {**after[-20], "l2_rel_err": 1}
    paths = save(*before), save(*after)
    out = cli("compare", *paths).out
    assert len(out.splitlines()) < 110
    assert out.index(names[-1]) < out.index(names[0])
    assert cli("compare", *paths, "--all").out.count("\n  cublaslt/algo") == 30 * 19


def test_three_files(cli, save):
    shared = row("cublas/pedantic")
    paths = [save(shared, row("cublas/fast", 9, bits=bits)) for bits in "xxy"]
    result = cli("compare", *paths)
    first, second = result.out.splitlines()[:2]
    assert (
        "b.json: Same linked libraries, same bits" in first
        and "c.json: Same linked libraries, different" in second
    )
    assert f"in all 3 runs {PROBLEM} (gpu): cublas/pedantic" in result.prose


def test_fingerprint_codes(cli, save):
    def run(code, **context):
        codes = {"gemm/cublas": code, "gemm/eigen": "00000000", "gemm/onednn": "failed"}
        chosen = row(f"cublas/algo:{code}", in_fingerprint=True)
        return save(chosen, row("eigen/a"), fingerprint=codes, suite="fingerprint", **context)

    assert (
        "2 of 2 fingerprint codes unchanged"
        in cli("compare", run("aaaaaaaa"), run("aaaaaaaa")).verdict
    )
    result = cli(
        "compare", run("aaaaaaaa"), run("bbbbbbbb", gpu_name="Other"), "--fail-on=bits", status=1
    )
    assert (
        "Different GPUs, different bits: the fingerprint changed for gemm/cublas" in result.verdict
    )
    assert "gemm/cublas aaaaaaaa -> bbbbbbbb CHANGED gemm/eigen 00000000 same" in result.prose
    assert "GPU Made-up GPU -> Other" in result.prose and "cublas default" in result.prose


def test_json_is_strict_and_a_terminal_gets_no_escapes(cli, save):
    name = "cublas/\x1b[2J\n\ud800"
    paths = save(row(name, error=0)), save(row(name, bits="x"), gpu_name="\x1b[2J")
    (result,) = cli("compare", *paths, "--format=json").json["comparisons"]
    assert result["counts"]["accuracy"] == {"worse": 1}
    assert "\x1b" not in cli("compare", *paths, "--all", "--fail-on=bits", status=1).out


def test_a_back_end_with_two_interfaces_has_two_defaults(save):
    def run(engine):
        return save(
            row("cudnn/legacy/GEMM", is_default=True, settings={"api": "legacy"}),
            row(f"cudnn/engine:{engine}", is_default=True, settings={"api": "graph"}),
        )

    by_role = comparison(run(1), run(2))["problems"][0]["by_role"]
    assert by_role["cudnn legacy default"]["bits"] == "identical"
    assert by_role["cudnn graph default"]["bits"] == "different"


@pytest.mark.parametrize("codes", [{}, {"gemm/eigen": "12345678"}])
def test_a_cpus_bits_never_speak_for_a_gpu(cli, save, codes):
    def run(gpu, *rows):
        return save(row("eigen/a"), *rows, gpu_name=gpu, fingerprint=codes)

    for paths in (
        (run("One", row("cudnn/a", **RACE)), run("Other", row("cudnn/a", bits="x", **RACE))),
        (run("One", row("cudnn/engine:1")), run("Other", row("cudnn/engine:2", runs=1, **RACE))),
        (run(None), run("New", row("cudnn/a"))),
    ):
        verdict = cli("compare", *paths).verdict
        assert "no GPU's bits could be compared; same bits on the CPU: 1 of 1" in verdict
    paths = run("One", row("cudnn/a")), run("Other", row("cudnn/a"))
    assert cli("compare", *paths).verdict.startswith("Different GPUs, same bits: ")


def test_a_fingerprint_with_a_further_operation_keeps_its_other_codes(cli, save):
    codes, other = {"gemm/eigen": "11111111"}, row("eigen/a", problem="conv_fwd/f32/8x8x8/uniform")
    older = save(row("eigen/a"), fingerprint=codes)
    newer = save(row("eigen/a"), other, fingerprint={**codes, "conv_fwd/eigen": "22222222"})
    result = cli("compare", older, newer, "--fail-on=bits")
    assert "1 of 1 fingerprint code unchanged" in result.verdict


def test_fingerprints_of_different_problems_are_no_change_of_bits(cli, save):
    second = row("eigen/a", problem="gemm/f32/8x8x8/uniform")
    whole = save(row("eigen/a"), second, fingerprint={"gemm/eigen": "11111111"})
    filtered = save(row("eigen/a"), fingerprint={"gemm/eigen": "22222222"})
    result = cli("compare", whole, filtered, "--fail-on=bits", status=1)
    assert "fingerprint gemm/eigen" not in result.prose
    assert "same bits: 1 of 1 paired result" in result.verdict
    assert "fingerprints cover different problems" in result.prose
