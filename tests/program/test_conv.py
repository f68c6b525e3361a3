"""Convolutions on the CPU back ends, with NumPy as the judge."""

import numpy as np
import pytest

LAYER = "n2_c6_h9_w11_k4_r3_s2_pad1x0_stride2x1_dil1x3_g2"
LINE = "n2_c6_w19_k4_s3_pad2_stride2_dil3_g2"
VOLUME = "n2_c4_d7_h5_w6_k6_t3_r2_s3_pad2x0x1_stride2x1x1_dil2x1x1_g2"


def convolve(op, shape, tensors):
    """One pass in float64, a filter tap at a time."""
    n, c, k, groups = shape["n"], shape["c"], shape["k"], shape["groups"]
    axes = [names for names in ("dto", "hrp", "wsq") if names[0] in shape]
    size, taps, outputs = ([shape[names[i]] for names in axes] for i in range(3))
    pad, stride, dilation = (
        [shape[f"{key}_{names[0]}"] for names in axes] for key in ("pad", "stride", "dilation")
    )
    sizes = {"x": (n, c, *size), "w": (k, c // groups, *taps), "dy": (n, k, *outputs)}
    x, w, y = (np.array(tensors.get(name, np.zeros(size)), float) for name, size in sizes.items())
    x = np.pad(x, [(0, 0), (0, 0), *zip(pad, pad)])
    x, y = (t.reshape(n, groups, -1, *t.shape[2:]) for t in (x, y))
    w = w.reshape(groups, -1, *w.shape[1:])
    p = "opq"[: len(axes)]
    for tap in np.ndindex(*taps):
        patch = x[(..., *(slice(t * d, None, s) for t, d, s in zip(tap, dilation, stride)))]
        patch = patch[(..., *map(slice, outputs))]
        if op == "conv_fwd":
            y += np.einsum(f"ngc{p},gkc->ngk{p}", patch, w[(..., *tap)])
        elif op == "conv_dgrad":
            patch += np.einsum(f"ngk{p},gkc->ngc{p}", y, w[(..., *tap)])
        else:
            w[(..., *tap)] = np.einsum(f"ngc{p},ngk{p}->gkc", patch, y)
    x = x[(..., *(slice(start, start + length) for start, length in zip(pad, size)))]
    name, output = {"conv_fwd": ("dy", y), "conv_dgrad": ("x", x), "conv_wgrad": ("w", w)}[op]
    return output.reshape(sizes[name])


def errors(run, folder):
    """Each row of a run with --dump, the right output, and the error of the row's."""
    problems = {problem["name"]: problem for problem in run.document["problems"]}
    expected = {}
    for row in run.rows:
        problem = problems[row["problem"]]
        if row["problem"] not in expected:
            inputs = {key: np.load(folder / file) for key, file in row["input_files"].items()}
            expected[row["problem"]] = convolve(problem["op"], problem["shape"], inputs)
        truth = expected[row["problem"]]
        yield row, truth, np.load(folder / row["output_file"]) - truth


def test_the_figures_are_those_of_the_dumped_tensors(bench, tmp_path):
    shapes = f"--shape={LAYER},{LAYER}_nhwc,n2_c32_h12_w12_k32_r3_s3_pad1"
    run = bench("--op=conv", shapes, "--input=normal", "--threads=2", "--runs=2", "--dump=dump")
    problems = {problem["name"]: problem for problem in run.document["problems"]}
    assert len(problems) == 9
    assert {row["problem"] for row in run.rows} == set(problems)
    for row, _, error in errors(run, tmp_path / "dump"):
        assert np.abs(error).max() < 1e-3
        assert row["max_abs_err"] == pytest.approx(np.abs(error).max(), abs=1e-12)
        assert (row["input_bits"] is None) == (row["declared"]["transform"] != "none")
    # The layout is storage alone.
    digests = [p["input_digest"] for p in problems.values() if p["op"] == "conv_wgrad"]
    assert digests[0] == digests[1] != digests[2]
    assert next(iter(problems.values()))["flops"] == 2 * 2 * 4 * 5 * 8 * 3 * 3 * 2


def test_one_and_three_dimensions_agree_with_numpy(bench, tmp_path):
    shapes = f"--shape={LINE},{LINE}_nwc,{VOLUME},{VOLUME}_ndhwc"
    run = bench("--op=conv", shapes, "--input=normal", "--threads=2", "--runs=1", "--dump=dump")
    for row, _, error in errors(run, tmp_path / "dump"):
        assert np.abs(error).max() < 1e-4
        assert row["max_abs_err"] == pytest.approx(np.abs(error).max(), abs=1e-12)
    names = [problem["name"].split("/")[2] for problem in run.document["problems"]]
    assert ",".join(names[::3]) == shapes.removeprefix("--shape=")
    for problem in run.document["problems"]:
        portable = problem["backends"]["portable"]
        if "d" in problem["shape"]:
            assert problem["flops"] == 2 * 2 * 6 * (4 * 4 * 6) * 2 * (3 * 2 * 3)
            assert portable["unsupported"][0]["reason"].endswith("in three dimensions")
        assert portable["run"] == ("d" not in problem["shape"])
        assert problem["backends"].get("onednn", {"run": 1})["run"] > 0


def test_one_dimension_has_the_inputs_and_the_bits_of_a_height_of_one(bench):
    shapes = "--shape=n2_c8_w25_k4_s3_pad1,n2_c8_h1_w25_k4_r1_s3_pad0x1"
    rows = bench("--op=conv", shapes, "--backend=portable", "--threads=1", "--runs=1").rows
    digests = [(row["input_digest"], row["digest"]) for row in rows]
    assert len(digests) == 6 and digests[:3] == digests[3:]


def test_one_wrong_value_in_a_bf16_volume_too_large_for_a_whole_reference(bench, tmp_path):
    """PyTorch's issue 163539, made smaller, with a budget for the reference to match."""
    case = ("--op=conv_fwd", "--shape=n1_c16_d12_h34_w26_k16_t1_r3_s3", "--dtype=bf16")
    flags = (*case, "--input=normal", "--runs=1", "--threads=1", "--reference_gflop=0.001")
    run = bench(*flags, "--backend=reference", "--dump=dump")
    reference = run.document["problems"][0]["reference"]
    assert reference["sampled"] and reference["outputs_checked"] < 1000
    ((_, truth, _),) = errors(run, tmp_path / "dump")
    bits = truth.astype(np.float32).view(np.uint32)
    y = ((bits + 0x8000) & 0xFFFF0000).view(np.float32)
    for planted, status in ((0, 0), (8, 1)):
        y[0, 9, 10, 21, 13] += planted
        np.save(tmp_path / "y.npy", y)
        run = bench(*flags, "--backend=reference", "--observed=y.npy", status=status)
    assert "1 output is beyond what rounding explains ([0, 9, 10, 21, 13]" in run.prose


def test_tables_hold_any_number_of_dimensions(bench, tmp_path):
    (tmp_path / "in.csv").write_text(
        "op,n,c,d,h,w,k,t,r,s,pad,stride_d,layout\n"
        'conv_fwd,1,2,,,9,4,,,3,"(1,)",,nwc\n'
        'conv_fwd,1,2,,8,9,4,,2,3,"(0, 1)",,\n'
        'conv_fwd,1,2,7,8,9,4,5,2,3,"(2, 0, 1)",2,channels_last_3d\n'
    )
    bench("--problems=in.csv", "--write_problems=out.csv")
    problems = bench("--problems=out.csv", "--backend=reference").document["problems"]
    assert {problem["name"].split("/")[2] for problem in problems} == {
        "n1_c2_w9_k4_s3_pad1_stride1_dil1_g1_nwc",
        "n1_c2_h8_w9_k4_r2_s3_pad0x1_stride1_dil1_g1",
        "n1_c2_d7_h8_w9_k4_t5_r2_s3_pad2x0x1_stride2x1x1_dil1_g1_ndhwc",
    }


@pytest.fixture
def files(tmp_path):
    random = np.random.default_rng(1)
    tensors = {"x": (2, 6, 9, 8), "w": (4, 3, 3, 2), "dy": (2, 4, 9, 9), "flat": (4, 4)}
    tensors |= {"x1": (2, 6, 9), "w1": (4, 3, 3), "x3": (2, 6, 5, 9, 8), "w3": (4, 3, 1, 3, 2)}
    for name, shape in tensors.items():
        np.save(tmp_path / f"{name}.npy", random.normal(size=shape).astype(np.float32))


@pytest.mark.parametrize(
    "flags",
    [
        "--op=conv_fwd --shape=pad1 --x=x.npy --w=w.npy",
        "--op=conv_dgrad --shape=pad1_g2 --a=dy.npy --b=w.npy",
        "--op=conv --shape=pad1_g2 --x=x.npy --w=w.npy --dy=dy.npy",
    ],
)
def test_files_fill_in_the_shape(bench, files, flags):
    for problem in bench(*flags.split(), "--runs=1").document["problems"]:
        assert problem["name"].endswith("/n2_c6_h9_w8_k4_r3_s2_pad1_stride1_dil1_g2/file")


@pytest.mark.parametrize(
    "flags,name",
    [
        ("--x=x1.npy --w=w1.npy", "n2_c6_w9_k4_s3_pad0"),
        ("--x=x3.npy --w=w3.npy --shape=pad0x1x2", "n2_c6_d5_h9_w8_k4_t1_r3_s2_pad0x1x2"),
    ],
)
def test_files_give_the_number_of_dimensions(bench, files, flags, name):
    (problem,) = bench("--op=conv_fwd", *flags.split(), "--backend=reference").document["problems"]
    assert problem["name"] == f"conv_fwd/f32/{name}_stride1_dil1_g2/file"


@pytest.mark.parametrize(
    "flags,cause",
    [
        ("--shape=n1_c4_h2_w9_k4_r5_s3", "the filter's height does not fit: r = 5"),
        ("--shape=n1_c4_h9_w4_k4_r3_s3_dil1x2", "width does not fit: s = 3 with dilation 2"),
        ("--shape=n1_c4_h9_w9_k6_r3_s3_g4", "k is 6, which g = 4"),
        ("--shape=n1_c4_h9_w9_k4_r3", "lacks s"),
        ("--shape=n1_c4_w9_k4_r3_s3", "lacks h"),
        ("--shape=n1_c4_d9_h9_w9_k4_r3_s3", "lacks t"),
        ("--shape=n1_c4_d2_h9_w9_k4_t3_r3_s3", "the filter's depth does not fit: t = 3"),
        ("--shape=n1_c4_d9_h9_w9_k4_t3_r3_s3_pad1x2", "has 2 numbers, and the convolution is 3-D"),
        ("--x=x3.npy --w=w.npy", "but a 3-D convolution needs (k, c / g, t, r, s)"),
        ("--shape=n0_c4_h9_w9_k4_r3_s3", "n (the batch) is 0"),
        ("--shape=n1_c4_h9_w9_k4_r3_s3_stride1x0", "stride (in width) is 0"),
        ("--shape=n1_c4_h9_w9_k4_r3_s3_pad-1", "pad (in height) is -1"),
        ("--shape=n1_c4_h9_w9_k4_r3_s3_n2", "gives n twice"),
        ("--shape=n1_c4_h9_w9_k4_r3_s3_padding1", "cannot read 'padding1'"),
        ("--shape=n1_c1_h1_w9_k1_r1_s1_pad1_stride2", "in height, this stride"),
        ("--shape=n99999_c99999_h999_w999_k1_r1_s1", "x would be 99999 by 99999"),
        ("--shape=8x8x8", "did you mean --op=gemm"),
        (f"--shape={LAYER} --dtype=e4m3", "e4m3 does not go with conv_fwd"),
        (f"--shape={LAYER} --alpha=2", "--alpha does not go with conv_fwd"),
        (f"--shape={LAYER}_nchw --nhwc", "--nhwc contradicts"),
        ("--x=x.npy", "needs --x and --w"),
        ("--x=flat.npy --w=w.npy", "has four axes"),
        ("--x=x.npy --w=w.npy --shape=k8", "the file for w has shape (4, 3, 3, 2)"),
        ("--x=x.npy --w=w.npy --dy=dy.npy --op=conv_dgrad --shape=stride2", "give h and w"),
    ],
)
def test_what_is_impossible_is_named(bench, files, flags, cause):
    op = [] if "--op" in flags else ["--op=conv_fwd"]
    assert cause in bench(*op, *flags.split(), status=2).err


def test_a_layer_without_its_operation_gets_a_hint(bench):
    assert "did you mean --op=conv" in bench(f"--shape={LAYER}", status=2).err


def test_each_shape_goes_to_its_operation(bench):
    run = bench("--op=gemm,conv_wgrad", f"--shape={LAYER},4x4x4", "--backend=reference")
    assert [problem["op"] for problem in run.document["problems"]] == ["conv_wgrad", "gemm"]
