"""One schedule: the functions as processes, around the real storage, operations and execution code."""

import asyncio
import secrets
import sys
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from io import StringIO
from random import Random
from unittest.mock import patch

from runfeed.core.records import Job, Scope
from runfeed.errors import Halt, Problem
from runfeed.logs import logger
from runfeed.runtime.sweep import sweep
from runfeed.runtime.worker import Worker
from runfeed.settings import Settings
from runfeed.storage.failures import UNAVAILABLE, Missing
from runfeed.storage.writing.platform import Platform
from tests.simulation import agents
from tests.simulation.checks import Record, require
from tests.simulation.faults import Boundary, Single, clients
from tests.simulation.scheduler import THREADING, Loop, Process, Scheduler, VirtualClock
from tests.simulation.store import Store

# Small bounds, so that a short schedule fills the queue, seals pages and shelves blobs.
SETTINGS = Settings(lease_seconds=2, poll_ms=40, queue_items=3, page_messages=8, inline_bytes=128)
SWEEP_SECONDS = 2
LONGEST_SECONDS = 600
LAST_PURGE_SECONDS = 1000


@contextmanager
def simulated():
    """Gives the worker virtual threads, event loops and chance, and makes a logged exception fail the schedule."""
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("runfeed.runtime.") and hasattr(module, "threading"):
                stack.enter_context(patch.object(module, "threading", THREADING))
        stack.enter_context(patch.object(asyncio, "new_event_loop", Loop))
        stack.enter_context(patch.object(secrets, "token_hex", lambda size: World.active.random.randbytes(size).hex()))
        for level in ("info", "warning", "error", "exception"):
            stack.enter_context(patch.object(logger, level, _logged if level[0] == "e" else lambda *_, **__: None))
        yield


def _logged(*_, exc_info=None, **__):
    error = exc_info or sys.exc_info()[1]
    if not isinstance(error, (*UNAVAILABLE, Problem, Missing, Halt)) and getattr(error, "code", "") != "scripted":
        World.active.record.surprises.append(error)


class World:
    active = None

    def __init__(self, seed, weather, mutate=None):
        """`weather(random)` decides the faults. `mutate(send, operation, request)` may tamper with storage calls."""
        self.random = Random(seed)
        self.scheduler = Scheduler(self.random)
        self.record = Record(self)
        self.store = Store(SETTINGS, self.record.written)
        self.boundary = Boundary(self.scheduler, self.store, weather(self.random), self._deliver, mutate)
        self.settings = SETTINGS
        self.kinds = {}  # scope -> its kind of agent
        self.worker_seconds = 30
        self.sleep = self.scheduler.block
        self._processes = []
        World.active = self

    def platform(self):
        clock = VirtualClock(self.scheduler, self.random.uniform(-0.1, 0.1))
        return Platform(SETTINGS, *clients(), partial(self.boundary.call, "Invoke"), clock)

    def peek(self, read):
        platform = Platform(SETTINGS, *clients(), None, VirtualClock(self.scheduler))
        return self.boundary.at_once(partial(read, platform))

    def start(self, role, call, delay=0, limit=None):
        """A function's invocation. Its `result` is what it returned or a Problem, or None if it failed or died."""
        process = Process(self.scheduler, role)
        process.result = None

        def main():
            if limit:
                self.scheduler.spawn(self._timekeeper, process.kill, limit)
            try:
                process.result = call()
            except Problem as problem:
                process.result = problem
            except (*UNAVAILABLE, Missing):
                pass
            process.ended.set()

        self._processes.append(process)
        self.scheduler.spawn(process, main, delay)
        return process

    def request(self, role, call):
        process = self.start(role, lambda: call(self.platform()), limit=29)
        process.ended.wait()
        return process.result

    def _deliver(self, job, delay):
        def work():
            platform = self.platform()
            agents.world.set(self)
            agent = agents.agent_of(self.kinds[Scope.parse(job["session"])])
            Worker(platform, agent).work(Job(**job), platform.clock.now() + round(self.worker_seconds * 1000))

        self.start("worker", work, delay, self.worker_seconds)

    def _sweep(self):
        self.request("sweeper", lambda platform: sweep(platform, platform.clock.now() + 15_000))

    def _busy(self):
        self._processes = [process for process in self._processes if not process.ended.is_set()]
        return len(self._processes) > 1 or self.record.active

    def _settle(self):
        """After the clients have left, only the sweeper is there to see the runs to their end."""
        while self._busy():
            require(self.scheduler.now < LONGEST_SECONDS, "G4", f"runs never ended: {self.record.active}")
            if self.scheduler.now > 20:
                self.boundary.weather = Single()
            self.sleep(SWEEP_SECONDS)
            self._sweep()
        self.boundary.weather = Single()
        self.sleep(4)  # for requests that are still on their way
        if self._busy():
            self._settle()
        elif self.record.deleted:
            self.sleep(LAST_PURGE_SECONDS)
            self._sweep()

    def run(self, users):
        """Plays the users to the end and checks the guarantees. Call within `simulated`."""
        self._timekeeper = Process(self.scheduler, "timekeeper")
        with redirect_stdout(StringIO()):
            try:
                for user in users:
                    self.start("user", user)
                self.scheduler.run(self.start("main", self._settle))
                self.record.check()
            finally:
                self.scheduler.close()
        return self
