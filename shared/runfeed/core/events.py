"""The kinds of AG-UI event, and how they relate to each other."""

from runfeed.core.codec import Json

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
    opens = event["type"] in ("TEXT_MESSAGE_START", "REASONING_MESSAGE_START", "TOOL_CALL_RESULT", "ACTIVITY_SNAPSHOT")
    return event["messageId"] if opens else None


def sources_in(metadata: Json | None) -> list[Json]:
    """What a message cites, each with a `url`, a `title` or both. An agent's own metadata may hold anything."""
    given = (metadata or {}).get("sources")
    sources = (
        {key: source[key] for key in ("url", "title") if isinstance(source.get(key), str)}
        for source in (given if isinstance(given, list) else ())
        if isinstance(source, dict)
    )
    safe = ({key: text for key, text in source.items() if key != "url" or _is_web(text)} for source in sources)
    return [source for source in safe if source]


def _is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def superseded_by(event: Json) -> list[str]:
    return event["value"]["messageIds"] if event["type"] == "CUSTOM" and event["name"] == SUPERSEDED else []


def belongs_to_no_message(event: Json) -> bool:
    return not event["type"].startswith(("TEXT_", "TOOL_", "ACTIVITY_", "REASONING_MESSAGE_", "REASONING_ENCRYPTED_"))
