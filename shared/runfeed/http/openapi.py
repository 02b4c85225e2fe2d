"""The OpenAPI document. Its schemas come from the models that check requests and the types that describe answers."""

from functools import cache
from http import HTTPStatus
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from runfeed import shapes
from runfeed.core.codec import Json
from runfeed.core.records import ID_PATTERN
from runfeed.core.requests import QueuePatch, Send
from runfeed.errors import STATUS
from runfeed.http.problems import MEDIA_TYPE
from runfeed.http.protocols.requests import AgentRequest, ChatRequest

_SESSION = "/v1/sessions/{session_id}"
_RUN = f"{_SESSION}/runs/{{run_id}}"
_EVENTS = "text/event-stream"


class Operation(NamedTuple):
    name: str
    route: str
    summary: str
    answers: dict[int, Any]  # a type, a tuple of media types, or None for no body
    body: Any = None
    takes: tuple[str, ...] = ()


_OPERATIONS = (
    Operation("health", "GET /health", "Whether the API is up", {200: dict[str, str]}),
    Operation("openapi", "GET /openapi.json", "This document", {200: dict[str, Any]}),
    Operation(
        "listSessions", "GET /v1/sessions", "The user's sessions, newest first", {200: shapes.SessionList},
        takes=("limit", "cursor"),
    ),
    Operation(
        "getSession", f"GET {_SESSION}", "A session as of one version, which is its ETag",
        {200: shapes.Session, 304: None}, takes=("If-None-Match",),
    ),
    Operation("deleteSession", f"DELETE {_SESSION}", "Remove everything stored for a session", {204: None}),
    Operation(
        "getMessages", f"GET {_SESSION}/messages", "A page of older messages", {200: shapes.Messages},
        takes=("before", "limit"),
    ),
    Operation(
        "patchQueue", f"PATCH {_SESSION}/queue", "Edit, move, hold, add or remove waiting prompts, in one commit",
        {200: shapes.PatchedQueue}, QueuePatch,
    ),
    Operation(
        "followSession", f"GET {_SESSION}/events", "The session's status and its runs' events, with ids RUN/N",
        {200: (_EVENTS,)}, takes=("after", "Last-Event-ID"),
    ),
    Operation("export", f"GET {_SESSION}/export", "Every message, one to a line", {200: ("application/x-ndjson",)}),
    Operation(
        "getWhole", f"GET {_SESSION}/blobs/{{name}}", "The whole of a truncated text",
        {200: ("text/plain", "application/json")}, takes=("format",),
    ),
    Operation(
        "send", f"POST {_SESSION}/runs", "Send a prompt or answer approvals. A repeat gets 200 and runs nothing",
        {200: shapes.Run, 201: shapes.Run}, Send,
    ),
    Operation("getRun", f"GET {_RUN}", "A run as it stands", {200: shapes.Run}),
    Operation(
        "followRun", f"GET {_RUN}/events", "A run's AG-UI events. A close without a terminal event means: resume",
        {200: (_EVENTS,), 204: None}, takes=("after", "Last-Event-ID", "token"),
    ),
    Operation("cancel", f"POST {_RUN}/cancel", "Stop a run, or withdraw one that has not started", {200: shapes.Run}),
    Operation("recover", f"POST {_RUN}/recover", "Hand an overdue run to a new worker", {200: shapes.Run}),
    Operation("runToken", f"POST {_RUN}/token", "A token that reads this run's events", {200: shapes.RunToken}),
    Operation("aiSdk", "POST /v1/ai-sdk", "Send from useChat", {303: shapes.SeeOther}, ChatRequest),
    Operation(
        "aiSdkStream", "GET /v1/ai-sdk/{session_id}/stream", "A turn as a UI message stream; by default the newest",
        {200: (_EVENTS,), 204: None}, takes=("run", "continued"),
    ),
    Operation(
        "aiSdkMessages", "GET /v1/ai-sdk/{session_id}/messages", "History as UI messages", {200: shapes.UIMessages},
        takes=("before",),
    ),
    Operation("agUi", "POST /v1/ag-ui", "Send from HttpAgent", {303: shapes.SeeOther}, AgentRequest),
    Operation(
        "agUiStream", "GET /v1/ag-ui/{session_id}/runs/{run_id}", "A run for HttpAgent, from its start",
        {200: (_EVENTS,)}, takes=("snapshot",),
    ),
)  # fmt: skip

_ID = {"type": "string", "pattern": f"^{ID_PATTERN}$"}
_TEXT = {"type": "string"}
_PARAMETERS: dict[str, tuple[str, Json, str]] = {
    "session_id": ("path", _ID, "Chosen by the client"),
    "run_id": ("path", _ID, "Chosen by the client"),
    "name": ("path", _TEXT, "As in the `url` of a truncated text"),
    "limit": ("query", {"type": "integer", "minimum": 1}, "The most to return"),
    "cursor": ("query", _TEXT, "The `nextCursor` of the page before"),
    "before": ("query", _TEXT, "The `olderCursor` of a newer page"),
    "after": ("query", _TEXT, "The id of the last event seen"),
    "format": ("query", {"enum": ["json"]}, "An object of the large fields, to lay over the short message"),
    "token": ("query", _TEXT, "A run token, in place of the Authorization header"),
    "run": ("query", _ID, "The run whose turn to give"),
    "continued": ("query", _TEXT, "If present, the parts from before this run are left out"),
    "snapshot": ("query", _TEXT, "If present, the messages from before this run come first"),
    "Last-Event-ID": ("header", _TEXT, "Like `after`, and outranks it"),
    "If-None-Match": ("header", _TEXT, "The ETag of the version that the client has"),
}


@cache
def document() -> Json:
    types = {shapes.ProblemDocument, *(kind for o in _OPERATIONS for kind in (o.body, *o.answers.values()))}
    inputs = [(kind, "validation", TypeAdapter(kind)) for kind in types if kind and not isinstance(kind, tuple)]
    found, definitions = TypeAdapter.json_schemas(inputs, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    schemas = {kind: schema for (kind, _), schema in found.items()}
    paths: Json = {}
    for operation in _OPERATIONS:
        method, path = operation.route.split()
        paths.setdefault(path, {})[method.lower()] = _describe(operation, path, schemas)
    codes = ", ".join(f"`{code}` ({status})" for code, status in STATUS.items())
    problem = {
        "description": f"Its `code` is one of {codes}.",
        "content": {MEDIA_TYPE: {"schema": schemas[shapes.ProblemDocument]}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "runfeed", "version": "1", "summary": "Agent turns that run once and resume anywhere."},
        "servers": [{"url": "."}],  # beside this document, under whatever stage or prefix that is
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "responses": {"Problem": problem},
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}},
        },
    }


def _describe(operation: Operation, path: str, schemas: dict[Any, Json]) -> Json:
    def content(kind: Any) -> Json:
        if isinstance(kind, tuple):
            return {"content": {media_type: {} for media_type in kind}}
        return {"content": {"application/json": {"schema": schemas[kind]}}} if kind else {}

    answers = {str(n): {"description": HTTPStatus(n).phrase, **content(kind)} for n, kind in operation.answers.items()}
    described: Json = {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": [
            {"name": name, "in": place, "required": place == "path", "schema": schema, "description": description}
            for name, (place, schema, description) in _PARAMETERS.items()
            if name in operation.takes or f"{{{name}}}" in path
        ],
        "responses": answers | {"default": {"$ref": "#/components/responses/Problem"}},
    }
    if operation.body:
        described["requestBody"] = {"required": True, **content(operation.body)}
    return described if path.startswith("/v1/") else described | {"security": []}
