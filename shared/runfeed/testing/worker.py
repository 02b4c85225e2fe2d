"""The real worker, in a form that can be killed without ending the process.

A kill cuts the worker off from storage, and then halts its agent. So whatever the agent and the runtime do as they
unwind, the next worker finds what it would have found after SIGKILL.
"""

import asyncio
import atexit
import threading
from collections.abc import Callable
from typing import Any

from runfeed.core.codec import Json
from runfeed.core.records import Job
from runfeed.errors import OwnershipLost
from runfeed.runtime.attempt import Attempt, Leave
from runfeed.runtime.context import Agent
from runfeed.runtime.worker import Worker
from runfeed.settings import Settings
from runfeed.storage.clock import Clock
from runfeed.storage.writing.platform import Platform
from runfeed.testing import storage
from runfeed.testing.kills import KillPlan
from runfeed.testing.step_watcher import StepWatcher

_LAMBDA_MS = 900_000

# All tests share an agent's module, and so any client in it that is bound to a loop. So workers pass their loop on.
_idle_loops: list[asyncio.AbstractEventLoop] = []


class _Guarded:
    """A boto3 client whose every call goes through `guard`."""

    def __init__(self, client: Any, guard: Callable[..., Any]) -> None:
        self._client, self._guard = client, guard

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._client, name)
        return (lambda *args, **kwargs: self._guard(found, *args, **kwargs)) if callable(found) else found


class KillableWorker(Worker):
    """Serves one job."""

    def __init__(
        self, settings: Settings, clock: Clock, invoke: Callable[[Json], None], agent: Agent, plan: KillPlan
    ) -> None:
        dynamodb, s3 = (_Guarded(client, self._if_alive) for client in storage.clients())
        super().__init__(Platform(settings, dynamodb, s3, lambda job: self._if_alive(invoke, job), clock), agent)
        self._plan = plan
        self._calling = threading.Lock()
        self._attempt: Attempt | None = None
        self.is_dead = False
        if _idle_loops:
            self._loop.close()
            self._loop = _idle_loops.pop()

    def serve(self, job: Job) -> None:
        try:
            self.work(job, self._platform.clock.now() + _LAMBDA_MS)
        except OwnershipLost:
            if not self.is_dead:
                raise
        finally:
            if not self._loop.is_running():
                _idle_loops.append(self._loop)

    def kill(self) -> None:
        """Callable from any thread."""
        with self._calling:
            self.is_dead = True
        if self._attempt:
            self._attempt.decide(Leave.CANNOT_WRITE)

    def _if_alive(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._calling:
            if self.is_dead:
                raise OwnershipLost
            return call(*args, **kwargs)

    def _supervise(self, attempt: Attempt, deadline: int) -> None:
        self._attempt = attempt
        StepWatcher(attempt, self._plan, self.kill).attach()
        super()._supervise(attempt, deadline)


@atexit.register
def _close_loops() -> None:
    for loop in _idle_loops:
        loop.close()
