"""Following a run's events from a cursor.

A feed is a generator that does its own reading and leaves the waiting to its caller.
"""

from collections.abc import Iterator
from typing import NamedTuple

from runfeed.core.log import public
from runfeed.core.records import Run, Scope, Slot
from runfeed.errors import Problem
from runfeed.sessions.lookup import existing_run
from runfeed.sessions.pacing import Pacing
from runfeed.storage.reading.objects import ObjectReader
from runfeed.storage.reading.platform import Reader

_BEHIND_MS = 500  # a slot this old probably has others after it, which one query fetches
_OVERDUE_CHECK_MS = 1000


class Events(NamedTuple):
    run_id: str
    first: int
    lines: list[bytes]  # one public event each, as JSON


class Pause(NamedTuple):
    seconds: float


class Overdue(NamedTuple):
    run_id: str


Feed = Iterator[Events | Pause | Overdue]


def slot_lines(objects: ObjectReader, scope: Scope, slot: Slot, after: int) -> list[bytes]:
    if slot.chunk:
        return objects.lines(scope, slot.chunk, after)
    return (slot.lines or b"").split(b"\n")[after + 1 - slot.first :]


def open_run(platform: Reader, scope: Scope, run_id: str, after: int) -> Feed | None:
    """The events after the cursor, or None if the run has ended and there are none. Refusals are raised at once."""
    run = existing_run(platform, scope, run_id)
    if run.state == "withdrawn":
        raise Problem("run_withdrawn", "This prompt was withdrawn before it started.")
    return follow(platform, scope, run, after)


def follow(platform: Reader, scope: Scope, run: Run, after: int, check_ms: int = 2000) -> Feed | None:
    holder = None
    if after and run.last_seq is None:
        holder = platform.tail.latest(scope, run.id, after + 1)
        if holder is None or holder.last < after:
            run, holder = existing_run(platform, scope, run.id), None
    if after > (run.last_seq or (holder.last if holder else 0)):
        raise Problem("bad_cursor", "The cursor is past the end of this run's events.")
    if after == run.last_seq:
        return None
    return iter(_Follower(platform, scope, run, after, holder, check_ms))


class _Follower:
    def __init__(
        self, platform: Reader, scope: Scope, run: Run, after: int, holder: Slot | None, check_ms: int
    ) -> None:
        self._platform, self._scope, self._run, self._after = platform, scope, run, after
        self._holder = holder  # the slot that the cursor is in
        self._check_ms = check_ms
        self._checked = platform.clock.now()

    def __iter__(self) -> Feed:
        if self._run.last_seq is None:
            yield from self._overdue()
            yield from self._live()
        for chunk in self._run.chunks or ():
            if chunk.last > self._after:
                yield self._events(self._platform.objects.lines(self._scope, chunk, self._after))

    @property
    def _over(self) -> bool:
        return self._run.last_seq is not None or self._run.state == "withdrawn"

    def _live(self) -> Feed:
        clock = self._platform.clock
        pacing = Pacing(self._platform.settings.poll_ms, clock.now())
        while not self._over:
            asked, newest = clock.now(), None
            for slot in self._next_slots():
                newest = slot
                if slot.terminal:
                    yield from self._ending(slot)
                    return
                if slot.last > self._after:
                    yield self._events(slot_lines(self._platform.objects, self._scope, slot, self._after))
            if newest:
                wait = pacing.hit(newest, asked, clock.now())
            else:
                yield from self._check()
                wait = pacing.miss(clock.now())
            if wait and not self._over:
                yield Pause(wait)

    def _next_slots(self) -> Iterator[Slot]:
        tail, run_id = self._platform.tail, self._run.id
        # Slots never change, so an eventually consistent read, at half the price, can only be late.
        slot, self._holder = self._holder or tail.slot(self._scope, run_id, self._after + 1, consistent=False), None
        if slot:
            yield slot
            if self._platform.clock.now() - slot.at > _BEHIND_MS:
                yield from tail.slots(self._scope, run_id, slot.last + 1)

    def _ending(self, slot: Slot) -> Feed:
        """Holds the terminal event back until its turn is in the history."""
        lines = slot_lines(self._platform.objects, self._scope, slot, self._after)
        if lines[:-1]:
            yield self._events(lines[:-1])
        clock = self._platform.clock
        pacing = Pacing(self._platform.settings.poll_ms, clock.now())
        self._refresh()
        while not self._over:
            yield from self._overdue()
            yield Pause(pacing.miss(clock.now()))
            self._refresh()
        if lines:
            yield self._events(lines[-1:])

    def _events(self, lines: list[bytes]) -> Events:
        first = self._after + 1
        self._after += len(lines)
        return Events(self._run.id, first, public(lines))

    def _check(self) -> Iterator[Overdue]:
        """While no slot comes, notices a run that is overdue, withdrawn, deleted, or finished with its tail gone."""
        since = self._platform.clock.now() - self._checked
        if since >= self._check_ms or (since >= _OVERDUE_CHECK_MS and self._late()):
            self._refresh()
            yield from self._overdue()

    def _refresh(self) -> None:
        self._run = existing_run(self._platform, self._scope, self._run.id)
        self._checked = self._platform.clock.now()

    def _late(self) -> bool:
        return self._run.is_overdue(self._platform.clock.now())

    def _overdue(self) -> Iterator[Overdue]:
        if self._late():
            yield Overdue(self._run.id)
