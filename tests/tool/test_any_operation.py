"""The commands on operations that they do not name: real runs, and one that does not exist."""

import csv
import io
import json
import subprocess
from pathlib import Path

import drift
import numpy as np
import pytest
from conftest import BUILD
from made_up import digest, document, row

OUTPUTS = {
    **dict.fromkeys(
        ["softmax", "log_softmax", "softmax_grad", "layer_norm", "rms_norm", "sum"], []
    ),
    "layer_norm_grad": ["dx", "dw", "dbias"],
    "rms_norm_grad": ["dx", "dw"],
}
ALL = (f"--op={','.join(OUTPUTS)}", "--shape=24x300", "--input=normal", "--threads=1")
GRADIENT = ("--op=layer_norm_grad", "--shape=24x300", "--input=shifted", "--threads=1")


def bench(*flags, status=0):
    process = subprocess.run([BUILD / "drift_bench", *flags], capture_output=True, text=True)
    assert process.returncode == status, process.stderr
    return process


def test_two_runs_pass_a_gate_and_name_their_outputs(cli, real):
    answer = cli(
        "compare", real(*ALL), real(*ALL, take=1), "--fail-on=bits,missing", "--format=json"
    )
    sections = answer.json["comparisons"][0]["problems"]
    assert {section["problem"].split("/")[0] for section in sections} == set(OUTPUTS)
    for section in sections:
        assert list(section["by_name"][0]["outputs"]) == OUTPUTS[section["problem"].split("/")[0]]


def test_compare_names_the_outputs_that_differ_and_their_dumps(cli, real):
    path = real(*GRADIENT, "--dump=dump")
    rows = [each for each in json.loads(path.read_text())["benchmarks"] if not each["is_reference"]]
    a = next(each for each in rows if each["backend"] == "portable")
    b = next(each for each in rows if each["digest"] != a["digest"] and each["distinct"] == 1)
    flag = f"--variants={a['backend']}/{a['variant']},{b['backend']}/{b['variant']}"
    (pair,) = cli("compare", path, flag, "--format=json").json["comparisons"][0]["problems"][0][
        "by_name"
    ]
    prose = cli("compare", path, flag).prose
    for name, output in pair["outputs"].items():
        x, y = (np.load(path.parent / "dump" / file) for file in output["output_file"])
        assert output["same_digest"] == (x.tobytes() == y.tobytes())
        assert (f"{name} is dumped as {output['output_file'][0]}" in prose) != output["same_digest"]
    assert " of dx, dw and dbias changed" in prose


def test_tables_records_and_advice_give_the_bandwidth(cli, real):
    path = real(*ALL)
    stored = {
        r["run_name"]: r["gbytes_per_second"] for r in json.loads(path.read_text())["benchmarks"]
    }
    assert {r["name"]: r["gbytes_per_second"] for r in drift.load(path)} == pytest.approx(stored)
    lines = csv.DictReader(io.StringIO(cli("table", path, "--format=csv").out))
    written = {f"{x['problem']}/{x['variant']}": float(x["gbytes_per_second"]) for x in lines}
    assert written == pytest.approx(stored)
    assert "| GFLOP/s | GB/s |" in cli("table", path).out
    assert "GB/s" not in cli("table", real("--shape=24x20x700")).out
    advice = cli("recommend", path, "--require=repeatable").out
    assert advice.count("GB/s") == len(OUTPUTS)


def test_figures_show_the_bandwidth(cli, real, monkeypatch):
    from drift.report.sheet import Sheet

    labels, plot = [], Sheet.plot
    monkeypatch.setattr(Sheet, "plot", lambda *given: labels.append(given[2]) or plot(*given))
    cli("report", real(*GRADIENT), "--figures=throughput,bits", "--formats=svg", "-o", "out")
    assert labels == ["Throughput (GB/s)"] and len(list(Path("out").glob("*.svg"))) == 2
    assert "<button>GB/s</button>" in Path("out/index.html").read_text()


def test_shards_merge_into_the_whole_run(cli, real):
    cli("merge", *(real(*GRADIENT, f"--shard={index}/2") for index in (1, 2)), "-o", "all.json")
    cli("compare", real(*GRADIENT), "all.json", "--fail-on=bits,missing")


def test_a_sweep_finds_the_same_bits(cli):
    flags = " ".join([*GRADIENT, "--backend=portable", "--quick"])
    Path("s.toml").write_text(f"flags = '{flags}'\n[[stack]]\nname = 'a'\n[[stack]]\nname = 'b'\n")
    said = cli("sweep", "s.toml", "-o", "out", "--program", BUILD / "drift_bench").verdict
    assert said.startswith("2 stacks give the same bits")


def test_a_sweep_runs_again_when_a_named_tensor_changes(cli):
    flags = "--op=log_softmax --tensor=x=x.npy --backend=portable --threads=1 --quick"
    Path("s.toml").write_text(f"flags = '{flags}'\n[[stack]]\nname = 'a'\n")
    for width in (5, 6):
        np.save("x.npy", np.ones((2, width), np.float32))
        cli("sweep", "s.toml", "-o", "out", "--program", BUILD / "drift_bench", status=3)
        assert drift.load("out/a.json")[0]["shape_width"] == width


def test_a_table_of_problems_reads_back_the_same(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text(
        "op,shape,input,epsilon\nsoftmax,4x9,masked,\nrms_norm_grad,4x9,shifted,0.001\nsum,3x7,,\n"
    )
    written = bench(f"--problems={table}", "--write_problems=-").stdout
    assert written.splitlines()[1:] == [
        "softmax,f32,masked,4x9,1",
        "rms_norm_grad,f32,shifted,4x9_eps0.001,1",
        "sum,f32,,3x7,1",
    ]
    table.write_text(written)
    again = bench(f"--problems={table}", "--write_problems=-").stdout
    assert sorted(again.splitlines()) == sorted(written.splitlines())
    table.write_text("op,shape,input\ngemm,4x4x4,masked\n")
    assert "line 2: gemm takes no masked inputs" in bench(f"--problems={table}", status=2).stderr


def unheard_of(second_error=1e-8, second_bits="b"):
    def output(bits, error):
        errors = dict.fromkeys(
            ["max_rel_err", "max_scaled_err", "l2_rel_err", "max_abs_err"], error
        )
        return {**errors, "non_finite": 0, "digest": digest(bits), "distinct": 1}

    outputs = {"p": output("a", 1e-7), "q": output(second_bits, second_error)}
    keys = {"outputs": outputs, "input_bits": None, "gbytes_per_second": 2.5}
    whole = document([row("mine/a", bits=second_bits, problem="new/f32/1x1x1/odd", **keys)])
    whole["problems"][0]["shape"] = {"heads": 3}
    return whole


def test_a_loss_in_an_output_that_is_not_the_worst_fails_the_gate(cli, save):
    paths = save(unheard_of()), save(unheard_of(5e-8, "c"))
    said = cli("compare", *paths, "--fail-on=accuracy", status=1).prose
    assert "L2 error 1.0e-08 -> 5.0e-08 in q" in said and "q of p and q changed" in said
    assert "sampled" not in said


def test_an_unknown_operation_goes_through_every_command(cli, save):
    path = save(unheard_of())
    assert "2.50 GB/s" in cli("recommend", path).out and "| 2.50 |" in cli("table", path).out
    cli("report", path, "--formats=svg", "-o", "out")
    (record,) = drift.load(path)
    assert (record["terms"], record["shape_heads"], record["output_q_l2_rel_err"]) == (
        None,
        3,
        1e-8,
    )
