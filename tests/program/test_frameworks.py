"""The torch, jax and numpy back ends, against plain programs in the same interpreter."""

import json
import os
import subprocess
import sys
from importlib.machinery import ModuleSpec
from importlib.metadata import version
from importlib.util import module_from_spec
from pathlib import Path

import pytest
import torch
from conftest import BUILD, ROOT

PYTHON = f"--python={sys.executable}"
QUICK = [PYTHON, "--runs=2"]
PLAIN = Path(__file__).with_name("plain_frameworks.py")
OLD_CPU = {
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "ATEN_CPU_CAPABILITY": "default",
}


@pytest.fixture(autouse=True)
def two_threads_that_sleep(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("NPROC", "2")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")


def python(*words, env=None):
    command = [sys.executable, *words]
    env = {**os.environ, **(env or {})}
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def plain_verdicts(rows, folder, env=None):
    """For each row: whether a plain program with its settings gives its bits."""
    groups = {}
    for row in rows:
        groups.setdefault((row["backend"], row["settings"].get("env", "")), []).append(row["name"])
    verdicts = {}
    for (backend, variables), names in groups.items():
        own = dict(line.split("=", 1) for line in variables.splitlines())
        files = folder / "result.json", folder / "dump"
        lines = python(PLAIN, backend, *files, *names, env={**own, **(env or {})}).splitlines()
        verdicts.update({name: word == "True" for name, word in map(str.split, lines)})
    assert len(verdicts) == len(rows)
    return verdicts


def test_every_variant_has_the_bits_of_a_plain_program(bench, tmp_path):
    cases = {
        "gemm": "3x200x1000 9x96x700_nt_bias",
        "sum": "2x100000",
        "softmax": "5x999",
        "layer_norm_grad": "70x99",
        "conv_fwd": "n2_c9_w25_k8_s3_pad1 n1_c4_d5_h5_w5_k4_t3_r3_s3_pad1",
        "conv_wgrad": "n3_c8_h9_w9_k8_r3_s3_pad1_nhwc",
        "attention": "b2_h4_hkv2_sq5_sk40_d16_causal",
        "attention_grad": "b1_h2_hkv1_sq33_sk33_d16_causal",
        "scatter_add": "n500_d8_into7",
    }
    lines = [f"{op},{shape},f32" for op, shapes in cases.items() for shape in shapes.split()]
    lines += ["gemm,7x64x300,bf16", "gemm,7x64x300,f64"]
    (tmp_path / "cases.csv").write_text("\n".join(["op,shape,dtype", *lines]))
    # JAX compiles for each row, and each thread count costs processes: one product stands for all.
    wanted = "/(torch/.*|numpy/.*|jax/default)/threads:2|3x200x1000.*(default|precision:.*:2)"
    flags = ["--problems=cases.csv", "--backend=torch,jax,numpy", f"--benchmark_filter={wanted}"]
    run = bench(*QUICK, *flags, "--dump=dump")
    assert len({row["problem"] for row in run.rows}) == len(lines)
    assert {f"{row['backend']}/{row['variant'].rpartition('/')[0]}" for row in run.rows} >= {
        *("torch/default", "torch/mkl_cbwr:auto_strict", "torch/onednn:off", "torch/deterministic"),
        *(
            "torch/matmul_precision:medium",
            "torch/sdpa:math",
            "torch/sdpa:flash",
            "torch/index_put",
        ),
        *("jax/default", "jax/precision:highest", "numpy/default"),
    }
    assert [name for name, same in plain_verdicts(run.rows, tmp_path).items() if not same] == []
    attention = [r for r in run.rows if r["name"].startswith("attention/") and "sdpa:" in r["name"]]
    assert len({row["digest"] for row in attention}) == 2

    libraries = run.document["context"]["libraries"]
    assert (libraries["jax"], libraries["torch"]) == (version("jax"), torch.__version__)
    shown = torch.__config__.show()
    assert (
        f"v{libraries['torch_onednn']} " in shown and f"Version {libraries['torch_mkl']}" in shown
    )
    assert "Default: torch/default/" in run.out and "not measured" not in run.out


def test_the_gate_fails_when_pytorch_changes_its_bits(bench, tmp_path):
    def fingerprint(name, env):
        flags = ["--suite=fingerprint", "--op=softmax", "--backend=torch,textbook", "--dump=dump"]
        run = bench(*QUICK, *flags, env={**env, "DRIFT_PYTHON": "/nowhere"})
        (tmp_path / name).write_text(json.dumps(run.document))
        return run

    def gate(*files):
        command = [BUILD / "drift", "compare", *files, "--fail-on=bits"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    fingerprint("old_cpu.json", OLD_CPU)
    rows = [row for row in fingerprint("usual.json", {}).rows if row["backend"] == "torch"]
    assert not all(plain_verdicts(rows, tmp_path, OLD_CPU).values())
    changed = gate("usual.json", "old_cpu.json")
    assert changed.returncode == 1 and "torch/default" in changed.stdout
    assert changed.stdout.startswith("Different variables, different bits")
    assert gate("usual.json", "usual.json").returncode == 0


IS_INVARIANT = """
import sys, torch, torch.nn.functional as F
def holds(call, *shape, sizes):
    one = torch.randn(1, *shape)
    outputs = [call(one.expand(size, *shape).contiguous()) for size in sizes]
    return all(torch.equal(each, outputs[0][0]) for output in outputs for each in output)
for n, k in [(2304, 768), (768, 3072)]:
    weight, bias = torch.randn(k, n), torch.randn(n)
    print(holds(lambda x: torch.addmm(bias, x, weight), k, sizes=[1, 9, 20]))
head = torch.randn(1009, 768)
print(holds(lambda x: F.linear(x, head), 768, sizes=[1, 9, 20]))
filters = torch.randn(1024, 256, 3)
print(holds(lambda x: F.conv1d(x, filters, padding=1), 256, 25, sizes=[1, 9, 20]))
"""


def test_batch_invariance_is_that_of_a_plain_program(bench):
    """GPT-2's products, and the convolution of PyTorch's issue 91612."""
    shapes = "9x2304x768_bias,9x768x3072_bias,9x1009x768_nt,n20_c256_w25_k1024_s3_pad1"
    flags = ["--op=gemm,conv_fwd", f"--shape={shapes}", "--backend=torch", "--vary=batch:1,9,20"]
    run = bench(*QUICK, *flags, "--benchmark_filter=/default/", env={"OMP_NUM_THREADS": "1"})
    ours = [str(row["invariance_sweep"]["batch"]["holds"]) for row in run.rows]
    assert ours == python("-c", IS_INVARIANT, env={"OMP_NUM_THREADS": "1"}).split()
    assert ours[-1] == "False"


def test_a_jax_sum_is_repeated_in_new_processes(bench):
    """XLA's issue 37902, which needs a GPU's autotuner to show."""
    flags = ["--op=sum", "--shape=256x4096", "--backend=jax", "--threads=1", "--vary=process:2"]
    (row,) = bench(*QUICK, *flags).rows
    sweep = row["invariance_sweep"]["process"]
    assert sweep["holds"] and row["invariance"]["process"] == [[1, 2]]


def test_compiling_is_a_variant_of_a_wide_search(bench, tmp_path):
    """PyTorch's issue 141727."""
    flags = ["--op=rms_norm", "--shape=64x4096", "--dtype=bf16", "--backend=torch", "--search=wide"]
    run = bench(*QUICK, *flags, "--dump=dump", env={"OMP_NUM_THREADS": "1"})
    assert list(run.by_variant) == ["default/threads:1", "compile/threads:1"]
    assert all(plain_verdicts(run.rows, tmp_path, {"OMP_NUM_THREADS": "1"}).values())


def test_masks_padding_and_narrow_types_pass_the_checks(bench):
    shapes = "b2_h2_hkv1_sq9_sk9_d8_window3_len9-4,b1_h1_hkv1_sq9_sk5_d8_causal,10x37"
    flags = ["--op=attention_grad,log_softmax,softmax_grad,layer_norm_grad", f"--shape={shapes}"]
    run = bench(*QUICK, *flags, "--dtype=bf16", "--backend=torch,jax", "--threads=2")
    assert len({(row["problem"], row["backend"]) for row in run.rows}) == 10


def test_studies_reach_a_framework(bench):
    flags = [*QUICK, "--backend=numpy", "--shape=8x16x700", "--benchmark_filter=/default/threads:1"]
    (row,) = bench(*flags, "--explain", "--vary=threads:1,2,offset:0,4,layout").rows
    assert row["recipe"]["status"] == "exact"
    assert set(row["invariance"]) == {"threads", "offset", "layout"}
    assert "PASS  numpy" in bench(PYTHON, "--selftest", "--backend=numpy", "--op=sum").out


def test_the_doctor_shows_the_libraries_beside_ours(bench):
    run = bench(PYTHON, "--doctor", "--backend=torch")
    ours = bench("--shape=1x1x1", "--backend=onednn").document["context"]["libraries"]["onednn"]
    assert f", and ours is {ours}" in run.prose and "torch loads mkl" in run.prose


@pytest.fixture
def only_numpy(tmp_path):
    """Variables under which the interpreter has no other framework."""
    hidden = "import sys; sys.modules['torch'] = sys.modules['jax'] = None"
    (tmp_path / "sitecustomize.py").write_text(hidden)
    return {"PYTHONPATH": str(tmp_path), "DRIFT_PYTHON": sys.executable}


def test_what_is_installed_joins_and_what_is_not_is_said(bench, only_numpy):
    joined = bench("--shape=8x8x8", "--runs=2", env=only_numpy)
    assert {row["backend"] for row in joined.rows if row.get("framework")} == {"numpy"}
    assert "No torch: it is not installed" in joined.prose
    without = bench("--shape=8x8x8", "--runs=2", "--python=none", env=only_numpy)
    assert not any(row.get("framework") for row in without.rows)
    assert all("Your framework was not measured" in run.out for run in (joined, without))
    assert "not installed" in bench("--backend=jax", env=only_numpy, status=3).err
    assert "cannot start /nowhere" in bench("--python=/nowhere", status=2).err


def test_a_logged_call_is_in_use_in_the_framework_that_has_its_library(bench, tmp_path, only_numpy):
    script = "import numpy as np; np.ones((9, 70), 'f') @ np.ones((70, 30), 'f')"
    (tmp_path / "mkl.log").write_text(python("-c", script, env={"MKL_VERBOSE": "1"}))
    run = bench("--problems=mkl.log", "--runs=2", "--threads=1", env=only_numpy)
    assert [row["name"] for row in run.rows if row.get("in_use")] == [
        "gemm/f32/9x30x70/uniform/numpy/default/threads:1"
    ]


def test_a_crash_in_python_costs_one_row(bench, tmp_path, only_numpy):
    with open(tmp_path / "sitecustomize.py", "a") as file:
        file.write("; import numpy, os; numpy.matmul = lambda *_, **__: os.abort()")
    flags = [
        "--shape=8x8x8",
        "--dtype=f16",
        "--out_dtype=f32,f16",
        "--threads=1",
        "--backend=numpy",
    ]
    crashed, next_one = bench(*flags, env=only_numpy, status=1).rows
    assert "the Python process died of signal 6" in crashed["message"]
    assert next_one["status"] == "ok"


def test_a_framework_never_falls_back_on_the_cpu(bench):
    run = bench(PYTHON, "--backend=torch", "--device=0", "--shape=8x8x8", status=3)
    assert "the GPU is unavailable" in run.err and "PyTorch" in run.err


FORCED = """
from drift.frameworks import torch_backend
from drift.frameworks.base import Problem, Query
shape = {"trans_a": False, "trans_b": False, "bias": False, "alpha": 1, "beta": 0, "batch": 1}
product = Problem("gemm", "f32", "f32", shape, 1, [], [], on_gpu=True)
found = torch_backend.open_framework("", 0).variants(product, Query([1], False, ""))
print(*(variant.name for variant in found if "input" not in variant.arithmetic))
"""


def test_where_a_variable_forces_tf32_only_the_switch_gives_plain_f32():
    env = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1", "PYTHONPATH": str(ROOT / "tools")}
    assert python("-c", FORCED, env=env).split() == ["matmul_tf32:off/cuda"]


def test_the_gpu_variants_make_the_same_calls_and_leave_no_setting_behind(monkeypatch):
    """Their Python runs here on the CPU's tensors, with a plain function for flash-attn's."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    from drift.frameworks import torch_backend
    from drift.frameworks.base import Operand, Problem, Query

    def flash_attn_func(q, k, v, softmax_scale, causal, window_size, deterministic):
        assert causal and window_size == (-1, -1) and not deterministic
        scores = torch.einsum("bqhd,bkhd->bhqk", q, k).float() * softmax_scale
        scores += torch.full_like(scores, -torch.inf).triu(k.shape[1] - q.shape[1] + 1)
        return torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), v.float()).to(q.dtype)

    package = module_from_spec(ModuleSpec("flash_attn", None))
    package.flash_attn_func = flash_attn_func
    monkeypatch.setitem(sys.modules, "flash_attn", package)
    monkeypatch.setattr(torch_backend.PyTorch, "_device", lambda *_: torch.device("cpu"))
    monkeypatch.setattr(torch.backends.cuda, "preferred_blas_library", lambda name: None)
    framework = torch_backend.open_framework("", 0)

    def outputs(op, dtype, shape, **inputs):
        operands = [Operand(name, dtype, x.shape, x.stride()) for name, x in inputs.items()]
        problem = Problem(op, dtype, dtype, shape, 1, operands, operands[:1], on_gpu=True)
        found = {}
        for variant in framework.variants(problem, Query([1], wide=False, named="")):
            try:
                found[variant.name] = framework.prepare(problem, variant)(*inputs.values())()
            except RuntimeError as error:
                assert framework.declines(error) and variant.name.startswith("sdpa:")
        return found

    def state():
        split = torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction_split_k
        return [split, *(arguments[-1] for _, arguments in torch_backend.switches())]

    at_start = state()
    plain = {"trans_a": False, "trans_b": False, "bias": False, "alpha": 1, "beta": 0, "batch": 1}
    for dtype, own in [(torch.float32, "tf32:on"), (torch.bfloat16, "split_k:off")]:
        a = torch.ones(4, 4, dtype=dtype)
        found = outputs("gemm", "f32" if dtype == torch.float32 else "bf16", plain, a=a, b=a)
        assert {f"{name}/cuda" for name in (own, "deterministic", "blas:cublaslt")} < set(found)
        assert all(torch.equal(each, 4 * a) for each in found.values())
    shape = {"heads": 2, "kv_heads": 2, "queries": 3, "keys": 7, "scale": 0.5}
    q, k, v = (torch.randn(1, 2, count, 8).half() for count in (3, 7, 7))
    found = outputs("attention", "f16", {**shape, "causal": True, "window": 0}, q=q, k=k, v=v)
    assert {"flash_attn/cuda", "sdpa:math/cuda"} < set(found) and "sdpa:cudnn/cuda" not in found
    assert all(torch.allclose(each, found["flash_attn/cuda"], atol=0.01) for each in found.values())
    framework.undo()
    assert state() == at_start
