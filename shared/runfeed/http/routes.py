"""Every route of the API.

The three functions, the OpenAPI document, the router of `runfeed dev` and the check of template.yaml all read this
table. It imports no handler, so reading it gives a function none of another's code.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import BaseModel

from runfeed import shapes
from runfeed.core.requests import QueuePatch, Send
from runfeed.http.protocols.requests import AgentRequest, ChatRequest

Function = Literal["start", "history", "stream"]

_SESSION = "/v1/sessions/{session_id}"
_RUN = _SESSION + "/runs/{run_id}"
_EVENTS = ("text/event-stream",)


@dataclass(frozen=True)
class Route:
    name: str  # the key of its handler, and its operationId
    function: Function
    method: str
    path: str
    summary: str
    replies: Mapping[int, Any]  # by status: the type of the JSON, a tuple of media types, or None for no body
    body: type[BaseModel] | None = None
    parameters: tuple[str, ...] = ()  # of the query and the headers
    access: Literal["public", "user", "user_or_run_token"] = "user"
    streams: bool = False  # whether the reply is sent piece by piece
    in_openapi: bool = True

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        segments = re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(self.path))
        final_slashes = "" if self.function == "stream" else "/*"
        return re.compile(segments + final_slashes)


ROUTES = (
    Route(
        "page", "history", "GET", "/", "The chat page",
        {200: ("text/html",), 304: None}, access="public", in_openapi=False,
    ),
    Route(
        "asset", "history", "GET", "/assets/{name}", "A file of the chat page",
        {200: ("*/*",), 304: None}, access="public", in_openapi=False,
    ),
    Route(
        "pageConfig", "history", "GET", "/config.json", "How the chat page signs in",
        {200: dict[str, Any], 304: None}, access="public", in_openapi=False,
    ),
    Route(
        "health", "history", "GET", "/health", "Whether the API is up",
        {200: dict[str, str]}, access="public",
    ),
    Route(
        "openapi", "history", "GET", "/openapi.json", "This document",
        {200: dict[str, Any]}, access="public",
    ),
    Route(
        "listSessions", "history", "GET", "/v1/sessions", "The user's sessions, newest first",
        {200: shapes.SessionList}, parameters=("limit", "cursor"),
    ),
    Route(
        "getSession", "history", "GET", _SESSION, "A session as of one version, which is its ETag",
        {200: shapes.Session, 304: None}, parameters=("If-None-Match",),
    ),
    Route(
        "deleteSession", "start", "DELETE", _SESSION, "Remove everything stored for a session",
        {204: None},
    ),
    Route(
        "getMessages", "history", "GET", f"{_SESSION}/messages", "A page of older messages",
        {200: shapes.Messages}, parameters=("before", "limit"),
    ),
    Route(
        "patchQueue", "start", "PATCH", f"{_SESSION}/queue",
        "Edit, move, hold, add or remove waiting prompts, in one commit",
        {200: shapes.PatchedQueue}, body=QueuePatch,
    ),
    Route(
        "followSession", "stream", "GET", f"{_SESSION}/events",
        "The session's status and its runs' events, with ids RUN/N",
        {200: _EVENTS}, parameters=("after", "Last-Event-ID"), streams=True,
    ),
    Route(
        "export", "stream", "GET", f"{_SESSION}/export", "Every message, one to a line",
        {200: ("application/x-ndjson",)}, streams=True,
    ),
    Route(
        "getWhole", "stream", "GET", _SESSION + "/blobs/{name}", "The whole of a truncated text",
        {200: ("text/plain", "application/json")}, parameters=("format",),
    ),
    Route(
        "send", "start", "POST", f"{_SESSION}/runs",
        "Send a prompt or answer approvals. A repeat gets 200 and runs nothing",
        {200: shapes.Run, 201: shapes.Run}, body=Send,
    ),
    Route(
        "getRun", "history", "GET", _RUN, "A run as it stands",
        {200: shapes.Run},
    ),
    Route(
        "followRun", "stream", "GET", f"{_RUN}/events",
        "A run's AG-UI events. A close without a terminal event means: resume",
        {200: _EVENTS, 204: None}, parameters=("after", "Last-Event-ID", "token"),
        access="user_or_run_token", streams=True,
    ),
    Route(
        "cancel", "start", "POST", f"{_RUN}/cancel", "Stop a run, or withdraw one that has not started",
        {200: shapes.Run},
    ),
    Route(
        "recover", "start", "POST", f"{_RUN}/recover", "Hand an overdue run to a new worker",
        {200: shapes.Run},
    ),
    Route(
        "runToken", "start", "POST", f"{_RUN}/token", "A token that reads this run's events",
        {200: shapes.RunToken},
    ),
    Route(
        "aiSdk", "start", "POST", "/v1/ai-sdk", "Send from useChat",
        {303: shapes.SeeOther}, body=ChatRequest,
    ),
    Route(
        "aiSdkStream", "stream", "GET", "/v1/ai-sdk/{session_id}/stream",
        "A turn as a UI message stream; by default the newest",
        {200: _EVENTS, 204: None}, parameters=("run", "continued"), streams=True,
    ),
    Route(
        "aiSdkMessages", "history", "GET", "/v1/ai-sdk/{session_id}/messages", "History as UI messages",
        {200: shapes.UIMessages}, parameters=("before",),
    ),
    Route(
        "agUi", "start", "POST", "/v1/ag-ui", "Send from HttpAgent",
        {303: shapes.SeeOther}, body=AgentRequest,
    ),
    Route(
        "agUiStream", "stream", "GET", "/v1/ag-ui/{session_id}/runs/{run_id}", "A run for HttpAgent, from its start",
        {200: _EVENTS}, parameters=("snapshot",), streams=True,
    ),
)  # fmt: skip


def find(method: str, raw_path: str) -> tuple[Route, dict[str, str]] | None:
    """The route of a request, and the values in its path.

    The path is matched before it is unescaped, as API Gateway does, so an escaped slash does not divide it.
    """
    for route in ROUTES:
        if route.method == method and (match := route.pattern.fullmatch(raw_path)):
            return route, {name: unquote(value) for name, value in match.groupdict().items()}
    return None


def function_for(method: str, raw_path: str) -> Function:
    """A request with no route goes to history, which answers preflights and refuses the rest."""
    found = find(method, raw_path)
    return found[0].function if found else "history"
