"""One call of `ctx.step`, from when it is made until its caller has the outcome."""

import asyncio
from collections.abc import Callable, Sized
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runfeed.core.codec import Json
from runfeed.core.log import StepEnded
from runfeed.core.replay import LoggedStep
from runfeed.runtime.scope import StepScope


class Concluded(NamedTuple):
    """A step's result, with a last event. They are stored in one write, so neither is seen without the other."""

    result: Any
    event: Json


@dataclass(eq=False)
class StepCall:
    name: str
    function: Callable[[], Any]
    idempotent: bool
    parent: StepScope
    # What the caller is waiting for: first the scope to run its function in, or else the step's logged end.
    waiter: "asyncio.Future[StepScope | StepEnded]"
    task: "asyncio.Task[Any]"
    arguments: str = ""
    hints: list[int] = field(default_factory=list)
    containers: list[tuple[Sized, int]] = field(default_factory=list)  # each with its length at the call
    label: str = ""
    logged: LoggedStep | None = None  # the step of an earlier attempt that this call repeats
    scope: StepScope | None = None  # once its function may run

    @property
    def is_cut_off(self) -> bool:
        """Whether an earlier attempt began it and it must not be begun again."""
        mode = self.logged.last.mode if self.logged else None
        return mode == "once" or (mode == "idempotent" and not self.idempotent)

    def has_filled_as_much(self, ended: StepEnded) -> bool:
        """False if the step, which will not run again, had put something into a container of the agent's."""
        lengths = [len(container) for container, _ in self.containers]
        return all(lengths[index] >= length for index, length in ended.grown if index < len(lengths))

    def wake(self, outcome: StepScope | StepEnded | BaseException) -> None:
        """The caller may be on another loop, if a sync step has started one in its thread."""
        waiter = self.waiter

        def settle() -> None:
            if waiter.done():
                return
            if isinstance(outcome, BaseException):
                waiter.set_exception(outcome)
            else:
                waiter.set_result(outcome)

        if waiter.get_loop() is asyncio.get_running_loop():
            settle()
        else:
            waiter.get_loop().call_soon_threadsafe(settle)
