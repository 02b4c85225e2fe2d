"""Sending a feed as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from runfeed.core.codec import dumps
from runfeed.http import problems, seats
from runfeed.sessions.run_feed import Events, Overdue, Pause
from runfeed.sessions.session_feed import Status

_KEEP_ALIVE_SECONDS = 10
_NUDGE_SECONDS = 0.1  # a front door may hold a small write until the next, so a comment follows each burst
_BUFFERED_BYTES = 2 * 1024 * 1024
_OUSTED = b": too_many_streams\nretry: 5000\n\n"
_HEADERS = {**problems.HEADERS, "Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}

Frames = Iterator[bytes | Pause]
T = TypeVar("T")

_threads = ThreadPoolExecutor(128, thread_name_prefix="runfeed-stream")


async def blocking(call: Callable[..., T], *args: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, call, *args)


def frames(feed: Iterable[Status | Events | Pause | Overdue], with_run: bool) -> Frames:
    for item in feed:
        match item:
            case Events(run_id, first, lines):
                frame = b"id: " + (f"{run_id}/".encode() if with_run else b"") + b"%d\ndata: %b\n\n"
                yield b"".join([frame % numbered for numbered in enumerate(lines, first)])
            case Status(view):
                yield b"data: %b\n\n" % dumps({"type": "SESSION", **view})
            case Overdue(run_id):
                yield f": overdue {run_id}\n\n".encode()
            case Pause():
                yield item


def respond(
    source: Frames, seconds: float, buffered: bool, cut_short: bytes = b"", headers: dict[str, str] | None = None
) -> StreamingResponse:
    """Streams for up to `seconds`; a buffered response ends at its first wait.

    `cut_short` is sent if the source has not come to its end, for clients that would take a close for success.
    """
    ousted = asyncio.Event()
    body = _body(source, time.monotonic() + seconds, buffered, cut_short, ousted)
    return EventStream(body, seconds, ousted, _HEADERS | (headers or {}))


class EventStream(StreamingResponse):
    """Given a seat, it counts among its user's open streams. A task beside it keeps the count, and delays no event."""

    def __init__(self, body: AsyncIterator[bytes], seconds: float, ousted: asyncio.Event, headers: dict[str, str]):
        super().__init__(body, media_type="text/event-stream", headers=headers)
        self.seconds, self._ousted = seconds, ousted
        self.seat: seats.Seat | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        over = asyncio.Event()
        counting = asyncio.create_task(self._count(over))

        async def leave() -> None:
            over.set()
            await asyncio.shield(counting)

        async def sending(message: Message) -> None:
            if message.get("more_body") is False:  # Lambda freezes the process once the response has ended
                await leave()
            await send(message)

        try:
            await super().__call__(scope, receive, sending)
        finally:
            await leave()

    async def _count(self, over: asyncio.Event) -> None:
        if self.seat is None or await _within(seats.FIRST_LOOK_SECONDS, over):
            return
        while not await blocking(self.seat.lost):
            if await _within(seats.LOOK_SECONDS, over):
                break
        self._ousted.set()
        await blocking(self.seat.leave)


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()


async def _body(
    source: Frames, end: float, buffered: bool, cut_short: bytes, ousted: asyncio.Event
) -> AsyncIterator[bytes]:
    yield b"retry: 250\n\n"
    size, comment_at = 0, time.monotonic() + _NUDGE_SECONDS
    while True:
        if ousted.is_set():
            yield _OUSTED
            break
        try:
            item = await blocking(next, source, None)
        except Exception as error:
            # The status has gone out. The client resumes, and is given the problem then if it lasts.
            problems.as_problem(error)
            break
        if item is None:
            return
        now = time.monotonic()
        if isinstance(item, bytes):
            yield item
            size, comment_at = size + len(item), now + _NUDGE_SECONDS
            # Only a wait is a sure place to stop: what comes before it may be no more than the opening frames.
            if size > _BUFFERED_BYTES and (buffered or now >= end):
                break
            continue
        if buffered or now >= end:
            break
        if now >= comment_at:
            yield b":\n\n"
            comment_at = now + _KEEP_ALIVE_SECONDS
        await asyncio.sleep(item.seconds)
    if cut_short:
        yield cut_short
