"""A batch's cost budget. It counts requests in flight, and starts only the rows that it expects to finish."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from ..errors import Paused

_ROUNDING = 1e-9


class Budget:
    def __init__(self, limit: float, spent: float, rows_done: int, row_guess: float) -> None:
        self._limit, self._spent = limit, spent
        self._reserved = self._dearest_request = 0.0
        self._requests = self._rows = 0
        self._spent_by_ended_rows, self._rows_done = spent, rows_done if spent else 0
        self._row_guess = row_guess
        self._changed = asyncio.Event()

    def _pause(self) -> Paused:
        return Paused(
            f"the budget of ${self._limit:g} is spent (${self._spent:.4g} so far, and the next step would not fit). "
            "Raise --max-cost to go on"
        )

    def _fits(self, amount: float) -> bool:
        return amount <= self._limit + _ROUNDING

    async def _until(self, ready: Callable[[], bool]) -> None:
        while not ready():
            self._changed.clear()
            await self._changed.wait()

    def _mean_row(self) -> float:
        return self._spent_by_ended_rows / self._rows_done if self._rows_done else 0

    def _room_beside_others(self) -> bool:
        each = 1.5 * self._mean_row() if self._rows_done else self._row_guess
        return self._fits(max(self._spent, self._spent_by_ended_rows + self._rows * each) + each)

    @contextlib.asynccontextmanager
    async def row(self) -> AsyncIterator[Callable[[float], None]]:
        """Wait for room for one more row. Gives a function to call with what the row cost."""
        await self._until(lambda: not self._rows or self._room_beside_others())
        if not self._rows and (self._spent >= self._limit or not self._fits(self._spent + self._mean_row())):
            raise self._pause()

        def ended(cost: float) -> None:
            self._spent_by_ended_rows += cost
            self._rows_done += cost > 0

        self._rows += 1
        try:
            yield ended
        finally:
            self._rows -= 1
            self._changed.set()

    async def reserve(self, estimate: float, least: float) -> None:
        await self._until(lambda: not self._requests or self._fits(self._spent + self._reserved + estimate))
        # An estimate errs high. With nothing else in flight, real costs and the prompt's size decide.
        likely = max(least, min(estimate, self._dearest_request))
        if not self._requests and (self._spent >= self._limit or not self._fits(self._spent + likely)):
            raise self._pause()
        self._requests += 1
        self._reserved += estimate

    def settle(self, estimate: float, cost: float) -> None:
        self._requests -= 1
        self._reserved -= estimate
        self._spent += cost
        self._dearest_request = max(self._dearest_request, cost)
        self._changed.set()
