"""What the runtime changes about asyncio while an agent runs, so that a replay takes the same path."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from runfeed.runtime.scope import current_execution
from runfeed.runtime.state import TrackedState
from runfeed.runtime.timers import AgentTimers

_as_completed = asyncio.as_completed


def _as_completed_in_order(awaitables: Iterable[Any], **options: Any) -> Any:
    """asyncio starts coroutines in the order of a set, which differs from one process to the next."""
    if asyncio.isfuture(awaitables) or asyncio.iscoroutine(awaitables):
        return _as_completed(awaitables, **options)  # for asyncio's own error
    return _as_completed([*map(asyncio.ensure_future, dict.fromkeys(awaitables))], **options)


# For the whole process, and before the agent's module can import the name. It only fixes an order that was unspecified.
asyncio.as_completed = _as_completed_in_order  # type: ignore[assignment]


class _NumberedTask(asyncio.Task[Any]):
    """A set of these, as `asyncio.wait` returns, has the same order in every attempt."""

    def __init__(self, number: int, coroutine: Coroutine[Any, Any, Any], **options: Any) -> None:
        self._hash = number
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._hash


@contextmanager
def hooked(state: TrackedState, timers: AgentTimers | None) -> Iterator[None]:
    """Enter on the agent's loop. Only a resumable agent has `timers`."""
    loop: Any = asyncio.get_running_loop()
    call_soon, created = loop.call_soon, Counter[int]()

    def run_task(callback: Callable[..., object], *args: Any) -> None:
        with state.used_by_task():
            callback(*args)

    def call_soon_as_user(callback: Callable[..., object], *args: Any, **options: Any) -> Any:
        if isinstance(getattr(callback, "__self__", None), asyncio.Task):
            return call_soon(run_task, callback, *args, **options)
        return call_soon(callback, *args, **options)

    def create_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> _NumberedTask:
        # Each step counts for itself, because a replay does not make the tasks of a finished one.
        created[execution := current_execution()] += 1
        return _NumberedTask(created[execution], coroutine, loop=loop, **options)

    loop.call_soon, factory = call_soon_as_user, loop.get_task_factory()
    if timers:
        loop.call_at = timers.recording(loop)
        loop.set_task_factory(factory or create_task)
    try:
        yield
    finally:
        for name in "call_soon", "call_at":
            vars(loop).pop(name, None)
        if loop.get_task_factory() is create_task:
            loop.set_task_factory(None)
