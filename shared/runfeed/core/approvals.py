"""Pending approvals are consumed by the change that claims the next run, so only one request can get them."""

from runfeed.core import pages
from runfeed.core.codec import Json, digest, dumps
from runfeed.core.draft import Draft
from runfeed.errors import Problem

DENIED = "The user did not approve this call, so it was not run."


def answer(draft: Draft, answers: list[Json]) -> list[Json]:
    """Pairs each answer with its approval as it was stored. Nothing but the decision comes from the client."""
    pending = {approval["id"]: approval for approval in draft.snapshot.approvals} if draft.head.paused else {}
    given = [answer["interruptId"] for answer in answers]
    if not pending.keys() >= set(given):
        raise Problem("no_approval", "That approval is not pending. It may have been answered already.")
    if len(given) != len(pending) or len(set(given)) != len(given):
        raise Problem("invalid_request", "resume must answer each pending approval once.")
    _consume(draft)
    return [{**answer, "interrupt": pending[answer["interruptId"]]} for answer in answers]


def deny(draft: Draft) -> None:
    denials = [
        {
            "id": f"denied-{digest(dumps([draft.version, call]))}",
            "role": "tool",
            "toolCallId": call,
            "content": DENIED,
            "error": "denied",
        }
        for call in tool_calls(draft.snapshot.approvals)
    ]
    pages.append(draft, denials)
    _consume(draft)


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


def _consume(draft: Draft) -> None:
    draft.snapshot.approvals = []
    draft.head.paused = False
