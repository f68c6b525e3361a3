"""The portable back end on the CPU, and its library as installed."""

import os
import re
import subprocess

import numpy as np
import pytest
from conftest import BUILD, ROOT

FLAGS = ["--backend=portable", "--device=cpu", "--input=normal", "--runs=2"]
CONV = "n2_c6_h23_w19_k10_r3_s2_pad1_stride2x1_g2"
# These may never change: people compare them across machines and years.
PINNED = {
    ("gemm", "f32", "37x70x4500"): "3b1928f34832fdfb",
    ("gemm", "f16", "37x70x4500"): "89c79a11818523aa",
    ("gemm", "bf16", "37x70x4500"): "8c29ebfd51b9ca7d",
    ("conv_fwd", "f32", CONV): "663865b2ea6fb0de",
    ("conv_dgrad", "f32", CONV): "7ef4005989b5c1e8",
    ("conv_wgrad", "f32", CONV): "c04b001e545aa420",
}
ROW_TYPES = ["f32", "f16", "bf16"]
PINNED_ROWS = {
    "softmax": ["b3d69c9d6a3b5150", "eb71fab5389a1d34", "7a0719f6995a690d"],
    "log_softmax": ["f8c1f886aeaac898", "2d21ce925dcf0c99", "f9f2578d1744b628"],
    "softmax_grad": ["00b13b6716dba876", "9ec31b8f78b26c93", "2ee388148782ed17"],
    "layer_norm": ["f0897274e5b28bb6", "c3a29fb76ac5a345", "3d115676f1301791"],
    "rms_norm": ["c9a2348f330b7484", "db8b92f2c86c1085", "4bc5a5d1775b6359"],
    "layer_norm_grad": ["90f3cb0d2caa9308", "d7ad4a2611b7f337", "49cec8a0f908e17c"],
    "rms_norm_grad": ["69f82720de8249ba", "7c494add49712ac6", "fbdeac8d2a9fe74f"],
}
ATTENTION = "b2_h4_hkv2_sq150_sk300_d24_causal_window200_len300-170"
PINNED_ATTENTION = {
    "attention": ["d525e6731d8e8087", "f48b8bea0e8846b2", "3b5b2f17c54aa47e"],
    "attention_grad": ["62c5caad1f22afa8", "0f3227561553e8e7", "683230e7dc54c528"],
}
PINNED_SCATTER = {"scatter_add": ["33d6fd2e560bf945", "1fff7579269238c9", "dd5fd4cce60367b6"]}


@pytest.mark.parametrize("isa", ["sse2", "avx2", "avx512"])
@pytest.mark.parametrize(
    "op, dtypes, shapes",
    [("gemm", "f32,f16,bf16", "37x70x4500,37x70x4500_tt"), ("conv", "f32", f"{CONV},{CONV}_nhwc")],
)
def test_digests_are_pinned_for_every_layout_and_thread_count(bench, isa, op, dtypes, shapes):
    problems = [f"--op={op}", f"--dtype={dtypes}", f"--shape={shapes}"]
    run = bench(*FLAGS, *problems, f"--isa={isa}", "--threads=1,2")
    assert len(run.rows) == 12
    for row in run.rows:
        key = (*row["problem"].split("/")[:2], shapes.split(",")[0])
        assert (row["digest"], row["distinct"]) == (PINNED[key], 1), row["name"]
        assert isa != "sse2" or row["variant"].startswith("sse2/")


@pytest.mark.parametrize("isa, threads", [("sse2", 2), ("avx2", 1), ("avx512", 2)])
@pytest.mark.parametrize(
    "pinned, shape",
    [
        (PINNED_ROWS, "131x2100"),
        (PINNED_ATTENTION, ATTENTION),
        (PINNED_SCATTER, "n20000_d20_into30_zipf"),
    ],
    ids=["rows", "attention", "scatter"],
)
def test_digests_of_the_other_operations_are_pinned(bench, pinned, shape, isa, threads):
    problems = [f"--op={','.join(pinned)}", f"--dtype={','.join(ROW_TYPES)}", f"--shape={shape}"]
    run = bench(*FLAGS, *problems, f"--isa={isa}", f"--threads={threads}")
    assert {tuple(row["problem"].split("/")[:2]): row["digest"] for row in run.rows} == {
        (op, dtype): digest
        for op, digests in pinned.items()
        for dtype, digest in zip(ROW_TYPES, digests, strict=True)
    }
    assert {(row["status"], row["distinct"]) for row in run.rows} == {("ok", 1)}


def test_the_pinned_digest_is_that_of_the_order_in_the_manual(bench, tmp_path):
    (row,) = bench(*FLAGS, "--shape=37x70x4500", "--threads=1", "--dump=dump").rows
    # The wider type's own rounding changes nothing in these sums.
    a, b = (np.load(tmp_path / "dump" / row["input_files"][x]).astype(np.longdouble) for x in "ab")
    total = np.zeros((37, 70), np.float32)
    for segment in range(0, 4500, 2048):
        t = np.zeros_like(total)
        for chain in range(segment, min(segment + 2048, 4500), 128):
            s = np.zeros_like(total)
            for k in range(chain, min(chain + 128, 4500)):
                s = (np.outer(a[:, k], b[k]) + s).astype(np.float32)
            t += s
        total += t
    assert np.load(tmp_path / "dump" / row["output_file"]).tobytes() == total.tobytes()
    assert row["digest"] == PINNED["gemm", "f32", "37x70x4500"]


def test_other_types_are_unsupported_with_a_reason(bench):
    run = bench(*FLAGS, "--shape=16x16x16", "--dtype=f32,f64,e4m3")
    assert sum(row["is_default"] for row in run.rows) == 1
    censuses = [problem["backends"]["portable"] for problem in run.document["problems"]]
    reasons = [entry["reason"] for census in censuses for entry in census["unsupported"]]
    assert reasons == ["its order is defined for f32, f16 and bf16 only"] * 2


def test_the_manuals_example_builds_against_the_installed_package(tmp_path):
    if os.environ.get("DRIFT_SANITIZE") == "ON":
        pytest.skip("the library needs the sanitizers' runtime")

    def run(*command):
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    manual = (ROOT / "docs/portable.md").read_text()
    for language, name in [("cmake", "CMakeLists.txt"), ("cpp", "main.cc")]:
        (tmp_path / name).write_text(re.search(f"```{language}\n(.*?)```", manual, re.S)[1])
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
    cmake = cache["CMAKE_COMMAND"]
    run(cmake, "--install", BUILD, "--component", "portable", "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved elsewhere")
    run(
        cmake,
        "-S.",
        "-Bbuild",
        f"-G{cache['CMAKE_GENERATOR']}",
        f"-DCMAKE_MAKE_PROGRAM={cache['CMAKE_MAKE_PROGRAM']}",
        f"-DCMAKE_CXX_COMPILER={cache['CMAKE_CXX_COMPILER']}",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DCMAKE_CXX_FLAGS=-O2 -ffast-math",
    )
    run(cmake, "--build", "build")
    assert run("build/example") == re.search(r"It prints `(.*?)`", manual)[1] + "\n"
