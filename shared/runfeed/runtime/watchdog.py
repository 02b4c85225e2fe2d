"""A second process, which keeps the lease and obeys Stop while agent code keeps the worker from doing so.

A call into C that holds the GIL, such as a bad regular expression, stops every thread of the worker. The worker
reports each time that it has looked at its run. When the reports stop but the process has not, the watchdog looks in
its place. On Stop it ends the run as the sweeper would, through the fence, and then ends the worker.
"""

import os
import select
import signal
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn, Self

from runfeed.core import lifecycle
from runfeed.core.codec import dumps, loads
from runfeed.core.records import Scope
from runfeed.errors import OwnershipLost, Problem
from runfeed.logs import logger
from runfeed.runtime.lease import Lease
from runfeed.runtime.outcomes import CANCELLED
from runfeed.runtime.owned_run import end_without_agent
from runfeed.storage.writing.platform import Platform

_SILENCE_SECONDS = 1.25  # longer than the worker waits for an agent to clean up
_LOOK_SECONDS = 0.4


class _Report(NamedTuple):
    session: str
    run: str
    token: str
    deadline: int


class Watchdog:
    """The worker's end. Without a pipe, as in a test's own process, it does nothing."""

    def __init__(self, pipe: int | None = None) -> None:
        self._pipe = pipe

    @classmethod
    def fork(cls, platform: Platform) -> Self:
        """Call before the process has threads or connections, and so before the agent is imported."""
        (reading, writing), worker = os.pipe(), os.getpid()
        if os.fork() == 0:
            os.close(writing)
            _serve(platform, reading, worker)
        os.close(reading)
        os.set_blocking(writing, False)
        return cls(writing)

    def report(self, lease: Lease, deadline: int) -> None:
        self._send(dumps(_Report(lease.scope.key, lease.run.id, lease.token, deadline)))

    def stand_down(self) -> None:
        self._send(b"null")

    def _send(self, line: bytes) -> None:
        if self._pipe is not None:
            with suppress(OSError):  # the worker can do without it
                os.write(self._pipe, line + b"\n")


def _serve(platform: Platform, pipe: int, worker: int) -> NoReturn:
    silence = min(_SILENCE_SECONDS, platform.settings.lease_seconds * 0.45)
    report, wait, unread = None, silence, b""
    try:
        while os.getppid() == worker:
            if not select.select([pipe], [], [], wait if report else 60)[0]:
                wait = min(_LOOK_SECONDS, silence)
                if report and not _is_frozen(worker) and platform.clock.now() < report.deadline:
                    report = report if _stand_in(platform, report, worker) else None
            elif data := os.read(pipe, 65536):
                *lines, unread = (unread + data).split(b"\n")
                report, wait = (fields := loads(lines[-1])) and _Report(*fields) if lines else report, silence
            else:
                break
    finally:
        os._exit(0)


def _stand_in(platform: Platform, report: _Report, worker: int) -> bool:
    """Returns whether the worker still has the run."""
    scope = Scope.parse(report.session)
    try:
        run = platform.sessions.run(scope, report.run)
        if run is None:  # its session is deleted
            os.kill(worker, signal.SIGKILL)
        if run is None or run.holder != report.token:
            return False
        if not lifecycle.must_stop_now(run.stop):
            Lease(platform, scope, run, report.token).keep()
        elif lease := Lease.seize(platform, scope, run):
            _end_run_and_worker(platform, lease, worker)
    except (OwnershipLost, Problem):
        return False
    except Exception:
        logger.exception("The watchdog could not look at the run", run=report.run)
    return True


def _end_run_and_worker(platform: Platform, lease: Lease, worker: int) -> None:
    """The worker is only frozen at first, since Lambda ends this process along with it."""
    os.kill(worker, signal.SIGSTOP)
    try:
        logger.warning("Agent code kept the worker from stopping, so its process ends", run=lease.run.id)
        end_without_agent(platform, lease, CANCELLED)
    finally:
        os.kill(worker, signal.SIGKILL)


def _is_frozen(process: int) -> bool:
    """A worker that has been suspended should lose its run, as one that died does."""
    with suppress(OSError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] in "Tt"
    return False
