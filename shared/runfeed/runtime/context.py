"""What an agent is given."""

import threading
from collections.abc import AsyncIterable, Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

from runfeed.core.codec import Json
from runfeed.settings import Settings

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
    """Declares that the agent has effects only inside `ctx.step`, so that another worker can run it again."""
    agent.resumable = True  # type: ignore[attr-defined]
    return agent


class Runtime(Protocol):
    """All that a context needs of the worker."""

    state: Json

    def history(self) -> list[Json]: ...
    async def older(self) -> list[Json]: ...
    def emit(self, item: Any) -> None: ...
    async def step(self, name: str, function: Callable[[], Any], idempotent: bool, context: object) -> Any: ...
    def new_id(self) -> str: ...
    def keep(self, message_id: str, data: Any) -> None: ...
    def add_usage(self, usage: Json) -> None: ...
    def interrupt(self, approval: Json) -> None: ...


@dataclass(eq=False, repr=False)
class Context:
    _runtime: Runtime
    text: str
    metadata: Json
    resume: list[Json]
    run_id: str
    session_id: str
    thread_id: str
    user: str
    attempt: int
    settings: Settings
    stopping: threading.Event

    @property
    def state(self) -> Json:
        """A JSON object for the session."""
        return self._runtime.state

    @state.setter
    def state(self, value: Json) -> None:
        self._runtime.state = value

    @cached_property
    def history(self) -> list[Json]:
        """The newest whole turns before this one, as AG-UI messages, oldest first."""
        return self._runtime.history()

    async def older(self) -> list[Json]:
        """The turns before those given so far, or an empty list at the start of the session."""
        return await self._runtime.older()

    def emit(self, item: Any) -> None:
        """Does what `yield` does, from anywhere: a step, a tool or another thread."""
        self._runtime.emit(item)

    async def step(
        self, name: str, fn: Callable[..., Any], /, *args: Any, idempotent: bool = False, **kwargs: Any
    ) -> Any:
        """Calls `fn`, which may be sync or async, at most once, or again after a crash if it is idempotent."""
        return await self._runtime.step(name, partial(fn, *args, **kwargs), idempotent, self)

    def new_id(self) -> str:
        return self._runtime.new_id()

    def keep(self, message_id: str, data: Any) -> None:
        """Stores data with a message of this run. Later turns find it under `private`; clients never see it."""
        self._runtime.keep(message_id, data)

    def add_usage(self, usage: Json) -> None:
        """Counts tokens, given as AG-UI's `TokenUsage`."""
        self._runtime.add_usage(usage)

    def interrupt(self, approval: Json) -> None:
        """Asks the user something, as an AG-UI `Interrupt`. When the agent returns, the run ends as `interrupted`."""
        self._runtime.interrupt(approval)
