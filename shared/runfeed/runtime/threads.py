"""Running an agent's blocking functions where the worker can see them."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from contextvars import copy_context
from typing import Any


class AgentThreads:
    def __init__(self, around: Callable[[], AbstractContextManager[None]]) -> None:
        """`around` is entered in each thread, for as long as its function runs."""
        self._around = around
        self.started: list[threading.Thread] = []

    async def call(self, function: Callable[[], Any]) -> Any:
        """Sync or async."""
        result = function() if inspect.iscoroutinefunction(function) else await self._in_thread(function)
        return await result if inspect.isawaitable(result) else result

    async def _in_thread(self, function: Callable[[], Any]) -> Any:
        """A thread of its own, so that one which never returns can be seen, and holds up no other."""
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                with self._around():
                    result = for_future(function)
                future.set_result(result)
            except BaseException as error:
                future.set_exception(error)

        thread = threading.Thread(target=copy_context().run, args=(work,), name="runfeed-step", daemon=True)
        self.started = [*filter(threading.Thread.is_alive, self.started), thread]
        thread.start()
        return await asyncio.wrap_future(future)


def for_future(function: Callable[[], Any]) -> Any:
    """A future cannot carry StopIteration, and whoever awaited it would wait for ever."""
    try:
        return function()
    except StopIteration as error:
        raise RuntimeError(f"the function raised {error!r}") from error
