"""The terminal event for an agent that has returned or raised."""

from runfeed.core.codec import Json, clip, dumps, loads
from runfeed.core.event_checks import invalid
from runfeed.errors import AgentError, UnknownOutcome
from runfeed.runtime.context import Context
from runfeed.runtime.turn import CANCELLED, Outcome, failure

# Approvals are copied, with their answers, into the record of the run that answers them, which holds 400 KB.
_APPROVAL_BYTES = 64 * 1024
_MOST_APPROVALS = 500
_MESSAGE_BYTES = 2000


def returned(ctx: Context, finished: Json) -> Outcome:
    """`finished` is the agent's own RUN_FINISHED, if it produced one."""
    own = finished.get("outcome", {})
    if own.get("type") == "cancelled":
        return CANCELLED
    interrupts = {item["id"]: item for item in map(_interrupt, (*ctx.interrupts, *(own.get("interrupts") or ())))}
    outcome = {"type": "interrupt", "interrupts": list(interrupts.values())} if interrupts else {"type": "success"}
    if len(interrupts) > _MOST_APPROVALS or len(dumps(outcome)) > _APPROVAL_BYTES:
        limit = f"{_MOST_APPROVALS}, or of {_APPROVAL_BYTES} bytes"
        raise AgentError("event_too_large", f"The approvals are over the limit of {limit}.")
    result = {"result": finished["result"]} if "result" in finished else {}
    return Outcome({"type": "RUN_FINISHED", "outcome": outcome, **result}, {"state": _state(ctx)})


def raised(error: BaseException) -> Outcome:
    if isinstance(error, BaseExceptionGroup) and (known := error.subgroup((AgentError, UnknownOutcome))):
        return raised(known.exceptions[0])
    if isinstance(error, UnknownOutcome):
        return failure("unknown_outcome", "The worker was lost during a step, which may or may not have taken effect.")
    if isinstance(error, AgentError):
        return failure(clip(str(error.code), 100), clip(str(error.message), _MESSAGE_BYTES))
    return failure("agent_error", "The agent failed. The details are in the server's log.")


def usage(reports: list[object]) -> list[Json]:
    """One total for each provider and model."""
    totals: dict[bytes, Json] = {}
    for report in (report for report in reports if isinstance(report, dict)):
        source = {key: report[key] for key in ("provider", "model") if isinstance(report.get(key), str)}
        total = totals.setdefault(dumps(source), source)
        for key, count in report.items():
            if type(count) is int and count >= 0 and str(key).endswith("Tokens"):
                total[key] = total.get(key, 0) + count
    return list(totals.values())


def _interrupt(item: object) -> Json:
    given = {key: value for key, value in item.items() if value is not None} if isinstance(item, dict) else {}
    texts = (given.get("id"), given.get("reason"), given.get("toolCallId", ""), given.get("message", ""))
    if not all(isinstance(text, str) for text in texts):
        raise invalid("an interrupt needs an id and a reason, as text")
    return given


def _state(ctx: Context) -> Json:
    try:
        data = dumps({**ctx.state})
    except (TypeError, ValueError, OverflowError) as error:
        raise AgentError("invalid_state", "The agent's state is not a JSON object.") from error
    if len(data) > ctx.settings.state_bytes:
        raise AgentError("state_too_large", f"The agent's state is over the limit of {ctx.settings.state_bytes} bytes.")
    return dict(loads(data))
