"""Reads STACKS.toml. Whatever can be refused without running anything is refused here."""

from __future__ import annotations

import difflib
import os
import re
import shlex
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli

from drift import text
from drift.errors import UsageError, trying
from drift.results import Json
from drift.sweep.libraries import CPU_STEMS, FRAMEWORKS, NVIDIA

MOST_BYTES = 1 << 20
MOST_STACKS = 100
MOST_SHARDS = 1000  # Slurm's usual limit on an array.

Variables = dict[str, "str | None"]  # None unsets one.

_NAME = re.compile(r"\w[\w .+=,-]{0,63}(?<! )")
_UNEXPANDED = re.compile(r"(^|:)(~|\$(?!\{?ORIGIN\b))")
_SOURCES = ("libs", "python", "conda", "pip")
_STACK_KEYS = ("name", *_SOURCES, "env", "container", "wrapper", "flags", "expect")
_EXPECTED = ("cuda_runtime", *NVIDIA, *CPU_STEMS, *FRAMEWORKS)
_LIST_FLAGS = {
    *("--op", "--shape", "--problems", "--dtype", "--out_dtype", "--input", "--tensor"),
    *("--backend", "--threads", "--recipe", "--vary", "--benchmark_context", "--kernel"),
}
_OWN_FLAGS = (
    *("--benchmark_out", "--benchmark_out_format", "--resume", "--shard", "--libs"),
    *("--benchmark_list_tests", "--doctor", "--selftest", "--help", "-h", "--version"),
)
_OWN_SBATCH_OPTIONS = re.compile(
    r"-[aoeJDW].*|--(array|output|error|job-name|chdir|wait|wrap|test-only)(=.*)?"
)


@dataclass(frozen=True)
class Stack:
    name: str
    libs: list[str]  # Absolute, as is the next.
    python: str | None
    conda: list[str]
    pip: list[str]
    env: Variables
    container: list[str]
    wrapper: list[str]
    flags: list[str]  # The suite's, then its own.
    expect: dict[str, str]

    @property
    def uses_program(self) -> bool:
        """Whether it needs this machine's drift_bench."""
        words = (*self.wrapper, *self.container, *self.flags)
        return not self.container or any("{program" in word for word in words)


@dataclass(frozen=True)
class Spec:
    folder: Path  # Where relative paths start, and where drift_bench runs.
    stacks: list[Stack]
    shards: int
    sbatch_options: list[str]
    gpus: dict[str, list[str]]  # Each type's further options of sbatch.


class _Table:
    def __init__(self, values: Any, where: str, keys: Collection[str] | None = None) -> None:
        self.where = where
        if not isinstance(values, dict):
            raise UsageError(f"{where} should be a table")
        self.values: Json = values
        for key in values:
            if keys is not None and key not in keys:
                near = difflib.get_close_matches(key.lower(), keys, 1, cutoff=0.7)
                hint = f"did you mean '{near[0]}'?" if near else f"it takes {text.listing(keys)}"
                raise self.error(f"there is no key '{key}'; {hint}")

    def error(self, words: str) -> UsageError:
        return UsageError(f"{self.where}: {words}")

    def table(self, key: str, keys: Collection[str] | None = None) -> _Table:
        return _Table(self.values.get(key, {}), f"{self.where}: {key}", keys)

    def texts(self, key: str) -> list[str]:
        """One text stands for a list of one."""
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) and "\0" not in item for item in items):
            raise self.error(f"'{key}' should be text in quotes, or a list of such")
        needed = items[:1] if key in ("container", "wrapper") else items
        may_be_empty = key not in self.values or key in ("flags", "options")
        if not may_be_empty and not (items and all(map(str.strip, needed))):
            raise self.error(f"'{key}' is empty")
        return items

    def words(self, key: str) -> list[str]:
        """One text is split as a shell would, though nothing in it is expanded."""
        items = self.texts(key)
        try:
            return shlex.split(items[0]) if isinstance(self.values.get(key), str) else items
        except ValueError as error:
            raise self.error(f"'{key}' cannot be split into words: {error}") from None

    def check_names(self, names: list[str]) -> None:
        """They become the names of files."""
        seen = set()
        for name in names:
            if not _NAME.fullmatch(unicodedata.normalize("NFC", name)):
                raise self.error(
                    f"'{name}' cannot be a name: use up to 64 letters, digits, spaces and _.+=,-, "
                    "starting with a letter or digit"
                )
            if name.casefold() in seen:
                raise self.error(f"the name '{name}' is used twice")
            seen.add(name.casefold())


def _parse(path: str) -> Json:
    with trying(f"read {path}"), open(path, "rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise UsageError(f"{path} is larger than {text.size(MOST_BYTES)}, so it is no stack file")
    try:
        return dict(tomli.loads(data.decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text (at byte {error.start})") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def _variables(table: _Table) -> Variables:
    found: Variables = {}
    for name, value in table.values.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise table.error(f"'{name}' is not the name of a variable")
        if value is not False and (type(value) not in (str, int) or "\0" in str(value)):
            raise table.error(f"{name} should be text in quotes, a whole number, or false to unset")
        if re.search(r"PATH$|^LD_PRELOAD$", name) and _UNEXPANDED.search(str(value)):
            advice = "write the path out, or use 'libs'"
            raise table.error(f"nothing expands $ or ~ in {name}; {advice}")
        found[name] = None if value is False else str(value)
    return found


def _flags(table: _Table) -> list[str]:
    flags = table.words("flags")
    for flag, following in zip(flags, [*flags[1:], ""]):
        name, _, value = flag.partition("=")
        if name in _OWN_FLAGS:
            hint = {"--libs": "; use 'libs'", "--shard": "; use 'shards'"}.get(name, "")
            raise table.error(f"{name} cannot be among a sweep's flags{hint}")
        if name == "--dump" and "{out}" not in (value or following):
            raise table.error("every stack would dump into one folder; use --dump={out}/dump")
    return flags


def _overridden(common: list[str], own: list[str]) -> list[str]:
    """Both lists, less the common flags to which the stack gives another single value."""
    replaced = {word.partition("=")[0] for word in own if word.startswith("--")} - _LIST_FLAGS
    kept, name = [], ""
    for word in common:
        name = word.partition("=")[0] if word.startswith("--") else name
        if name not in replaced:
            kept.append(word)
    return kept + own


def _expectations(table: _Table) -> dict[str, str]:
    for library, version in table.values.items():
        if not (isinstance(version, str) and re.fullmatch(r"[0-9]+(\.\w+)*", version)):
            raise table.error(f'{library} should be a version in quotes, such as "9.10"')
    return table.values


def _packages(table: _Table, key: str) -> list[str]:
    specs = [spec.strip() for spec in table.texts(key)]
    if key == "conda":
        specs = [spec.removeprefix("conda-forge::") for spec in specs]
    for spec in specs:
        if not re.fullmatch(r"\w[\w .*=<>!~,|+\[\]-]*", spec):
            source = "conda-forge" if key == "conda" else "PyPI"
            raise table.error(f"'{spec}' is not the name and version of a package on {source}")
    return specs


def _stack(table: _Table, folder: Path, env: Variables, flags: list[str]) -> Stack:
    def paths(key: str) -> list[str]:
        expanded = (os.path.expanduser(os.path.expandvars(path)) for path in table.texts(key))
        return [str(folder / path) for path in expanded]

    if "container" in table.values and (given := [k for k in _SOURCES if k in table.values]):
        raise table.error(f"a container has its own libraries, so it takes no '{given[0]}'")
    if len(pythons := paths("python")) > 1:
        raise table.error("'python' takes one environment")
    return Stack(
        name=table.values["name"],
        libs=paths("libs"),
        python=pythons[0] if pythons else None,
        conda=_packages(table, "conda"),
        pip=_packages(table, "pip"),
        env={**env, **_variables(table.table("env"))},
        container=table.words("container"),
        wrapper=table.words("wrapper"),
        flags=_overridden(flags, _flags(table)),
        expect=_expectations(table.table("expect", _EXPECTED)),
    )


def _stacks(top: _Table, folder: Path) -> list[Stack]:
    listed = top.values.get("stack")
    if not (listed and isinstance(listed, list)):
        raise top.error("it has no stack; start each with a line [[stack]]")
    if len(listed) > MOST_STACKS:
        raise top.error(f"it has {len(listed)} stacks, and {MOST_STACKS} is the most")
    for place, values in enumerate(listed, 1):
        table = _Table(values, f"{top.where}: stack {place}", _STACK_KEYS)
        if not isinstance(values.get("name"), str):
            raise table.error("it needs a 'name', in quotes")
    top.check_names([values["name"] for values in listed])
    env, flags = _variables(top.table("env")), _flags(top)
    return [_stack(_Table(v, f"{top.where}: {v['name']}"), folder, env, flags) for v in listed]


def _sbatch_options(table: _Table, key: str) -> list[str]:
    options = table.words(key)
    for option in filter(_OWN_SBATCH_OPTIONS.fullmatch, options):
        raise table.error(f"{option} cannot be among a sweep's options of sbatch")
    return options


def _gpus(slurm: _Table) -> dict[str, list[str]]:
    if isinstance(slurm.values.get("gpus"), dict):
        table = slurm.table("gpus")
        table.check_names(list(table.values))
        return {name: _sbatch_options(table, name) for name in table.values}
    slurm.check_names(names := slurm.texts("gpus"))
    return {name: [f"--gres=gpu:{name}:1"] for name in names}


def read_spec(path: str) -> Spec:
    top = _Table(_parse(path), path, ("flags", "env", "shards", "stack", "slurm"))
    try:
        os.fsencode(repr(top.values))
    except UnicodeEncodeError as error:
        letter = error.object[error.start]
        raise top.error(f"this locale cannot spell '{letter}'; set LC_ALL=C.UTF-8") from None
    shards = top.values.get("shards", 1)
    if type(shards) is not int or not 1 <= shards <= MOST_SHARDS:
        raise top.error(f"'shards' should be a whole number from 1 to {MOST_SHARDS}")
    # A pipe, such as <(...), is in no folder.
    folder = Path(os.path.realpath(path)).parent if os.path.isfile(path) else Path.cwd()
    slurm = top.table("slurm", ("options", "gpus"))
    stacks = _stacks(top, folder)
    return Spec(folder, stacks, shards, _sbatch_options(slurm, "options"), _gpus(slurm))
