"""Where an agent's events wait, and when they are written."""

import threading
from typing import NoReturn

from runfeed.core.batch import MERGED_CHARACTERS, Batch
from runfeed.core.codec import Json
from runfeed.core.event_checks import invalid
from runfeed.core.events import CLOSERS, DELTAS, OPENERS, to_line
from runfeed.errors import AgentError, OwnershipLost
from runfeed.runtime.turn import Outcome, Turn

_PRELIMINARY = frozenset(("RUN_STARTED", *OPENERS, *CLOSERS))  # which nobody waits to see
_BEAT_MS = 60
_BEAT_IN_WRITES = 6
_FULL_BYTES = 1024 * 1024  # a batch this large is written without waiting for its time
_BACKLOG_BYTES = 4 * _FULL_BYTES  # and an agent this far ahead waits for storage


class Journal:
    """Callers hold `lock` to add events. Any thread may flush."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.lock = threading.RLock()
        self.closed = False
        self._settings, self._clock = turn.lease.platform.settings, turn.lease.platform.clock
        self._batch = Batch()
        self._limit = 0  # the batch size at which `_grown` has something to do
        self._size = turn.writer.size
        self._writing = threading.Lock()
        self._broken = False
        self._full = False  # so that an agent which swallows the error cannot go on adding
        self._seen: set[str] = set(_PRELIMINARY)
        self._urgent = False
        self._resting = False  # the flusher waits for `wake`, and not for the next beat
        self._write_ms = 0.0  # a moving average
        self._due = self._clock.now() + self._interval()
        self.wake = threading.Event()
        for event in turn.unlogged:
            self.add(event)

    def add(self, event: Json, private: Json | None = None) -> None:
        if self._full:
            self._refuse()
        kind = event["type"]
        if kind in DELTAS and len(event) == 3 and len(event["delta"]) <= MERGED_CHARACTERS:
            self._batch.add_delta((kind, event[DELTAS[kind][0]]), event["delta"])
        else:
            self._batch.add(self.encode(event, private))
            if kind != "CUSTOM" or private is not None:
                self.turn.spans.observe(event)
        if kind not in self._seen:
            self._seen.add(kind)  # the first output of each kind goes at once
            self.hurry()
        if self._batch.size > self._limit:
            self._grown()

    def encode(self, event: Json, private: Json | None) -> bytes:
        try:
            line = to_line(event, private)
        except (TypeError, ValueError, OverflowError) as error:
            raise invalid(f"{event['type']} holds a value that is not JSON") from error
        if len(line) > self._settings.event_bytes:
            raise AgentError("event_too_large", f"An event is over the limit of {self._settings.event_bytes} bytes.")
        return line

    def add_delta(self, span: tuple[str, str], delta: str) -> None:
        """The quick way for a span that has had a delta before."""
        if self._full:
            self._refuse()
        self._batch.add_delta(span, delta)
        if self._batch.size > self._limit:
            self._grown()

    def hurry(self) -> None:
        self._urgent = True
        self.wake.set()

    def seconds_to_flush(self) -> float | None:
        """How long the flusher may sleep unless `wake` is set. None once a beat has passed with nothing to write."""
        with self.lock:
            seconds = 0 if self._urgent else max(self._due - self._clock.now(), 0) / 1000
            self._resting = not (seconds or self._batch.size)
            return None if self._resting else seconds

    def flush(self) -> None:
        """Returns when all that was added before the call is stored."""
        with self._writing:
            with self.lock:
                now, interval = self._clock.now(), self._interval()
                # A flush that its timer set off is part of a steady beat, and tells readers when the next will come.
                flowing = not self._urgent and self._seen != _PRELIMINARY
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

    def end(self, outcome: Outcome) -> None:
        with self._writing:
            with self.lock:
                self.closed = True
                lines = self._drain()
            self.turn.end(outcome, lines)

    def _drain(self) -> list[bytes]:
        if self._broken:
            raise OwnershipLost
        lines = self._batch.drain()
        self._size += sum(map(len, lines))
        self._urgent, self._limit = False, 0
        return lines

    def _write(self, lines: list[bytes], pace: int) -> None:
        self._broken = True  # a batch that is not known to be stored must never be followed by another
        began = self._clock.now()
        self.turn.write(lines, pace)
        self._write_ms += (min(self._clock.now() - began, _BEAT_MS) - self._write_ms) / 8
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
