"""What an agent is given."""

import asyncio
import threading
from collections.abc import AsyncIterable, Awaitable, Callable
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from runfeed.core.approvals import is_approved
from runfeed.core.codec import Json, digest, dumps, loads
from runfeed.core.records import Snapshot
from runfeed.runtime.journal import Journal
from runfeed.runtime.output import Output
from runfeed.runtime.steps import Steps
from runfeed.sessions import history

Agent = Callable[["Context"], AsyncIterable[Any] | Awaitable[Any]]
A = TypeVar("A", bound=Agent)

current: ContextVar["Context"] = ContextVar("runfeed_context")


def current_context() -> "Context":
    """The context of the run that is calling, for use inside a tool or a step."""
    try:
        return current.get()
    except LookupError:
        raise LookupError("current_context() was called outside a run") from None


def resumable(agent: A) -> A:
    """Declares that the agent has effects only inside `ctx.step`, and otherwise does the same each time it runs."""
    agent.resumable = True  # type: ignore[attr-defined]
    return agent


class Past(NamedTuple):
    snapshot: Snapshot
    window: history.Window


class Context:
    def __init__(self, journal: Journal, output: Output, steps: Steps, text: str, metadata: Json, past: Past) -> None:
        self._journal, self._output, self._steps, self._past = journal, output, steps, past
        self._lease = lease = journal.turn.lease
        self._oldest = past.window.first
        self.text = text
        self.run_id = lease.run.id
        self.session_id = lease.scope.session_id
        self.thread_id = digest(lease.scope.key.encode())
        self.user = lease.run.user or ""
        self.attempt = lease.run.attempt
        self.settings = lease.platform.settings
        self.metadata: Json = _copy(metadata)
        self.state: Json = _copy(past.snapshot.state)
        self.resume: list[Json] = [
            {"payload": None, **answer, "approved": is_approved(answer)}
            for answer in _copy(lease.run.prompt.resume or [])
        ]
        self.stopping = threading.Event()
        self.interrupts: list[Json] = []
        self.usage: list[Json] = []

    @cached_property
    def history(self) -> list[Json]:
        """The newest whole turns before this one, as AG-UI messages, oldest first."""
        return _messages(self._past.window.messages)

    async def older(self) -> list[Json]:
        """The turns before those given so far, or an empty list at the start of the session."""
        lease = self._lease
        read = partial(history.window, lease.platform, lease.scope, self._past.snapshot, self._oldest)
        messages, self._oldest = await asyncio.to_thread(lease.persist, read)
        return _messages(messages)

    def emit(self, item: Any) -> None:
        """Does what `yield` does, from anywhere: a step, a tool or another thread."""
        self._output.emit(item, self._steps.lane)

    async def step(
        self, name: str, fn: Callable[..., Any], /, *args: Any, idempotent: bool = False, **kwargs: Any
    ) -> Any:
        """Calls `fn`, which may be sync or async, at most once, or again after a crash if it is idempotent."""
        return await self._steps.run(name, partial(fn, *args, **kwargs), idempotent)

    def new_id(self) -> str:
        return self._steps.new_id()

    def keep(self, message_id: str, data: Any) -> None:
        """Stores data with a message of this run. Later turns find it under `private`; clients never see it."""
        with self._journal.lock:
            self._steps.kept[message_id] = _copy(data)

    def add_usage(self, usage: Json) -> None:
        """Counts tokens, given as AG-UI's `TokenUsage`."""
        self.usage.append(dict(usage))

    def interrupt(self, approval: Json) -> None:
        """Asks the user something, as an AG-UI `Interrupt`. When the agent returns, the run ends as `interrupted`."""
        self.interrupts.append(_copy(approval))


def _copy(value: Any) -> Any:
    return loads(dumps(value))


def _messages(stored: list[Json]) -> list[Json]:
    messages: list[Json] = _copy(stored)
    for message in messages:
        message.pop("size", None)
    return messages
