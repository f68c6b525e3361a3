"""cuDNN calls for a variant."""

import re

from drift.advice.recipe import Recipe, whole
from drift.results import Entry, Json, Problem

_COMPUTE_TYPES = {"f16": "CUDNN_DATA_HALF", "f32": "CUDNN_DATA_FLOAT", "f64": "CUDNN_DATA_DOUBLE"}
_MATH_TYPES = "DEFAULT_MATH TENSOR_OP_MATH TENSOR_OP_MATH_ALLOW_CONVERSION FMA_MATH"
# Per pass: the function, its two inputs and its output, and its algorithms' prefix.
PASSES = {
    "conv_fwd": ("Forward", "x w y", "FWD"),
    "conv_dgrad": ("BackwardData", "w dy dx", "BWD_DATA"),
    "conv_wgrad": ("BackwardFilter", "x dy dw", "BWD_FILTER"),
}
_ALGORITHMS = {
    "FWD": "IMPLICIT_GEMM IMPLICIT_PRECOMP_GEMM GEMM DIRECT FFT FFT_TILING WINOGRAD "
    "WINOGRAD_NONFUSED",
    "BWD_DATA": "0 1 FFT FFT_TILING WINOGRAD WINOGRAD_NONFUSED",
    "BWD_FILTER": "0 1 FFT 3 WINOGRAD WINOGRAD_NONFUSED FFT_TILING",
}
# The keys of `settings` and cuDNN's names, in the order of cudnnBackendKnobType_t.
KNOBS = dict(
    pair.split("=")
    for pair in """
    split_k=SPLIT_K swizzle=SWIZZLE tile=TILE_SIZE tex=USE_TEX edge=EDGE kblock=KBLOCK ldga=LDGA
    ldgb=LDGB chunk_k=CHUNK_K split_h=SPLIT_H wino_tile=WINO_TILE multiply=MULTIPLY
    buffers=SPLIT_K_BUF tilek=TILEK stages=STAGES reduce=REDUCTION_MODE cta_split=CTA_SPLIT_K_MODE
    slices=SPLIT_K_SLC index=IDX_MODE sliced=SLICED split_rs=SPLIT_RS single_buffer=SINGLEBUFFER
    ldgc=LDGC specfilt=SPECFILT kernel=KERNEL_CFG workspace=WORKSPACE cga=TILE_CGA cga_m=TILE_CGA_M
    cga_n=TILE_CGA_N block=BLOCK_SIZE occupancy=OCCUPANCY per_thread=ARRAY_SIZE_PER_THREAD
    c_per_block=NUM_C_PER_BLOCK split_cols=SPLIT_COLS tile_rows=TILE_ROWS tile_cols=TILE_COLS
    load=LOAD_SIZE ctas=CTA_COUNT stream_k=STREAM_K split_p=SPLIT_P_SLC tile_m=TILE_M tile_n=TILE_N
    warp_spec=WARP_SPEC_CFG swap_ab=SWAP_AB
    """.split()
)


def _legacy(problem: Problem, entry: Entry, compute_type: str) -> list[str]:
    shape, settings = problem.facts["shape"], entry.settings
    function, tensors, prefix = PASSES[problem.facts["op"]]
    algorithm = dict(enumerate(_ALGORITHMS[prefix].split()))[whole(settings, "algorithm")]
    math_type = dict(enumerate(_MATH_TYPES.split()))[whole(settings, "math_type")]
    first, second, output = (f"{name[-1]}_desc, {name}" for name in tensors.split())
    # cuDNN takes one dimension as two, with a height of 1.
    shape = {"pad_h": 0, "stride_h": 1, "dilation_h": 1, **shape}
    axes = "dhw" if "d" in shape else "hw"
    pad, stride, dilation = (
        ", ".join(str(whole(shape, f"{key}_{x}")) for x in axes)
        for key in ("pad", "stride", "dilation")
    )
    arrays, call = [], f"2dDescriptor(conv, {pad}, {stride}, {dilation}"
    if "d" in shape:
        arrays = [f"const int pad[] = {{{pad}}}, stride[] = {{{stride}}}, dil[] = {{{dilation}}};"]
        call = "NdDescriptor(conv, 3, pad, stride, dil"
    return [
        f"const {'double' if problem.facts['dtype'] == 'f64' else 'float'} one = 1, zero = 0;",
        *arrays,
        f"cudnnSetConvolution{call}, CUDNN_CROSS_CORRELATION, {compute_type});",
        f"cudnnSetConvolutionGroupCount(conv, {whole(shape, 'groups')});",
        f"cudnnSetConvolutionMathType(conv, CUDNN_{math_type});",
        f"cudnnConvolution{function}(handle, &one, {first}, {second}, conv,",
        f"    CUDNN_CONVOLUTION_{prefix}_ALGO_{algorithm}, workspace, {entry.workspace or 0}, "
        f"&zero, {output});",
    ]


def _knobs(settings: Json) -> dict[str, int]:
    """cuDNN's name for each knob that is set, and its value."""
    found = {}
    for key in settings:
        if key == "splitk":
            name = dict(enumerate(KNOBS.values()))[whole(settings, "split_knob")]
            found[f"CUDNN_KNOB_TYPE_{name}"] = whole(settings, key)
        elif key in KNOBS:
            found[f"CUDNN_KNOB_TYPE_{KNOBS[key]}"] = whole(settings, key)
        elif number := re.fullmatch(r"knob([0-9]+)", key):
            found[f"(cudnnBackendKnobType_t){number[1]}"] = whole(settings, key)
    return found


def _set(target: str, attribute: str, kind: str, value: str, count: int = 1) -> str:
    arguments = f"{target}, CUDNN_ATTR_{attribute}, CUDNN_TYPE_{kind}, {count}, {value}"
    return f"cudnnBackendSetAttribute({arguments});"


def _knob_lines(knobs: dict[str, int]) -> list[str]:
    return [
        f"const cudnnBackendKnobType_t types[] = {{{', '.join(knobs)}}};",
        f"const int64_t values[] = {{{', '.join(map(str, knobs.values()))}}};",
        f"cudnnBackendDescriptor_t knobs[{len(knobs)}];",
        f"for (int i = 0; i < {len(knobs)}; ++i) {{",
        "  cudnnBackendCreateDescriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, &knobs[i]);",
        "  " + _set("knobs[i]", "KNOB_CHOICE_KNOB_TYPE", "KNOB_TYPE", "&types[i]"),
        "  " + _set("knobs[i]", "KNOB_CHOICE_KNOB_VALUE", "INT64", "&values[i]"),
        "  cudnnBackendFinalize(knobs[i]);",
        "}",
        _set("config", "ENGINECFG_KNOB_CHOICES", "BACKEND_DESCRIPTOR", "knobs", len(knobs)),
    ]


def _graph(settings: Json, compute_type: str) -> list[str]:
    knobs = _knobs(settings)
    return [
        f"// graph is the finalized operation graph, with the compute type {compute_type}.",
        f"const int64_t index = {whole(settings, 'engine')};",
        "cudnnBackendDescriptor_t engine, config;",
        "cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);",
        _set("engine", "ENGINE_OPERATION_GRAPH", "BACKEND_DESCRIPTOR", "&graph"),
        _set("engine", "ENGINE_GLOBAL_INDEX", "INT64", "&index"),
        "cudnnBackendFinalize(engine);",
        "cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &config);",
        _set("config", "ENGINECFG_ENGINE", "BACKEND_DESCRIPTOR", "&engine"),
        *(_knob_lines(knobs) if knobs else []),
        "cudnnBackendFinalize(config);  // Make the execution plan from it.",
    ]


def _softmax(problem: Problem, settings: Json) -> list[str]:
    op = problem.facts["op"]
    passes = {"softmax": 1, "log_softmax": 1, "softmax_grad": 2}[op]
    algorithm = dict(enumerate(("FAST", "ACCURATE", "LOG")))[whole(settings, "algorithm")]
    mode = dict(enumerate(("INSTANCE", "CHANNEL")))[whole(settings, "mode")]
    start = f"handle, CUDNN_SOFTMAX_{algorithm}, CUDNN_SOFTMAX_MODE_{mode}, &one"
    sizes = ", ".join(str(whole(problem.facts["shape"], key)) for key in ("rows", "width"))
    return [
        f"const float one = 1, zero = 0;  // desc is NCHW, with the sizes {sizes}, 1, 1.",
        f"cudnnSoftmaxForward({start}, desc, x, &zero, desc, y);",
        f"cudnnSoftmaxBackward({start}, desc, y, desc, dy, &zero, desc, dx);",
    ][: 1 + passes]


def library(problem: Problem, entry: Entry) -> Recipe:
    settings, is_convolution = entry.settings, problem.facts["op"] in PASSES
    if settings["api"] == "legacy" and not is_convolution:
        return Recipe(c=_softmax(problem, settings))
    compute_type = _COMPUTE_TYPES[str(settings["compute_type"]) if is_convolution else "f32"]
    if settings["api"] == "legacy":
        return Recipe(c=_legacy(problem, entry, compute_type))
    notes = ["The numbers hold only for this GPU and this version of cuDNN."]
    if forward := settings.get("forward"):
        notes.append(f"The forward pass before it ran on {forward}.")
    if not is_convolution and settings.get("deterministic"):
        notes.append("Build the graph with set_deterministic_algorithm(true).")
    return Recipe(c=_graph(settings, compute_type), notes=notes)
