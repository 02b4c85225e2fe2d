"""What a run's log holds. `replay` explains how a worker uses it.

A line is a public AG-UI event, or the pair `[event, record]`, whose record clients never see. An agent's events are
objects, so it cannot forge a pair. A tab, which JSON takes for a space and never writes itself, marks where the record
begins, so that a reader can cut it off without parsing the line.
"""

from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from runfeed.core.codec import Json, checked_dumps, dumps, loads
from runfeed.core.state_changes import StateChange

OUTSIDE = 0  # in place of a step's or an execution's number: the agent, outside any step


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Note(_Stored):
    """Something done through the context, other than to emit: one of `state`, `usage`, `interrupt` and `finished`."""

    execution: int
    before: int | None = None  # as in `Origin`
    state: StateChange | None = None
    usage: Json | None = None
    interrupt: Json | None = None
    finished: Json | None = None  # a RUN_FINISHED of the agent's own


class AttemptBegan(_Stored):
    """On RUN_STARTED, and on the event with which a later worker takes over."""

    kind: Literal["attempt"] = "attempt"
    resumable: bool
    agent: str


class Timer(NamedTuple):
    """A sleep or timeout that ran out. Those of one step, or outside steps, are numbered in the order of setting."""

    step: int
    number: int
    ms: int
    times: int = 1  # so many alike, with the numbers that follow


class Carrier(_Stored):
    """A record that also brings into the log whatever has been noted or kept since the last one."""

    notes: list[Note] = []
    kept: Json = {}  # from `ctx.keep`, by message id
    expired: list[Timer] = []


class StepBegan(Carrier):
    """On STEP_STARTED. A step that is run again has several executions, and the number of its first."""

    kind: Literal["began"] = "began"
    step: int
    execution: int
    parent: int = OUTSIDE
    name: str
    arguments: str = ""  # the digest and the hints of `runtime.fingerprint`
    hints: list[int] = []
    task: int = 0  # the asyncio task that called it, numbered in order of first use
    mode: Literal["once", "idempotent", "held"]  # a held step was called at a hand-off, and not run
    at: int


class Raised(_Stored):
    classes: list[str]  # MODULE:NAME, from its own class up to Exception
    text: str
    arguments: list[Any] = []
    attributes: Json = {}
    members: list["Raised"] = []  # of an exception group


class StepEnded(Carrier):
    """On STEP_FINISHED. It is written as the outcome is handed to the caller, so the log has the order of that."""

    kind: Literal["ended"] = "ended"
    execution: int
    outcome: Literal["returned", "raised", "cancelled", "unknown"]
    awaited: bool = True  # false if its caller had given up, as after a timeout
    result: Any = None
    error: Raised | None = None
    grown: list[tuple[int, int]] = []  # which of the containers that it was given had grown, and to what length
    at: int


class Origin(_Stored):
    """On an event from within a step. One with no record came from the agent outside steps."""

    kind: Literal["origin"] = "origin"
    execution: int
    before: int | None = None  # if it was made during a replay: the number of the event that it belongs in front of


class Repair(_Stored):
    """On an event that the runtime added, or wrote again, to keep the stream whole. A replay ignores it."""

    kind: Literal["repair"] = "repair"


class RunEnded(Carrier):
    """On the terminal event. It has the agent's state only if the agent returned."""

    kind: Literal["run"] = "run"
    state: Json | None = None


Record = AttemptBegan | StepBegan | StepEnded | Origin | Repair | RunEnded
REPAIR = Repair()


class Entry(NamedTuple):
    event: Json
    record: Record | None = None


def to_line(event: Json, record: Record | None = None) -> bytes:
    """Raises ValueError for what JSON cannot hold."""
    if record is None:
        return checked_dumps(event)
    return b"[%s,\t%s]" % (
        checked_dumps(event),
        dumps({"kind": record.kind, **record.model_dump(exclude_defaults=True)}),
    )


def from_line(line: bytes) -> Entry:
    value = loads(line)
    if isinstance(value, dict):
        return Entry(value)
    event, record = value
    if "kind" not in record:
        # Format 1. Its steps cannot be replayed, but its turn can be committed with what was kept.
        return Entry(event, RunEnded(kept=record.get("keep", {}), state=record.get("state")))
    return Entry(event, _records().validate_python(record))


def is_repair(line: bytes) -> bool:
    return line.endswith(b'\t{"kind":"repair"}]')


def public(lines: list[bytes]) -> list[bytes]:
    return [_event_of(line) if line.startswith(b"[") else line for line in lines]


def for_history(lines: list[bytes], first: int) -> dict[int, bytes]:
    """By their numbers. It leaves out, without parsing them, lines that cannot change the turn's messages or state."""
    passing = (b'{"type":"CUSTOM"', b'{"type":"STATE_', b'{"type":"RAW"')
    return {number: line for number, line in enumerate(lines, first) if not line.startswith(passing)}


def _event_of(pair: bytes) -> bytes:
    event, tab, _ = pair.partition(b",\t")
    return event[1:] if tab else dumps(loads(pair)[0])  # format 1 has no tab


@cache
def _records() -> TypeAdapter[Record]:
    return TypeAdapter(Annotated[Record, Field(discriminator="kind")])
