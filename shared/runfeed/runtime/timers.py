"""The sleeps and timeouts of code that a replay runs again: the agent, and a step that awaits inner steps.

Whether one ran out before a step ended can decide the agent's path, as with `asyncio.wait(..., timeout=1)`. So the log
says which had, and a replay makes those run out at the same place, without waiting for them.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

from runfeed.core.log import OUTSIDE, Timer
from runfeed.runtime.scope import StepScope, current_scope

_MOST_IN_A_RECORD = 2_000
_TOLERANCE_MS = 20  # a timer's length is worked out from two readings of the clock


class _Pending(NamedTuple):
    ms: int
    handle: asyncio.TimerHandle
    expire_soon: Callable[[], object]


class AgentTimers:
    def __init__(self) -> None:
        self._set = Counter[int]()  # how many, by step
        self._pending: dict[tuple[int, int], _Pending] = {}  # by step and number
        self._tidy_at = 0
        self._expired: list[Timer] = []
        self.is_recording = True
        self.are_as_logged = True  # until the agent is seen to set other timers than it did before

    def recording(self, loop: asyncio.AbstractEventLoop) -> Callable[..., asyncio.TimerHandle]:
        """What stands in for the loop's `call_at`."""
        call_at = loop.call_at

        def recorded(when: float, callback: Callable[..., object], *args: Any, context: Any = None) -> Any:
            scope = current_scope.get()
            if (scope and scope.must_finish) or asyncio.current_task(loop) is None:
                return call_at(when, callback, *args, context=context)
            self._set[step := scope.step if scope else OUTSIDE] += 1
            seconds = min(max(when - loop.time(), 0), 1e9)  # it may be infinite
            timer, context = Timer(step, self._set[step], round(seconds * 1000)), context or copy_context()
            expire = partial(self._expire, timer, scope, partial(callback, *args))
            handle = call_at(when, expire, context=context)
            self._pending[timer[:2]] = _Pending(timer.ms, handle, partial(loop.call_soon, expire, context=context))
            if len(self._pending) > self._tidy_at:
                self._pending = {key: each for key, each in self._pending.items() if not each.handle.cancelled()}
                self._tidy_at = 2 * len(self._pending) + 100
            return handle

        return recorded

    def take_expired(self) -> list[Timer]:
        expired, self._expired = self._expired, []
        return expired

    def expire_now(self, logged: Timer) -> bool:
        """False if the agent has no timer of that number and length now."""
        pending = self._pending.get(logged[:2])
        if pending is None or pending.handle.cancelled():
            return False
        if abs(pending.ms - logged.ms) > _TOLERANCE_MS:
            self.are_as_logged = False
            return False
        pending.handle.cancel()
        pending.expire_soon()
        return True

    def is_to_come(self, logged: Timer) -> bool:
        """Whether it is worth waiting for the agent to set it."""
        return self.are_as_logged and logged.number > self._set[logged.step]

    def _expire(self, timer: Timer, scope: StepScope | None, callback: Callable[[], object]) -> None:
        self._pending.pop(timer[:2], None)
        if self.is_recording and (scope is None or scope.inner_steps):
            last = self._expired[-1] if self._expired else None
            follows = last and (last.step, last.number + last.times) == timer[:2]
            if last and follows and abs(last.ms - timer.ms) <= _TOLERANCE_MS / 2:
                self._expired[-1] = last._replace(times=last.times + 1)
            elif len(self._expired) < _MOST_IN_A_RECORD:
                self._expired.append(timer)
        callback()
