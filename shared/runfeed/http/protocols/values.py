"""Tool inputs, outputs and data in the form that the AI SDK shows them."""

from typing import Any

from runfeed.core.codec import Json, dumps, loads
from runfeed.core.events import sources_in

# useChat posts every value back with each later prompt, and a request's nesting is limited.
_DEPTH = 32


def parsed(content: Any) -> Any:
    """A JSON object or array as its value, and any other text as it is."""
    if not isinstance(content, str):
        return carried(content)
    if not content.lstrip().startswith(("{", "[")):
        return content
    try:
        value = loads(content)
        dumps(value)
    except (ValueError, OverflowError):
        return content
    return value if _harmless(value, _DEPTH) else content


def carried(value: Any) -> Any:
    return value if _harmless(value, _DEPTH) else dumps(value).decode()


def _harmless(value: Any, depth: int) -> bool:
    """The AI SDK's parser fails the whole stream at a key that could reach a prototype."""
    if isinstance(value, dict):
        constructor = value.get("constructor")
        if "__proto__" in value or (isinstance(constructor, dict) and "prototype" in constructor):
            return False
        value = list(value.values())
    return not isinstance(value, list) or (depth > 0 and all(_harmless(item, depth - 1) for item in value))


def call_of(interrupt: Json) -> str:
    """The AI SDK asks approval only for a tool call, so any other interrupt is shown as a call of its own."""
    return str(interrupt.get("toolCallId", interrupt["id"]))


def source_parts(message_id: str, metadata: Json | None) -> list[Json]:
    """What a message cites. The AI SDK's chunks for these have the same form as its parts."""
    return [
        {"type": "source-url", "sourceId": f"{message_id}:{number}", **source}
        if "url" in source
        else {"type": "source-document", "sourceId": f"{message_id}:{number}", "mediaType": "text/plain", **source}
        for number, source in enumerate(sources_in(metadata))
    ]


def question(interrupt: Json) -> Json:
    return {"message": interrupt.get("message", "")}


def as_text(content: Any) -> str:
    return content if isinstance(content, str) else dumps(content).decode()
