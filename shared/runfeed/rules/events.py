"""AG-UI events, and the lines of the log that hold them.

A line is an event, or the pair `[event, private]`. An agent's events are objects, so it cannot forge a pair.
"""

from typing import Any

from runfeed.errors import AgentError
from runfeed.rules.codec import Json, dumps, loads

Entry = tuple[Json, Json]

RESUMED = "runfeed.resumed"
SUPERSEDED = "runfeed.superseded"

# Each kind of span: its id field, then the events that open, continue and close it.
SPANS = (
    ("messageId", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END"),
    ("messageId", "REASONING_MESSAGE_START", "REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_END"),
    ("toolCallId", "TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END"),
    ("messageId", "REASONING_START", None, "REASONING_END"),
    ("stepName", "STEP_STARTED", None, "STEP_FINISHED"),
    ("subagentRunId", "SUBAGENT_STARTED", None, "SUBAGENT_FINISHED"),
)
OPENERS = {opener: (field, closer) for field, opener, _, closer in SPANS}
DELTAS = {delta: (field, opener) for field, opener, delta, _ in SPANS if delta}
CLOSERS = {closer: (field, opener) for field, opener, _, closer in SPANS}
CLOSERS["SUBAGENT_ERROR"] = CLOSERS["SUBAGENT_FINISHED"]
CHUNKS = {
    "TEXT_MESSAGE_CHUNK": "TEXT_MESSAGE_CONTENT",
    "REASONING_MESSAGE_CHUNK": "REASONING_MESSAGE_CONTENT",
    "TOOL_CALL_CHUNK": "TOOL_CALL_ARGS",
}

_Types = type | tuple[type, ...]
_REQUIRED: dict[str, dict[str, _Types]] = {
    **{kind: {field: str} for kind, (field, _) in (OPENERS | CLOSERS).items()},
    **{kind: {field: str, "delta": str} for kind, (field, _) in DELTAS.items()},
    **{kind: {} for kind in (*CHUNKS, "RUN_STARTED", "RUN_FINISHED", "MESSAGES_SNAPSHOT")},
    "TOOL_CALL_START": {"toolCallId": str, "toolCallName": str},
    "TOOL_CALL_RESULT": {"messageId": str, "toolCallId": str, "content": (str, list)},
    "SUBAGENT_STARTED": {"subagentRunId": str, "name": str},
    "SUBAGENT_ERROR": {"subagentRunId": str, "message": str},
    "REASONING_ENCRYPTED_VALUE": {"subtype": str, "entityId": str, "encryptedValue": str},
    "STATE_SNAPSHOT": {"snapshot": object},
    "STATE_DELTA": {"delta": list},
    "ACTIVITY_SNAPSHOT": {"messageId": str, "activityType": str, "content": dict},
    "ACTIVITY_DELTA": {"messageId": str, "activityType": str, "patch": list},
    "RAW": {"event": object},
    "CUSTOM": {"name": str, "value": object},
    "RUN_ERROR": {"message": str},
}
_OPTIONAL: dict[str, _Types] = {
    **dict.fromkeys(("messageId", "parentMessageId", "toolCallId", "toolCallName", "subagentRunId"), str),
    **dict.fromkeys(("name", "role", "delta", "code", "source"), str),
    "metadata": dict,
    "outcome": dict,
    "usage": list,
    "timestamp": int,
    "replace": bool,
}
_ROLES = {
    "TEXT_MESSAGE_START": ("assistant", "developer", "system", "user"),
    "TEXT_MESSAGE_CHUNK": ("assistant", "developer", "system", "user"),
    "REASONING_MESSAGE_START": ("reasoning",),
    "TOOL_CALL_RESULT": ("tool",),
}
_MISSING = object()


def invalid(reason: str) -> AgentError:
    return AgentError("invalid_event", f"The agent produced an event that cannot be used: {reason}.")


def checked(item: Any) -> Json:
    """A copy of an agent's event, with `type` first and without the nulls that stock clients reject."""
    if not isinstance(item, dict):
        if not hasattr(item, "model_dump"):
            raise invalid(f"a {type(item).__name__} is neither text, a dict nor an AG-UI model")
        item = item.model_dump(mode="json", by_alias=True)
    kind = item.get("type")
    required = _REQUIRED.get(kind) if isinstance(kind, str) else None
    if required is None:
        raise invalid(f"{kind!r:.60} is not an AG-UI event type")
    event = {"type": kind}
    for field, types in required.items():
        value = event[field] = item.get(field, _MISSING)
        if value is _MISSING or not isinstance(value, types):
            raise invalid(f"{kind} needs a valid {field}")
    if len(item) > len(event):
        for field, value in item.items():
            if value is not None and field not in event:
                if not isinstance(value, _OPTIONAL.get(field, object)):
                    raise invalid(f"{kind} has an invalid {field}")
                event[field] = value
        if "role" in event and event["role"] not in _ROLES.get(kind, (event["role"],)):
            raise invalid(f"{kind} has an invalid role")
    if kind == "CUSTOM" and event["name"].startswith("runfeed."):
        raise invalid("names that begin with 'runfeed.' are reserved")
    return event


def custom(name: str, value: Json) -> Json:
    return {"type": "CUSTOM", "name": name, "value": value}


def message_of(event: Json) -> str | None:
    """The id of the message that this event brings into being, if it does."""
    if event["type"] == "TOOL_CALL_START":
        return str(event.get("parentMessageId") or event["toolCallId"])
    opens = event["type"] in ("TEXT_MESSAGE_START", "REASONING_MESSAGE_START", "TOOL_CALL_RESULT")
    return event["messageId"] if opens else None


def sources_in(metadata: Json | None) -> list[Json]:
    """What a message cites, each with a `url`, a `title` or both. An agent's own metadata may hold anything."""
    given = (metadata or {}).get("sources")
    sources = (
        {key: source[key] for key in ("url", "title") if isinstance(source.get(key), str)}
        for source in (given if isinstance(given, list) else ())
        if isinstance(source, dict)
    )
    return [source for source in sources if source]


def superseded_by(event: Json) -> list[str]:
    return event["value"]["messageIds"] if event["type"] == "CUSTOM" and event["name"] == SUPERSEDED else []


def to_line(event: Json, private: Json | None = None) -> bytes:
    return dumps(event if private is None else [event, private])


def from_line(line: bytes) -> Entry:
    value = loads(line)
    return (value, {}) if isinstance(value, dict) else (value[0], value[1])


def public(lines: list[bytes]) -> list[bytes]:
    return [dumps(loads(line)[0]) if line[0] == 0x5B else line for line in lines]


def lasting(lines: list[bytes]) -> list[bytes]:
    """Leaves out, without parsing them, the lines that neither history nor a takeover has a use for."""
    passing = (b'{"type":"CUSTOM"', b'{"type":"STATE_', b'{"type":"ACTIVITY_', b'{"type":"RAW"')
    return [line for line in lines if not line.startswith(passing)]
