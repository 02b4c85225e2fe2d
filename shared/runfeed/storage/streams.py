"""Each user's open streams: one item in the tail table, and the only thing that the stream function writes.

The item holds a set of tickets. Adding to a set and deleting from it are safe to repeat and need no condition.
"""

from typing import Any, NamedTuple, Self

from runfeed.core.codec import Json
from runfeed.storage.clock import Clock
from runfeed.storage.schema import TTL_ATTRIBUTE
from runfeed.storage.table import attribute

_SORT_KEY = "open"
_KEPT_SECONDS = 24 * 3600


class Ticket(NamedTuple):
    """Tickets sort from oldest to newest. One that has expired was left behind by a process that died."""

    opened: int
    token: str
    expires: int

    @classmethod
    def parse(cls, text: str) -> Self:
        opened, token, expires = text.split("/")
        return cls(int(opened), token, int(expires))


class Streams:
    def __init__(self, client: Any, table: str, clock: Clock) -> None:
        self._client, self._table, self._clock = client, table, clock

    def tickets(self, owner: str) -> set[Ticket]:
        return _tickets(self._client.get_item(**self._place(owner), ConsistentRead=False).get("Item"))

    def add(self, owner: str, ticket: Ticket) -> set[Ticket]:
        """Gives all of the user's tickets."""
        return self._change(owner, "ADD", {ticket})

    def remove(self, owner: str, tickets: set[Ticket]) -> None:
        self._change(owner, "DELETE", tickets)

    def _change(self, owner: str, verb: str, tickets: set[Ticket]) -> set[Ticket]:
        update = {
            "UpdateExpression": f"SET #expires = :expires {verb} tickets :tickets",
            "ExpressionAttributeNames": {"#expires": TTL_ATTRIBUTE},
            "ExpressionAttributeValues": {
                ":expires": attribute(self._clock.now() // 1000 + _KEPT_SECONDS),
                ":tickets": {"SS": ["/".join(map(str, ticket)) for ticket in tickets]},
            },
            "ReturnValues": "ALL_NEW",
        }
        return _tickets(self._client.update_item(**self._place(owner), **update).get("Attributes"))

    def _place(self, owner: str) -> Json:
        return {"TableName": self._table, "Key": {"pk": {"S": f"streams#{owner}"}, "sk": {"S": _SORT_KEY}}}


def _tickets(item: Json | None) -> set[Ticket]:
    return {Ticket.parse(text) for text in (item or {}).get("tickets", {}).get("SS", ())}
