"""Walks the timeline of `core.replay` against the calls that the agent makes now."""

import asyncio
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

from runfeed.core.replay import Call, Delivery, Emitted, LoggedStep, Noted, Replay
from runfeed.errors import AgentError
from runfeed.runtime.notes import Notes
from runfeed.runtime.output import Output
from runfeed.runtime.step_call import StepCall

# How long an agent may take to come to the next call, beyond what it took the first time.
_PATIENCE_SECONDS = 2
_LONGEST_PATIENCE_SECONDS = 300


def diverged() -> AgentError:
    return AgentError(
        "replay_diverged", "After a change of worker the agent did not repeat its steps, so it was stopped."
    )


class TaskNumbers:
    """Numbers the asyncio tasks that call steps. In a replay, a task takes the number that its first step has."""

    def __init__(self, logged: int) -> None:
        self._numbers: WeakKeyDictionary[asyncio.Task[object], int] = WeakKeyDictionary()
        self._unclaimed = set(range(1, logged + 1))
        self._last = logged

    def possible(self) -> set[int]:
        """The logged tasks that the current one may be."""
        number = self._numbers.get(_current_task())
        return self._unclaimed if number is None else {number}

    def current(self, logged: int | None = None) -> int:
        task = _current_task()
        if task not in self._numbers:
            if logged in self._unclaimed:
                self._unclaimed.remove(logged)
            else:
                logged = self._last = self._last + 1
            self._numbers[task] = logged
        return self._numbers[task]


class Replayer:
    def __init__(self, replay: Replay, output: Output, notes: Notes, rerun: Callable[[StepCall], None]) -> None:
        """`rerun` starts a step that has to run during the replay, to call the steps within it."""
        self._replay, self._output, self._notes, self._rerun = replay, output, notes, rerun
        self._calls: dict[LoggedStep, StepCall] = {}
        self._first_ms = self._reached_ms = next((step.first.at for step in replay.steps.values()), 0)

    @property
    def is_over(self) -> bool:
        return not self._replay.timeline

    def waiting(self) -> Iterator[StepCall]:
        return (call for call in self._calls.values() if not call.waiter.done())

    def called(self, call: StepCall, step: LoggedStep) -> None:
        self._calls[step] = call

    def advance(self) -> bool:
        """Goes on until it has woken the agent or the timeline ends. False if it has to wait for the agent first."""
        timeline = self._replay.timeline
        while timeline:
            what, woke = timeline[0].what, False
            match what:
                case Call(step):
                    if (call := self._calls.get(step)) is None:
                        return False
                    if woke := step.runs_again and step.has_inner_steps and not call.is_cut_off:
                        self._rerun(call)
                    self._reached_ms = step.first.at
                case Delivery(step, ended):
                    # A caller that gave up the first time has to give up again, and one that did not must not.
                    if (has_given_up := self._calls[step].waiter.cancelled()) == ended.awaited:
                        if has_given_up:
                            raise diverged()
                        return False
                    self._calls.pop(step).wake(ended)
                    self._reached_ms, woke = ended.at, True
                case _:
                    self._put_back(what)
            timeline.popleft()
            if woke:
                break
        return True

    def drain(self) -> bool:
        """For an agent that has ended. Returns whether it had called every step that the log says it should."""
        while self._replay.timeline:
            what = self._replay.timeline.popleft().what
            if isinstance(what, Call) and what.step not in self._calls:
                return False
            if isinstance(what, Emitted | Noted):
                self._put_back(what)
        return True

    def patience(self, has_timers: bool) -> float:
        """Seconds to wait for the agent. A timer outside steps is set again, and may date from the run's start."""
        what = self._replay.timeline[0].what
        due = what.step.first.at if isinstance(what, Call) else what.ended.at if isinstance(what, Delivery) else 0
        took = max(due - (self._first_ms if has_timers else self._reached_ms), 0) / 1000
        return _PATIENCE_SECONDS + min(took, _LONGEST_PATIENCE_SECONDS)

    def _put_back(self, what: Emitted | Noted) -> None:
        if isinstance(what, Noted):
            self._notes.restore(what.note)
            return
        try:
            self._output.put_back(what.event, what.execution)
        except AgentError as error:
            raise diverged() from error


def _current_task() -> "asyncio.Task[object]":
    task = asyncio.current_task()
    if task is None:
        raise RuntimeError("ctx.step has to be awaited in an asyncio task")
    return task
