"""What becomes of a tool call: its result, or a request for approval."""

from typing import TYPE_CHECKING

from runfeed.core.approvals import denial
from runfeed.core.codec import Json, dumps
from runfeed.models.text import clip, weight

if TYPE_CHECKING:
    from runfeed.runtime.context import Context

TOOL_FAILED = "The tool failed. The details are in the server's log."
_EVENT_OVERHEAD = 400  # bytes of a result's line, apart from its content


def result_event(ctx: "Context", call_id: str, content: str, error: str | None = None) -> Json:
    """A call's result, cut only if one event cannot hold it."""
    room = ctx.settings.event_bytes - _EVENT_OVERHEAD - len(call_id)
    whole, limit = content, weight(content)
    # Escapes make JSON larger than the text, by as much as six times.
    while (size := len(dumps(content))) > room and limit > 0:
        limit = limit * room // size * 99 // 100
        content = clip(whole, limit)
    event = {"type": "TOOL_CALL_RESULT", "messageId": ctx.new_id(), "role": "tool", "toolCallId": call_id}
    return {**event, "content": content, **({"metadata": {"error": error}} if error else {})}


def tool_message(result: Json) -> Json:
    fields = {key: result[key] for key in ("role", "toolCallId", "content")}
    return {"id": result["messageId"], **fields, "error": result.get("metadata", {}).get("error")}


def ask_approval(ctx: "Context", call_id: str, name: str) -> None:
    ctx.interrupt({"id": call_id, "reason": "tool_call", "toolCallId": call_id, "message": f"Allow {name} to run?"})


def denials(ctx: "Context") -> dict[str, str | None]:
    """For each call that this run's user has answered: None if it may run, else what the model is told."""
    return {
        answer["interrupt"].get("toolCallId", ""): None if answer["approved"] else denial(answer)
        for answer in ctx.resume
    }
