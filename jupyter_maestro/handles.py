"""What a `Project` hands out: workspaces and batches."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from .agents.runtime import Runtime
from .bridge import wait
from .disk import user_path
from .errors import InputError
from .jsontext import Json
from .store.batches import Progress
from .store.records import Filters
from .store.trajectory import Trajectory
from .tools import files, transfers
from .tools.base import Tool
from .tools.command import Run

if TYPE_CHECKING:
    import pandas

    from .datalab.export import Report

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool
    ran_as: str
    note: str = ""

    def __getitem__(self, field: str) -> Any:
        return vars(self)[field]


class Workspace:
    """One backend's files and shell. Each call is your own action: it is checked and logged, and does not ask."""

    def __init__(self, call: Callable[[type[Tool], Mapping[str, object]], Json]) -> None:
        self._call = call

    def run(self, command: str, cwd: PathLike = ".", timeout: float | None = None) -> CommandResult:
        return CommandResult(**self._call(Run, {"command": command, "cwd": os.fspath(cwd), "timeout": timeout}))

    def read(self, path: PathLike) -> bytes:
        return bytes(self._call(transfers.Download, {"path": os.fspath(path)})["content"])

    def write(self, path: PathLike, content: str | bytes) -> Json:
        return self._call(files.Write, {"path": os.fspath(path), "content": content})

    def edit(self, path: PathLike, old: str, new: str, all: bool = False) -> Json:
        return self._call(files.Edit, {"path": os.fspath(path), "old": old, "new": new, "all": all})

    def tree(self, path: PathLike = ".", depth: int | None = None) -> Json:
        return self._call(files.Tree, {"path": os.fspath(path), "depth": depth})

    def search(self, pattern: str, path: PathLike = ".", glob: str | None = None, ignore_case: bool = False) -> Json:
        query = {"pattern": pattern, "path": os.fspath(path), "glob": glob, "ignore_case": ignore_case}
        return self._call(files.Search, query)

    def move(self, path: PathLike, destination: PathLike, overwrite: bool = False) -> Json:
        arguments = {"path": os.fspath(path), "destination": os.fspath(destination), "overwrite": overwrite}
        return self._call(files.Move, arguments)

    def delete(self, path: PathLike, recursive: bool = False) -> Json:
        return self._call(files.Delete, {"path": os.fspath(path), "recursive": recursive})


class Batch:
    def __init__(self, runtime: Runtime, name: str) -> None:
        runtime.batches.get(name)
        self._runtime, self.name = runtime, name

    def __repr__(self) -> str:
        from .progress import summary

        return f"<Batch {summary(self.status())}>"

    def status(self) -> Progress:
        return self._runtime.batches.progress(self.name)

    def _runs(self, filters: Filters, whole: bool) -> Iterator[Trajectory]:
        records = self._runtime.records
        return (records.load(row, whole) for row in records.results(self._runtime.batches.get(self.name).id, filters))

    def runs(self, success: bool = False, min_reward: float | None = None) -> Iterator[Trajectory]:
        return self._runs(Filters(success, min_reward), whole=True)

    def first_failure(self) -> Trajectory | None:
        records = self._runtime.records
        failed = (row for row in records.results(self._runtime.batches.get(self.name).id) if row["status"] == "error")
        return next((records.load(row, whole=False) for row in failed), None)

    def to_pandas(self) -> "pandas.DataFrame":
        """One line for each run, with its row's columns as `input.*` and its scores as `score.*`."""
        import pandas

        columns = ["run_id", "row", "rollout", "status", "success", "reward", "output", "reason", "cost", "turns"]
        columns += ["input_tokens", "output_tokens", "seconds", "agent", "model", "backend", "replay"]
        lines = [
            {name: getattr(run, name) for name in columns}
            | {f"score.{name}": score for name, score in run.scores.items()}
            | {f"input.{name}": value for name, value in run.input.items()}
            for run in self._runs(Filters(), whole=False)
        ]
        return pandas.DataFrame(lines, columns=None if lines else columns).astype({"reward": float, "cost": float})

    def export(
        self,
        out: PathLike,
        format: str = "raw",
        *,
        success: bool = False,
        min_reward: float | None = None,
        reasoning: Literal["keep", "drop"] = "keep",
        overwrite: bool = False,
    ) -> "Report":
        """An earlier export at `out` is replaced. Any other file is replaced only with `overwrite`."""
        from .datalab.export import export, refuse_other_data

        if reasoning not in ("keep", "drop"):
            raise InputError(f"reasoning is 'keep' or 'drop', not {reasoning!r}.")
        path = user_path(out)
        if not overwrite:
            refuse_other_data(path)
        return export(self._runtime, self.name, format, path, Filters(success, min_reward), reasoning == "keep")

    def stop(self, now: bool = False) -> Progress:
        """Stop it, in whichever process it runs. Rows under way get some seconds to finish, unless `now`."""
        from .datalab import batch, housekeeping

        wait(housekeeping.stop(self._runtime, self.name, 0 if now else batch.GRACE_SECONDS))
        return self.status()

    def delete(self) -> int:
        """Remove its runs and their artifacts, and give the number of bytes freed."""
        from .datalab import housekeeping

        return wait(housekeeping.delete(self._runtime, self.name))
