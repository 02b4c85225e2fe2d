"""What a test learns of a run that has ended."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from runfeed import shapes
from runfeed.core.codec import Json, loads
from runfeed.core.states import State


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Any  # parsed, unless the model's text is not JSON
    result: Any = None  # as the model is given it; None while the call awaits approval
    error: str | None = None
    id: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class Turn:
    state: State
    error: shapes.Failure | None
    text: str
    tool_calls: list[ToolCall]
    steps: list[str]
    attempts: int
    approvals: list[shapes.Approval]
    usage: dict[str, int]
    exceptions: list[BaseException]
    id: str
    messages: list[shapes.Message] = field(repr=False)
    events: list[Json] = field(repr=False)


def tool_calls(earlier: Sequence[shapes.Message], own: Sequence[shapes.Message]) -> list[ToolCall]:
    """The calls that a run's own messages make or answer. One that needed approval was made by an earlier run."""
    results = {message["toolCallId"]: message for message in own if "toolCallId" in message}
    calls = {call["id"]: call for call in _calls_in(earlier) if call["id"] in results}
    calls |= {call["id"]: call for call in _calls_in(own)}
    return [_with_result(call, results.get(id)) for id, call in calls.items()]


def _calls_in(messages: Sequence[shapes.Message]) -> list[shapes.ToolCall]:
    return [call for message in messages for call in message.get("toolCalls", ())]


def _with_result(call: shapes.ToolCall, result: shapes.Message | None) -> ToolCall:
    try:
        arguments = loads(call["function"]["arguments"])
    except ValueError:
        arguments = call["function"]["arguments"]
    content, error = (result.get("content"), result.get("error")) if result else (None, None)
    return ToolCall(call["function"]["name"], arguments, content, error, call["id"])
