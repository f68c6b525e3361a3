"""The page of --html, which needs no other file, no script and no network."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

from drift import text
from drift.tracing import as_text

if TYPE_CHECKING:
    from drift.tracing.answer import Answer

_WIDTH, _HEIGHT = 960, 380
_LEFT, _RIGHT, _TOP, _FLOOR, _EQUAL = 70, 940, 20, 220, 250
_STYLE = """
pre { overflow-x: auto; font-size: 13px; }
svg { width: 100%; max-width: 60rem; font-size: 12px; }
svg line { stroke: #ddd; }
svg polyline { fill: none; stroke: #0072b2; }
circle { fill: #0072b2; } circle.equal { fill: #999; } circle.cause { fill: #d55e00; }
"""


def _text(words: str) -> str:
    return html.escape(text.printable(words))


def _figure(answer: Answer) -> list[str]:
    points = answer.depth
    measured = any(point["l2_rel_diff"] for point in points)
    key = "l2_rel_diff" if measured else "max_abs_diff_at_least"
    logs = [math.log10(point[key]) for point in points if point[key]] or [0]
    low, high = math.floor(min(logs)), math.floor(max(logs)) + 1
    causes = {name for cause in answer.causes for name in cause["names"]}

    def height(log: float) -> float:
        return _FLOOR - (_FLOOR - _TOP) * (log - low) / (high - low)

    parts = [f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Difference by module">']
    decades = range(low, high + 1, 1 + (high - low) // 10)
    for y, label in [*((height(d), f"1e{d}") for d in decades), (_EQUAL, "equal")]:
        parts.append(f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y:.1f}" y2="{y:.1f}"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{label}</text>')
    marks, line = [], []
    for index, point in enumerate(points):
        x = _LEFT + (_RIGHT - _LEFT) * (index + 0.5) / len(points)
        y, kind, size = _EQUAL, "equal", "equal"
        if point["differs"]:
            unsized = _TOP if point["non_finite"] else (_FLOOR + _EQUAL) / 2
            y = height(math.log10(point[key])) if point[key] else unsized
            kind = "cause" if point["module"] in causes else "inherited"
            size = text.error(point[key]) if point[key] else as_text.size_of(point)
        line.append(f"{x:.1f},{y:.1f}")
        title = f"<title>{_text(point['module'])}: {size}</title>"
        marks.append(f'<circle class="{kind}" cx="{x:.1f}" cy="{y:.1f}" r="3.5">{title}</circle>')
        if index % -(-len(points) // 16) == 0:
            place = f'transform="translate({x:.1f},{_EQUAL + 14}) rotate(-55)" text-anchor="end"'
            name = point["module"]
            name = name if len(name) <= 20 else name[-21:].split(".", 1)[-1]
            marks.append(f"<text {place}>{_text(name)}</text>")
    what = "The relative L2 difference" if measured else "A lower bound on the largest difference"
    caption = f"{what} in each module's output, in the order in which they return. Orange modules"
    caption += " hold a cause, and the others inherit. Point at a mark for its name."
    return [*parts, f'<polyline points="{" ".join(line)}"/>', *marks, f"</svg><p>{caption}</p>"]


def _table(rows: Sequence[Sequence[str]], headings: Sequence[str]) -> str:
    head = "".join(f'<th scope="col">{_text(heading)}</th>' for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{_text(c)}</td>' for c in row)}</tr>" for row in rows)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="scroll">{table}</div>'


def _fix(fix: dict[str, Any]) -> list[str]:
    cost = f"{fix['slowdown']:.2f}x" if fix["slowdown"] else "-"
    return [
        fix["setting"].replace("\n", "  and  "),
        fix["reason"] or "the outputs were equal",
        cost,
    ]


def page(answer: Answer) -> str:
    style = (resources.files("drift.report") / "page.css").read_text("utf-8") + _STYLE
    report = "\n".join(map(_text, as_text.as_text(answer).splitlines()))
    parts = [
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta http-equiv="Content-Security-Policy"'
        " content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>drift why</title><style>{style}</style></head><body>",
        f"<h1>drift why</h1><pre>{report}</pre><h2>The difference along the model's depth</h2>",
        *(_figure(answer) if answer.depth else ["<p>No module's output was compared.</p>"]),
    ]
    if answer.causes:
        parts += ["<h2>Causes</h2>", _table(as_text.rows(answer.causes), as_text.HEADINGS)]
    if commands := dict.fromkeys(c["reproduce"] for c in answer.causes if "reproduce" in c):
        parts += ["<h2>Each one alone</h2><pre>" + "\n".join(map(_text, commands)) + "</pre>"]
    if answer.fixes:
        table = _table([_fix(fix) for fix in answer.fixes], ["setting", "result", "time"])
        parts += ["<h2>Settings that were tried</h2>", table]
    return "\n".join([*parts, "</body></html>\n"])
