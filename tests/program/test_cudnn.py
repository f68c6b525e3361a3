"""The cuDNN back end on the stand-in, and its graph search on the real library."""

import re

import numpy as np
import pytest
from conftest import BUILD
from test_conv import LAYER, LINE, VOLUME, errors

PLUGINS = sorted(BUILD.glob("libdrift_cuda*_cudnn*.so"))
pytestmark = pytest.mark.skipif(not PLUGINS, reason="built without cuDNN")

CUDNN = ("--backend=cudnn", "--runs=2")
SMALL = "n2_c8_h8_w6_k4_r3_s3_pad1"
FORWARD = ("--op=conv_fwd", f"--shape={SMALL}")
WGRAD = ("--op=conv_wgrad", f"--shape={SMALL}")
LIMITS = [0, 16 << 10, 128 << 10, 1 << 20, 4 << 20, 32 << 20, 128 << 20]


def census(run):
    return run.document["problems"][0]["backends"]["cudnn"]


def reasons(run, kind):
    return " ".join(entry["reason"] for entry in census(run)[kind])


def listed(bench, gpu, *flags, env=None):
    names = bench(*CUDNN, "--benchmark_list_tests", *flags, gpu=gpu, env=env).out.split()
    return [name.split("/cudnn/")[1] for name in names]


def picks(run):
    """The chosen row, by request and workspace limit."""
    chosen = {}
    for row in run.rows:
        for pick in row["picked_for"]:
            sweep = chosen.setdefault(pick["request"], {})
            assert pick["workspace_limit"] not in sweep
            sweep[pick["workspace_limit"]] = row
    return chosen


@pytest.mark.parametrize("dtype,bits", [("f64", 53), ("f32", 24), ("f16", 11), ("bf16", 8)])
def test_every_pass_and_layout_agrees_with_numpy(bench, tmp_path, dtype, bits):
    shapes = f"--shape={LAYER},{LAYER}_nhwc,{SMALL}"
    flags = ("--op=conv", shapes, f"--dtype={dtype}", "--input=normal", "--dump=dump")
    # The conformance test has every engine in every type, against our own reference.
    budget = [] if dtype == "f32" else ["--search_seconds=0"]
    run = bench("--backend=cudnn", "--runs=1", *flags, *budget, gpu="a100")
    assert "stand-in:" not in run.err
    assert len({(row["problem"], row["settings"]["api"]) for row in run.rows}) == 2 * 9
    for row, truth, error in errors(run, tmp_path / "dump"):
        # What the name admits to is all that may be lost.
        kept = 11 if re.search("tf32|f16", row["variant"]) else bits
        slack = 40 if re.search("WINOGRAD|FFT", row["variant"]) else 10
        assert np.linalg.norm(error) < slack * 2.0**-kept * np.linalg.norm(truth), row["name"]
        assert "gemm" not in row["name"] and row["source"] == "simulated"
    assert re.fullmatch(r"[89]\.\d+\.\d+", run.document["context"]["libraries"]["cudnn"])


def test_one_and_three_dimensions_agree_with_numpy(bench, tmp_path):
    cube = "n1_c2_d4_h4_w4_k2_t3_r3_s3_pad1"
    shapes = f"--shape={LINE},{LINE}_nwc,{VOLUME},{VOLUME}_ndhwc,{cube}"
    flags = ("--op=conv", shapes, "--input=normal", "--dump=dump", "--search_seconds=0")
    run = bench("--backend=cudnn", "--runs=1", *flags, gpu="gtx1080ti")
    assert "stand-in:" not in run.err
    algorithms = {}
    for row, truth, error in errors(run, tmp_path / "dump"):
        assert np.linalg.norm(error) < 40 * 2.0**-24 * np.linalg.norm(truth), row["name"]
        if cube in row["problem"] and row["settings"]["api"] == "legacy":
            op, algorithm = row["problem"].split("/")[0], row["variant"].split("/")[1]
            algorithms.setdefault(op, set()).add(algorithm)
    assert len({row["problem"] for row in run.rows if row["settings"]["api"] == "graph"}) == 15
    # NVIDIA's tables for three dimensions.
    assert algorithms == {
        "conv_fwd": {"IMPLICIT_GEMM", "IMPLICIT_PRECOMP_GEMM", "FFT_TILING"},
        "conv_dgrad": {"ALGO_0", "ALGO_1", "FFT_TILING"},
        "conv_wgrad": {"ALGO_0", "ALGO_1", "ALGO_3"},
    }


def test_a_bf16_volume_with_a_planted_fault_is_wrong(bench):
    """PyTorch's issue 163539, made smaller, with a budget for the reference to match."""
    case = ("--op=conv_fwd", "--shape=n1_c16_d3_h10_w8_k16_t1_r3_s3", "--dtype=bf16")
    flags = (*CUDNN, *case, "--reference_gflop=0.0001", "--search_seconds=0")
    for fault, status in ((None, 0), ("drop_k_tail", 1)):
        env = {"DRIFT_STAND_IN_FAULT": fault} if fault else {}
        run = bench(*flags, gpu="h100", env=env, status=status)
        assert run.document["problems"][0]["reference"]["sampled"]
        assert {row["status"] for row in run.rows} == {"wrong" if fault else "ok"}


AMPERE_16 = {"default", "fma", "tensor_op"}


@pytest.mark.parametrize(
    "gpu,dtype,modes",
    [
        ("gtx1080ti", "f32", {"default"}),
        ("gtx1080ti", "f16", {"default", "default/acc_f16"}),
        ("v100", "f32", {"default", "allow_conversion/fast_f16"}),
        ("v100", "f64", {"default"}),
        ("t4", "f16", {"default", "tensor_op", "default/acc_f16", "tensor_op/acc_f16"}),
        (
            "a100",
            "f32",
            {"default/tf32", "fma", "tensor_op/tf32", "allow_conversion/tf32/fast_f16"},
        ),
        ("h100", "bf16", AMPERE_16),
        ("b200", "f16", AMPERE_16 | {f"{mode}/acc_f16" for mode in AMPERE_16}),
    ],
)
def test_the_legacy_grid_is_whole_and_fits_the_gpu(bench, gpu, dtype, modes):
    run = bench(*CUDNN, *FORWARD, f"--dtype={dtype}", gpu=gpu)
    legacy = [name for name in run.by_variant if name.startswith("legacy/")]
    assert {name.split("/math:")[1] for name in legacy} == modes
    # Eight algorithms by four math types, each with a row or a reason.
    omitted = [e for e in census(run)["unsupported"] if "legacy" in e["variant"] + e["reason"]]
    assert len(legacy) + sum(e["count"] for e in omitted) == 32 * (2 if dtype == "f16" else 1)
    assert any("/DIRECT/" in e["variant"] and "NOT_SUPPORTED" in e["reason"] for e in omitted)
    for name, row in run.by_variant.items():
        assert "tf32" not in name or gpu == "a100"
        narrowest = "f16" if "fast_f16" in name else "tf32" if "tf32" in name else dtype
        assert row["declared"]["input"] == narrowest
        assert (row["declared"]["accumulator"] == "f16") == name.endswith("/acc_f16")
        if dtype == "f32" and name.startswith("engine:") and row["input_bits"]:
            assert row["input_bits"] == (24 if narrowest == "f32" else 11)


def test_with_tf32_switched_off_no_row_is_called_tf32(bench):
    run = bench(*CUDNN, *FORWARD, gpu="a100", env={"NVIDIA_TF32_OVERRIDE": "0"})
    assert not any("tf32" in name for name in run.by_variant)
    assert run.by_variant["legacy/IMPLICIT_PRECOMP_GEMM/math:default"]["input_bits"] == 24
    assert "NVIDIA_TF32_OVERRIDE is 0" in reasons(run, "unsupported")
    assert picks(run)["deterministic"] == picks(run)["fp32"]
    assert run.prose.count("Workspace for cudnn") == 2


def test_only_what_is_declared_not_to_repeat_varies(bench):
    run = bench("--backend=cudnn", "--runs=6", "--op=conv", f"--shape={SMALL}", gpu="v100")
    varying = {
        (row["name"].split("/")[0], *re.findall(r"ALGO_\d|engine:\d+", row["variant"]))
        for row in run.rows
        if row["distinct"] > 1
    }
    assert {("conv_dgrad", "ALGO_0"), ("conv_wgrad", "ALGO_0"), ("conv_wgrad", "ALGO_3")} < varying
    for row in run.rows:
        assert row["declared"]["repeatable"] == (row["distinct"] == 1), row["name"]
        assert not row["breaks_declaration"]
        if row["settings"]["api"] == "graph":
            noted = "nondeterministic" in row["settings"]["numerical_notes"]
            assert noted == (row["distinct"] > 1)


def test_without_the_heuristic_the_documentation_declares(bench):
    env = {"DRIFT_STAND_IN_FAIL": "cudnnGetConvolutionBackwardFilterAlgorithm_v7:4000"}
    run = bench(*CUDNN, *WGRAD, "--benchmark_filter=legacy", gpu="v100", env=env)
    for name, row in run.by_variant.items():
        assert row["settings"]["determinism_from"] == "documentation" and not row["picked_for"]
        assert row["declared"]["repeatable"] == (not re.search("ALGO_[03]", name))
    assert "Algorithm_v7" in reasons(run, "left_out")


@pytest.mark.parametrize("when,name", [("algo=1", "legacy/ALGO_1/"), ("engine=1", "engine:1(/|$)")])
def test_a_broken_promise_to_repeat_is_flagged(bench, when, name):
    env = {"DRIFT_STAND_IN_FAULT": f"racy_sum:{when}"}
    run = bench("--backend=cudnn", "--runs=6", *WGRAD, gpu="gtx1080ti", env=env)
    flagged = {row["variant"] for row in run.rows if row["breaks_declaration"]}
    assert flagged == {variant for variant in run.by_variant if re.match(name, variant)} != set()
    assert "promised to repeat" in run.prose


def test_winograd_with_tf32_is_worse_than_either(bench):
    flags = ("--op=conv_fwd", "--shape=n2_c32_h12_w12_k8_r3_s3_pad1", "--input=normal")
    run = bench(*CUDNN, *flags, "--benchmark_filter=legacy", gpu="a100")
    both, winograd, tf32 = (
        run.by_variant[f"legacy/{name}"]["l2_rel_err"]
        for name in (
            "WINOGRAD_NONFUSED/math:tensor_op/tf32",
            "WINOGRAD_NONFUSED/math:fma",
            "IMPLICIT_PRECOMP_GEMM/math:tensor_op/tf32",
        )
    )
    assert both > 3 * max(winograd, tf32)


def test_transforms_break_exact_zeros(bench, tmp_path):
    x = np.random.default_rng(9).integers(0, 2, (1, 640, 5, 5)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "w.npy", 1 - x)
    flags = (
        "--op=conv_fwd",
        "--x=x.npy",
        "--w=w.npy",
        "--benchmark_filter=math:default|:(0|13)(/|$)",
    )
    run = bench("--backend=cudnn", "--runs=1", *flags, gpu="v100")
    broken = {name for name, row in run.by_variant.items() if row["broken_zeros"]}
    assert {name.split("/")[0].split(":")[0] for name in broken} == {"legacy", "engine"}
    assert all(re.search("WINOGRAD|FFT", name) for name in broken)
    assert all((row["max_abs_err"] > 0) == (n in broken) for n, row in run.by_variant.items())


@pytest.mark.parametrize(
    "fault,name,status",
    [
        ("drop_k_tail:algo=0", "legacy/IMPLICIT_GEMM/", "wrong"),
        ("unwritten:algo=4", "legacy/FFT/", "wrong"),
        ("undeclared_tf32:engine=2", "engine:2/", "wrong"),
        ("sticky:engine=12", "engine:12/", "failed"),
    ],
)
def test_a_planted_fault_costs_only_its_rows(bench, fault, name, status):
    run = bench(*CUDNN, *FORWARD, gpu="gtx1080ti", env={"DRIFT_STAND_IN_FAULT": fault}, status=1)
    outcomes = {(row["variant"].startswith(name), row["status"]) for row in run.rows}
    assert outcomes == {(True, status), (False, "ok")}


def test_each_request_has_one_pick_for_each_workspace_limit(bench):
    run = bench(*CUDNN, "--op=conv_wgrad", "--shape=n4_c16_h12_w12_k16_r3_s3_pad1", gpu="a100")
    chosen = picks(run)
    graph = {"default", "deterministic", "fp32"}
    assert set(chosen) == graph | {"legacy", "legacy deterministic", "legacy fp32"}
    for request, sweep in chosen.items():
        assert sorted(sweep) == LIMITS[-len(sweep) :]
        for limit, row in sweep.items():
            assert row["workspace_bytes"] <= limit
            assert (row["settings"]["api"] == "graph") == (request in graph)
            assert row["declared"]["repeatable"] or "deterministic" not in request
            assert row["declared"]["input"] == "f32" or "fp32" not in request
    assert chosen["default"][0] != chosen["default"][LIMITS[-1]]
    assert chosen["default"][0] != chosen["deterministic"][0]
    defaults = [chosen[request][LIMITS[-1]] for request in ("legacy", "default")]
    assert [row for row in run.rows if row["is_default"]] == defaults
    for start in ("Workspace for cudnn, against none", "Split-K, "):
        assert f"(Simulated) {start}" in run.prose


def test_no_default_converts_its_inputs_down(bench):
    """On Volta, the heuristic's favourite for f32 is an engine that does."""
    run = bench(*CUDNN, *FORWARD, gpu="v100")
    converting = [row for row in run.rows if row["declared"]["input"] == "f16"]
    assert any(row["settings"].get("suggested") for row in converting)
    assert not any(row["picked_for"] for row in converting)
    assert [row["declared"]["input"] for row in run.rows if row["is_default"]] == ["f32", "f32"]


def test_a_split_in_the_output_type_is_declared_and_costs_accuracy(bench):
    flags = ("--op=conv_wgrad", "--shape=n4_c4_h16_w16_k4_r3_s3", "--dtype=bf16", "--search=wide")
    rows = bench(*CUDNN, *flags, "--benchmark_filter=splitk:16/buffers:1/reduce:0", gpu="a100").rows
    wide, narrow, atomic = ({r["settings"]["engine"]: r for r in rows}[i] for i in (39, 40, 41))
    declared = [
        (row["declared"]["partial_sums"], row["declared"]["partial_count"] or 0)
        for row in (wide, narrow, atomic)
    ]
    assert declared == [(None, 0), ("bf16", 16), ("bf16", 0)]
    assert narrow["l2_rel_err"] > 1.5 * wide["l2_rel_err"] and narrow["limit"]["result"] == "within"
    assert narrow["unsplit_variant"] == "engine:40/tile:3/stages:3"


def test_each_search_widens_the_last_and_keeps_its_order(bench):
    quick, wide, everything = (
        listed(bench, "a100", *WGRAD, f"--search={search}") for search in ("quick", "wide", "all")
    )
    assert len(quick) < len(wide) < len(everything) == len(set(everything))
    assert wide[: len(quick)] == quick and everything[: len(quick)] == quick
    assert set(wide) < set(everything)
    compiled = [sum(name.startswith("engine:43/") for name in names) for names in (quick, wide)]
    assert compiled[0] == 0 < compiled[1] <= 16


def test_no_cap_is_hidden_and_a_filter_reaches_past_it(bench):
    deep = ("--op=conv_wgrad", "--shape=n8_c2_h12_w12_k2_r3_s3_pad1", "--search_seconds=0")
    assert "compile at run time" in reasons(bench(*CUDNN, *deep, gpu="h100"), "left_out")
    deep += ("--search=all",)
    run = bench(*CUDNN, *deep, gpu="h100")
    assert all(row["picked_for"] or row["settings"]["api"] == "legacy" for row in run.rows)
    for cap in ("--search_seconds", "cap on variants", "64 run-time compilations"):
        assert cap in reasons(run, "left_out")
    assert f"{census(run)['found']} found, {len(run.rows)} run" in run.prose
    # 16 tiles with a kernel, by one buffer or four, by two reduction modes.
    assert len(listed(bench, "h100", *deep, "--benchmark_filter=engine:39/splitk:5/")) == 64


def test_a_configuration_is_rerun_by_name_without_a_search(bench, tmp_path):
    problem = f"conv_wgrad/f32/{SMALL}/uniform/cudnn"
    first = bench(*CUDNN, *WGRAD, gpu="a100").by_variant
    for name in ("legacy/ALGO_1/math:fma", next(n for n in first if "/splitk:4/" in n)):
        (again,) = bench(f"--rerun={problem}/{name}", gpu="a100").rows
        assert (again["variant"], again["digest"]) == (name, first[name]["digest"])
    for rare in ("engine:39/splitk:7/tile:6/stages:1/tf32", "engine:43/splitk:auto/kernel:8/tf32"):
        env = {"DRIFT_STAND_IN_TRACE": "trace"}
        (again,) = bench(f"--rerun={problem}/{rare}", gpu="a100", env=env).rows
        (filtered,) = bench(*CUDNN, *WGRAD, f"--benchmark_filter={rare}$", gpu="a100").rows
        assert (again["variant"], again["digest"]) == (rare, filtered["digest"])
        assert rare not in first
    trace = (tmp_path / "trace").read_text()
    assert "splitk=7" in trace and "WorkspaceSize" not in trace


@pytest.mark.parametrize(
    "name,cause",
    [
        ("engine:39/tile:2/tf32", "rejects this configuration"),
        ("engine:39/tile:0/splitk:2", "spelled engine:39/splitk:2/tile:0/tf32"),
        ("engine:39/tile:x", "not one of that engine's knobs"),
        ("engine:999", "no such engine"),
        ("legacy/WINOGRAD/math:fma", "NOT_SUPPORTED"),
    ],
)
def test_a_name_that_cannot_run_is_explained(bench, name, cause):
    flag = f"--rerun=conv_wgrad/f32/{SMALL}/uniform/cudnn/{name}"
    assert cause in bench(flag, gpu="a100", status=3).err


@pytest.mark.parametrize(
    "gpu,flags,env,cause",
    [
        ("v100", "--dtype=bf16", {}, "engines for other problems or GPUs"),
        ("a100", "--dtype=f16 --out_dtype=f32", {}, "all tensors must have one type"),
        ("a100", "", {"DRIFT_STAND_IN_CUDNN_CUDART": "10020"}, "is built for CUDA 10"),
        ("a100", "", {"DRIFT_STAND_IN_FAIL": "cudnnCreate:4000"}, "cudnnCreate"),
    ],
)
def test_what_cannot_run_at_all_is_explained(bench, gpu, flags, env, cause):
    assert cause in bench(*CUDNN, *FORWARD, *flags.split(), gpu=gpu, env=env, status=3).err


def test_one_odd_answer_in_the_search_is_counted_and_costs_little(bench):
    env = {"DRIFT_STAND_IN_FAIL": "cudnnBackendFinalize:4000:60"}
    whole = listed(bench, "a100", *WGRAD)
    run = bench(*CUDNN, *WGRAD, gpu="a100", env=env)
    assert "cudnnBackendFinalize" in reasons(run, "left_out") and len(run.rows) > len(whole) - 3


def test_the_real_library_accepts_the_search(bench):
    run = bench(f"--rerun=conv_fwd/f32/{SMALL}/uniform/cudnn/engine:0", gpu="a100")
    if tuple(map(int, run.document["context"]["libraries"]["cudnn"].split("."))) < (9, 10):
        pytest.skip("it builds no plan for a described device")

    def names(gpu, *flags):
        env = {"DRIFT_STAND_IN_CUDNN": "real"}
        return bench("--benchmark_list_tests", *flags, gpu=gpu, env=env).out.split()

    layer = ("--shape=n8_c64_h32_w32_k64_r3_s3_pad1_nhwc", "--benchmark_filter=cudnn/engine:")
    others = ("--shape=n4_c16_w25_k32_s3,n1_c16_d8_h32_w32_k16_t3_r3_s3_ndhwc", "--op=conv")
    listed_others = names("a100", *CUDNN, *others, layer[1], "--dtype=bf16", "--search_seconds=0")
    assert len({name.split("/cudnn/")[0] for name in listed_others}) == 6
    quick = names("h100", *CUDNN, *layer, "--op=conv", "--dtype=f32,f16,bf16")
    assert len(set(quick)) == len(quick)
    problems = {}
    for name in quick:
        problem, variant = name.split("/cudnn/")
        problems.setdefault(problem, []).append(variant)
    assert len(problems) == 9
    for problem, variants in problems.items():
        assert len({variant.split("/")[0] for variant in variants}) >= 10, problem
        assert any(re.search(r"/splitk:\d", variant) for variant in variants), problem
        assert any("tf32" in variant for variant in variants) == ("/f32/" in problem)

    start = [name for name in quick if name.startswith("conv_wgrad/f32/")]
    wide = names("h100", *CUDNN, *layer, "--op=conv_wgrad", "--search=wide")
    assert wide[: len(start)] == start and len(wide) > 3 * len(start)
    assert names("h100", f"--rerun={wide[-1]}") == wide[-1:]
