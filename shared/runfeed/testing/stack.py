"""All of runfeed in one object: storage, the HTTP functions, workers and the sweeper. It works only when told to."""

import threading
import time
from collections import deque
from collections.abc import Iterable
from contextvars import copy_context

from runfeed.core.codec import Json
from runfeed.core.records import Job
from runfeed.models import stand_in
from runfeed.models.base import Model
from runfeed.runtime.context import Agent
from runfeed.runtime.sweep import sweep
from runfeed.settings import Settings
from runfeed.storage.clock import Clock
from runfeed.storage.reading.platform import Reader
from runfeed.storage.writing.platform import Platform
from runfeed.testing import storage
from runfeed.testing.api import Api
from runfeed.testing.crashes import on_crash
from runfeed.testing.kills import Kill, KillPlan
from runfeed.testing.worker import KillableWorker

_SWEEP_MS = 60_000


class _SkippingClock(Clock):
    skipped_ms = 0

    def now(self) -> int:
        return super().now() + self.skipped_ms


class Stack:
    def __init__(self, agent: Agent, model: Model | None, settings: Settings, timeout: float | None) -> None:
        self._agent, self._model, self._timeout = agent, model, timeout
        self._settings, self._clock = storage.create(settings), _SkippingClock()
        self._jobs: deque[Json] = deque()
        self._platform = Platform(self._settings, *storage.clients(), self._jobs.append, self._clock)
        self.reader = Reader(self._settings, *storage.clients(), self._clock)
        self.api = Api(self._platform, self.reader)
        self.one_turn_at_a_time = threading.Lock()
        self.plans: list[KillPlan] = []  # one for each turn so far
        self.kills_by_turn: dict[int, Kill] = {}  # for turns to come, by their place in `plans`

    def work(self, kills: Iterable[Kill]) -> tuple[KillPlan, list[BaseException]]:
        """Takes the turn that was just sent to its end. Gives its plan, and its unexpected exceptions."""
        __tracebackhide__ = True
        planned = self.kills_by_turn.pop(len(self.plans), None)
        self.plans.append(plan := KillPlan([*kills, planned] if planned else kills))
        crashes: list[BaseException] = []
        end = None if self._timeout is None else time.monotonic() + self._timeout
        while self._jobs:
            worker = KillableWorker(self._settings, self._clock, self._jobs.append, self._agent, plan)
            copy_context().run(self._serve, worker, crashes, end)
            if end is not None and worker.is_dead and time.monotonic() >= end:
                steps = ", ".join(plan.steps) or "none"
                raise TimeoutError(f"The turn did not end within {self._timeout:g} s. Its steps were: {steps}")
            if worker.is_dead:
                self._recover()
        return plan, crashes

    def _serve(self, worker: KillableWorker, crashes: list[BaseException], end: float | None) -> None:
        stand_in.set(self._model)
        on_crash.set(lambda error: None if worker.is_dead else crashes.append(error))
        timer = threading.Timer(threading.TIMEOUT_MAX if end is None else end - time.monotonic(), worker.kill)
        timer.start()
        try:
            worker.serve(Job(**self._jobs.popleft()))
        finally:
            timer.cancel()

    def _recover(self) -> None:
        """Skips to the end of the dead worker's lease, where the sweeper hands its run over."""
        self._clock.skipped_ms += round(self._settings.lease_seconds * 1000) + 1
        sweep(self._platform, self._clock.now() + _SWEEP_MS)
