"""The blocking API's way into the async core: one loop on its own thread, so it works in a notebook too."""

import asyncio
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from .errors import MaestroError

T = TypeVar("T")
TICK_SECONDS = 0.1

_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()


def _forget() -> None:
    global _loop, _starting
    _loop, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget)  # the thread does not survive a fork


def loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="maestro", daemon=True).start()
        return _loop


def submit(work: Coroutine[Any, Any, T]) -> "asyncio.Future[T]":
    """For a caller that has a loop of its own."""
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop()))


class Mailbox:
    """Brings callbacks from the loop to the waiting thread, where a notebook shows their output."""

    def __init__(self) -> None:
        self.items: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()

    def relay(self, callback: Callable[[T], object] | None) -> Callable[[T], None] | None:
        return (lambda value: self.items.put(lambda: callback(value))) if callback else None


def wait(
    work: Coroutine[Any, Any, T],
    mailbox: Mailbox | None = None,
    on_tick: Callable[[], object] | None = None,
    on_interrupt: Callable[[int], object] | None = None,
) -> T:
    """Run `work`. An interrupt cancels it, or calls `on_interrupt` in the loop, and is raised once it has ended."""
    items, running = (mailbox or Mailbox()).items, loop()
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        tasks.append(running.create_task(work))
        tasks[0].add_done_callback(lambda _: items.put(None))

    running.call_soon_threadsafe(start)
    interrupts: list[BaseException] = []
    while True:
        try:
            try:
                if (item := items.get(timeout=TICK_SECONDS)) is None:
                    break
                item()
            except queue.Empty:
                if tasks and tasks[0].done() and items.empty():  # an interrupt took the last item
                    break
                if on_tick:
                    on_tick()
        except BaseException as interrupt:
            interrupts.append(interrupt)
            if len(interrupts) > 2:
                raise
            if on_interrupt:
                running.call_soon_threadsafe(on_interrupt, len(interrupts))
            else:
                running.call_soon_threadsafe(lambda: tasks[0].cancel())
    if interrupts:
        if not tasks[0].cancelled():
            tasks[0].exception()
        raise interrupts[0]
    if tasks[0].cancelled():
        raise MaestroError("It was stopped, because the project was closed.")
    return tasks[0].result()
