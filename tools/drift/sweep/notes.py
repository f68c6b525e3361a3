"""What a reader must know before trusting a sweep's verdict."""

from collections.abc import Iterator, Mapping, Sequence

from drift import text
from drift.comparison.pair import DIFFERENT
from drift.grouping import grouped
from drift.results import Run
from drift.sweep.agreement import SAME, Contrast
from drift.sweep.job import Job
from drift.sweep.request import lacks_gpu

# The beginnings of variables, and the back ends that read them.
_READERS = {
    ("CUBLAS", "CUDNN_", "NVIDIA_TF32_OVERRIDE"): {"cublas", "cublaslt", "cudnn", "torch", "jax"},
    ("OPENBLAS_", "GOTO_NUM_THREADS"): {"openblas", "numpy", "torch"},
    ("ONEDNN_", "DNNL_"): {"onednn", "torch", "jax"},
    ("MKL_",): {"torch", "numpy"},
    ("ATEN_",): {"torch"},
    ("XLA_", "JAX_"): {"jax"},
}


def _absences(run: Run) -> Iterator[str]:
    no_gpu = run.context.get("gpu_unavailable")
    if lacks_gpu(run):
        yield f"no GPU was used, since {no_gpu}"
    for backend, reason in (run.context.get("unavailable_backends") or {}).items():
        if reason != no_gpu:
            yield f"{backend} was unavailable: {reason}"


def _doubts(job: Job, run: Run) -> Iterator[str]:
    given = [name for name, value in job.stack.env.items() if value is not None]
    if unseen := [name for name in given if name not in job.request.variables]:
        yield f"a result does not record {text.listing(unseen)}, so that was not checked"
    backends = {entry.backend for entry in run.entries()}
    unread = [starts for starts, readers in _READERS.items() if not readers & backends]
    if idle := [name for name in given if any(map(name.startswith, unread))]:
        yield f"no row came from a library that reads {text.listing(idle)}"
    if job.stack.container and not job.stack.expect:
        yield "without 'expect', no library was checked"
    if job.kept:
        yield f"kept from {str(run.context.get('date'))[:10]}; delete work/NAME to measure again"
    if changed := job.changed_variables():
        yield f"not measured with the present {text.listing(changed)} of this shell"


def _on_contrast(contrast: Contrast) -> Iterator[str]:
    names = f"{contrast.b.path} and {contrast.a.path}"
    if others := contrast.comparison.other_inputs:
        where = text.listing(others, 2)
        yield f"{names} had different inputs in {where}, so bits are not compared there"
    if contrast.bits() == SAME and (lone := contrast.lone_defaults):
        caution = "so a plain call may still differ"
        yield f"The default of {text.listing(lone)} ran in only one of {names}, {caution}"
    sides = (entry for pair in contrast.with_bits(DIFFERENT) for entry in (pair.a, pair.b))
    if any(entry.runs == 1 and entry.place != "model" for entry in sides):
        yield f"{names} differ in results that ran once, which may vary in any stack; raise --runs"


def notes(runs: Mapping[Job, Run], contrasts: Sequence[Contrast]) -> list[str]:
    found = [f"{job.name}: {words}" for job in runs for words in job.warnings]
    found += [words for run in runs.values() for words in run.warnings()]
    if simulated := [r.path for r in runs.values() if (r.context["gpu"] or {}).get("simulated")]:
        found.append(
            f"{text.listing(simulated, 3)} ran on the stand-in, whose bits and choices of "
            "kernel say nothing about a GPU or a library's version"
        )
    doubts = {job.name: [*_absences(run), *_doubts(job, run)] for job, run in runs.items()}
    remarks = grouped((words, name) for name in doubts for words in doubts[name])
    found += [f"{text.listing(names, 3)}: {words}" for words, names in remarks.items()]
    return found + [words for contrast in contrasts for words in _on_contrast(contrast)]
