"""cuDNN's softmax and norms on the stand-in, and the norms' graphs on the real library."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from test_cudnn import CUDNN, PLUGINS, listed, reasons

pytestmark = pytest.mark.skipif(not PLUGINS, reason="built without cuDNN")

SOFTMAXES = "softmax,log_softmax,softmax_grad"
NORMS = "layer_norm,rms_norm,layer_norm_grad,rms_norm_grad"
SHAPE = "--shape=12x40"
FORWARD = "/forward/engine:4/tile:1"
# What cuDNN looks up in the driver before it compiles a kernel.
DRIVER_CALLS = """
cuCtxGetCurrent cuCtxGetDevice cuCtxGetLimit cuCtxPopCurrent cuCtxPushCurrent cuDeviceGet
cuDeviceGetAttribute cuDeviceGetCount cuDevicePrimaryCtxRelease cuDevicePrimaryCtxReset
cuDevicePrimaryCtxRetain cuDriverGetVersion cuFuncGetAttribute cuFuncSetAttribute cuGetErrorName
cuGetErrorString cuInit cuKernelGetAttribute cuKernelSetAttribute cuLaunchCooperativeKernel
cuLaunchKernel cuLaunchKernelEx cuLibraryGetKernel cuLibraryLoadData cuLibraryLoadFromFile
cuLibraryUnload cuLinkAddData cuLinkAddData_v2 cuLinkAddFile_v2 cuLinkComplete cuLinkCreate
cuLinkCreate_v2 cuLinkDestroy cuMemcpyDtoH_v2 cuModuleGetFunction cuModuleGetGlobal_v2
cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary cuModuleUnload
cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxPotentialClusterSize cuStreamGetCtx
cuStreamSynchronize cuTensorMapEncodeTiled
""".split()


def expected(op, x, w=None, bias=0, dy=None):
    """The first output, by NumPy."""
    if "softmax" in op:
        logarithm = x - np.logaddexp.reduce(x, axis=1, keepdims=True)
        y = np.exp(logarithm)
        if op == "softmax_grad":
            return y * (dy - (y * dy).sum(1, keepdims=True))
        return logarithm if op == "log_softmax" else y

    def mean(values):
        return values.mean(1, keepdims=True)

    def centred(values):
        return values - mean(values) if "layer" in op else values

    deviation = np.sqrt(mean(centred(x) ** 2) + 0.25)
    unit = centred(x) / deviation
    if dy is None:
        return unit * w + bias
    return (centred(dy * w) - unit * mean(dy * w * unit)) / deviation


@pytest.mark.parametrize("gpu,types", [("v100", "f32,f16"), ("b200", "f32,f16,bf16")])
def test_every_operation_and_type_is_within_its_limit(bench, gpu, types):
    flags = (f"--op={SOFTMAXES},{NORMS}", "--shape=12x40,3x37", f"--dtype={types}")
    run = bench(*CUDNN, *flags, "--search=wide", gpu=gpu)
    assert "stand-in:" not in run.err
    assert {row["status"] for row in run.rows} == {"ok"}
    defaults = [row["problem"] for row in run.rows if row["is_default"]]
    assert len(defaults) == len(set(defaults)) == 7 * 2 * len(types.split(","))


@pytest.mark.parametrize("ops,kind", [(SOFTMAXES, "logits,masked"), (NORMS, "shifted")])
def test_hard_inputs_are_within_the_limit(bench, ops, kind):
    run = bench(*CUDNN, f"--op={ops}", SHAPE, "--dtype=f32,bf16", f"--input={kind}", gpu="a100")
    assert {row["status"] for row in run.rows} == {"ok"}


@pytest.mark.parametrize("ops,flags", [(SOFTMAXES, ()), (NORMS, ("--epsilon=0.25",))])
def test_the_outputs_agree_with_numpy(bench, tmp_path, ops, flags):
    run = bench(*CUDNN, f"--op={ops}", SHAPE, *flags, "--input=normal", "--dump=d", gpu="a100")
    assert {row["problem"].split("/")[0] for row in run.rows} == set(ops.split(","))
    for row in run.rows:
        inputs = {key: np.load(tmp_path / "d" / f) for key, f in row["input_files"].items()}
        truth = expected(row["problem"].split("/")[0], **inputs)
        assert np.allclose(np.load(tmp_path / "d" / row["output_file"]), truth, atol=1e-5)


def test_the_search_lists_each_engine_and_then_each_offer(bench):
    quick = ["engine:4/tile:1", "engine:1"]
    assert listed(bench, "a100", "--op=rms_norm", SHAPE) == quick
    wide = listed(bench, "a100", "--op=rms_norm", SHAPE, "--search=wide")
    assert sorted(wide) == sorted([*quick, "engine:4/tile:2", "engine:4"])
    assert listed(bench, "a100", "--op=rms_norm", "--shape=12x37") == ["engine:1"]
    run = bench(*CUDNN, "--op=rms_norm_grad", SHAPE, gpu="a100")
    assert set(run.by_variant) == {name + FORWARD for name in [*quick, "engine:5"]}
    assert "--search=wide" in reasons(run, "left_out")


def test_a_note_declares_the_race_and_steers_the_deterministic_pick(bench):
    run = bench("--backend=cudnn", "--op=layer_norm_grad", "--shape=70x40", gpu="v100")
    racy, steady = (run.by_variant[f"engine:{n}/forward/engine:1"] for n in (5, 1))
    assert racy["settings"]["numerical_notes"] == "nondeterministic" and racy["is_default"]
    assert (racy["declared"]["repeatable"], steady["declared"]["repeatable"]) == (False, True)
    assert racy["outputs"]["dw"]["distinct"] > 1 and steady["distinct"] == 1
    assert {pick["request"] for pick in steady["picked_for"]} == {"deterministic"}


def test_fast_runs_only_by_name_and_the_probes_find_its_overflow(bench):
    family = f"--op={SOFTMAXES}"
    run = bench(*CUDNN, family, SHAPE, gpu="a100")
    assert {name.split("/")[1] for name in run.by_variant} == {"ACCURATE", "LOG"}
    (flag,) = set(re.findall(r"--benchmark_filter=\S+", reasons(run, "left_out")))
    rows = bench(*CUDNN, family, SHAPE, flag, gpu="a100", status=1).rows
    assert [row["status"] for row in rows] == ["wrong"] * 4
    assert all(row["l2_rel_err"] < 1e-6 for row in rows)  # The inputs themselves are small.


@pytest.mark.parametrize(
    "gpu,flags,cause",
    [
        ("gtx1080ti", "--op=layer_norm", "heuristics offer no engine"),
        ("v100", "--op=rms_norm_grad --dtype=bf16", "heuristics offer no engine"),
        ("v100", "--op=softmax --dtype=bf16", "bf16 needs compute capability 8.0"),
        ("a100", "--op=softmax --dtype=f16 --out_dtype=f32", "must have one type"),
        ("a100", "--op=rms_norm_grad --dtype=f16 --out_dtype=f32", "heuristics offer no engine"),
    ],
)
def test_what_cannot_run_is_explained(bench, gpu, flags, cause):
    assert cause in bench(*CUDNN, SHAPE, *flags.split(), gpu=gpu, status=3).err


def test_an_old_cudnn_keeps_its_softmax(bench, preloading):
    old = preloading('extern "C" unsigned long cudnnGetVersion() { return 8902; }')
    run = bench(*CUDNN, f"--op=rms_norm,{SOFTMAXES}", SHAPE, gpu="a100", wrapper=old)
    assert "need cuDNN 8.9.6 or later, and this is 8.9.2" in reasons(run, "unsupported")
    assert {row["problem"].split("/")[0] for row in run.rows} == set(SOFTMAXES.split(","))


def test_a_failure_inside_the_frontend_is_no_refusal(bench):
    env = {"DRIFT_STAND_IN_FAIL": "cudnnBackendFinalize:4"}
    run = bench(*CUDNN, "--op=rms_norm", SHAPE, gpu="a100", env=env, status=1)
    assert "cudnn-frontend" in reasons(run, "left_out") and not reasons(run, "unsupported")


@pytest.mark.parametrize("fault", ["drop_k_tail", "unwritten", "overrun"])
def test_a_planted_fault_is_caught_in_its_own_rows(bench, fault):
    for ops, when, hit in ((NORMS, "engine=1", "engine:1"), (SOFTMAXES, "algo=1", "legacy/ACC")):
        env = {"DRIFT_STAND_IN_FAULT": f"{fault}:{when}"}
        run = bench(*CUDNN, f"--op={ops}", SHAPE, gpu="a100", env=env, status=1)
        for row in run.rows:
            assert (row["status"] != "ok") == row["variant"].startswith(hit), row["name"]


def test_vary_tells_a_pinned_engine_from_the_heuristics_choice(bench):
    axes = "--vary=batch:6..9,offset:0,4,16,workspace:0,1MiB,streams:2"
    run = bench(*CUDNN, "--op=rms_norm", "--shape=8x520", axes, gpu="a100")
    pinned, choice = run.by_variant["engine:4/tile:1"], run.by_variant["choice:default"]
    assert pinned["invariance"]["batch"] == [[6, 7, 8, 9]]
    assert "chose engine:4/tile:2 at 6-7; engine:4/tile:1 at 8-9" in run.prose
    assert len(choice["invariance_sweep"]["workspace"]["chosen"]) == 2
    assert pinned["invariance"]["offset"] == [[0, 16]]
    assert "alignment of 16" in pinned["invariance_sweep"]["offset"]["not_run"][0]["reason"]
    assert pinned["invariance_sweep"]["streams"]["holds"]


def test_vary_takes_the_gradients(bench):
    flags = ("--op=softmax_grad,layer_norm_grad", SHAPE, "--vary=offset:0,16,streams:2")
    for row in bench(*CUDNN, *flags, gpu="a100").rows:
        if row["declared"]["repeatable"]:
            assert row["invariance"]["offset"] == [[0, 16]], row["name"]
            assert row["invariance_sweep"]["streams"]["holds"], row["name"]


def test_rerun_repeats_a_row_and_builds_what_no_heuristic_offers(bench):
    flags = (
        "--op=softmax_grad,layer_norm_grad",
        SHAPE,
        "--benchmark_filter=channel|/engine:4/.*/f",
    )
    rows = bench(*CUDNN, *flags, gpu="a100").rows
    assert len(rows) == 2
    for row in rows:
        (again,) = bench(f"--rerun={row['run_name']}", gpu="a100").rows
        assert again["digest"] == row["digest"]
    other = row["run_name"].replace(FORWARD, "/forward/engine:4/tile:0")
    (again,) = bench(f"--rerun={other}", gpu="a100").rows
    assert again["digest"] != row["digest"] and not again["is_default"]


@pytest.mark.parametrize(
    "name,cause",
    [
        ("engine:1", "goes on with /forward/"),
        ("engine:1/forward/engine:5", "no such engine"),
        ("engine:4/tile:9" + FORWARD, "rejects this configuration"),
    ],
)
def test_a_name_that_cannot_run_is_explained(bench, name, cause):
    flag = f"--rerun=rms_norm_grad/f32/12x40/uniform/cudnn/{name}"
    assert cause in bench(flag, gpu="a100", status=3).err


def test_the_plug_in_needs_no_other_library_of_nvidias():
    for plugin in PLUGINS:
        dynamic = subprocess.check_output(["readelf", "--dynamic", plugin], text=True)
        assert re.findall(r"NEEDED.*\[(lib(?:cu|nv)\w*)", dynamic) == ["libcudnn"]


def real_cudnn(bench, tmp_path):
    """The variables under which the real library plans for the stand-in's GPU."""
    run = bench(*CUDNN, "--op=softmax", SHAPE, gpu="a100")
    if tuple(map(int, run.document["context"]["libraries"]["cudnn"].split("."))) < (9, 19):
        pytest.skip("it compiles nothing for a described device")
    # A driver that cannot start, and yet takes kernels.
    bodies = dict.fromkeys(DRIVER_CALLS, "return 0;")
    bodies |= dict.fromkeys(["cuInit", "cuDriverGetVersion"], "return 34;")
    bodies |= dict.fromkeys(["cuLibraryLoadData", "cuLibraryGetKernel"], "*out = out; return 0;")
    source = "".join(f"int {name}(void** out) {{ {body} }}" for name, body in bodies.items())
    compiler = [shutil.which("g++") or "c++", "-shared", "-fPIC", "-xc", "-"]
    subprocess.run(
        [*compiler, "-o", tmp_path / "libcuda.so.1"], input=source, text=True, check=True
    )
    path = ":".join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    return {"DRIFT_STAND_IN_CUDNN": "real", "LD_LIBRARY_PATH": path}


def test_the_real_library_compiles_kernels_for_the_graphs(bench, tmp_path):
    env = real_cudnn(bench, tmp_path)
    for dtype, ops in (("bf16", "layer_norm,rms_norm_grad"), ("f32", "rms_norm,layer_norm_grad")):
        names = listed(bench, "h100", f"--op={ops}", "--shape=5x37", f"--dtype={dtype}", env=env)
        assert names == ["engine:1", "engine:1/forward/engine:1"]
