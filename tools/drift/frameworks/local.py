"""Serves a function to drift_bench from the process that holds it, with that process's settings."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import os
import re
import select
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from drift.frameworks import user, worker
from drift.frameworks.base import Json

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 0.2


@contextlib.contextmanager
def _until_hang_up(channel: socket.socket) -> Iterator[None]:
    """Interrupts the body, as Ctrl-C would, if it outlasts the other side: after --timeout."""
    finished, interrupted, thread = threading.Event(), threading.Event(), threading.current_thread()
    can_interrupt = signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def watch() -> None:
        poll = select.poll()
        poll.register(channel, select.POLLHUP)
        poll.poll()
        if (
            can_interrupt
            and thread is threading.main_thread()
            and not finished.wait(_GRACE_SECONDS)
        ):
            interrupted.set()
            signal.pthread_kill(thread.ident or 0, signal.SIGINT)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        try:
            yield
        finally:
            finished.set()
            channel.shutdown(socket.SHUT_RDWR)
            watcher.join()
    except KeyboardInterrupt:
        if not interrupted.is_set():
            raise


class _Kernel(user.UserKernel):
    can_restart = False
    name: str

    def libraries(self) -> dict[str, str]:
        """With a digest of its source, which stands in for that of a file."""
        try:
            source = inspect.getsource(self.function)
        except (OSError, TypeError):
            source = repr(self.function)
        digest = hashlib.sha256(source.encode()).hexdigest()[:16]
        return {**super().libraries(), f"kernel/{self.name}": digest}


class LocalKernel:
    """`path` is what --kernel takes. Its file is a socket in `folder`, which must be private."""

    def __init__(self, function: user.Function, folder: Path, declared: Json) -> None:
        self._function, self._declared = function, declared
        named = getattr(function, "func", function)  # Of a functools.partial.
        self._name = re.sub(r"\W", "", getattr(named, "__name__", type(named).__name__))
        self.path = f"{folder}/function.py:{self._name}"
        self._kernel: _Kernel | None = None
        self._threads = 0
        self._listener = socket.socket(socket.AF_UNIX)
        descriptor = os.open(folder, os.O_RDONLY)  # An address is shorter than a path may be.
        self._listener.bind(f"/proc/self/fd/{descriptor}/function.py")
        os.close(descriptor)
        self._listener.listen()
        self._listener.settimeout(_POLL_SECONDS)

    @property
    def raised(self) -> BaseException | None:
        return self._kernel.raised if self._kernel else None

    def _open(self, argument: str, gpu: int | None) -> _Kernel:
        if self._kernel is None:
            arrays = self._declared.get("arrays") or user.arrays_of(self._function)
            helper = user.helper_as_it_is(arrays, gpu)
            self._kernel = _Kernel(self._function, helper, argument, self._declared)
            self._kernel.name, self._threads = self._name, helper.threads()
        return self._kernel

    def serve_while(self, is_running: Callable[[], bool]) -> None:
        while is_running():
            gone = contextlib.suppress(socket.timeout, ConnectionError)
            with gone, self._listener.accept()[0] as channel, _until_hang_up(channel):
                worker.serve(channel, self._open)

    def close(self) -> None:
        self._listener.close()
        if self._kernel:
            self._kernel.use_threads(self._threads)
            self._kernel.helper.put_in_force("")
