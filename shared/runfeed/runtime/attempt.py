"""One worker's attempt at a run, as plain calls. The threads that make them are in `supervisor`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import suppress
from functools import partial
from typing import Self

from runfeed.core.codec import Json
from runfeed.core.events import SUPERSEDED, custom
from runfeed.core.lifecycle import State
from runfeed.core.records import Job, Scope
from runfeed.core.replay import Replay
from runfeed.errors import Halt
from runfeed.logs import logger
from runfeed.runtime import outcomes
from runfeed.runtime.context import Agent, Context, Past, current
from runfeed.runtime.journal import Journal
from runfeed.runtime.lease import Lease
from runfeed.runtime.output import Output
from runfeed.runtime.steps import Steps
from runfeed.runtime.turn import CANCELLED, Outcome, Turn, failure
from runfeed.sessions import history, lookup, turns
from runfeed.storage.failures import Missing
from runfeed.storage.writing.platform import Platform

_LAST_MS = 5000  # kept free before Lambda's deadline, for ending the run or handing it off

_LOST = failure("worker_lost", "The worker was lost, and this agent cannot be resumed.")
_TIMED_OUT = failure("timeout", "The run reached the worker's time limit.")


class Attempt:
    """Once `decided`, `outcome` is how the run ends, or None if it goes on in another worker."""

    def __init__(self, turn: Turn, agent: Agent, text: str, metadata: Json, past: Past, deadline: int) -> None:
        self.lease, self._agent = turn.lease, agent
        self._now = turn.lease.platform.clock.now
        left = deadline - self._now()
        self._hand_off_at = deadline - min(turn.lease.platform.settings.handoff_seconds * 1000, left / 2)
        self._stop_at = deadline - min(_LAST_MS, left / 4)
        self._resumable = _is_resumable(agent)
        self._replay = Replay(turn.earlier) if self._resumable else None
        self._steered = turn.run.stop == "steer"
        self.journal = Journal(turn)
        self._output = Output(self.journal, self._replay)
        self.steps = Steps(self.journal, self._output, self._replay, self._between_steps)
        self.context = Context(self.journal, self._output, self.steps, text, metadata, past)
        self.decided = False
        self.outcome: Outcome | None = None
        if turn.writer.ended or turn.stopped:
            self.decide(CANCELLED)  # a terminal event that is already logged stands
        elif turn.earlier and not self._resumable:
            self.decide(_LOST)

    @classmethod
    def begin(cls, platform: Platform, agent: Agent, job: Job, deadline: int, held: Lease | None = None) -> Self | None:
        """Takes the lease, unless it is `held` already, and passes the fence. None if another worker has the run."""
        scope = Scope.parse(job.session)
        read = partial(_past, platform, scope, job.snapshot)
        take = partial(Lease.take, platform, scope, job.run)
        lease, past = (held, read()) if held else platform.clock.gather(take, read)
        if lease is None:
            return None
        text = lease.persist(lambda: lookup.whole_text(platform, scope, lease.run.prompt))
        # A run that answers approvals carries on its prompt's turn, and so has that prompt's metadata under its own.
        runs = lease.persist(lambda: turns.runs_up_to(platform, scope, lease.run))
        metadata = {key: value for run in runs for key, value in (run.prompt.metadata or {}).items()}
        turn = Turn(lease)
        turn.begin(_is_resumable(agent))
        attempt = cls(turn, agent, text, metadata, past, deadline)
        if attempt._replay and attempt._replay.progressed:
            lease.credit()
        return attempt

    def decide(self, outcome: Outcome | None) -> None:
        """The first decision stands, and nothing that the agent produces after it is kept."""
        with self.journal.lock:
            if not self.decided:
                self.decided, self.outcome, self.journal.closed = True, outcome, True
                self.context.stopping.set()

    async def play(self) -> None:
        """Runs the agent until it returns, raises or is halted."""
        current.set(self.context)
        try:
            self._retract()
            await self._drive()
            outcome = outcomes.returned(self.context, self._output.finished)
            self.journal.encode(*outcome)
            self.decide(outcome)
        except BaseException as error:
            if self.decided:
                return
            if _holds_halt(error):
                self.decide(None)  # the lease is lost, as `conclude` will find
                return
            logger.exception("The agent failed", session=self.lease.scope.key, run=self.lease.run.id)
            self.decide(outcomes.raised(error))

    def watch(self) -> None:
        """Call a few times a second: keeps the lease, and looks for Stop and for the deadline."""
        if self._now() >= self._stop_at:
            self.decide(None if self._resumable else _TIMED_OUT)
        stop = self.lease.look()
        self._steered = stop == "steer"
        if stop and not self._steered:
            self.decide(CANCELLED)

    def conclude(self, take_next: Callable[[Job, Lease], None] | None = None) -> State:
        if self.outcome is None:
            self.journal.flush()
            self.lease.release()
            return "running"
        event, private = self.outcome
        usage = outcomes.usage([*self.context.usage, *self._output.finished.get("usage", ())])
        with self.journal.lock:
            private = (private or {}) | self.steps.take_kept()
        self.journal.end(Outcome({**event, "usage": usage} if usage else event, private or None))
        return self.journal.turn.commit(take_next)

    def _retract(self) -> None:
        """Closes what a dead attempt left open, and takes back the messages that will be produced again."""
        with self.journal.lock:
            if self.decided:
                raise Halt
            for closer in self.journal.turn.spans.closers():
                self.journal.add(closer)
            if self._replay and (messages := self._replay.superseded()):
                self.journal.add(custom(SUPERSEDED, {"messageIds": messages}), {})

    async def _drive(self) -> None:
        produced = self._agent(self.context)
        if not isinstance(produced, AsyncIterable):
            await produced
            return
        emit, outside = self._output.emit, self._output.outside
        try:
            async for item in produced:
                emit(item, outside)
        finally:
            if isinstance(produced, AsyncGenerator):
                with suppress(asyncio.CancelledError):
                    await produced.aclose()

    def _between_steps(self, checkpoint: Callable[[], None]) -> None:
        if self._steered:
            self.decide(CANCELLED)
        elif self._resumable and self.lease.progressed and self._now() >= self._hand_off_at:
            checkpoint()
            self.decide(None)


def _is_resumable(agent: Agent) -> bool:
    return bool(getattr(agent, "resumable", False))


def _holds_halt(error: BaseException) -> bool:
    return isinstance(error, Halt) or (isinstance(error, BaseExceptionGroup) and error.subgroup(Halt) is not None)


def _past(platform: Platform, scope: Scope, hint: str | None) -> Past:
    """Messages and state do not change while a run is active, so any snapshot since its start will do."""
    snapshot = None
    if hint is not None:
        with suppress(Missing):
            snapshot = platform.objects.snapshot(scope, hint)
    snapshot = snapshot or lookup.read(platform, scope).snapshot
    return Past(snapshot, history.window(platform, scope, snapshot, snapshot.end))
