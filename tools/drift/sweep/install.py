"""Installs packages from conda-forge and PyPI into a cache, once for each list of them."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from drift import output
from drift.sweep.failure import StackFailure, run_logged


class Cache:
    def __init__(self, source: Path | None) -> None:
        """`source` is the checkout, whose downloads it shares."""
        self._source = source
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        usual = source / ".deps" if source else home / "drift_bench"
        self.folder = Path(os.path.abspath(os.environ.get("DRIFT_DEPS_DIR") or usual))

    def conda(self, specs: list[str], log: Path) -> Path:
        def command(prefix: str) -> list[str]:
            # With --quiet, micromamba fails without a word.
            channel = ["--override-channels", "--channel", "conda-forge"]
            return [self._conda_client(log), "create", "--yes", "--prefix", prefix, *channel]

        return self._install("conda", specs, command, log)

    def pip_python(self, log: Path) -> Path:
        """The interpreter that pip's packages are for. Debian's Python comes without pip."""
        has_pip = importlib.util.find_spec("pip")
        return Path(sys.executable) if has_pip else self.conda(["pip"], log) / "bin/python3"

    def pip(self, requirements: list[str], log: Path) -> Path:
        def command(prefix: str) -> list[str]:
            options = ["--quiet", "--no-compile", "--only-binary=:all:", "--target", prefix]
            return [str(self.pip_python(log)), "-m", "pip", "install", *options]

        return self._install("pip", requirements, command, log)

    def _conda_client(self, log: Path) -> str:
        for name in ("micromamba", "mamba", "conda"):
            if client := shutil.which(name):
                return client
        if self._source is None:
            raise StackFailure("conda packages need micromamba, mamba or conda on PATH")
        fetch = ["bash", "-ec", 'source "$1"; conda_client', "bash"]
        script = str(self._source / "tools/packages.sh")
        return run_logged([*fetch, script], log, "fetching micromamba").strip()

    def _install(
        self, kind: str, specs: list[str], command: Callable[[str], list[str]], log: Path
    ) -> Path:
        listed = "".join(f"{spec}\n" for spec in sorted(specs))
        prefix = self.folder / f"sweep/{kind}-{hashlib.sha256(listed.encode()).hexdigest()[:12]}"
        mark = prefix / "installed-specs"
        if mark.exists():
            return prefix
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{prefix}.lock", "w") as lock:
            with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not mark.exists():
                shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted attempt left.
                output.warn(f"installing {', '.join(specs)} into {prefix}")
                run_logged([*command(str(prefix)), *specs], log, f"installing with {kind}")
                output.write_file(mark, listed)
        return prefix
