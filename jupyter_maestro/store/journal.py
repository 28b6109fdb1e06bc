"""Write the record. Everything passes through here, and loses its secrets on the way."""

import asyncio
import contextlib
import os
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..jsontext import dump
from . import blobs
from .blobs import Blob
from .database import Database
from .events import Event, RunEnded, RunStarted

_EVENTS_IN_A_STATEMENT = 100


def new_id() -> str:
    """Ids sort by time, which keeps new index entries together."""
    return f"{time.time_ns() // 1_000_000:011x}{os.urandom(5).hex()}"


@dataclass(frozen=True)
class Slot:
    """A run's place in a batch."""

    batch: int
    row: int
    rollout: int
    row_hash: str


class Journal:
    """Events wait in memory until the next `commit`, which comes before anything that has effects."""

    def __init__(self, database: Database, scrub: Callable[[Any], Any], run: str | None = None) -> None:
        self.run = run
        self._database, self._scrub = database, scrub
        self._events: list[tuple[object, ...]] = []
        self._blobs: list[Blob] = []
        self._statements: list[tuple[str, tuple[object, ...]]] = []

    def note(self, event: Event) -> None:
        data = dump(self._scrub(event))
        blob = self.attach(data) if len(data) > blobs.LARGE else None
        self._events.append((self.run, time.time(), event["type"], event.get("call"), blob, None if blob else data))

    def attach(self, data: bytes) -> str:
        """Keep content that is already free of secrets, and give its hash."""
        self._blobs.append(Blob.of(data))
        return self._blobs[-1].hash

    def mark_effects(self) -> None:
        """Say that the run is about to reach outside any sandbox."""
        self._statements.append(("UPDATE runs SET effects = 1 WHERE id = ?", (self.run,)))

    async def commit(self) -> None:
        for blob in self._blobs:
            if len(blob.data) > blobs.LARGE:  # ahead, so that other writers do not wait for the disk
                with contextlib.suppress(OSError):  # `insert` tries again, and reports it
                    await asyncio.to_thread(blobs.write_file, self._database, blob)
        events, attached, statements = self._events, self._blobs, self._statements
        self._events, self._blobs, self._statements = [], [], []

        def write(connection: sqlite3.Connection) -> None:
            for blob in attached:
                blobs.insert(self._database, connection, self.run, blob)
            # One statement for many events: each statement hands the interpreter lock back and forth.
            for start in range(0, len(events), _EVENTS_IN_A_STATEMENT):
                some = events[start : start + _EVENTS_IN_A_STATEMENT]
                places = ",".join(["(?,?,?,?,?,?)"] * len(some))
                sql = f"INSERT INTO events (run, time, type, call, blob, data) VALUES {places}"
                connection.execute(sql, [value for event in some for value in event])
            for sql, parameters in statements:
                connection.execute(sql, parameters)

        await self._database.write(write)


class RunJournal(Journal):
    """One run's events, and its line in the table of runs."""

    run: str

    def __init__(self, database: Database, scrub: Callable[[Any], Any], place: Slot | str | None = None) -> None:
        """A run has a slot in a batch, or goes on with a session, or begins one that is named after it."""
        super().__init__(database, scrub, new_id())
        self.slot = place if isinstance(place, Slot) else None
        self.session = None if isinstance(place, Slot) else place or self.run
        self.cost: float | None = None
        self.lost_cost = 0.0  # the part of it that went to requests which gave no reply
        self.turns = self.input_tokens = self.output_tokens = 0

    def start(self, event: RunStarted, prompt: str) -> None:
        slot = self.slot
        place = (slot.batch, slot.row, slot.rollout, slot.row_hash) if slot else (None,) * 4
        who = (event["agent"], event["model"], event["backend"], event["replay"])
        title = " ".join(self._scrub(prompt)[:200].split()).encode(errors="replace").decode()[:100]
        sql = """INSERT INTO runs (
            id, agent, model, backend, replay, title, session, batch, row, rollout, row_hash, started, status
        ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'running')"""
        self._statements.append((sql, (self.run, *who, title, self.session, *place, time.time())))
        self.note(event)

    def charge(self, amount: float | None) -> None:
        if amount is not None:
            self.cost = round((self.cost or 0) + amount, 12)
            if amount:
                self._statements.append(("UPDATE runs SET cost = ? WHERE id = ?", (self.cost, self.run)))

    async def finish(self, event: RunEnded) -> None:
        """Commit the result. It is the batch's checkpoint too, so the two cannot disagree."""
        self.note(event)
        is_result = event["status"] != "interrupted"
        if (slot := self.slot) and is_result:
            sql = "UPDATE runs SET is_result = 0 WHERE batch = ? AND row = ? AND rollout = ? AND is_result"
            self._statements.append((sql, (slot.batch, slot.row, slot.rollout)))
        sql = (
            "UPDATE runs SET is_result = ?, status = ?, success = ?, reward = ?, cost = ?,"
            " turns = ?, input_tokens = ?, output_tokens = ?, ended = ? WHERE id = ?"
        )
        verdict = (is_result, event["status"], event["success"], event["reward"])
        use = (self.cost, self.turns, self.input_tokens, self.output_tokens)
        self._statements.append((sql, (*verdict, *use, time.time(), self.run)))
        await self.commit()
