"""Reads a result file, and holds it to results/schema.json."""

import contextlib
import functools
import gc
import gzip
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Union

import fastjsonschema

from drift.errors import UsageError, trying
from drift.results.training import DIGITS_PER_STEP

FORMAT = 1

Json = dict[str, Any]
FilePath = Union[str, "os.PathLike[str]"]


def _within_doubles(rule: Json) -> Json:
    """JSON's numbers have no bound, and arithmetic on a larger one would raise."""
    numeric = "'number'" in str(rule.get("type")) or "minimum" in rule
    return {"maximum": sys.float_info.max, **rule} if numeric else rule


@functools.cache
def _validator() -> Any:
    text = Path(__file__).with_name("schema.json").read_bytes()
    schema = json.loads(text, object_hook=_within_doubles)
    schema["$defs"]["context"].pop("not", None)  # A user may name the host: --benchmark_context.
    return fastjsonschema.compile(schema)


def _contradictions(document: Json) -> Iterator[str]:
    """Between values, which a schema cannot relate."""
    if (shard := document["context"].get("shard")) and shard["index"] > shard["count"]:
        yield f"there is no shard {shard['index']} of {shard['count']}"
    names = {problem["name"] for problem in document["problems"]}
    if len(names) < len(document["problems"]):
        yield "a name is under 'problems' twice"
    for row in document["benchmarks"]:
        if row["problem"] not in names:
            yield f"the problem of {row['name']} is not under 'problems'"
        if row["status"] == "unclear" and not (row["digest"] and row["runs"] and row["distinct"]):
            yield f"{row['name']} is unclear, but lacks 'digest', 'runs' or 'distinct'"
        for axis in row.get("invariance", {}).keys() - row.get("invariance_sweep", {}):
            yield f"{row['name']} lacks invariance_sweep.{axis}"
        if training := row.get("training"):
            steps, digits = training["steps"], len(training["step_digests"])
            if steps != sorted(set(steps)) or steps[-1:] != [digits / DIGITS_PER_STEP]:
                yield f"the 'steps' of {row['name']} do not rise to the last of its 'step_digests'"
            if not len(steps) == len(training["distance"]) == len(training["loss"]):
                yield f"{row['name']} has no 'distance' or 'loss' for some of its 'steps'"


def _why_not_json(error: json.JSONDecodeError) -> str:
    text = error.doc.strip()
    place = f"line {error.lineno}, column {error.colno}"
    if not text:
        return "is empty"
    if text.startswith(("name,", '"name",')):
        return "is CSV; drift reads the JSON that --benchmark_out=FILE writes by default"
    if text.startswith("version https://git-lfs"):
        return "is a Git LFS pointer; fetch the file with 'git lfs pull'"
    if text[0] not in "{[":
        return f"is not JSON: it starts with {text[:30]!r}. Use drift_bench --benchmark_out=FILE"
    if error.msg == "Extra data":
        return f"has more text after its JSON, at {place}. To join files, use 'drift merge'"
    rest = error.doc[error.pos :].strip()
    if error.msg.startswith("Unterminated") or re.fullmatch(r"[\w.+\-\\\0]*", rest):
        return f"is truncated: it ends in mid-JSON at {place}. Copy it again, or repeat the run"
    return f"is not valid JSON: {error.msg} ({place})"


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """It would walk a large file's millions of objects again and again, and free none."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@collector_paused()
def _parse(path: FilePath) -> Any:
    with trying(f"read {path}"):
        data = Path(path).read_bytes()
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        return json.loads(data, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path} {_why_not_json(error)}") from None
    except UnicodeDecodeError as error:
        cause = "is truncated" if error.end == len(error.object) else "is not UTF-8 text"
        raise UsageError(f"{path} {cause} (at byte {error.start})") from None
    except (EOFError, OSError, zlib.error) as error:
        raise UsageError(f"{path} is a truncated or damaged gzip file: {error}") from None
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{path} is not a drift_bench result file: {error}") from None


def read_document(path: FilePath) -> Json:
    """Raises UsageError with the cause. Keys that it does not know are kept, unchecked."""
    document: Json = _parse(path)
    context = document.get("context") if isinstance(document, dict) else None
    if not isinstance(context, dict):
        raise UsageError(f"{path} is JSON, but not a drift_bench result file: it has no 'context'")
    if "drift_format" not in context:
        raise UsageError(
            f"{path} is a plain Google Benchmark file: its context has no 'drift_format', and "
            "drift needs the errors and digests that drift_bench writes"
        )
    version = context["drift_format"]
    if type(version) is int and version > FORMAT:
        ours = f"this drift reads format {FORMAT}"
        raise UsageError(f"{path} has the newer format {version}, and {ours}; upgrade drift")
    try:
        _validator()(document)
    except fastjsonschema.JsonSchemaValueException as error:
        cause = re.sub("^data ", "it ", error.message).removeprefix("data.")
        raise UsageError(f"{path} is damaged: {cause:.400}") from None
    for cause in _contradictions(document):
        raise UsageError(f"{path} is damaged: {cause}")
    return document
