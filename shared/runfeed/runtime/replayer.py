"""Walks the timeline of `core.replay` against the calls that the agent makes now."""

from collections import defaultdict
from collections.abc import Callable

from runfeed.core.log import StepBegan, Timer
from runfeed.core.replay import Call, Delivery, Emitted, LoggedStep, Noted, Replay
from runfeed.errors import AgentError
from runfeed.runtime.notes import Notes
from runfeed.runtime.output import Output
from runfeed.runtime.step_call import StepCall
from runfeed.runtime.tasks import TaskNumbers
from runfeed.runtime.timers import AgentTimers

# How long an agent may take to come to the next call, beyond what it took the first time.
_PATIENCE_SECONDS = 2
_IDLE_PATIENCE_SECONDS = 30  # if it has called no other step either, and so may only be slow
_LONGEST_PATIENCE_SECONDS = 300


def diverged(why: str = "it did not repeat its steps") -> AgentError:
    return AgentError("replay_diverged", f"After a change of worker the agent was stopped, because {why}.")


class Replayer:
    def __init__(
        self,
        replay: Replay,
        output: Output,
        notes: Notes,
        tasks: TaskNumbers,
        timers: AgentTimers,
        rerun: Callable[[StepCall], None],
    ) -> None:
        """`rerun` starts a step that has to run during the replay, to call the steps within it."""
        self._replay, self._output, self._notes, self._tasks, self._rerun = replay, output, notes, tasks, rerun
        self._timers = timers
        self._undelivered: dict[StepCall, None] = {}  # in the order of calling
        self._unmatched: dict[tuple[int, str, str], list[StepCall]] = defaultdict(list)
        self._matched: dict[LoggedStep, StepCall] = {}
        self._first_ms = self._reached_ms = next((step.first.at for step in replay.steps.values()), 0)

    @property
    def is_over(self) -> bool:
        return not self._replay.timeline

    def waiting(self) -> list[StepCall]:
        """Once the replay is over, these are the calls that the log has no outcome for."""
        return [call for call in self._undelivered if not (call.waiter.done() or call.scope)]

    def called(self, call: StepCall) -> None:
        self._undelivered[call] = None
        self._unmatched[call.parent.step, call.name, call.arguments].append(call)

    def advance(self, may_wait: bool) -> bool:
        """Goes on until it has woken the agent or the timeline ends. False if it has to wait for the agent first."""
        timeline = self._replay.timeline
        while timeline:
            what, woke = timeline[0].what, False
            match what:
                case Call(step):
                    if (call := self._match(step, may_wait)) is None:
                        return False
                    if woke := step.runs_again and step.has_inner_steps and not call.is_cut_off:
                        self._rerun(call)
                    self._reached_ms = step.first.at
                case Delivery(step, ended):
                    # A caller that gave up the first time has to give up again, and one that did not must not.
                    call = self._matched[step]
                    if call.waiter.cancelled() and ended.awaited:
                        raise diverged()
                    if not (call.waiter.cancelled() or ended.awaited):
                        return False
                    if not call.has_filled_as_much(ended):
                        raise diverged("a step had filled a list, dict or set of the agent's, and not returned that")
                    del self._undelivered[call], self._matched[step]
                    call.wake(ended)
                    self._reached_ms, woke = ended.at, True
                case Timer():
                    if not (woke := self._timers.expire_now(what)) and self._timers.is_to_come(what):
                        if may_wait:
                            return False
                        self._timers.are_as_logged = False
                case _:
                    self._put_back(what)
            timeline.popleft()
            if woke:
                break
        return True

    def drain(self) -> bool:
        """For an agent that has ended. Returns whether it had called every step that the log says it should."""
        timeline = self._replay.timeline
        while timeline:
            what = timeline.popleft().what
            if isinstance(what, Call) and not self._match(what.step, may_wait=False):
                return False
            if isinstance(what, Emitted | Noted):
                self._put_back(what)
        return True

    def patience(self, has_timers: bool, has_called: bool) -> float:
        """Seconds to wait for the agent. A timer outside steps is set again, and may date from the run's start."""
        what = self._replay.timeline[0].what
        due = what.step.first.at if isinstance(what, Call) else what.ended.at if isinstance(what, Delivery) else 0
        took = max(due - (self._first_ms if has_timers else self._reached_ms), 0) / 1000
        return (_PATIENCE_SECONDS if has_called else _IDLE_PATIENCE_SECONDS) + min(took, _LONGEST_PATIENCE_SECONDS)

    def _match(self, step: LoggedStep, may_wait: bool) -> StepCall | None:
        """The call that repeats this step. Where the digest leaves a choice, the task and the hints make it."""
        began = step.first
        alike = self._unmatched[began.parent, began.name, began.arguments]
        call = next((call for call in alike if self._is_exactly(call, began)), None)
        if call is None:
            possible = [call for call in alike if self._tasks.may_be(call.task, began.task)]
            call = max(possible, key=lambda call: _shared_hints(call, began), default=None)
            # Timeouts run on during a wait, so there is one only if another task may yet make the exact call.
            calling = (other.task for other in self._undelivered)
            if call is None or (may_wait and self._tasks.has_rival(call.task, calling)):
                return None
            if call.hints != began.hints:
                self._replay.give_away(step)
        alike.remove(call)
        call.logged, call.label, self._matched[step] = step, step.label, call
        self._tasks.of(call.task, began.task)
        return call

    def _is_exactly(self, call: StepCall, began: StepBegan) -> bool:
        if call.waiter.cancelled() or call.hints != began.hints:
            return False
        return not call.hints or self._tasks.may_be(call.task, began.task)

    def _put_back(self, what: Emitted | Noted) -> None:
        if isinstance(what, Noted):
            self._notes.restore(what.note)
            return
        try:
            self._output.put_back(what.event, what.execution)
        except AgentError as error:
            raise diverged() from error


def _shared_hints(call: StepCall, began: StepBegan) -> int:
    return sum(now == then for now, then in zip(call.hints, began.hints, strict=False))
