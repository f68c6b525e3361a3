"""The report, in under 25 lines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from drift import text
from drift.grouping import grouped
from drift.tracing.findings import Finding
from drift.tracing.trace_file import COMPILED, MAIN, ROOT

if TYPE_CHECKING:
    from drift.tracing.answer import Answer

_MOST_LINES = 24
_KINDS = {
    "input": "an input differs",
    "weight": "a weight differs",
    "random": "a random draw differs",
    "argument": "an argument differs",
    "unshared": "reads samples or positions that only one side has",
}


def _either(a: object, b: object) -> str:
    return str(a) if a == b else f"{a}|{b}"


def _tensor(a: str, b: str) -> str:
    """f32[9|72,768], from f32[9,768] and f32[72,768]."""
    (type_a, *sizes_a), (type_b, *sizes_b) = (
        t.rstrip("]").replace("[", ",").split(",") for t in (a, b)
    )
    if len(sizes_a) != len(sizes_b):
        return _either(a, b)
    return f"{_either(type_a, type_b)}[{','.join(map(_either, sizes_a, sizes_b))}]"


def _result(finding: Finding) -> str:
    shapes, dtypes = finding["shapes"], finding["dtypes"]
    return _tensor(*(f"{dtypes[x]}[{','.join(map(str, shapes[x]))}]" for x in "AB"))


def _inputs(finding: Finding) -> list[str]:
    a, b = finding["inputs"].values()
    return list(map(_tensor, a, b))


def module_of(finding: Finding) -> str:
    return str(finding["model"] if finding["module"] == ROOT else finding["module"])


def _where(finding: Finding) -> str:
    words = finding["op"]
    if finding["phase"]:
        words += f" in the {finding['phase']}" + " pass" * (finding["phase"] == "backward")
    if module := module_of(finding):
        words += f" of {module}" if finding["phase"] else f" in {module}"
    if finding.get("process", MAIN) != MAIN:
        words += f" on {finding['process']}"
    if finding["source"]:
        words += f", at {finding['source']}" + (f" ({finding['site']})" if finding["site"] else "")
    return str(words)


def size_of(finding: dict[str, Any]) -> str:
    if finding["non_finite"]:
        return "NaN or inf"
    if finding["max_abs_diff"] is not None:
        return text.error(finding["max_abs_diff"])
    least = finding["max_abs_diff_at_least"]
    return f">= {text.error(least)}" if least else "unknown"


def _by(finding: Finding) -> str:
    if finding["non_finite"]:
        return "by a NaN or infinity on one side"
    if finding["max_abs_diff"] is not None:
        return f"by up to {size_of(finding)} (relative L2 {text.error(finding['l2_rel_diff'])})"
    if least := finding["max_abs_diff_at_least"]:
        return f"by {text.error(least)} or more"
    return "by an amount that digests do not tell"


def headline(answer: Answer) -> str:
    outputs = answer.outputs
    shared = f" in the shared {outputs['shared']}" if outputs["shared"] else ""
    if largest := outputs["largest"]:
        name = " of ".join(filter(None, [largest["op"], module_of(largest)]))
        if largest["op"] == "module":
            name = f"{largest['output'] or 'the result'} of {module_of(largest)}"
        return f"The outputs differ{shared}: {name}, {_by(largest)}."
    compared = text.count(outputs["compared"], "output")
    if answer.same:
        operations = text.count(answer.operations["compared"], "operation")
        return f"Same bits{shared}: {compared} and {operations} were compared."
    if answer.same is None:
        return f"Cannot tell. No difference was found in {compared}{shared}."
    if outputs["compared"]:
        return f"The outputs that were compared are equal{shared}, but operations differ."
    return (
        "Operations differ. The program calls no model and reads no tensor, so it has no outputs."
    )


def _first(first: Finding) -> list[str]:
    kind, place = first["kind"], _where(first)
    if maker := first.get("made_by"):
        made = f", made by {_where({**maker, 'model': first['model']})}"
    words = {
        "weight": f"the weight {first.get('input')}, as read by {place}",
        "input": f"an input ({first.get('input') or first['output']}) of {place}",
        "random": f"a random draw, {'read by ' if maker else ''}{place}",
        "sequence": f"the sides run different operations, from {place}",
        "unshared": f"{place}, which {_KINDS['unshared']}",
    }.get(kind, place)
    if only := first.get("only"):
        ops = (f"{x} alone runs {text.listing(names, 3)}" for x, names in only.items() if names)
        words = f"the output of {module_of(first)}, at {first['source']}, where {'; '.join(ops)}"
        if first["op"] == COMPILED:
            words = f"{place}, as a whole against its eager form"
    if kind == "argument":
        words = f"the arguments of {place}: {' against '.join(first['arguments'].values())}"
    shapes = f"{', '.join(_inputs(first))} -> " if kind != "sequence" and _inputs(first) else ""
    devices = " against ".join(first["devices"].values())
    on = f" on {devices}" if len(set(first["devices"].values())) > 1 else ""
    return [
        *text.wrapped(f"First difference: {words}{made if maker else ''}"),
        *text.wrapped(f"{shapes}{_result(first)}{on}, {_by(first)}", indent=2),
    ]


def _verdict(cause: Finding) -> str:
    if cause["kind"] in _KINDS:
        return _KINDS[cause["kind"]]
    wrong = f" in {text.listing(cause['wrong'])}" if cause.get("wrong") else ""
    return f"{cause['verdict']}{wrong}"


def _row(group: Sequence[Finding]) -> list[str]:
    cause = group[0]
    names = list(dict.fromkeys(name for each in group for name in each["names"] if name))
    names = [cause["model"] if name == ROOT else name for name in names]
    where = (names or [cause["source"]])[0] + (f" +{len(names) - 1}" if len(names) > 1 else "")
    shapes = {(_result(each), *_inputs(each)) for each in group}
    shape = _result(cause) if len(shapes) == 1 else f"{len(shapes)} shapes"
    if len(shapes) == 1 and (cause["problem"] or {}).get("op") == "gemm":
        a, b = (s.partition("_")[0].split("x") for s in cause["problem"]["shapes"].values())
        shape = f"{_either(*cause['dtypes'].values())} {'x'.join(map(_either, a, b))}"
    op = cause["op"].replace("_scaled_dot_product_", "").replace("_for_cpu", "")
    op = "other operations" if cause["kind"] == "sequence" and op.startswith("aten.") else op
    errors = [[each["errors"].get(x) for each in group if "errors" in each] for x in "AB"]
    worst = [max((e for e in side if e is not None), default=None) for side in errors]
    largest = max(group, key=lambda c: (c["non_finite"], c["max_abs_diff"] or 0))
    count = sum(each["count"] for each in group)
    phase = f" ({cause['phase']})" if cause["phase"] not in op else ""
    return [
        f"{count:,}",
        op + phase,
        shape,
        where,
        size_of(largest),
        *map(text.error, worst),
        _verdict(cause),
    ]


HEADINGS = ["calls", "operation", "shape (A|B)", "in", "differs", "error A", "error B", "verdict"]


def rows(causes: Sequence[Finding], most: int | None = None) -> list[list[str]]:
    """The wrong ones first. Shapes are folded together where there is no room for them."""
    causes = sorted(causes, key=lambda c: (c["verdict"] != "wrong", c["verdict"] == "rounding"))
    for by_shape in (True, False):
        keys = (
            (c["op"], c["phase"], _verdict(c), by_shape and (_result(c), *_inputs(c)))
            for c in causes
        )
        groups = list(grouped(zip(keys, causes)).values())
        if most is None or len(groups) <= most:
            break
    return [_row(group) for group in groups]


def _table(answer: Answer, room: int) -> list[str]:
    lines = rows(answer.causes, room)
    rest = lines[room - 1 :] if len(lines) > room else []
    table = [HEADINGS, *lines[: len(lines) - len(rest)]]
    if all(row[5:7] == ["-", "-"] for row in table[1:]):
        table = [row[:5] + row[7:] for row in table]
    verdicts = text.listing(sorted({row[-1] for row in rest}))
    more = f"  and {text.count(len(rest), 'more kind')} ({verdicts}), which --json and --html list"
    return text.aligned(table, indent=2) + [more] * bool(rest)


def _tally(answer: Answer) -> str:
    counts = answer.operations
    own = sum(cause["count"] for cause in answer.causes if cause["kind"] == "operation")
    words = f"On equal inputs, {own:,} of {text.count(counts['compared'], 'operation')} differ."
    if counts["inherited"]:
        words += f" For {counts['inherited']:,} whose inputs differ, a difference of their own"
        words += " cannot be told from an inherited one"
        words += "." if answer.from_values else ", as a trace has no values."
    else:
        words += " What is not listed is equal, or only inherits."
    return words + " Errors are against fp64." * any("errors" in c for c in answer.causes)


def _details(answer: Answer) -> list[str]:
    lines = []
    ranked = sorted(answer.causes, key=lambda cause: cause["verdict"] != "wrong")
    if cause := next((c for c in ranked if c.get("reason") and c["kind"] not in _KINDS), None):
        name = module_of(cause) if "only" in cause else cause["op"]
        lines += text.wrapped(f"Verdict on {name}: {cause['reason']}.")
    if cause := next((c for c in answer.causes if c.get("orders")), None):
        for label, order in cause["orders"].items():
            lines += text.wrapped(f"Order in {label}: {' '.join(order['summary'].split())}")[:2]
    if cause := next((c for c in ranked if "reproduce" in c), None):
        lines.append(f"Alone: {text.printable(cause['reproduce'])}")
    return lines


def remarks(answer: Answer) -> list[str]:
    counts, said = answer.operations, []
    if answer.tracing_changed:
        sides = text.listing(sorted(answer.tracing_changed))
        said.append(
            f"Tracing changes the bits of {sides}: a plain run takes a path that was not seen."
        )
    if answer.not_repeatable:
        said.append(
            f"Runs of {text.listing(sorted(answer.not_repeatable))} do not repeat their own bits."
        )
    if answer.outputs["differing"] and not answer.first:
        said.append("No operation that was compared explains the difference.")
    if answer.doubts:
        said.append(f"Incomplete: {'; '.join(answer.doubts)}.")
    left = text.tallied(
        (counts["only_A"], "that only A runs"),
        (counts["only_B"], "that only B runs"),
        (counts["not_compared"], "with no comparable part"),
    )
    few = not answer.parted and counts["not_compared"] * 20 < counts["compared"]
    if left and not (few and answer.first):
        parted = min(answer.parted.values(), key=lambda place: place["index"], default=None)
        where = f" The sequences part at {_where(parted)}." if parted else ""
        said.append(f"Operations not compared: {text.listing(left)}.{where}")
    return said


def _fixes(answer: Answer) -> list[str]:
    working = sorted((f for f in answer.fixes if f["verified"]), key=lambda f: f["slowdown"] or 0)
    needed = [
        f
        for f in working
        if not any(set(g["name"].split("+")) < set(f["name"].split("+")) for g in working)
    ]
    lines = ["Fixes that made the outputs equal when both sides ran again:"] * bool(needed)
    for fix in needed:
        cost = f"{fix['slowdown']:.2f}x the time" if fix["slowdown"] else "not timed"
        first, *rest = fix["setting"].splitlines()
        lines += [f"  {cost}: {first}", *(f"  {' ' * len(cost)}  {line}" for line in rest)]
    if failed := [fix["name"] for fix in answer.fixes if not fix["verified"]]:
        lead = "These did not" if working else "No setting made the outputs equal. Tried"
        lines += text.wrapped(f"{lead}: {text.listing(failed, 8)}. {answer.fix_note}")
    elif answer.fix_note:
        lines += text.wrapped(answer.fix_note.strip())
    return lines


def as_text(answer: Answer) -> str:
    head = [f"{x}: {text.printable(title)}"[: text.LINE_WIDTH] for x, title in answer.sides.items()]
    head += text.wrapped(headline(answer))
    head += _first(answer.first) if answer.first else []
    head += text.wrapped(_tally(answer)) if answer.causes else []
    details, fixes, notes = _details(answer), _fixes(answer), remarks(answer)
    wrapped = [line for note in notes for line in text.wrapped(note)]
    fits = len(head) + len(wrapped) + len(fixes) + 3 <= _MOST_LINES
    notes = wrapped if fits else [text.printable(" ".join(notes))]
    spare = _MOST_LINES - len(head) - len(notes) - len(fixes) - 1
    details = details[max(0, len(details) + 2 - spare) :]
    table = _table(answer, max(2, spare - len(details))) if answer.causes else []
    return "\n".join([*head, *table, *details, *notes, *fixes])
