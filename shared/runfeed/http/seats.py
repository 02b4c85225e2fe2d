"""The limit on a user's open streams.

Lambda is not told when a client leaves, so a full count may be made of abandoned streams. That is why the newest
stream is never refused, and the oldest ends instead.

The limit on everyone's streams keeps executions free for workers. There the newest ends, at its first look, so that
a stream beyond the limit never holds an execution for long.
"""

from contextlib import suppress

from runfeed.storage.failures import UNAVAILABLE
from runfeed.storage.reading.platform import Reader
from runfeed.storage.streams import Ticket

FIRST_LOOK_SECONDS = 0.5  # a stream that is over sooner costs no write
LOOK_SECONDS = 4  # with the stream's other reads, this keeps a silent run under five a second

_GRACE_MS = 5000
_EVERYONE = "all"  # an owner is a hash, so none has this name


class Seat:
    """One stream's place in the count. While storage does not answer, the stream keeps its place."""

    def __init__(self, platform: Reader, owner: str, seconds: float) -> None:
        self._platform, self._owner = platform, owner
        now = platform.clock.now()
        self._ticket = Ticket(now, platform.clock.token(), now + round(seconds * 1000) + _GRACE_MS)
        self._added = False

    def lost(self) -> bool:
        """Whether there is no room, or the user has as many newer streams as allowed. The first call takes the seat."""
        streams = self._platform.streams
        try:
            if not self._added and self._crowded():
                return True
            tickets = streams.tickets(self._owner) if self._added else streams.add(self._owner, self._ticket)
            self._added = True
            tickets = self._live(self._owner, tickets)
        except UNAVAILABLE:
            return False
        return sum(ticket > self._ticket for ticket in tickets) >= self._platform.settings.user_streams

    def _crowded(self) -> bool:
        limit = self._platform.settings.total_streams
        return limit > 0 and len(self._live(_EVERYONE, self._platform.streams.add(_EVERYONE, self._ticket))) > limit

    def _live(self, owner: str, tickets: set[Ticket]) -> set[Ticket]:
        now = self._platform.clock.now()
        if expired := {ticket for ticket in tickets if ticket.expires < now}:
            self._platform.streams.remove(owner, expired)
        return tickets - expired

    def leave(self) -> None:
        with suppress(*UNAVAILABLE):  # the ticket then expires
            if self._platform.settings.total_streams:
                self._platform.streams.remove(_EVERYONE, {self._ticket})
            self._platform.streams.remove(self._owner, {self._ticket})
