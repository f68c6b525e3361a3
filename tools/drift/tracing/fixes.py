"""Tries the settings that could make the outputs equal, by running both sides under each."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from typing import Any

from drift.errors import NotPortableError, UsageError
from drift.frameworks.settings import Setting
from drift.frameworks.torch_settings import NO_MATMUL_TF32, SETTINGS
from drift.tracing.answer import Answer, failures, gaps
from drift.tracing.findings import Finding
from drift.tracing.passes import Pass, Passes
from drift.tracing.sides import Change
from drift.tracing.trace_file import COMPILED

_PORTABLE = Setting("portable")
_SEED = Setting("seed", ("torch.manual_seed(0)",))
_ALL_SEEDS = Setting(
    "seed:all",
    ("import random, numpy", "random.seed(0)", "numpy.random.seed(0)", "torch.manual_seed(0)"),
)
_HASH_SEED = Setting("hash_seed", env={"PYTHONHASHSEED": "0"})  # It orders sets of strings.
_EAGER = Setting("eager", ('torch.compiler.set_stance("force_eager")',))
_NO_FAST_PATH = Setting("fast_path:off", ("torch.backends.mha.set_fastpath_enabled(False)",))
# By what they usually cost. Any other comes after these.
_CHEAPEST_FIRST = "environment fast_path deterministic cudnn_deterministic mkl_cbwr:auto_strict"
_CHEAPEST_FIRST += " blas reduced_reduction split_k tf32 matmul_tf32 sdpa eager threads"
_FAST_PATHS = ("aten._transformer_encoder_layer_fwd", "aten._native_multi_head_attention")
_FAMILIES = {"mm": "gemm", "conv": "conv", "attention": "attention"}
_FAMILIES |= dict.fromkeys(["scatter", "index_", "embedding"], "scatter_add")


def _concerns(setting: Setting, cause: Finding) -> bool:
    families = [family for word, family in _FAMILIES.items() if word in cause["op"]]
    if cause["kind"] == "sequence" or cause["op"] == COMPILED or "transformer" in cause["op"]:
        families = ["gemm", "conv", "attention"]
    return any(
        setting.applies("cpu" if device == "cpu" else "gpu", family, dtype)
        for family in families
        for device in cause["devices"].values()
        for dtype in cause["dtypes"].values()
    )


def _cost(setting: Setting) -> int:
    order = _CHEAPEST_FIRST.split()
    return next((i for i, name in enumerate(order) if setting.name.startswith(name)), len(order))


def _candidates(passes: Passes, answer: Answer, plain: Pass) -> list[Setting]:
    causes = [c for c in answer.causes if c["kind"] in ("operation", "sequence")]
    processes = [p for run in plain.runs.values() for p in run.processes if p["process"]]
    found = [
        setting
        for setting in SETTINGS
        if (setting is NO_MATMUL_TF32 or all(setting.name in p["offered"] for p in processes))
        and not (setting.cuts_to or setting.lasting)
        and any(_concerns(setting, cause) for cause in causes)
    ]
    variables = {name: value for p in processes for name, value in p["env"].items()}
    if one_sided := {
        k: v for k, v in variables.items() if any(k not in p["env"] for p in processes)
    }:
        found.append(Setting("environment", env=one_sided))
    hidden = bool(answer.tracing_changed)
    if any(p["compiles"] for p in processes):
        found.append(_EAGER)
    if hidden or any(c["op"] in _FAST_PATHS for c in (*causes, *answer.parted.values())):
        found.append(_NO_FAST_PATH)
    on_cpu = hidden or any("cpu" in cause["devices"].values() for cause in causes)
    if on_cpu and any(p["threads"] > 1 for p in processes):
        one = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        # A variable would lose to one that a command sets itself.
        if passes.sides.are_processes and "NUM_THREADS" not in str(passes.sides.titles):
            found.append(Setting("threads", env=one))
        else:
            found.append(Setting("threads", ("torch.set_num_threads(1)",)))
    return sorted(found, key=_cost)


def _change(settings: Sequence[Setting]) -> Change:
    env = {name: value for setting in settings for name, value in setting.env.items()}
    code = tuple(line for setting in settings for line in setting.code)
    return Change(env, code, _PORTABLE in settings)


def _to_paste(change: Change, in_shell: bool) -> str:
    shell = [f"{name}={shlex.quote(value)}" for name, value in change.env.items()]
    if change.portable:
        shell.append("drift portable -- COMMAND" if in_shell else "with drift.portable(): ...")
    return "\n".join(filter(None, [" ".join(shell), "; ".join(change.code)]))


def _seconds(done: Pass) -> float:
    return sum(max(run.each("seconds"), default=0.0) for run in done.runs.values())


def _digests(done: Pass) -> list[list[str | None]]:
    return [run.each("outputs") for run in done.runs.values()]


def _after_the_model(causes: Sequence[Finding]) -> bool:
    """Where the sides' shapes differ, no output shows what these did."""
    return any(c["kind"] == "operation" and "" in c["names"] and not c["phase"] for c in causes)


class _Trials:
    def __init__(self, passes: Passes, answer: Answer, plain: Pass) -> None:
        self.passes, self.answer, self.plain = passes, answer, plain
        self.known: dict[str, bool] = {}

    def _objection(self, change: Change, doing: str) -> tuple[str, Pass]:
        done = self.passes.both("outputs", doing, change, rehearse=True)
        counts = done.found.counts
        if said := failures(done.runs) + gaps(done.found):
            return said[0], done
        if counts["outputs_differing"]:
            return "the outputs still differ", done
        if not self.answer.outputs["differing"]:  # They were equal before, so they prove nothing.
            traced = self.passes.both("operations", doing, change)
            if traced.found.first or not traced.found.counts["compared"] or failures(traced.runs):
                return "operations still differ", done
        elif not counts["outputs_compared"]:
            return "no output was compared", done
        elif done.found.shared and _after_the_model(self.answer.causes):
            if _after_the_model(self.passes.both("operations", doing, change).found.causes):
                return "operations outside the model still differ", done
        return "", done

    def works(self, *settings: Setting) -> bool:
        change = _change(settings)
        paste = _to_paste(change, self.passes.sides.are_processes)
        if paste not in self.known:
            fix: dict[str, Any] = {"name": "+".join(s.name for s in settings), "setting": paste}
            fix["env"] = None if change.code or change.portable else dict(change.env)
            slowdown = None
            try:
                objection, done = self._objection(change, f"trying {fix['name']}")
                if not objection and self.answer.not_repeatable:  # Once could be luck.
                    objection, again = self._objection(change, f"trying {fix['name']} again")
                    if not objection and _digests(again) != _digests(done):
                        objection = "the outputs change from run to run"
                if _seconds(self.plain) and not failures(done.runs):
                    slowdown = _seconds(done) / _seconds(self.plain)
            except (UsageError, NotPortableError, RuntimeError, ImportError) as error:
                objection = str(error).partition("\n")[0]
            self.known[paste] = not objection
            fix.update(verified=not objection, slowdown=slowdown, reason=objection)
            self.answer.fixes.append(fix)
        return self.known[paste]

    def search(self, base: list[Setting], candidates: list[Setting]) -> None:
        """The first that works alone. Else all together, less each that is not needed."""
        if any(self.works(*base, setting) for setting in candidates):
            return
        kinds = {setting.name.partition(":")[0]: setting for setting in reversed(candidates)}
        chosen = sorted(kinds.values(), key=_cost)
        if len(chosen) > 1 and self.works(*base, *chosen):
            for setting in chosen[::-1]:
                fewer = [other for other in chosen if other is not setting]
                if self.works(*base, *fewer):
                    chosen = fewer


def try_all(passes: Passes, answer: Answer, plain: Pass) -> None:
    if answer.same is not False:
        return
    if failures(plain.runs):
        answer.fix_note = "No setting was tried, since a side fails without one."
        return
    trials, candidates = _Trials(passes, answer, plain), _candidates(passes, answer, plain)
    if not passes.sides.are_processes and any(setting.env for setting in candidates):
        names = sorted({name for setting in candidates for name in setting.env})
        answer.fix_note = f"To try {', '.join(names)}, which is read at the start, give commands."
        candidates = [setting for setting in candidates if not setting.env]
    kinds = {cause["kind"] for cause in answer.causes}
    base = []
    if "random" in kinds or (answer.not_repeatable and kinds & {"input", "weight", "argument"}):
        seeds = [[_SEED], [_ALL_SEEDS]]
        seeds += [[_HASH_SEED], [_HASH_SEED, _ALL_SEEDS]] * passes.sides.are_processes
        if any(trials.works(*settings) for settings in seeds):
            return
        base = [_SEED]
    if kinds & {"operation", "sequence"} or not kinds:
        trials.search(base, candidates)
        eager = [_EAGER] if _EAGER in candidates else []
        trials.works(*base, *eager, _PORTABLE)
        if os.getloadavg()[0] > 1.5 * (os.cpu_count() or 1):
            answer.fix_note += " The machine was overloaded, so the times mean little."
    elif not base:
        answer.fix_note = "No setting can help: the sides compute from different data."
