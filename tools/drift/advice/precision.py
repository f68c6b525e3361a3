"""Where a variant computes in fewer bits than the problem's types suggest."""

from drift.results import Entry, Problem, roles

_SIGNIFICAND_BITS = dict(f64=53, f32=24, f32_14bit=14, tf32=11, f16=11, bf16=8, e4m3=4, e5m2=3)


def _narrower(name: object, than: str) -> bool:
    return _SIGNIFICAND_BITS.get(str(name), 64) < _SIGNIFICAND_BITS.get(than, 0)


def shortcuts(problem: Problem, entry: Entry) -> list[str]:
    """Phrases to follow "it". Empty for full precision: whole inputs, and sums in f32 or f64."""
    declared, dtype = entry.declared, problem.facts["dtype"]
    found = []
    # An emulation cuts an input into several pieces, and keeps them all.
    if _narrower(declared.get("input"), dtype) and declared.get("pieces_per_product", 1) == 1:
        # A framework's setting also reaches the calls that were not measured.
        kept = None if entry.is_framework else entry.row.get("input_bits")
        if kept is None or kept < _SIGNIFICAND_BITS[dtype]:
            found.append(f"may cut the inputs to {declared['input']}")
    sums = "f64" if dtype == "f64" else "f32"
    if _narrower(declared.get("accumulator"), sums):
        found.append(f"sums in {declared['accumulator']}")
    elif _narrower(declared.get("partial_sums"), sums):
        found.append(f"may round partial sums to {declared['partial_sums']}")
    if entry.settings.get("fast_accum"):
        found.append("never moves its sums to f32")
    return found


def below_default(problem: Problem, entries: list[Entry]) -> dict[Entry, list[str]]:
    """Each entry's shortcuts that its library's default does not take, or all if there is none."""

    def library(entry: Entry) -> tuple[str, str]:
        return entry.backend, str(entry.settings.get("api"))

    usual = {library(each): shortcuts(problem, each) for each in roles.defaults(entries).values()}
    taken = {entry: usual.get(library(entry), ()) for entry in entries}
    return {e: [each for each in shortcuts(problem, e) if each not in taken[e]] for e in entries}
