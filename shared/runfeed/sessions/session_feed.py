"""Following a session from run to run."""

from collections.abc import Iterator
from typing import NamedTuple

from runfeed.core.codec import Json
from runfeed.core.records import Head, Run, Scope
from runfeed.errors import Problem
from runfeed.sessions import lookup, run_feed
from runfeed.sessions.run_feed import Events, Overdue, Pause
from runfeed.storage.reading.platform import Reader

_IDLE_MS = 1000
_IDLE_POLL_SECONDS = 0.25
_HEAD_MS = (250, 2000)  # between looks at the head: while events flow, and after a long silence
_RUN_CHECK_MS = 30_000  # the head shows a deletion or an ending, so the run itself is read only when it is due
_MISSED_RUNS = 64


class Status(NamedTuple):
    view: Json


SessionFeed = Iterator[Status | Events | Pause | Overdue]


def open_session(platform: Reader, scope: Scope, cursor: tuple[str, int] | None) -> SessionFeed:
    """Starts after the cursor's run and event, or else at the start of the active run. Refusals are raised at once."""
    current = lookup.read(platform, scope)
    rest = None
    if cursor:
        run = platform.sessions.run(scope, cursor[0])
        if run is None or run.started is None:
            raise Problem("bad_cursor", "The cursor does not name a run that has started in this session.")
        rest = run_feed.follow(platform, scope, run, cursor[1], _RUN_CHECK_MS)
    return _Follower(platform, scope, current.head).feed(current, cursor[0] if cursor else None, rest)


class _Follower:
    def __init__(self, platform: Reader, scope: Scope, head: Head) -> None:
        self._platform, self._scope, self._head = platform, scope, head
        self._now = platform.clock.now
        self._shown = head.version

    def feed(self, current: lookup.Session, seen: str | None, rest: run_feed.Feed | None) -> SessionFeed:
        yield Status(lookup.status(self._platform, self._scope, current))
        if seen and rest:
            yield from self._relay(seen, rest)
        elif not seen:
            active = self._head.active
            seen = self._run(active).previous if active else self._head.latest
        idle_since = self._now()
        while True:
            for run in self._runs_after(seen):
                if run.id == self._head.active:
                    yield from self._status()
                seen = run.id
                yield from self._relay(
                    seen, run_feed.follow(self._platform, self._scope, run, 0, _RUN_CHECK_MS) or iter(())
                )
                idle_since = self._now()
            if self._head.latest == seen:
                yield from self._status()
            if self._head.latest == seen:
                if self._now() - idle_since >= _IDLE_MS:
                    return
                yield Pause(_IDLE_POLL_SECONDS)
                self._look()

    def _relay(self, run_id: str, events: run_feed.Feed) -> SessionFeed:
        """A status that shows this run as over waits for its terminal event."""
        looked = flowed = self._now()
        for item in events:
            if isinstance(item, Events):
                flowed = self._now()
            elif self._now() - looked >= min(max((self._now() - flowed) / 2, _HEAD_MS[0]), _HEAD_MS[1]):
                self._look()
                looked = self._now()
                if self._head.active == run_id:
                    yield from self._status()
            yield item
        self._look()

    def _runs_after(self, seen: str | None) -> list[Run]:
        """Runs can start and end between two looks at the head, so each names the one before it."""
        runs: list[Run] = []
        run_id = self._head.latest
        while run_id and run_id != seen and len(runs) < _MISSED_RUNS:
            runs.append(self._run(run_id))
            run_id = runs[-1].previous
        return runs[::-1]

    def _status(self) -> Iterator[Status]:
        if self._head.version > self._shown:
            current = lookup.read(self._platform, self._scope, self._head)
            # A replaced snapshot brings a newer head, which must not get ahead of the events of its runs.
            in_step = (current.head.active, current.head.latest) == (self._head.active, self._head.latest)
            self._head = current.head
            if in_step:
                self._shown = current.head.version
                yield Status(lookup.status(self._platform, self._scope, current))

    def _look(self) -> None:
        self._head = lookup.existing_head(self._platform, self._scope)

    def _run(self, run_id: str) -> Run:
        return lookup.existing_run(self._platform, self._scope, run_id)
