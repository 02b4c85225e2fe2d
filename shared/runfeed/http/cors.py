"""Which other origins' pages may call the API. The functions set these headers, and API Gateway sets none."""

import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import Response

from runfeed.errors import Problem

_EXPOSED = "ETag, Retry-After, WWW-Authenticate"
_HEADER_NAMES = re.compile(r"[\w-]+(, ?[\w-]+)*", re.ASCII)


def add_headers(response: Response, request: Headers, allowed: Collection[str]) -> None:
    if allowed:
        response.headers["Vary"] = "Origin"
    if (origin := request.get("origin", "")) in allowed:
        response.headers["Access-Control-Allow-Origin"] = origin
        response.headers["Access-Control-Expose-Headers"] = _EXPOSED


def preflight(request: Headers, allowed: Collection[str]) -> Response:
    """An allowed origin may send any header, since a sign-in hook may read any."""
    if request.get("origin") not in (None, *allowed):
        raise Problem("forbidden", "This origin is not allowed. Add it to RUNFEED_CORS_ORIGINS.")
    granted = {"Access-Control-Allow-Methods": "GET, POST, PATCH, DELETE", "Access-Control-Max-Age": "7200"}
    if _HEADER_NAMES.fullmatch(asked := request.get("access-control-request-headers", "")):
        granted["Access-Control-Allow-Headers"] = asked
    return Response(None, 204, granted)
