"""Keeping superseded output from clients that cannot take anything back."""

from collections.abc import Iterable

from runfeed.core.codec import Json
from runfeed.core.events import message_of, superseded_by


class Retracted(Exception):
    """Output that has already gone to the client was superseded."""


class SupersededFilter:
    def __init__(self) -> None:
        self._shown: set[str | None] = set()

    def apply(self, events: Iterable[Json]) -> list[Json]:
        """The next events, without the messages that are superseded among them. An id may be used again afterwards."""
        kept: list[tuple[Json, set[str | None]]] = []
        calls: dict[str | None, str | None] = {}
        for event in events:
            if gone := set(superseded_by(event)):
                if gone & self._shown:
                    raise Retracted
                kept = [(earlier, owners) for earlier, owners in kept if not owners & gone]
                continue
            if event["type"] == "TOOL_CALL_START":
                calls[event["toolCallId"]] = message_of(event)
            entity = event.get("entityId") if event["type"] == "REASONING_ENCRYPTED_VALUE" else None
            kept.append((event, {event.get("messageId"), entity, calls.get(event.get("toolCallId", entity))}))
        self._shown.update(message_of(event) for event, _ in kept)
        return [event for event, _ in kept]
