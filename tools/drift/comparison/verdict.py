"""A comparison in one sentence."""

from collections.abc import Iterable

from drift import text
from drift.comparison import invariance
from drift.comparison import pair as verdicts
from drift.comparison.comparison import Comparison
from drift.results import Run, setup

_OTHER_CHANGES = (
    ("repeatability", verdicts.WORSE, "stopped repeating"),
    ("accuracy", verdicts.WORSE, "lost accuracy"),
    ("speed", verdicts.SLOWER, "got slower"),
    ("repeatability", verdicts.BETTER, "began to repeat"),
    ("accuracy", verdicts.BETTER, "gained accuracy"),
    ("speed", verdicts.FASTER, "got faster"),
)


def _frameworks(run: Run) -> tuple[str, ...]:
    """Their names also start those of the libraries that they loaded."""
    return tuple(sorted({entry.backend for entry in run.entries() if entry.is_framework}))


def _setup_words(comparison: Comparison) -> str:
    sources = {(pair.a.source, pair.b.source) for pair in comparison.pairs}
    if len(sources) == 1 and (sides := sources.pop()).count("modelled") == 1:
        return " against ".join(sides).capitalize()
    chosen = (pair.a.key == "" and pair.a.name != pair.b.name for pair in comparison.pairs)
    if not comparison.setup and all(chosen):
        return "Different variants"
    if [difference.name for difference in comparison.setup] == ["recipe"]:
        return "Different recipes on one card"
    # A library that only one run loaded is no change of version.
    changed = [
        d
        for d in comparison.setup
        if d.kind != setup.SOFTWARE or (d.a and d.b) or d.name.startswith(_frameworks(comparison.a))
    ]
    if any(d.name == "GPU" and d.a and d.b for d in changed):
        return "Different GPUs"
    if _frameworks(comparison.a) != _frameworks(comparison.b):
        return "Different frameworks"
    # Which kernels a library chose is an effect, and no version.
    changed = [d for d in changed if not d.name.endswith(("_cpu_capability", "_openblas_kernel"))]
    nouns = {setup.HARDWARE: "hardware", setup.SOFTWARE: "versions", setup.VARIABLE: "variables"}
    for kind, noun in nouns.items():
        if any(difference.kind == kind for difference in changed):
            return f"Different {noun}"
    if comparison.setup:
        return "Different options"
    return "Same linked libraries" if comparison.lacks_framework() else "Same set-up"


def _bits_clause(comparison: Comparison) -> str:
    bits = comparison.tally("bits")
    identical, different = bits[verdicts.IDENTICAL], bits[verdicts.DIFFERENT]
    codes = {key: pair for key, pair in comparison.fingerprint().items() if all(pair)}
    if changed := [key for key, (a, b) in codes.items() if a != b]:
        return f"different bits: the fingerprint changed for {text.listing(changed, 4)}"
    if different:
        pairs = [pair for pair in comparison.pairs if pair.bits == verdicts.DIFFERENT]
        most = max((pair.drift.max_ulps or 0 for pair in pairs if pair.drift), default=0)
        size = f", by up to {text.count(most, 'ULP')} in the samples" if most else ""
        if steps := [pair.parting_step for pair in pairs if pair.parting_step]:
            size += f", and the first training parts at step {min(steps):,}"
        total = text.count(identical + different, "paired result")
        return f"different bits: {different:,} of {total} changed{size}"
    same = "same bits"
    if comparison.gpu_bits_unseen():
        same = "no GPU's bits could be compared; same bits on the CPU"
    if codes and identical:
        return f"{same}: {len(codes)} of {text.count(len(codes), 'fingerprint code')} unchanged"
    if identical:
        return f"{same}: {identical:,} of {text.count(identical, 'paired result')} identical"
    return "but no paired result repeats, so the bits cannot be compared"


def _why_not_comparable(comparison: Comparison) -> str:
    if empty := [run.path for run in (comparison.a, comparison.b) if not run.rows()]:
        return f"{empty[0]} has no rows"
    if comparison.other_inputs:
        return f"the inputs differ{comparison.seeds_text}"
    if advice := comparison.mixed_cards():
        return advice
    if comparison.sections:
        return "the runs have no variant and no role in common"
    return "there is no problem on which both runs have a variant"


def verdict(comparison: Comparison) -> str:
    path = comparison.b.path
    events = []
    if reason := comparison.lost_gpu():
        events.append(f"{path} lost its GPU ({reason})")
    elif lost := comparison.lost_backends:
        events.append(f"{path} lost {text.listing(lost)}")
    if wrong := comparison.newly_wrong:
        events.append(f"{text.count(len(wrong), 'variant')} went wrong or failed in {path}")
    if unclear := comparison.unclear:
        events.append(f"{text.count(len(unclear), 'result')} of {path} could not be judged")
    if not comparison.comparable:
        lead = f"Nothing to compare: {_why_not_comparable(comparison)}"
        return text.printable("; ".join([lead, *events]) + ".")

    lead = f"{_setup_words(comparison)}, {_bits_clause(comparison)}"
    if events:
        lead = f"{text.listing(events)}; otherwise {lead[0].lower()}{lead[1:]}"
    clauses = [lead]
    for change in (invariance.LOST, invariance.GAINED):
        if axes := [found.axis for found in comparison.invariances if found.verdict == change]:
            names = text.listing(dict.fromkeys(axes))
            clauses.append(f"{text.count(len(axes), 'invariance')} {change} ({names})")
    changes = [(comparison.tally(aspect)[which], words) for aspect, which, words in _OTHER_CHANGES]
    clauses.append(text.listing(text.tallied(*changes)))
    omitted = text.tallied(
        (sum(pair.by_assumption for pair in comparison.pairs), "same by assumption"),
        (comparison.tally("bits")[verdicts.VARIES], "not repeatable"),
        (sum(not pair.same_inputs for pair in comparison.pairs), "with different inputs"),
        (len(comparison.only_in_a) + len(comparison.only_in_b), "unmatched by name"),
    )
    words = "; ".join(filter(None, [*clauses, text.listing(omitted)]))
    return text.printable(f"{words}{unmeasured(comparison.pairs)}.")


def unmeasured(pairs: Iterable[verdicts.Pair]) -> str:
    """What must follow any verdict on these pairs."""
    sources = sorted({entry.source for pair in pairs for entry in (pair.a, pair.b)} - {"measured"})
    return f" ({text.listing(sources)} rows included)" if sources else ""
