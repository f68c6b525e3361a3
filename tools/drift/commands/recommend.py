"""Gives the fastest variant that meets your demands, its price, and the setting to paste."""

from __future__ import annotations

import argparse
import functools
import json
import operator
import re
from dataclasses import asdict
from typing import NamedTuple

from drift import errors, flags, output, selection, text
from drift.advice.choice import Choice, Demands
from drift.advice.framework import TITLES, Common
from drift.advice.precision import shortcuts
from drift.advice.recipe import Recipe
from drift.advice.recipes import can_be_called, recipe_for
from drift.grouping import grouped
from drift.results import METRICS, Entry, Json, Run
from drift.results.invariance import AXES, sweeps_of, values_text


class Answer(NamedTuple):
    run: Run
    machine: str
    choice: Choice
    recipe: Recipe | None
    framework: str = ""  # Its rows compete only with each other: a program cannot mix in others.


_UNMEASURED = (
    "No framework was measured. PyTorch, JAX and NumPy bring their own libraries, on which this "
    "advice may have no effect: run drift_bench with --python=YOUR_INTERPRETER."
)
_PORTABLE = (
    "`drift portable -- COMMAND` runs a PyTorch program on kernels whose bits depend on neither "
    "the run, the batch, the threads nor the machine."
)
_WHOLE_PROGRAM = "Your program's other operations were not measured; `drift why` checks all of it."


def _requirements(value: str) -> list[str]:
    for name in (names := flags.listed(value)):
        if name not in ("repeatable", *AXES) and not re.fullmatch(r"env:\w+", name):
            known = ", ".join(["repeatable", *AXES, "env:NAME"])
            raise argparse.ArgumentTypeError(f"invalid choice: {name!r} is not one of {known}")
    return names


def configure(parser: argparse.ArgumentParser) -> None:
    selection.configure(parser)
    use = "repeatable: the same bits in every one of several runs, and not declared to vary; "
    use += "or an axis of drift_bench --vary, such as batch: the same bits at all its values"
    parser.add_argument(
        "--require", type=_requirements, action="extend", default=[], metavar="LIST", help=use
    )
    parser.add_argument("--max-error", type=flags.non_negative, metavar="E")
    flags.add_metric(parser, "max_rel_err", "what --max-error limits")
    parser.add_argument("--max-workspace", type=flags.byte_size, metavar="SIZE", help="as 4MiB")
    use = "also consider variants that compute in fewer bits than their library's default"
    parser.add_argument("--allow-lower-precision", action="store_true", help=use)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def _error(choice: Choice, entry: Entry) -> str:
    return f"{METRICS[choice.demands.metric]} {text.error(choice.demands.error_of(entry))}"


def _figures(choice: Choice, entry: Entry, lead: str = "") -> list[str]:
    """And what a lower precision gains."""
    speed = entry.speed and f"{entry.time_text}, {text.number(entry.speed)} {entry.speed_unit}"
    error = _error(choice, entry) + " (sampled)" * choice.problem.sampled
    figures = [speed or "", error, entry.repeats_text, f"workspace {text.size(entry.workspace)}"]
    lines = [f"{lead}{', '.join(filter(None, figures))}."]
    if found := shortcuts(choice.problem, entry):
        usual = "" if choice.demands.allow_lower_precision else ", like the library's default"
        lines.append(f"Lower precision{usual}: it {text.listing(found)}.")
        full = choice.best_at_full_precision
        if full and (ratio := choice.ratio(full, entry)):
            price = f"{text.number(ratio)}x the time, {_error(choice, full)}"
            lines.append(f"At full precision, use {full.label}: {price}.")
    return lines


def _same_bits_sentences(entry: Entry | None, checked: Demands, asked: Demands) -> list[str]:
    lines = []
    for each in (sweeps_of(entry)[axis] for axis in checked.axes) if entry else ():
        lines.append(
            f"It gave the same bits at {each.axis} {values_text(each.axis, each.demanded)}."
        )
        if each.axis == "batch" and len(outputs := list(each.entry.row.get("outputs", ()))) > 1:
            lines.append(f"Along batch, only {outputs[0]} was compared.")
    if idle := [axis for axis in asked.axes if axis not in checked.axes]:
        lines.append(f"Not checked: {text.listing(idle)}, which was varied for no variant here.")
    return lines


def _invariance_sentences(choice: Choice, asked: Demands) -> list[str]:
    entry = choice.shown
    lines = _same_bits_sentences(entry, choice.demands, asked)
    if entry and (most := choice.demands.workspace_of(entry)) != entry.workspace:
        lines.append(f"To serve all of them, give it a workspace of {most:,} bytes.")
    return lines + [slowdown.sentence() for slowdown in choice.slowdowns]


def _sentences(choice: Choice) -> list[str]:
    if not choice.nearest:
        return ["No variant gave a usable result."]
    if not choice.qualified:
        nearest = f"{choice.nearest.label}: {text.listing(choice.misses(choice.nearest))}"
        amount = text.count(len(choice.field), "variant")
        return [f"None of {amount} qualifies. The nearest is {nearest}."]
    share = f"{len(choice.qualified):,} of {len(choice.field):,}"
    if not (choice.best and choice.fastest and choice.price):
        why = f"{choice.doubt}, so time it again" if choice.spoiled else "no time was measured"
        lines = [f"Cannot tell which is fastest: {why}. {share} qualify."]
        entry = choice.shown
        return lines + (_figures(choice, entry, f"Most accurate: {entry.label}, ") if entry else [])
    lines = [f"Use {choice.best.label}, the fastest that qualifies ({share} do)."]
    lines += _figures(choice, choice.best)
    if choice.best is choice.fastest:
        lines.append("Price: none. It is the fastest overall.")
    else:
        noise = " (within the noise)" if choice.within_noise else ""
        mean = " over both ends" if "batch" in choice.demands.axes else ""
        lines.append(
            f"Price{mean}: {text.number(choice.price)}x the time{noise} of the fastest overall, "
            f"{choice.fastest.label} ({text.listing(choice.misses(choice.fastest))})."
        )
    if doubt := choice.doubt:
        lines.append(f"The ranking is in doubt: {doubt}. Time it again.")
    if choice.spoiled:
        lines.append(f"Not ranked: {text.listing((entry.label for entry in choice.spoiled), 3)}.")
    if choice.best.message:
        lines.append(f"Note: {choice.best.message}.")
    return lines


def _recipe_lines(recipe: Recipe) -> list[str]:
    lines = []
    titles = ("C++", "PyTorch", "Python", "Shell")
    for title, code in zip(titles, (recipe.c, recipe.pytorch, recipe.python, recipe.shell)):
        lines += [f"  {title}:", *(f"    {line}" for line in code)] if code else []
    return lines + [line for note in recipe.notes for line in text.wrapped(note, 2)]


def _block(answer: Answer, subject: str, sentences: list[str], recipe: Recipe | None) -> list[str]:
    within = f", in {TITLES.get(answer.framework, answer.framework)}," if answer.framework else ""
    lines = [text.printable(f"{subject}{within} on {answer.machine}")]
    lines += [line for words in sentences for line in text.wrapped(words, 2)]
    return lines + (_recipe_lines(recipe) if recipe else [])


def _common_recipe(run: Run, common: Common) -> Recipe:
    picks = common.picks or (common.nearest if common.steady_batches else {})
    recipes = (recipe_for(run, choice.problem, entry) for choice, entry in picks.items())
    return functools.reduce(operator.or_, recipes, Recipe())


def _framework_blocks(answers: list[Answer], demands: Demands) -> list[list[str]]:
    first, common = answers[0], Common([answer.choice for answer in answers])
    sentences = common.sentences()
    for choice, entry in common.picks.items():
        sentences += _same_bits_sentences(entry, choice.demands, demands)
        if found := shortcuts(choice.problem, entry):
            sentences.append(f"Lower precision: {entry.label} {text.listing(found)}.")
    subject, recipe = text.count(len(answers), "problem"), _common_recipe(first.run, common)
    for_all = _block(first, subject, list(dict.fromkeys(sentences)), recipe)
    blocks = [for_all if len(answers) > 1 else _problem_block(first, demands)]
    if first.framework == "torch" and (demands.axes or demands.repeatable):
        blocks.append(text.wrapped(_PORTABLE if common.missed else _WHOLE_PROGRAM))
    return blocks


def _problem_block(answer: Answer, demands: Demands) -> list[str]:
    sentences = _sentences(answer.choice) + _invariance_sentences(answer.choice, demands)
    return _block(answer, answer.choice.problem.name, sentences, answer.recipe)


def _by_framework(answers: list[Answer]) -> list[list[Answer]]:
    """Of one file and one device each."""
    keyed = (((each.run, each.machine, each.framework), each) for each in answers if each.framework)
    return list(grouped(keyed).values())


def _as_text(answers: list[Answer], demands: Demands) -> str:
    blocks = [[f"Required: {text.listing(demands.words())}."]] if demands.words() else []
    if len({answer.run for answer in answers}) > 1:
        answers = [each._replace(machine=f"{each.machine} ({each.run.path})") for each in answers]
    frameworks = _by_framework(answers)
    blocks += [block for group in frameworks for block in _framework_blocks(group, demands)]
    linked = [_problem_block(answer, demands) for answer in answers if not answer.framework]
    if frameworks and linked:
        blocks.append(["For a program that calls a library itself:"])
    return text.paragraphs([*blocks, *linked, [] if frameworks else text.wrapped(_UNMEASURED)])


def _all_as_json(answers: list[Answer]) -> list[Json]:
    shared: dict[Choice, Json] = {}
    for group in _by_framework(answers):
        common = Common([answer.choice for answer in group])
        setting = {"price": common.price(), **asdict(_common_recipe(group[0].run, common))}
        shared |= {choice: {"for": entry.name, **setting} for choice, entry in common.picks.items()}
    return [_as_json(each) | {"common_setting": shared.get(each.choice)} for each in answers]


def _as_json(answer: Answer) -> Json:
    run, machine, choice, recipe, framework = answer

    def describe(entry: Entry | None) -> Json | None:
        if entry is None:
            return None
        keys = ("name", "source", "seconds", "disturbance", "repeatable")
        return {key: getattr(entry, key) for key in keys} | {
            choice.demands.metric: choice.demands.error_of(entry),
            "workspace_bytes": entry.workspace,
            "lower_precision": shortcuts(choice.problem, entry),
            "misses": choice.misses(entry),
        }

    holders = ("best", "fastest", "best_at_full_precision")
    return {
        "file": run.path,
        "problem": choice.problem.name,
        "machine": machine,
        "framework": framework or None,
        "variants": len(choice.field),
        "qualified": len(choice.qualified),
        **{key: describe(getattr(choice, key)) for key in holders},
        **{key: getattr(choice, key) for key in ("doubt", "price", "within_noise")},
        "axes": choice.demands.axes,
        "slowdowns": [slowdown._asdict() for slowdown in choice.slowdowns],
        "setting": recipe and choice.shown and {"for": choice.shown.name, **asdict(recipe)},
    }


def _status(answers: list[Answer]) -> int:
    """A problem is answered if any of its devices is, and a framework if one setting serves it."""
    commons = [Common([answer.choice for answer in group]) for group in _by_framework(answers)]
    unserved = {choice for common in commons for choice in common.missed}
    problems = grouped((answer.choice.problem, answer.choice) for answer in answers).values()
    if not all(any(c.qualified and c not in unserved for c in choices) for choices in problems):
        return errors.FAILED
    ranked = all(any(choice.best for choice in choices) for choices in problems)
    return errors.FINE if ranked else errors.CANNOT_TELL


def run(arguments: argparse.Namespace) -> int:
    axes = tuple(dict.fromkeys(name for name in arguments.require if name != "repeatable"))
    repeatable = "repeatable" in arguments.require
    limits = arguments.metric, arguments.max_error, arguments.max_workspace
    demands = Demands(repeatable, *limits, axes, arguments.allow_lower_precision)
    answers = []
    for result in selection.read(arguments):
        for problem in result.problems.values():
            rows = (entry for side in problem.by_place().values() for entry in side)
            fields = grouped(
                ((entry.place, entry.backend * entry.is_framework), entry)
                for entry in rows
                if can_be_called(problem, entry)
            )
            for (_, framework), entries in fields.items():
                swept = {axis for entry in entries for axis in entry.row.get("invariance") or ()}
                applicable = tuple(axis for axis in axes if axis in swept)
                if axes and not applicable:
                    continue
                choice = Choice(problem, entries, demands._replace(axes=applicable))
                shown = choice.shown
                recipe = recipe_for(result, problem, shown, applicable) if shown else None
                machine = result.machine(entries[0])
                answers.append(Answer(result, machine, choice, recipe, framework))
    order = [*TITLES, *sorted({answer.framework for answer in answers}, reverse=True)]
    answers.sort(key=lambda answer: order.index(answer.framework))
    for axis in axes:
        if not any(axis in answer.choice.demands.axes for answer in answers):
            raise errors.NothingToShow(f"no variant here was run with drift_bench --vary={axis}")
    if not answers:
        raise errors.NothingToShow(
            "no variant here is one that a program can call: there are only reference rows, "
            "teaching kernels, models, replays, observed outputs or trainings"
        )
    if arguments.format == "json":
        output.emit(json.dumps(_all_as_json(answers), indent=1) + "\n")
    else:
        output.emit(_as_text(answers, demands) + "\n")
    return _status(answers)
