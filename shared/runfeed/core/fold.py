"""From a run's logged events to the messages of its turn."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from runfeed.core.codec import Json
from runfeed.core.events import Entry, message_of, superseded_by
from runfeed.core.lifecycle import State
from runfeed.core.records import Run

_STATES: dict[str, State] = {"success": "succeeded", "cancelled": "cancelled", "interrupt": "interrupted"}


class Ending(NamedTuple):
    """All that the terminal event decides."""

    state: State
    error: Json | None
    usage: Json | None
    approvals: list[Json]
    agent_state: Json | None

    @classmethod
    def of(cls, terminal: Entry) -> Self:
        event, private = terminal
        totals: Json = {}
        for usage in event.get("usage", ()):
            totals |= {key: totals.get(key, 0) + count for key, count in usage.items() if isinstance(count, int)}
        if event["type"] == "RUN_ERROR":
            return cls("failed", {"code": event["code"], "message": event["message"]}, totals or None, [], None)
        outcome = event["outcome"]
        return cls(_STATES[outcome["type"]], None, totals or None, outcome.get("interrupts", []), private.get("state"))


def user_message(run: Run, ending: Ending) -> Json:
    prompt = run.prompt
    own = {
        "state": ending.state,
        "error": ending.error,
        "usage": ending.usage,
        "replaces": prompt.replaces,
        "resume": prompt.resume,
    }
    metadata = {key: value for key, value in (prompt.metadata or {}).items() if key not in own}
    metadata |= {key: value for key, value in own.items() if value is not None}
    message = {"id": run.id, "role": "user", "content": prompt.text, "metadata": metadata}
    return {**message, "blob": prompt.blob} if prompt.blob else message


def is_answer(message: Json) -> bool:
    """Whether this is the user message of a run that answered approvals, and so carried on an earlier turn."""
    return message["role"] == "user" and "resume" in message.get("metadata", ())


def opens_turn(message: Json) -> bool:
    return message["role"] == "user" and "state" in message.get("metadata", ()) and not is_answer(message)


def fold(entries: Iterable[Entry]) -> list[Json]:
    messages: dict[str, Json] = {}
    calls: dict[str, Json] = {}
    texts: dict[str, list[str]] = {}
    kept: Json = {}
    for event, private in entries:
        kept |= private.get("keep", {})
        match event["type"]:
            case "TEXT_MESSAGE_START" | "REASONING_MESSAGE_START":
                message = messages.setdefault(event["messageId"], {"id": event["messageId"], "role": event["role"]})
                message |= {key: event[key] for key in ("name", "metadata") if key in event}
                texts.setdefault(event["messageId"], [])
            case "TEXT_MESSAGE_CONTENT" | "REASONING_MESSAGE_CONTENT":
                texts[event["messageId"]].append(event["delta"])
            case "TEXT_MESSAGE_END" if "metadata" in event and event["messageId"] in messages:
                message = messages[event["messageId"]]
                message["metadata"] = message.get("metadata", {}) | event["metadata"]
            case "TOOL_CALL_START":
                parent = str(message_of(event))
                function = {"name": event["toolCallName"], "arguments": []}
                calls[event["toolCallId"]] = call = {
                    "id": event["toolCallId"],
                    "type": "function",
                    "function": function,
                }
                messages.setdefault(parent, {"id": parent, "role": "assistant"}).setdefault("toolCalls", []).append(
                    call
                )
            case "TOOL_CALL_ARGS":
                calls[event["toolCallId"]]["function"]["arguments"].append(event["delta"])
            case "TOOL_CALL_RESULT":
                messages[event["messageId"]] = _tool_message(event)
            case "REASONING_ENCRYPTED_VALUE":
                entities = calls if event["subtype"] == "tool-call" else messages
                entities.get(event["entityId"], {})["encryptedValue"] = event["encryptedValue"]
            case "CUSTOM":
                for message_id in superseded_by(event):
                    for held in messages, texts, kept:
                        held.pop(message_id, None)
    for message_id, message in messages.items():
        if message_id in texts:
            message["content"] = "".join(texts[message_id])
        if message_id in kept:
            message["private"] = kept[message_id]
        for call in message.get("toolCalls", ()):
            call["function"]["arguments"] = "".join(call["function"]["arguments"])
    return list(messages.values())


def _tool_message(event: Json) -> Json:
    message = {"id": event["messageId"], "role": "tool", "toolCallId": event["toolCallId"], "content": event["content"]}
    error = event.get("metadata", {}).get("error")
    return {**message, "error": str(error)} if error else message
