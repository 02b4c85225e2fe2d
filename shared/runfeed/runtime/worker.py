"""The threads of a worker.

The agent has a thread to itself, so code that blocks can starve neither the flusher nor the supervisor, which is the
thread that Lambda called. All are joined before the handler returns, since Lambda would freeze them.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from runfeed.core.records import Job, Scope
from runfeed.core.states import State
from runfeed.errors import Halt, OwnershipLost, Problem
from runfeed.logs import count, logger
from runfeed.runtime.attempt import Attempt, Leave
from runfeed.runtime.context import Agent
from runfeed.runtime.lease import Lease
from runfeed.runtime.threads import AgentThreads, for_future
from runfeed.runtime.watchdog import Watchdog
from runfeed.sessions.deletion import purge_if_deleted
from runfeed.storage.failures import UNAVAILABLE, Missing
from runfeed.storage.writing.platform import Platform

_WATCH_SECONDS = 0.4
_GRACE_SECONDS = 1.0  # for an agent to clean up after it is told to stop
_SPENT_SHARE = 0.1  # a worker takes the next turn itself while it has spent less than this share of its time


class _Executor(ThreadPoolExecutor):
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(for_future, partial(fn, *args, **kwargs))


class Worker:
    def __init__(self, platform: Platform, agent: Agent, watchdog: Watchdog | None = None) -> None:
        self._platform, self._agent, self._watchdog = platform, agent, watchdog or Watchdog()
        self._loop = asyncio.new_event_loop()  # one for all runs, so that an agent's clients can keep their connections
        self._loop.set_exception_handler(_unless_halted)
        self.stuck = False  # agent code is still running, and only the end of the process can stop it

    def work(self, job: Job, deadline: int) -> None:
        now = self._platform.clock.now
        fresh_until = now() + (deadline - now()) * _SPENT_SHARE
        jobs: list[tuple[Job, Lease | None]] = [(job, None)]
        while jobs:
            job, lease = jobs.pop()
            try:
                if attempt := Attempt.begin(self._platform, self._agent, job, deadline, lease):
                    self._watchdog.report(attempt.lease, deadline)
                    if attempt.decision is None:
                        self._supervise(attempt, deadline)
                    fresh = not self.stuck and now() <= fresh_until
                    _report(job, attempt, attempt.conclude((lambda *taken: jobs.append(taken)) if fresh else None))
            except (OwnershipLost, Problem, Missing):
                logger.info("The run is no longer this worker's", session=job.session, run=job.run)
                purge_if_deleted(self._platform, Scope.parse(job.session))
            finally:
                self._watchdog.stand_down()

    def _supervise(self, attempt: Attempt, deadline: int) -> None:
        # Frameworks run their tools through asyncio.to_thread, and such a tool can block as a step can.
        threads = attempt.runtime.steps.threads
        executor = _Executor(64, initializer=lambda: threads.started.append(threading.current_thread()))
        self._loop.set_default_executor(executor)
        task = self._loop.create_task(attempt.play())
        player = threading.Thread(target=self._play, args=(task,), name="runfeed-agent", daemon=True)
        flusher = threading.Thread(target=_flush, args=(attempt,), name="runfeed-flush", daemon=True)
        flusher.start()
        player.start()
        pause = min(_WATCH_SECONDS, self._platform.settings.lease_seconds / 6)
        try:
            while not attempt.context.stopping.wait(pause):
                self._watchdog.report(attempt.lease, deadline)
                try:
                    attempt.watch()
                except UNAVAILABLE as error:
                    logger.warning("The lease could not be checked", run=attempt.lease.run.id, error=str(error))
        finally:
            attempt.decide(Leave.CANNOT_WRITE)  # if nothing else has been decided, the lease is lost
            attempt.log.wake.set()
            self._loop.call_soon_threadsafe(task.cancel)
            self._watchdog.report(attempt.lease, deadline)
            self._join(player, executor, threads)
            self._watchdog.report(attempt.lease, deadline)
            flusher.join()

    def _play(self, task: asyncio.Task[None]) -> None:
        loop = self._loop
        while not task.done():
            # A task that raises one of these stops the loop as well, before whoever awaits it has heard.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_until_complete(asyncio.wait([task]))
        if leftovers := asyncio.all_tasks(loop):
            for leftover in leftovers:
                leftover.cancel()
            loop.run_until_complete(asyncio.gather(*leftovers, return_exceptions=True))

    def _join(self, player: threading.Thread, executor: ThreadPoolExecutor, threads: AgentThreads) -> None:
        now = self._platform.clock.now
        end = now() + min(_GRACE_SECONDS, self._platform.settings.lease_seconds / 3) * 1000
        player.join((end - now()) / 1000)
        executor.shutdown(wait=False, cancel_futures=True)
        for thread in threads.started:
            thread.join(max(end - now(), 0) / 1000)
        self.stuck = any(thread.is_alive() for thread in (player, *threads.started))


def _unless_halted(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """When an attempt ends, each of the agent's tasks is halted, and nobody is left to hear of it."""
    if not isinstance(context.get("exception"), Halt):
        loop.default_exception_handler(context)


def _report(job: Job, attempt: Attempt, state: State) -> None:
    logger.info("Attempt ended", session=job.session, run=job.run, attempt=attempt.lease.run.attempt, state=state)
    count("worker", **{"HandedOff" if state == "running" else f"Runs{state.title()}": 1})


def _flush(attempt: Attempt) -> None:
    log = attempt.log
    try:
        while True:
            log.wake.clear()
            if log.closed:
                return
            seconds = log.seconds_to_flush()
            if seconds == 0:
                log.flush()
            else:
                log.wake.wait(seconds)
    except OwnershipLost:
        pass
    finally:
        attempt.decide(Leave.CANNOT_WRITE)
