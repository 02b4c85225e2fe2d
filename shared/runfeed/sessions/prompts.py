"""What a user does to a session's prompts: send, stop, and patch the queue."""

from functools import partial

from runfeed.core import lifecycle, queue, views
from runfeed.core.codec import Json
from runfeed.core.draft import Draft
from runfeed.core.lifecycle import ACTIVE
from runfeed.core.messages import opens_turn
from runfeed.core.records import Run, Scope
from runfeed.core.requests import QueuePatch, Send, check_text
from runfeed.core.states import State
from runfeed.errors import Problem
from runfeed.sessions.change import Stale, change, locate
from runfeed.sessions.lookup import existing_run
from runfeed.sessions.recovery import nudge
from runfeed.storage.writing.platform import Platform


def send(platform: Platform, scope: Scope, user: str, request: Send) -> tuple[Run, bool]:
    """The run, and whether this request is the one that claimed it."""
    request.check(platform.settings)
    token = platform.clock.token()

    def apply(draft: Draft) -> Run | None:
        # A plain prompt to an idle session goes straight to its claim. Anything that could be refused, or that
        # writes to the bucket, first looks for a repeat.
        plain = not (request.resume or request.replaces) and len(request.text) * 4 <= draft.settings.inline_bytes
        direct = plain and not (draft.retry or draft.head.active or draft.head.paused)
        if not direct and (known := platform.sessions.run(scope, request.id)):
            return known
        if request.replaces:
            _check_replaceable(platform, scope, draft, request.replaces)
        queue.send(draft, request, user, token)
        return None

    known, draft = change(platform, scope, apply)
    if known is None:
        return draft.claims[request.id], True
    if draft.head.active:
        nudge(
            platform,
            scope,
            known if known.id == draft.head.active else existing_run(platform, scope, draft.head.active),
        )
    if known.digest not in (None, request.digest):
        raise Problem("id_conflict", "This id was already used for another prompt.")
    return known, known.claim == token


def _check_replaceable(platform: Platform, scope: Scope, draft: Draft, run_id: str) -> None:
    if run_id == draft.head.active:
        if not existing_run(platform, scope, run_id).prompt.resume:
            return
    elif (at := locate(platform, scope, draft, run_id)) and opens_turn(at.page.messages[at.position - at.page.start]):
        return
    raise Problem("not_in_history", "replaces must name the prompt of a turn that is in the history.")


def cancel(platform: Platform, scope: Scope, run_id: str) -> Run:
    def apply(draft: Draft) -> None:
        if run_id == draft.head.active:
            lifecycle.request_stop(draft, "stop")
        elif item := queue.find(draft, run_id):
            lifecycle.withdraw(draft, item)
        elif (run := platform.sessions.run(scope, run_id)) is None:
            queue.spend(draft, run_id)
        elif run.state in ("queued", *ACTIVE):
            raise Stale  # its send landed after the head was read

    change(platform, scope, apply)
    return recover(platform, scope, run_id)


def recover(platform: Platform, scope: Scope, run_id: str) -> Run:
    run = existing_run(platform, scope, run_id)
    nudge(platform, scope, run)
    return run


def patch(platform: Platform, scope: Scope, user: str, request: QueuePatch) -> Json:
    for item in request.items:
        check_text(item.text or "", platform.settings)

    def apply(draft: Draft) -> Json:
        waiting = {item.id for item in draft.snapshot.queue}
        others = sorted({item.id for item in request.items} - waiting)
        runs = platform.clock.gather(*(partial(platform.sessions.run, scope, run_id) for run_id in others))
        spent: dict[str, State] = {run.id: run.state for run in runs if run}
        if "queued" in spent.values():
            raise Stale
        results = queue.merge(draft, request, spent, user)
        if draft.head.title is None and not draft.claims:
            raise Problem("not_found", "There is no such session.")
        lifecycle.promote(draft)
        states = dict.fromkeys(waiting, "queued") | spent | draft.states
        answers = zip(request.items, results, strict=True)
        return {
            "queue": views.queue(scope, draft.snapshot),
            "results": [{"id": item.id, "result": result, "state": states.get(item.id)} for item, result in answers],
        }

    answer, draft = change(platform, scope, apply)
    if draft.head.active and not draft.changed:
        recover(platform, scope, draft.head.active)
    return {"version": draft.head.version, **answer}
