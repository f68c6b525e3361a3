"""drift why and drift trace on unedited programs, in processes of their own."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD
from drift.tracing import trace_file

PYTHON = shlex.quote(sys.executable)
PROGRAM = f"--program={BUILD / 'drift_bench'}"


@pytest.fixture(autouse=True)
def finds_the_build(monkeypatch):
    monkeypatch.setenv("PATH", f"{BUILD}{os.pathsep}{os.environ['PATH']}")


LAYER = """import torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(256, 32), torch.nn.ReLU())
print(model(torch.rand(8, 256)).tolist())
"""


def test_a_fix_is_one_that_a_plain_run_confirms(cli):
    Path("layer.py").write_text(LAYER)
    sides = [f"{PYTHON} layer.py", f"MKL_CBWR=COMPATIBLE {PYTHON} layer.py"]  # With no FMA.
    result = cli("why", *sides, "--fix", "--json=why.json", PROGRAM, status=1)
    answer = json.loads(Path("why.json").read_text())
    assert len(result.out.splitlines()) < 25
    assert "First difference: aten.addmm in 0, at layer.py:4" in result.out
    (cause,) = answer["causes"]
    assert (cause["verdict"], cause["judged_by"]) == ("rounding", "drift_bench")
    assert ["FMA" in order["summary"] for order in cause["orders"].values()] == [True, False]
    alone = f"{cause['reproduce']} --quick --runs=1".replace("=torch", "=portable")
    assert subprocess.run(alone, shell=True, capture_output=True).returncode == 0

    assert [(fix["setting"], fix["verified"]) for fix in answer["fixes"]] == [
        ("MKL_CBWR=COMPATIBLE", True),
        ("drift portable -- COMMAND", True),
    ]
    assert all(fix["slowdown"] > 0 and fix["setting"] in result.out for fix in answer["fixes"])
    env = {**os.environ, **answer["fixes"][0]["env"]}
    assert len({subprocess.check_output(side, shell=True, env=env) for side in sides}) == 1


RANKS = """
import os, sys, torch, torch.distributed as dist
def work(rank, store):
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 4)
    model.weight.data[0, 0] += rank * float(sys.argv[1])
    model(torch.ones(2, 4)).square().sum().backward()
    dist.all_reduce(model.weight.grad, async_op=True).wait()
    print(model.weight.grad.sum().item())
    dist.destroy_process_group()
if "RANK" in os.environ:
    work(int(os.environ["RANK"]), "env://")
else:
    store = f"file://{os.getcwd()}/store{os.getpid()}"
    torch.multiprocessing.start_processes(work, (store,), 2, start_method="fork")
"""


def test_ranks_and_their_collectives(cli, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    Path("ranks.py").write_text(RANKS)
    cli("why", f"{PYTHON} ranks.py 0", f"{PYTHON} ranks.py 1", "--json=why.json", status=1)
    answer = json.loads(Path("why.json").read_text())
    assert [(c["process"], c["kind"], c["names"]) for c in answer["causes"]] == [
        ("process 2", "argument", [""])
    ]
    assert answer["outputs"]["differing"] == 5 and not answer["doubts"]

    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    cli("trace", "-o", "t", "--", sys.executable, *launcher, "ranks.py", "0")
    sums = {}
    with open("t", "rb") as file:
        for record in trace_file.read(file):
            if record.get("op") == "c10d.allreduce_":
                sums[record["process"]] = record["inputs"][0], record["outputs"][0]
    assert sorted(sums) == ["rank 0", "rank 1"]
    assert all(before["digest"] != after["digest"] for before, after in sums.values())
    assert sums["rank 0"][1] == sums["rank 1"][1]
    cli("why", "t", "t", status=0)


CRASH = """
import os, sys, torch
assert os.environ["CUSTOMISED"] == "yes" and "injection" not in str(sys.path)
x = torch.arange(6.0).sqrt()
print((x * 2).exp().add(1) if "SPOIL" not in os.environ else (x * 3).exp().add(1))
if "SPOIL" not in os.environ:
    os.kill(os.getpid(), 9)
"""


def test_a_killed_child_leaves_a_trace_that_a_live_side_can_continue_from(cli, monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import os\nos.environ['CUSTOMISED'] = 'yes'")
    monkeypatch.setenv("PYTHONPATH", "site")
    Path("crash.py").write_text(CRASH)
    error = cli(
        "trace", "-o", "t", "--values", "--", "sh", "-c", f"{PYTHON} crash.py", status=1
    ).err
    assert "wrote t: 5 operations" in error
    assert os.fsencode(sys.executable) not in Path("t").read_bytes()  # Commands hold secrets.
    assert "A ended with status" in cli("why", "t", "t", status=3).prose
    result = cli("why", "t", f"SPOIL=1 {PYTHON} crash.py", status=1)
    assert "the arguments of aten.mul, at crash.py:5: other=2 against other=3" in result.prose
    assert "0 of 5 operations differ. What is not listed is equal" in result.prose
