"""Telling apart the asyncio tasks that call steps."""

import asyncio
from collections.abc import Iterable
from inspect import iscoroutine
from typing import Any
from weakref import WeakKeyDictionary

_WAITS_FOR_TASKS = ("wait_for", "_wait", "Queue.get", "TaskGroup.__aexit__")  # `as_completed` waits on a queue


class TaskNumbers:
    """Numbers the asyncio tasks that call steps. In a replay, a task takes the number that its first step has."""

    def __init__(self, logged: int) -> None:
        self._numbers: WeakKeyDictionary[asyncio.Task[object], int] = WeakKeyDictionary()
        self._unclaimed = set(range(1, logged + 1))
        self._last = logged

    def is_known(self, task: "asyncio.Task[object]") -> bool:
        return task in self._numbers

    def may_be(self, task: "asyncio.Task[object]", logged: int) -> bool:
        return self._numbers[task] == logged if task in self._numbers else logged in self._unclaimed

    def of(self, task: "asyncio.Task[object]", logged: int = 0) -> int:
        if task not in self._numbers:
            if logged in self._unclaimed:
                self._unclaimed.remove(logged)
            else:
                logged = self._last = self._last + 1
            self._numbers[task] = logged
        return self._numbers[task]

    def has_rival(self, task: "asyncio.Task[object]", calling: Iterable["asyncio.Task[object]"]) -> bool:
        """Whether this task is new, and another that runs the same function is still on its way to its first step."""
        return not self.is_known(task) and any(
            not self.is_known(other) and _code(other) is _code(task) and not _awaits_tasks(other)
            for other in asyncio.all_tasks().difference(calling)
        )


def _code(task: "asyncio.Task[object]") -> object:
    return getattr(task.get_coro(), "cr_code", None)


def _awaits_tasks(task: "asyncio.Task[object]") -> bool:
    """Whether it is in `gather`, `wait_for` or the like. It then goes on when its children do, not by itself."""
    awaiting: Any = task.get_coro()
    if not iscoroutine(awaiting):
        return False
    while iscoroutine(awaiting.cr_await):
        awaiting = awaiting.cr_await
    future = getattr(task, "_fut_waiter", None)
    is_of_tasks = isinstance(future, asyncio.Task) or hasattr(future, "_children")
    return is_of_tasks or awaiting.cr_code.co_qualname in _WAITS_FOR_TASKS
