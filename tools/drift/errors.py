"""Exit statuses, which are drift_bench's too, and the errors that end a command."""

import contextlib
from collections.abc import Iterator

FINE = 0
FAILED = 1
BAD_INPUT = 2
CANNOT_TELL = 3
INTERRUPTED = 130


class UsageError(ValueError):
    """A bad flag or file. The message names the cause."""

    status = BAD_INPUT


class NothingToShow(UsageError):
    """The files are sound, but hold nothing that answers the question."""

    status = CANNOT_TELL


class NotPortableError(RuntimeError):
    """Under `drift.portable`, PyTorch was asked for an operation whose bits may vary."""


@contextlib.contextmanager
def trying(what: str) -> Iterator[None]:
    """A failure of the system's becomes "cannot WHAT", with its cause."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot {what}: {error.strerror}") from None
