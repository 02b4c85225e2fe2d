"""Where a run's events wait, and when they are written."""

import threading
from collections.abc import Callable, Iterable
from typing import NoReturn

from runfeed.core.codec import Json
from runfeed.core.event_checks import invalid
from runfeed.core.events import CLOSERS, DELTAS, OPENERS
from runfeed.core.flush_buffer import MERGED_CHARACTERS, FlushBuffer
from runfeed.core.log import REPAIR, Entry, Record, StepBegan, StepEnded, to_line
from runfeed.errors import AgentError, Halt, OwnershipLost
from runfeed.runtime.owned_run import OwnedRun
from runfeed.settings import Settings
from runfeed.storage.clock import Clock

_UNSEEN_EVENTS = frozenset(("RUN_STARTED", *OPENERS, *CLOSERS))  # a user has nothing to see yet after these
_BEAT_MS = 60
_BEAT_IN_WRITES = 6
_FULL_BYTES = 1024 * 1024  # a batch this large is written without waiting for its time
_BACKLOG_BYTES = 4 * _FULL_BYTES  # and an agent this far ahead waits for storage


class RunLog:
    """Callers hold `lock` to add events. Any thread may flush."""

    def __init__(self, owned: OwnedRun, unwritten: Iterable[Entry], settings: Settings, clock: Clock) -> None:
        self._write_lines, self._settings, self.now = owned.write, settings, clock.now
        self.spans, self.carried_calls = owned.spans, frozenset(owned.carried_calls)
        self.lock = threading.RLock()
        self.closed = False
        self._batch = FlushBuffer()
        self._limit = 0  # the batch size at which `_grown` has something to do
        self._size = owned.writer.size
        self._writing = threading.Lock()
        self._broken = False
        self._full = False  # so that an agent which swallows the error cannot go on adding
        self._seen: set[str] = set(_UNSEEN_EVENTS)
        self._urgent = False
        self._resting = False  # the flusher waits for `wake`, and not for the next beat
        self._write_ms = 0.0  # a moving average
        self._due = self.now() + self._interval()
        self.wake = threading.Event()
        for event, record in unwritten:
            self.add(event, record)

    def add(self, event: Json, record: Record | None = None) -> None:
        """After a takeover, an event may open a span that the log has open already. It is left out."""
        if self._full:
            self._refuse()
        kind = event["type"]
        if kind in DELTAS and len(event) == 3 and len(event["delta"]) <= MERGED_CHARACTERS and record is not REPAIR:
            self._batch.add_delta((kind, event[DELTAS[kind][0]]), event["delta"], record)
        elif kind == "CUSTOM" and record is None:
            self._batch.add(self.encode(event))
        elif self.spans.fits(event):
            self._batch.add(line := self.encode(event, record))
            self.spans.observe(event)
            if record is REPAIR:
                self._size -= len(line)  # a takeover must not push a run over its limit
        if kind not in self._seen:
            self._seen.add(kind)  # the first output of each kind goes at once
            self.hurry()
        if self._batch.size > self._limit:
            self._grown()

    def add_delta(self, span: tuple[str, str], delta: str, record: Record | None) -> None:
        """The quick way for a span that has had a delta before."""
        if self._full:
            self._refuse()
        self._batch.add_delta(span, delta, record)
        if self._batch.size > self._limit:
            self._grown()

    def add_step_event(self, kind: str, name: str, record: StepBegan | StepEnded) -> None:
        """A record must be written, even if a dead attempt or the agent's own events have used its step's name."""
        event, opposite = (
            {"type": kind, "stepName": name},
            "STEP_FINISHED" if kind == "STEP_STARTED" else "STEP_STARTED",
        )
        with self.lock:
            if self.closed:
                raise Halt
            if not self.spans.fits(event):
                self.add({"type": opposite, "stepName": name}, REPAIR)
            self.add(event, record)

    def encode(self, event: Json, record: Record | None = None) -> bytes:
        try:
            line = to_line(event, record)
        except (ValueError, RecursionError) as error:
            raise invalid(f"{event['type']} holds a value that is not JSON, or is nested too deep") from error
        if len(line) > self._settings.event_bytes and record is not REPAIR:
            raise AgentError("event_too_large", f"An event is over the limit of {self._settings.event_bytes} bytes.")
        return line

    def hurry(self) -> None:
        self._urgent = True
        self.wake.set()

    def seconds_to_flush(self) -> float | None:
        """How long the flusher may sleep unless `wake` is set. None once a beat has passed with nothing to write."""
        with self.lock:
            seconds = 0 if self._urgent else max(self._due - self.now(), 0) / 1000
            self._resting = not (seconds or self._batch.size)
            return None if self._resting else seconds

    def flush(self) -> None:
        """Returns when all that was added before the call is stored."""
        with self._writing:
            with self.lock:
                now, interval = self.now(), self._interval()
                # A flush that its timer set off is part of a steady beat, and tells readers when the next will come.
                flowing = not self._urgent and self._seen != _UNSEEN_EVENTS
                on_beat = flowing and self._due - 1 <= now < self._due + interval / 2
                lines = self._drain()
                if lines:
                    self._due = (self._due if on_beat else now) + interval
            if lines:
                self._write(lines, max(round(self._due - now), 0) if on_beat else 0)

    def keep_up(self) -> None:
        """Call without the lock, after adding."""
        if self._batch.size > _BACKLOG_BYTES:
            self.flush()

    def end(self, write_ending: Callable[[list[bytes]], None]) -> None:
        """`write_ending` is given the lines that are still waiting."""
        with self._writing:
            with self.lock:
                self.closed = True
                lines = self._drain()
            write_ending(lines)

    def _drain(self) -> list[bytes]:
        if self._broken:
            raise OwnershipLost
        lines = self._batch.drain()
        self._size += sum(map(len, lines))
        self._urgent, self._limit = False, 0
        return lines

    def _write(self, lines: list[bytes], pace: int) -> None:
        self._broken = True  # a batch that is not known to be stored must never be followed by another
        began = self.now()
        self._write_lines(lines, pace)
        self._write_ms += (min(self.now() - began, _BEAT_MS) - self._write_ms) / 8
        self._broken = False

    def _interval(self) -> float:
        """Slow writes mean that storage is congested, and then fewer and larger ones get events out sooner."""
        if self._settings.flush_ms is not None:
            return self._settings.flush_ms
        return min(max(_BEAT_MS, self._write_ms * _BEAT_IN_WRITES), 2 * _BEAT_MS)

    def _grown(self) -> None:
        room = self._settings.run_bytes - self._size
        if self._batch.size > _FULL_BYTES:
            self.hurry()
        elif self._resting:
            self.wake.set()
        self._limit = min(_FULL_BYTES, room)
        if self._batch.size > room:
            self._refuse()

    def _refuse(self) -> NoReturn:
        self._full = True
        raise AgentError("run_too_large", f"The run is over the limit of {self._settings.run_bytes} bytes.")
