"""Tells a kill plan of each point that an attempt's steps come to, and kills the worker where the plan says so."""

from collections.abc import Callable
from typing import Any

from runfeed.errors import Halt
from runfeed.runtime.attempt import Attempt
from runfeed.runtime.scope import current_scope
from runfeed.testing.kills import KillPlan, When

Function = Callable[[], Any]


class StepWatcher:
    """It stands around `ctx.step`, and around the call of the step's function within that.

    The function itself is not wrapped, since a replay recognises a step by its function and arguments.
    """

    def __init__(self, attempt: Attempt, plan: KillPlan, kill: Callable[[], None]) -> None:
        self._runtime, self._log, self._plan, self._kill = attempt.runtime, attempt.log, plan, kill
        self._real_step, self._real_call = self._runtime.step, self._runtime.steps.threads.call
        self._names: dict[Function, str] = {}
        self._labels: dict[Function, str] = {}  # of the steps whose function has run

    def attach(self) -> None:
        self._runtime.step = self._step
        self._runtime.steps.threads.call = self._call  # type: ignore[method-assign]

    async def _step(self, name: str, function: Function, idempotent: bool, context: object) -> Any:
        self._names[function] = _known_as(name, function)
        try:
            result = await self._real_step(name, function, idempotent, context)
        except Exception:
            self._reach(function, "after")
            raise
        self._reach(function, "after")
        return result

    async def _call(self, function: Function) -> Any:
        scope = current_scope.get()
        assert scope is not None
        self._labels[function] = scope.label
        self._reach(function, "before")
        try:
            result = await self._real_call(function)
        except Exception:
            self._reach(function, "unrecorded")
            raise
        self._reach(function, "unrecorded")
        return result

    def _reach(self, function: Function, when: When) -> None:
        if self._log.closed:
            raise Halt
        if function in self._labels and self._plan.reach(self._labels[function], self._names[function], when):
            self._log.flush()  # so that what is stored does not depend on the flusher's timing
            self._kill()
            raise Halt


def _known_as(name: str, function: Function) -> str:
    """`ChatAgent` names a tool's step by the call's random id, and gives it the call. A test knows the tool's name."""
    match getattr(function, "args", ()):
        case [{"id": call_id, "function": {"name": str(tool)}}, *_] if name == f"tool:{call_id}":
            return tool
        case [str(call_id), *_] if name == f"incomplete:{call_id}":
            return "incomplete"
    return name
