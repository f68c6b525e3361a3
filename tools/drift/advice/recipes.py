"""The list of back ends that a user's program can call."""

from collections.abc import Callable

from drift import text
from drift.advice import cpu, cublas, cudnn, framework, portable, pytorch
from drift.advice.recipe import Recipe
from drift.results import Entry, Problem, Run

# Each back end's maker, and the prefixes of the variables that its library reads.
_BACKENDS: dict[str, tuple[Callable[[Problem, Entry], Recipe], tuple[str, ...]]] = {
    "cublas": (cublas.classic, ("CUBLAS", "NVIDIA_")),
    "cublaslt": (cublas.lt, ("CUBLAS", "NVIDIA_")),
    "cudnn": (cudnn.library, ("CUDNN", "NVIDIA_")),
    "eigen": (cpu.eigen, ()),
    "openblas": (cpu.openblas, ("OPENBLAS_",)),
    "onednn": (cpu.onednn, ("ONEDNN_", "DNNL_")),
    "portable": (portable.library, ()),
    "torch": (framework.setting, ("ATEN_", "MKL_", "ONEDNN_", "DNNL_", "CUBLAS", "NVIDIA_")),
    "jax": (framework.setting, ("XLA_", "JAX_", "NVIDIA_")),
    "numpy": (framework.setting, ("NPY_", "OPENBLAS_", "MKL_")),
    "kernel": (lambda *_: Recipe(notes=["It is your own kernel."]), ()),
}
_SWITCHES = {"cublas": pytorch.gemm, "cublaslt": pytorch.gemm, "cudnn": pytorch.convolution}


def can_be_called(problem: Problem, entry: Entry) -> bool:
    """Teaching kernels, models, replays and trainings exist only inside drift_bench."""
    inside = entry.is_teaching or entry.is_reference or entry.is_replay or problem.is_training
    return entry.place in ("cpu", "gpu") and not inside


def recipe_for(run: Run, problem: Problem, entry: Entry, axes: tuple[str, ...] = ()) -> Recipe:
    """`axes` are those along which the bits must hold."""
    has_switches = problem.facts["op"] in ("gemm", *cudnn.PASSES)
    switches = _SWITCHES.get(entry.backend) if has_switches else None
    if any(e.backend == "torch" and e.place == entry.place for e in problem.entries.values()):
        switches = None  # They are a guess at what PyTorch's own rows have measured.
    try:
        make, prefixes = _BACKENDS[entry.backend]
        recipe = make(problem, entry)
        for_pytorch = switches(problem, entry, axes) if switches else Recipe()
    except KeyError:
        settings = text.listing(f"{k}={v}" for k, v in entry.settings.items()) or "none"
        return Recipe(notes=[f"drift has no code to paste for it. Its settings: {settings}."])
    if chosen := entry.settings.get("chosen"):
        request = entry.variant.partition("choice:")[2].partition("/")[0]
        note = f"Pin nothing: ask the library for its '{request}' choice, which here was {chosen}."
        recipe = Recipe(shell=recipe.shell, notes=[note])
    recipe += for_pytorch
    environment = run.context["environment"].items()
    if variables := [f"{k}={v}" for k, v in environment if k.startswith(prefixes)]:
        recipe.notes.append(f"It ran with {text.listing(variables)}.")
    return recipe
