"""What an agent may produce as an AG-UI event."""

from typing import Any

from runfeed.core.codec import Json
from runfeed.core.events import CHUNKS, CLOSERS, DELTAS, OPENERS
from runfeed.errors import AgentError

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
