"""When a reader should look for the next slot."""

from runfeed.core.records import Slot

# With the stream's other checks, this keeps a silent run under five reads a second.
_SILENT_MS = 240
_CREEP_MS = 0.5
_STEP_UP_MS = 5
_FLOWING_MS = 25  # a run counts as flowing for this long after a slot was expected


class Pacing:
    """Quickly at first, in step with a writer that flushes steadily, and less often while nothing comes.

    `_delay` is the time from a slot's stamp until it can be read, by this machine's clock. It creeps down after each
    hit at the first try and steps up after a miss, so the two clocks need not agree.
    """

    def __init__(self, poll_ms: float, now: int) -> None:
        self._poll = poll_ms
        self._delay = 0.0
        self._expected = float(now)
        self._in_step = False
        self._missed = False

    def hit(self, slot: Slot, asked: int, now: int) -> float:
        """Seconds to wait after a read, begun at `asked`, that found this slot."""
        if self._in_step:
            longer = max(self._delay, min(asked - slot.at, self._delay + _STEP_UP_MS))
            self._delay = longer if self._missed else self._delay - _CREEP_MS
        self._in_step, self._missed = slot.pace > 0, False
        wait = min(max(slot.at + slot.pace + self._delay - now, 0), slot.pace)
        self._expected = now + wait
        return wait / 1000

    def miss(self, now: int) -> float:
        self._missed = True
        return max(self._poll, min((now - self._expected - _FLOWING_MS) / 6, _SILENT_MS)) / 1000
