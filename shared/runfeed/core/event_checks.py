"""What an agent may produce as an AG-UI event.

The tables here restate the models of `ag-ui-protocol`, which are too slow to import in a worker and to run on every
event. tests/core/test_event_checks.py holds the two to each other. They differ on purpose in three ways:

- Nothing is coerced: "1" is not a number.
- `threadId` and `runId` may be left out, because the runtime writes a run's first and last events itself.
- Names of custom events that begin with "runfeed." are reserved.

An error names fields from these tables and never a value, since a value may hold a user's text.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runfeed.core.codec import Json
from runfeed.errors import AgentError

# A rule is a plain type, or a function that returns a clean copy of a value and raises `_Mismatch` for a bad one.
Rule = type[object] | Callable[[Any], Any]

_MISSING = ...  # stands for an absent field, since None is a value
_LARGEST = 2**53 - 1  # the largest integer that JavaScript holds exactly
_POINTER = re.compile(r"(?:/(?:[^/~]|~[01])*+)*+")
_TYPE_NAMES: dict[type, str] = {str: "text", bool: "true or false", dict: "an object"}


class _Mismatch(Exception):
    """`path` leads to the bad value, and grows as the exception passes through the objects and lists around it."""

    def __init__(self, problem: str, path: str = "") -> None:
        self.problem, self.path = problem, path


def _apply(rule: Rule, value: Any, place: str | int) -> Any:
    """Checks the value of a field, or of a position in a list."""
    try:
        if value is _MISSING:
            raise _Mismatch("is missing")
        if not isinstance(rule, type):
            return rule(value)
        if not isinstance(value, rule):
            raise _Mismatch(f"must be {_TYPE_NAMES[rule]}")
    except _Mismatch as mismatch:
        mismatch.path = (f"[{place}]" if isinstance(place, int) else f".{place}") + mismatch.path
        raise
    return value


def _as_dict(value: Any) -> Json:
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json", by_alias=True)
    if not isinstance(value, dict):
        raise _Mismatch("must be a dict or an AG-UI model")
    return value


class Fields:
    """An object. Fields that it does not name pass as they are, and a null is dropped unless its field is required."""

    def __init__(self, required: dict[str, Rule], /, **optional: Rule) -> None:
        self.required, self.optional = required, optional
        # AG-UI's models also take a field under its Python name, such as `message_id`.
        self._python_names = {name: _python_name(name) for name in (*required, *optional)}
        self._wire_names = {python: wire for wire, python in self._python_names.items()}

    def __call__(self, value: Any) -> Json:
        return self.copy_into({}, _as_dict(value))

    def copy_into(self, copy: Json, item: Json) -> Json:
        """Every event passes here, so the usual one, with only its required text fields, makes no further call."""
        for name, rule in self.required.items():
            value = item.get(name, _MISSING)
            if type(value) is not rule and (rule is not object or value is _MISSING):
                given = item.get(self._python_names[name], _MISSING) if value is _MISSING else value
                value = _apply(rule, given, name)
            copy[name] = value
        if len(item) > len(copy):
            for key, value in item.items():
                if value is None or key in copy:
                    continue
                name = self._wire_names.get(key, key)
                if name == key or (name not in item and name not in copy):
                    rule = self.optional.get(name, object)
                    copy[name] = value if type(value) is rule else _apply(rule, value, name)
        return copy


def _python_name(name: str) -> str:
    return "from_" if name == "from" else re.sub("[A-Z]", r"_\g<0>", name).lower()


@dataclass(frozen=True)
class Tagged:
    """One of several kinds of object, told apart by the field `tag`."""

    tag: str
    kinds: dict[str, Fields]

    def __call__(self, value: Any) -> Json:
        item = _as_dict(value)
        kind = item.get(self.tag)
        if not isinstance(kind, str) or kind not in self.kinds:
            raise _Mismatch(f"must be one of {', '.join(self.kinds)}", f".{self.tag}")
        return self.kinds[kind].copy_into({self.tag: kind}, item)


@dataclass(frozen=True)
class ListOf:
    rule: Rule
    may_be_empty: bool = True
    or_text: bool = False

    def __call__(self, value: Any) -> Any:
        if self.or_text and isinstance(value, str):
            return value
        if not isinstance(value, list | tuple):
            raise _Mismatch("must be text or a list" if self.or_text else "must be a list")
        if not value and not self.may_be_empty:
            raise _Mismatch("must not be empty")
        return [_apply(self.rule, entry, index) for index, entry in enumerate(value)]


def _one_of(*words: str) -> Rule:
    def check(value: Any) -> Any:
        if value not in words:
            raise _Mismatch(f"must be one of {', '.join(words)}")
        return value

    return check


def _integer(least: int) -> Rule:
    def check(value: Any) -> Any:
        if type(value) is not int or not least <= value <= _LARGEST:
            raise _Mismatch(f"must be a whole number from {least} to {_LARGEST}")
        return value

    return check


def _pointer(value: Any) -> Any:
    if not isinstance(value, str) or not _POINTER.fullmatch(value):
        raise _Mismatch("must be a JSON Pointer, such as /items/0")
    return value


_PATCH = ListOf(
    Tagged(
        "op",
        {
            **dict.fromkeys(("add", "replace", "test"), Fields({"path": _pointer, "value": object})),
            **dict.fromkeys(("move", "copy"), Fields({"from": _pointer, "path": _pointer})),
            "remove": Fields({"path": _pointer}),
        },
    )
)

_SOURCE = Tagged(
    "type",
    {
        "data": Fields({"value": str, "mimeType": str}),
        "url": Fields({"value": str}, mimeType=str),
        "file": Fields({"value": str}, provider=str, mimeType=str),
    },
)
_PART = Tagged(
    "type",
    {
        "text": Fields({"text": str}, id=str, metadata=object),
        **dict.fromkeys(("image", "audio", "video", "document"), Fields({"source": _SOURCE}, id=str, metadata=object)),
    },
)
_CONTENT = ListOf(_PART, or_text=True)


def _message(required: dict[str, Rule], /, **optional: Rule) -> Fields:
    return Fields({"id": str, **required}, subagentRunId=str, metadata=dict, **optional)


_CALL = Fields(
    {"id": str, "function": Fields({"name": str, "arguments": str})},
    type=_one_of("function"),
    encryptedValue=str,
    metadata=dict,
)
_MESSAGES = ListOf(
    Tagged(
        "role",
        {
            **dict.fromkeys(("developer", "system"), _message({"content": str}, name=str, encryptedValue=str)),
            "assistant": _message({}, content=str, toolCalls=ListOf(_CALL), name=str, encryptedValue=str),
            "user": _message({"content": _CONTENT}, name=str, encryptedValue=str),
            "tool": _message({"content": _CONTENT, "toolCallId": str}, error=str, encryptedValue=str),
            "activity": _message({"activityType": str, "content": dict}),
            "reasoning": _message({"content": str}, encryptedValue=str),
        },
    )
)
_ANSWER = Fields({"interruptId": str, "status": _one_of("resolved", "cancelled")}, payload=object, metadata=dict)
_INPUT = Fields(
    {"threadId": str, "runId": str, "messages": _MESSAGES},
    protocolVersion=str,
    parentRunId=str,
    state=object,
    tools=ListOf(Fields({"name": str, "description": str}, parameters=object, metadata=dict)),
    context=ListOf(Fields({"description": str, "value": str})),
    forwardedProps=object,
    resume=ListOf(_ANSWER),
)

_INTERRUPT = Fields(
    {"id": str, "reason": str},
    message=str,
    toolCallId=str,
    responseSchema=dict,
    expiresAt=str,
    subagentRunId=str,
    metadata=dict,
)
_RUN_OUTCOME = Tagged(
    "type",
    {
        "success": Fields({}, pendingToolCallIds=ListOf(str)),
        "interrupt": Fields({"interrupts": ListOf(_INTERRUPT, may_be_empty=False)}),
        "cancelled": Fields({}),
    },
)
_SUBAGENT_OUTCOME = Tagged("type", {"success": Fields({}), "suspended": Fields({}, interruptIds=ListOf(str))})
_COUNTS = ("input", "output", "total", "reasoning", "cachedInput", "cacheWriteInput")
_USAGE = ListOf(Fields({}, provider=str, model=str, **{f"{count}Tokens": _integer(0) for count in _COUNTS}))
_TEXT_ROLE = _one_of("assistant", "developer", "system", "user")


def _run_event(required: dict[str, Rule], /, **optional: Rule) -> Fields:
    """An event about the run as a whole."""
    return Fields(required, timestamp=_integer(-_LARGEST), rawEvent=object, metadata=dict, **optional)


def _event(required: dict[str, Rule], /, **optional: Rule) -> Fields:
    """An event that may come from a sub-agent."""
    return _run_event(required, subagentRunId=str, **optional)


EVENTS: dict[str, Fields] = {
    "TEXT_MESSAGE_START": _event({"messageId": str}, role=_TEXT_ROLE, name=str),
    "TEXT_MESSAGE_CONTENT": _event({"messageId": str, "delta": str}),
    "TEXT_MESSAGE_END": _event({"messageId": str}),
    "TEXT_MESSAGE_CHUNK": _event({}, messageId=str, role=_TEXT_ROLE, delta=str, name=str),
    "TOOL_CALL_START": _event({"toolCallId": str, "toolCallName": str}, parentMessageId=str),
    "TOOL_CALL_ARGS": _event({"toolCallId": str, "delta": str}),
    "TOOL_CALL_END": _event({"toolCallId": str}),
    "TOOL_CALL_CHUNK": _event({}, toolCallId=str, toolCallName=str, parentMessageId=str, delta=str),
    "TOOL_CALL_RESULT": _event({"messageId": str, "toolCallId": str, "content": _CONTENT}, role=_one_of("tool")),
    "REASONING_START": _event({"messageId": str}),
    "REASONING_MESSAGE_START": _event({"messageId": str}, role=_one_of("reasoning")),
    "REASONING_MESSAGE_CONTENT": _event({"messageId": str, "delta": str}),
    "REASONING_MESSAGE_END": _event({"messageId": str}),
    "REASONING_MESSAGE_CHUNK": _event({}, messageId=str, delta=str),
    "REASONING_END": _event({"messageId": str}),
    "REASONING_ENCRYPTED_VALUE": _event(
        {"subtype": _one_of("tool-call", "message"), "entityId": str, "encryptedValue": str}
    ),
    "STATE_SNAPSHOT": _event({"snapshot": object}),
    "STATE_DELTA": _event({"delta": _PATCH}),
    "ACTIVITY_SNAPSHOT": _event({"messageId": str, "activityType": str, "content": dict}, replace=bool),
    "ACTIVITY_DELTA": _event({"messageId": str, "activityType": str, "patch": _PATCH}),
    "STEP_STARTED": _event({"stepName": str}),
    "STEP_FINISHED": _event({"stepName": str}),
    "RAW": _event({"event": object}, source=str),
    "CUSTOM": _event({"name": str, "value": object}),
    "SUBAGENT_STARTED": _run_event(
        {"subagentRunId": str, "name": str},
        description=str,
        parentSubagentRunId=str,
        parentToolCallId=str,
        parentMessageId=str,
    ),
    "SUBAGENT_FINISHED": _run_event({"subagentRunId": str}, result=object, outcome=_SUBAGENT_OUTCOME),
    "SUBAGENT_ERROR": _run_event({"subagentRunId": str, "message": str}, code=str),
    "MESSAGES_SNAPSHOT": _run_event({"messages": _MESSAGES}),
    "RUN_STARTED": _run_event({}, threadId=str, runId=str, protocolVersion=str, parentRunId=str, input=_INPUT),
    "RUN_FINISHED": _run_event({}, threadId=str, runId=str, result=object, outcome=_RUN_OUTCOME, usage=_USAGE),
    "RUN_ERROR": _run_event({"message": str}, code=str, usage=_USAGE),
}


def invalid(reason: str) -> AgentError:
    return AgentError("invalid_event", f"The agent produced an event that cannot be used: {reason}.")


def checked(item: Any) -> Json:
    """A copy of an agent's event, with `type` first and without the nulls that stock clients reject."""
    if not isinstance(item, dict):
        try:
            item = _as_dict(item)
        except _Mismatch:
            raise invalid(f"a {type(item).__name__} is neither text, a dict nor an AG-UI model") from None
    kind = item.get("type")
    fields = EVENTS.get(kind) if isinstance(kind, str) else None
    if fields is None:
        raise invalid("its type is missing, or is not an AG-UI event type")
    try:
        event = fields.copy_into({"type": kind}, item)
    except _Mismatch as mismatch:
        raise invalid(f"{kind}{mismatch.path} {mismatch.problem}") from None
    if kind == "CUSTOM" and event["name"].startswith("runfeed."):
        raise invalid("names that begin with 'runfeed.' are reserved")
    return event


def checked_interrupt(item: Any) -> Json:
    """A copy of what `ctx.interrupt` was given, as an AG-UI `Interrupt` without nulls."""
    try:
        return _INTERRUPT(item)
    except _Mismatch as mismatch:
        raise invalid(f"interrupt{mismatch.path} {mismatch.problem}") from None
