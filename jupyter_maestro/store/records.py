"""Read the record: the audit log, and runs as trajectories. Long reads go a page at a time."""

import functools
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import InputError
from ..jsontext import Json
from . import blobs
from .database import Database
from .trajectory import Trajectory

PAGE = 500
SUMMARY_EVENTS = "AND type IN ('run_started', 'score', 'run_ended')"


@dataclass(frozen=True)
class Filters:
    success: bool = False
    min_reward: float | None = None


class Records:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._tools = functools.lru_cache(16)(lambda name: json.loads(blobs.read(database, name)))

    def content(self, name: str) -> bytes:
        return blobs.read(self._database, name)

    def _fields(self, row: sqlite3.Row) -> Json:
        fields: Json = json.loads((row["data"] or self.content(row["blob"])).decode())
        return fields

    def log(self, run: str | None = None, last: int | None = None) -> Iterator[Json]:
        """Events, oldest first. An allowed call that has no outcome is marked `unknown`."""
        scope, parameters = ("run = ?", [self._run(run)["id"]]) if run else ("1", [])
        after = 0
        if last is not None:
            sql = f"SELECT id FROM events WHERE {scope} ORDER BY id DESC LIMIT 1 OFFSET ?"
            after = next((row["id"] for row in self._database.read(sql, [*parameters, last])), 0)
        sql = f"""
            SELECT *, type = 'call' AND NOT EXISTS (
                SELECT 1 FROM events AS later WHERE later.type = 'outcome' AND later.call = events.call
            ) AS open FROM events WHERE {scope} AND id > ? ORDER BY id LIMIT {PAGE}"""
        while rows := self._database.read(sql, [*parameters, after]):
            for row in rows:
                event = {"id": row["id"], "run_id": row["run"], "time": row["time"], **self._fields(row)}
                if row["open"] and event["decision"] == "allow":
                    event["outcome"] = "unknown"
                yield event
            after = rows[-1]["id"]

    def _run(self, run_id: str) -> sqlite3.Row:
        if rows := self._database.read("SELECT * FROM runs WHERE id = ?", (run_id,)):
            return rows[0]
        raise InputError(f"There is no run {run_id!r}. `maestro log` shows the ids of runs.")

    def trajectory(self, run_id: str) -> Trajectory:
        return self.load(self._run(run_id))

    def results(self, batch: int, filters: Filters | None = None) -> Iterator[sqlite3.Row]:
        """The run that stands as the result of each row and rollout, in their order."""
        filters = filters or Filters()
        sql = f"""
            SELECT * FROM runs WHERE batch = ?1 AND is_result AND (row, rollout) > (?2, ?3)
            AND success >= ?4 AND (?5 IS NULL OR reward >= ?5) ORDER BY row, rollout LIMIT {PAGE}"""
        after = (-1, -1)
        while rows := self._database.read(sql, (batch, *after, filters.success, filters.min_reward)):
            yield from rows
            after = rows[-1]["row"], rows[-1]["rollout"]

    def load(self, run: sqlite3.Row, whole: bool = True) -> Trajectory:
        """Without `whole`, the messages and artifacts are not read."""
        same = ("agent", "model", "backend", "row", "rollout", "status", "reward", "cost", "turns")
        trajectory = Trajectory(
            run_id=run["id"],
            replay=bool(run["replay"]),
            success=bool(run["success"]),
            seconds=run["ended"] and round(run["ended"] - run["started"], 3),
            **{name: run[name] for name in (*same, "input_tokens", "output_tokens")},
        )
        sql = f"SELECT time, blob, data FROM events WHERE run = ? {'' if whole else SUMMARY_EVENTS} ORDER BY id"
        for row in self._database.read(sql, (run["id"],)):
            event = {"time": row["time"], **self._fields(row)}
            # What the trajectory holds in a field of its own is taken out of the event.
            match event["type"]:
                case "message":
                    trajectory.messages.append(event["message"])
                    event["message"] = len(trajectory.messages) - 1
                case "run_started":
                    trajectory.input, trajectory.tools = event.pop("input"), self._tools(event.pop("tools"))
                case "score":
                    trajectory.scores[event["scorer"]] = event["score"]
                case "artifacts" | "replaced":
                    trajectory.artifacts += event["files"]
                case "run_ended":
                    trajectory.output, trajectory.reason = event.pop("output"), event["reason"]
            trajectory.events.append(event)
        return trajectory
