"""Keep to a rate of requests or of tokens."""

import asyncio
import time


class RateLimit:
    """A bucket that holds one second's worth, since providers also enforce a minute's limit in parts."""

    def __init__(self, per_minute: float) -> None:
        self._rate = self._level = per_minute / 60
        self._filled = time.monotonic()
        self._turn = asyncio.Lock()

    def _fill(self) -> None:
        now = time.monotonic()
        self._level = min(self._rate, self._level + (now - self._filled) * self._rate)
        self._filled = now

    async def take(self, amount: float) -> None:
        """A large amount may overdraw the bucket. Whoever comes next waits that off."""
        async with self._turn:
            self._fill()
            while (short := min(amount, self._rate) - self._level) > 1e-9:
                await asyncio.sleep(min(short / self._rate, 0.25))  # a correction may come meanwhile
                self._fill()
            self._level -= amount

    def correct(self, extra: float) -> None:
        self._fill()
        self._level = min(self._rate, self._level - extra)
