"""Our own CUDA kernels: what the compiler made of them, and their bits on the stand-in."""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, HAS_KERNELS, ROOT, needs_kernels

NAMES = sorted(path.stem for path in ROOT.glob("kernels/*/cuda/*.cu"))
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
BRIEFLY = ["--threads=2", "--runs=2", "--benchmark_dry_run"]


def toolkit():
    return Path(CACHE["CUDAToolkit_NVCC_EXECUTABLE"]).resolve().parents[1]


def kernels_in(name):
    parts = re.split(r"\.entry (\w+)", (BUILD / f"ptx/{name}.ptx").read_text())
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def loose_arithmetic(ptx):
    """Float instructions whose bits depend on the compiler, the GPU or the order of threads."""
    loose = set()
    for instruction in re.findall(r"\b[a-z][a-z0-9]*(?:\.\w+)+", ptx):
        operation, *parts = instruction.split(".")
        if not re.fullmatch(r"b?f(16|32|64)(x2)?", parts[-1]):
            continue
        # Without a rounding mode, ptxas may fuse a multiplication and an addition.
        fusible = operation in ("add", "sub", "mul", "mad") and "rn" not in parts
        if fusible or operation in ("atom", "red") or {"ftz", "approx", "full"} & set(parts):
            loose.add(instruction)
    return loose


@needs_kernels
@pytest.mark.parametrize("name", NAMES)
def test_every_rounding_is_spelled_out(name):
    kernels = kernels_in(name)
    assert kernels
    for kernel, ptx in kernels.items():
        allowed = [set()]
        if "Atomic" in kernel:
            allowed = [{f"{op}.global.add.f{bits}"} for op in ("atom", "red") for bits in (32, 64)]
        if "RoundBins" in kernel:  # Exact, by a power of two, and with nothing to fuse with.
            allowed = [{"mul.f64"}]
        assert loose_arithmetic(ptx) in allowed, kernel


@needs_kernels
@pytest.mark.parametrize(
    ("sound", "planted"),
    [("mul.rn.f32", "mul.f32"), ("add.rn.f32", "add.f32"), ("fma.rn.f32", "fma.rn.ftz.f32")],
)
def test_loose_arithmetic_is_noticed(sound, planted):
    for ptx in kernels_in("gemm").values():
        assert loose_arithmetic(ptx.replace(sound, planted, 1)) == {planted}


@needs_kernels
def test_products_move_quads():
    for ptx in kernels_in("gemm").values():
        assert all(f"{move}.v4." in ptx for move in ("ld.global.nc", "st.shared", "st.global"))
        assert set(re.findall(r"ld\.shared\S*", ptx)) == {"ld.shared.v4.f32"}
        # Each quad is stored in one piece if it lies across lines, and in four if along one.
        stores = re.findall(r"st\.shared\S*", ptx)
        assert len(stores) == 5 * sum(".v4." in store for store in stores)


def spilled_bytes(report):
    found = re.findall(
        r"entry function '(\w+)' for 'sm_(\d+)'.*?(\d+) bytes spill stores, (\d+) bytes spill",
        report,
        re.S,
    )
    return {(kernel, int(sm)): int(stores) + int(loads) for kernel, sm, stores, loads in found}


@needs_kernels
@pytest.mark.parametrize("name", NAMES)
def test_no_kernel_spills_on_any_architecture_built(name):
    spills = spilled_bytes((BUILD / f"ptx/{name}.report").read_text())
    architectures = {sm for _, sm in spills}
    assert set(spills) == {(kernel, sm) for kernel in kernels_in(name) for sm in architectures}
    assert architectures
    if CACHE["CMAKE_CUDA_ARCHITECTURES"] in ("", "all"):
        known = {int(sm) for sm in (BUILD / "cuda-architectures.txt").read_text().split()}
        assert architectures >= known & {61, 70, 80, 90}
    assert {key: size for key, size in spills.items() if size} == {}


@needs_kernels
def test_a_spill_is_noticed(tmp_path):
    thin = next(name for name in kernels_in("gemm") if "MatrixLoaderILi16E" in name)
    ptx = re.sub(r"\.minnctapersm \d+", ".minnctapersm 16", (BUILD / "ptx/gemm.ptx").read_text())
    (tmp_path / "starved.ptx").write_text(ptx)
    ptxas = toolkit() / "bin/ptxas"
    command = [ptxas, "-v", "-arch=sm_80", f"--entry={thin}", "starved.ptx"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert spilled_bytes(report.stderr)[thin, 80] > 0


def promises_kept(run):
    """Checks that each promise of the same bits has rows of both devices, and one digest."""
    groups = defaultdict(list)
    for row in run.rows:
        assert row["status"] == "ok", row["message"]
        if promise := row["declared"]["same_bits"]:
            groups[row["problem"], row["backend"], promise].append(row)
    for key, rows in groups.items():
        assert {row["source"] for row in rows} == {"simulated", "measured"}, key
        assert {(row["digest"], row["distinct"]) for row in rows} == {(rows[0]["digest"], 1)}, key
    return {(backend, promise) for _, backend, promise in groups}


@needs_kernels
@pytest.mark.parametrize(
    ("gpu", "blocks", "flags"),
    [
        ("gtx1080ti", "descending", "--dtype=bf16 --shape=9x35x150_tn_b2_alpha0.3_beta2_bias"),
        ("v100", "seed:1", "--dtype=f16 --out_dtype=f16,f32 --shape=37x5x61_nt_lda71_ldc9"),
        ("a100", "seed:2", "--shape=3x2x8300,33x34x57_tt --input=wide"),
        (
            "b200",
            "ascending",
            "--dtype=f32 --out_dtype=bf16 --shape=1x1x64,5x131x51 --input=cancel",
        ),
    ],
)
def test_products_have_the_bits_of_the_cpu(bench, gpu, blocks, flags):
    flags = ["--backend=portable,splitk", *flags.split(), *BRIEFLY]
    run = bench(*flags, gpu=gpu, env={"DRIFT_STAND_IN_BLOCKS": blocks}, timing=None)
    assert promises_kept(run) >= {("portable", "portable"), ("splitk", "splitk:4/reduce:ordered")}


@needs_kernels
def test_every_tuning_is_a_variant_with_the_same_bits(bench):
    flags = ["--backend=portable", "--shape=2x3x2100", "--search=wide", *BRIEFLY]
    run = bench(*flags, gpu="h100", timing=None)
    assert promises_kept(run)
    on_gpu = {name: row for name, row in run.by_variant.items() if name.endswith("cuda")}
    assert len(on_gpu) == 1 + 3 * 3
    for kind, slices in {"whole": 0, "segment": 2, "chain": 17}.items():
        assert on_gpu[f"tile:64x64/slice:{kind}/cuda"]["workspace_bytes"] == slices * 2 * 3 * 4


@needs_kernels
def test_subnormals_are_kept_except_by_atomic_additions(bench, tmp_path):
    random = np.random.default_rng(1)
    for name, shape in {"a": (5, 200), "b": (200, 6)}.items():
        np.save(tmp_path / f"{name}.npy", (random.normal(size=shape) * 2.0**-68).astype("f4"))
    flags = ["--backend=portable,splitk", "--a=a.npy", "--b=b.npy", "--dump=out", *BRIEFLY]
    run = bench(*flags, gpu="t4", timing=None)
    assert promises_kept(run)
    outputs = {n: np.load(tmp_path / "out" / r["output_file"]) for n, r in run.by_variant.items()}
    assert (abs(outputs["cuda"]) > 0).all() and (abs(outputs["cuda"]) < 2.0**-126).all()
    assert not outputs["splitk:4/reduce:atomic/cuda"].any()
    assert run.by_variant["splitk:4/reduce:atomic/cuda"]["declared"]["flushes_subnormals"]


@needs_kernels
def test_convolutions_have_the_bits_of_the_cpu(bench):
    shapes = "n2_c4_h9_w8_k6_r3_s2_pad1x0_stride2x1_dil1x2_g2,n3_c15_h5_w4_k3_r3_s3_pad2_nhwc"
    flags = ["--backend=portable", "--op=conv", f"--shape={shapes}", "--input=normal", *BRIEFLY]
    run = bench(*flags, gpu="l40s", timing=None)
    assert promises_kept(run) and len(run.document["problems"]) == 6


@needs_kernels
@pytest.mark.parametrize(
    ("gpu", "flags", "operations"),
    [
        ("v100", "--op=softmax,log_softmax,softmax_grad --input=masked --shape=3x2051", 3),
        ("h100", "--op=layer_norm,rms_norm --input=shifted --dtype=f16 --shape=2x1100", 2),
        ("t4", "--op=layer_norm_grad,rms_norm_grad --input=normal --dtype=bf16 --shape=131x20", 2),
    ],
)
def test_rows_have_the_bits_of_the_cpu(bench, gpu, flags, operations):
    flags = ["--backend=portable", "--search=wide", *flags.split(), *BRIEFLY]
    run = bench(*flags, gpu=gpu, timing=None)
    assert promises_kept(run) == {("portable", "portable")}
    on_gpu = sorted(row["variant"] for row in run.rows if row["source"] == "simulated")
    assert on_gpu == sorted(["cuda", "rows:whole/cuda", "rows:split/cuda"] * operations)


@needs_kernels
@pytest.mark.parametrize(
    ("gpu", "flags", "problems"),
    [
        (
            "t4",
            "--op=attention,attention_grad --dtype=bf16 "
            "--shape=b2_h2_hkv1_sq5_sk37_d8_causal_window20_len37-3",
            2,
        ),
        ("h100", "--op=scatter_add --dtype=f32,f16 --shape=n300_d5_into7_zipf", 2),
    ],
)
def test_attention_and_scatter_have_the_bits_of_the_cpu(bench, gpu, flags, problems):
    run = bench("--backend=portable", *flags.split(), *BRIEFLY, gpu=gpu, timing=None)
    assert promises_kept(run) == {("portable", "portable")}
    assert [row["variant"] for row in run.rows].count("cuda") == problems


SCATTER_FROM_PYTHON = """
import ctypes as c, struct, sys
sys.path.insert(0, sys.argv[1])
from drift.portable_torch.library import F32, Library, pack_scatter
library, runtime = Library(sys.argv[2]), c.CDLL(None)

def upload(data):
    address = c.c_void_p()
    assert runtime.cudaMalloc(c.byref(address), c.c_size_t(len(data))) == 0
    assert runtime.cudaMemcpy(address, data, c.c_size_t(len(data)), 1) == 0
    return address.value

x, index = upload(struct.pack("3f", 1, 2, 4)), upload(struct.pack("3q", 1, 0, 1))
y, result = upload(bytes(8)), (c.c_float * 2)()
call = pack_scatter(3, 1, 2, F32, F32, x, index, True, y, False)
library.queue("scatter", call, 0, lambda size: upload(bytes(size)))
assert runtime.cudaMemcpy(result, c.c_void_p(y), c.c_size_t(8), 2) == 0
print(*result)
"""


@needs_kernels
def test_python_gives_the_c_interface_the_workspace_that_it_asks_for():
    major = re.search(
        r"Cuda compilation tools, release (\d+)", (BUILD / "ptx/gemm.ptx").read_text()
    )
    library = BUILD / f"libdrift_portable_c_cuda{major[1]}.so"
    python = [sys.executable, "-B", "-c", SCATTER_FROM_PYTHON, ROOT / "tools", library]
    process = subprocess.run(
        [BUILD / "on-stand-in", "a100", *python], capture_output=True, text=True
    )
    assert process.stdout == "2.0 5.0\n", process.stderr


@needs_kernels
@pytest.mark.parametrize("types", ["--dtype=f32", "--dtype=f16,bf16"])
def test_sums_have_the_bits_of_the_cpu(bench, types):
    flags = ["--backend=splitk", "--op=sum", "--shape=1,300,6145", "--input=wide", types]
    kept = promises_kept(bench(*flags, *BRIEFLY, gpu="gtx1080ti", timing=None))
    assert {promise for _, promise in kept} == {"sequential", "compensated", "tree", "exact"}


@needs_kernels
@pytest.mark.parametrize("problem", ["--shape=6x7x256", "--op=sum --shape=40000"])
def test_only_the_atomic_variants_vary(bench, problem):
    flags = [*problem.split(), "--input=wide", "--runs=8", "--benchmark_dry_run"]
    flags += ["--backend=splitk", "--benchmark_filter=(atomic|ordered|tree|exact)/cuda"]
    run = bench(*flags, gpu="v100", env={"DRIFT_STAND_IN_BLOCKS": "seed:1"}, timing=None)
    assert {("atomic" in row["variant"], row["distinct"] > 1) for row in run.rows} == {
        (True, True),
        (False, False),
    }


@needs_kernels
@pytest.mark.parametrize("status", [209, 222])
def test_a_gpu_without_code_is_told_the_remedy(bench, status):
    failing = {"DRIFT_STAND_IN_FAIL": f"cudaFuncGetAttributes:{status}"}
    run = bench("--backend=splitk", "--shape=4x4x64", gpu="t4", env=failing, status=None)
    reason = run.document["context"]["unavailable_backends"]["splitk on the GPU"]
    assert "compute capability 7.5" in reason and "-DCMAKE_CUDA_ARCHITECTURES=75" in reason


@pytest.mark.skipif(HAS_KERNELS, reason="built with nvcc")
def test_a_build_without_kernels_says_why(bench):
    run = bench("--backend=splitk", "--shape=4x4x64", gpu="a100", status=None)
    reason = run.document["context"]["unavailable_backends"]["splitk on the GPU"]
    assert re.search("kernels were not built, .*; build with", reason)


@needs_kernels
@pytest.mark.skipif(CACHE["DRIFT_SANITIZE"] == "ON", reason="the library needs the sanitizers")
def test_the_documented_program_builds_against_the_installed_library(tmp_path):
    page = (ROOT / "kernels/portable/README.md").read_text()
    (tmp_path / "main.cc").write_text(re.search(r"```cpp\n(.*?)```", page, re.S)[1])
    start = "cmake_minimum_required(VERSION 3.22)\nproject(app CXX)\nadd_executable(app main.cc)\n"
    lines = re.search(r"```cmake\n(.*?)```", page, re.S)[1]
    (tmp_path / "CMakeLists.txt").write_text(start + lines)
    cmake = CACHE["CMAKE_COMMAND"]
    options = [
        f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix",
        f"-DCUDAToolkit_ROOT={toolkit()}",
        f"-DCMAKE_CXX_COMPILER={CACHE['CMAKE_CXX_COMPILER']}",
        f"-DCMAKE_MAKE_PROGRAM={CACHE['CMAKE_MAKE_PROGRAM']}",
        f"-G{CACHE['CMAKE_GENERATOR']}",
    ]
    for command in (
        [cmake, "--install", BUILD, "--component", "portable_cuda", "--prefix", "prefix"],
        [cmake, "-S", ".", "-B", "build", *options],
        [cmake, "--build", "build"],
        [BUILD / "on-stand-in", "a100", "build/app"],
    ):
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout == "1000\n"
