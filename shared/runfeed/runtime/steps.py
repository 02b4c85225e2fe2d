"""Recorded steps: the intent is in the log before a step runs, and its result after."""

import asyncio
import inspect
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import count
from typing import Any

from pydantic_core import to_jsonable_python

from runfeed.core.codec import Json, digest, dumps, loads
from runfeed.core.replay import Replay
from runfeed.errors import AgentError, Halt, StepFailed, UnknownOutcome
from runfeed.runtime.journal import Journal
from runfeed.runtime.output import Lane, Output

Between = Callable[[Callable[[], None]], None]

_inside: ContextVar[Lane | None] = ContextVar("runfeed_step", default=None)
_OPPOSITE = {"STEP_STARTED": "STEP_FINISHED", "STEP_FINISHED": "STEP_STARTED"}


class Steps:
    def __init__(self, journal: Journal, output: Output, replay: Replay | None, between: Between) -> None:
        """`between` is called before a step begins while none is running, and may close the journal.

        It is given a way to record a checkpoint there, so that a successor supersedes nothing.
        """
        self._journal, self._output, self._replay, self._between = journal, output, replay, between
        self._lease = journal.turn.lease
        self._names: Counter[str] = Counter()
        self._running = 0
        self._ids = count()
        self.kept: Json = {}  # private data on messages, waiting for an event to ride on
        self.threads: list[threading.Thread] = []

    @property
    def lane(self) -> Lane:
        """Only a resumable agent's output has to be told apart by step."""
        return (self._replay and _inside.get()) or self._output.outside

    async def run(self, name: str, call: Callable[[], Any], idempotent: bool) -> Any:
        key = self._key(name)
        if self._replay and key in self._replay.finished:
            record = self._replay.finished[key]
            self._output.restore(key, self._replay.results.get(key, []))
            if "error" in record:
                raise AgentError(*record["error"]) if record["public"] else StepFailed(record["error"])
            return record["result"]
        if self._replay and self._replay.begun.get(key) is False:
            raise UnknownOutcome(f"step {key!r} began in an earlier attempt and did not report back")

        if not self._running:
            # A step that is begun as idempotent is simply begun again.
            self._between(partial(self._record, "STEP_STARTED", key, self.lane, {"idempotent": True}))
        self._record("STEP_STARTED", key, self.lane, {"idempotent": idempotent})
        if not idempotent:
            self._store_intent()
        outer, lane = _inside.get(), Lane(key)
        _inside.set(lane)
        self._running += 1
        try:
            result = await self._call(call)
            if self._replay:
                result = _as_stored(result, key)
        except AgentError as error:
            self._finish(key, lane, {"error": [error.code, error.message], "public": True})
            raise
        except Exception as error:
            self._finish(key, lane, {"error": f"{type(error).__name__}: {error}"[:1000], "public": False})
            raise
        finally:
            self._running -= 1
            _inside.set(outer)
        self._finish(key, lane, {"result": result})
        return result

    def new_id(self) -> str:
        """Outside its steps a resumable agent has to do the same each time, so there it gets the same ids."""
        if self._replay and not _inside.get():
            return f"msg-{digest(dumps([self._lease.scope.key, self._lease.run.id, next(self._ids)]))}"
        return self._journal.turn.new_id()

    def take_kept(self) -> Json:
        kept, self.kept = self.kept, {}
        return {"keep": kept} if kept else {}

    def _store_intent(self) -> None:
        self._journal.flush()
        self._lease.confirm()

    def _key(self, name: str) -> str:
        """A step within a step counts within it, so answering the outer one from the log shifts no other's number."""
        outer = _inside.get()
        name = name.replace("%", "%25").replace("#", "%23").replace("/", "%2F")
        path = f"{outer.step}/{name}" if outer else name
        self._names[path] += 1
        return path if self._names[path] == 1 else f"{path}#{self._names[path]}"

    def _finish(self, key: str, lane: Lane, outcome: Json) -> None:
        self._record("STEP_FINISHED", key, lane, outcome)
        self._lease.progressed = True
        if self._replay:
            self._journal.hurry()

    def _record(self, kind: str, key: str, lane: Lane, details: Json) -> None:
        """An agent that is not resumable is never replayed, so its results are not stored."""
        with self._journal.lock:
            if self._journal.closed:
                raise Halt
            private = {"step": key, "checkpoint": self._output.pause(lane), **details} if self._replay else {}
            if (("STEP_STARTED", key) in self._journal.turn.spans.open) == (kind == "STEP_STARTED"):
                self._journal.add({"type": _OPPOSITE[kind], "stepName": key})  # the agent's own events use this name
            self._journal.add({"type": kind, "stepName": key}, private | self.take_kept() or None)

    async def _call(self, call: Callable[[], Any]) -> Any:
        result = call() if inspect.iscoroutinefunction(call) else await self._in_thread(call)
        return await result if inspect.isawaitable(result) else result

    async def _in_thread(self, call: Callable[[], Any]) -> Any:
        """A thread of its own, so that one which never returns can be seen, and holds up no other."""
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(for_future(call))
            except BaseException as error:
                future.set_exception(error)

        thread = threading.Thread(target=copy_context().run, args=(work,), name="runfeed-step", daemon=True)
        self.threads = [*filter(threading.Thread.is_alive, self.threads), thread]
        thread.start()
        return await asyncio.wrap_future(future)


def for_future(call: Callable[[], Any]) -> Any:
    """A future cannot carry StopIteration, and whoever awaited it would wait for ever."""
    try:
        return call()
    except StopIteration as error:
        raise RuntimeError(f"the function raised {error!r}") from error


def _as_stored(result: Any, key: str) -> Any:
    """The first attempt gets the same value that a later one would read from the log."""
    try:
        return loads(dumps(result, default=to_jsonable_python))
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"step {key!r} of a resumable agent returned a value that is not JSON") from error
