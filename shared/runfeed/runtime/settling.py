"""Acting only once the event loop has nothing else to do right now.

asyncio has no public way to ask that, so this reads the queues of its standard loop. On any other loop it always waits
for the full number of turns.
"""

import asyncio
from collections.abc import Callable

# A step that never waits for anything would keep the loop busy for good. No chain of awaits outside steps is this long.
_MOST_TURNS = 200


class WhenSettled:
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._requested = False
        self._timer: asyncio.TimerHandle | None = None

    def attach(self) -> None:
        self._loop = asyncio.get_running_loop()

    def request(self) -> None:
        """The action runs once for any number of requests. Callable from any thread."""
        if asyncio._get_running_loop() is not self._loop:
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self.request)
        elif not self._requested:
            self._requested = True
            self._loop.call_soon(self._check, 0)

    def request_later(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, self.request)

    def now(self) -> float:
        return self._loop.time()

    def has_timers(self) -> bool:
        """Whether anything else is waiting for a time."""
        timers = getattr(self._loop, "_scheduled", None)
        return timers is None or any(timer is not self._timer and not timer.cancelled() for timer in timers)

    def _check(self, turns: int) -> None:
        if getattr(self._loop, "_ready", True) and turns < _MOST_TURNS:
            self._loop.call_soon(self._check, turns + 1)
        else:
            self._requested = False
            self._action()
