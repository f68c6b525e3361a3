"""--kernel: the examples, planted faults, and kernels that misbehave."""

import os
import re
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT, needs_kernels

EXAMPLES = ROOT / "examples/kernels"
ALONE = ("--backend=kernel", f"--python={sys.executable}", "--runs=3")
GEMM = "--shape=12x10x300"


def include_folder():
    words = [sys.executable, "-B", "-m", "drift", "include", f"--program={BUILD / 'drift_bench'}"]
    env = {**os.environ, "PYTHONPATH": str(ROOT / "tools")}
    return subprocess.check_output(words, env=env, text=True).strip()


def compiled(source, library, *flags):
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Wno-unused-parameter"]
    command = ["cc", *strict, "-shared", "-fPIC", "-I", BUILD / "include", source, "-o", library]
    subprocess.run([*command, *flags], check=True)
    return f"--kernel={library}"


def kernels(file, source, *names):
    file.write_text(source)
    return [f"--kernel={file}:{name}" for name in names]


def outcomes(run):
    return {row["variant"]: (row["status"], row["message"]) for row in run.rows}


def test_the_examples_pass_and_keep_to_their_operations(bench, tmp_path):
    assert include_folder() == str(BUILD / "include")
    python = ["numpy_gemm.py:split_k", "torch_rms_norm.py:rms_norm", "jax_softmax.py:softmax"]
    flags = [f"--kernel={EXAMPLES / each}" for each in python]
    flags.append(compiled(EXAMPLES / "host_sum.c", tmp_path / "host_sum.so"))
    (tmp_path / "table.csv").write_text(
        "op,shape,dtype\ngemm,9x8x700_nt_b2,f32\nrms_norm,9x700,bf16\nsoftmax,9x700,f16\n"
        "log_softmax,9x700,f32\nsum,9x700,f32\nsum,9x700,f16\n"
    )
    run = bench(*ALONE, *flags, "--problems=table.csv", "--vary=batch:1..3")
    found = {(row["problem"].split("/")[0], row["variant"]): row for row in run.rows}
    assert set(found) == {
        *[("gemm", "split_k"), ("rms_norm", "rms_norm")],
        *[("softmax", "softmax"), ("sum", "pairwise")],
    }
    for row in run.rows:
        assert (row["status"], row["distinct"], row["source"]) == ("ok", 1, "measured")
        assert row["exact_probes"] > 0 and row["real_time"] > 0 and "batch" in row["invariance"]
    assert found["softmax", "softmax"]["declared"]["flushes_subnormals"]
    assert {"torch", "jax", "numpy", "kernel/pairwise"} <= set(run.document["context"]["libraries"])
    assert "it takes only f32" in str(run.document["problems"])


@needs_kernels
def test_a_device_kernel_runs_on_the_stream_that_it_is_given(bench, tmp_path):
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
    runtime = os.path.dirname(cache["CUDA_cudart_LIBRARY"])
    nvcc = [
        cache["CUDAToolkit_NVCC_EXECUTABLE"],
        f"-ccbin={cache['CMAKE_CXX_COMPILER']}",
        "-shared",
    ]
    nvcc += ["-Xcompiler=-fPIC", "-arch=compute_75", "--cudart=shared", f"-L{runtime}", "--keep"]
    nvcc += [f"-Xlinker=-rpath={runtime}", f"-I{BUILD / 'include'}", "-o", "gemm.so"]
    subprocess.run([*nvcc, EXAMPLES / "device_gemm.cu"], cwd=tmp_path, check=True)
    flags = ["--kernel=gemm.so", "--shape=6x5x40_nt", "--runs=2"]
    run = bench(
        *flags,
        *["--backend=portable", "--vary=streams:2"],
        gpu="a100",
        env={"DRIFT_STAND_IN_PTX": f"{tmp_path}:{BUILD / 'ptx'}"},
    )
    mine = run.by_variant["naive"]
    assert (mine["status"], mine["device"], mine["source"]) == ("ok", "gpu", "simulated")
    assert mine["invariance_sweep"]["streams"]["holds"] and "stand-in:" not in run.err
    # Up to 128 terms, `portable` is the same chain of FMAs.
    assert len({row["digest"] for row in run.rows}) == 1
    assert "ran on no problem" in bench(*flags, "--backend=eigen", status=3).err


MISBEHAVING = """
import ctypes, os, sys, time
import numpy as np

def raises(a, b):
    raise ValueError("no luck")
def exits(a, b): sys.exit(7)
def crashes(a, b): ctypes.string_at(0)
def hangs(a, b): time.sleep(600)
def wrong_shape(a, b): return (a @ b).T
def wrong_type(a, b): return (a @ b).astype(np.float64)
def returns_nothing(a, b): pass
def prints(a, b): return print("hello") or a @ b
def prints_from_c(a, b): return ctypes.CDLL(None).puts(b"from C") and a @ b
def writes_input(a, b): a *= 2
def good(a, b): return a @ b
"""


def test_a_python_kernel_that_misbehaves_fails_only_its_row(bench, tmp_path):
    causes = {
        "raises": "it raised ValueError at k.py:6: no luck",
        "exits": "SystemExit",
        "crashes": "signal 11",
        "wrong_shape": "c has the shape (10, 12), and not (12, 10)",
        "wrong_type": "the type float64, and not float32",
        "returns_nothing": "it returned a NoneType",
        "prints": "printed to standard output, which would be timed: hello",
        "prints_from_c": "from C",
        "writes_input": "read-only",
    }
    flags = kernels(tmp_path / "k.py", MISBEHAVING, *causes, "good")
    flags += kernels(tmp_path / "broken.py", "import no_such_module", "unloadable")
    run = bench(*ALONE, GEMM, *flags, "--benchmark_format=json", status=1)
    found = outcomes(run)
    assert found.pop("good")[0] == "ok" and run.out.startswith("{")
    for name, cause in {**causes, "unloadable": "no_such_module"}.items():
        assert found[name][0] == "failed" and cause in found[name][1]


LIBRARY = """
#include <drift/kernel.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static const char* mine(const drift_call* call) { BODY; return NULL; }
DRIFT_KERNEL(mine, "gemm", DRIFT_HOST, NULL);
"""


def test_hangs_and_libraries_that_misbehave_fail_only_their_rows(bench, tmp_path):
    (tmp_path / "mine.c").write_text(LIBRARY)
    (tmp_path / "blas.c").write_text("void dnnl_version(void) {}\nvoid cblas_sgemm(void) {}")
    causes = {
        "abort()": "signal 6",
        "pause()": "hung",
        'puts("hello")': "printed to standard output, which would be timed: hello",
        'return "no luck"': "it returned: no luck",
    }
    flags = [
        compiled(tmp_path / "mine.c", tmp_path / f"{i}.so", f"-DBODY={body}")
        for i, body in enumerate(causes)
    ]
    flags.append(compiled(tmp_path / "mine.c", tmp_path / "own.so", "-DBODY=", tmp_path / "blas.c"))
    flags += kernels(tmp_path / "k.py", MISBEHAVING, "hangs")
    found = outcomes(bench(*ALONE, GEMM, *flags, "--backend=portable", "--timeout=5", status=1))
    for i, cause in enumerate(causes.values(), 1):
        assert found[f"mine/flag:{i}"][0] == "failed" and cause in found[f"mine/flag:{i}"][1]
    assert "would reach drift_bench's library" in found["own"][1] and "hung" in found["hangs"][1]
    assert any(status == "ok" for status, _ in found.values())


ARITHMETIC = """
import numpy as np

def cut(x): return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
def plain(a, b): return a @ b
def tf32(a, b): return cut(a) @ cut(b)
def declared(a, b): return tf32(a, b)
declared.arithmetic = "input=tf32"
def lies(a, b): return tf32(a, b)
lies.arithmetic = "plain"
def drops_a_term(a, b): return a[:, :-1] @ b[:-1]
def tf32_drops_a_term(a, b): return tf32(a[:, :-1], b[:-1])
def sums_in_f16(a, b):
    total = np.zeros((len(a), b.shape[1]), np.float16)
    for k in range(len(b)):
        total += (a[:, k, None] * b[k]).astype(np.float16)
    return total.astype(np.float32)
"""


def test_arithmetic_is_declared_or_measured_and_excuses_no_fault(bench, tmp_path):
    names = re.findall(r"def (\w+)\(a", ARITHMETIC)
    flags = kernels(tmp_path / "k.py", ARITHMETIC, *names)
    rows = bench(*ALONE, GEMM, "--input=normal", *flags, "--vary=batch:1..2", status=1).by_variant
    seen = {
        name: (row["status"], row["settings"]["arithmetic"], row["declared"]["input"])
        for name, row in rows.items()
    }
    assert seen.pop("sums_in_f16")[0] in ("unclear", "wrong")
    assert seen == {
        "plain": ("ok", "measured", "f32"),
        "tf32": ("ok", "measured", "tf32"),
        "declared": ("ok", "declared", "tf32"),
        "lies": ("wrong", "declared", "f32"),
        "drops_a_term": ("wrong", "measured", "f32"),
        "tf32_drops_a_term": ("wrong", "measured", "f32"),
    }
    assert (rows["tf32"]["input_bits"], rows["plain"]["input_bits"]) == (11, 24)
    assert rows["tf32"]["message"] == 'its arithmetic measures as "input=tf32"'


ANY_OPERATION = """
import numpy as np

def scaled(a, b, bias, c, alpha, beta):
    return np.float32(alpha) * (a @ b) + np.float32(beta) * c + bias
def total(a): return a.sum()
def scatter(x, index, into):
    y = np.zeros((into, x.shape[1]), x.dtype)
    np.add.at(y, index, x)
    return y
def attention(q, k, v, scale):
    scores = q @ k.swapaxes(2, 3) * np.float32(scale)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights @ v / weights.sum(-1, keepdims=True)
def norm_gradient(x, w, dy, epsilon):
    r = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(epsilon))
    return r * (dy * w - x * r * r * (dy * w * x).mean(-1, keepdims=True)), (dy * x * r).sum(0)
def fixed_epsilon(x, w, bias):
    d = x - x.mean(-1, keepdims=True)
    return d / np.sqrt((d * d).mean(-1, keepdims=True) + np.float32(1e-5)) * w + bias
"""


def test_a_function_meets_the_operation_whose_inputs_it_names(bench, tmp_path):
    expected = {
        "scaled": "gemm,5x6x70_alpha0.5_beta2_bias",
        "total": "sum,900",
        "scatter": "scatter_add,n90_d4_into7",
        "attention": "attention,b1_h2_hkv2_sq5_sk40_d16",
        "norm_gradient": "rms_norm_grad,5x70",
        "fixed_epsilon": "layer_norm,5x70",
    }
    (tmp_path / "table.csv").write_text("\n".join(["op,shape", *expected.values()]))
    flags = kernels(tmp_path / "k.py", ANY_OPERATION, *expected)
    run = bench(*ALONE, *flags, "--problems=table.csv")
    assert sorted((row["variant"], row["problem"].split("/")[0]) for row in run.rows) == sorted(
        (name, problem.split(",")[0]) for name, problem in expected.items()
    )
    assert "no parameter epsilon" in run.by_variant["fixed_epsilon"]["message"]


def test_one_problems_types_do_not_reach_the_next_and_the_advice_keeps_the_kernel(bench, tmp_path):
    source = """
import jax, numpy as np
def mine(a: jax.Array, b): return a @ b * np.float64(1)
"""
    flags = kernels(tmp_path / "mine.py", source, "mine")
    run = bench(*flags, *ALONE, "--shape=4x4x8", "--dtype=f64,f32")
    assert [row["status"] for row in run.rows] == ["ok", "ok"]
    assert "Try: drift_bench" not in run.prose and "to this command" in run.prose


def test_each_kernel_is_itself_in_a_fresh_process(bench, tmp_path):
    source = (
        "import os\ndef steady(a, b): return a @ b\n"
        "def fickle(a, b): return a[:, ::-1] @ b[::-1].copy() if os.getenv('FLIP') else a @ b"
    )
    flags = kernels(tmp_path / "k.py", source, "steady", "fickle")
    rows = bench(*ALONE, GEMM, *flags, "--vary=env:FLIP=|1").by_variant
    assert [len(rows[name]["invariance"]["env:FLIP"]) for name in ("steady", "fickle")] == [1, 2]


@pytest.mark.parametrize(
    ("flag", "status", "said"),
    [
        ("--backend=kernel", 2, "needs --kernel"),
        ("--kernel=absent.so", 2, "cannot read absent.so"),
        ("--kernel=k.py", 2, "FILE.py:FUNCTION"),
        ("--kernel=k.py:absent", 2, "no function absent"),
        ("--kernel=k.py:typo", 2, "'tf33' is not"),
        ("--kernel=k.py:stray", 2, "'gem', is not an operation"),
        ("--kernel=k.py:other", 3, "it takes (x, y), and gemm has the inputs (a, b)"),
    ],
)
def test_a_kernel_that_cannot_run_is_named(bench, tmp_path, flag, status, said):
    source = "typo, stray, other = (lambda a, b: 0), (lambda a, b: 0), (lambda x, y: 0)\n"
    kernels(tmp_path / "k.py", source + "typo.arithmetic, stray.op = 'input=tf33', 'gem'")
    assert said in bench(GEMM, ALONE[1], "--backend=portable", flag, status=status).err
