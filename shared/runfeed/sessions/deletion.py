"""Removing all that a session stored."""

from itertools import chain

from runfeed.core import lifecycle
from runfeed.core.draft import Draft
from runfeed.core.records import Scope
from runfeed.errors import Problem
from runfeed.sessions.change import change
from runfeed.storage.reading.sessions import HEAD
from runfeed.storage.writing.platform import Platform

# A worker that was live at the deletion can write until Lambda ends it, at most 900 s later.
_LAST_WRITE_MS = 960_000
_PURGE_MS = 15_000


def delete(platform: Platform, scope: Scope, unused_since: int | None = None) -> None:
    """Leaves a tombstone and purges. Given `unused_since`, spares a session that is active or was used after then."""

    def apply(draft: Draft) -> None:
        head = draft.head
        if head.version == 0:
            raise Problem("not_found", "There is no such session.")
        if unused_since is None or (head.updated <= unused_since and not head.active):
            lifecycle.delete(draft)

    try:
        change(platform, scope, apply)
    except Problem as problem:
        if problem.code != "session_deleted":
            raise
    purge_if_deleted(platform, scope)


def purge_if_deleted(platform: Platform, scope: Scope) -> None:
    """Purges for a while. The tombstone stays due until a whole purge has begun after the last possible write."""
    head, began = platform.sessions.head(scope), platform.clock.now()
    if head.deleted is None:
        return
    steps = chain(
        platform.sessions.purge(scope.key, HEAD), platform.objects.purge(scope), platform.tail.purge(scope.key)
    )
    for _ in steps:
        if platform.clock.now() - began > _PURGE_MS:
            platform.sessions.schedule_purge(scope, head, platform.clock.now())
            return
    last_write = head.deleted + _LAST_WRITE_MS
    platform.sessions.schedule_purge(scope, head, last_write if began < last_write else None)
