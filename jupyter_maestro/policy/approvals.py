"""Requests for approval. They wait in the store, so that any process can answer them."""

import asyncio
import functools
import json
import os
import pwd
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ..errors import InputError
from ..jsontext import Json, dump
from ..store import locks
from ..store.database import Database

POLL_SECONDS = 0.1
Choice = Literal["once", "run", "denied"]


@functools.cache
def whoami() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


@dataclass(frozen=True)
class Request:
    """One exact call, waiting for a person."""

    id: str
    run_id: str | None
    tool: str
    backend: str
    arguments: Json
    diff: str
    warning: str
    expires: float


@dataclass(frozen=True)
class Answer:
    choice: Choice | Literal["unanswered"]
    by: str | None
    reason: str


class Approvals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def pending(self) -> list[Request]:
        sql = "SELECT request FROM approvals WHERE answer IS NULL AND expires > ? ORDER BY rowid"
        requests = (Request(**json.loads(row["request"])) for row in self._database.read(sql, (time.time(),)))
        return [request for request in requests if self._awaited(request.id)]

    def _awaited(self, request_id: str) -> bool:
        return locks.is_held(self._database, f"approval {request_id}")

    async def answer(self, request_id: str, choice: Choice, reason: str = "", by: str | None = None) -> None:
        sql = """UPDATE approvals SET answer = ?, reason = ?, answered_by = ?
            WHERE id = ? AND answer IS NULL AND expires > ?"""
        answer = (choice, reason, by or whoami(), request_id, time.time())
        if not self._awaited(request_id) or not await self._database.execute(sql, answer):
            raise InputError(f"No request {request_id!r} is waiting. `maestro approvals list` shows those that are.")

    async def ask(self, request: Request, notify: Callable[[Request], None] | None = None) -> Answer:
        name = f"approval {request.id}"
        with locks.holding(self._database, name):
            try:
                return await self._wait(request, notify)
            finally:
                locks.lock_path(self._database, name).unlink(missing_ok=True)

    async def _wait(self, request: Request, notify: Callable[[Request], None] | None) -> Answer:
        row = (request.id, request.run_id, dump(vars(request)).decode(), request.expires)
        answer = "SELECT answer, answered_by, reason FROM approvals WHERE id = ?"
        try:
            await self._database.execute("INSERT INTO approvals VALUES (?, ?, ?, ?, NULL, NULL, NULL)", row)
            if notify:
                notify(request)
            while time.time() < request.expires:
                if self._database.read(answer, (request.id,))[0]["answer"]:
                    break
                await asyncio.sleep(POLL_SECONDS)
        finally:
            # The log has the call and the answer, so the queue need not keep a second copy.
            sql = "DELETE FROM approvals WHERE id = ? RETURNING answer, answered_by, reason"
            rows = await self._database.write(lambda connection: connection.execute(sql, (request.id,)).fetchall())
        return Answer(rows[0]["answer"] or "unanswered", rows[0]["answered_by"], rows[0]["reason"] or "")
