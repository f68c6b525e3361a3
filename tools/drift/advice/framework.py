"""A framework's measured settings. They act on a whole program, so one must serve many problems."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from drift import text
from drift.advice.choice import Choice
from drift.advice.recipe import Recipe
from drift.frameworks.torch_settings import SETTINGS
from drift.grouping import grouped
from drift.results import Entry, Problem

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
    if not (recipe.shell or recipe.pytorch or recipe.python):
        recipe.notes.append("It needs no setting.")
    if call := entry.settings.get("call"):
        recipe.notes.append(f"The call that was measured: {call}")
    return recipe


def _calls(choice: Choice) -> float:
    return float((choice.problem.facts.get("usage") or {}).get("calls") or 1)


def _total_seconds(picks: dict[Choice, Entry]) -> float:
    """Each problem counts as often as the captured program called it."""
    times = (_calls(c) * (c.demands.seconds_of(entry) or math.inf) for c, entry in picks.items())
    return sum(times)


def _fastest_for_all(choices: Sequence[Choice], threads: object) -> dict[Choice, Entry]:
    """Empty unless one variant qualifies in every choice."""
    pairs = ((c, e) for c in choices for e in c.qualified if e.settings.get("threads") == threads)
    by_variant = map(dict, grouped((pair[1].variant, pair) for pair in pairs).values())
    whole = (picks for picks in by_variant if len(picks) == len(choices))
    return min(whole, key=_total_seconds, default={})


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
        self.labels = list(dict.fromkeys(entry.label for entry in self.picks.values()))

    def price(self) -> float | None:
        """The time against that of the framework's default."""
        defaults = {c: e for c in self.picks for e in c.field if e.is_default}
        if not defaults or len(defaults) < len(self.picks):
            return None
        ours, theirs = _total_seconds(self.picks), _total_seconds(defaults)
        return ours / theirs if math.isfinite(ours + theirs) else None

    def sentences(self) -> list[str]:
        missed = [choice.problem.name for choice in self.choices if choice not in self.picks]
        lines = []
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
            lines.append(f"No one setting qualifies on {text.listing(missed, 3)}.")
        return lines
