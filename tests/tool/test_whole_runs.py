"""Shards, fingerprints and the notebook, with the real program at both ends."""

import json
import re
from pathlib import Path

import pytest
from conftest import BUILD, ROOT
from test_merge import sound


def counts(document):
    return {
        (problem["name"], backend): (
            *(census[key] for key in ("found", "run", "filtered_out")),
            *(sum(item["count"] for item in census[key]) for key in ("unsupported", "left_out")),
        )
        for problem in document["problems"]
        for backend, census in problem["backends"].items()
    }


@pytest.mark.parametrize(
    ("gpu", "flags"),
    [
        ("v100", ["--shape=8x8x600", "--dtype=f32,bf16", "--search_seconds=0"]),
        ("a100", ["--shape=8x8x600", "--benchmark_filter=-tf32"]),
        (None, ["--shape=8x8x8,8x8x9", "--backend=eigen", "--threads=1"]),
    ],
)
def test_merged_shards_equal_the_whole_run(cli, real, save, gpu, flags):
    whole = real(*flags, gpu=gpu)
    shards = [real(*flags, f"--shard={index}/3", gpu=gpu) for index in (1, 2, 3)]
    merged = sound(cli("merge", *shards).json)
    assert merged["context"]["complete"]
    assert counts(merged) == counts(json.loads(whole.read_text()))
    assert all(problem["input_digest"] and problem["reference"] for problem in merged["problems"])
    cli("compare", whole, save(merged), "--fail-on=bits,missing")
    assert not sound(cli("merge", *shards[1:]).json)["context"]["complete"]


def test_the_notebook_notices_another_computation(monkeypatch, tmp_path, capsys):
    notebook = json.loads((ROOT / "docs/fingerprint.ipynb").read_text())
    cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    (tmp_path / "drift_bench/build").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")

    def session(isa):
        program = tmp_path / "drift_bench/build/drift_bench"
        flags = f"--backend=eigen --benchmark_filter=gemm/f32 --runs=2 {isa}"
        program.write_text(f'#!/bin/sh\nexec "{BUILD}/drift_bench" {flags} "$@"\n')
        program.chmod(0o755)
        exec("\n".join(cells), {})
        return capsys.readouterr().out

    first = session("")
    assert "No GPU" in first and "first fingerprint" in first
    assert re.search(
        r"Same linked libraries, same bits: (\d+) of \1 fingerprint codes? unchanged", session("")
    )
    changed = session("--isa=sse2")
    has_fma = "avx2" in Path("/proc/cpuinfo").read_text()
    assert ("the fingerprint changed for gemm/eigen" in changed) == has_fma
