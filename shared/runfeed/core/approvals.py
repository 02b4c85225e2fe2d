"""What a run has asked its user, and what the answers mean."""

from runfeed.core import pages
from runfeed.core.codec import Json, digest, dumps
from runfeed.core.draft import Draft
from runfeed.core.messages import Message, parts_of
from runfeed.errors import Problem

DENIED = "The user did not approve this call, so it was not run."


def paired(approvals: list[Json], answers: list[Json]) -> list[Json]:
    """Each answer with its approval as it was stored. Nothing but the decision comes from the client."""
    pending = {approval["id"]: approval for approval in approvals}
    given = [answer["interruptId"] for answer in answers]
    if not pending.keys() >= set(given):
        raise Problem("no_approval", "That approval is not pending. It may have been answered already.")
    if len(given) != len(pending) or len(set(given)) != len(given):
        raise Problem("invalid_request", "resume must answer each pending approval once.")
    return [{**answer, "interrupt": pending[answer["interruptId"]]} for answer in answers]


def record_denials(draft: Draft) -> None:
    """Gives each call that awaits approval its result."""
    for call in tool_calls(draft.snapshot.approvals):
        id = f"denied-{digest(dumps([draft.version, call]))}"
        pages.append(draft, [Message(id=id, role="tool", toolCallId=call, parts=parts_of(DENIED), error="denied")])


def tool_calls(approvals: list[Json]) -> list[str]:
    return list(dict.fromkeys(approval["toolCallId"] for approval in approvals if "toolCallId" in approval))


def is_approved(answer: Json) -> bool:
    """Only a plain yes approves: `resolved` with the payload `true` or `{"approved": true}`, or with nothing else."""
    says_no_more = answer.keys() <= {"interruptId", "status", "interrupt"}
    payload = answer.get("payload", says_no_more)
    decision = payload.get("approved") if isinstance(payload, dict) else payload
    return answer["status"] == "resolved" and decision is True


def reason_of(answer: Json) -> str | None:
    """What the user said with a decision."""
    payload = answer.get("payload")
    given = answer.get("reason") or (payload.get("reason") if isinstance(payload, dict) else payload)
    return given.strip() or None if isinstance(given, str) else None


def denial(answer: Json) -> str:
    """The result of a call that this answer did not approve."""
    reason = reason_of(answer)
    return f"{DENIED} They said: {reason}" if reason else DENIED
