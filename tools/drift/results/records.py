"""Flat records, one per variant and problem."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator

from drift.grouping import grouped
from drift.results import Entry, FilePath, Json, Problem, Run, read_run
from drift.results.invariance import sweeps_of
from drift.results.roles import roles

_ENTRY_KEYS = (
    *("backend", "variant", "source", "status", "overflowed", "is_default", "is_reference"),
    *("competes", "seconds", "noise", "disturbance", "gflops", "repeatable"),
)
_ROW_KEYS = (
    *("max_rel_err", "max_scaled_err", "l2_rel_err", "max_abs_err", "worst_max_rel_err"),
    *("broken_zeros", "runs", "distinct", "input_bits", "workspace_bytes", "digest"),
    *("device", "input_digest", "message", "modelled_card", "evidence"),
)
_TRAINING_KEYS = ("first_diverging_step", "final_accuracy", "changed_predictions", "yardstick")


def _record(run: Run, problem: Problem, entry: Entry, held: list[str]) -> Json:
    nested = dict(shape=problem.facts["shape"], setting=entry.settings, declared=entry.declared)
    nested["limit"] = entry.row.get("limit") or {}
    nested |= {f"output_{name}": figures for name, figures in entry.row.get("outputs", {}).items()}
    return {
        "file": run.path,
        "machine": run.machine(entry),
        "name": entry.row["run_name"],
        "problem": problem.name,
        **{key: problem.facts[key] for key in ("op", "dtype", "out_dtype", "input")},
        "terms": problem.terms,
        **{key: getattr(entry, key) for key in _ENTRY_KEYS},
        "gbytes_per_second": entry.gbytes,
        "roles": ", ".join(held),
        **{key: entry.row.get(key) for key in _ROW_KEYS},
        **{key: getattr(entry.training, key) for key in _TRAINING_KEYS if entry.training},
        "invariant_to": ", ".join(axis for axis, sweep in sweeps_of(entry).items() if sweep.holds),
        "errors_sampled": problem.sampled,
        "seed": run.context["seed"],
        "complete": run.context["complete"],
        **{f"{prefix}_{k}": v for prefix, facts in nested.items() for k, v in facts.items()},
    }


def records_of(run: Run) -> Iterator[Json]:
    for problem in run.problems.values():
        holders = (each for side in problem.by_place().values() for each in roles(side).items())
        held = grouped((entry.name, role) for role, entry in holders)
        for entry in filter(None, [*problem.entries.values(), problem.observed]):
            yield _record(run, problem, entry, held.get(entry.name, []))


def load(*paths: FilePath | Iterable[FilePath]) -> list[Json]:
    """Reads result files into records for `pandas.DataFrame`; docs/compare.md lists the keys.

    Repetitions are merged. `seconds` and `gflops` are None unless the row was measured.
    A bad file raises UsageError, and an incomplete one gives a warning.
    """
    found: list[Json] = []
    for group in paths:
        for path in [group] if isinstance(group, (str, os.PathLike)) else group:
            run = read_run(path)
            for warning in run.warnings():
                warnings.warn(warning, stacklevel=2)
            found += records_of(run)
    return found
