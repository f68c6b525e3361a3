"""The list of figures."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

from drift.grouping import grouped
from drift.report import across_machines, error_growth, invariance, trade_offs, training, trees
from drift.report.subject import Drawing, Field, Look

_Draw = Callable[[list[Field], Look], Iterator[Drawing]]


def _per_machine(draw: Callable[[Field, Look], Iterator[Drawing]]) -> _Draw:
    return lambda fields, look: (drawing for field in fields for drawing in draw(field, look))


_FOR_KERNELS: dict[str, _Draw] = {
    "throughput": _per_machine(trade_offs.throughput_against_error),
    "workspace": _per_machine(trade_offs.time_against_workspace),
    "error-splits": _per_machine(error_growth.error_against_splits),
    "invariance": _per_machine(invariance.strips_by_axis),
    "machines": across_machines.side_by_side,
    "bits": across_machines.shared_bits,
    "tree": _per_machine(trees.summation_trees),
}
# A training's time and its error rank no kernels.
_FOR_TRAININGS = {"training": training.drift_over_steps, "bits": across_machines.shared_bits}
# How many of each kind a report has unless more are asked for.
_FEW = {"throughput": 2, "machines": 1, "bits": 1, "error-k": 1, "training": 2}
_FEW |= {"invariance": 3, "tree": 1}


def _longest_series(problems: dict[str, list[Field]]) -> dict[str, list[Field]]:
    """Three or more that differ only in the length of their sums, or none."""
    known = (fields[0].problem for fields in problems.values())
    keyed = ((error_growth.all_but_length(p), p.name) for p in known if p.terms)
    names = max(grouped(keyed).values(), key=len, default=[])
    return {name: problems[name] for name in names if len(names) > 2}


def few_drawings(problems: dict[str, list[Field]], look: Look) -> Iterator[Drawing]:
    """Of the largest problem that allows each, among those that ran on the most machines."""
    interest = {name: (len(f), f[0].problem.facts["flops"]) for name, f in problems.items()}
    ordered = dict(sorted(problems.items(), key=lambda item: interest[item[0]], reverse=True))
    for kind, most in _FEW.items():
        chosen = _longest_series(ordered) if kind == "error-k" else ordered
        found = list(islice(drawings(chosen, [kind], len(chosen), look), most))
        yield from (e for e in found if e.subject == found[0].subject or kind == "training")


def drawings(
    problems: dict[str, list[Field]], kinds: Collection[str], most_problems: int, look: Look
) -> Iterator[Drawing]:
    """Each that the results allow. Use it inside `house_style`."""
    for fields in list(problems.values())[:most_problems]:
        makers = _FOR_TRAININGS if fields[0].problem.is_training else _FOR_KERNELS
        yield from (each for kind in makers if kind in kinds for each in makers[kind](fields, look))
    if "error-k" in kinds:
        everything = (field for fields in problems.values() for field in fields)
        yield from error_growth.error_against_terms(everything, look)
