"""Pairs two runs' entries, by name and by role, and keeps what has no partner."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable

from drift import text
from drift.comparison import absence, invariance
from drift.comparison import pair as verdicts
from drift.comparison.pair import Pair, Tolerances
from drift.grouping import grouped
from drift.results import Entry, Problem, Run, roles, setup

_NUMBERED = re.compile(r"\b(algo|engine):")
_WON_BY_TIME = {roles.FASTEST, roles.FASTEST_REPEATABLE, roles.MOST_ACCURATE}  # The last, in a tie.
# From what matters most.
_CHANGE_ORDER = (
    ("repeatability", verdicts.WORSE),
    ("accuracy", verdicts.WORSE),
    ("bits", verdicts.DIFFERENT),
    ("speed", verdicts.SLOWER),
)


class Section:
    """One problem on one device of each run."""

    def __init__(
        self, whole: Comparison, problems: tuple[Problem, Problem], a: list[Entry], b: list[Entry]
    ) -> None:
        self.problems, self.entries, self.name = problems, (a, b), problems[0].name
        self.machines = whole.a.machine(a[0]), whole.b.machine(b[0])
        self._tolerances = whole.tolerances
        self.by_name = list(self.paired(*({e.key: e for e in side} for side in (a, b))).values())
        ours, theirs = _role_holders(a, b)
        self.by_role = self.paired(ours, theirs)
        if any(entry.is_spoiled and entry.competes for entry in a + b):  # It may be the fastest.
            for role in self.by_role.keys() & _WON_BY_TIME:
                self.by_role[role].verdicts["speed"] = verdicts.CANNOT_TELL
        lone = (role for role in ours | theirs if role not in self.by_role)
        self.lone_roles = {role: (ours.get(role), theirs.get(role)) for role in lone}
        # Where a library chooses another variant, even a wrong one.
        defaults = self.paired(roles.default_roles(a), roles.default_roles(b))
        self.changed_defaults = {role: p for role, p in defaults.items() if p.a.key != p.b.key}
        # What one and the same call gives in each run. Failing any such, the roles.
        self.calls = [*self.by_name, *self.changed_defaults.values()]
        self.pairs = self.calls or list(self.by_role.values())
        known = [pair.same_inputs for pair in (*self.by_name, *self.by_role.values())]
        self.same_inputs = all(known) if known else a[0].inputs == b[0].inputs
        self.same_bits = shared_outputs(a, b)

    def paired(self, a: dict[str, Entry], b: dict[str, Entry]) -> dict[str, Pair]:
        return {key: Pair(self.problems, a[key], b[key], self._tolerances) for key in a if key in b}

    def importance(self) -> tuple[float, ...]:
        """All zero if nothing changed."""
        pairs = self.pairs
        broken = sum(pair.a.status == "ok" != pair.b.status for pair in pairs)
        sizes = [
            max((1 + p.size_of(aspect) for p in pairs if p.verdicts[aspect] == verdict), default=0)
            for aspect, verdict in _CHANGE_ORDER
        ]
        return (broken, *sizes, sum(pair.changed for pair in pairs))


def shared_outputs(*sides: Iterable[Entry]) -> list[list[Entry]]:
    """Per output that all sides give, an entry of each; those of one name and the fast ones first.

    An entry that may vary proves nothing by one equal output, so it is left out.
    """
    tables: list[dict[object, dict[str, Entry]]] = []
    for entries in sides:
        tables.append({})
        for entry in sorted(entries, key=lambda entry: entry.ranked_seconds or math.inf):
            if entry.is_sound and not entry.may_vary:
                tables[-1].setdefault(entry.output, {})[entry.key] = entry
    found = []
    for groups in ([table.get(key, {}) for table in tables] for key in tables[0]):
        if all(groups):
            names = [name for name in groups[0] if all(name in group for group in groups)]
            found.append([group[(names or [*group])[0]] for group in groups])
    return sorted(found, key=lambda entries: len({entry.key for entry in entries}) > 1)


def _mixes_cards(entries: list[Entry]) -> bool:
    return len({entry.card for entry in entries}) > 1


def _role_holders(a: list[Entry], b: list[Entry]) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """The best of several cards stands for no machine. A named model faces each of a machine's."""
    if any(_mixes_cards(side) or not side[0].holds_roles for side in (a, b)):
        return {}, {}
    roles_a, roles_b = roles.roles(a), roles.roles(b)
    if roles.NAMED_MODEL in roles_a and b[0].place != "model":
        roles_a = dict.fromkeys(roles_b, roles_a[roles.NAMED_MODEL])
    elif roles.NAMED_MODEL in roles_b and a[0].place != "model":
        roles_b = dict.fromkeys(roles_a, roles_b[roles.NAMED_MODEL])
    return roles_a, roles_b


def _model_notes(sections: list[Section]) -> list[str]:
    pairs = (pair for each in sections for pair in (*each.pairs, *each.by_role.values()))
    models = dict.fromkeys(e for pair in pairs for e in (pair.a, pair.b) if e.place == "model")
    names = grouped((e.message, e.label) for e in models if e.status == "ok" and e.message)
    return [f"For {text.listing(dict.fromkeys(each), 2)}: {note}" for note, each in names.items()]


class Comparison:
    """Of run B with the baseline A."""

    def __init__(self, a: Run, b: Run, tolerances: Tolerances) -> None:
        self.a, self.b, self.tolerances = a, b, tolerances
        self.setup = setup.differences(a.context, b.context)
        shared = ((p, b.problems[name]) for name, p in a.problems.items() if name in b.problems)
        sections = (section for problems in shared for section in self._sections(problems))
        self.sections = sorted(sections, key=Section.importance, reverse=True)
        self.pairs = [pair for section in self.sections for pair in section.pairs]
        self.only_in_a, self.only_in_b = absence.unmatched(a, b), absence.unmatched(b, a)
        self.losses = list(absence.losses(a, b, self.only_in_a))
        self.comparable = any(pair.same_inputs for pair in self.pairs)
        self.other_inputs = list(dict.fromkeys(s.name for s in self.sections if not s.same_inputs))
        calls = ((section.name, pair) for section in self.sections for pair in section.calls)
        self.invariances = [found for call in calls for found in invariance.findings(*call)]
        # B's wrong and failed entries, unless A has them so too, and those that nobody could judge.
        before = {(e.problem, e.key, e.status) for e in a.rows() if e.is_broken}
        self.broken = [entry for entry in b.rows() if entry.is_broken]
        self.newly_wrong = [e for e in self.broken if (e.problem, e.key, e.status) not in before]
        self.unclear = [entry for entry in b.rows() if entry.status == "unclear"]
        seeds = [f" (seeds {d.a} and {d.b})" for d in self.setup if d.name == "--seed"]
        self.seeds_text = "".join(seeds)
        self._codes = [run.context.get("fingerprint") or {} for run in (a, b)]
        # A code covers one operation, so it does not matter if only one run has another.
        names = [{entry.problem for entry in run.entries()} for run in (a, b)]
        in_a, in_b = ({name.partition("/")[0] for name in each} for each in names)
        self._same_problems = all(n.partition("/")[0] in in_a ^ in_b for n in names[0] ^ names[1])
        # The back ends with results in A that B could not open, and why.
        reasons = ((lone.entry, b.why_unavailable(lone.entry)) for lone in self.only_in_a)
        self.lost_backends = {entry.backend: reason for entry, reason in reasons if reason}

    def _sections(self, problems: tuple[Problem, Problem]) -> list[Section]:
        a, b = (problem.by_place() for problem in problems)
        # A model gives the same bits everywhere, which would only dilute what the machines show.
        a, b = ({k: v for k, v in side.items() if k != "model"} or side for side in (a, b))
        sides = [(a[place], b[place]) for place in a if place in b]
        if a and b and not sides:  # Such as a CPU against a GPU.
            sides = [(next(iter(a.values())), next(iter(b.values())))]
        if problems[0].observed and problems[1].observed:
            sides.append(([problems[0].observed], [problems[1].observed]))
        return [Section(self, problems, *entries) for entries in sides]

    def mixed_cards(self) -> str | None:
        """What to do, if some problem has no pair because a side holds several cards' models."""
        for index, run in enumerate((self.a, self.b)):
            if any(not s.pairs and _mixes_cards(s.entries[index]) for s in self.sections):
                return f"{run.path} has models of several cards, so choose one with --models"
        return None

    def tally(self, aspect: str) -> Counter[str]:
        return Counter(pair.verdicts[aspect] for pair in self.pairs)

    def lost_gpu(self) -> str | None:
        """Why B has no result from a GPU, where A has. A simulated one does not replace a real."""
        a, b = (
            {e.source for e in run.entries() if e.place == "gpu" and e.status != "failed"}
            for run in (self.a, self.b)
        )
        # A replay, or a variant that was chosen by name, is not meant to stand for a machine.
        partial_view = any(not entry.holds_roles for entry in self.b.entries())
        if not a or "measured" in b or a == b or partial_view:
            return None
        if b:
            return "its GPU is simulated"
        if any(entry.place == "gpu" for entry in self.b.entries()):
            return "every GPU variant failed"
        return str(self.b.context.get("gpu_unavailable") or "nothing ran on it")

    def gpu_bits_unseen(self) -> bool:
        """Whether a run has GPU results, and yet the bits of none were compared."""
        on_gpu = any(entry.place == "gpu" for run in (self.a, self.b) for entry in run.entries())
        judged = (p for p in self.pairs if p.bits in (verdicts.IDENTICAL, verdicts.DIFFERENT))
        return on_gpu and not any("gpu" in (pair.a.place, pair.b.place) for pair in judged)

    def lacks_framework(self) -> bool:
        """Whether the pairs are of the libraries that drift_bench links, and of no framework."""
        entries = [pair.a for pair in self.pairs if pair.a.place in ("cpu", "gpu")]
        linked = any(entry.backend != "kernel" for entry in entries)
        return linked and not any(entry.is_framework for entry in entries)

    def fingerprint(self) -> dict[str, tuple[str | None, str | None]]:
        """Each code in A and in B, or None where it is absent or its variant failed.

        Empty unless both runs have codes, from the same problems and inputs.
        """
        if not all(self._codes) or self.other_inputs or not self._same_problems:
            return {}
        a, b = ({k: None if v == "failed" else v for k, v in each.items()} for each in self._codes)
        return {key: (a.get(key), b.get(key)) for key in a | b}

    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = self.a.warnings() + self.b.warnings()
        if others := text.listing(self.other_inputs, 2):
            where = f"{self.seeds_text} in {others}"
            notes.append(f"The inputs differ{where}, so bits and accuracy are not compared there")
        if all(self._codes) and not self._same_problems:
            notes.append("The fingerprints cover different problems, so their codes are left out")
        with_models = any(e[0].place == "model" for s in self.sections for e in s.entries)
        unremarkable = {"measured"} if with_models else {"measured", "modelled"}
        for run in (self.a, self.b):
            for source in sorted({entry.source for entry in run.entries()} - unremarkable):
                notes.append(f"{run.path} has {source} rows, which ran on no GPU and have no speed")
        for pair in self.pairs:
            if pair.a.place == "observed" and pair.bits != verdicts.NOT_COMPARED:
                same = "the same" if pair.a.digest == pair.b.digest else "different"
                notes.append(f"The two observed outputs have {same} bits")
        paired = (section for section in self.sections if section.pairs)
        if assumed := [s.name for s in paired if all(pair.by_assumption for pair in s.pairs)]:
            why = "no real card's output confirms either model"
            notes.append(f"In {text.listing(assumed, 2)} the two are the same by assumption: {why}")
        notes += _model_notes(self.sections)
        if self.comparable and (advice := self.mixed_cards()):
            notes.append(f"Some problems are not compared: {advice}")
        changed = {difference.name for difference in self.setup}
        numbered = (_NUMBERED.search(pair.a.variant) for pair in self.pairs)
        if changed & {"GPU", "cublas", "cublaslt", "cudnn"} and any(numbered):
            notes.append(
                "An algorithm's number can mean another kernel on another GPU or version, so the "
                "roles are the fairer comparison"
            )
        if sampled := [s.name for s in self.sections if any(p.sampled for p in s.problems)]:
            names = text.listing(dict.fromkeys(sampled), 2)
            notes.append(f"Errors cover a sample of the outputs in {names}")
        if self.lacks_framework():
            notes.append(
                "No framework was compared. PyTorch, JAX and NumPy bring their own libraries, so "
                "their bits may differ all the same: run drift_bench with --python=YOUR_INTERPRETER"
            )
        return list(dict.fromkeys(notes))
