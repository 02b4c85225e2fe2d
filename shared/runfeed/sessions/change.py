"""The one function that changes a session."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from runfeed.core import lifecycle, pages
from runfeed.core.codec import dumps
from runfeed.core.draft import Draft
from runfeed.core.records import FORMAT, Head, Job, Page, SavedState, Scope
from runfeed.errors import Problem
from runfeed.logs import logger
from runfeed.sessions.history import Walk
from runfeed.sessions.lookup import refuse_deleted
from runfeed.storage.failures import UNAVAILABLE, Contended, Missing
from runfeed.storage.writing.platform import Platform

_SECONDS = 20
_LONGEST_PAUSE = 1.5

T = TypeVar("T")


class Stale(Exception):
    """Raised by a change that finds a record newer than the head it was given."""


class Changed(NamedTuple, Generic[T]):
    result: T
    draft: Draft


def change(platform: Platform, scope: Scope, apply: Callable[[Draft], T], invoke_worker: bool = True) -> Changed[T]:
    """Applies a change to the current head and snapshot, and commits it on condition that the head has not moved.

    The loser of a race applies its change again, to the winner's session. So may a change that did commit, if its reply
    was lost, and `apply` has to recognise its own work. A run that becomes active is handed to a worker.
    """
    attempt: _Attempts[T] = _Attempts(platform, scope)
    try:
        for count in platform.clock.tries(_SECONDS):
            head = platform.sessions.head(scope)
            if won := attempt.doubtful.get(head.token):
                return attempt.conclude(won, invoke_worker)
            attempt.discard(head)
            refuse_deleted(head)
            load = partial(platform.objects.snapshot, scope, head.snapshot)
            draft = Draft(head, load, platform.settings, platform.clock.now(), retry=count > 0)
            try:
                changed = Changed(apply(draft), draft)
                _settle(platform, scope, draft)
            except (Missing, Stale):
                continue
            if head.version == 0 and (draft.objects or draft.snapshot_changed):
                change(platform, scope, _touch)  # delete and retention find a session's objects only through its head
                continue
            if not draft.changed or attempt.commit(changed):
                return attempt.conclude(changed, invoke_worker)
            if count:
                # Losing twice means that many changes are racing. They spread out only if each waits for a time that
                # is in proportion to how long a try takes.
                took = (platform.clock.now() - draft.now) / 1000
                platform.clock.sleep(platform.clock.jitter() * min(took * 2 ** (count + 1), _LONGEST_PAUSE))
    finally:
        platform.clock.aside(attempt.tidy)  # not between tries, where it would widen the next race
    raise Contended("other changes to the session kept winning")


def invoke(platform: Platform, job: Job) -> None:
    """The run is stored and has a due time, so an invoke that fails is only a delay."""
    try:
        platform.invoke(job._asdict())
    except UNAVAILABLE:
        logger.exception("The worker could not be invoked", session=job.session, run=job.run)


class Place(NamedTuple):
    """Where a run's user message is in the history, and the agent's state before it, which format 1 did not keep."""

    page: Page
    position: int
    state_before: SavedState | None


def locate(platform: Platform, scope: Scope, draft: Draft, run_id: str) -> Place | None:
    if run_id in draft.updates:
        fields = draft.updates[run_id].fields
    else:
        fields = dict(platform.sessions.run(scope, run_id) or {})
    position = fields.get("position")
    if position is None or position >= draft.snapshot.end:
        return None
    page = Walk(platform, scope, draft.snapshot, position).reach(position)
    is_there = page.messages[position - page.start]["id"] == run_id
    return Place(page, position, fields.get("state_before")) if is_there else None


def _touch(draft: Draft) -> None:
    draft.head.updated = draft.head.updated or draft.now


def _settle(platform: Platform, scope: Scope, draft: Draft) -> None:
    lifecycle.go_on(draft)
    replaces = draft.started.prompt.replaces if draft.started else None
    if replaces and (place := locate(platform, scope, draft, replaces)):
        pages.cut(draft, place.page, place.position)
        if saved := place.state_before:
            draft.snapshot.state = platform.objects.state(scope, saved.blob) if saved.blob else saved.value or {}
    if draft.snapshot_changed:
        pages.seal(draft)


class _Attempts(Generic[T]):
    """What the tries at one change have written."""

    def __init__(self, platform: Platform, scope: Scope) -> None:
        self._platform, self._scope = platform, scope
        self.doubtful: dict[str | None, Changed[T]] = {}  # by token, the tries whose transactions seemed to fail
        self._stored: set[str] = set()
        self._unused: set[str] = set()
        self._started: set[str | None] = set()

    def commit(self, changed: Changed[T]) -> bool:
        platform, draft = self._platform, changed.draft
        draft.head.format, draft.head.version, draft.head.token = FORMAT, draft.version, platform.clock.token()
        put = partial(platform.objects.put, self._scope)
        puts = [partial(put, path, data) for path, data in draft.objects.items() if path not in self._stored]
        if draft.snapshot_changed:
            draft.head.snapshot = f"{draft.version}-{draft.head.token}"
            puts.append(partial(put, f"snapshots/{draft.head.snapshot}", dumps(draft.snapshot.plain()), draft.snapshot))
        platform.clock.gather(*puts)
        self._stored.update(draft.objects)
        if draft.started:
            self._started.add(draft.started.id)

        outcome = platform.sessions.commit(self._scope, draft)
        if outcome == "too_many_runs":
            raise Problem("too_many_runs", f"You already have {platform.settings.user_runs} runs active.")
        if outcome == "raced":
            self.doubtful[draft.head.token] = changed
        return outcome == "committed"

    def discard(self, head: Head, *replaced: str | None) -> None:
        """A failed transaction proves nothing. A head at or past its version that points elsewhere does."""
        unused = set(replaced)
        for token, (_, draft) in list(self.doubtful.items()):
            if head.version >= draft.version:
                del self.doubtful[token]
                if draft.snapshot_changed:
                    unused |= {draft.before.snapshot, draft.head.snapshot}
        self._unused |= {f"snapshots/{name}" for name in unused if name and name != head.snapshot}
        if head.deleted:
            self._unused |= self._stored

    def conclude(self, changed: Changed[T], invoke_worker: bool) -> Changed[T]:
        head = changed.draft.head
        if invoke_worker and head.active and head.active in self._started:
            invoke(self._platform, Job(self._scope.key, head.active, head.snapshot or ""))
        self.discard(head, changed.draft.before.snapshot)
        return changed

    def tidy(self) -> None:
        with suppress(*UNAVAILABLE):  # what stays behind is only waste, and goes with its session
            self._platform.objects.delete(self._scope, sorted(self._unused))
