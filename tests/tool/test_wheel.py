"""A wheel of this build, installed by pip outside the checkout, in a Python that has PyTorch."""

import json
import os
import re
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT, SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitizer's runtime is not packed")


def call(*command, status=0, **options):
    process = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def install(folder, setting):
    environment = folder / "my env"
    call(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", environment)
    flags = ["--no-deps", "--no-build-isolation", "--no-compile", f"--config-settings={setting}"]
    call(environment / "bin/python", "-m", "pip", "install", *flags, ROOT)

    def run(name, *words, wrapper=(), status=0, **variables):
        variables = {"PATH": os.defpath, **variables}
        command = [*wrapper, environment / "bin" / name, *words]
        return call(*command, status=status, cwd=folder, env=variables)

    run.folder = folder
    run.site = next(environment.glob("lib/python*/site-packages"))
    return run


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call("cmake", "--install", BUILD, "--prefix", folder / "tree", "--strip")
    return install(folder, f"cmake.define.DRIFT_TREE={folder / 'tree'}")


def test_the_default_run_measures_the_environments_own_pytorch(wheel):
    flags = ["--shape=8x9x70", "--benchmark_filter=/(torch/default|eigen)/", "--threads=1"]
    wheel("drift_bench", *flags, "--quick", "--device=cpu", "--benchmark_out=a.json")
    rows = json.loads((wheel.folder / "a.json").read_text())["benchmarks"]
    assert {(row["backend"], row["status"]) for row in rows} == {("torch", "ok"), ("eigen", "ok")}
    assert "same bits" in wheel("drift", "compare", "a.json", "a.json")


def test_drift_finds_the_program_and_portable(wheel):
    code = "import torch; print(torch.ones(2, 3) @ torch.ones(3, 1))"
    assert "[3.]" in wheel("drift", "portable", "--", sys.executable, "-c", code)
    code = "from drift.program import find_program; print(find_program(None))"
    assert wheel("python", "-c", code).strip() == f"{wheel.site}/drift/native/bin/drift_bench"
    assert "Measures a borrowed GPU" in wheel("drift_survey", "--help")


@pytest.mark.skipif(not (BUILD / "on-stand-in").exists(), reason="built without CUDA")
def test_nvidias_libraries_come_from_where_pip_put_them(wheel):
    needed = call("ldd", next(BUILD.glob("libdrift_cuda??.so")))
    folder = wheel.site / "nvidia/cublas/lib"
    folder.mkdir(parents=True)
    for name, file in re.findall(r"(libcu\S+) => (\S+)", needed):
        (folder / name).symlink_to(file)
    flags = ["--doctor", "--backend=cublas"]
    loaded = f"calling init: {folder}/libcublas.so"
    assert loaded in wheel("drift_bench", *flags, LD_DEBUG="files")
    assert loaded not in wheel("drift_bench", *flags, LD_DEBUG="files", DRIFT_LIBS="")


def test_without_the_program_drift_still_reads_results(tmp_path):
    run = install(tmp_path, "wheel.cmake=false")
    assert "gtx1080ti" in run("drift", "table", ROOT / "results/modelled/gtx1080ti-v100.json")
    assert "not part of this installation" in run("drift_bench", status=2)
