"""The follow-up queue: sending, and the field merge. Items are known by id, never by text."""

from collections.abc import Mapping
from typing import Literal

from runfeed.core import lifecycle
from runfeed.core.draft import Draft
from runfeed.core.records import Prompt, QueueItem, Run
from runfeed.core.requests import ItemPatch, QueuePatch, Send, request_digest
from runfeed.core.states import State
from runfeed.errors import Problem

Result = Literal["applied", "conflict", "gone", "full"]


def send(draft: Draft, request: Send, user: str, token: str) -> None:
    busy = draft.head.active is not None
    answers = lifecycle.answer_approvals(draft, request.answers) if request.resume else None
    if busy and request.if_busy == "reject":
        raise Problem("busy", "A run is active in this session.")
    if busy and len(draft.snapshot.queue) >= draft.settings.queue_items:
        raise Problem("queue_full", f"{draft.settings.queue_items} prompts are already waiting.")

    prompt = draft.prompt(request.text, metadata=request.metadata, replaces=request.replaces, resume=answers)
    item = QueueItem(id=request.id, prompt=prompt)
    draft.claim(Run(id=request.id, state="queued", prompt=prompt, user=user, digest=request.digest, claim=token))
    if draft.head.paused:
        lifecycle.deny_approvals(draft)
    elif not busy:
        lifecycle.start(draft, item)  # whatever waits in an idle session is held, so the snapshot is not needed
        return
    if request.if_busy == "preempt" or request.if_busy == "steer":
        draft.snapshot.queue.insert(0, item)
        lifecycle.request_stop(draft, request.if_busy)
    else:
        draft.snapshot.queue.append(item)


def find(draft: Draft, run_id: str | None) -> QueueItem | None:
    return next((item for item in draft.snapshot.queue if item.id == run_id), None)


def spend(draft: Draft, run_id: str) -> None:
    """Withdraws an id that has not arrived yet, since a Stop or a removal can overtake its send."""
    draft.claim(Run(id=run_id, state="withdrawn", prompt=Prompt(text="")))


def merge(draft: Draft, patch: QueuePatch, spent: Mapping[str, State], user: str) -> list[Result]:
    """`spent` has the state of each patched id that has a run and is not in the queue."""
    results: list[Result] = []
    for index, change in enumerate(patch.items):
        item = find(draft, change.id)
        if item and change.removed:
            lifecycle.withdraw(draft, item)
            results.append("applied")
        elif item:
            results.append(_edit(draft, item, change, patch.base_version))
        elif state := draft.states.get(change.id) or spent.get(change.id):
            results.append("applied" if change.removed and state == "withdrawn" else "gone")
        elif change.removed:
            spend(draft, change.id)
            results.append("applied")
        else:
            results.append(_add(draft, change, user, {entry.id for entry in patch.items[index:] if entry.held}))
    return results


def _add(draft: Draft, change: ItemPatch, user: str, holds: set[str]) -> Result:
    """`holds` are the ids that this entry and those after it hold."""
    if change.text is None or change.truncated:
        return "gone"
    queue = draft.snapshot.queue
    ready = {change.id, *(item.id for item in queue if not item.held)} - holds
    one_will_start = bool(ready) and not (draft.head.active or draft.head.paused)
    if len(queue) - one_will_start >= draft.settings.queue_items:
        return "full"
    item = QueueItem(id=change.id, prompt=draft.prompt(change.text), held=bool(change.held))
    draft.claim(Run(id=item.id, state="queued", prompt=item.prompt, user=user, digest=request_digest(change.text)))
    queue.append(item)
    if change.moves:
        _move(draft, item, change.before)
    return "applied"


def _edit(draft: Draft, item: QueueItem, change: ItemPatch, base: int) -> Result:
    """Applies each field that nobody else has changed since `base`."""
    result: Result = "applied"

    def may_change(field: str) -> bool:
        nonlocal result
        if base < item.changed.get(field, 0) < draft.version:
            result = "conflict"
            return False
        item.changed[field] = draft.version
        return True

    # A long prompt is shown cut short. Its start, sent back as it was or altered, must never replace the whole.
    if change.text is not None and change.text != item.prompt.text:
        edited = draft.prompt(change.text)
        if change.truncated:
            result = "conflict"
        elif (edited.text, edited.blob) != (item.prompt.text, item.prompt.blob) and may_change("text"):
            item.prompt = item.prompt.model_copy(update={"text": edited.text, "blob": edited.blob})
            draft.update(item.id, ("queued",), prompt=item.prompt)
    if change.held is not None and change.held != item.held and may_change("held"):
        item.held = change.held
    if change.moves:
        moved_since = base < item.changed.get("before", 0) < draft.version
        settled = moved_since and (item.before == change.before or _moved(draft, item, change.before) is None)
        if not settled and may_change("before"):
            _move(draft, item, change.before)
    return result


def _move(draft: Draft, item: QueueItem, before: str | None) -> None:
    # The request is remembered even when nothing moves, so that a repeat of it stays harmless after later moves.
    item.before = before
    item.changed["before"] = draft.version
    draft.snapshot.queue = _moved(draft, item, before) or draft.snapshot.queue


def _moved(draft: Draft, item: QueueItem, before: str | None) -> list[QueueItem] | None:
    """The queue with the item moved, or None if it is there already."""
    queue = [other for other in draft.snapshot.queue if other is not item]
    queue.insert(next((index for index, other in enumerate(queue) if other.id == before), len(queue)), item)
    return None if before == item.id or queue == draft.snapshot.queue else queue
