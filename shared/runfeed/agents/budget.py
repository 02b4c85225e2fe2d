"""Measures and shortens messages. Sizes are UTF-8 bytes, since each provider counts tokens its own way."""

from collections.abc import Sequence
from dataclasses import replace

from runfeed.models.base import Message
from runfeed.models.text import clip, weight

# Prose has about four bytes to a token, and code, JSON and CJK text about three.
TOKEN_BYTES = 3
OVERHEAD = 16
SHORTEST = 256
OMITTED = '{"omitted": "These arguments were too long to repeat."}'


def size(messages: Sequence[Message]) -> int:
    return sum(
        OVERHEAD
        + weight(message.text)
        + (len(str(message.echo)) if message.echo else 0)
        + sum(2 * OVERHEAD + len(call.name) + weight(call.arguments) + weight(call.result) for call in message.calls)
        for message in messages
    )


def limit_for(messages: Sequence[Message], room: int, least: int = SHORTEST) -> int:
    """A limit on each text under which the messages fit the room, or `least` if there is none."""
    limit = max(room, least)
    while limit > least and size([shortened(message, limit) for message in messages]) > room:
        limit = max(limit * 3 // 4, least)
    return limit


def shortened(message: Message, limit: int) -> Message:
    """Signed reasoning cannot be cut, and is left out. Plain reasoning is cut, since some providers insist on it."""
    calls = tuple(
        replace(c, result=clip(c.result, limit), arguments=c.arguments if weight(c.arguments) <= limit else OMITTED)
        for c in message.calls
    )
    echo = {name: clip(value, SHORTEST) for name, value in message.echo.items() if isinstance(value, str)}
    return replace(message, text=clip(message.text, limit), calls=calls, echo=echo)
