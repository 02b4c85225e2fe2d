"""What becomes of a tool call: its result, or a request for approval."""

from typing import TYPE_CHECKING

from runfeed.core.approvals import denial
from runfeed.core.codec import Json
from runfeed.models.text import clip

if TYPE_CHECKING:
    from runfeed.runtime.context import Context

TOOL_FAILED = "The tool failed. The details are in the server's log."


def report(ctx: "Context", call_id: str, content: str, error: str | None = None) -> Json:
    """Emit a call's result, cut to what one event can hold, and return it as a tool message."""
    id, content = ctx.new_id(), clip(content, ctx.settings.event_bytes // 8)
    fields = {"role": "tool", "toolCallId": call_id, "content": content}
    ctx.emit({"type": "TOOL_CALL_RESULT", "messageId": id, **fields, "metadata": {"error": error} if error else None})
    return {"id": id, **fields, "error": error}


def ask_approval(ctx: "Context", call_id: str, name: str) -> None:
    ctx.interrupt({"id": call_id, "reason": "tool_call", "toolCallId": call_id, "message": f"Allow {name} to run?"})


def denials(ctx: "Context") -> dict[str, str | None]:
    """For each call that this run's user has answered: None if it may run, else what the model is told."""
    return {
        answer["interrupt"].get("toolCallId", ""): None if answer["approved"] else denial(answer)
        for answer in ctx.resume
    }
