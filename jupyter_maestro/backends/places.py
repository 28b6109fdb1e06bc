"""Where calls land: a backend's own workspace, or a scratch folder that one row has to itself."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from ..config.load import Config
from ..errors import BackendError, ConfigError, MaestroError
from ..guest.paths import within
from .base import Backend, Spec
from .folders import ScratchFolder, sweep_scratch
from .replies import Shape
from .sandbox import Sandbox


class Place(Protocol):
    async def sandbox(self, backend: Backend, spec: Spec) -> Sandbox:
        """The sandbox for this backend and these grants. It starts when it is first asked something."""

    async def kill_processes(self) -> None: ...


def workspace_folder(config: Config, backend: str, private: tuple[str, ...]) -> Path:
    folder = config.path(config.backends[backend].root)
    fault = None
    if config.folder.is_relative_to(folder):
        fault = "contains the project, so an agent could change its own policy"
    elif any(within(path, str(folder)) or (within(str(folder), path) and path != "/run") for path in private):
        fault = "overlaps a folder that is never exposed"
    elif ".git" in folder.parts:
        fault = "is inside .git, where an agent could plant hooks"
    if fault:
        raise ConfigError(f"backends.{backend}.root: {folder} {fault}. Choose a folder such as 'workspace'.")
    return folder


class Workspaces:
    """The backends' own folders. Files last, and processes live until this is closed."""

    def __init__(self, terminal: bool = False) -> None:
        self._terminal = terminal
        self._sandboxes: dict[str, Sandbox] = {}

    def current(self, backend: str) -> Sandbox | None:
        return self._sandboxes.get(backend)

    async def sandbox(self, backend: Backend, spec: Spec) -> Sandbox:
        spec = replace(spec, terminal=True) if self._terminal else spec
        old = self._sandboxes.get(backend.name)
        if old and old.backend is backend and old.spec == spec and not old.stale:
            return old
        new = self._sandboxes[backend.name] = Sandbox(backend, spec)
        if old:  # its grants or its folders are out of date
            await old.close()
        return new

    async def kill_processes(self) -> None:
        for sandbox in list(self._sandboxes.values()):
            await sandbox.kill_processes()

    async def aclose(self) -> None:
        sandboxes, self._sandboxes = self._sandboxes, {}
        await asyncio.gather(*(sandbox.close() for sandbox in sandboxes.values()))


class Cell:
    """One row's scratch folder, and a sandbox on it for each backend and set of grants that the row uses."""

    def __init__(self) -> None:
        self._scratch: ScratchFolder | None = None
        self._sandboxes: dict[tuple[Backend, tuple[str, ...]], Sandbox] = {}
        self.used = False

    @property
    def alive(self) -> bool:
        return all(sandbox.running for sandbox in self._sandboxes.values())

    async def sandbox(self, backend: Backend, spec: Spec) -> Sandbox:
        self.used = True
        if not (sandbox := self._sandboxes.get((backend, spec.write_paths))):
            if not self._scratch:
                self._scratch = ScratchFolder()
                self._scratch.folder("workspace")
            home = self._scratch.folder(f"home{len(self._sandboxes)}")
            own = replace(spec, folder=self._scratch.path / "workspace", home=home)
            sandbox = self._sandboxes[backend, spec.write_paths] = Sandbox(backend, own)
        return sandbox

    async def kill_processes(self) -> None:
        for sandbox in self._sandboxes.values():
            await sandbox.kill_processes()

    async def reset(self) -> bool:
        """Make it new again, and say whether that is certain."""
        if not self.used:
            return True
        self.used = False
        sandboxes = sorted(self._sandboxes.values(), key=lambda sandbox: "." not in sandbox.spec.write_paths)
        if not all(s.running and s.reusable for s in sandboxes) or "." not in sandboxes[0].spec.write_paths:
            return False
        keep = [path for sandbox in sandboxes for path in sandbox.spec.write_paths]
        try:
            if len(sandboxes) > 1:
                await self.kill_processes()
            for sandbox in sandboxes:
                await sandbox.ask(Shape, {"op": "reset", "keep": keep})
        except MaestroError:
            return False
        return True

    async def destroy(self) -> None:
        with contextlib.suppress(BackendError):
            await asyncio.gather(*(sandbox.close() for sandbox in self._sandboxes.values()))
        if self._scratch:
            await asyncio.to_thread(self._scratch.remove)


class Pool:
    def __init__(self, reuse: bool) -> None:
        self._reuse = reuse
        self._idle: list[Cell] = []
        self._destroying: set[asyncio.Task[None]] = set()
        sweep_scratch()

    @contextlib.asynccontextmanager
    async def cell(self) -> AsyncIterator[Cell]:
        while self._idle and not self._idle[-1].alive:
            self._destroy(self._idle.pop())
        cell, clean = self._idle.pop() if self._idle else Cell(), False
        try:
            yield cell
            clean = self._reuse and await cell.reset()
        finally:
            if clean:
                self._idle.append(cell)
            else:
                await asyncio.shield(self._destroy(cell))

    def _destroy(self, cell: Cell) -> asyncio.Task[None]:
        task = asyncio.create_task(cell.destroy())
        self._destroying.add(task)
        task.add_done_callback(self._destroying.discard)
        return task

    async def close(self) -> None:
        while self._idle:
            self._destroy(self._idle.pop())
        await asyncio.gather(*self._destroying)
