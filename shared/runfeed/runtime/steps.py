"""Recorded steps. `core.replay` has the theory.

A step never starts, and never hands its outcome to its caller, by itself. It asks, and waits. Whenever the event loop
has settled, `Steps` does one thing: it hands over the oldest outcome, or else starts the steps that are waiting. So
the agent outside its steps sees one outcome at a time, in an order that the log records and a replay repeats.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, Literal, NamedTuple, Protocol

from pydantic_core import to_jsonable_python

from runfeed.core.codec import Json, checked_dumps, loads
from runfeed.core.log import StepBegan, StepEnded
from runfeed.core.replay import Replay
from runfeed.errors import Halt, UnknownOutcome
from runfeed.runtime import raised
from runfeed.runtime.fingerprint import Fingerprints
from runfeed.runtime.log import RunLog
from runfeed.runtime.notes import Notes
from runfeed.runtime.output import Output
from runfeed.runtime.replayer import Replayer, diverged
from runfeed.runtime.scope import StepScope, current_scope
from runfeed.runtime.settling import WhenSettled
from runfeed.runtime.state import invalid_state
from runfeed.runtime.step_call import Concluded, StepCall
from runfeed.runtime.tasks import TaskNumbers
from runfeed.runtime.threads import AgentThreads
from runfeed.runtime.timers import AgentTimers

_STALL_CHECK_SECONDS = 0.25

Gap = Literal["steer", "hand-off"]


class Supervisor(Protocol):
    """What steps need of the attempt that they belong to."""

    resumable: bool

    def wanted_gap(self) -> Gap | None:
        """Why new steps are to be held back, if they are."""

    def take_gap(self, gap: Gap) -> None: ...
    def confirm_lease(self) -> None: ...
    def step_finished(self) -> None: ...
    def abort(self, error: BaseException) -> None:
        """Ends the attempt in a way that the agent cannot catch."""


class _Outcome(NamedTuple):
    call: StepCall
    kind: Literal["returned", "raised", "cancelled", "unknown"]
    fields: Json
    last_event: Json | None = None


class Steps:
    def __init__(self, supervisor: Supervisor, log: RunLog, output: Output, notes: Notes, replay: Replay) -> None:
        self._supervisor, self._log, self._output, self._notes, self._replay = supervisor, log, output, notes, replay
        self._tasks = TaskNumbers(replay.last_task)
        self._fingerprints, self.timers = Fingerprints(notes.state.holds), AgentTimers()
        self._replayer: Replayer | None = None
        if output.is_replaying:
            self._replayer = Replayer(replay, output, notes, self._tasks, self.timers, self._begin)
        self._executions = count(replay.last_execution + 1)
        self._names = Counter((step.first.parent, step.first.name) for step in replay.steps.values())
        self._starting: deque[StepCall] = deque()
        self._running: set[StepScope] = set()
        self._ending: deque[_Outcome] = deque()
        self._settled = WhenSettled(self._act)
        self._stalled_since: float | None = None
        self._handing_off = False
        self.threads = AgentThreads(notes.state.used_by_thread)

    @property
    def is_replaying(self) -> bool:
        return self._replayer is not None

    def start(self) -> None:
        """Call on the agent's loop, before the agent."""
        self._settled.attach()
        self._tasks.of(_current_task(), 1)
        if self._replayer:
            self._settled.request()

    async def run(self, name: str, function: Callable[[], Any], idempotent: bool, context: object) -> Any:
        call = self._register(name, function, idempotent, context)
        call.parent.inner_steps += 1
        try:
            answer = await self._await_start(call)
            return self._as_logged(call, answer) if isinstance(answer, StepEnded) else await self._execute(call, answer)
        except BaseException:
            if call.scope in self._running:
                self._running.remove(call.scope)
                self._guarded(partial(self._end, _Outcome(call, "cancelled", {})))
            self._settled.request()
            raise
        finally:
            call.parent.inner_steps -= 1
            self._notes.state.use(call.parent.execution)

    def finish(self, agent_returned: bool) -> None:
        """Call when the agent has ended. One that raised during a replay keeps its own error."""
        if self._replayer:
            if not self._replayer.drain():
                if agent_returned:
                    raise diverged()
                return
            self._end_replay(self._replayer)
        while self._ending:
            self._end(self._ending.popleft())

    def _register(self, name: str, function: Callable[[], Any], idempotent: bool, context: object) -> StepCall:
        parent = current_scope.get() or self._output.outside
        waiter = asyncio.get_running_loop().create_future()
        call = StepCall(name, function, idempotent, parent, waiter, _current_task())
        self._output.end_implicit(parent)
        if self._supervisor.resumable:
            self._notes.state.compare()
            ignored = context, self._notes.state.value
            call.arguments, call.hints, containers = self._fingerprints.of(function, ignored)
            call.containers = [(container, len(container)) for container in containers]
            if self._replay.is_given_away(call.parent.step, name, call.arguments, call.hints):
                self._supervisor.abort(diverged())
                raise Halt
        if self._replayer:
            self._replayer.called(call)
        else:
            self._starting.append(call)
        self._settled.request()
        return call

    async def _await_start(self, call: StepCall) -> StepScope | StepEnded:
        while True:
            try:
                return await call.waiter
            except asyncio.CancelledError:
                if not self._handing_off or call.scope or call.parent.must_finish or self._log.closed:
                    raise
                # Its timeout has run out only because it is held. The successor will give it the whole time.
                call.waiter = asyncio.get_running_loop().create_future()

    async def _execute(self, call: StepCall, scope: StepScope) -> Any:
        outer = current_scope.get()
        current_scope.set(scope)
        self._notes.state.use(scope.execution)
        try:
            result = await self.threads.call(call.function)
            result, last_event = result if isinstance(result, Concluded) else (result, None)
            if self._supervisor.resumable:
                result = _as_stored(result, call.label)
        except Exception as error:
            described = {"error": raised.describe(error)} if self._supervisor.resumable else {}
            await self._await_turn(_Outcome(call, "raised", described), scope)
            raise
        finally:
            current_scope.set(outer)
        # An agent that is not resumable is never replayed, so its results are not stored.
        stored = {"result": result} if self._supervisor.resumable else {}
        await self._await_turn(_Outcome(call, "returned", stored, last_event), scope)
        return result

    async def _await_turn(self, outcome: _Outcome, scope: StepScope) -> None:
        self._notes.state.compare()
        outcome.call.waiter = asyncio.get_running_loop().create_future()
        self._ending.append(outcome)
        self._running.remove(scope)
        self._settled.request()
        await outcome.call.waiter

    def _as_logged(self, call: StepCall, ended: StepEnded) -> Any:
        if ended.error:
            raise raised.rebuild(ended.error)
        if ended.outcome == "unknown":
            raise UnknownOutcome(f"step {call.label!r} began in an earlier attempt and did not report back")
        return ended.result

    def _act(self) -> None:
        self._guarded(self._do_one_thing)

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            if self._log.closed:
                raise Halt
            action()
        except BaseException as error:
            self._supervisor.abort(error)
        if self._log.closed:
            replayed = self._replayer.waiting() if self._replayer else ()
            for call in (*self._starting, *(outcome.call for outcome in self._ending), *replayed):
                call.wake(Halt())

    def _do_one_thing(self) -> None:
        if self._replayer:
            self._replay_on(self._replayer)
        elif self._ending:
            self._end(self._ending.popleft())
            self._settled.request()
        elif self._starting:
            self._start_waiting_steps()

    def _replay_on(self, replayer: Replayer) -> None:
        moments = len(self._replay.timeline)
        if replayer.is_over:
            self._end_replay(replayer)
        elif not replayer.advance(may_wait=True):
            if len(self._replay.timeline) < moments:  # it waits for something else now
                self._stalled_since = None
            if not self._has_stalled(replayer):
                return
            if not replayer.advance(may_wait=False):
                raise diverged()
        self._stalled_since = None
        self._settled.request()

    def _has_stalled(self, replayer: Replayer) -> bool:
        """Whether to stop waiting for the next logged call. A step that is running may take any time."""
        if any(not scope.inner_steps for scope in self._running):
            self._stalled_since = None
            return False
        now = self._settled.now()
        self._stalled_since = self._stalled_since or now
        self._settled.request_later(_STALL_CHECK_SECONDS)
        has_called = bool(self._ending or replayer.waiting())
        return now - self._stalled_since > replayer.patience(self._settled.has_timers(), has_called)

    def _end_replay(self, replayer: Replayer) -> None:
        self._replayer = None
        self._starting.extend(replayer.waiting())
        self._output.end_replay()

    def _start_waiting_steps(self) -> None:
        self._starting = deque(call for call in self._starting if not (call.waiter.done() or call.scope))
        gap = self._supervisor.wanted_gap()
        # A step within one that must finish has to run, and one that was cut off only has to be told so.
        if free := [call for call in self._starting if not gap or call.parent.must_finish or call.is_cut_off]:
            self._begin(*free)
            self._settled.request()
        elif gap and self._starting:
            if gap == "hand-off" and not self._handing_off:
                self._handing_off, self.timers.is_recording = True, False
                # A successor then replays as far as these calls, and finds the output before them as it should be.
                for call in self._starting:
                    self._record_begin(call, "held")
            # An idempotent step that only awaits its inner steps is no obstacle, since it can be run again.
            if all(scope.inner_steps and not scope.must_finish for scope in self._running):
                self._supervisor.take_gap(gap)

    def _begin(self, *calls: StepCall) -> None:
        """One write stores the intent of all of them."""
        scopes = {}
        for call in calls:
            if call.logged and call.is_cut_off:
                call.scope = StepScope(call.logged.first.step, call.logged.last.execution, call.label)
                self._output.close_opened_by(self._replay.executions_within(call.logged), call.scope)
                self._ending.append(_Outcome(call, "unknown", {}))
            elif not call.waiter.done():
                scopes[call] = self._record_begin(call, "idempotent" if call.idempotent else "once")
        if not all(call.idempotent for call in scopes):
            self._store_intents()
        for call, scope in scopes.items():
            call.scope = scope
            self._running.add(scope)
            call.wake(scope)

    def _store_intents(self) -> None:
        self._log.flush()
        self._supervisor.confirm_lease()

    def _record_begin(self, call: StepCall, mode: Literal["once", "idempotent", "held"]) -> StepScope:
        execution, parent = next(self._executions), call.parent
        step = call.logged.first.step if call.logged else execution
        call.label = call.label or self._new_label(call)
        record = StepBegan(
            step=step,
            execution=execution,
            parent=parent.step,
            name=call.name,
            arguments=call.arguments,
            hints=call.hints,
            task=self._tasks.of(call.task),
            mode=mode,
            at=self._log.now(),
            expired=self.timers.take_expired(),
            **self._notes.for_record(),
        )
        self._log.add_step_event("STEP_STARTED", call.label, record)
        return StepScope(step, execution, call.label, must_finish=parent.must_finish or mode == "once")

    def _new_label(self, call: StepCall) -> str:
        """The step's public name: its parent's, its own, and a number if that has been used."""
        self._names[call.parent.step, call.name] += 1
        number = self._names[call.parent.step, call.name]
        name = call.name.replace("%", "%25").replace("#", "%23").replace("/", "%2F")
        name = f"{name}#{number}" if number > 1 else name
        return f"{call.parent.label}/{name}" if call.parent.label else name

    def _end(self, outcome: _Outcome) -> None:
        call, resumable = outcome.call, self._supervisor.resumable
        assert call.scope is not None
        carried = self._notes.for_record()
        awaited = outcome.kind != "cancelled" and not call.waiter.done()
        record = StepEnded(
            execution=call.scope.execution,
            outcome=outcome.kind,
            awaited=awaited,
            at=self._log.now(),
            expired=self.timers.take_expired(),
            grown=[
                (index, len(container))
                for index, (container, length) in enumerate(call.containers)
                if len(container) > length and not self._notes.state.holds(container)
            ],
            **outcome.fields,
            **carried,
        )
        try:
            with self._log.lock:
                if outcome.last_event:
                    self._output.add(outcome.last_event, call.scope)
                self._output.end_implicit(call.scope)
                self._log.add_step_event("STEP_FINISHED", call.label, record)
            if resumable and self._notes.state.problem:
                raise invalid_state(self._notes.state.problem)
        except BaseException:
            call.wake(Halt())
            raise
        if outcome.kind in ("returned", "raised"):
            self._supervisor.step_finished()
        if resumable or any(note.execution for note in record.notes):
            self._log.hurry()
        self._log.keep_up()
        call.wake(record)


def _current_task() -> "asyncio.Task[Any]":
    if (task := asyncio.current_task()) is None:
        raise RuntimeError("ctx.step has to be awaited in an asyncio task")
    return task


def _as_stored(result: Any, label: str) -> Any:
    """The first attempt gets the same value that a later one would read from the log."""
    try:
        return loads(checked_dumps(result, default=to_jsonable_python))
    except ValueError as error:
        raise TypeError(f"step {label!r} of a resumable agent returned a value that is not JSON") from error
