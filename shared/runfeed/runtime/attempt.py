"""One worker's attempt at a run, as plain calls. The threads that make them are in `worker`."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import suppress
from enum import Enum
from functools import partial
from typing import Self

from runfeed.core import lifecycle
from runfeed.core.approvals import is_approved
from runfeed.core.codec import digest, dumps, loads
from runfeed.core.log import AttemptBegan, RunEnded
from runfeed.core.records import Job, Scope
from runfeed.core.replay import Replay, may_resume
from runfeed.core.states import State
from runfeed.errors import Halt
from runfeed.logs import logger
from runfeed.runtime import outcomes
from runfeed.runtime.agent_runtime import AgentRuntime
from runfeed.runtime.context import Agent, Context, current
from runfeed.runtime.lease import Lease
from runfeed.runtime.log import RunLog
from runfeed.runtime.loop_hooks import hooked
from runfeed.runtime.outcomes import CANCELLED, Outcome, failure
from runfeed.runtime.owned_run import OwnedRun
from runfeed.runtime.past import Past, prompt_of
from runfeed.runtime.replayer import diverged
from runfeed.runtime.steps import Gap
from runfeed.storage.writing.platform import Platform

_LAST_MS = 5000  # kept free before Lambda's deadline, for ending the run or handing it off

_LOST = failure("worker_lost", "The worker was lost, and this agent cannot be resumed.")
_TIMED_OUT = failure("timeout", "The run reached the worker's time limit.")


class Leave(Enum):
    """Why an attempt ends while its run does not."""

    HAND_OFF = "this worker's time is running out"
    CANNOT_WRITE = "the lease is lost, or storage has failed"


class Attempt:
    """Once it has a `decision`, nothing more that the agent produces is kept."""

    def __init__(self, platform: Platform, lease: Lease, agent: Agent, past: Past, deadline: int) -> None:
        """Passes the fence."""
        settings, self._now = platform.settings, platform.clock.now
        self.lease, self._agent, self._state_bytes = lease, agent, settings.state_bytes
        left = deadline - self._now()
        self._hand_off_at = deadline - min(settings.handoff_seconds * 1000, left / 2)
        self._stop_at = deadline - min(_LAST_MS, left / 4)
        self.resumable = bool(getattr(agent, "resumable", False))
        self._steered = lease.run.stop == "steer"
        self._has_run = False
        self.decision: Outcome | Leave | None = None

        text, metadata = lease.persist(partial(prompt_of, platform, lease))
        this = AttemptBegan(resumable=self.resumable, agent=settings.agent or "")
        self._owned = owned = OwnedRun(platform, lease)
        self.log = RunLog(owned, owned.fence(this), settings, platform.clock)
        refusal = self._refusal(this)
        replay = Replay(() if refusal else owned.earlier)
        self.runtime = AgentRuntime(self, lease, self.log, past, replay, platform.clock.token)
        answers = loads(dumps(lease.run.prompt.resume or []))
        self.context = Context(
            self.runtime,
            text=text,
            metadata=metadata,
            resume=[{"payload": None, **answer, "approved": is_approved(answer)} for answer in answers],
            run_id=lease.run.id,
            session_id=lease.scope.session_id,
            thread_id=digest(lease.scope.key.encode()),
            user=lease.run.user or "",
            attempt=lease.run.attempt,
            settings=settings,
            stopping=threading.Event(),
        )
        if refusal:
            self.decide(refusal)
        elif replay.progressed:
            lease.credit()

    @classmethod
    def begin(
        cls, platform: Platform, agent: Agent, job: Job, deadline: int, lease: Lease | None = None
    ) -> Self | None:
        """Takes the lease, unless it is given one. None if another worker has the run."""
        scope = Scope.parse(job.session)
        read = partial(Past, platform, scope, job.snapshot)
        take = partial(Lease.take, platform, scope, job.run)
        lease, past = (lease, read()) if lease else platform.clock.gather(take, read)
        return cls(platform, lease, agent, past, deadline) if lease else None

    def decide(self, decision: Outcome | Leave) -> None:
        """The first decision stands."""
        with self.log.lock:
            if self.decision is None:
                self.decision, self.log.closed = decision, True
                self.context.stopping.set()

    async def play(self) -> None:
        """Runs the agent until it returns, raises or is halted."""
        current.set(self.context)
        steps, notes = self.runtime.steps, self.runtime.notes
        try:
            steps.start()
            try:
                with hooked(notes.state, steps.timers if self.resumable else None):
                    await self._drive()
            except Exception:
                steps.finish(agent_returned=False)
                raise
            steps.finish(agent_returned=True)
            outcome = outcomes.returned(notes.interrupts, notes.finished, notes.state.final(self._state_bytes))
            self.log.encode(outcome.event, RunEnded(state=outcome.state))
            self.decide(outcome)
        except BaseException as error:
            self.abort(error)

    def watch(self) -> None:
        """Call a few times a second: keeps the lease, and looks for Stop and for the deadline."""
        if self._now() >= self._stop_at:
            self.decide(Leave.HAND_OFF if self.resumable else _TIMED_OUT)
        stop = self.lease.look()
        self._steered = stop == "steer"
        if lifecycle.must_stop_now(stop):
            self.decide(CANCELLED)

    def conclude(self, take_next: Callable[[Job, Lease], None] | None = None) -> State:
        if not isinstance(self.decision, Outcome):
            self.log.flush()
            self.lease.release()
            return "running"
        notes = self.runtime.notes
        # Until a replay is over, this attempt knows less of the run's usage than the log does.
        knows_usage = self._has_run and not self.runtime.steps.is_replaying
        usage = [*notes.usage, *notes.finished.get("usage", ())] if knows_usage else None
        self.log.end(partial(self._owned.end, self.decision, usage, notes.take_kept()))
        return self._owned.commit(take_next)

    # What `Steps` asks of it.

    def wanted_gap(self) -> Gap | None:
        if self._steered:
            return "steer"
        return "hand-off" if self.resumable and self.lease.progressed and self._now() >= self._hand_off_at else None

    def take_gap(self, gap: Gap) -> None:
        self.decide(CANCELLED if gap == "steer" else Leave.HAND_OFF)

    def confirm_lease(self) -> None:
        self.lease.confirm()

    def step_finished(self) -> None:
        self.lease.progressed = True

    def abort(self, error: BaseException) -> None:
        if self.decision is not None:
            return
        if isinstance(error, Halt) or (isinstance(error, BaseExceptionGroup) and error.subgroup(Halt)):
            self.decide(Leave.CANNOT_WRITE)
            return
        with suppress(Exception):  # formatting an agent's exception runs the agent's code
            logger.error("The agent failed", exc_info=error, session=self.lease.scope.key, run=self.lease.run.id)
        self.decide(outcomes.raised(error))

    def _refusal(self, this: AttemptBegan) -> Outcome | None:
        """Why the agent is not to run, if it is not. A terminal event that is already logged stands."""
        if self._owned.writer.ended or lifecycle.must_stop_now(self.lease.run.stop):
            return CANCELLED
        if not self._owned.earlier:
            return None
        first = may_resume(self._owned.earlier)
        if not (first and this.resumable):
            return _LOST
        return None if first.agent == this.agent else outcomes.raised(diverged())

    async def _drive(self) -> None:
        if self.decision is not None:
            raise Halt
        self._has_run = True
        produced = self._agent(self.context)
        if not isinstance(produced, AsyncIterable):
            await produced
            return
        emit = self.runtime.emit
        try:
            async for item in produced:
                emit(item)
        finally:
            if isinstance(produced, AsyncGenerator):
                with suppress(asyncio.CancelledError):
                    await produced.aclose()
