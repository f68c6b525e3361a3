"""Saved traces: what they hold, what they can tell, and what happens when they are damaged."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from drift.tracing import trace_file
from drift.tracing.job import Job
from drift.tracing.passes import begin_trace
from drift.tracing.tracer import Tracer
from torch import nn

STORED = Path(__file__).with_name("version-1.trace")
IDS = torch.arange(1, 61).view(3, 20)


class Exact(nn.Module):
    """Small integers throughout, so that every machine gives the same bits."""

    def __init__(self):
        super().__init__()
        self.embed, self.mix, self.act = nn.Embedding(64, 8), nn.Linear(8, 8), nn.ReLU()
        for index, weight in enumerate(self.parameters()):
            weight.data = (torch.arange(weight.numel()) * (index + 3) % 7 - 3.0).view_as(weight)

    def forward(self, input_ids, attention_mask=None):
        return self.act(self.mix(self.embed(input_ids))) * 2


def save(path, run):
    begin_trace(path)
    folder = Path(f"{path}.folder")
    folder.mkdir()
    tracer = Tracer(Job(str(folder), "operations", str(path)))
    with torch.no_grad(), tracer.hooks.installed():
        run()
    tracer.finish()
    with open(path, "ab") as file:
        trace_file.append(file.fileno(), {"kind": "end", "status": 0})
    return path


def padded(left, right):
    ids = nn.functional.pad(IDS[:1, :9], (left, right))
    return ids, ids > 0


@pytest.fixture
def compare(cli, tmp_path):
    def run(a, b, status):
        paths = [x if isinstance(x, Path) else save(tmp_path / n, x) for n, x in zip("ab", (a, b))]
        result = cli("why", *paths, "--json=why.json", "--html=why.html", status=status)
        return json.loads((tmp_path / "why.json").read_text()), result.prose

    return run


def spoiled(run, row):
    """With a product that is off in one row."""

    def addmm(bias, a, b):
        y = torch.addmm(bias, a, b, out=a.new_empty(0))
        y[row] += 0.5
        return y

    def changed():
        with torch.library._scoped_library("aten", "IMPL") as library:
            library.impl("addmm", addmm, "CPU")
            run()

    return changed


pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding a previously registered kernel")
model = Exact()


def test_a_stored_trace_of_version_1_matches_a_new_one(compare):
    answer, _ = compare(STORED, lambda: model(IDS), status=0)
    assert answer["same"] is True and answer["operations"]["compared"] == 4


@pytest.mark.parametrize(
    "a, b, row",
    [
        ((IDS,), (IDS,), 41),
        ((IDS[:1],), (IDS,), 10),
        (padded(0, 0), padded(0, 5), 8),
        (padded(0, 3), padded(3, 0), 3),
    ],
    ids=["equal shapes", "batch", "right padding", "left against right"],
)
def test_digests_of_the_shared_part(compare, tmp_path, a, b, row):
    answer, _ = compare(lambda: model(*a), lambda: model(*b), status=0)
    assert answer["operations"]["compared"] == 4
    faulty = save(tmp_path / "faulty", spoiled(lambda: model(*b), row))
    answer, prose = compare(tmp_path / "a", faulty, status=1)
    assert [(c["op"], c["module"], c["verdict"]) for c in answer["causes"]] == [
        ("aten.addmm", "mix", "unclear")
    ]
    assert answer["operations"]["inherited"] == 2
    assert f"--shape={a[0].numel()}x8x8_nt_bias" in answer["causes"][0]["reproduce"]
    assert "cannot be told from an inherited one" in prose


def test_a_difference_that_no_digest_covers_is_not_called_the_same(compare):
    answer, prose = compare(lambda: model(IDS[:2]), spoiled(lambda: model(IDS), 25), status=3)
    assert answer["same"] is None and "only the first sample" in prose


def test_a_changed_weight(compare):
    other = Exact()
    other.mix.bias.data[1] += 1
    answer, _ = compare(STORED, lambda: other(IDS), status=1)
    assert (answer["first"]["kind"], answer["first"]["input"]) == ("weight", "mix.bias")


def test_a_trace_is_small_and_holds_no_values(tmp_path):
    layer = nn.TransformerEncoderLayer(64, 4, batch_first=True)
    path = save(tmp_path / "a", lambda: layer(torch.ones(4, 50, 64)))
    contents = trace_file.survey(path)
    assert path.stat().st_size < 1000 * contents.operations and not contents.has_values
    assert all(json.loads(line) for line in path.read_text().splitlines())
    assert os.path.dirname(__file__) not in path.read_text()


def test_a_trace_that_is_cut_anywhere_is_usable_and_never_the_same(cli, tmp_path):
    whole = STORED.read_bytes()
    for length in range(whole.index(b"\n") + 1, len(whole), 97):
        (tmp_path / "cut").write_bytes(whole[:length])
        result = cli("why", STORED, "cut", status=3)
        assert "ends before its program did" in result.prose or "no PyTorch operation" in result.err


@pytest.mark.parametrize(
    "old, new, message",
    [
        (b'"drift_trace":1', b'"drift_trace":2', "version 2 of the trace format"),
        (b'"shape":[3,20]', b'"shape":"wide"', "bad or missing 'shape'"),
        (b'"batch":3', b'"batch":0', "bad or missing 'batch'"),
        (b'"dtype":"f32"', b'"_read":"x","dtype":"f32"', "bad or missing '_read'"),
        (b'{"kind":"op"', b"\x80\x04cos\nsystem", "is damaged after record 2"),
        (b'{"drift_trace"', b"\x80\x04", "neither a trace"),
    ],
)
def test_a_damaged_trace_is_refused(cli, tmp_path, old, new, message):
    (tmp_path / "bad").write_bytes(STORED.read_bytes().replace(old, new, 1))
    assert message in cli("why", STORED, "bad", status=2).err


def test_bad_usage_loses_nothing(cli, tmp_path):
    shutil.copy(STORED, "a.trace")
    Path("run.py").write_text("mine")
    for words, message in [
        (["why", "a.trace"], "needs a second side"),
        (["why", "a.trace", "b.trace"], "there is no file b.trace"),
        (["why", "a.trace", "a.trace", "--fix"], "both must be commands"),
        (["why", "a.trace", "a.trace", "--json=a.trace"], "is an input"),
        (["why", "a.trace", "a.trace", "--html=run.py"], "is not replaced"),
        (["why", "a.trace", "a.trace", "--json=no/where.json"], "cannot write"),
        (["trace", "-o", "run.py", "--", "true"], "is not replaced"),
        (["trace", "-o", "a.trace"], "give a command"),
        (["trace", "-o", "a.trace", "--", "./missing"], "cannot run ./missing"),
    ]:
        assert message in cli(*words, status=2).err
    assert "no PyTorch operation" in cli("trace", "-o", "a.trace", "--", "true", status=3).err
    assert "no PyTorch operation" in (error := cli("why", "echo oh >&2; exit 4", status=3).err)
    assert "status 4: oh" in error
    assert Path("a.trace").read_bytes() == STORED.read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.trace", "run.py"]
