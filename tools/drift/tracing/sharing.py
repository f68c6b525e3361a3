"""Which elements two tensors share when the sides differ in batch, padding or position."""

from __future__ import annotations

import math
from typing import NamedTuple

from drift.tracing.trace_file import Record, Tensor

POSITION_DIGITS = 8
_POSITIONS_AT_EACH_END = 8


class Call(NamedTuple):
    """What a model was called on. A column numbers a position in the cache and input together."""

    batch: int = 1
    tokens: int = 0  # 0 for an input that is no sequence.
    past: int = 0
    lead: tuple[int, ...] = ()  # Padding before and after each of the first samples.
    trail: tuple[int, ...] = ()
    rows: tuple[str, ...] = ()  # Their digests, without the padding.

    @staticmethod
    def of(record: Record) -> Call:
        lists = (tuple(record[key]) for key in ("lead", "trail", "rows"))
        return Call(record["batch"], record["tokens"], record["past"], *lists)

    @property
    def columns(self) -> int:
        return self.past + self.tokens

    def real(self, row: int, count: int = 1) -> range:
        """The columns in which one of these samples has a token."""
        lead, trail = (min(pad[row : row + count], default=0) for pad in (self.lead, self.trail))
        return range(lead, self.columns - trail)

    def sampled(self) -> list[int]:
        """The columns of the first sample that get digests of their own."""
        new = range(max(self.real(0).start, self.past), self.real(0).stop)
        return sorted({*new[:_POSITIONS_AT_EACH_END], *new[-_POSITIONS_AT_EACH_END:]})

    def layout(self, shape: list[int], order: str) -> tuple[list[int], int, int | None] | None:
        """A shape to view a tensor in, with its axes of samples and of positions."""
        batch, tokens = self.batch, self.tokens
        if len(shape) == 2 and tokens and shape[0] == batch * tokens:
            shape = [tokens, batch, shape[1]] if order else [batch, tokens, shape[1]]
        if order and shape[:2] == [tokens, batch]:
            return shape, 1, 0
        if not shape or shape[0] not in (1, batch):
            return None
        axes = (2, 1) if len(shape) == 4 else (1,)
        return shape, 0, next((i for i in axes if tokens and shape[i : i + 1] == [tokens]), None)


class Cut(NamedTuple):
    """One axis: its size and the first shared index on each side, and how many are shared."""

    sizes: tuple[int, int]
    starts: tuple[int, int]
    length: int


class Part(NamedTuple):
    cuts: list[Cut]
    guessed: bool = False  # No call explains the shapes, so it is their leading corner.

    @property
    def is_whole(self) -> bool:
        return all(cut.sizes == (cut.length, cut.length) for cut in self.cuts)


def _leading(m: int, n: int) -> Cut:
    return Cut((m, n), (0, 0), min(m, n))


def whole(shape: list[int]) -> Part:
    return Part([_leading(size, size) for size in shape])


def _find(rows: tuple[str, ...], wanted: tuple[str, ...], start: int = 0) -> int | None:
    return rows.index(wanted[0], start) if wanted and wanted[0] in rows[start:] else None


class Frame:
    """How a call of the leading side, `a`, lies against one of the following side, `b`."""

    def __init__(self, a: Call, b: Call, rows: tuple[int, int] | None = None) -> None:
        self.a, self.b = a, b
        if rows is None:
            rows = (0, 0)
            if a.batch > b.batch:
                rows = (_find(a.rows, b.rows) or 0, 0)
            elif b.batch > a.batch:
                rows = (0, _find(b.rows, a.rows) or 0)
        count = max(0, min(a.batch - rows[0], b.batch - rows[1]))
        self.samples = Cut((a.batch, b.batch), rows, count)
        self.shift = a.real(rows[0]).start - b.real(rows[1]).start  # From b's columns to a's.
        self.moved = bool(self.shift or (a.tokens, a.past) != (b.tokens, b.past))
        self.is_identity = not self.moved and a.batch == b.batch
        real_a, real_b = a.real(rows[0], count), b.real(rows[1], count)
        self.same_end = real_a.stop == real_b.stop + self.shift
        first = max(real_a.start, real_b.start + self.shift)
        stop = min(real_a.stop, real_b.stop + self.shift)
        self.keys = Cut((a.columns, b.columns), (first, first - self.shift), max(0, stop - first))
        first = max(first, a.past, b.past + self.shift)
        starts = (first - a.past, first - self.shift - b.past)
        self.queries = Cut((a.tokens, b.tokens), starts, max(0, stop - first))
        if not self.moved:
            self.queries = _leading(a.tokens, b.tokens)

    def continued(self, b: Call) -> Frame | None:
        """If `b` takes the next positions or samples of the same leading call."""
        a, row = self.a, self.samples.starts[0]
        if b.past and b.past == self.b.columns and b.past + self.shift < a.real(row).stop:
            return Frame(a, b, self.samples.starts)
        later = _find(a.rows, b.rows, row + self.samples.length)
        return None if later is None else Frame(a, b, (later, 0))

    def _last_only(self, m: int, n: int) -> Cut | None:
        """One side keeps its last position alone, as generate does for the logits."""
        (start_a, start_b), length = self.queries.starts, self.queries.length
        if (m, n) == (self.a.tokens, 1) and start_b + length == self.b.tokens:
            return Cut((m, n), (start_a + length - 1, 0), 1)
        if (m, n) == (1, self.b.tokens) and start_a + length == self.a.tokens:
            return Cut((m, n), (0, start_b + length - 1), 1)
        return None

    def part(self, a: Tensor, b: Tensor) -> Part | None:
        """None if they share nothing."""
        shape_a, shape_b = a["shape"], b["shape"]
        if self.is_identity and math.prod(shape_a) == math.prod(shape_b):
            return whole(shape_b)
        if len(shape_a) != len(shape_b):
            return None
        samples, queries = self.samples, self.queries
        (batch_a, batch_b), (tokens_a, tokens_b) = samples.sizes, queries.sizes
        cuts: list[Cut] = []
        guessed = placed = False
        for axis, (m, n) in enumerate(zip(shape_a, shape_b)):
            if (m, n) == samples.sizes and m != n and samples not in cuts:
                cuts.append(samples)
            elif self.moved and (m, n) in (queries.sizes, self.keys.sizes):
                cuts.append(queries if (m, n) == queries.sizes else self.keys)
                placed = True
            elif axis == 0 and tokens_a and (m, n) == (batch_a * tokens_a, batch_b * tokens_b):
                cuts += [queries, samples] if "order" in {**a, **b} else [samples, queries]
                placed = True
            elif m == n:
                cuts.append(_leading(m, n))
            elif axis == 0 and m % batch_a == 0 and m * batch_b == n * batch_a:
                cuts += [samples, _leading(m // batch_a, n // batch_b)]
            elif self.moved and queries.length and (last := self._last_only(m, n)):
                cuts.append(last)
                placed = True
            else:
                cuts.append(_leading(m, n))
                guessed = True
        if (self.moved and not placed and not self.same_end) or not all(c.length for c in cuts):
            return None
        return Part(cuts, guessed)

    def in_words(self) -> str:
        """What is shared, or nothing if all is."""
        words = []
        if self.a.batch != self.b.batch:
            words.append("samples")
        if self.moved:
            words.append("positions")
        return " and ".join(words)
