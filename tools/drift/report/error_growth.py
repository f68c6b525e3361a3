"""How error grows with the length of a sum, and with the number of pieces it is split into."""

import re
import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from drift.grouping import grouped
from drift.report import marks
from drift.report.scales import Scale
from drift.report.sheet import Sheet
from drift.report.subject import Drawing, Field, Look, drawing
from drift.results import Entry, Problem, graded, roles

_DASHES = ("-", "--", "-.", ":")
MOST_LINES = 8
_LENGTHS = {"gemm": "K", "attention": "Keys", "attention_grad": "Keys"}

Points = list[tuple[int, float]]


def _count_label(value: float) -> str:
    return f"{value / 2**20:.0f}Mi" if value >= 2**20 else f"{value:.0f}"


def _plot(
    sheet: Sheet, axes: Any, series: dict[str, tuple[int, Points]], others: Points, words: str
) -> None:
    """A series has the index of its mark. Its line goes through the median at each x."""
    everything = [point for _, points in series.values() for point in points] + others
    x_scale = Scale((x for x, _ in everything), 6, binary=True, show=_count_label)
    y_scale = Scale((y for _, y in everything), 6)
    legend = []
    for order, (name, (index, points)) in enumerate(series.items()):
        # Hollow and of falling sizes, so that series which coincide can all be seen.
        style = marks.mark(index, fillstyle="none", markersize=max(5.5 - order, 3), zorder=3)
        line = {"linestyle": _DASHES[order % len(_DASHES)], "linewidth": 0.9}
        xs = sorted({x for x, _ in points})
        middles = [statistics.median(y for x, y in points if x == at) for at in xs]
        axes.plot(xs, [y_scale(y) for y in middles], color=style["color"], **line)
        axes.plot([x for x, _ in points], [y_scale(y) for _, y in points], **style)
        legend.append((name, {**style, **line}))
    if others:
        axes.plot(*zip(*sorted({(x, y_scale(y)) for x, y in others})), **marks.OTHERS)
        legend.append((words, marks.OTHERS))
    x_scale.apply(axes, "x")
    y_scale.apply(axes, "y")
    sheet.legend(legend)


def _error_against_terms(family: str, fields: list[Field], look: Look) -> Drawing:
    named: dict[str, Points] = {}
    keys: dict[str, str] = {}
    others: Points = []
    sheet = Sheet(look.width)
    any_default = any(roles.defaults(field.entries) for field in fields)
    for field in fields:
        entries = look.judged(field.entries)
        names = {entry: role for role, entry in roles.default_roles(entries).items()}
        for entry in entries:
            point = (field.problem.terms or 0, look.error(entry))
            # A teaching kernel of `sum` has no library to give a default, so its method names it.
            name = names.get(entry) or str(entry.settings.get("method", "")) * entry.is_teaching
            if not (name or any_default) and (entry.label in named or len(named) < MOST_LINES):
                name = entry.label
            if name and name not in keys:  # A back end's first line has its usual mark.
                keys[name] = name if entry.backend in keys.values() else entry.backend
            (named.setdefault(name, []) if name else others).append(point)
            if not name:
                sheet.unnamed.append(f"{entry.title}: {point[0]} terms, error {point[1]:.3g}")
    indices = marks.backend_indices(list(keys.values()))
    length = _LENGTHS.get(fields[0].problem.facts["op"], "Terms in a sum")
    axes = sheet.plot(length, fields[0].marked(look.error_label))
    series = {name: (indices[keys[name]], named[name]) for name in named}
    _plot(sheet, axes, series, others, "other variants")
    caption = f"error against the length of an output's sum, over {len(fields)} problems whose "
    caption += "other sizes may differ too."
    widest = max(fields, key=lambda field: field.problem.sampled)
    whole = widest._replace(entries=[entry for field in fields for entry in field.entries])
    return drawing("error-k", family, [whole], caption, sheet)._replace(machine=whole.machine)


def family(problem: Problem) -> str:
    facts = problem.facts
    types = " to ".join(dict.fromkeys([facts["dtype"], facts["out_dtype"]]))
    return f"{facts['op']}, {types}, {facts['input']} inputs"


def all_but_length(problem: Problem) -> tuple[object, ...]:
    """Equal for problems that differ only in their length, which a prefill's queries follow."""
    shape = problem.facts["shape"]
    if "keys" not in shape:
        return family(problem), problem.facts["flops"] / problem.terms
    sizes = (shape[key] for key in ("batch", "heads", "kv_heads", "width", "causal", "window"))
    return family(problem), *sizes, shape["queries"] != shape["keys"] and shape["queries"]


def error_against_terms(fields: Iterable[Field], look: Look) -> Iterator[Drawing]:
    """One figure per machine and family of problems that has several lengths."""
    usable = (field for field in fields if field.problem.terms and look.judged(field.entries))
    for (name, _), members in grouped(((family(f.problem), f.machine), f) for f in usable).items():
        if len({field.problem.terms for field in members}) > 1:
            yield _error_against_terms(name, members, look)


def _splits(entry: Entry) -> int:
    """0 if the variant does not say, or leaves it to the library."""
    splits = entry.settings.get("splitk")
    return splits if type(splits) is int and splits > 0 else 0


def _kernel(entry: Entry) -> str:
    unsplit = entry.row.get("unsplit_variant") or entry.variant
    return entry.backend if entry.is_teaching else f"{entry.backend}/{unsplit}"


def _scheme(entry: Entry) -> str:
    """How the pieces are added. cuDNN's count of buffers follows the count of pieces."""
    words = re.findall(r"reduce:\w+", entry.variant)
    if buffers := re.search(r"buffers:(\w+)", entry.variant):
        words.append("one buffer" if buffers[1] == "1" else "several buffers")
    return ", ".join(words) or "split"


def error_against_splits(field: Field, look: Look) -> Iterator[Drawing]:
    judged = look.judged(field.entries)
    split = grouped((_kernel(entry), entry) for entry in judged if _splits(entry) > 1)
    if not split:
        return
    kernel = max(split, key=lambda name: (not split[name][0].is_teaching, len(split[name])))
    whole = [entry for entry in judged if _splits(entry) == 1 and _kernel(entry) == kernel]
    note = f"Lines: {graded(kernel, [*whole, *split[kernel]])}"
    if split[kernel][0].is_teaching:  # Each of its parts is summed in portable's order.
        whole = [entry for entry in judged if entry.backend == "portable"][:1]
        note += "; one piece is portable" if whole else ""
    start = [(1, look.error(entry)) for entry in whole]
    schemes = grouped((_scheme(e), (_splits(e), look.error(e))) for e in split[kernel])
    series = {name: (index, start + schemes[name]) for index, name in enumerate(sorted(schemes))}
    rest = [entry for entry in judged if _splits(entry) and _kernel(entry) != kernel]
    others = [(_splits(entry), look.error(entry)) for entry in rest]
    sheet = Sheet(look.width)
    sheet.unnamed = [f"{e.label}: {n} pieces, error {y:.3g}" for e, (n, y) in zip(rest, others)]
    axes = sheet.plot("Pieces that K is split into", field.marked(look.error_label))
    _plot(sheet, axes, series, others, "other kernels")
    sheet.remark(f"{note}.")
    caption = "error against the split count, by reduction scheme, with lines for one kernel."
    yield field.drawing("error-splits", caption, sheet)
