"""One stack on one type of GPU, and its files under the sweep's folder."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import shlex
from pathlib import Path

from drift import output, text
from drift.errors import UsageError
from drift.results import Json, Run
from drift.results.document import read_document
from drift.results.merge import merge, merged_text
from drift.results.run import make_run
from drift.sweep.definition import definition, inherited_variables
from drift.sweep.failure import NoGpuRow, StackFailure, last_words, mentions
from drift.sweep.libraries import UNVERSIONED, link_nvidia
from drift.sweep.program import Program
from drift.sweep.request import Request
from drift.sweep.spec import Spec, Stack

REPORT = "report.txt"
_GPU_REFUSAL = re.compile(r"(the GPU|cublas|cublaslt|cudnn) is unavailable: ")
_NOT_RESUMED = "it cannot be resumed, so the next sweep starts it afresh"


def new_earlier_folder(out: Path, name: str) -> Path:
    places = (out / "earlier" / f"{name}.{number}" for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.mkdir(parents=True)
    return place


class Job:
    """It ends with a `run` that passed every check, with a `failure`, or `queued` in Slurm."""

    request: Request

    def __init__(self, spec: Spec, stack: Stack, gpu: str | None, out: Path) -> None:
        self.spec, self.stack, self.gpu, self.out = spec, stack, gpu, out
        self.name = f"{stack.name}@{gpu}" if gpu else stack.name
        self.folder = out / "work" / self.name
        self.result = out / f"{self.name}.json"
        self.script = self.folder / "run.sh"
        self.shards = range(1, spec.shards + 1)
        self.run: Run | None = None
        self.failure: str | None = None
        self.missed_gpu = False  # It is a CUDA stack, and has no row from a GPU.
        self.queued: str | None = None  # Slurm's number for it.
        self.warnings: list[str] = []
        self.kept = False  # Whether an earlier sweep had its result already.

    def log(self, shard: int) -> Path:
        return self.folder / f"{shard}.log"

    def _piece(self, shard: int) -> Path:
        return self.folder / f"{shard}.json"

    def _definition(self, program: Program) -> Json:
        return definition(self.request, program, self.spec.folder, len(self.shards))

    def _saved(self, name: str) -> Json | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.folder / name).read_text()))
        return None

    def _save(self, name: str, values: Json) -> None:
        output.write_file(self.folder / name, json.dumps(values, indent=1, sort_keys=True) + "\n")

    def changes(self, program: Program) -> list[str]:
        """What differs from the definition that the files at hand were made with."""
        if (before := self._saved("definition")) is None:
            return ["definition"]
        return [key for key, now in self._definition(program).items() if before.get(key) != now]

    def changed_variables(self) -> list[str]:
        """Those that it would inherit now, and did not when it last started."""
        before, now = self._saved("inherited") or {}, inherited_variables(self.stack)
        return sorted(name for name in {*before, *now} if before.get(name) != now.get(name))

    def _set_aside(self, paths: list[Path], why: str) -> None:
        """With the report, which would speak of results that are no longer there."""
        if paths := [path for path in paths if path.exists()]:
            place = new_earlier_folder(self.out, self.name)
            for path in filter(Path.exists, [*paths, self.out / REPORT]):
                path.rename(place / ("merged.json" if path == self.result else path.name))
            output.warn(f"{self.name}: {why}; the earlier files are now in {place}")

    def fail(self, cause: str, missed_gpu: bool) -> None:
        """An earlier result must not stay under the name of a stack that did not give it."""
        self.failure, self.missed_gpu = cause, missed_gpu
        output.warn(f"{self.name} failed: {cause}")
        with contextlib.suppress(OSError):
            self._set_aside([self.result], "it has no result now")

    def open(self, program: Program) -> None:
        """Leaves in its folder only what was made with today's definition."""
        if changes := self.changes(program):
            made = [path for path in self.folder.glob("*") if path.name[0].isdigit()]
            if self.result.exists() or any(".json" in path.name for path in made):
                made += [self.result, self.folder / "definition", self.folder / "dump"]
                why = f"its {text.listing(changes)} changed"
                known = (self.folder / "definition").exists()
                self._set_aside(made, why if known else f"nothing says what made {self.name}.json")
            self.folder.mkdir(parents=True, exist_ok=True)
            self._save("definition", self._definition(program))

    def _fault(self, run: Run, shard: int) -> str | None:
        # The loader goes on without it, and the system's may have the same version.
        for file in self.request.preloads:
            if mentions(self.log(shard), f"{file.name}' from LD_PRELOAD cannot be preloaded"):
                return f"the loader could not open {file} where drift_bench ran"
        if self.gpu and not run.context.get("gpu"):
            return f"it ran without a GPU: {run.context.get('gpu_unavailable')}"
        return self.request.fault(run)

    def _why_stopped(self, shard: int) -> str:
        """Without drift_bench's advice on --resume, which is the sweep's to give."""
        cause = last_words(self.log(shard), "drift_bench")
        if match := re.match(r"--resume: (?:this is not the run that was stopped: )?(.*)", cause):
            return f"{_NOT_RESUMED}: {match[1].partition('. Repeat its command')[0]}"
        return cause.partition("; the same command with --resume")[0]

    def unfinished(self) -> list[int]:
        """The shards to run. One that cannot be resumed, or was not the stack, starts afresh."""
        shards = []
        for shard in self.shards:
            piece, fault = self._piece(shard), None
            if piece.exists():
                try:
                    run = make_run(self.name, read_document(piece))
                    if not (fault := self._fault(run, shard)) and run.context["complete"]:
                        continue
                except UsageError as error:
                    fault = str(error)
            cause = self._why_stopped(shard)
            if fault or cause.startswith(_NOT_RESUMED):
                files = [*self.folder.glob(f"{shard}.*"), self.result]
                self._set_aside(files, f"starting afresh, since {fault or 'the set-up changed'}")
            elif cause:
                output.warn(f"{self.name}: the last attempt ended with: {cause}")
            shards.append(shard)
        return shards

    def write_script(self, program: Program, log: Path) -> None:
        file = program.with_plugins(self.request.plugins, self.folder / "program", log)
        link_nvidia(self.request.nvidia_folders, self.request.libraries, self.folder / "libs")
        script = _script(self, file, program.root)
        output.write_file(self.script, script.encode(errors="surrogateescape"))
        self.script.chmod(0o755)
        self._save("inherited", inherited_variables(self.stack))

    def _finished_piece(self, shard: int) -> tuple[str, Json]:
        piece = self._piece(shard)
        if piece.exists():
            document = read_document(piece)
            run = make_run(self.name, document)
            if fault := self._fault(run, shard):
                no_gpu = not run.context.get("gpu") and (self.gpu or self.request.missed_gpu(run))
                raise (NoGpuRow if no_gpu else StackFailure)(fault)
            if document["context"]["complete"]:
                return str(piece), document
        cause = self._why_stopped(shard)
        unseen = not piece.exists() and (not cause or "--benchmark_out: cannot write" in cause)
        cause = cause or "it gave no result, and no reason"
        if self.stack.container and unseen:
            cause += ". The container must see {out} under the same path"
        which = f"shard {shard} of {len(self.shards)}: " if len(self.shards) > 1 else ""
        kind = NoGpuRow if _GPU_REFUSAL.match(cause) else StackFailure
        raise kind(f"{which}{cause} (see {self.log(shard)})")

    def collect(self) -> None:
        """Checks and merges the shards. Only a result that passes gets the stack's name."""
        parts = [self._finished_piece(shard) for shard in self.shards]
        if len(parts) > 1:
            try:
                document, self.warnings = merge(parts)
            except UsageError as error:
                raise StackFailure(f"{error}. Delete a shard's file to run it again") from None
            content = merged_text(document).encode()
        else:
            document, content = parts[0][1], self._piece(1).read_bytes()
        run = make_run(self.name, document)
        self.missed_gpu = self.request.missed_gpu(run)
        if self.request.versions and not self.request.exercised(run):
            names = text.listing(sorted(self.request.versions))
            kind = NoGpuRow if self.missed_gpu else StackFailure
            raise kind(f"no row of the suite came from its libraries: {names}")
        if self.result.exists() and self.result.read_bytes() != content:
            self._set_aside([self.result], "it has a new result")
        output.write_file(self.result, content)
        self.run = run


def _loader_lines(request: Request, view: Path) -> list[str]:
    """Unlike LD_LIBRARY_PATH, a preload beats the package's RPATH and swaps no other library."""
    entries = [("LD_PRELOAD", file) for file in request.preloads]
    entries += [("LD_LIBRARY_PATH", view / UNVERSIONED)] if request.nvidia_folders else []
    entries += [("PYTHONPATH", path)] if request.python and (path := request.python.path) else []
    lines = []
    for descriptor, (variable, path) in enumerate(entries, 7):
        if re.search(r"[\s:;$]", str(path)):  # The dynamic loader has no escape for these.
            lines.append(f"exec {descriptor}<{shlex.quote(str(path.parent))}")
            path = Path(f"/proc/self/fd/{descriptor}", path.name)
        lines.append(f'export {variable}={shlex.quote(str(path))}"${{{variable}:+:${variable}}}"')
    return lines


def _script(job: Job, program: Path, root: Path) -> str:
    """The same here, under Slurm and by hand. `root` holds the program and its plug-ins."""
    request, stack, folder, shards = job.request, job.stack, job.folder, len(job.shards)
    places = {"{out}": folder, "{program}": program, "{program_root}": root}

    def filled(word: str) -> str:
        return re.sub(r"\{\w+\}", lambda match: str(places.get(match[0], match[0])), word)

    words = list(map(filled, [*stack.wrapper, *(stack.container or ["{program}"]), *stack.flags]))
    words += [f"--libs={folder / 'libs'}"] if request.nvidia_folders else []
    words += [f"--python={request.python.file}"] if request.python else []
    words += ["--resume", "--benchmark_out_format=json"]
    stem = f'{shlex.quote(str(folder))}/"$1"'
    shard = f' --shard="$1"/{shards}' if shards > 1 else ""
    lines = [
        "#!/bin/sh",
        "# Written by drift sweep. Usage: run.sh [SHARD]",
        "set -e",
        'set -- "${1:-${SLURM_ARRAY_TASK_ID:-1}}"',
        f"cd {shlex.quote(str(job.spec.folder))}",
        *(
            f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
            for name, value in stack.env.items()
        ),
        *_loader_lines(request, folder / "libs"),
        f"exec {shlex.join(words)}{shard} --benchmark_out={stem}.json >{stem}.txt",
    ]
    return "\n".join(lines) + "\n"
