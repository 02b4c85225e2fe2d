"""What a finished run leaves in its session: how it ended, its messages, and the agent's state."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import NamedTuple, Self

from runfeed.core import state_changes
from runfeed.core.codec import Json, checked_dumps, dumps, loads
from runfeed.core.log import Carrier, Entry, RunEnded
from runfeed.core.messages import Failure, Message, RunFacts, parts_of
from runfeed.core.records import Run
from runfeed.core.reducer import Reducer
from runfeed.core.replay import notes_of_finished_steps
from runfeed.core.states import State

_STATES: dict[str, State] = {"success": "succeeded", "cancelled": "cancelled", "interrupt": "interrupted"}


class Ending(NamedTuple):
    """All that the terminal event decides."""

    state: State
    error: Failure | None
    usage: dict[str, int] | None
    approvals: list[Json]

    @classmethod
    def of(cls, terminal: Json) -> Self:
        totals: dict[str, int] = {}
        for usage in terminal.get("usage", ()):
            totals |= {key: totals.get(key, 0) + count for key, count in usage.items() if isinstance(count, int)}
        if terminal["type"] == "RUN_ERROR":
            return cls("failed", Failure(code=terminal["code"], message=terminal["message"]), totals or None, [])
        outcome = terminal["outcome"]
        return cls(_STATES[outcome["type"]], None, totals or None, outcome.get("interrupts", []))


def user_message(run: Run, ending: Ending) -> Message:
    prompt, facts = run.prompt, RunFacts(state=ending.state)
    if ending.error:
        facts["error"] = ending.error
    if ending.usage:
        facts["usage"] = ending.usage
    if prompt.replaces:
        facts["replaces"] = prompt.replaces
    if prompt.resume:
        facts["resume"] = prompt.resume
    return {**prompt_message(run), "run": facts}


def prompt_message(run: Run) -> Message:
    message = Message(id=run.id, role="user", parts=parts_of(run.prompt.text))
    if run.prompt.metadata:
        message["metadata"] = run.prompt.metadata
    if run.prompt.blob:
        message["blob"] = run.prompt.blob
    return message


def answer_messages(entries: Iterable[Entry]) -> list[Message]:
    reducer, kept = Reducer(), {}
    for event, record in entries:
        reducer.apply(event)
        if isinstance(record, Carrier):
            kept.update(record.kept)
    messages = reducer.messages()
    for message in messages:
        if message["id"] in kept:
            message["private"] = kept[message["id"]]
    return messages


def state_after(entries: Mapping[int, Entry], before: Json, most_bytes: int) -> Json:
    """The state that the agent returned with, or else the earlier one with what its finished steps did to it."""
    if isinstance(last := entries[max(entries)].record, RunEnded) and last.state is not None:
        return last.state
    changes = [note.state for note in notes_of_finished_steps(entries) if note.state]
    if not changes:
        return before
    state: Json = loads(dumps(before))
    for change in changes:
        state_changes.apply(state, change, deepcopy)
    return dict(loads(encoded)) if len(encoded := checked_dumps(state)) <= most_bytes else before
