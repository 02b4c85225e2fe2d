"""Puts an answer's tool calls together from fragments.

Servers leave out or reuse `index` and `id`, send a call twice, restate its arguments in each fragment, and run two
calls together. A call is passed on as it arrives for as long as it looks ordinary. Anything doubtful is held back
until the answer ends, when there is enough to judge it by, since what has been passed on cannot be changed.
"""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from runfeed.core.codec import Json
from runfeed.models import failures
from runfeed.models.arguments import json_object, whole_objects
from runfeed.models.base import CallDelta

ORDINARY_START = re.compile(r'\s*\{\s*"')
UNDECIDED_START = re.compile(r"\s*\{?\s*")
SECOND_OBJECT = re.compile(r"\}\s*\{")


@dataclass(eq=False)
class PartialCall:
    number: int
    index: int | None
    id: str
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    values: Json | None = None  # the arguments, from a server that sends them as objects
    echo: Json = field(default_factory=dict)
    twins: list["PartialCall"] = field(default_factory=list)  # earlier calls that this one may only be repeating
    opened: bool = False
    held: bool = False
    sent: int = 0  # the characters that were passed on
    last_sent: str = ""  # the last of them that is not a space

    def is_whole(self) -> bool:
        if self.values is not None:
            return True
        ends_well = bool(self.fragments) and self.fragments[-1].rstrip()[-1:] in ("}", "")
        return ends_well and any(json_object(text) != "{}" for text in whole_objects("".join(self.fragments)))

    def arguments(self) -> list[str]:
        """One text for each distinct call that the fragments hold."""
        text = "".join(self.fragments)
        if self.values is not None and not text:
            return [json.dumps(self.values)]
        objects = whole_objects(text)
        if not objects and len(self.fragments) > 1 and (before := whole_objects("".join(self.fragments[:-1]))):
            objects = before if meaning(self.fragments[-1]) == meaning(before[-1]) else []  # again, in another encoding
        if not objects and self.fragments and self.fragments[-1].startswith(self.fragments[0]):
            objects = whole_objects(self.fragments[-1])  # each fragment restated those before it
        distinct: dict[str | None, str] = {}
        for found in objects:
            distinct.setdefault(meaning(found), found)
        # Beside real arguments, `{}` was a placeholder.
        return [found for key, found in distinct.items() if key != "{}"] or objects[:1] or [text]


class Calls:
    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self._calls: list[PartialCall] = []
        self.echoes: dict[int, Json] = {}  # by number, once the answer has ended

    def take(
        self, index: int | None, id: str, name: str, arguments: Any, echo: Json | None = None
    ) -> Iterator[CallDelta]:
        call = self._call_for(index, id, name, arguments)
        call.echo |= echo or {}
        if not call.opened and name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        if isinstance(arguments, dict):
            call.values = (call.values or {}) | arguments
        elif arguments:
            call.fragments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if not (call.name and call.fragments and arguments) or call.twins:
            return
        if not call.opened:
            # Calls keep their order, which signatures depend on.
            for earlier in self._calls[: call.number + 1]:
                if earlier.name and not (earlier.opened or earlier.twins or self._only_announced(earlier)):
                    earlier.opened = True
                    yield CallDelta(earlier.number, self._known_name(earlier.name), "")
        if delta := self._ordinary_delta(call):
            call.sent, call.last_sent = call.sent + len(delta), delta.rstrip()[-1:] or call.last_sent
            yield CallDelta(call.number, self._known_name(call.name), delta)

    def has(self, index: int) -> bool:
        return any(call.index == index for call in self._calls)

    def restate(self, index: int, arguments: str) -> None:
        """Takes the last word on a call's arguments. It cannot undo what has been passed on."""
        call = next(call for call in self._calls if call.index == index)
        given = "".join(call.fragments)
        if arguments.startswith(given[: call.sent]):
            call.fragments, call.values, call.held = [arguments], None, True
        elif meaning(arguments) != meaning(given):
            raise failures.malformed()

    def finish(self) -> Iterator[CallDelta]:
        spare_number = len(self._calls)
        for call in self._calls:
            if not (call.name or call.fragments) or self._only_announced(call):
                continue
            name, texts = self._known_name(call.name), call.arguments()
            if call.twins:
                real = [twin for twin in call.twins if not self._only_announced(twin)]
                made = {meaning(text) for twin in real for text in twin.arguments()} | ({"{}"} if real else set())
                texts = [text for text in texts if meaning(text) not in made]
            for position, text in enumerate(texts):
                if position:
                    number, spare_number = spare_number, spare_number + 1
                    self.echoes[number] = {}
                else:
                    number = call.number
                    self.echoes[number] = {**call.echo, "id": call.id}
                is_sent = call.sent and not position
                yield CallDelta(number, name, text[call.sent :] if is_sent else text and (json_object(text) or text))

    def _only_announced(self, call: PartialCall) -> bool:
        """Whether it has no arguments, and they came with what looked like another call. It must not run bare."""
        is_bare = not (call.opened or call.fragments or call.values)
        return is_bare and any(call in later.twins and (later.fragments or later.values) for later in self._calls)

    def _ordinary_delta(self, call: PartialCall) -> str:
        if call.held:
            return ""
        if call.sent:
            delta = call.fragments[-1]
            restates = len(delta) >= call.sent and delta.startswith("".join(call.fragments[:-1]))
            call.held = restates
        else:
            delta = "".join(call.fragments)
            if UNDECIDED_START.fullmatch(delta):
                return ""
            call.held = not ORDINARY_START.match(delta)
        call.held = (
            call.held
            or (call.last_sent == "}" and delta.startswith('"{'))
            or bool(SECOND_OBJECT.search(call.last_sent + delta))
        )
        return "" if call.held else delta

    def _call_for(self, index: int | None, id: str, name: str, arguments: Any) -> PartialCall:
        """Neither `index` nor `id` can be trusted alone: each may be missing, reused, or new on every fragment."""
        same_index = [call for call in self._calls if index is None or call.index in (index, None)]
        same_id = [call for call in same_index if id and call.id == id]
        call = next(reversed(same_id or same_index), None)
        opens_object = not isinstance(arguments, str) or arguments.lstrip().startswith("{")
        if call is None and not name and self._calls:
            by_id = [earlier for earlier in self._calls if id and earlier.id == id]
            last = self._calls[-1]
            awaits_arguments = bool(last.name) and not (last.fragments or last.values)
            call = by_id[-1] if by_id else last if awaits_arguments or not (id or opens_object) else None
        if call is not None and name and call.name:
            other_id = bool(id and call.id and id != call.id)
            other_name = name != call.name and (call.opened or {name, call.name} <= {*self._tools})
            if other_id or other_name or call.is_whole():
                call = None
        if call is None:
            twins = [
                earlier for earlier in self._calls if earlier.name == name and _may_be_one_call(earlier, index, id)
            ]
            self._calls.append(call := PartialCall(len(self._calls), index, id, twins=twins))
        call.id = call.id or id
        return call

    def _known_name(self, name: str) -> str:
        """The tool that is meant, if a server has left its namespace or a template's token on the name."""
        bare = re.sub(r"^(functions|tools?|default_api)[.:/]|(<\|.*|:\d+)$", "", name.strip()).lower()
        meant = [tool for tool in self._tools if tool.lower() == bare]
        return meant[0] if len(meant) == 1 and name not in self._tools else name


def _may_be_one_call(earlier: PartialCall, index: int | None, id: str) -> bool:
    if (id and earlier.id == id) or (index is not None and earlier.index == index):
        return True
    return not (id and earlier.id) and None in (index, earlier.index)


def meaning(arguments: str) -> str:
    """Equal for two texts that give a tool the same arguments."""
    strict = json_object(arguments)
    return arguments if strict is None else json.dumps(json.loads(strict), sort_keys=True)
