"""What a traced run is asked to do."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

VARIABLE = "DRIFT_TRACE"
RESULT = ".result"  # The ending of the file that each process leaves in the folder.
PROGRESS = ".progress"


@dataclass
class Options:
    """What the user asked of `drift why`."""

    fix: bool = False
    depth: bool = False  # Size the difference after every module.
    explain: bool = True
    save: str = ""
    serial: bool = False
    program: Path | None = None  # drift_bench.


@dataclass
class Job:
    """One side's part in one pass. It reaches the program as JSON, in DRIFT_TRACE."""

    folder: str
    # outputs: the program runs as it would alone, and only its results are looked at.
    # modules: every module's result too. operations: everything, under a dispatch mode.
    level: str
    write: str = ""  # The trace to append to.
    value_bytes: int = 0  # How many bytes of values each process may add to it.
    input_values: bool = False
    follow: str = ""  # The other side's trace.
    labels: list[str] = field(default_factory=list)  # Of the leader and the follower.
    revisit: bool = False
    even: bool = False
    piped: bool = False
    announce: str = ""  # A file to create before the first work,
    wait_for: list[str] = field(default_factory=list)  # which starts once any of these exists.
    regions: list[str] = field(default_factory=list)  # Functions that the other side compiles.
    code: list[str] = field(default_factory=list)  # A setting's statements.
    in_caller: bool = False  # The side is a function, whose tensors stay the user's.
    rehearse: bool = False  # Time short runs again, warm.
    save: str = ""  # A folder for the tensors of each cause.
