"""Which other origins' pages may call the API. Only the code answers this: API Gateway is told nothing."""

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from runfeed.errors import Problem

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

_EXPOSED = "ETag, Retry-After, WWW-Authenticate"
_HEADER_NAMES = re.compile(r"[\w-]+(, ?[\w-]+)*", re.ASCII)


def headers(allowed: Collection[str], request: Mapping[str, str]) -> dict[str, str]:
    """What to add to any answer to a request with these headers."""
    if not allowed:
        return {}
    if (origin := request.get("origin", "")) not in allowed:
        return {"Vary": "Origin"}
    return {"Vary": "Origin", "Access-Control-Allow-Origin": origin, "Access-Control-Expose-Headers": _EXPOSED}


def preflight(allowed: Collection[str], request: Mapping[str, str]) -> dict[str, str]:
    """An allowed origin may send any header, since a sign-in hook may read any."""
    if request.get("origin") not in (None, *allowed):
        raise Problem("forbidden", "This origin is not allowed. Add it to RUNFEED_CORS_ORIGINS.")
    granted = {"Access-Control-Allow-Methods": "GET, POST, PATCH, DELETE", "Access-Control-Max-Age": "7200"}
    asked = request.get("access-control-request-headers", "")
    return granted | ({"Access-Control-Allow-Headers": asked} if _HEADER_NAMES.fullmatch(asked) else {})


def around(app: "ASGIApp", allowed: Collection[str]) -> "ASGIApp":
    async def serve(scope: "Scope", receive: "Receive", send: "Send") -> None:
        request = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope.get("headers", ())}
        added = [(name.lower().encode(), value.encode()) for name, value in headers(allowed, request).items()]

        async def sending(message: "Message") -> None:
            starts = message["type"] == "http.response.start"
            await send({**message, "headers": [*message["headers"], *added]} if starts else message)

        await app(scope, receive, sending)

    return serve if allowed else app
