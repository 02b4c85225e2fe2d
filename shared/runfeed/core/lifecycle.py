"""The state machine of runs and sessions. Nothing else sets `state`, `active`, `paused`, `stop`, `holder` or `due`.

Theory of operation
-------------------

A **run** moves through TRANSITIONS. No state leads back, and a run's record lives as long as its session, so an id
is spent once. Each write of a state is conditional on the states that may come before it.

A **session** is in one of four phases, which its head records:

    idle      `active` and `paused` are unset. Any prompt in its queue is held.
    busy      `active` names the one run that is pending or running. `stop` says if it was asked to end.
    paused    its last run asked for approvals. The queue waits until they are answered or denied.
    deleted   only a tombstone is left, and `due` is the time of its next purge.

These moves are made on a `Draft`, and commit in one transaction, on condition that the head has not changed. One
transaction can make several, as when one run finishes and the next starts. Every change ends with `go_on`, so an idle
session never has a prompt that could run.

An active run is also **leased**, which only its own record shows. It stays `running` when it changes workers.

    waiting   no `holder`. A worker has been invoked, and has until `due` to take the run.
    leased    `holder` is that worker's token, and `due` is the end of its lease.
    overdue   `due` has passed. Anyone may hand the run over, which makes it waiting again.

These moves are each a `LeaseMove`: one conditional update. Only a hand-over frees a lease, so hand-overs are counted
even if no worker ever boots, and a run that is hopeless is ended by the sweeper.
"""

from typing import NamedTuple

from runfeed.core import approvals
from runfeed.core.codec import Json
from runfeed.core.draft import Draft
from runfeed.core.records import AtMost, Head, QueueItem, Run
from runfeed.core.states import State, Stop

TRANSITIONS: dict[State, tuple[State, ...]] = {
    "queued": ("pending", "withdrawn"),
    "pending": ("running",),
    "running": ("succeeded", "failed", "cancelled", "interrupted"),
}
ACTIVE: tuple[State, ...] = ("pending", "running")
ENDED = TRANSITIONS["running"]

MOST_TRIES = 5
OLDEST_MS = 24 * 3600 * 1000

_URGENCY: list[Stop | None] = [None, "steer", "preempt", "stop"]


def start(draft: Draft, item: QueueItem) -> None:
    """From idle to busy."""
    _move(draft, item.id, "pending", due=draft.lease_end, started=draft.now, previous=draft.head.latest)
    draft.head.active = draft.head.latest = item.id
    draft.head.updated = draft.now
    draft.started = item


def promote(draft: Draft) -> None:
    """An idle session takes the first prompt that is not held. If the change has not read the queue, there is none."""
    if draft.head.active or draft.head.paused or draft.head.deleted or not draft.has_snapshot:
        return
    if item := next((item for item in draft.snapshot.queue if not item.held), None):
        draft.snapshot.queue.remove(item)
        start(draft, item)


def go_on(draft: Draft) -> None:
    """Starts what is next. A prompt that asked to go first does not wait for the approvals of the turn it ended."""
    overruled = draft.head.paused and draft.before.stop in ("preempt", "steer")
    if overruled and not all(item.held for item in draft.snapshot.queue):
        deny_approvals(draft)
    promote(draft)


def go_on_leased(draft: Draft, user: str | None, token: str) -> Run | None:
    """As `go_on`, for a worker that will run the next turn itself. Gives that run, with its lease already taken."""
    go_on(draft)
    if (item := draft.started) is None:
        return None
    _move(draft, item.id, "running", holder=token, attempt=1)
    return Run(id=item.id, prompt=item.prompt, user=user, **draft.updates[item.id].fields)


def withdraw(draft: Draft, item: QueueItem) -> None:
    draft.snapshot.queue.remove(item)
    _move(draft, item.id, "withdrawn")


def request_stop(draft: Draft, stop: Stop) -> None:
    """A repeat changes nothing, so it cannot hold a prompt that was sent after the first Stop."""
    if draft.head.active and _URGENCY.index(stop) > _URGENCY.index(draft.head.stop):
        draft.head.stop = stop
        draft.update(draft.head.active, ACTIVE, stop=stop)
        if stop == "stop":
            _hold_queue(draft)


def finish(draft: Draft, run_id: str, state: State, asked: list[Json], **facts: object) -> None:
    """From busy to idle, or to paused if the run has `asked` for approvals."""
    _move(draft, run_id, state, holder=None, due=None, **facts)
    if state == "failed" and draft.head.stop is None:
        _hold_queue(draft)
    draft.snapshot.approvals = asked
    draft.head.active, draft.head.stop, draft.head.paused = None, None, bool(asked)


def answer_approvals(draft: Draft, answers: list[Json]) -> list[Json]:
    """From paused to idle. This commits with the claim of the run that answers, so only one request can succeed."""
    paired = approvals.paired(draft.snapshot.approvals if draft.head.paused else [], answers)
    draft.snapshot.approvals, draft.head.paused = [], False
    return paired


def deny_approvals(draft: Draft) -> None:
    """From paused to idle."""
    approvals.record_denials(draft)
    draft.snapshot.approvals, draft.head.paused = [], False


def delete(draft: Draft) -> None:
    request_stop(draft, "preempt")
    draft.head = Head(deleted=draft.now, due=draft.lease_end)


def _move(draft: Draft, run_id: str, state: State, **fields: object) -> None:
    sources = tuple(source for source, targets in TRANSITIONS.items() if state in targets)
    draft.update(run_id, sources, state=state, **fields)


def _hold_queue(draft: Draft) -> None:
    for item in draft.snapshot.queue:
        if not item.held:
            item.held = True
            item.changed["held"] = draft.version


class LeaseMove(NamedTuple):
    """Sets `fields` on a run whose record is as expected. None stands for an absent field, and a tuple for a choice."""

    expect: Json
    fields: Json


def take(token: str, until: int) -> LeaseMove:
    """From waiting to leased. A second delivery of the same invoke finds a holder, and does nothing."""
    return LeaseMove({"state": ACTIVE, "holder": None}, {"state": "running", "holder": token, "due": until})


def seize(run: Run, token: str, until: int) -> LeaseMove:
    """To leased, by whoever has to end a run that its worker will not, if nothing has moved since it was read."""
    return LeaseMove({"state": ACTIVE, "due": run.due}, take(token, until).fields)


def renew(token: str, until: int, tries: int) -> LeaseMove:
    """A renewal that was delayed on its way must not shorten a lease that a later one has extended."""
    return LeaseMove({"holder": token, "due": AtMost(until)}, {"due": until, "tries": tries})


def release(token: str, until: int, tries: int) -> LeaseMove:
    """From leased to waiting, by the worker itself."""
    return LeaseMove({"holder": token}, {"holder": None, "due": until, "tries": tries + 1})


def hand_over(run: Run, until: int) -> LeaseMove:
    """From overdue to waiting."""
    return LeaseMove({"due": run.due}, {"holder": None, "due": until, "tries": run.tries + 1})


def is_waiting(run: Run) -> bool:
    return run.state in ACTIVE and run.holder is None


def is_hopeless(run: Run, now: int) -> bool:
    return run.tries >= MOST_TRIES or now - (run.started or now) >= OLDEST_MS


def must_stop_now(stop: Stop | None) -> bool:
    return stop in ("stop", "preempt")
