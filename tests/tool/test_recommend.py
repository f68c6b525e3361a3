"""drift recommend. Its C++ is compiled, and must give the row's own bits on the stand-in."""

import json
import re
import subprocess

import numpy as np
import pytest
from conftest import BUILD, ROOT, SANITIZED
from drift.advice.cudnn import KNOBS
from drift.advice.recipes import can_be_called, recipe_for
from drift.results.run import read_run
from made_up import OVERFLOWED, RACE, SIMULATED, THROTTLED, UNCLEAR, WRONG, document, row

FIELD = [
    row("cublas/wrong", 1, 1e-9, **WRONG),
    row("cublas/overflowed", 1, 1e-9, **OVERFLOWED),
    row("cublas/race", 10, 1e-4, **RACE),
    row("cublas/lucky", 11, 1e-4, promise=False),
    row("cublas/once", 12, 1e-4, runs=1),
    row("cublas/rough", 20, 1e-4),
    row("cublas/erratic", 25, 1e-7, worst_max_rel_err=1e-5, **RACE),
    row("cublas/pool", 30, 1e-7, workspace_bytes=None),
    row("cublas/large", 40, 1e-7, workspace_bytes=4 << 20),
    row("cublas/small", 50, 1e-7),
    row("reference/fp64", 1, 0),
]


@pytest.mark.parametrize(
    ("demands", "best", "price"),
    [
        ([], "race", 1),
        (["--require=repeatable"], "rough", 2),
        (["--max-error=1e-6"], "pool", 3),
        (["--max-error=2e-7", "--metric=l2_rel_err"], "erratic", 2.5),
        (["--max-error=1e-6", "--max-workspace=4MiB"], "large", 4),
        (["--max-error=1e-6", "--max-workspace=4MB"], "small", 5),
        (["--require=repeatable", "--max-error=4e-7", "--max-workspace=0"], "small", 5),
    ],
)
def test_the_fastest_that_qualifies(cli, save, demands, best, price):
    (answer,) = cli("recommend", save(*FIELD), *demands, "--format=json").json
    assert (answer["best"]["name"], answer["price"]) == (f"cublas/{best}", pytest.approx(price))


def test_the_price_and_the_nearest_miss_are_explained(cli, save):
    path = save(*FIELD)
    price = "Price: 2.00x the time of the fastest overall, cublas/race (7 outputs in 20 runs)."
    assert price in cli("recommend", path, "--require=repeatable").prose
    nearest = "None of 8 variants qualifies. The nearest is cublas/pool: max relative error 4e-07."
    assert nearest in cli("recommend", path, "--max-error=1e-9", status=1).prose


def test_the_nearest_miss_is_near(cli, save):
    unknown = row("cublas/unknown", 1, max_rel_err=None, workspace_bytes=None)
    far = row("cublas/far", 2, 1e-8, workspace_bytes=1 << 30)
    path = save(unknown, far, row("cublas/near", workspace_bytes=64))
    assert "nearest is cublas/far:" in cli("recommend", path, "--max-error=1e-9", status=1).prose
    assert "nearest is cublas/near:" in cli("recommend", path, "--max-workspace=0", status=1).prose


@pytest.mark.parametrize(
    ("declared", "bits", "words"),
    [
        ({"input": "tf32"}, 11, "may cut the inputs to tf32"),
        ({"input": "f16"}, None, "may cut the inputs to f16"),
        ({"accumulator": "f16"}, 24, "sums in f16"),
        ({"partial_sums": "bf16"}, 24, "may round partial sums to bf16"),
        ({"input": "tf32"}, 24, None),
        ({"input": "bf16", "pieces_per_product": 9}, None, None),
    ],
)
def test_lower_precision_is_taken_only_when_allowed(cli, save, declared, bits, words):
    quick = row("cublas/quick", 10, 1e-4, input_bits=bits)
    quick["declared"].update(declared)
    command = "recommend", save(quick, row("cublas/full", 30)), "--allow-lower-precision"
    out = cli(*command).prose
    expected = f"Lower precision: it {words}. At full precision, use cublas/full: 3.00x the time"
    assert "Use cublas/quick" in out and (expected in out if words else "precision" not in out)
    (answer,) = cli(*command, "--format=json").json
    assert answer["best"]["lower_precision"] == ([words] if words else [])
    assert answer["best_at_full_precision"]["name"] == f"cublas/{'full' if words else 'quick'}"
    out = cli(*command[:2], "--max-error=1").prose
    assert f"Use cublas/{'full' if words else 'quick'}," in out
    assert (f"cublas/quick (it {words}, which needs --allow-lower-precision)" in out) == bool(words)


def declaring(name, us, declared, **keys):
    made = row(name, us, input_bits=None, **keys)
    made["declared"].update(declared)
    return made


def test_each_library_keeps_the_precision_of_its_own_default(cli, save):
    tf32, graph = {"input": "tf32"}, {"settings": {"api": "graph"}}
    path = save(
        declaring("cudnn/default", 50, tf32, is_default=True, **graph),
        declaring("cudnn/as_precise", 40, tf32, **graph),
        declaring("cudnn/narrower_range", 30, {"input": "f16"}, **graph),
        declaring("cudnn/narrower_sums", 25, {**tf32, "partial_sums": "f16"}, **graph),
        declaring("cudnn/other_api", 20, tf32, settings={"api": "legacy"}),
        declaring("cublas/tf32", 10, tf32),
        declaring("cublaslt/fast_accum", 15, {}, settings={"fast_accum": True}),
        row("cublas/default", 60, is_default=True),
    )
    out = cli("recommend", path).prose
    assert "Use cudnn/as_precise, the fastest that qualifies (3 of 8 do)" in out
    assert "like the library's default: it may cut the inputs to tf32. At full precision" in out
    assert "Use cublas/tf32" in cli("recommend", path, "--allow-lower-precision").prose
    assert "--allow-lower-precision" in cli("recommend", path, "--filter=/tf32", status=1).prose


def test_an_unclear_row_is_never_recommended(cli, save):
    path = save(row("cublas/doubtful", 1, **UNCLEAR), row("cublas/sound"))
    out = cli("recommend", path, "--allow-lower-precision").prose
    assert "Use cublas/sound" in out and "doubtful" not in out


def test_a_disturbed_ranking_says_so(cli, save):
    throttled = row("cublas/b", 200, **THROTTLED)
    assert "in doubt: the GPU was throttled" in cli("recommend", save(FIELD[-2], throttled)).prose
    assert "doubt" not in cli("recommend", save(*FIELD)).prose


@pytest.mark.parametrize("name", ["splitk/splitk:4/reduce:ordered/threads:2", "replay/cublas/a"])
def test_what_no_program_can_call_is_never_named(cli, save, name):
    path = save(row(name, 1), row("eigen/a"))
    out = cli("recommend", path, "--allow-lower-precision").prose
    assert "Use eigen/a, the fastest that qualifies (1 of 1 do)" in out and name not in out
    assert "teaching kernels" in cli("recommend", save(row(name)), status=3).err


def test_simulated_rows_are_never_called_fastest(cli, save):
    path = save(row("cublas/a", 1, **SIMULATED), row("eigen/a", 9))
    out = cli("recommend", path).prose
    assert "Use eigen/a" in out and "Use cublas" not in out and "cublas/a [simulated]" in out
    assert "Cannot tell which is fastest" in cli("recommend", path, "--device=gpu", status=3).out


@pytest.mark.parametrize(
    "flag",
    ["--max-error=-1", "--max-error=nan", "--max-workspace=4 cows", "--filter=(", "--filter=z"],
)
def test_bad_flags(cli, save, flag):
    assert flag.partition("=")[0] in cli("recommend", save(*FIELD), flag, status=2).err


def recipes(path):
    run = read_run(path)
    for problem in run.problems.values():
        for entry in problem.entries.values():
            if entry.competes and can_be_called(problem, entry):
                yield problem, entry, recipe_for(run, problem, entry)


def test_thread_counts_and_nvidias_variables(real):
    path = real("--shape=16x16x1024", "--dtype=f32,f16,bf16", "--search_seconds=0", gpu="a100")
    found = {
        (problem.facts["dtype"], entry.name): "\n".join(recipe.pytorch + recipe.shell)
        for problem, entry, recipe in recipes(path)
    }
    assert "NVIDIA_TF32_OVERRIDE=0" in found["f32", "cublas/pedantic"]
    assert found["f32", "cublas/fast_f16"] == ""
    for (_, name), lines in found.items():
        if threads := re.search(r"^(?:eigen|openblas|onednn)/.*threads:(\d+)", name):
            assert f"_NUM_THREADS={threads[1]}" in lines


def test_a_files_text_never_becomes_code(cli, save, real):
    whole = json.loads(real("--shape=24x20x700", gpu="a100").read_text())
    for each in whole["benchmarks"]:
        each["settings"].update(algorithm="1); planted(", kernel="x; planted")
    code = [r.c + r.shell + r.pytorch for _, _, r in recipes(save(whole))]
    assert any(code) and "planted" not in str(code)


GEMM_SHAPE = {"m": 2, "n": 3, "k": 5, "batch": 4, "lda": 7, "ldb": 8, "ldc": 9, "bias": True}
GEMM_SHAPE |= {"trans_a": True, "trans_b": False, "alpha": 0.5, "beta": 2}
CONV_SHAPE = {"n": 2, "c": 4, "k": 6, "groups": 2, "h": 9, "w": 8, "r": 3, "s": 5, "layout": "nhwc"}
CONV_SHAPE |= {"pad_h": 0, "pad_w": 1, "stride_h": 2, "stride_w": 3}
CONV_SHAPE |= {"dilation_h": 4, "dilation_w": 1}
CPU_HALF = {"settings": {"isa": "avx2", "threads": 2}}
GPU_HALF = {"settings": {"tile": "64x64", "slice": "chain"}, "device": "gpu"}


@pytest.mark.parametrize(
    ("op", "keys", "expected"),
    [
        ("gemm", CPU_HALF, "stride_a = 35, call.stride_b = 40, call.stride_c = 18; call.bias ="),
        ("gemm", CPU_HALF, "ldc = 9; call.trans_a = true; call.alpha = 0.5, call.beta = 2.0;"),
        (
            "gemm",
            CPU_HALF,
            "output_type = dp::Type::kBf16; dp::Multiply(call, {2, dp::Isa::kAvx2})",
        ),
        ("gemm", {**GPU_HALF, "is_default": True}, "Multiply(call, stream, {workspace, bytes});"),
        ("conv_fwd", CPU_HALF, "height = {9, 3, 0, 2, 4}, call.width = {8, 5, 1, 3, 1};"),
        ("conv_dgrad", CPU_HALF, "last = true; call.first = dy, call.second = w, call.output = dx"),
        ("conv_wgrad", GPU_HALF, "Tile::k64x64, dp::cuda::Slice::kChain}"),
    ],
)
def test_portables_calls_use_the_headers_names(save, op, keys, expected):
    whole = document([row("portable/a", **keys)])
    shape = GEMM_SHAPE if op == "gemm" else CONV_SHAPE
    whole["problems"][0].update(op=op, shape=shape, out_dtype="bf16")
    ((_, _, recipe),) = recipes(save(whole))
    code = " ".join(recipe.c)
    assert expected in code
    header = (ROOT / "kernels/portable/include/drift/portable.h").read_text()
    names = re.findall(r"(?:call\.|::)(\w+)", re.sub(r"dp::cuda::[\w:]+", "", code))
    assert set(names) <= set(re.findall(r"\w+", re.sub("//.*", "", header)))


PROGRAM = """
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <stdio.h>
enum { kBytes = 1 << 20 };
static char host[kBytes];
static void* Load(const char* path) {
  void* device;
  cudaMalloc(&device, kBytes);
  FILE* file = fopen(path, "rb");
  cudaMemcpy(device, host, fread(host, 1, kBytes, file), cudaMemcpyHostToDevice);
  fclose(file);
  return device;
}
static void Save(void* device, const char* path) {
  cudaMemcpy(host, device, kBytes, cudaMemcpyDeviceToHost);
  FILE* file = fopen(path, "wb");
  fwrite(host, 1, kBytes, file);
  fclose(file);
}
int main() {
  cudaStream_t stream = 0;
  void* workspace;
  cudaMalloc(&workspace, 32 << 20);
  %s
}
"""


def compile_with_cuda(source, folder, *libraries, more=()):
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
    paths = [cache[name] for name in ("CUDA_cudart_LIBRARY", *libraries)]
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    flags = " ".join(each["command"] for each in commands if "/kernels/cu" in each["file"])
    includes = [f"-isystem{path}" for path in dict.fromkeys(re.findall(r"-isystem (\S+)", flags))]
    (folder / "main.cc").write_text(source)
    runpaths = [f"-Wl,-rpath,{path.rpartition('/')[0]}" for path in paths]
    command = [cache["CMAKE_CXX_COMPILER"], "-std=c++17", "main.cc", *includes, *paths, *runpaths]
    subprocess.run([*command, *more], cwd=folder, check=True)


def stored(values, dtype):
    if dtype == "bf16":
        return (values.view(np.uint32) >> 16).astype(np.uint16)
    return values.astype({"f16": np.float16, "f32": np.float32, "f64": np.float64}[dtype])


@pytest.mark.skipif(SANITIZED, reason="the pasted program is built without the sanitizers")
def test_pasted_gemm_calls_give_the_rows_bits(real, tmp_path):
    common = ["--backend=cublas,cublaslt", "--dump=out", "--input=normal"]
    odd = ["--shape=8x16x512_tn_b2_alpha0.5_beta2", "--dtype=f64,f32"]
    plain = ["--shape=8x16x1024_nt", "--dtype=f32,f16,bf16"]
    blocks, expected, kinds = [], [], set()
    for path in (real(*odd, *common, gpu="b200"), real(*plain, *common, gpu="b200")):
        for problem, entry, recipe in recipes(path):
            kind = (problem.name, re.sub(r":\d[\dx]*", "", entry.name))
            if kind in kinds:
                continue
            kinds.add(kind)
            dtype, number = problem.facts["dtype"], len(blocks)
            output = np.load(path.parent / "out" / entry.row["output_file"])
            for name in "abc":
                file = entry.row["input_files"].get(name)
                values = np.load(path.parent / "out" / file) if file else np.zeros_like(output)
                if problem.facts["shape"].get(f"trans_{name}"):
                    values = values.swapaxes(-1, -2)
                (tmp_path / f"{number}{name}").write_bytes(stored(values, dtype).tobytes())
            loads = "".join(f'void* {name} = Load("{number}{name}");' for name in "abc")
            handles = "cublasHandle_t handle; cublasCreate(&handle);"
            handles += "cublasLtHandle_t lt; cublasLtCreate(&lt);"
            code = "\n".join(recipe.c)
            blocks.append(f'{{ {loads}{handles}\n{code}\nSave(c, "{number}.out"); }}')
            expected.append((entry.row["run_name"], stored(output, dtype).tobytes()))
    source = PROGRAM % "\n".join(blocks)
    compile_with_cuda(source, tmp_path, "CUDA_cublas_LIBRARY", "CUDA_cublasLt_LIBRARY")
    subprocess.run([BUILD / "on-stand-in", "b200", "./a.out"], cwd=tmp_path, check=True)
    assert len({bits for _, bits in expected}) > 10
    for number, (name, bits) in enumerate(expected):
        assert (tmp_path / f"{number}.out").read_bytes()[: len(bits)] == bits, name


# What a user of cuDNN has already: descriptors for f32 NCHW tensors, for both interfaces.
CUDNN_HELPERS = """
#include <cudnn.h>
#include <vector>
using D = cudnnBackendDescriptor_t;
struct Make {
  D d;
  Make(cudnnBackendDescriptorType_t type) { cudnnBackendCreateDescriptor(type, &d); }
  template <typename T>
  Make& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::vector<T> v) {
    cudnnBackendSetAttribute(d, name, type, v.size(), v.data());
    return *this;
  }
  Make& Ints(cudnnBackendAttributeName_t name, std::vector<int64_t> v) {
    return Set(name, CUDNN_TYPE_INT64, v);
  }
  Make& Part(cudnnBackendAttributeName_t name, D part) {
    return Set<D>(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {part});
  }
  D Done() { return cudnnBackendFinalize(d), d; }
};
static D Tensor(int64_t id, int64_t n, int64_t c, int64_t h, int64_t w) {
  return Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT})
      .Ints(CUDNN_ATTR_TENSOR_DIMENSIONS, {n, c, h, w})
      .Ints(CUDNN_ATTR_TENSOR_STRIDES, {c * h * w, h * w, w, 1})
      .Ints(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id}).Ints(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16}).Done();
}
static D WeightGradient(cudnnHandle_t handle) {
  D conv = Make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT})
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
           std::vector{CUDNN_CROSS_CORRELATION})
      .Ints(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .Ints(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {1, 1})
      .Ints(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {1, 1})
      .Ints(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {1, 1})
      .Ints(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1}).Done();
  D op = Make(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
      .Set<float>(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_TYPE_FLOAT, {1})
      .Set<float>(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, CUDNN_TYPE_FLOAT, {0})
      .Part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, conv)
      .Part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, Tensor(1, 2, 8, 12, 10))
      .Part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, Tensor(2, 16, 8, 3, 3))
      .Part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, Tensor(3, 2, 16, 12, 10)).Done();
  return Make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR).Part(CUDNN_ATTR_OPERATIONGRAPH_OPS, op)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{handle}).Done();
}
static void Execute(cudnnHandle_t handle, D config, std::vector<void*> data, void* workspace) {
  D plan = Make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, std::vector{handle})
      .Part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config).Done();
  cudnnBackendExecute(handle, plan, Make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .Ints(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {1, 2, 3})
      .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, data)
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, std::vector{workspace}).Done());
}
"""
CUDNN_START = """
cudnnHandle_t handle; cudnnCreate(&handle);
cudnnTensorDescriptor_t x_desc, y_desc;
cudnnCreateTensorDescriptor(&x_desc); cudnnCreateTensorDescriptor(&y_desc);
cudnnSetTensor4dDescriptor(x_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 2, 8, 12, 10);
cudnnSetTensor4dDescriptor(y_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 2, 16, 12, 10);
cudnnFilterDescriptor_t w_desc; cudnnCreateFilterDescriptor(&w_desc);
cudnnSetFilter4dDescriptor(w_desc, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 16, 8, 3, 3);
cudnnConvolutionDescriptor_t conv; cudnnCreateConvolutionDescriptor(&conv);
D graph = WeightGradient(handle);
"""
CONVOLUTION = ["--op=conv", "--shape=n2_c8_h12_w10_k16_r3_s3_pad1", "--backend=cudnn", "--dump=out"]


def test_pasted_convolutions_keep_their_dimensions(real):
    if not list(BUILD.glob("libdrift_*cudnn*")):
        pytest.skip("built without cuDNN")
    shapes = "--shape=n1_c2_w9_k2_s3_pad2_nwc,n1_c2_d5_h4_w4_k2_t3_r1_s1_pad2x0x1_stride2x1x1"
    chosen = ("--backend=cudnn,portable", "--benchmark_filter=PRECOMP_GEMM|portable")
    path = real("--op=conv_fwd", shapes, *chosen, gpu="gtx1080ti")
    code = " ".join(line for _, _, recipe in recipes(path) for line in recipe.c)
    assert "cudnnSetConvolution2dDescriptor(conv, 0, 2, 1, 1, 1, 1, " in code
    assert "pad[] = {2, 0, 1}, stride[] = {2, 1, 1}, dil[] = {1, 1, 1};" in code
    assert "cudnnSetConvolutionNdDescriptor(conv, 3, pad, stride, dil, " in code
    assert "call.width = {9, 3, 2, 1, 1}; call.channels_last = true;" in code


@pytest.mark.skipif(SANITIZED, reason="the pasted program is built without the sanitizers")
def test_pasted_cudnn_calls_give_the_rows_bits(real, tmp_path):
    if not list(BUILD.glob("libdrift_*cudnn*")):
        pytest.skip("built without cuDNN")
    path = real(*CONVOLUTION, gpu="a100")
    blocks, expected = [CUDNN_START], []
    for problem, entry, recipe in recipes(path):
        op, is_graph = problem.facts["op"], entry.variant.startswith("engine")
        assert ("deterministic = True" in str(recipe.pytorch)) != entry.may_vary
        may_use_tf32 = entry.row["declared"]["input"] == "tf32"
        assert ("allow_tf32 = True" in str(recipe.pytorch)) == (may_use_tf32 and entry.error > 1e-5)
        unmatched = entry.row["declared"]["input"] == "f16"
        assert ("No PyTorch switch" in str(recipe.notes)) == unmatched
        if entry.may_vary or (is_graph and op != "conv_wgrad"):
            continue
        output = {"conv_fwd": "y", "conv_dgrad": "dx", "conv_wgrad": "dw"}[op]
        code = [f'void* {output} = Load("/dev/null");']
        for name, file in entry.row["input_files"].items():
            (tmp_path / f"{op}.{name}").write_bytes(np.load(path.parent / "out" / file).tobytes())
            code.append(f'void* {name} = Load("{op}.{name}");')
        code += recipe.c + ["Execute(handle, config, {x, dw, dy}, workspace);"] * is_graph
        blocks += ["{", *code, f'Save({output}, "{len(expected)}.out"); }}']
        bits = np.load(path.parent / "out" / entry.row["output_file"]).tobytes()
        expected.append((entry.row["run_name"], bits))
    assert "SPLIT_K" in str(blocks) and "WINOGRAD" in str(blocks)
    # The table of knobs is checked against the header on the way.
    blocks += [
        f"static_assert(CUDNN_KNOB_TYPE_{name} == {i});"
        for i, name in enumerate(KNOBS.values())
        if i < 26
    ]
    compile_with_cuda(CUDNN_HELPERS + PROGRAM % "\n".join(blocks), tmp_path, "CuDNN_LIBRARY")
    subprocess.run([BUILD / "on-stand-in", "a100", "./a.out"], cwd=tmp_path, check=True)
    for number, (name, bits) in enumerate(expected):
        assert (tmp_path / f"{number}.out").read_bytes()[: len(bits)] == bits, name


def pasted_block(path, problem, entry, recipe, folder):
    """C++ that loads the dumped inputs, runs the recipe and saves each output beside its dump."""
    outputs = {name: each["output_file"] for name, each in entry.row.get("outputs", {}).items()}
    only = "dx" if problem.facts["op"].endswith("_grad") else "y"
    outputs = outputs or {only: entry.row["output_file"]}
    lines = [f'void* {name} = Load("/dev/null");' for name in {"y", *outputs}]
    for name, file in entry.row["input_files"].items():
        values = np.load(path.parent / "out" / file)
        (folder / file).write_bytes(values.astype("i4" if name == "index" else "f4").tobytes())
        lines.append(f'void* {name} = Load("{file}");')
    saves = [f'Save({name}, "{file}");' for name, file in outputs.items()]
    return ["{", *lines, *recipe.c, *saves, "}"], list(outputs.values())


@pytest.mark.skipif(SANITIZED, reason="the pasted program is built without the sanitizers")
def test_pasted_calls_of_the_other_operations_give_the_rows_bits(real, tmp_path):
    rows = "softmax log_softmax softmax_grad layer_norm rms_norm layer_norm_grad rms_norm_grad"
    table = ["op,shape", *(f"{op},3x40" for op in rows.split()), "scatter_add,n30_d4_into5"]
    table += [
        f"{op},b2_h2_hkv1_sq3_sk9_d8_causal_window4" for op in ("attention", "attention_grad")
    ]
    (tmp_path / "table.csv").write_text("\n".join(table))
    flags = f"--problems={tmp_path / 'table.csv'}", "--dump=out", "--threads=1"
    has_cudnn = bool(list(BUILD.glob("libdrift_*cudnn*")))
    path = real(*flags, "--backend=portable" + ",cudnn" * has_cudnn, gpu="a100")
    run, files = {"cpu": [], "gpu": [], "cudnn": []}, set()
    for problem, entry, recipe in recipes(path):
        assert recipe.c, entry.title
        if entry.backend == "portable" or "softmax" in problem.name:
            block, saved = pasted_block(path, problem, entry, recipe, tmp_path)
            run["cudnn" if entry.backend == "cudnn" else entry.place] += block
            files.update(saved)
    softmax = """cudnnHandle_t handle; cudnnCreate(&handle);
    cudnnTensorDescriptor_t desc; cudnnCreateTensorDescriptor(&desc);
    cudnnSetTensor4dDescriptor(desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 3, 40, 1, 1);"""
    on_host = """auto Load = [](const char* path) {
      void* data = calloc(kBytes, 1); fread(data, 1, kBytes, fopen(path, "rb")); return data; };
    auto Save = [](void* data, const char* path) { fwrite(data, 1, kBytes, fopen(path, "wb")); };"""
    # The GPU's calls differ from the CPU's in their last lines, and are only compiled.
    body = [*[softmax] * has_cudnn, *run["cudnn"], "if (false) {", *run["gpu"], "}"]
    headers = "#include <drift/portable_cuda.h>\n#include <stdlib.h>\n"
    source = headers + "#include <cudnn.h>\n" * has_cudnn
    source += PROGRAM % "\n".join([*body, on_host, *run["cpu"]])
    ours = [f"-I{ROOT}/kernels/portable/include", BUILD / "kernels/portable/libdrift_portable.a"]
    compile_with_cuda(source, tmp_path, *["CuDNN_LIBRARY"] * has_cudnn, more=[*ours, "-fopenmp"])
    subprocess.run([BUILD / "on-stand-in", "a100", "./a.out"], cwd=tmp_path, check=True)
    assert len(files) >= 15
    for file in files:
        assert (
            (tmp_path / file).read_bytes().startswith(np.load(path.parent / "out" / file).tobytes())
        )
