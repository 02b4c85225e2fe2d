"""How messages are kept: the newest in the snapshot, older ones in sealed pages, large ones in blobs."""

from collections.abc import Iterable
from typing import Literal, cast

from runfeed.core.codec import clip, dumps
from runfeed.core.draft import Draft
from runfeed.core.messages import Details, Message, parts_of, text_of
from runfeed.core.records import Page, PageRef

EndedBy = Literal["rows", "bytes", "start"]

_BULKY = ("parts", "toolCalls", "private", "encryptedValue", "error")
_URL_BYTES = 256  # room for `truncated` and `url` in a page
_SHOWN_CALLS = 64


def append(draft: Draft, messages: Iterable[Message]) -> None:
    for message in messages:
        stored = message.copy() if "blob" in message else _shortened(draft, message)
        shown_twice = len(dumps(stored["run"])) if "run" in stored else 0
        stored["size"] = len(dumps(stored)) + 1 + shown_twice + _URL_BYTES * ("blob" in stored)
        draft.snapshot.messages.append(stored)


def _shortened(draft: Draft, message: Message) -> Message:
    """A copy. If the message is large, the copy has only its start, and names the blob that has the whole."""
    limit = draft.settings.inline_bytes
    bulky = _BULKY if "run" in message else (*_BULKY, "metadata", "name")  # a prompt's metadata has its own limit
    bulk = cast(Details, {key: value for key, value in message.items() if key in bulky})
    text = text_of(message)
    start = clip(text, limit)
    if start == text and len(dumps({**bulk, "parts": ""})) <= 2 * limit:
        return message.copy()
    short = cast(Message, {key: value for key, value in message.items() if key not in bulk})
    short["parts"], short["blob"] = parts_of(start), draft.add_object("blobs", bulk)
    short["blobSize"] = len(draft.objects[f"blobs/{short['blob']}"])
    if "error" in bulk:
        short["error"] = clip(bulk["error"], limit // 16)
    if calls := bulk.get("toolCalls", [])[:_SHOWN_CALLS]:
        share = limit // len(calls)
        short["toolCalls"] = [
            {**call, "function": {**call["function"], "arguments": clip(call["function"]["arguments"], share)}}
            for call in calls
        ]
    return short


def take(messages: Iterable[Message], rows: int, size: int) -> tuple[list[Message], EndedBy]:
    """As many messages as fit in a page, and at least one."""
    taken: list[Message] = []
    for message in messages:
        size -= message["size"]
        if size < 0 and taken:
            return taken, "bytes"
        taken.append(message)
        if len(taken) == rows:
            return taken, "rows"
    return taken, "start"


def seal(draft: Draft) -> None:
    """Moves the oldest messages out of the snapshot, a full page at a time, until the rest fit in one."""
    snapshot, settings = draft.snapshot, draft.settings
    while True:
        full, _ = take(snapshot.messages, settings.page_messages, settings.page_bytes)
        if len(full) == len(snapshot.messages):
            break
        page = Page(start=snapshot.start, messages=full, earlier=snapshot.earlier)
        number = snapshot.earlier[-1].number + 1 if snapshot.earlier else 1
        newest = PageRef(number, page.end, draft.add_object("pages", page.plain()))
        snapshot.earlier = _thinned([*snapshot.earlier, newest])
        snapshot.start, snapshot.messages = page.end, snapshot.messages[len(full) :]
    draft.head.count = snapshot.end


def _thinned(refs: list[PageRef]) -> list[PageRef]:
    """Keeps references ever sparser with age, as in a skip list: any page is a logarithmic number of reads away."""
    newest = refs[-1].number
    return [ref for ref in refs if newest - ref.number < 4 * (ref.number & -ref.number)]


def toward(page: Page, index: int) -> PageRef:
    """The next page to read on the way to a message before this page."""
    return next(ref for ref in page.earlier if ref.end > index)


def cut(draft: Draft, page: Page, index: int) -> None:
    """Drops the message at `index`, which is in `page`, and all after it."""
    snapshot = draft.snapshot
    snapshot.start, snapshot.earlier, snapshot.messages = page.start, page.earlier, page.messages[: index - page.start]
    draft.head.epoch += 1
