"""A session's messages, a page at a time.

A cursor is `INDEX.EPOCH`, or `INDEX.EPOCH.PAGE` when the message before INDEX is known to be in that sealed page.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from runfeed.core import pages, views
from runfeed.core.codec import Json
from runfeed.core.messages import Message, for_client, is_answer, opens_turn, text_of
from runfeed.core.records import Head, Page, Scope, Snapshot
from runfeed.errors import Problem
from runfeed.sessions import lookup
from runfeed.storage.failures import Missing
from runfeed.storage.reading.platform import Reader

_WINDOW_BLOB_BYTES = 4 * 1024 * 1024  # of large answers and tool results, which an agent is given whole
_NAME = "[0-9a-f]{32}"
_CURSOR = re.compile(rf"([0-9]{{1,12}})\.([0-9]{{1,12}})(?:\.({_NAME}))?")


class Walk:
    """Iterates over the stored messages before an index, newest first, and reads a page only when it gets there."""

    def __init__(self, platform: Reader, scope: Scope, page: Page, before: int, name: str | None = None) -> None:
        self._objects, self._scope = platform.objects, scope
        self.page, self.before = page, before
        self._visited = [(name, page)]

    def __iter__(self) -> Iterator[Message]:
        while self.before > 0:
            self.reach(self.before - 1)
            self.before -= 1
            yield self.page.messages[self.before - self.page.start]

    def reach(self, index: int) -> Page:
        while index < self.page.start:
            name = pages.toward(self.page, index).name
            self.page = self._objects.page(self._scope, name)
            self._visited.append((name, self.page))
        return self.page

    def name_of(self, index: int) -> str | None:
        """A sealed page that holds this message or leads to it, or None if it is in the snapshot."""
        holders = [name for name, page in self._visited if page.start <= index < page.end]
        return holders[0] if holders else pages.toward(self.page, index).name


def newest(platform: Reader, scope: Scope, head: Head, snapshot: Snapshot, limit: int | None = None) -> Json:
    return _page(platform, scope, head, Walk(platform, scope, snapshot, snapshot.end), limit)


def older(platform: Reader, scope: Scope, cursor: str | None, limit: int | None) -> Json:
    parts = _CURSOR.fullmatch(cursor) if cursor else None
    if cursor and not parts:
        raise _bad_cursor()
    head = lookup.existing_head(platform, scope)
    if not parts:
        return newest(platform, scope, *lookup.read(platform, scope, head), limit)
    before, epoch, name = int(parts[1]), int(parts[2]), parts[3]
    page: Page
    if name and epoch == head.epoch:
        try:
            page = platform.objects.page(scope, name)
        except Missing:
            raise _bad_cursor() from None
    else:
        (head, page), name = lookup.read(platform, scope, head), None
    if epoch > head.epoch or (epoch == head.epoch and before > page.end):
        raise _bad_cursor()
    return _page(platform, scope, head, Walk(platform, scope, page, min(before, page.end), name), limit)


def _bad_cursor() -> Problem:
    return Problem("bad_cursor", "That is not a cursor from this session's pages.")


def _page(platform: Reader, scope: Scope, head: Head, walk: Walk, limit: int | None) -> Json:
    settings, before = platform.settings, walk.before
    taken, ended_by = pages.take(
        walk, min(limit or settings.page_messages, settings.page_messages), settings.page_bytes
    )
    first = before - len(taken)
    cursor = ".".join(filter(None, (str(first), str(head.epoch), walk.name_of(first - 1)))) if first else None
    return {
        "messages": [views.message(scope, message) for message in reversed(taken)],
        "page": {
            "messageCount": head.count,
            "hasOlder": first > 0,
            "olderCursor": cursor,
            "endedBy": ended_by if first else "start",
        },
    }


def whole(platform: Reader, scope: Scope, stored: Message) -> Message:
    """The message with nothing cut short, private data included."""
    if "blob" not in stored:
        return stored
    message, rest = stored.copy(), platform.objects.blob(scope, stored["blob"])
    message.update(rest)  # type: ignore[typeddict-item]
    return message


def blob(platform: Reader, scope: Scope, name: str) -> Json:
    lookup.existing_head(platform, scope)
    try:
        if re.fullmatch(_NAME, name):
            return for_client(platform.objects.blob(scope, name))
    except Missing:
        pass
    raise Problem("not_found", "There is no such value.")


class Window(NamedTuple):
    messages: list[Message]  # shared with the cache
    first: int


def window(platform: Reader, scope: Scope, snapshot: Snapshot, before: int) -> Window:
    """About a page of whole turns for an agent, and always at least one."""
    rows, size = platform.settings.page_messages, platform.settings.page_bytes
    taken: list[Message] = []
    turns_end, blobs = 0, 0
    for message in Walk(platform, scope, snapshot, before):
        size -= message["size"]
        blobs += message.get("blobSize", 0)
        if turns_end and (size < 0 or blobs > _WINDOW_BLOB_BYTES):
            break
        taken.append(message)
        if opens_turn(message):
            turns_end = len(taken)
        if turns_end and len(taken) >= rows:
            break
    taken = taken[:turns_end][::-1]
    large = [index for index, message in enumerate(taken) if "blob" in message]
    resolved = platform.clock.gather(*(partial(whole, platform, scope, taken[index]) for index in large))
    for index, message in zip(large, resolved, strict=True):
        taken[index] = message
    return Window([m for m in taken if not is_answer(m) or text_of(m)], before - turns_end)


def export(platform: Reader, scope: Scope, page: Page, start: int = 0) -> Iterator[list[Json]]:
    """Every message from `start` to the end of this page, whole and oldest first, in small groups."""
    for ref in page.earlier:
        if ref.end > start:
            yield from export(platform, scope, platform.objects.page(scope, ref.name), start)
            start = ref.end
    group: list[Json] = []
    for message in page.messages:
        group.append(for_client(whole(platform, scope, message)))
        if "blob" in message:
            yield group
            group = []
    yield group
