"""The user's framework in drift recommend, compare and sweep."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from made_up import RACE, row
from sweeping import TINY, sweep
from test_invariance import swept

SMALL, LARGE = "gemm/f32/8x8x8/uniform", "gemm/f32/64x64x64/uniform"
STRICT = {"env": "MKL_CBWR=AUTO,STRICT"}


def torch_row(variant, us=100.0, settings=(), **keys):
    settings = {"threads": 2, **dict(settings)}
    keys = {"framework": True, "is_default": variant == "default", **keys}
    return row(f"torch/{variant}/threads:2", us, settings=settings, **keys)


def test_one_setting_serves_every_problem_and_comes_before_faster_libraries(cli, save):
    path = save(
        row("onednn/fast", 1, problem=SMALL),
        torch_row("default", 10, problem=SMALL),
        torch_row("strict", 20, STRICT, problem=SMALL),
        torch_row("default", 30, problem=LARGE, **RACE),
        torch_row("strict", 40, STRICT, problem=LARGE),
    )
    said = cli("recommend", path, "--require=repeatable").prose
    ours, theirs = said.split("For a program that calls a library itself:")
    assert "2 problems, in PyTorch, on Made-up CPU Use torch/strict/threads:2" in ours
    assert "Price: 1.50x" in ours and "export MKL_CBWR=AUTO,STRICT" in ours
    assert "Use torch/default" not in ours and "Use onednn/fast" in theirs
    first = cli("recommend", path, "--require=repeatable", "--format=json").json[0]
    assert (first["framework"], first["best"]["name"]) == ("torch", "torch/default/threads:2")
    assert first["common_setting"]["shell"] == ["export MKL_CBWR=AUTO,STRICT"]


def test_settings_that_each_serve_some_problems_are_no_answer(cli, save):
    path = save(
        torch_row("default", problem=SMALL),
        torch_row("strict", settings=STRICT, problem=SMALL, **RACE),
        torch_row("default", problem=LARGE, **RACE),
        torch_row("strict", settings=STRICT, problem=LARGE),
    )
    said = cli("recommend", path, "--require=repeatable", status=1).prose
    assert "No single setting qualifies" in said and "drift portable -- COMMAND" in said
    assert "which misses 1" in said and "export" not in said


def test_the_nearest_setting_says_for_which_batches_it_holds_on_every_problem(cli, save):
    groups = {
        ("default", SMALL): [[1], [2], [3], [4, 5]],
        ("default", LARGE): [[1], [2, 3, 4, 5]],
        ("strict", SMALL): [[1], [2, 3, 4, 5]],
        ("strict", LARGE): [[1], [2], [3, 4, 5]],
    }
    settings = {"default": {}, "strict": STRICT}
    rows = [
        swept(f"torch/{name}", each, problem=problem, framework=True, settings=settings[name])
        for (name, problem), each in groups.items()
    ]
    said = cli("recommend", save(*rows), "--require=batch", status=1).prose
    assert "The nearest is torch/strict, which misses 2" in said and "on each at batch 3-5" in said
    assert "export MKL_CBWR=AUTO,STRICT" in said and "drift portable -- COMMAND" in said


def test_a_setting_that_permits_fewer_bits_needs_consent_though_it_kept_them_here(cli, save):
    medium = torch_row("medium", 1)
    medium["declared"]["input"] = "bf16"
    path = save(torch_row("default"), medium)
    assert "Use torch/default" in cli("recommend", path).out
    assert "Use torch/medium" in cli("recommend", path, "--allow-lower-precision").out


@pytest.mark.parametrize("settings", [{"code": "torch.load('x')"}, {"env": "LD_PRELOAD=x.so"}])
def test_a_files_own_text_is_never_given_as_code(cli, save, settings):
    path = save(torch_row("default", settings=settings))
    setting = cli("recommend", path, "--format=json").json[0]["setting"]
    assert not setting["pytorch"] + setting["shell"] and "no code to paste" in setting["notes"][0]


def test_measured_rows_replace_the_guessed_switches(cli, save):
    facts = {"trans_a": False, "trans_b": False, "batch": 1, "alpha": 1, "beta": 0, "bias": False}
    cublas = row("cublas/default", settings={"compute_type": 68, "math_mode": 0, "algorithm": -1})
    for others in ([], [torch_row("default", device="gpu")]):
        document = json.loads(save(cublas, *others).read_text())
        document["problems"][0]["shape"] |= facts | {"lda": 4096, "ldb": 64, "ldc": 64}
        said = cli("recommend", save(document)).prose
        assert "cublasGemm" in said
        assert ("allow_tf32" in said) == ("No framework was measured" in said) == (not others)


def test_the_pasted_setting_gives_the_rows_bits_in_a_plain_script(cli, real):
    flags = ["--shape=9x96x768", "--input=normal", "--backend=torch", "--threads=1", "--dump=out"]
    path = real(*flags, f"--python={sys.executable}", "--benchmark_filter=auto_strict")
    setting = cli("recommend", path, "--format=json").json[0]["setting"]
    (entry,) = json.loads(path.read_text())["benchmarks"]
    a, b = (f"torch.from_numpy(numpy.load('{entry['input_files'][x]}')).clone()" for x in "ab")
    script = ["import numpy, torch", *setting["pytorch"], f"numpy.save('c.npy', {a} @ {b})"]
    assert "export MKL_CBWR=AUTO,STRICT" in setting["shell"]
    shell = "; ".join([*setting["shell"], '"$0" -c "$1"'])
    folder = path.parent / "out"
    subprocess.run(["sh", "-c", shell, sys.executable, "\n".join(script)], cwd=folder, check=True)
    assert np.load(folder / "c.npy").tobytes() == np.load(folder / entry["output_file"]).tobytes()


@pytest.mark.parametrize(
    ("a", "b", "lead"),
    [
        (None, None, "Same linked libraries, same bits"),
        ({}, {}, "Same set-up, same bits"),
        ({}, None, "Different frameworks"),
        ({"torch_mkl": "2024.2"}, {"torch_mkl": "2025.0"}, "Different versions"),
        ({"torch_mkl": "2024.2"}, {"torch_openblas": "0.3.30"}, "Different versions"),
    ],
)
def test_the_set_up_is_the_same_only_if_the_framework_is(cli, save, a, b, lead):
    def side(loaded):
        if loaded is None:
            return save(row("eigen/a"))
        return save(row("eigen/a"), torch_row("default"), libraries={"torch": "2.10.0", **loaded})

    result = cli("compare", side(a), side(b))
    assert result.verdict.startswith(lead)
    assert ("No framework was compared" in result.prose) == (b is None)


def test_a_sweep_runs_each_stacks_own_framework(cli, monkeypatch):
    """pip's NumPy is this one under another version, so that nothing is downloaded."""
    target = Path("wheel").absolute()
    (target / "numpy-1.99.dist-info").mkdir(parents=True)
    (target / "numpy-1.99.dist-info/METADATA").write_text("Name: numpy\nVersion: 1.99\n")
    (target / "sitecustomize.py").write_text("import numpy; numpy.__version__ = '1.99'")
    monkeypatch.setattr("drift.sweep.install.Cache.pip", lambda *_: target)
    monkeypatch.setattr("drift.sweep.install.Cache.pip_python", lambda *_: Path(sys.executable))
    stacks = {
        "own": {"python": sys.executable},
        "pip": {"pip": "numpy==1.99"},
        "deaf": {"pip": "numpy==1.99", "wrapper": "env -u PYTHONPATH"},
    }
    flags = [*TINY, "--backend=numpy"]
    own, pip, deaf = sweep(cli, stacks, "--format=json", flags=flags, status=1).json["stacks"]
    assert np.__version__ in str(own["confirmed"])
    assert "1.99" in str(pip["confirmed"]) and pip["bits"] == own["bits"]
    assert f"numpy 1.99 was asked for, but {np.__version__} was loaded" in deaf["failure"]
