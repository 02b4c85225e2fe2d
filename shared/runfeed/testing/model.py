"""A model that replies from a script."""

import json
import re
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from typing import Any, NamedTuple, Self

from runfeed.models.base import CallDelta, Finish, Piece, Request, Text
from runfeed.runtime.context import current
from runfeed.runtime.scope import current_scope


class ScriptedCall(NamedTuple):
    name: str
    arguments: str


Part = str | ScriptedCall | Exception | Piece
Reply = Part | Sequence[Part]


def call(tool: str, /, **arguments: Any) -> ScriptedCall:
    """A reply, or part of one, that calls a tool."""
    return ScriptedCall(tool, json.dumps(arguments))


class ScriptedModel:
    """Gives its replies in order. Each is a text, a `call`, an exception to raise, or a list of those."""

    name = "scripted"

    def __init__(self, *replies: Reply) -> None:
        self._replies = [_parts(reply) for reply in replies]
        self.requests: list[Request] = []
        self._given: dict[object, int] = {}  # the number of the reply for each place that has asked
        self._asked: Counter[object] = Counter()

    def restarted(self) -> Self:
        """A new model with the same script."""
        return type(self)(*self._replies)

    async def stream(self, request: Request) -> AsyncGenerator[Piece, None]:
        self.requests.append(request)
        parts = self._reply_to(request)
        for number, part in enumerate(parts):
            if isinstance(part, Exception):
                raise part
            if isinstance(part, str):
                for word in re.findall(r"\S+\s*|\s+", part):
                    yield Text(word)
            elif isinstance(part, ScriptedCall):
                yield CallDelta(number, part.name, part.arguments)
            else:
                yield part
        if not any(isinstance(part, Finish) for part in parts):
            yield Finish()

    def _reply_to(self, request: Request) -> list[Part]:
        number = self._given.setdefault(self._place(), len(self._given))
        if number >= len(self._replies):
            last = request.messages[-1] if request.messages else None
            raise AssertionError(
                f"The script has run out: the model was asked for reply {number + 1}, and has {len(self._replies)}. "
                f"The request ended with {last!r}"
            )
        return self._replies[number]

    def _place(self) -> object:
        """Where a request comes from. A step that a new worker runs again asks from the same places as before."""
        ctx, scope = current.get(None), current_scope.get()
        if ctx is None:
            return object()
        step = ctx.thread_id, ctx.run_id, scope.label if scope else ""
        self._asked[step, ctx.attempt] += 1
        return step, self._asked[step, ctx.attempt]


def _parts(reply: Reply) -> list[Part]:
    parts = [reply] if isinstance(reply, Part) or not isinstance(reply, Sequence) else list(reply)
    for part in parts:
        if not isinstance(part, Part):
            raise TypeError(f"a reply is a text, a call(...), an exception or a list of those, and not {part!r}")
    return parts
