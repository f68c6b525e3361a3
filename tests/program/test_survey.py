"""tools/survey, laid out as in the package, on the stand-in gpu."""

import shutil
import signal
import subprocess
import sys
import time

import pytest
from conftest import NO_GPU, PROGRAM, ROOT, command, load

STEPS = ["selftest", "gemm", "conv", "fingerprint", "batch", "explain"]
# The stand-in would take minutes over the real steps, so each runs one small product instead.
SMALL = (
    'exec "$program" "$1" "$out" --shape=4x4x8 --backend=cublas --runs=1 --benchmark_min_time=1x'
)


@pytest.fixture
def survey(tmp_path):
    """Gives the command. `script` stands between the survey and the program, and knows `$step`."""
    folder = tmp_path / "a package"
    folder.mkdir()
    shutil.copy(ROOT / "tools/survey", folder)

    def prepare(script, gpu="a100"):
        (folder / "drift_bench").write_text(
            f'#!/bin/bash\nprogram="{PROGRAM}" out=${{!#}}\n'
            f'step=$(basename -- "$out" .json)\n{script}'
        )
        (folder / "drift_bench").chmod(0o755)
        hidden = [] if gpu else ["env", *(f"{key}={value}" for key, value in NO_GPU.items())]
        return [*command(gpu)[:-1], *hidden, folder / "survey", tmp_path / "my results"]

    return prepare


def run(words, *flags, status):
    process = subprocess.run([*words, *flags], capture_output=True, text=True, timeout=240)
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def outcomes(folder):
    lines = (line.split(None, 1) for line in (folder / "summary.txt").read_text().splitlines())
    return {step: rest.split(" s  ")[-1] for step, rest in lines if step in STEPS}


def test_each_step_leaves_a_file_and_a_second_survey_replaces_none(survey):
    words = survey(SMALL)
    folder = words[-1]
    assert "(SIMULATED)" in run(words, status=0)
    assert list(outcomes(folder)) == STEPS
    for step, outcome in outcomes(folder).items():
        document = load((folder / f"{step}.json").read_text())
        assert document["context"]["complete"]
        assert outcome == f"finished, {len(document['benchmarks'])} GPU rows"
    (folder / "summary.txt").unlink()
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert f"goes to {folder}/run-2" in run(words, status=0)
    assert {file: file.read_bytes() for file in before} == before
    assert list(outcomes(folder / "run-2")) == STEPS


def test_the_real_flags_of_each_step_select_gpu_rows(survey):
    words = survey('exec "$program" "${@:1:$#-1}" --benchmark_list_tests')
    run(words, status=3)
    listed = {step: (words[-1] / f"{step}.log").read_text().splitlines()[1:] for step in STEPS}
    for step, names in listed.items():
        assert any("/cu" in name for name in names if name.startswith(("gemm/", "conv_"))), step
    assert {name.split("/")[0] for name in listed["gemm"]} == {"gemm"}
    assert not [name for name in listed["gemm"] + listed["conv"] if "threads:" in name]


def test_each_installed_framework_gets_a_step_and_slows_no_other(survey):
    words = survey(SMALL)
    assert "No framework" not in run(words, f"--python={sys.executable}", status=0)
    for step in [*STEPS, "torch", "jax"]:
        first_line = (words[-1] / f"{step}.log").read_text().splitlines()[0]
        wanted = (
            ["python=none"] if step in STEPS else [f"python={sys.executable}", f"backend={step}"]
        )
        assert all(f"'--{flag}'" in first_line for flag in wanted)
    assert "cannot run /nowhere" in run(words, "--python=/nowhere", status=2)


def test_a_step_that_hangs_or_dies_costs_only_itself(survey):
    words = survey(f"""case $step in
          selftest) trap '' TERM; sleep 1000 ;;
          gemm) export DRIFT_STAND_IN_FAULT=hang:pedantic ;;
          conv) kill -SEGV $$ ;;
        esac; {SMALL}""")
    run(words, "--seconds=24", status=1)
    said = outcomes(words[-1])
    assert said["selftest"] == "was killed, no result file"
    assert said["conv"] == "failed with status 139, no result file"
    partial = load((words[-1] / "gemm.json").read_text())
    assert not partial["context"]["complete"] and partial["benchmarks"][0]["status"] == "ok"
    assert said["gemm"] == f"ran out of time, partial file, {len(partial['benchmarks'])} GPU rows"
    assert all(said[step].startswith("finished, ") for step in STEPS[3:])


def test_running_out_of_time_is_not_success(survey):
    run(survey(f"[[ $step != selftest ]] || exec sleep 1000; {SMALL}"), "--seconds=20", status=3)


def test_a_wrong_row_fails_the_survey_and_the_rest_still_runs(survey):
    words = survey(f"[[ $step != gemm ]] || export DRIFT_STAND_IN_FAULT=drop_k_tail; {SMALL}")
    run(words, status=1)
    said = outcomes(words[-1])
    assert [step for step in STEPS if "wrong or failed" in said[step]] == ["gemm"]


@pytest.mark.parametrize(
    "script",
    ['exec "$program" "$@"', 'exec "$program" "$out" --shape=4x4x8 --backend=eigen --quick'],
)
def test_a_run_without_gpu_rows_is_no_survey(survey, script):
    assert "this is not a survey of a GPU" in run(survey(script, gpu=None), status=3)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_step_and_keeps_its_rows(survey, number):
    words = survey(f"[[ $step != gemm ]] || export DRIFT_STAND_IN_FAULT=hang:pedantic; {SMALL}")
    journal = words[-1] / "gemm.json.journal"
    with subprocess.Popen(
        words, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        while not journal.exists() or b"cublas/default" not in journal.read_bytes():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert not load((words[-1] / "gemm.json").read_text())["context"]["complete"]
    said = outcomes(words[-1])
    assert said["gemm"].startswith("interrupted, partial file") and said["conv"] == "not started"


@pytest.mark.parametrize(
    "flag,cause",
    [("--device=cpu", "number of a GPU"), ("--seconds=1m", "whole number"), ("b", "one folder")],
)
def test_refusals(survey, flag, cause):
    words = survey(SMALL, gpu=None)
    assert cause in run(words, flag, status=2) and not words[-1].exists()


def test_a_checkout_that_is_not_built_is_built_first(tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    shutil.copy(ROOT / "tools/survey", tools)
    (tools / "setup").write_text(f'#!/bin/sh\nln -s "{PROGRAM.parent}" "{tmp_path}/build"\n')
    (tools / "setup").chmod(0o755)
    said = run(["env", "CUDA_VISIBLE_DEVICES=-1", tools / "survey", tmp_path / "out"], status=3)
    assert "Building drift_bench" in said and "the GPU is unavailable" in said
