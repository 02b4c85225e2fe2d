"""Lambda's part in an async invoke: warm processes, one job at a time each, killed at their deadline."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from runfeed.errors import SetupError
from runfeed.local.sources import Sources
from runfeed.logs import logger
from runfeed.settings import Settings

Job = dict[str, Any]
TICK_SECONDS = 0.1
IDLE_SECONDS = 300


@dataclass(eq=False)
class Worker:
    pipe: Connection
    edition: int
    pid: int | None = None
    booted: bool = False
    job: Job | None = None
    # When the process is killed: at its job's deadline, or once it has been idle for too long.
    deadline: float = float("inf")

    def kill(self) -> None:
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


class Pool:
    """An edition is one state of the agent's source. Only workers of the current edition are given jobs."""

    def __init__(self, settings: Settings, endpoint: str) -> None:
        self._settings = settings
        self._endpoint = endpoint
        self._lock = threading.Condition()
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._waiting: deque[Job] = deque()
        self._sources = Sources()
        self._edition = 0
        self._good_edition: int | None = None
        self._failure: str | None = None
        self._closed = False
        self._start_nursery()
        with self._lock:
            self._spawn()
        threading.Thread(target=self._keep_time, daemon=True).start()

    def wait_until_ready(self) -> None:
        with self._lock:
            self._lock.wait_for(lambda: self._good_edition is not None or self._failure)
            if self._good_edition is None:
                raise SetupError(self._failure)

    def invoke(self, job: Job) -> None:
        with self._lock:
            self._waiting.append(job)
            self._balance()

    def workers(self) -> list[Worker]:
        with self._lock:
            return [worker for worker in self._workers if worker.pid]

    def jobs(self) -> list[Job]:
        """Those that a worker has, and those that wait for one."""
        with self._lock:
            return [worker.job for worker in self._workers if worker.job] + list(self._waiting)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._end_nursery()

    def _start_nursery(self) -> None:
        self._orders, theirs = socket.socketpair()
        with theirs:
            self._nursery = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "runfeed.local.nursery", str(theirs.fileno()), self._endpoint],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )

    def _end_nursery(self) -> None:
        self._orders.close()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._nursery.pid, signal.SIGKILL)
        self._nursery.wait()

    def _spawn(self) -> None:
        if self._nursery.poll() is not None:
            self._end_nursery()
            self._start_nursery()
        ours, theirs = socket.socketpair()
        worker = Worker(Connection(ours.detach()), self._edition)
        worker.pipe.send(self._settings)
        # If the nursery has just died, the pipe closes and this counts as a worker that could not boot.
        with theirs, suppress(OSError):
            socket.send_fds(self._orders, [b"+"], [theirs.fileno()])
        self._workers.append(worker)
        threading.Thread(target=self._attend, args=[worker], daemon=True).start()

    def _balance(self) -> None:
        """Gives waiting jobs to the workers that were used last, and starts a process for the rest and one spare."""
        if self._closed:
            return
        while self._waiting and self._idle:
            self._assign(self._idle.pop())
        spare = 0 if self._failure or self._idle else 1
        booting = sum(not worker.booted and worker.edition == self._edition for worker in self._workers)
        room = self._settings.dev_workers - len(self._workers)
        for _ in range(min(len(self._waiting) + spare - booting, room)):
            self._spawn()

    def _assign(self, worker: Worker) -> None:
        worker.job = self._waiting.popleft()
        worker.deadline = time.time() + self._settings.dev_worker_seconds
        try:
            worker.pipe.send((worker.job, worker.deadline))
        except OSError:
            self._waiting.appendleft(worker.job)
            worker.job = None

    def _attend(self, worker: Worker) -> None:
        with suppress(EOFError, OSError):
            while True:
                kind, value = worker.pipe.recv()
                with self._lock:
                    self._hear(worker, kind, value)
                    self._balance()
        with self._lock:
            worker.pipe.close()
            self._workers.remove(worker)
            if worker in self._idle:
                self._idle.remove(worker)
            if not worker.booted and not self._closed:
                self._failed(worker, "the worker ended while it was importing the agent")
            self._balance()

    def _hear(self, worker: Worker, kind: str, value: Any) -> None:
        match kind:
            case "pid":
                worker.pid = value
            case "invoke":
                self._waiting.append(value)
            case "broken":
                self._failed(worker, value, can_explain=True)
            case "free":
                self._sources.add(value)
                self._free(worker)

    def _free(self, worker: Worker) -> None:
        first, worker.booted, worker.job = not worker.booted, True, None
        if worker.edition != self._edition:
            worker.kill()
            return
        worker.deadline = time.time() + IDLE_SECONDS
        self._idle.insert(0 if first else len(self._idle), worker)
        if first:
            if self._good_edition not in (None, self._edition):
                logger.info("reloaded the agent")
            self._good_edition, self._failure = self._edition, None
            self._lock.notify_all()

    def _failed(self, worker: Worker, reason: str, can_explain: bool = False) -> None:
        """If an edit broke the agent, a run fails at once with the reason. Otherwise its job is lost, as on Lambda."""
        worker.booted = True
        if worker.edition == self._edition:
            if reason != self._failure and self._good_edition is not None:
                logger.error(reason)
            self._failure = reason
            self._lock.notify_all()
            if self._waiting and can_explain and self._good_edition != self._edition:
                self._assign(worker)
                return
            if self._waiting:
                self._waiting.popleft()
        if can_explain:
            worker.kill()

    def _keep_time(self) -> None:
        while not self._closed:
            time.sleep(TICK_SECONDS)
            with self._lock:
                if self._sources.changed():
                    self._edition += 1
                    self._failure = None
                    self._retire(self._idle)
                    self._balance()
                now = time.time()
                self._retire([worker for worker in self._idle[:-2] if worker.deadline < now])
                for worker in self._workers:
                    if worker.job and worker.deadline < now:
                        logger.warning("worker %s was killed at its deadline", worker.pid)
                        worker.deadline = float("inf")
                        worker.kill()

    def _retire(self, workers: list[Worker]) -> None:
        for worker in list(workers):
            self._idle.remove(worker)
            worker.kill()
