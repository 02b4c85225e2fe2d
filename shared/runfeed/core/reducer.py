"""From events to messages. The history, the client, the terminal and the protocols all use this one reducer.

The browser's client has its own, in JavaScript. tests/core/reducer.json holds the two to the same results.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

from runfeed.core.codec import Json
from runfeed.core.events import superseded_by
from runfeed.core.messages import Function, Message, ToolCall, content_of, parts_of, text_of


class _Call:
    def __init__(self, event: Json) -> None:
        self.id, self.name = event["toolCallId"], event["toolCallName"]
        self.message_id: str = event.get("parentMessageId") or event["toolCallId"]
        self.arguments: list[str] = []
        self.encrypted_value: str | None = None

    def whole(self) -> ToolCall:
        function = Function(name=self.name, arguments="".join(self.arguments))
        call = ToolCall(id=self.id, type="function", function=function)
        if self.encrypted_value is not None:
            call["encryptedValue"] = self.encrypted_value
        return call


class _Growing:
    """A message whose texts are still lists of deltas, so that adding one takes constant time."""

    def __init__(self, message: Message) -> None:
        self.message = message
        self.text: list[str] | None = None
        self.calls: list[_Call] = []

    def whole(self) -> Message:
        message = self.message.copy()
        if self.text is not None:
            message["parts"] = parts_of("".join(self.text))
        if self.calls:
            message["toolCalls"] = [call.whole() for call in self.calls]
        return message


class Reducer:
    """An event that refers to nothing that it has seen is ignored, since a reader may begin in the middle of a run."""

    def __init__(self, events: Iterable[Json] = ()) -> None:
        self._messages: dict[str, _Growing] = {}
        self._calls: dict[str, _Call] = {}
        self._subagent_errors: dict[str, str] = {}
        for event in events:
            self.apply(event)

    def apply(self, event: Json) -> str | None:
        """Returns the id of the message that the event belongs to, if it belongs to one."""
        match event["type"]:
            case "TEXT_MESSAGE_CONTENT" | "REASONING_MESSAGE_CONTENT":
                if (growing := self._messages.get(event["messageId"])) and growing.text is not None:
                    growing.text.append(event["delta"])
            case "TEXT_MESSAGE_START" | "REASONING_MESSAGE_START":
                usual_role = "assistant" if event["type"] == "TEXT_MESSAGE_START" else "reasoning"
                growing = self._begin(event["messageId"], event.get("role", usual_role), event)
                growing.text = growing.text or []
                if "name" in event:
                    growing.message["name"] = event["name"]
                self._add_metadata(event)
            case "TEXT_MESSAGE_END" | "REASONING_MESSAGE_END":
                self._add_metadata(event)
            case "TOOL_CALL_RESULT":
                result = self._begin(event["messageId"], "tool", event).message
                result["toolCallId"], result["parts"] = event["toolCallId"], parts_of(event["content"])
                if error := event.get("metadata", {}).get("error"):
                    result["error"] = error if isinstance(error, str) else _as_text(error)
            case "ACTIVITY_SNAPSHOT":
                activity = self._begin(event["messageId"], "activity", event).message
                if event.get("replace", True) or "parts" not in activity:
                    activity["activityType"], activity["parts"] = event["activityType"], parts_of(event["content"])
            case "ACTIVITY_DELTA":
                if (growing := self._messages.get(event["messageId"])) and growing.message["role"] == "activity":
                    growing.message["parts"] = parts_of(_patched(content_of(growing.message), event["patch"]))
            case _:
                return self._apply_other(event)
        return cast(str, event["messageId"])

    def streamed(self) -> dict[str, Message]:
        """By id and in order, with nothing but what each message's own events say."""
        return {id: growing.whole() for id, growing in self._messages.items()}

    def messages(self) -> list[Message]:
        messages = list(self.streamed().values())
        for message in messages:
            if (subagent := message.get("subagentRunId")) in self._subagent_errors:
                message["metadata"] = {**message.get("metadata", {}), "subagentError": self._subagent_errors[subagent]}
        return messages

    def call(self, call_id: str) -> Function | None:
        """The newest call with this id, as far as it has come."""
        return self._calls[call_id].whole()["function"] if call_id in self._calls else None

    def answer(self) -> str:
        """What the agent itself has said, without its reasoning, tools and sub-agents."""
        said = (m for m in self.messages() if m["role"] not in ("reasoning", "tool", "activity"))
        return "\n\n".join(filter(None, (text_of(m) for m in said if "subagentRunId" not in m)))

    def _apply_other(self, event: Json) -> str | None:
        call = None
        match event["type"]:
            case "TOOL_CALL_START":
                call = self._calls[event["toolCallId"]] = _Call(event)
                self._begin(call.message_id, "assistant", event).calls.append(call)
            case "TOOL_CALL_ARGS" | "TOOL_CALL_END":
                if call := self._calls.get(event["toolCallId"]):
                    call.arguments.append(event.get("delta", ""))
            case "REASONING_ENCRYPTED_VALUE" if event["subtype"] == "tool-call":
                if call := self._calls.get(event["entityId"]):
                    call.encrypted_value = event["encryptedValue"]
            case "REASONING_ENCRYPTED_VALUE" if growing := self._messages.get(event["entityId"]):
                growing.message["encryptedValue"] = event["encryptedValue"]
                return growing.message["id"]
            case "SUBAGENT_ERROR":
                self._subagent_errors[event["subagentRunId"]] = event["message"]
            case "CUSTOM":
                for message_id in superseded_by(event):
                    self._messages.pop(message_id, None)
        return call.message_id if call else None

    def _begin(self, message_id: str, role: str, event: Json) -> _Growing:
        if message_id not in self._messages:
            growing = self._messages[message_id] = _Growing(Message(id=message_id, role=role))
            if "subagentRunId" in event:
                growing.message["subagentRunId"] = event["subagentRunId"]
        return self._messages[message_id]

    def _add_metadata(self, event: Json) -> None:
        if "metadata" in event and (growing := self._messages.get(event["messageId"])):
            growing.message["metadata"] = {**growing.message.get("metadata", {}), **event["metadata"]}


def _as_text(value: object) -> str:
    """For people to read, so letters outside ASCII are not escaped."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _patched(content: Json, patch: list[Json]) -> Json:
    """A patch that does not apply changes nothing."""
    import jsonpatch  # few runs need it, and every function would load it

    with suppress(jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError):
        if isinstance(patched := jsonpatch.apply_patch(content, patch), dict):
            return patched
    return content
