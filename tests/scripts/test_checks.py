"""The checks of a stack, of the package and of the lint, each against planted faults."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = ["libcudart.so.12", "libcublas.so.12", "libcublasLt.so.12", "libcudnn.so.9"]


def stack_check(machine, toolkit, *check, status):
    script = """
        for file in packages stacks stack_checks; do source "$1/tools/$file.sh"; done
        inspect_stack "$2" && "${@:3}"
    """
    return machine.run("bash", "-c", script, "-", machine.checkout, toolkit, *check, status=status)


def test_a_library_from_another_stack_is_noticed(machine):
    ours, other = machine.has_toolkit("12.9", "9.10.2"), machine.has_toolkit("12.4", "9.1.0")
    for toolkit in (ours, other):
        (toolkit / "lib").mkdir()
        for name in [*LIBRARIES, "libcudnn_ops.so.9"]:
            (toolkit / "lib" / name).touch()

    def check(files, status):
        log = machine.folder / "log"
        log.write_text("".join(f"   42:\tcalling init: {file}\n" for file in files))
        return stack_check(machine, ours, "compare_loaded_libraries", log, status=status)

    right = [ours / "lib" / name for name in LIBRARIES]
    assert check(right, 0).count("Loaded ") == 4
    assert "libcudnn was not loaded" in check(right[:3], 2)
    for stranger in ("libcublasLt.so.12", "libcudnn_ops.so.9"):
        assert f"{other}/lib/{stranger} was loaded" in check([*right, other / "lib" / stranger], 2)


@pytest.mark.parametrize(
    "held, wanted, status",
    [("60 70", "61", 0), ("61 70", "60", 2), ("50 75", "61", 2), ("", "70", 2)],
)
def test_native_code_runs_upwards_within_its_major_version(machine, held, wanted, status):
    toolkit = machine.has_toolkit("12.9")
    said = stack_check(machine, toolkit, "require_native_code", "it", held, wanted, status=status)
    assert (f"no native code for sm_{wanted}" in said) == (status != 0)


def compile_library(path, source, *flags):
    command = [
        os.environ.get("CXX", "c++"),
        "-xc++",
        "-",
        "-xnone",
        "-shared",
        "-fPIC",
        "-nostdlib",
    ]
    subprocess.run([*command, "-o", path, *flags], input=source, text=True, check=True)


def test_each_fault_of_a_package_is_named(machine):
    (machine.folder / "bin/python3").unlink()
    (machine.folder / "bin/python3").symlink_to(sys.executable)
    tree = machine.folder / "wheel/drift/native"
    libraries = tree / "lib/drift_bench"
    commands = machine.folder / "wheel/drift_bench-0.data/scripts"
    record = machine.folder / "wheel/drift_bench-0.dist-info"
    for folder in (libraries, commands, record, tree / "bin"):
        folder.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: drift-bench\nVersion: 0\n")
    (record / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: false\n")
    (record / "RECORD").touch()
    for name in ("drift", "drift_bench", "drift_survey"):
        (commands / name).write_text("#!/bin/sh\n")
        (commands / name).chmod(0o755)
    for folder, name in ((tree / "bin", "survey"), (commands, "drift_survey")):
        shutil.copy(ROOT / "tools/survey", folder / name)
    for name in ("12", "12_cudnn8", "12_cudnn9", "13", "13_cudnn9"):
        (libraries / f"libdrift_cuda{name}.so").touch()
    for name in ("", "_cuda12", "_cuda13"):
        (libraries / f"libdrift_portable_c{name}.so").touch()

    def check(status):
        name = "drift_bench-0-py3-none-any.whl"
        with zipfile.ZipFile(machine.folder / name, "w") as wheel:
            for file in (machine.folder / "wheel").rglob("*"):
                wheel.write(file, file.relative_to(machine.folder / "wheel"))
        script = machine.checkout / "tools/check-package"
        return machine.run(script, name, "/home/builder", status=status)

    assert "and runs" in check(0)
    (commands / "drift_survey").write_text("#!/bin/sh\n")
    assert "survey did not say that it had no GPU" in check(1)
    (tree / "bin/survey").unlink()

    versions, newer = machine.folder / "versions", machine.folder / "libnewer.so"
    versions.write_text("GLIBC_2.29 { global: *; };")
    compile_library(newer, "void F() {}", f"-Wl,--version-script={versions},-soname,libnewer.so")
    compile_library(libraries / "libx.so", "void F(); void G() { F(); }", newer, "-Wl,-rpath,/opt")
    (libraries / "libdrift_cuda13.so").rename(libraries / "libcudart.so.13")
    (libraries / "libdrift_stand_in.so").write_text("built in /home/builder/drift_bench")
    (commands / "drift_bench").write_text("#!/bin/sh\nexit 3\n")
    with open(record / "padding", "wb") as padding:
        padding.truncate(100_000_000)
    said = check(1)
    for fault in (
        "the limit is 100000000",
        "libx.so needs glibc 2.29",
        "libx.so needs libnewer.so",
        "libx.so looks for libraries in /opt",
        "libcudart.so.13 must not be shipped",
        "libdrift_stand_in.so must not be shipped",
        "mentions /home/builder",
        "libdrift_cuda13.so is missing",
        "bin/survey is missing",
        "drift_bench failed",
    ):
        assert fault in said


@pytest.mark.skipif(not shutil.which("clang-tidy"), reason="needs clang-tidy")
def test_joined_files_are_all_linted_even_if_their_names_clash(tmp_path):
    private = "namespace {\nint Same() { return 1; }\n}  // namespace\n"
    sources = {
        "a.cc": private + "int* a = 0;\n",
        "b.cc": private + "\nint* b = 0;\n",
        "clean.cc": "int clean = 0;\n",
        "unbuilt.cc": "namespace n {\nint F();\n}\nusing n::F;\n",
        "broken.cc": "int broken = undeclared;\n",
    }
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    commands = [
        {"file": str(tmp_path / name), "command": f"c++ -std=c++20 -o CMakeFiles/t.dir/{name}.o"}
        for name in sources
        if name != "unbuilt.cc"
    ]
    (tmp_path / "compile_commands.json").write_text(json.dumps(commands))

    def lint(*names):
        command = [sys.executable, ROOT / ".ci/tidy.py", ".", *names]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    process = lint(*sources)
    assert process.returncode == 1 and "4 findings in 5 files" in process.stdout, process.stdout
    for place in ("a.cc:4:", "b.cc:5:", "unbuilt.cc:4:", "broken.cc:1:"):
        assert f"{tmp_path}/{place}" in process.stdout
    assert lint("clean.cc").returncode == 0
    (tmp_path / "silenced.cc").write_text("// NOLINTNEXTLINE")
    assert "planted after this file was not reported" in lint("silenced.cc").stdout

    for name in ("one", "two"):
        (tmp_path / f"{name}.h").write_text(f"struct Call {{ int {name}; }};\n")
        (tmp_path / f"{name}.cc").write_text(f'#include "{tmp_path}/{name}.h"\n')
    process = lint("one.cc", "two.cc")
    assert process.returncode == 1 and "two.h:1:8: error: redefinition of 'Call'" in process.stdout
