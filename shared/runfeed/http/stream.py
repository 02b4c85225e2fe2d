"""The stream function: every GET whose answer is open-ended or large. It only reads."""

import re
from collections.abc import Callable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from runfeed.core.codec import dumps
from runfeed.core.records import ID_PATTERN, Scope, check_id
from runfeed.errors import Problem
from runfeed.http import cors, problems, run_token, sse, stock_stream
from runfeed.http.auth import Gate
from runfeed.http.seats import Seat
from runfeed.sessions import history, lookup, run_feed, session_feed
from runfeed.storage.reading.platform import Reader

SESSION = "/v1/sessions/{session_id}"

_RUN_CURSOR = re.compile("([0-9]{1,9})")
_SESSION_CURSOR = re.compile(f"({ID_PATTERN})/{_RUN_CURSOR.pattern}")


def create(platform: Reader, gate: Gate, buffered: bool = False) -> Starlette:
    """With `buffered`, for a front door that cannot stream, a stream gives what is ready and closes."""
    respond = partial(sse.respond, seconds=platform.settings.stream_seconds, buffered=buffered)

    def run_events(request: Request, scope: Scope) -> Response:
        cursor = _cursor(request, _RUN_CURSOR)
        events = run_feed.open_run(
            platform, scope, check_id(request.path_params["run_id"]), int(cursor[1]) if cursor else 0
        )
        return respond(sse.frames(events, with_run=False)) if events else Response(None, 204, problems.HEADERS)

    def session_events(request: Request, scope: Scope) -> Response:
        cursor = _cursor(request, _SESSION_CURSOR)
        events = session_feed.open_session(platform, scope, (cursor[1], int(cursor[2])) if cursor else None)
        return respond(sse.frames(events, with_run=True))

    def export(request: Request, scope: Scope) -> Response:
        groups = history.export(platform, scope, lookup.read(platform, scope).snapshot)
        lines = (b"".join(dumps(message) + b"\n" for message in group) for group in groups)
        return StreamingResponse(lines, media_type="application/x-ndjson", headers=problems.HEADERS)

    def blob(request: Request, scope: Scope) -> Response:
        value = history.blob(platform, scope, request.path_params["name"])
        text = value.get("content", "")
        if request.query_params.get("format") == "json" or not isinstance(text, str):
            return Response(dumps(value), headers=problems.HEADERS, media_type="application/json")
        return Response(text.encode("utf-8", "replace"), headers=problems.HEADERS, media_type="text/plain")

    def signed_in(request: Request, takes_token: bool) -> Scope:
        names = request.path_params
        if takes_token and (token := request.query_params.get("token")):
            gate.check_open()
            return run_token.admit(platform, token, names["session_id"], names["run_id"])
        return Scope.of(gate.user(request.headers), names["session_id"])

    def route(path: str, view: Callable[[Request, Scope], Response]) -> Route:
        def serve(request: Request) -> Response:
            try:
                scope = signed_in(request, takes_token=view is run_events)
                response = view(request, scope)
            except Exception as error:
                return _refusal(error)
            if isinstance(response, sse.EventStream):
                response.seat = Seat(platform, scope.owner, response.seconds)
            return response

        async def endpoint(request: Request) -> Response:
            return await sse.blocking(serve, request)

        return Route(path, endpoint, name=view.__name__)

    stock = stock_stream.Streams(platform, buffered)
    app = Starlette(
        routes=[
            route(f"{SESSION}/runs/{{run_id}}/events", run_events),
            route(f"{SESSION}/events", session_events),
            route(f"{SESSION}/export", export),
            route(f"{SESSION}/blobs/{{name}}", blob),
            route("/v1/ai-sdk/{session_id}/stream", stock.ai_sdk),
            route("/v1/ag-ui/{session_id}/runs/{run_id}", stock.ag_ui),
        ],
        middleware=[Middleware(cors.around, platform.settings.cors_origins)],
        exception_handlers={HTTPException: lambda *_: _refusal(Problem("not_found", "There is no such route."))},
    )
    app.router.redirect_slashes = False
    return app


def _cursor(request: Request, form: re.Pattern[str]) -> re.Match[str] | None:
    text = request.headers.get("last-event-id") or request.query_params.get("after")
    if text is None:
        return None
    if cursor := form.fullmatch(text):
        return cursor
    raise Problem("bad_cursor", "The cursor is not the id of an event in this stream.")


def _refusal(error: Exception) -> Response:
    status, headers, body = problems.answer(error)
    return Response(body, status, headers)
