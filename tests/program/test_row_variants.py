"""Softmax and the norms on `textbook`, Eigen and oneDNN, against NumPy statements of each."""

import ctypes

import numpy as np
import pytest

F32 = np.float32
TEXTBOOK = ["--backend=textbook", "--runs=2"]
SOFTMAXES = ["softmax", "log_softmax", "softmax_grad"]
NORMS = ["layer_norm", "rms_norm", "layer_norm_grad", "rms_norm_grad"]


def from_libm(name):
    function = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)((name, ctypes.CDLL("libm.so.6")))
    return np.vectorize(function, otypes=[F32])


exp, log = from_libm("expf"), from_libm("logf")


def only(op):
    return f"--op={op}", f"--benchmark_filter=^{op}/"


def inputs_of(row, folder):
    return {name: np.load(folder / file) for name, file in row["input_files"].items()}


def outputs_of(row, folder):
    parts = row.get("outputs", {"out": row})
    return {name: np.load(folder / part["output_file"]) for name, part in parts.items()}


def in_lanes(values, lanes, padding=0):
    """Steps by rows by lanes."""
    values = np.pad(values, ((0, 0), (0, -values.shape[1] % lanes)), constant_values=padding)
    return values.reshape(len(values), -1, lanes).swapaxes(0, 1)


def block_sum(terms, block):
    return np.cumsum(sum(in_lanes(terms, block)), axis=1)[:, -1:]


def three_pass(x):
    largest = x.max(axis=1, keepdims=True)
    return largest, block_sum(exp(x - largest), 32)


def online(x):
    maxima, sums = np.finfo(F32).min, F32(0)
    for step in in_lanes(x, 32, -np.inf):
        grown = np.maximum(maxima, step)
        maxima, sums = grown, sums * exp(maxima - grown) + exp(step - grown)
    largest = maxima.max(axis=1, keepdims=True)
    return largest, block_sum(sums * exp(maxima - largest), 32)


def two_pass(x, layer, block):
    width = F32(x.shape[1])
    mean = block_sum(x, block) / width if layer else F32(0)
    return mean, block_sum((x - mean) ** 2, block) / width


def welford(x):
    """For whole warps."""
    mean = squares = count = F32(0)
    for values in in_lanes(x, 32):
        count += F32(1)
        step = values - mean
        mean = mean + step / count
        squares = squares + step * (values - mean)
    while mean.shape[1] > 1:
        low, high = np.hsplit(mean, 2)
        step = high - low
        mean = low + step / 2
        low, high = np.hsplit(squares, 2)
        squares = low + (high + step * step * count / 2)
        count += count
    return mean, squares / count


def norm(statistics, block, x, w, bias=None, dy=None):
    mean, variance = statistics
    scale = 1 / np.sqrt(variance + F32(1e-5))
    unit = (x - mean) * scale
    if dy is None:
        return {"out": unit * w if bias is None else unit * w + bias}
    slope, width, step = dy * w, F32(x.shape[1]), -(-len(x) // 64)
    offset = 0 if bias is None else block_sum(slope, block) / width
    dx = (slope - offset - unit * (block_sum(slope * unit, block) / width)) * scale
    terms = {"dw": dy * unit} if bias is None else {"dw": dy * unit, "dbias": dy}
    starts = range(0, len(x), step)
    return {"dx": dx} | {k: sum(sum(t[i : i + step]) for i in starts) for k, t in terms.items()}


@pytest.mark.parametrize("op", SOFTMAXES)
def test_each_softmax_is_the_one_that_its_name_says(bench, tmp_path, op):
    flags = ["--shape=24x301", "--input=masked", "--threads=1,3", "--dump=."]
    run = bench(*TEXTBOOK, *only(op), *flags)
    rows, given = run.by_variant, inputs_of(run.rows[0], tmp_path)
    x, dy = given["x"], given.get("dy")
    assert np.isinf(x[:, :32]).any()  # A lane starts with a masked logit.
    for method in (three_pass, online):
        largest, total = method(x)
        expected = (x - largest) - log(total) if op == "log_softmax" else exp(x - largest) / total
        if op == "softmax_grad":
            expected = expected * (dy - block_sum(expected * dy, 32))
        for threads in (1, 3):
            got = outputs_of(rows[f"{method.__name__}/threads:{threads}"], tmp_path)
            np.testing.assert_array_equal(got["out"], expected)
    assert rows["online/threads:1"]["digest"] != rows["three_pass/threads:1"]["digest"]


@pytest.mark.parametrize("op", NORMS)
@pytest.mark.parametrize(("count", "block"), [(255, 1024), (256, 256)])
def test_each_norm_is_the_one_that_its_name_says(bench, tmp_path, op, count, block):
    flags = [f"--op={op}", f"--shape={count}x2080", "--input=normal", "--threads=1,3", "--dump=."]
    run = bench(*TEXTBOOK, *flags)
    given, layer = inputs_of(run.rows[0], tmp_path), op.startswith("layer")
    ways = {
        "two_pass/block:1024": (two_pass(given["x"], layer, 1024), 1024),
        "two_pass/block:by_rows": (two_pass(given["x"], layer, block), block),
        **({"welford": (welford(given["x"]), 1024)} if layer else {}),
    }
    digests = set()
    for name, way in ways.items():
        for threads in (1, 3):
            merge = "/reduce:ordered" if op.endswith("grad") else ""
            row = run.by_variant[f"{name}{merge}/threads:{threads}"]
            np.testing.assert_equal(outputs_of(row, tmp_path), norm(*way, **given))
            digests.add(row["digest"])
    assert len(digests) == len(ways) - (block == 1024)


@pytest.mark.parametrize(
    "dtype, seed", [("f32", 1), ("f16", 1), *(("bf16", seed) for seed in range(6))]
)
def test_a_rows_bits_change_once_there_are_256_rows(bench, dtype, seed):
    """vLLM's issue 48271."""
    flags = ["--op=rms_norm", "--shape=4x4096", "--threads=1", f"--dtype={dtype}", f"--seed={seed}"]
    rows = bench(*TEXTBOOK, *flags, "--vary=batch:1,2,255..257").by_variant
    assert {name: row["invariance"]["batch"] for name, row in rows.items()} == {
        "two_pass/block:1024/threads:1": [[1, 2, 255, 256, 257]],
        "two_pass/block:by_rows/threads:1": [[1, 2, 255], [256, 257]],
    }


def test_only_the_atomic_weight_gradient_is_a_race(bench):
    # A call outlasts a time slice, so blocks overtake each other even if they share one CPU.
    flags = ["--op=layer_norm_grad", "--shape=512x8192", "--threads=1,8", "--runs=20"]
    rows = bench("--backend=textbook", *flags, "--benchmark_filter=block:1024").by_variant
    race = rows.pop("two_pass/block:1024/reduce:atomic/threads:8")
    assert race["declared"]["repeatable"] is False
    assert race["outputs"]["dw"]["distinct"] > 1 == race["outputs"]["dx"]["distinct"]
    assert len(rows) == 3 and all(row["declared"]["repeatable"] for row in rows.values())
    assert {row["distinct"] for row in rows.values()} == {1}
    assert len({row["digest"] for row in rows.values()}) == 1


def in_f64(op, x, w=None, bias=None, dy=None):
    x = x.astype(np.float64)
    if op in NORMS:
        mean = x.mean(axis=1, keepdims=True) * op.startswith("layer")
        return norm((mean, ((x - mean) ** 2).mean(axis=1, keepdims=True)), 1, x, w, bias, dy)
    y = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    if dy is not None:
        return {"out": y * (dy - (y * dy).sum(axis=1, keepdims=True))}
    return {"out": np.log(y) if op == "log_softmax" else y}


def assert_computes(op, row, folder):
    expected = in_f64(op, **inputs_of(row, folder))
    for name, got in outputs_of(row, folder).items():
        assert np.linalg.norm(got - expected[name]) < 2e-6 * np.linalg.norm(expected[name])


@pytest.mark.parametrize("op", SOFTMAXES + NORMS)
def test_eigen_on_each_instruction_set(bench, tmp_path, op):
    flags = ["--backend=eigen", *only(op), "--shape=70x1003", "--dtype=f32,f16", "--dump=."]
    digests = {}
    for cap in ("sse2", "avx2", "avx512"):
        rows = bench(
            *flags, f"--isa={cap}", "--input=normal", "--threads=1,3", "--runs=2"
        ).by_variant
        isa = next(iter(rows.values()))["settings"]["isa"]
        for name in (isa, f"{isa}/via_f32"):
            assert rows[f"{name}/threads:1"]["digest"] == rows[f"{name}/threads:3"]["digest"]
        assert_computes(op, rows[f"{isa}/threads:1"], tmp_path)
        digests[isa] = rows[f"{isa}/threads:1"]["digest"]
    assert len(set(digests.values())) == len(digests)


@pytest.mark.parametrize("op", SOFTMAXES + NORMS)
def test_onednn_runs_it_or_says_why_not(bench, tmp_path, op):
    flags = [*only(op), "--shape=70x1003", "--dtype=f32,bf16", "--input=normal", "--dump=."]
    run = bench("--backend=onednn,reference", *flags, "--threads=1,2", "--runs=2")
    version = run.document["context"]["libraries"]["onednn"]
    rows = [r for r in run.rows if r["backend"] == "onednn" and "/f32/" in r["name"]]
    lacks = {"rms_norm_grad": "no gradient of RMS norm"}
    if tuple(map(int, version.split("."))) < (3, 9):
        lacks["rms_norm"] = "from version 3.9"
    if op in lacks:
        for problem in run.document["problems"]:
            assert lacks[op] in problem["backends"]["onednn"]["unsupported"][0]["reason"]
        assert not rows
        return
    assert rows
    for row in rows:
        assert ("forward" in row["settings"]) == op.endswith("grad")
        assert "ref" not in row["variant"]
        assert_computes(op, row, tmp_path)


def test_eigens_row_sums(bench, tmp_path):
    flags = ["--op=sum", "--shape=5x1003", "--dtype=f32,f64,f16", "--input=integers", "--dump=."]
    run = bench("--backend=eigen", *flags, "--runs=2")
    assert [row["name"].split("/")[1] for row in run.rows] == ["f32", "f64"]
    for row in run.rows:
        expected = inputs_of(row, tmp_path)["a"].sum(axis=1)
        np.testing.assert_array_equal(outputs_of(row, tmp_path)["out"], expected)
