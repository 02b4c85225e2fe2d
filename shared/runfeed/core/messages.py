"""A message of a session: as runfeed holds and stores it, and in AG-UI's form, as clients and agents are given it.

These are plain dicts at run time, so a page of them costs nothing to load, and keys that a later version adds are kept.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, cast

from runfeed.core.codec import Json, dumps
from runfeed.core.states import State


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


class DataPart(TypedDict):
    """Content that is JSON: an activity's object, or a tool's result as a list of AG-UI parts."""

    type: Literal["data"]
    value: Any


Part = TextPart | DataPart


class Function(TypedDict):
    name: str
    arguments: str


class ToolCall(TypedDict):
    id: str
    type: Literal["function"]
    function: Function
    encryptedValue: NotRequired[str]


class Failure(TypedDict):
    code: str
    message: str


class RunFacts(TypedDict):
    """On the user's message that a run began with."""

    state: State
    error: NotRequired[Failure]
    usage: NotRequired[dict[str, int]]
    replaces: NotRequired[str]
    resume: NotRequired[list[Json]]


class Details(TypedDict, total=False):
    """Any of a message's optional keys. A blob holds those that were too large for a page."""

    parts: list[Part]
    toolCalls: list[ToolCall]
    toolCallId: str
    error: str
    name: str
    activityType: str
    subagentRunId: str
    encryptedValue: str
    metadata: Json  # the client's or the agent's own
    run: RunFacts
    private: Any  # from `ctx.keep`; clients never see it
    size: int  # the bytes that it takes in a page
    blob: str
    blobSize: int


class Message(Details):
    id: str
    role: str


_NOT_FOR_CLIENTS = ("parts", "private", "size", "blob", "blobSize")


def parts_of(content: Any) -> list[Part]:
    return [TextPart(type="text", text=content) if isinstance(content, str) else DataPart(type="data", value=content)]


def content_of(message: Details) -> Any:
    """AG-UI's `content`."""
    match message.get("parts", []):
        case [{"type": "data", "value": value}]:
            return value
    return "".join(part["text"] for part in message.get("parts", ()) if part["type"] == "text")


def text_of(message: Details) -> str:
    content = content_of(message)
    return content if isinstance(content, str) else dumps(content).decode()


def for_client(message: Details) -> Json:
    """The facts about a run are under `run`, and also in `metadata` wherever the client has not used their names."""
    shown: Json = {key: value for key, value in message.items() if key not in _NOT_FOR_CLIENTS}
    if "parts" in message:
        shown["content"] = content_of(message)
    if "run" in message:
        shown["metadata"] = {**message["run"], **message.get("metadata", {})}
    return shown


def for_agent(message: Message) -> Json:
    return for_client(message) | ({"private": message["private"]} if "private" in message else {})


def is_answer(message: Mapping[str, Any]) -> bool:
    """Whether this began a run that answered approvals, and so carried on an earlier turn. It takes either form."""
    return "resume" in message.get("run", ())


def opens_turn(message: Mapping[str, Any]) -> bool:
    return "run" in message and not is_answer(message)


def from_format_1(stored: Json) -> Message:
    """Format 1 stored AG-UI's form, with the facts about a run among the client's metadata. It takes a blob too."""
    message = dict(stored)
    if "content" in message:
        message["parts"] = parts_of(message.pop("content"))
    if message.get("role") == "user" and "state" in (metadata := message.get("metadata", {})):
        message["run"] = {key: value for key, value in metadata.items() if key in RunFacts.__annotations__}
        message["metadata"] = {key: value for key, value in metadata.items() if key not in message["run"]}
    return cast(Message, message)
