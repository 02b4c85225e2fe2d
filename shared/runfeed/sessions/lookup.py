"""A session and its runs, as they stand."""

import re
from typing import NamedTuple

from runfeed.core import views
from runfeed.core.codec import Json
from runfeed.core.messages import text_of
from runfeed.core.records import ID_PATTERN, Head, Prompt, Run, Scope, Snapshot, owner_of
from runfeed.errors import Problem
from runfeed.storage.failures import Contended, Missing
from runfeed.storage.reading.platform import Reader

_LIST_CURSOR = re.compile(rf"([0-9]{{1,15}})\.({ID_PATTERN})")


class Session(NamedTuple):
    head: Head
    snapshot: Snapshot


def refuse_deleted(head: Head) -> Head:
    if head.deleted:
        raise Problem("session_deleted", "This session is deleted.")
    return head


def existing_head(platform: Reader, scope: Scope) -> Head:
    head = refuse_deleted(platform.sessions.head(scope))
    if head.title is None:
        raise Problem("not_found", "There is no such session.")
    return head


def read(platform: Reader, scope: Scope, head: Head | None = None) -> Session:
    """A head and its snapshot. A writer deletes the snapshot that it replaces, so a miss means: read the head again."""
    for _ in platform.clock.tries(5):
        head = head or existing_head(platform, scope)
        try:
            return Session(head, platform.objects.snapshot(scope, head.snapshot))
        except Missing:
            head = None
    raise Contended("the session's snapshot is missing")


def status(platform: Reader, scope: Scope, session: Session) -> Json:
    head = session.head
    return views.status(
        scope, head, session.snapshot, existing_run(platform, scope, head.active) if head.active else None
    )


def existing_run(platform: Reader, scope: Scope, run_id: str) -> Run:
    run = platform.sessions.run(scope, run_id)
    if run is None:
        refuse_deleted(platform.sessions.head(scope))
        raise Problem("not_found", "There is no such run.")
    return run


def whole_text(platform: Reader, scope: Scope, prompt: Prompt) -> str:
    return text_of(platform.objects.blob(scope, prompt.blob)) if prompt.blob else prompt.text


def run_view(platform: Reader, scope: Scope, run: Run) -> Json:
    return views.run(scope, run, whole_text(platform, scope, run.prompt))


def listing(platform: Reader, user: str, limit: int, cursor: str | None) -> Json:
    place = _LIST_CURSOR.fullmatch(cursor) if cursor else None
    if cursor and not place:
        raise Problem("bad_cursor", "That is not a cursor from this list.")
    found = platform.sessions.newest(owner_of(user), limit + 1, (int(place[1]), place[2]) if place else None)
    more = f"{found[limit - 1]['updatedAt']}.{found[limit - 1]['id']}" if len(found) > limit else None
    return {"sessions": found[:limit], "nextCursor": more}
