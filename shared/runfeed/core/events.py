"""AG-UI events, and the lines of the log that hold them.

A line is an event, or the pair `[event, private]`. An agent's events are objects, so it cannot forge a pair.
"""

from runfeed.core.codec import Json, dumps, loads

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
