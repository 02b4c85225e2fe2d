"""How a run ends. Whatever an agent has produced, its terminal event is small and is JSON."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from runfeed.core.codec import Json, clip, dumps
from runfeed.core.event_checks import checked_interrupt
from runfeed.errors import AgentError, UnknownOutcome

# Approvals are copied, with their answers, into the record of the run that answers them, which holds 400 KB.
_APPROVAL_BYTES = 64 * 1024
_MOST_APPROVALS = 500
_MESSAGE_BYTES = 2000
_MOST_MODELS = 32
_MOST_COUNTS = 16


class Outcome(NamedTuple):
    event: Json  # the terminal event, but for the run's ids and its usage
    state: Json | None = None  # only if the agent returned


CANCELLED = Outcome({"type": "RUN_FINISHED", "outcome": {"type": "cancelled"}})


def failure(code: str, message: str) -> Outcome:
    return Outcome({"type": "RUN_ERROR", "code": code, "message": message})


def returned(interrupts: list[Json], finished: Json, state: Json) -> Outcome:
    """`finished` is the agent's own RUN_FINISHED, if it produced one."""
    own = finished.get("outcome", {})
    if own.get("type") == "cancelled":
        return CANCELLED
    asked = {item["id"]: item for item in (*interrupts, *map(checked_interrupt, own.get("interrupts") or ()))}
    outcome = {"type": "interrupt", "interrupts": list(asked.values())} if asked else {"type": "success"}
    if len(asked) > _MOST_APPROVALS or len(dumps(outcome)) > _APPROVAL_BYTES:
        limit = f"{_MOST_APPROVALS}, or of {_APPROVAL_BYTES} bytes"
        raise AgentError("event_too_large", f"The approvals are over the limit of {limit}.")
    result = {"result": finished["result"]} if "result" in finished else {}
    return Outcome({"type": "RUN_FINISHED", "outcome": outcome, **result}, state)


def raised(error: BaseException) -> Outcome:
    with suppress(Exception):  # an agent's exception may not even have a text
        if isinstance(error, BaseExceptionGroup) and (known := error.subgroup((AgentError, UnknownOutcome))):
            return raised(known.exceptions[0])
        if isinstance(error, AgentError):
            return failure(clip(str(error.code), 100), clip(str(error.message), _MESSAGE_BYTES))
    if isinstance(error, UnknownOutcome):
        return failure("unknown_outcome", "The worker was lost during a step, which may or may not have taken effect.")
    return failure("agent_error", "The agent failed. The details are in the server's log.")


def counts(report: Json) -> Json:
    """The usable part of an AG-UI `TokenUsage`."""
    source = {key: clip(report[key], 200) for key in ("provider", "model") if isinstance(report.get(key), str)}
    named = ((key, count) for key, count in report.items() if type(key) is str and key.endswith("Tokens"))
    usable = ((key, count) for key, count in named if len(key) <= 64 and type(count) is int and 0 <= count < 2**53)
    return source | dict(islice(usable, _MOST_COUNTS))


def total_usage(reports: Iterable[Json]) -> list[Json]:
    """One total for each provider and model."""
    totals: dict[tuple[str | None, str | None], Json] = {}
    for report in map(counts, reports):
        total = totals.setdefault((report.get("provider"), report.get("model")), {})
        total |= {key: total.get(key, 0) + value if isinstance(value, int) else value for key, value in report.items()}
    return [counts(total) for total in islice(totals.values(), _MOST_MODELS)]
