"""Progress on stderr: a live bar on a terminal, and a line now and then elsewhere."""

import sys
import time
from typing import TYPE_CHECKING

from .store.batches import Progress
from .store.trajectory import Trajectory

if TYPE_CHECKING:
    import rich.progress

LINE_SECONDS = 10


def money(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:,.2f}" if cost >= 1 or not cost else f"${cost:.4f}"


def counts(progress: Progress) -> str:
    return (
        f"{progress.completed:,} completed ({progress.succeeded:,} succeeded), {progress.failed:,} failed, "
        f"{progress.remaining:,} remaining, {money(progress.cost)}"
    )


def summary(progress: Progress) -> str:
    return f"{progress.name}{' (replay)' if progress.replay else ''}: {progress.state}, {counts(progress)}"


def verdict(run: Trajectory) -> str:
    facts = [run.status + (f" ({run.reason})" if run.reason else ""), f"{run.turns} turn(s)", money(run.cost)]
    facts += [f"reward {run.reward:g}"] if run.reward is not None else []
    return f"Run {run.run_id}{' (replay)' if run.replay else ''}: {', '.join(facts)}"


class Meter:
    def __init__(self, label: str) -> None:
        self._label = label
        self._bar: rich.progress.Progress | None = None
        self._last_line = -float("inf")

    def show(self, done: int, total: int, text: str) -> None:
        if not sys.stderr.isatty():
            if time.monotonic() > self._last_line + LINE_SECONDS:
                self._last_line = time.monotonic()
                print(f"{self._label}: {text}", file=sys.stderr, flush=True)
            return
        if not self._bar:
            self._bar = _two_line_bar()
            self._bar.add_task(self._label, completed=done, text=text)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, total=total or None, text=text, refresh=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _two_line_bar() -> "rich.progress.Progress":
    from collections.abc import Iterable

    from rich import progress
    from rich.console import Console, RenderableType
    from rich.text import Text

    class Bar(progress.Progress):
        def get_renderables(self) -> Iterable[RenderableType]:
            yield from super().get_renderables()
            yield from (Text(task.fields["text"]) for task in self.tasks)

    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
    label = progress.TextColumn("{task.description}", style="bold", markup=False)
    return Bar(label, *columns, console=Console(stderr=True), auto_refresh=False, transient=True)


class BatchMeter(Meter):
    def update(self, progress: Progress, trouble: str) -> None:
        saved = time.strftime("%H:%M:%S", time.localtime(progress.checkpoint)) if progress.checkpoint else "none yet"
        text = f"{counts(progress)}, checkpoint {saved}" + (trouble and f"; retrying after {trouble[:100]!r}")
        self.show(progress.total - progress.remaining, progress.total, text)


class PullMeters:
    def __init__(self) -> None:
        self._meters: dict[str, Meter] = {}

    def update(self, image: str, done: int | None, total: int | None) -> None:
        meter = self._meters.setdefault(image, Meter(f"Pulling {image}"))
        if done is None or total is None:
            self._meters.pop(image).close()
        else:
            meter.show(done, total, f"{done / 1e6:,.0f} of {total / 1e6:,.0f} MB" if total else "asking the registry")
