"""Sending a feed as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress

from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from runfeed.core.codec import dumps
from runfeed.http import permits, problems
from runfeed.http.calls import PRIVATE_HEADERS, Call
from runfeed.http.threads import in_thread
from runfeed.sessions.run_feed import Events, Overdue, Pause
from runfeed.sessions.session_feed import Status
from runfeed.storage.reading.platform import Reader

_KEEP_ALIVE_SECONDS = 10
_FLUSH_SECONDS = 0.1  # a gateway may hold a small write until the next, so a comment follows each burst of events
_BUFFERED_BYTES = 2 * 1024 * 1024
_TOO_MANY_STREAMS = b": too_many_streams\nretry: 5000\n\n"
_HEADERS = PRIVATE_HEADERS | {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}

FeedItem = Status | Events | Pause | Overdue
Frames = Iterator[bytes | Pause]


def frames(feed: Iterable[FeedItem], ids_name_run: bool) -> Frames:
    for item in feed:
        match item:
            case Events(run_id, first, lines):
                frame = b"id: " + (f"{run_id}/".encode() if ids_name_run else b"") + b"%d\ndata: %b\n\n"
                yield b"".join([frame % numbered for numbered in enumerate(lines, first)])
            case Status(view):
                yield b"data: %b\n\n" % dumps({"type": "SESSION", **view})
            case Overdue(run_id):
                yield f": overdue {run_id}\n\n".encode()
            case Pause():
                yield item


class EventStream(StreamingResponse):
    """Sends frames for up to `seconds`. A task beside it holds the stream's permit, so that counting delays no event.

    `if_cut_short` is sent last if the source has not come to its end, for clients that would take a close for success.
    """

    def __init__(
        self,
        call: Call[Reader],
        source: Frames,
        seconds: float,
        *,
        close_at_first_wait: bool = False,
        if_cut_short: bytes = b"",
        headers: dict[str, str] | None = None,
    ) -> None:
        self._permit = permits.StreamPermit(call.platform, call.scope.owner, seconds)
        self._permit_revoked = False
        body = self._body(source, time.monotonic() + seconds, close_at_first_wait, if_cut_short)
        super().__init__(body, media_type="text/event-stream", headers=_HEADERS | (headers or {}))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ended = asyncio.Event()
        holding = asyncio.create_task(self._hold_permit(ended))

        async def release_permit() -> None:
            ended.set()
            await asyncio.shield(holding)

        async def sending(message: Message) -> None:
            if message.get("more_body") is False:  # Lambda freezes the process once the response has ended
                await release_permit()
            await send(message)

        try:
            await super().__call__(scope, receive, sending)
        finally:
            await release_permit()

    async def _hold_permit(self, ended: asyncio.Event) -> None:
        if await _within(permits.FIRST_CHECK_SECONDS, ended):
            return
        while not await in_thread(self._permit.is_revoked):
            if await _within(permits.CHECK_SECONDS, ended):
                break
        self._permit_revoked = True
        await in_thread(self._permit.release)

    async def _body(
        self, source: Frames, deadline: float, close_at_first_wait: bool, if_cut_short: bytes
    ) -> AsyncIterator[bytes]:
        yield b"retry: 250\n\n"
        size, comment_at = 0, time.monotonic() + _FLUSH_SECONDS
        while True:
            if self._permit_revoked:
                yield _TOO_MANY_STREAMS
                break
            try:
                item = await in_thread(next, source, None)
            except Exception as error:
                # The status has been sent. The client resumes, and is given the problem then if it is still there.
                problems.report(error)
                break
            if item is None:
                return
            now = time.monotonic()
            time_to_close = close_at_first_wait or now >= deadline
            if isinstance(item, bytes):
                yield item
                size, comment_at = size + len(item), now + _FLUSH_SECONDS
                # A stream closes at a wait, or after many bytes. Closing sooner could leave a client that resumes
                # with the same opening frames each time, and no progress.
                if time_to_close and size > _BUFFERED_BYTES:
                    break
                continue
            if time_to_close:
                break
            if now >= comment_at:
                yield b":\n\n"
                comment_at = now + _KEEP_ALIVE_SECONDS
            await asyncio.sleep(item.seconds)
        if if_cut_short:
            yield if_cut_short


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()
