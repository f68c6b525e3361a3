"""A framework's measured settings. They act on a whole program, so one must serve many problems."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence

from drift import text
from drift.advice.choice import Choice
from drift.advice.recipe import Recipe
from drift.frameworks.torch_settings import SETTINGS
from drift.grouping import grouped
from drift.results import Entry, Problem
from drift.results.invariance import Value, sweeps_of, values_text

TITLES = {"torch": "PyTorch", "jax": "JAX", "numpy": "NumPy"}

_KNOWN_LINES = {line for setting in SETTINGS for line in setting.code}
_KNOWN_LINES |= {f"{name}={value}" for setting in SETTINGS for name, value in setting.env.items()}
_KNOWN_FORMS = re.compile(
    r"torch\.set_num_threads\(\d+\)|(\w+_NUM_THREADS|NPROC)=\d+|import flash_attn"
    r"""|jax\.config\.update\("jax_\w+", (True|"\w+")\)|XLA_FLAGS=--xla_\w+=\w+""",
    re.ASCII,
)


def _lines(entry: Entry, key: str) -> list[str]:
    """Raises KeyError for a line that is not one of drift's own, since it came from a file."""
    lines = str(entry.settings.get(key, "")).splitlines()
    if not all(line in _KNOWN_LINES or _KNOWN_FORMS.fullmatch(line) for line in lines):
        raise KeyError(key)
    return lines


def setting(problem: Problem, entry: Entry) -> Recipe:
    variables = (
        re.sub("^XLA_FLAGS=", r'\g<0>"$XLA_FLAGS "', line) for line in _lines(entry, "env")
    )
    recipe = Recipe(shell=[f"export {variable}" for variable in variables])
    (recipe.pytorch if entry.backend == "torch" else recipe.python).extend(_lines(entry, "code"))
    rivals = (each for each in problem.entries.values() if each.backend == entry.backend)
    usual = {each.settings.get("call") for each in rivals if each.variant.startswith("default/")}
    if (call := entry.settings.get("call")) and call not in usual:
        recipe.notes.append(f"Its call is: {call}")
    return recipe


def _calls(choice: Choice) -> float:
    return float((choice.problem.facts.get("usage") or {}).get("calls") or 1)


def _total_seconds(picks: dict[Choice, Entry]) -> float:
    """Each problem counts as often as the captured program called it."""
    times = (_calls(c) * (c.demands.seconds_of(entry) or math.inf) for c, entry in picks.items())
    return sum(times)


def _on_all(
    choices: Sequence[Choice], entries: Callable[[Choice], list[Entry]]
) -> list[dict[Choice, Entry]]:
    """The variants that every choice has among those entries."""
    by_variant = grouped((e.variant, (c, e)) for c in choices for e in entries(c)).values()
    return [dict(pairs) for pairs in by_variant if len(pairs) == len(choices)]


def _fastest_for_all(choices: Sequence[Choice], threads: object) -> dict[Choice, Entry]:
    fit = _on_all(
        choices, lambda c: [e for e in c.qualified if e.settings.get("threads") == threads]
    )
    return min(fit, key=_total_seconds, default={})


def _steady_batches(picks: dict[Choice, Entry]) -> list[Value]:
    """The sizes that agree with the largest in every problem. Small ones often do not."""
    sweeps = [sweeps_of(e).get("batch") for c, e in picks.items() if "batch" in c.demands.axes]
    if len(sweeps) < len(picks) or not sweeps[0]:
        return []
    *sizes, largest = sweeps[0].values
    steady = [n for n in sizes if all(each and each.holds_on([n, largest]) for each in sweeps)]
    return steady and [*steady, largest]


def _nearest(choices: Sequence[Choice]) -> dict[Choice, Entry]:
    """Of the variants that are right on every problem, the one that qualifies most often."""

    def distance(picks: dict[Choice, Entry]) -> tuple[float, ...]:
        misses = sum(len(choice.misses(entry)) for choice, entry in picks.items())
        return misses, -len(_steady_batches(picks)), _total_seconds(picks)

    return min(_on_all(choices, lambda choice: choice.field), key=distance, default={})


class Common:
    """What to set for all of one framework's problems on one device.

    Settings belong to an operation and a type, so each such group gets its own. The thread count
    is the program's.
    """

    def __init__(self, choices: Sequence[Choice]) -> None:
        self.choices = choices
        groups = grouped(((c.problem.facts["op"], c.problem.facts["dtype"]), c) for c in choices)
        counts = dict.fromkeys(e.settings.get("threads") for c in choices for e in c.qualified)
        plans = [
            {c: e for group in groups.values() for c, e in _fastest_for_all(group, count).items()}
            for count in counts
        ]
        self.picks = min(plans, key=lambda plan: (-len(plan), _total_seconds(plan)), default={})
        self.missed = [choice for choice in choices if choice not in self.picks]
        self.nearest = _nearest(self.missed)
        self.steady_batches = _steady_batches(self.nearest) if self.nearest else []
        self.labels = list(dict.fromkeys(entry.label for entry in self.picks.values()))

    def price(self) -> float | None:
        """The time against that of the framework's default."""
        defaults = {c: e for c in self.picks for e in c.field if e.is_default}
        if not defaults or len(defaults) < len(self.picks):
            return None
        ours, theirs = _total_seconds(self.picks), _total_seconds(defaults)
        return ours / theirs if math.isfinite(ours + theirs) else None

    def sentences(self) -> list[str]:
        missed, lines = self.missed, []
        if self.picks:
            share = f"{len(self.picks):,} of them" if missed else "all of them"
            timed = math.isfinite(_total_seconds(self.picks))
            rank = "the fastest that qualifies" if timed else "which qualifies"
            lines.append(f"Use {text.listing(self.labels)}, {rank} on {share}.")
            if price := self.price():
                lines.append(f"Price: {text.number(price)}x the time of the default, in all.")
            if not timed:
                lines.append("Cannot tell which is fastest, for want of sound times.")
            if len(self.labels) > 1:
                lines.append("Each was measured alone, on its own operation and type.")
        if missed:
            share = f"the other {len(missed):,}" if self.picks else "all of them"
            lines.append(f"No single setting qualifies on {share}.")
        if misses := [(c, e) for c, e in self.nearest.items() if e not in c.qualified]:
            choice, entry = misses[0]
            why = f"On {choice.problem.name}: {text.listing(choice.misses(entry))}."
            lines.append(f"The nearest is {entry.label}, which misses {len(misses):,}. {why}")
        if self.steady_batches:
            sizes = values_text("batch", self.steady_batches)
            lines.append(f"It does give the same bits on each at batch {sizes}, if that is enough.")
        return lines
