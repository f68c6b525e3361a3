"""One variant on one problem, with its repetitions merged."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable

from drift import text
from drift.results.document import Json
from drift.results.training import Training

METRICS = {
    "max_rel_err": "max relative error",
    "l2_rel_err": "L2 relative error",
    "max_scaled_err": "max scaled error",
    "max_abs_err": "max absolute error",
}
# Fewer samples say too little about their own spread.
FEWEST_SAMPLES = 3
BUSY = "the machine was busy"
_PORTABLE_ISA = re.compile(r"^portable/(sse2|avx2|avx512)(?=/threads:)")
_SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_PLACES_BY_SOURCE = {"modelled": "model", "observed": "observed"}


def key_of(name: str) -> str:
    """`portable` promises the same bits on every instruction set, so all pair as one."""
    return _PORTABLE_ISA.sub("portable/cpu", name)


def _migrated(row: Json, is_sound: bool, may_vary: bool) -> Json:
    """drift_bench stores the rules that rank a row. Its first release did not."""
    if "contends" in row:
        return row
    on_a_device = row["source"] not in _PLACES_BY_SOURCE
    return {
        "teaching": row["backend"] == "splitk",
        "contends": is_sound and on_a_device and not row["is_reference"],
        "repeated": (row["runs"] or 0) > 1 and row["distinct"] == 1 and not may_vary,
    } | row


class Entry:
    def __init__(self, rows: list[Json], flops: float) -> None:
        """From all the rows of one variant. A file may hold its aggregates alone."""
        repetitions = [row for row in rows if row["run_type"] == "iteration"]
        row = (repetitions or rows)[0]
        self.problem: str = row["problem"]
        self.backend: str = row["backend"]
        self.variant: str = row["variant"]
        self.name = f"{self.backend}/{self.variant}"
        self.key = key_of(self.name)  # What pairs it with an entry of another run.
        self.source: str = row["source"]
        self.status: str = row["status"]
        self.message: str = row["message"]
        self.digest: str | None = row["digest"]
        self.inputs: str | None = row["input_digest"]
        self.output = self.inputs, self.digest  # Equal for the same bits from the same inputs.
        self.error: float | None = row["l2_rel_err"]
        self.workspace: int | None = row["workspace_bytes"]
        self.runs, self.distinct = int(row["runs"] or 0), int(row["distinct"] or 0)
        self.settings: Json = row["settings"]
        self.declared: Json = row["declared"]
        self.overflowed = (row["limit"] or {}).get("result") == "overflow"
        self.is_broken = self.status in ("wrong", "failed")
        self.is_sound = self.status == "ok" and not self.overflowed
        # Seen or declared not to repeat.
        self.may_vary = self.distinct > 1 or self.declared["repeatable"] is False
        self.row = row = _migrated(row, self.is_sound, self.may_vary)
        self.repeatable, self.is_teaching = bool(row.get("repeated")), bool(row.get("teaching"))
        self.is_framework = bool(row.get("framework")) and self.backend != "kernel"
        self.is_reference: bool = row["is_reference"]
        self.is_default: bool = row["is_default"]
        # Only entries of one place compete: "gpu", "cpu", or "model" for a model of a GPU.
        self.place: str = _PLACES_BY_SOURCE.get(self.source, row["device"])
        ran_nowhere = self.place in ("model", "observed")
        self.workspace_text = "-" if ran_nowhere else text.size(self.workspace)
        self.competes: bool = self.is_sound if self.place == "model" else row["contends"]
        self.evidence: str | None = row.get("evidence")  # Of a model, as are the next three.
        self.card: str | None = row.get("modelled_card")
        self.is_fma_chain = self.place == "model" and self.settings.get("step_length") == 1
        self.is_named_model = False  # By --models, and without further settings.
        facts = row.get("training")
        self.training = Training._make(map(facts.get, Training._fields)) if facts else None
        self.recipe: Json | None = row.get("recipe")  # From --explain.
        self.is_replay = self.backend == "replay"
        self.holds_roles = not self.is_replay  # Nor does one chosen by --variants.
        self.original_place = self.place  # For a replay, where the variant ran that it replays.
        if self.is_replay and self.settings.get("original_source") != "modelled":
            self.original_place = "gpu" if self.settings.get("original_device") == "gpu" else "cpu"
        words = [self.source, self.evidence, self.status, self.overflowed and "overflowed"]
        words.append(self.settings.get("recipe_status") == "partial" and "partial")
        marks = ", ".join(str(word) for word in words if word and word not in ("measured", "ok"))
        # The name, with what must be said wherever it is shown.
        self.label = f"{self.name} [{marks}]" if marks else self.name
        self.title = f"{self.problem}/{self.label}"

        # Each is None unless it was measured. The noise is the time's deviation over its mean.
        self.seconds = self.noise = self.gflops = self.gbytes = self.disturbance = None
        mean, deviation = _from_repetitions(repetitions) if repetitions else _from_aggregates(rows)
        if self.source == "measured" and self.status != "failed" and 0 < mean < math.inf:
            self.seconds, self.gflops = mean, flops / mean / 1e9
            self.noise = None if deviation is None else deviation / mean
            self.disturbance = _disturbance(repetitions or [row])
            if row.get("gbytes_per_second"):
                self.gbytes = row["gbytes_per_second"] * _seconds(row, row["real_time"]) / mean
        # The machine's load spoiled the time. A lesser disturbance only puts a ranking in doubt.
        self.is_spoiled = bool(self.seconds) and any(each.get("disturbed") for each in rows)
        self.ranked_seconds = None if self.is_spoiled else self.seconds
        self.disturbance = BUSY if self.is_spoiled else self.disturbance
        # An operation that is bound by memory is judged by the bytes that it moves.
        self.speed: float | None = self.gbytes or self.gflops
        self.speed_unit = "GB/s" if self.gbytes else "GFLOP/s"

    @property
    def repeats_text(self) -> str:
        if self.distinct > 1:
            return f"{self.distinct} outputs in {self.runs} runs"
        if self.runs == 0:
            return "-"
        seen = f"same in {self.runs} runs" if self.runs > 1 else "1 run"
        return f"{seen}, declared to vary" if self.may_vary else seen

    @property
    def time_text(self) -> str:
        spread = "" if self.noise is None else f" +-{text.percent(self.noise)}"
        return text.seconds(self.seconds) + spread + " (disturbed)" * bool(self.disturbance)

    @property
    def dagger(self) -> str:
        """The mark that `disturbed` explains."""
        return " \N{DAGGER}" * bool(self.disturbance)


def graded(words: str, entries: Iterable[Entry]) -> str:
    """With the grades of evidence of those entries that are models."""
    grades = dict.fromkeys(entry.evidence for entry in entries if entry.evidence)
    return f"{words} ({', '.join(grades)})" if grades else words


def same_by_assumption(a: Entry, b: Entry) -> bool:
    """Two cards agree because both were given one chain of FMAs. Units agree by arithmetic."""
    assumed = a.is_fma_chain and b.is_fma_chain and "assumed" in (a.evidence, b.evidence)
    return assumed and a.card != b.card and a.output == b.output


def disturbed(entries: Collection[Entry]) -> str:
    """A sentence on the times that should not be trusted, or nothing."""
    causes = [entry.disturbance for entry in entries if entry.disturbance]
    words = f"For {len(causes):,} of the times, {' or '.join(dict.fromkeys(causes))}"
    spoiled = text.tallied((sum(entry.is_spoiled for entry in entries), "not ranked"))
    return f"\N{DAGGER} {'; '.join([words, *spoiled])}." if causes else ""


def _seconds(row: Json, value: float) -> float:
    return value * _SECONDS_PER_UNIT[row["time_unit"]]


def _from_repetitions(rows: list[Json]) -> tuple[float, float | None]:
    """The mean and the deviation. That holds the spread within repetitions and between them."""
    times = [_seconds(row, row["real_time"]) for row in rows]
    mean = sum(times) / len(rows)
    deviations = [time - mean for time in times]
    deviations += [_seconds(row, (row["spread"] or {}).get("stddev") or 0) for row in rows]
    samples = sum(row["spread"]["samples"] if row["spread"] else 1 for row in rows)
    deviation = math.hypot(*deviations) / math.sqrt(len(rows))
    return mean, deviation if samples >= FEWEST_SAMPLES else None


def _from_aggregates(rows: list[Json]) -> tuple[float, float | None]:
    """The `stddev` aggregate is only that of the repetitions' means, so it is not the noise."""
    named = {row.get("aggregate_name"): row for row in rows}
    if not (row := named.get("mean") or named.get("median")):
        return 0.0, None
    spread = row.get("spread") or {}
    known = spread.get("stddev") is not None and spread["samples"] >= FEWEST_SAMPLES
    return _seconds(row, row["real_time"]), _seconds(row, spread["stddev"]) if known else None


def _disturbance(rows: list[Json]) -> str | None:
    """Why the time should not decide a comparison."""
    if any((row.get("gpu_timing") or {}).get("throttled_kept") for row in rows):
        return "the GPU was throttled"
    single = rows[0]["device"] == "cpu" and rows[0]["settings"].get("threads") == 1
    on_cpu = sum(row.get("cpu_time") or row["real_time"] for row in rows)
    return BUSY if single and on_cpu < 0.9 * sum(row["real_time"] for row in rows) else None
