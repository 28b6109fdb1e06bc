"""Batches in the store: who owns one, how far it is, and its removal."""

import contextlib
import json
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, MaestroError, suggestion
from ..jsontext import Json, dump
from . import locks
from .database import Database


@dataclass(frozen=True)
class BatchRecord:
    id: int
    name: str
    state: str
    reason: str
    definition: Json
    recipe: Json  # how to run it again
    rows: int
    rollouts: int
    stop_by: float | None


@dataclass
class Progress:
    name: str
    state: str  # running, done, stopped, paused, or interrupted when its process was killed
    reason: str
    total: int
    completed: int
    failed: int
    remaining: int
    succeeded: int
    limited: int  # of the completed runs
    cost: float | None  # None when the model has no known price
    replay: bool
    checkpoint: float | None  # when the last result was committed

    def __getitem__(self, field: str) -> Any:
        return vars(self)[field]


class Batches:
    def __init__(self, database: Database) -> None:
        self._database = database

    def names(self) -> list[str]:
        return [row["name"] for row in self._database.read("SELECT name FROM batches ORDER BY id")]

    def find(self, name: str) -> BatchRecord | None:
        for row in self._database.read("SELECT * FROM batches WHERE name = ?", (name,)):
            plain = {key: row[key] for key in ("id", "name", "state", "reason", "rows", "rollouts", "stop_by")}
            return BatchRecord(**plain, definition=json.loads(row["definition"]), recipe=json.loads(row["recipe"]))
        return None

    def get(self, name: str) -> BatchRecord:
        if batch := self.find(name):
            return batch
        raise InputError(f"There is no batch named {name!r}. {suggestion(name, self.names())}")

    @contextlib.contextmanager
    def owning(self, name: str) -> Iterator[None]:
        with locks.holding(self._database, f"batch {name}") as held:
            if not held:
                raise MaestroError(f"Batch {name!r} is already running. Stop it with `maestro batch stop`.")
            yield

    def is_running(self, name: str) -> bool:
        return locks.is_held(self._database, f"batch {name}")

    def progress(self, name: str) -> Progress:
        running = self.is_running(name)
        batch = self.get(name)
        sql = """
            SELECT total(status != 'error'), total(status = 'error'), total(success), total(status = 'limit'),
                sum(cost), max(replay), max(ended) FROM runs INDEXED BY results WHERE batch = ? AND is_result"""
        completed, failed, succeeded, limited, cost, replay, checkpoint = self._database.read(sql, (batch.id,))[0]
        sql = "SELECT sum(cost), max(replay) FROM runs INDEXED BY lost_cost WHERE batch = ? AND NOT is_result"
        other_cost, other_replay = self._database.read(sql, (batch.id,))[0]
        cost, replay = cost if other_cost is None else (cost or 0) + other_cost, replay or other_replay
        total = max(batch.rows * batch.rollouts, int(completed + failed))  # an import's rows differ in rollouts
        return Progress(
            name=name,
            state="interrupted" if batch.state == "running" and not running else batch.state,
            reason=batch.reason,
            total=total,
            completed=int(completed),
            failed=int(failed),
            remaining=total - int(completed + failed),
            succeeded=int(succeeded),
            limited=int(limited),
            cost=cost and round(cost, 10),
            replay=bool(replay),
            checkpoint=checkpoint or None,
        )

    def attempts(self, batch: int) -> Iterator[sqlite3.Row]:
        """Every run of the batch that still has a row, by row and then by age."""
        sql = """
            SELECT id, row, rollout, row_hash, is_result, status, effects, cost FROM runs
            WHERE batch = ? AND (row, rollout, id) > (?, ?, ?) ORDER BY row, rollout, id LIMIT 2000"""
        after = (-1, -1, "")
        while rows := self._database.read(sql, (batch, *after)):
            yield from rows
            after = rows[-1]["row"], rows[-1]["rollout"], rows[-1]["id"]

    async def begin(
        self, name: str, definition: Json, recipe: Json, rows: int, rollouts: int, moves: dict[int, int | None]
    ) -> BatchRecord:
        """Start or resume. `moves` gives each old row's place in a changed dataset, if it has one."""

        def write(connection: sqlite3.Connection) -> None:
            [batch] = connection.execute(
                """INSERT INTO batches (name, created, state, definition, rows, rollouts, recipe)
                VALUES (?1, ?2, 'running', ?3, ?4, ?5, ?6) ON CONFLICT (name) DO UPDATE
                SET state = 'running', reason = '', stop_by = NULL, definition = ?3, rows = ?4, rollouts = ?5,
                    recipe = ?6
                RETURNING id""",
                (name, time.time(), dump(definition).decode(), rows, rollouts, dump(recipe).decode()),
            ).fetchall()[0]
            lost = "FROM runs WHERE batch = ? AND status = 'running'"
            connection.execute(f"DELETE FROM approvals WHERE run IN (SELECT id {lost})", (batch,))
            connection.execute(f"UPDATE runs SET status = 'interrupted' WHERE id IN (SELECT id {lost})", (batch,))
            # By way of negative numbers, so that no two results share a row in between.
            connection.executemany(
                "UPDATE runs SET row = -1 - ?1, is_result = is_result AND ?1 NOTNULL WHERE batch = ?2 AND row = ?3",
                ((new, batch, old) for old, new in moves.items()),
            )
            connection.execute("UPDATE runs SET row = -1 - row WHERE batch = ? AND row < 0", (batch,))

        await self._database.write(write)
        return self.get(name)

    async def end(self, batch: int, state: str, reason: str) -> None:
        await self._database.execute("UPDATE batches SET state = ?, reason = ? WHERE id = ?", (state, reason, batch))

    async def ask_to_stop(self, batch: int, by: float) -> None:
        sql = "UPDATE batches SET stop_by = min(?1, coalesce(stop_by, ?1)) WHERE id = ?2"
        await self._database.execute(sql, (by, batch))

    def group_size(self, batch: BatchRecord) -> int:
        most = self._database.read("SELECT max(rollout) + 1 FROM runs WHERE batch = ?", (batch.id,))[0][0]
        return int(max(batch.rollouts, most or 1))

    def streams(self, batch: int) -> dict[str, Json]:
        rows = self._database.read("SELECT * FROM streams WHERE batch = ?", (batch,))
        return {
            r["url"]: dict(r) | {"running": locks.is_held(self._database, f"stream {batch} {r['url']}")} for r in rows
        }

    async def open_stream(self, batch: int, url: str) -> None:
        sql = "INSERT INTO streams (batch, url) VALUES (?, ?) ON CONFLICT DO UPDATE SET stop = 0"
        await self._database.execute(sql, (batch, url))

    async def advance_stream(self, batch: int, url: str, sequence: int, sent: int) -> None:
        sql = "UPDATE streams SET sequence = ?, sent = sent + ? WHERE batch = ? AND url = ?"
        await self._database.execute(sql, (sequence, sent, batch, url))

    async def stop_streams(self, batch: int) -> None:
        await self._database.execute("UPDATE streams SET stop = 1 WHERE batch = ?", (batch,))

    async def delete(self, batch: int) -> None:
        def some_runs(connection: sqlite3.Connection) -> bool:
            ids = connection.execute("SELECT id FROM runs WHERE batch = ? LIMIT 500", (batch,)).fetchall()
            for table, column in (("events", "run"), ("blob_uses", "run"), ("approvals", "run"), ("runs", "id")):
                connection.executemany(f"DELETE FROM {table} WHERE {column} = ?", ids)
            return bool(ids)

        while await self._database.write(some_runs):
            pass
        await self._database.execute("DELETE FROM streams WHERE batch = ?", (batch,))
        await self._database.execute("DELETE FROM batches WHERE id = ?", (batch,))
