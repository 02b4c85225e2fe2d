"""Which part of a conversation a model is sent.

Providers cache a request's start, and charge about a tenth for the part that repeats. So the window does not slide.
It keeps its first turn until the budget is full, and then drops about half at once. The window is stored with each
answer, and the next request begins from it. That is also how a session remembers what its provider has refused.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel, ConfigDict

from runfeed.agents.budget import SHORTEST, limit_for, shortened, size
from runfeed.agents.transcript import transcript
from runfeed.core.codec import Json, dumps
from runfeed.models.base import Message

Turn = list[Message]  # a prompt, and all that answered it

LEFT_OUT = 0
WITHHELD = "(Left out, because the model's provider refused it.)"
SHORTEST_RESULT = 2000  # in the turn under way, where the model has yet to read it


class Window(BaseModel):
    """As it is stored. Turns are known by the ids of their prompts."""

    model_config = ConfigDict(frozen=True)

    start: str = ""
    limits: dict[str, int] = {}  # the most bytes of each text in a turn, or LEFT_OUT
    refuses_echo: str = ""  # a model that will not take its own reasoning back
    fuller: "Window | None" = None  # the one that failed before this was tried, if that may have been an outage

    def leaving_out(self, turns: Sequence[str]) -> "Window":
        return self.model_copy(update={"limits": self.limits | dict.fromkeys(turns, LEFT_OUT)})


class Conversation:
    """Stored messages that end with the turn under way, as one model will read them."""

    def __init__(self, stored: Sequence[Json], model: str, preamble: str, room: int) -> None:
        """`preamble` stands for the system prompt and the tools. `room` is the bytes that the messages may take."""
        self.stored, self.model, self._preamble, self._room = stored, model, preamble, room
        self._turns: dict[str, list[Turn]] = {}

    def turns(self, window: Window) -> list[Turn]:
        """Whole, from the window's start. Calls are given their ids from there, so that they do not change either."""
        if window.start not in self._turns:
            first = next((index for index, message in enumerate(self.stored) if message.get("id") == window.start), 0)
            turns = self._turns[window.start] = []
            for message in transcript(self.stored[first:], self.model):
                if message.role == "user":
                    turns.append([])
                turns[-1].append(message)
        return self._turns[window.start]

    def messages(self, window: Window) -> list[Message]:
        """What to send. A very large turn pushes older ones out only while it is under way."""
        past, current = self._shown(window)
        if _size_without_echo(current) > self._room:
            room = max(self._room - size(current[:1]), self._room // 2)
            current = _with_limit(current, limit_for(current[1:], room))
        room = self._room - _size_without_echo(current)
        if sum(map(size, past)) > room:
            past = [turn for turn, _ in _newest(past, room, room)]
        return self._signed([message for turn in (*past, current) for message in turn])

    def trimmed(self, window: Window) -> Window:
        """The same window for as long as it fits the budget, and then one that fills just over half."""
        past, current = self._shown(window)
        taken = min(_size_without_echo(current), self._room // 2)
        if size(self._signed([message for turn in past for message in turn])) + taken <= self._room:
            return window.model_copy(update={"start": self.turns(window)[0][0].stored_id})
        unsigned = [[_without_echo(m) if m.signed_prefix is not None else m for m in turn] for turn in past]
        return self._cut(window, unsigned, self._room - taken, self._room // 2 - taken)

    def divided(self, window: Window, divisor: int) -> Window:
        """A window with this part of all but the prompt. It keeps something of the last turn."""
        past, current = self._shown(window)
        history, results = sum(map(size, past)), _size_without_echo(current[1:])
        target = (history + results) // divisor
        limit = limit_for(current[1:], max(target // 2, target - history), SHORTEST_RESULT)
        if (shorter := _with_limit(current, limit)) != current:
            results = _size_without_echo(shorter[1:])
            window = window.model_copy(update={"limits": window.limits | {current[0].stored_id: limit}})
        least = size([shortened(message, SHORTEST) for turn in past[-1:] for message in turn])
        room = max(target - results, least)
        return self._cut(window, past, room, room)

    def without_history(self, window: Window) -> Window:
        return self._cut(window, [], 0, 0)

    def digest(self, messages: Sequence[Message]) -> str:
        """Of all the input that comes before the answer to these messages."""
        return self._digests(messages)[1]

    def _shown(self, window: Window) -> tuple[list[Turn], Turn]:
        turns = self.turns(window)
        if window.refuses_echo == self.model:
            turns = [[_without_any_echo(message) for message in turn] for turn in turns]
        past = [shown for turn in turns[:-1] if (shown := _past_turn(turn, window.limits.get(turn[0].stored_id)))]
        limit = window.limits.get(turns[-1][0].stored_id)
        return past, _with_limit(turns[-1], limit) if limit else turns[-1]

    def _cut(self, window: Window, past: list[Turn], room: int, enough: int) -> Window:
        kept = _newest(past, room, enough)
        ids = [turn[0].stored_id for turn in self.turns(window)]
        start = kept[0][0][0].stored_id if kept else ids[-1]
        inside = set(ids[ids.index(start) :])
        limits = {id: limit for id, limit in window.limits.items() if id in inside}
        for turn, limit in kept:
            if limit is not None:
                limits[turn[0].stored_id] = min(limit, limits.get(turn[0].stored_id, limit))
        return window.model_copy(update={"start": start, "limits": limits})

    def _signed(self, messages: Sequence[Message]) -> list[Message]:
        return self._digests(messages)[0]

    def _digests(self, messages: Sequence[Message]) -> tuple[list[Message], str]:
        """The messages without the signatures that a change before them has made stale, and their digest."""
        prefix, valid = hashlib.sha256(dumps(self._preamble)), []
        for message in messages:
            if message.signed_prefix not in (None, prefix.hexdigest()[:32]):
                message = _without_echo(message)
            calls = [[c.id, c.name, c.arguments, c.result, c.echo] for c in message.calls]
            prefix.update(dumps([message.role, message.text, calls, message.echo]))
            valid.append(message)
        return valid, prefix.hexdigest()[:32]


def _newest(past: list[Turn], room: int, enough: int) -> list[tuple[Turn, int | None]]:
    """The newest turns that fit the room, each with any limit put on it, until `enough` bytes of them are whole."""
    kept: list[tuple[Turn, int | None]] = []
    used = whole = 0
    for turn in reversed(past):
        limit = None
        if kept and whole >= enough:
            break
        if size(turn) > room - used:
            # One huge turn gets half of what is left at most, so that it does not push out all before it.
            limit = limit_for(turn, (room - used) // 2)
            turn = [shortened(message, limit) for message in turn]
        else:
            whole += size(turn)
        if (used := used + size(turn)) > room:
            break
        kept.append((turn, limit))
    return kept[::-1]


def _past_turn(turn: Turn, limit: int | None) -> Turn:
    if limit != LEFT_OUT:
        return turn if limit is None else [shortened(message, limit) for message in turn]
    if not any(message.calls for message in turn):
        return []
    # The model still learns that the calls were made, so that it does not make them again.
    return [
        Message(
            message.role,
            "" if message.calls else WITHHELD,
            tuple(replace(call, arguments="{}", result=WITHHELD, echo={}) for call in message.calls),
            stored_id=message.stored_id,
        )
        for message in turn
    ]


def _with_limit(current: Turn, limit: int) -> Turn:
    """In the turn under way, the prompt and the reasoning stay whole."""
    return [current[0], *(replace(shortened(message, limit), echo=message.echo) for message in current[1:])]


def _without_echo(message: Message) -> Message:
    return replace(message, echo={}, signed_prefix=None)


def _without_any_echo(message: Message) -> Message:
    return replace(_without_echo(message), calls=tuple(replace(call, echo={}) for call in message.calls))


def _size_without_echo(messages: Sequence[Message]) -> int:
    return size([_without_echo(message) for message in messages])
