"""--doctor, --libs and --selftest."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, HAS_KERNELS, PROGRAM

pytestmark = pytest.mark.skipif(not (BUILD / "on-stand-in").exists(), reason="built without CUDA")
# Without nvcc, two back ends cannot start on the GPU.
SOUND = 0 if HAS_KERNELS else 3


def files(run):
    """Each of NVIDIA's libraries, to the file that was loaded."""
    found = re.findall(r"^  (CUDA runtime|cu\w+) +\S+, built against [\d.]+: (.+)$", run.out, re.M)
    return {name: Path(file) for name, file in found}


def problems(run):
    text = run.prose.partition(" Problems ")[2].partition(" Notes ")[0]
    if not HAS_KERNELS:  # A build without nvcc always has this one.
        text = re.sub(r"- drift_bench's CUDA kernels were not built.*? does\. ?", "", text)
    return "" if text.startswith("These start on") else text


def test_a_sound_set_up(bench):
    run = bench("--doctor", gpu="a100", env={"NVIDIA_TF32_OVERRIDE": "0"}, status=SOUND)
    assert problems(run) == "" and "Notes" not in run.out and run.document is None
    assert all(file.is_file() for file in files(run).values())
    assert set(files(run)) == {"CUDA runtime", "cuBLAS", "cuBLASLt", "cuDNN"}
    for fact in (
        "SIMULATED",
        "A100",
        "for CUDA up to",
        "free of 40 GiB",
        "context 300 MiB",
        "cublas handle 8 MiB",
        "NVIDIA_TF32_OVERRIDE=0 (0 turns TF32 off",
        "start on the simulated",
    ):
        assert fact in run.prose
    assert re.search(r"cudnn handle [1-9]", run.prose)


@pytest.mark.parametrize(
    "variable,value,cause,remedy",
    [
        ("DRIVER", "0", "no NVIDIA driver", "install one"),
        ("DRIVER", "11040", "too old: it supports CUDA up to 11.4", "use CUDA 11"),
        ("FAIL", "cudaGetDeviceCount:34", "stub libcuda", "LD_LIBRARY_PATH"),
        ("FAIL", "cudaGetDeviceCount:803", "different releases", "reboot"),
        ("FAIL", "cudaGetDeviceCount:804", "forward-compatibility", "compat folder"),
        ("FAIL", "cudaGetDeviceCount:802", "not ready", "nvidia-fabricmanager"),
        ("FAIL", "cudaSetDevice:46", "exclusive mode", "--device"),
        ("FAIL", "cublasCreate:3", "ALLOC_FAILED", "free GPU memory"),
        ("CUDNN_CUDART", "11080", "CUDA 11", "cuDNN"),
    ],
)
def test_each_mismatch_has_a_cause_and_a_remedy(bench, variable, value, cause, remedy):
    run = bench("--doctor", gpu="a100", env={f"DRIFT_STAND_IN_{variable}": value}, status=None)
    if value.startswith("110") and "libdrift_cuda11.so" in run.out:
        assert problems(run) == ""  # To a build for CUDA 11, these are no mismatch.
        return
    found, _, advice = problems(run).partition("Remedy:")
    assert cause in found and remedy in advice and "Remedy" not in advice
    # Without a driver only the PCI bus shows a GPU, and the stand-in is not on it.
    assert run.status == 3 or value == "0"


@pytest.mark.skipif(os.environ.get("DRIFT_SANITIZE") == "ON", reason="its runtime must load first")
def test_cublas_and_cublaslt_from_different_installations(bench, tmp_path):
    real = files(bench("--doctor"))
    major = re.search(r"\.so\.(\d+)", real["cuBLAS"].name)[1]
    copy = shutil.copy(real["cuBLAS"], tmp_path / f"libcublas.so.{major}")
    (tmp_path / f"libcublasLt.so.{major}").symlink_to(real["cuBLASLt"])  # The copy looks here.
    mixed = ["sh", "-c", 'LD_PRELOAD="${LD_PRELOAD-}:$0" exec "$@"', copy]
    run = bench("--doctor", gpu="a100", wrapper=mixed, status=3)
    found, _, advice = problems(run).partition("Remedy:")
    assert "from different installations" in found and "--libs" in advice
    run = bench("--shape=4x4x4", "--threads=1", gpu="a100", wrapper=mixed)
    assert "different installations" in run.document["context"]["gpu_unavailable"]
    assert {row["device"] for row in run.rows} == {"cpu"}


def test_gpus_that_the_stack_has_no_code_for(bench):
    old, new = (bench("--doctor", gpu=gpu, status=None) for gpu in ("gtx1080ti", "b200"))
    version = tuple(map(int, re.search(r"CUDA runtime (\d+)\.(\d+)", old.prose).groups()))
    assert ("too old for CUDA 13.0. Remedy: use CUDA 12.9" in problems(old)) == (version >= (13, 0))
    assert (f"too new for CUDA {version[0]}" in problems(new)) == (version < (12, 8))
    assert old.status == (3 if version >= (13, 0) else SOUND)
    assert new.status == (3 if version < (12, 8) else SOUND)


@pytest.mark.parametrize("other,holder", [("desktop", "a desktop"), ("compute", "another process")])
def test_memory_that_others_hold(bench, other, holder):
    run = bench("--doctor", gpu="a100", env={"DRIFT_STAND_IN_OTHERS": f"{other}:700"}, status=SOUND)
    assert f"shared with {holder}, and 700 MiB" in run.prose and "context 300 MiB" in run.prose


def test_wsl2(bench, preloading):
    source = """#include <cstring>
    #include <sys/utsname.h>
    int uname(utsname* u) noexcept { strcpy(u->release, "5.15-microsoft-WSL2"); return 0; }"""
    assert "this is WSL2" in bench("--doctor", wrapper=preloading(source)).prose


def test_a_library_that_crashes_is_a_finding(bench, crashing):
    run = bench("--doctor", gpu="a100", wrapper=crashing("cublasLtCreate"), status=3)
    assert "while opening cublaslt" in problems(run) and "cuBLASLt" in files(run)


def test_libs_finds_the_wheels_of_a_python_environment(bench, tmp_path):
    environment = tmp_path / "my env"
    real = files(bench("--doctor"))
    for name, file in real.items():
        folder = environment / "lib/python3.12/site-packages/nvidia" / name[:6].lower() / "lib"
        folder.mkdir(parents=True, exist_ok=True)
        for library in file.parent.glob(file.name.partition(".")[0] + "[._]*so.*"):
            (folder / library.name).symlink_to(library)
    (environment / "bin").mkdir()
    (environment / "bin/python").touch()
    for root in (environment, environment / "bin/python", folder.parents[2]):
        run = bench("--doctor", f"--libs={root}", env={"LD_DEBUG": "files"})
        assert files(run) == real
        assert f"calling init: {environment}/lib/python3.12/site-packages/nvidia/cublas" in run.err


def test_libs_never_falls_back_on_other_libraries(bench, tmp_path):
    run = bench("--shape=4x4x4", f"--libs={tmp_path}")
    assert "not found under --libs" in run.document["context"]["gpu_unavailable"]
    assert run.rows and str(tmp_path) not in str(run.document)
    assert "does not exist" in bench("--doctor", "--libs=nowhere", status=2).err


def checks(run):
    lines = run.out.partition("\n\n")[0]
    return {
        (name, what): outcome
        for outcome, name, what in re.findall(r"^(\w{4})  (\w+) +(.+?)(?:  |$)", lines, re.M)
    }


def test_the_selftest_passes_on_every_back_end(bench):
    run = bench("--selftest", "--search_seconds=0", gpu="v100", status=SOUND)
    outcomes = checks(run)
    # Without AVX-512, oneDNN has no type but f32.
    may_skip = {("onednn", "gemm, types"), ("onednn", "conv, types")}
    may_skip |= {
        ("cudnn", f"{family}, types") for family in ("softmax", "norm")
    }  # No bf16 on a V100.
    # cuDNN's attention needs Ampere.
    may_skip |= {("cudnn", f"attention, {e}") for e in ("ragged shapes", "large scores", "masks")}
    if not HAS_KERNELS:
        may_skip |= {(name, "on the GPU everything") for name in ("portable", "splitk")}
    for check, outcome in outcomes.items():
        assert outcome == "PASS" or (outcome == "SKIP" and check in may_skip), check
    assert {row["backend"] for row in run.rows} | {"timer"} == {name for name, _ in outcomes}
    assert {("cudnn", "conv, layouts"), ("cublaslt", "gemm, types"), ("timer", "gpu")} <= set(
        outcomes
    )
    assert ("Self-test passed" in run.out) == HAS_KERNELS and "SIMULATED" in run.out.splitlines()[
        -1
    ]


def test_the_selftest_fails_where_a_fault_is_planted(bench):
    flags = ["--selftest", "--backend=cublas,eigen"]
    run = bench(*flags, gpu="a100", env={"DRIFT_STAND_IN_FAULT": "drop_k_tail:pedantic"}, status=1)
    assert {name for (name, _), outcome in checks(run).items() if outcome == "FAIL"} == {"cublas"}
    block = run.out.split("```")[1]
    assert "--rerun=gemm/f32/48x32x1024/integers/cublas/pedantic" in block and "cuBLASLt" in block


def test_the_selftest_says_when_it_saw_no_gpu(bench):
    run = bench("--selftest", "--op=gemm")
    assert checks(run)["cublas", "everything"] == "SKIP"
    assert run.out.endswith("No GPU was tested.\n")


@pytest.mark.parametrize("check", ["--doctor", "--selftest"])
def test_a_gpu_that_is_there_and_unusable_exits_with_3(bench, tmp_path, check):
    flags = [check, "--op=sum"]
    old_driver = {"gpu": "a100", "env": {"DRIFT_STAND_IN_DRIVER": "10020"}}
    run = bench(*flags, **old_driver, status=3)
    assert "too old" in run.prose and "Self-test passed" not in run.out
    run = bench(*flags, f"--libs={tmp_path}", gpu="a100", status=3)
    assert "not found under --libs" in run.prose
    for without_gpu in ("--device=cpu", "--backend=reference"):
        bench(*flags, without_gpu, **old_driver, status=0)
    bench(*flags, gpu="a100", env={"CUDA_VISIBLE_DEVICES": ""}, status=0)
    bench(*flags, "--device=0", status=3)


@pytest.mark.parametrize("check", ["--doctor", "--selftest"])
def test_a_gpu_without_a_plug_in_exits_with_3(tmp_path, check):
    alone = shutil.copy(PROGRAM, tmp_path)
    process = subprocess.run(
        [BUILD / "on-stand-in", "a100", alone, check, "--op=sum"],
        env={k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 3 and "not beside the program" in " ".join(process.stdout.split())
