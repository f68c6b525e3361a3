"""drift.run and drift.testing, on functions that exist only in this process."""

import functools
import os
import signal
import subprocess
import sys
import time

import drift
import numpy as np
import pytest
import torch
from conftest import BUILD, ROOT
from drift.testing import assert_accurate, assert_invariant

GEMM = {"op": "gemm", "shape": (6, 5, 300), "program": BUILD / "drift_bench"}
QUICK = {**GEMM, "backend": "kernel", "benchmark_min_time": "2x", "runs": 2}


def in_order(a, b):
    return np.cumsum(a[:, :, None] * b, axis=1)[:, -1]


def in_tf32(a, b):
    a, b = (((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32) for x in (a, b))
    return a @ b


def test_a_closure_becomes_a_flat_record_beside_the_libraries():
    seen = []

    def closure(left, right):
        seen.append(os.getpid())
        return in_order(left, right)

    flags = {**QUICK, "backend": "portable", "threads": None, "dtype": ["f32", "f64"]}
    rows = drift.run(kernel=closure, vary="batch:1..3", **flags)
    mine = [row for row in rows if row["backend"] == "kernel"]
    assert [(row["variant"], row["dtype"]) for row in mine] == [
        ("closure", t) for t in flags["dtype"]
    ]
    assert all(row["status"] == "ok" and row["invariant_to"] == "batch" for row in mine)
    assert 0 < mine[0]["max_scaled_err"] < mine[0]["limit_scaled"] and mine[0]["seconds"] > 0
    assert set(seen) == {os.getpid()} and "portable" in {row["backend"] for row in rows}
    assert not any(isinstance(value, (dict, list)) for row in rows for value in row.values())


def test_a_function_without_a_file_runs_and_the_import_is_cheap():
    cell = (
        "import sys, drift; assert not {'fastjsonschema', 'numpy'} & set(sys.modules)\n"
        f"print(drift.run('sum', 99, lambda a: a.sum(-1), backend='kernel', quick=True,"
        f" program={str(GEMM['program'])!r})[0]['status'], drift.testing.__name__)"
    )
    env = {**os.environ, "PYTHONPATH": str(ROOT / "tools")}
    said = subprocess.check_output([sys.executable, "-Bc", cell], env=env, text=True)
    assert said == "ok drift.testing\n"


def test_a_frameworks_function_gets_its_tensors_and_leaves_its_settings_alone():
    def annotated(x: torch.Tensor) -> torch.Tensor:
        return torch.softmax(x, -1)

    before = torch.get_num_threads(), np.geterr()
    assert_accurate(torch.matmul, **GEMM, threads=before[0] + 1)
    assert_accurate(annotated, **{**GEMM, "op": "softmax", "shape": "3x50"}, dtype="bf16")
    assert_accurate(functools.partial(torch.mm), **GEMM, arrays="torch")
    assert (torch.get_num_threads(), np.geterr()) == before
    with pytest.raises(AssertionError, match="wrote to an input"):
        assert_accurate(lambda a, b: a.mul_(1) @ b, **GEMM, arrays="torch")


def test_a_function_runs_under_its_callers_settings_and_they_stay():
    script = f"""
import torch
from drift.frameworks.torch_backend import switches
from drift.testing import assert_accurate
matmul = torch.backends.cuda.matmul
matmul.fp32_precision, matmul.allow_bf16_reduced_precision_reduction = "tf32", (False, False)
def state(): print(matmul.fp32_precision, matmul.allow_bf16_reduced_precision_reduction_split_k)
with torch.inference_mode():
    assert_accurate(torch.matmul, "gemm", "6x5x300", program={str(GEMM["program"])!r})
state()
back = switches()
matmul.allow_tf32, matmul.allow_bf16_reduced_precision_reduction = False, True
for function, arguments in back: function(*arguments)
state()
"""
    env = {**os.environ, "PYTHONPATH": str(ROOT / "tools")}
    said = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert said.splitlines() == ["tf32 False"] * 2


def test_a_failure_is_a_row_and_a_bad_flag_an_error(capfd):
    (row,) = drift.run(kernel=lambda a, b: print("hello") or a @ b, **QUICK)
    assert row["status"] == "failed" and "hello" in row["message"] and not capfd.readouterr().out
    with pytest.raises(drift.UsageError, match="f33"):
        drift.run(kernel=in_order, dtype="f33", **QUICK)
    with pytest.raises(drift.UsageError, match=r"it takes \(a\)"):
        drift.run(kernel=lambda a: a, **{**QUICK, "backend": "portable"})


def test_a_function_that_hangs_is_interrupted_and_the_next_problem_runs(request):
    # A suite that runs in the background inherits a SIGINT that is ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def stalls(a, b):
        time.sleep(600 * (len(a) == 2))
        return a @ b

    first, second = drift.run(kernel=stalls, **{**QUICK, "shape": ["2x4x4", "3x4x4"]}, timeout=4)
    assert (first["status"], second["status"]) == ("failed", "ok") and "hung" in first["message"]


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        (lambda a, b: a[:, :-1] @ b[:-1], "on exact integers, .* outputs are off"),
        (lambda a, b: a @ b * np.float32(1.001), "beyond the error limit"),
        (in_tf32, 'may cut the inputs to tf32.*"input=tf32"'),
        (lambda a, b, c: a, "nothing was checked"),
    ],
)
def test_assert_accurate_finds_planted_faults(kernel, said):
    with pytest.raises(AssertionError, match=said):
        assert_accurate(kernel, **GEMM)


def test_sums_in_16_bits_are_no_excuse_for_a_fault_that_they_could_hide():
    def short_mean(x: torch.Tensor, w, epsilon):
        return x * torch.rsqrt(x[:, :-32].square().mean(-1, keepdim=True) + epsilon) * w

    flags = {**QUICK, "op": "rms_norm", "shape": "16x512", "dtype": ["bf16", "f16"]}
    assert [row["status"] for row in drift.run(kernel=short_mean, **flags)] == ["unclear", "wrong"]


def test_assert_accurate_passes_what_is_right_or_declared_and_keeps_the_traceback():
    assert [row["input_bits"] for row in assert_accurate(in_order, **GEMM)] == [24]
    assert assert_accurate(in_tf32, **GEMM, arithmetic="input=tf32")[0]["input_bits"] == 11
    with pytest.raises(AssertionError, match="ZeroDivisionError at test_run.py") as failure:
        assert_accurate(lambda a, b: 1 / 0, **GEMM)
    assert isinstance(failure.value.__cause__, ZeroDivisionError)


def test_assert_invariant_names_the_sizes_that_differ_and_what_it_could_not_check():
    def splits_small_batches(a, b):
        halves = in_order(a[:, :150], b[:150]) + in_order(a[:, 150:], b[150:])
        return halves if len(a) < 3 else in_order(a, b)

    def races(a, b, generator=np.random.default_rng(0)):  # noqa: B008
        order = generator.permutation(len(b))
        return in_order(a[:, order], b[order])

    assert_invariant(in_order, **GEMM, vary=["batch:1..5", "layout"])
    for kernel, axis, said in [
        (splits_small_batches, "batch:1..5", r"change with batch.*1-2 \| 3-5"),
        (races, "batch:1..5", "does not repeat"),
        (in_order, "process", "give it as FILE.py:FUNCTION"),
        (in_order, "batch:1..2,streams", "streams does not apply"),
    ]:
        with pytest.raises(AssertionError, match=said):
            assert_invariant(kernel, **GEMM, vary=axis)
