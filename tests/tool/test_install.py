"""The ways to start drift."""

import ast
import re
import subprocess
import sys

import drift
from conftest import BUILD, ROOT
from made_up import row


def test_the_built_and_the_installed_command_and_the_module_run(save, tmp_path):
    install = ["cmake", f"-DCMAKE_INSTALL_PREFIX={tmp_path}/prefix", "-P"]
    subprocess.run([*install, BUILD / "tools/cmake_install.cmake"], check=True, capture_output=True)
    (tmp_path / "prefix").rename(tmp_path / "moved")
    paths = save(row("a/b")), save(row("a/b", bits="x"))
    # -S hides every installed package, so the launchers must bring their libraries.
    for start in (
        [sys.executable, "-S", BUILD / "drift"],
        [sys.executable, "-S", tmp_path / "moved/bin/drift"],
        [tmp_path / "moved/bin/drift"],
        [sys.executable, "-m", "drift"],
    ):
        command = [*start, "compare", *paths, "--fail-on=bits"]
        process = subprocess.run(command, cwd=ROOT / "tools", capture_output=True, text=True)
        assert (process.returncode, process.stderr) == (1, "")
        assert process.stdout.startswith("Same linked libraries, different bits")


def test_a_closed_pipe_keeps_the_gates_status(save):
    paths = save(row("a/b")), save(row("a/b", bits="x"))
    command = [BUILD / "drift", "compare", *paths, "--fail-on=bits"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_every_command_has_help(cli):
    for command in ("compare", "recommend", "table", "report", "merge", "sweep"):
        assert command in cli("--help").out and "--" in cli(command, "--help").out


def test_the_version_is_drift_benchs_and_the_syntax_python_3_9s():
    project = re.search(r"drift_bench VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert drift.__version__ == project[1]
    for path in (ROOT / "tools/drift").rglob("*.py"):
        ast.parse(path.read_text(), feature_version=(3, 9))
