"""Sleeps and timeouts outside steps.

Whether one ran out before a step ended can decide the agent's path, as with `asyncio.wait(..., timeout=1)`. So the log
says which had, and a replay makes those run out at the same place, without waiting for them.
"""

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from runfeed.core.log import Timer
from runfeed.runtime.scope import current_execution

_MOST_IN_A_RECORD = 500
_TOLERANCE_MS = 20  # a timer's length is worked out from two readings of the clock


class _Pending(NamedTuple):
    ms: int
    handle: asyncio.TimerHandle
    expire_soon: Callable[[], object]


class OutsideTimers:
    def __init__(self) -> None:
        self._numbers = count(1)
        self._pending: dict[int, _Pending] = {}
        self._tidy_at = 0
        self._expired: list[Timer] = []
        self.is_recording = True

    def recording(self, loop: asyncio.AbstractEventLoop) -> Callable[..., asyncio.TimerHandle]:
        """What stands in for the loop's `call_at`."""
        call_at = loop.call_at

        def recorded(when: float, callback: Callable[..., object], *args: Any, context: Any = None) -> Any:
            if current_execution() or asyncio.current_task(loop) is None:
                return call_at(when, callback, *args, context=context)
            seconds = min(max(when - loop.time(), 0), 1e9)  # it may be infinite
            timer, context = Timer(next(self._numbers), round(seconds * 1000)), context or copy_context()
            expire = partial(self._expire, timer, partial(callback, *args))
            handle = call_at(when, expire, context=context)
            self._pending[timer.number] = _Pending(timer.ms, handle, partial(loop.call_soon, expire, context=context))
            if len(self._pending) > self._tidy_at:
                self._pending = {number: each for number, each in self._pending.items() if not each.handle.cancelled()}
                self._tidy_at = 2 * len(self._pending) + 100
            return handle

        return recorded

    def take_expired(self) -> list[Timer]:
        expired, self._expired = self._expired, []
        return expired

    def expire_now(self, logged: Timer) -> bool:
        """False if the agent has no such timer now. One whose length is random runs for its new time."""
        if logged.number not in self._pending:
            return False
        ms, handle, expire_soon = self._pending[logged.number]
        if handle.cancelled() or abs(ms - logged.ms) > _TOLERANCE_MS:
            return False
        handle.cancel()
        expire_soon()
        return True

    def _expire(self, timer: Timer, callback: Callable[[], object]) -> None:
        self._pending.pop(timer.number, None)
        if self.is_recording and len(self._expired) < _MOST_IN_A_RECORD:
            self._expired.append(timer)
        callback()
