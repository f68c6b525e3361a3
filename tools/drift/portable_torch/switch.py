"""Puts the kernels into PyTorch's dispatcher, closes the ways round it, and undoes both."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from drift import injection
from drift.errors import NotPortableError
from drift.portable_torch import calls
from drift.portable_torch.dispatch import kernels_for


@dataclass(eq=False)
class Scope:
    allow_uncovered: bool
    isa: str
    variables: Mapping[str, str]  # For child processes.
    uncovered: set[str] = field(default_factory=set)


class _Switch:
    """Scopes may end in any order, as those of two threads do. The latest one decides."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.scopes: list[Scope] = []
        self.undo = contextlib.ExitStack()
        self.seen: set[str] = set()
        self.libraries: dict[str, Any] = {}
        self.earlier: dict[str, str | None] = {}  # Of the variables that a scope has set.
        self.eager = False
        injection.after_import("torch._dynamo", self._stop_compiling)

    def enter(self, allow: bool, isa: str, variables: Mapping[str, str] | None = None) -> Scope:
        with self.lock:
            self.scopes.append(scope := Scope(allow, isa, variables or {}))
            try:
                if len(self.scopes) == 1:
                    self._take_over()
            except BaseException:
                self.leave(scope)
                raise
            self._settle()
        return scope

    def leave(self, scope: Scope) -> None:
        with self.lock:
            self.scopes.remove(scope)
            self._settle()
            if not self.scopes:
                self.undo.close()

    def _settle(self) -> None:
        wanted = {name: value for scope in self.scopes for name, value in scope.variables.items()}
        for name in wanted:
            self.earlier.setdefault(name, os.environ.get(name))
        for name in self.earlier.keys() - wanted.keys():
            os.environ.pop(name, None)
            if (value := self.earlier.pop(name)) is not None:
                os.environ[name] = value
        os.environ.update(wanted)
        if self.scopes:
            calls.cap_isa(self.scopes[-1].isa)

    def _refuse(self, what: str) -> None:
        if not self.scopes[-1].allow_uncovered:
            raise NotPortableError(
                f"{what} is neither exact nor covered by portable, so its bits may vary. To run it "
                "anyway, give --allow-uncovered to drift portable, or allow_uncovered=True"
            )
        if what not in self.scopes[-1].uncovered:
            print(f"drift portable: {what} is not covered, so its bits may vary", file=sys.stderr)
        for scope in self.scopes:
            scope.uncovered.add(what)

    def _register(self, name: str) -> None:
        if name not in self.seen:
            self.seen.add(name)
            for key, kernel in kernels_for(name, self._refuse).items():
                space, _, overload = name.partition("::")
                if space not in self.libraries:
                    self.libraries[space] = torch.library.Library(space, "IMPL")
                    self.undo.callback(lambda done: self.libraries.pop(done)._destroy(), space)
                self.libraries[space].impl(overload, kernel, key, with_keyset=True)

    def _stop_compiling(self) -> None:
        """Compiled code does not go through the dispatcher."""
        if self.scopes and not self.eager and "torch._dynamo" in sys.modules:
            self.undo.enter_context(torch.compiler.set_stance("force_eager"))
            self.eager = True
            self.undo.callback(setattr, self, "eager", False)

    def _take_over(self) -> None:
        self.undo.callback(self.seen.clear)
        for name in torch._C._dispatch_get_all_op_names():
            self._register(name)
        self._watch_extensions()
        self._stop_compiling()
        for get, put in (
            (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
            (torch._C._get_cudnn_enabled, torch._C._set_cudnn_enabled),
            (torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled),
            (torch._C._jit_texpr_fuser_enabled, torch._C._jit_set_texpr_fuser_enabled),
        ):
            self.undo.callback(put, get())
            put(False)

    def _watch_extensions(self) -> None:
        """An operation that is defined later is met when Python first looks it up."""
        namespace = torch._ops._OpNamespace
        look_up = namespace.__getattr__

        def watched(space: Any, name: str) -> Any:
            packet = look_up(space, name)
            if isinstance(packet, torch._ops.OpOverloadPacket):
                for schema in packet._schemas.values():
                    overload = f"{schema.name}.{schema.overload_name}".rstrip(".")
                    if torch._C._dispatch_has_kernel(overload):
                        self._register(overload)
            return packet

        namespace.__getattr__ = watched
        self.undo.callback(setattr, namespace, "__getattr__", look_up)


SWITCH = _Switch()
