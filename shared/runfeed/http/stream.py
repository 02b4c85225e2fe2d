"""The stream function: every GET whose reply is open-ended or large. It only reads."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from starlette.responses import Response, StreamingResponse

from runfeed.core.codec import dumps
from runfeed.core.records import ID_PATTERN
from runfeed.errors import Problem
from runfeed.http import problems, sse
from runfeed.http.app import App
from runfeed.http.auth import Authenticator
from runfeed.http.calls import PRIVATE_HEADERS, Call, Handler, empty_reply, json_reply
from runfeed.http.protocols import stream as protocols
from runfeed.sessions import history, lookup, run_feed, session_feed
from runfeed.sessions.session_feed import Status
from runfeed.storage.failures import is_permanent
from runfeed.storage.reading.platform import Reader

_RUN_CURSOR = re.compile("([0-9]{1,9})")
_SESSION_CURSOR = re.compile(f"({ID_PATTERN})/{_RUN_CURSOR.pattern}")
_JSON_LINES = "application/x-ndjson"


def create(reader: Reader, authenticator: Authenticator, buffered: bool = False) -> App[Reader]:
    """With `buffered`, for a gateway that cannot stream, a stream gives what is ready and closes."""
    handlers: dict[str, Handler[Reader]] = {
        "followRun": partial(follow_run, buffered=buffered),
        "followSession": partial(follow_session, buffered=buffered),
        "export": partial(export, buffered=buffered),
        "getWhole": get_whole,
        "aiSdkStream": partial(protocols.follow_for_ai_sdk, buffered=buffered),
        "agUiStream": partial(protocols.follow_for_ag_ui, buffered=buffered),
    }
    return App("stream", handlers, reader, authenticator)


def follow_run(call: Call[Reader], buffered: bool) -> Response:
    cursor = _cursor(call, _RUN_CURSOR)
    feed = run_feed.open_run(call.platform, call.scope, call.run_id, int(cursor[1]) if cursor else 0)
    if not feed:
        return empty_reply()
    frames = sse.frames(_read_ahead(feed), ids_name_run=False)
    return sse.EventStream(call, frames, call.platform.settings.stream_seconds, close_at_first_wait=buffered)


def follow_session(call: Call[Reader], buffered: bool) -> Response:
    cursor = _cursor(call, _SESSION_CURSOR)
    feed = session_feed.open_session(call.platform, call.scope, (cursor[1], int(cursor[2])) if cursor else None)
    frames = sse.frames(_read_ahead(feed), ids_name_run=True)
    return sse.EventStream(call, frames, call.platform.settings.stream_seconds, close_at_first_wait=buffered)


def export(call: Call[Reader], buffered: bool) -> Response:
    groups = history.export(call.platform, call.scope, lookup.read(call.platform, call.scope).snapshot)
    pieces = (b"".join(dumps(message) + b"\n" for message in group) for group in groups)
    if buffered:
        return Response(b"".join(pieces), headers=PRIVATE_HEADERS, media_type=_JSON_LINES)
    return StreamingResponse(_logging_failure(pieces), headers=PRIVATE_HEADERS, media_type=_JSON_LINES)


def get_whole(call: Call[Reader]) -> Response:
    value = history.blob(call.platform, call.scope, call.path_values["name"])
    text = value.get("content", "")
    if call.query("format") == "json" or not isinstance(text, str):
        return json_reply(value)
    return Response(text.encode("utf-8", "replace"), headers=PRIVATE_HEADERS, media_type="text/plain")


def _cursor(call: Call[Reader], form: re.Pattern[str]) -> re.Match[str] | None:
    text = call.request.headers.get("last-event-id") or call.query("after")
    if text is None:
        return None
    if cursor := form.fullmatch(text):
        return cursor
    raise Problem("bad_cursor", "The cursor is not the id of an event in this stream.")


def _read_ahead(feed: Iterable[sse.FeedItem]) -> Iterator[sse.FeedItem]:
    """Makes the feed's first read of the log before the reply's status is sent.

    If the log can never be read, the client then gets a 500. It would otherwise get 200 and a close, and connect again
    for ever. Any other failure is left to close the stream, since EventSource gives up at an error status.
    """
    rest = iter(feed)
    first: list[sse.FeedItem] = []
    try:
        for item in rest:
            first.append(item)
            if not isinstance(item, Status):
                break
    except Exception as error:
        if is_permanent(error):
            raise
        return _failing_after(first, error)
    return chain(first, rest)


def _failing_after(items: list[sse.FeedItem], error: Exception) -> Iterator[sse.FeedItem]:
    yield from items
    raise error


def _logging_failure(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """The error goes on to break the connection, so that the client does not take part of an export for the whole."""
    try:
        yield from pieces
    except Exception as error:
        problems.report(error)
        raise
