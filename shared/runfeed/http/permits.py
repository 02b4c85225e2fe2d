"""The two limits on open streams.

Each user has a limit. Lambda is not told when a client leaves, so a user's count may be full of abandoned streams.
That is why the newest stream is never refused, and the oldest ends instead.

The limit on all users together keeps Lambda executions free for workers. There the newest stream ends, at its first
check, so that a stream beyond the limit never holds an execution for long.
"""

from runfeed.http import problems
from runfeed.storage.failures import UNAVAILABLE, is_permanent
from runfeed.storage.reading.platform import Reader
from runfeed.storage.streams import Ticket

FIRST_CHECK_SECONDS = 0.5  # a stream that is over sooner costs no write
CHECK_SECONDS = 4  # with the stream's other reads, this keeps a silent run under five reads a second

_GRACE_MS = 5000
_EVERYONE = "all"  # an owner is a hash, so none has this name


class StreamPermit:
    """One stream's entry in both counts. A stream that cannot be counted stays open."""

    def __init__(self, reader: Reader, owner: str, seconds: float) -> None:
        self._reader, self._owner = reader, owner
        now = reader.clock.now()
        self._ticket = Ticket(now, reader.clock.token(), now + round(seconds * 1000) + _GRACE_MS)
        self._counted = False

    def is_revoked(self) -> bool:
        """Whether the stream has to close for either limit. The first call adds it to the counts."""
        streams = self._reader.streams
        try:
            if not self._counted and self._over_total_limit():
                return True
            tickets = streams.tickets(self._owner) if self._counted else streams.add(self._owner, self._ticket)
            self._counted = True
            tickets = self._drop_expired(self._owner, tickets)
        except UNAVAILABLE as error:
            _log_if_permanent(error)
            return False
        newer_streams = sum(ticket > self._ticket for ticket in tickets)
        return newer_streams >= self._reader.settings.user_streams

    def release(self) -> None:
        """If this fails, the ticket stays in the counts until it expires."""
        try:
            if self._reader.settings.total_streams:
                self._reader.streams.remove(_EVERYONE, {self._ticket})
            self._reader.streams.remove(self._owner, {self._ticket})
        except UNAVAILABLE as error:
            _log_if_permanent(error)

    def _over_total_limit(self) -> bool:
        if not (limit := self._reader.settings.total_streams):
            return False
        tickets = self._reader.streams.add(_EVERYONE, self._ticket)
        return len(self._drop_expired(_EVERYONE, tickets)) > limit

    def _drop_expired(self, owner: str, tickets: set[Ticket]) -> set[Ticket]:
        now = self._reader.clock.now()
        if expired := {ticket for ticket in tickets if ticket.expires < now}:
            self._reader.streams.remove(owner, expired)
        return tickets - expired


def _log_if_permanent(error: Exception) -> None:
    """Such a fault turns the limits off until someone mends it, and no client would notice."""
    if is_permanent(error):
        problems.report(error)
