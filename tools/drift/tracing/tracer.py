"""One process's part in a traced run: it numbers the records, writes them and compares them."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import itertools
import json
import multiprocessing
import os
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from drift.frameworks.torch_settings import SETTINGS
from drift.tracing import places, trace_file
from drift.tracing.comparison import Comparison
from drift.tracing.hooks import Hooks
from drift.tracing.job import PROGRESS, RESULT, VARIABLE, Job
from drift.tracing.live import Live
from drift.tracing.tensors import Describer, to_bytes, unseen
from drift.tracing.trace_file import MAIN, Record

_LIBRARY_VARIABLES = tuple(
    "MKL_ OMP_NUM ATEN_ ONEDNN_ DNNL_ OPENBLAS_ CUBLAS NVIDIA_TF32 TORCH_BLAS TORCH_CUDNN".split()
)
_MOST_NODES = 1 << 14


def _is_loader() -> bool:
    """A DataLoader's worker, whose batches are compared where they arrive."""
    return torch.utils.data.get_worker_info() is not None


class Tracer:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.keeps_inputs = bool(job.follow or job.input_values)
        self.gives_verdicts = bool(job.labels or job.input_values)
        self.describer = Describer()
        self.hooks = Hooks(self)
        self.rank = os.environ.get("RANK")
        self._reset()

    def _reset(self) -> None:
        self.pid = os.getpid()
        self.name: str | None = None  # Until the first record.
        self.count = self.operations = self.calls = self.cached = 0
        self.quiet = self.finished = self.released = self.crashed = False
        self.descriptor: int | None = None
        self.source: Any = None
        self.comparison: Comparison | None = None
        self.budget = self.job.value_bytes
        self.previous: Record = {}
        self.nodes: OrderedDict[int, Record] = OrderedDict()
        self.outputs, self.shapes = hashlib.sha256(), hashlib.sha256()
        self.results = 0
        self.failure = ""
        self.began = self.reported = time.perf_counter()
        self.overhead: float = 0.0  # Seconds of our own, which no timing includes.
        self.threads = 0
        self.lock = threading.RLock()

    def after_fork(self) -> None:
        """The child has a trace of its own."""
        self._close()
        self._reset()

    def _close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
        if self.source:
            self.source.raw.close()  # The buffer would move the offset, which a fork shares.
        self.descriptor = self.source = None

    def is_listening(self) -> bool:
        if self.quiet or self.finished or self.pid != os.getpid():  # A function may fork.
            return False
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            # Reading a value or waiting for the device would break the capture.
            self.failure = self.failure or "a CUDA graph's replays cannot be seen"
            return False
        return self.hooks.owns_thread()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """A failure in here must not become the program's. It is reported with the result."""
        with self.lock:
            start, was_quiet, self.quiet = time.perf_counter(), self.quiet, True
            try:
                with unseen():
                    yield
            except Exception as error:
                self.failure = self.failure or f"{type(error).__name__}: {error}"
            finally:
                self.quiet = was_quiet
                self.overhead += 0 if was_quiet else time.perf_counter() - start

    def place(self) -> Record | None:
        """Where the running operation belongs. A gradient's belongs to its forward operation."""
        if (node := torch._C._current_autograd_node()) is not None and not self.hooks.stack:
            if "CompiledFunction" in node.name():
                return None
            place = {"module": "", **self.nodes.get(node._sequence_nr(), {}), "phase": "backward"}
            if isinstance(node, torch.autograd.function.BackwardCFunction):  # It has its own lines.
                place["source"], place["site"] = places.here()
            return place
        source, site = places.here()
        place = {**self.hooks.place(), "source": source, "site": site}
        if node is not None:  # A checkpoint's forward pass, which is no partner for a gradient.
            place["phase"] = "recomputation"
        # Without gradients too, as in an autograd.Function's forward.
        self.nodes.setdefault(torch.autograd._get_sequence_nr() - 1, place)
        if len(self.nodes) > _MOST_NODES:
            self.nodes.popitem(last=False)
        return place

    def wait_for_turn(self) -> None:
        """Sides load at the same time, but do not compete while they work or open ports."""
        if not self.released:
            self.released = True
            if self.job.announce:
                Path(self.job.announce).touch()
            while self.job.wait_for and not any(map(os.path.exists, self.job.wait_for)):
                if not os.path.isdir(self.job.folder):
                    os._exit(1)  # drift has gone.
                time.sleep(0.02)

    def _claim(self) -> str:
        identity = ".".join(map(str, multiprocessing.current_process()._identity))
        words = [f"rank {self.rank}"] * bool(self.rank) + [f"process {identity}"] * bool(identity)
        stem = " ".join(words) or MAIN
        for number in itertools.count(1):
            name = stem if number == 1 else f"{stem} {number}"
            with contextlib.suppress(FileExistsError):
                Path(self.job.folder, name + PROGRESS).touch(exist_ok=False)
                break
        return name

    def _begin(self) -> None:
        job = self.job
        self.wait_for_turn()
        self.name = name = self._claim()
        if job.piped and name != MAIN:
            raise RuntimeError(f"a second process, {name}, appeared")
        if job.write:
            with contextlib.suppress(OSError) if job.piped else contextlib.nullcontext():
                self.descriptor = os.open(job.write, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK)
                os.set_blocking(self.descriptor, True)
            self._write({"kind": "process", "torch": str(torch.__version__)})
        if job.follow:
            self.source = open(os.open(job.follow, os.O_RDONLY | os.O_NONBLOCK), "rb")  # noqa: SIM115
            os.set_blocking(self.source.fileno(), True)
            if not job.piped:
                name = trace_file.counterpart(name, list(trace_file.survey(job.follow).processes))
            self.comparison = Comparison(
                trace_file.read(self.source, name),
                (job.labels[0], job.labels[1]),
                Live(job, self.describer),
                job.revisit,
                job.piped,
                causes=job.level == "operations",
                even=job.even,
            )

    def _write(self, record: Record) -> None:
        if self.descriptor is None:
            return
        kept = [t for t in record.get("outputs", ()) if "again" not in t]
        for tensor in record.get("inputs", ()):
            if "name" not in tensor and (self.job.input_values or "from" not in tensor):
                kept.insert(len(kept) - sum("again" not in t for t in record["outputs"]), tensor)
        kept = [t for t in kept if "_tensor" in t and t["_tensor"].numel()]
        size = sum(t["_tensor"].numel() * t["_tensor"].element_size() for t in kept)
        values = []
        if size <= self.budget:
            self.budget -= size
            values = [to_bytes(tensor["_tensor"]) for tensor in kept]
            for tensor, data in zip(kept, values):
                tensor["bytes"] = len(data)
        if "again" in (first := record.get("outputs", [{}])[0]):
            brief = {key: first[key] for key in ("arg", "dtype", "shape", "again", "from")}
            record = {**record, "outputs": [brief, *record["outputs"][1:]]}
        try:
            owner = "" if self.name == MAIN else self.name
            trace_file.append(self.descriptor, {**record, "process": owner}, values)
        except OSError as error:
            os.close(self.descriptor)
            self.descriptor = None
            if not isinstance(error, BrokenPipeError):  # The follower has ended.
                raise

    def emit(self, record: Record) -> None:
        """Within `recording`."""
        if self.name is None:
            if _is_loader():
                self.finished = True
                return
            self._begin()
        record = {key: value for key, value in record.items() if value != ""}  # As it is read back.
        if record["kind"] == "call":
            self.calls += 1
            self.cached += record["past"]
            self.shapes.update(
                repr([record[k] for k in ("batch", "tokens", "past", "lead")]).encode()
            )
        else:
            record["n"] = self.count
            self.count += 1
            self.operations += record["kind"] == "op"
            first = record["outputs"][0]
            self.previous = {key: value for key, value in first.items() if key[0] != "_"}
            if (t := first.get("_tensor")) is not None and t.device.type != "cpu":
                record["device"] = t.device.type
        if "final" in record:
            self.results += 1
            self.outputs.update("".join(t.get("digest", "") for t in record["outputs"]).encode())
        self.threads = self.threads or torch.get_num_threads()
        if self.hooks.stack:
            self.threads = torch.get_num_threads()
        self._write(record)
        if self.comparison:
            self.comparison.feed(record)
        if time.perf_counter() - self.reported > 1:
            self._report(finished=False)

    def _report(self, finished: bool) -> None:
        """From time to time too, so that a crash leaves what was found."""
        self.reported = time.perf_counter()
        hooks = self.hooks
        whole_run = self.reported - self.began - self.overhead
        result = {
            "process": self.name,
            "finished": finished and not self.crashed,
            "operations": self.operations,
            "calls": self.calls,
            "cached": self.cached,
            "shapes": self.shapes.hexdigest(),
            "outputs": self.outputs.hexdigest() if self.results else None,
            "seconds": hooks.seconds or whole_run,
            "compiled": sorted(hooks.compiled),
            "compiles": hooks.compiles,
            "distributed": hooks.distributed,
            "other_threads": hooks.missed,
            "failure": self.failure,
            "python": sys.executable,
            "torch": str(torch.__version__),
            "threads": self.threads,
            "env": {k: v for k, v in os.environ.items() if k.startswith(_LIBRARY_VARIABLES)},
            "offered": [s.name for s in SETTINGS if finished and s.is_offered({"torch": torch})],
            "findings": self.comparison and self.comparison.findings.as_json(),
        }
        path = Path(self.job.folder, f"{os.getpid()}{RESULT}")
        path.with_suffix(".new").write_text(json.dumps(result))
        path.with_suffix(".new").replace(path)
        if self.name:
            Path(self.job.folder, self.name + PROGRESS).write_text(str(self.operations))

    def finish(self) -> None:
        if self.finished or _is_loader():
            return
        self.finished = True
        if self.job.rehearse:
            self.hooks.rehearse()
        with self.recording():
            if self.comparison:
                self.comparison.finish()
        self._close()
        with contextlib.suppress(OSError):  # drift may have gone.
            self._report(finished=True)


def start() -> None:
    """In an injected program, once it has imported PyTorch."""
    job = Job(**json.loads(os.environ[VARIABLE]))
    exec("\n".join(job.code), {"torch": torch})  # From our own catalogue, never from a trace.
    tracer = Tracer(job)
    tracer.hooks.installed()
    leave = os._exit

    def finish_and_leave(status: int) -> None:
        try:
            tracer.finish()
        finally:
            leave(status)

    def finish() -> None:
        uncaught = getattr(sys, "last_traceback", None)  # A pipeline would hide the exit status.
        tracer.crashed = uncaught is not None and uncaught.tb_frame.f_back is None
        tracer.finish()

    os._exit = finish_and_leave  # type: ignore[assignment]  # As multiprocessing's children do.
    atexit.register(finish)
    os.register_at_fork(after_in_child=tracer.after_fork)
