"""One sandbox: started on first use, and started again on the same files if its guest is lost."""

import asyncio
import io
import itertools
from collections.abc import AsyncIterator
from typing import IO, TypeVar

from pydantic import ValidationError

from ..errors import BackendError, Missing, PolicyError, ToolError
from ..guest.frames import CHUNK, KILLED
from ..jsontext import Json
from .base import Backend, Spec
from .connection import Connection, GuestLost
from .folders import identity
from .replies import Failure, Hello, Shape

S = TypeVar("S", bound=Shape)
FILE_SECONDS = 300
_streams = itertools.count()


class Sandbox:
    def __init__(self, backend: Backend, spec: Spec) -> None:
        self.backend, self.spec = backend, spec
        self.account: str | None = None
        self.reusable = True
        self.failure = ""  # why it last did not start
        self._connection: Connection | None = None
        self._starting = asyncio.Lock()
        self._closed = False
        self._mounted: list[int] = []

    @property
    def stale(self) -> bool:
        return self.running and identity(self.spec) != self._mounted

    @property
    def running(self) -> bool:
        return self._connection is not None and self._connection.alive

    async def connect(self) -> Connection:
        if self._connection and self._connection.alive:
            return self._connection
        async with self._starting:
            if self._closed:
                raise GuestLost("the sandbox was closed")
            if self._connection and not self._connection.alive:
                if not await self.was_killed_from_inside() and self.spec.home:
                    raise GuestLost("the row's sandbox was lost")
                self.reusable = False  # the new guest cannot know what the old one started with
            if not self._connection or not self._connection.alive:
                try:
                    self._connection, self.failure = await self._start(), ""
                except BackendError as error:
                    self.failure = str(error)
                    raise
            return self._connection

    async def _start(self) -> Connection:
        # Seen through even when cancelled: a half-made container would be left behind.
        launching = asyncio.ensure_future(self.backend.launch(self.spec))
        try:
            launch = await asyncio.shield(launching)
        except asyncio.CancelledError:
            await asyncio.wait([launching], timeout=10)
            if launching.cancel() is False and not launching.cancelled() and not launching.exception():
                await launching.result().stream.close()
            raise
        self.reusable &= launch.reusable
        self._mounted = identity(self.spec)
        connection = Connection(launch.stream)
        settings = {"write_paths": list(self.spec.write_paths), "disposable": self.spec.home is not None}
        settings["terminal"] = self.spec.terminal
        try:
            hello = await connection.start(settings | launch.settings)
        except BackendError as error:
            raise BackendError(f"Backend {self.backend.name!r} did not start: {error}") from None
        self.account = shaped(connection, Hello, hello).account
        return connection

    async def ask(self, shape: type[S], fields: Json, body: bytes = b"") -> tuple[S, bytes]:
        connection = await self.connect()
        reply, data = await connection.request(fields, body, fields.get("timeout", FILE_SECONDS) + 30)
        if "error" in reply:
            failure = shaped(connection, Failure, reply)
            if failure.refused:
                raise PolicyError(f"Refused: {failure.error}.")
            subject = fields.get("path") or fields.get("cwd")
            kind = Missing if failure.missing else ToolError
            raise kind(f"{subject!r}: {failure.error}." if subject else f"{failure.error}.")
        return shaped(connection, shape, reply), data

    async def download(self, path: str) -> AsyncIterator[bytes]:
        fields = {"op": "download", "stream": next(_streams), "path": path}
        ahead: asyncio.Task[tuple[Shape, bytes]] | None = None
        try:
            _, chunk = await self.ask(Shape, fields | {"first": True})
            while len(chunk) == CHUNK:  # the next is on its way while this one is used
                ahead = asyncio.create_task(self.ask(Shape, fields | {"first": False}))
                yield chunk
                _, chunk = await ahead
            yield chunk
        except BaseException:
            if ahead and not ahead.cancel() and not ahead.cancelled():
                ahead.exception()
            self._drop(fields)
            raise

    async def read(self, path: str, limit: int) -> bytes:
        chunks, size = [], 0
        async for chunk in self.download(path):
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                raise ToolError(f"{path!r}: it is larger than {limit:,} bytes, the most that is read at once.")
        return b"".join(chunks)

    async def write(self, path: str, data: bytes, follow: bool = True) -> None:
        await self.upload(path, io.BytesIO(data), follow)

    async def upload(self, path: str, source: IO[bytes], follow: bool = True) -> None:
        fields = {"op": "upload", "stream": next(_streams), "path": path, "follow": follow}
        fields |= {"first": True, "last": False}
        try:
            while not fields["last"]:
                chunk = source.read(CHUNK)
                fields["last"] = len(chunk) < CHUNK
                await self.ask(Shape, fields, chunk)
                fields["first"] = False
        except BaseException:
            self._drop(fields)
            raise

    def _drop(self, transfer: Json) -> None:
        if self._connection:
            self._connection.tell({"op": "drop", "stream": transfer["stream"]})

    async def kill_processes(self) -> None:
        if self.running:
            await self.ask(Shape, {"op": "kill"})
        elif self._connection:
            await self._connection.close()

    async def was_killed_from_inside(self) -> bool:
        """After a loss: whether the sandbox itself was sound."""
        return self._connection is not None and not self.running and KILLED in await self._connection.close()

    async def close(self) -> None:
        async with self._starting:
            self._closed = True
            if self._connection:
                await self._connection.close()


def shaped(connection: Connection, shape: type[S], reply: Json) -> S:
    try:
        return shape.model_validate(reply)
    except ValidationError:
        connection.lose("the sandbox sent a reply of the wrong shape")
        raise GuestLost("the sandbox sent a reply of the wrong shape") from None
