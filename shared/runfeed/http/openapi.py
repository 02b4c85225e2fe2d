"""The OpenAPI document, made from the route table and the types that it names."""

from functools import cache
from http import HTTPStatus
from typing import Any

from pydantic import TypeAdapter

from runfeed import shapes
from runfeed.core.codec import Json
from runfeed.core.records import ID_PATTERN
from runfeed.errors import STATUS
from runfeed.http.problems import MEDIA_TYPE
from runfeed.http.routes import ROUTES, Route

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
    routes = [route for route in ROUTES if route.in_openapi]
    types = {shapes.ProblemDocument, *(kind for route in routes for kind in (route.body, *route.replies.values()))}
    inputs = [(kind, "validation", TypeAdapter(kind)) for kind in types if kind and not isinstance(kind, tuple)]
    found, definitions = TypeAdapter.json_schemas(inputs, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    schemas = {kind: schema for (kind, _), schema in found.items()}
    paths: Json = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _describe(route, schemas)
    codes = ", ".join(f"`{code}` ({status})" for code, status in STATUS.items())
    problem = {
        "description": f"Its `code` is one of {codes}.",
        "content": {MEDIA_TYPE: {"schema": schemas[shapes.ProblemDocument]}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "runfeed", "version": "1", "summary": "Agent turns that run once and resume anywhere."},
        "servers": [{"url": "."}],  # relative to this document, so it holds under any stage or prefix
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "responses": {"Problem": problem},
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}},
        },
    }


def _describe(route: Route, schemas: dict[Any, Json]) -> Json:
    def content(kind: Any) -> Json:
        if isinstance(kind, tuple):
            return {"content": {media_type: {} for media_type in kind}}
        return {"content": {"application/json": {"schema": schemas[kind]}}} if kind else {}

    replies = {str(n): {"description": HTTPStatus(n).phrase, **content(kind)} for n, kind in route.replies.items()}
    described: Json = {
        "operationId": route.name,
        "summary": route.summary,
        "parameters": [
            {"name": name, "in": place, "required": place == "path", "schema": schema, "description": description}
            for name, (place, schema, description) in _PARAMETERS.items()
            if name in route.parameters or f"{{{name}}}" in route.path
        ],
        "responses": replies | {"default": {"$ref": "#/components/responses/Problem"}},
    }
    if route.body:
        described["requestBody"] = {"required": True, **content(route.body)}
    return described | {"security": []} if route.access == "public" else described
