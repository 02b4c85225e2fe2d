"""Every failure as an RFC 9457 problem document."""

from http import HTTPStatus

from starlette.responses import Response

from runfeed.core.codec import dumps
from runfeed.errors import Problem
from runfeed.http.calls import PRIVATE_HEADERS
from runfeed.logs import logger
from runfeed.storage.failures import UNAVAILABLE, Missing, is_permanent

MEDIA_TYPE = "application/problem+json"

_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "1"}}


def report(error: Exception) -> Problem:
    """Gives what the client is told. Unless the error is a refusal, its cause goes to the log, and only there."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, (*UNAVAILABLE, Missing)) and not is_permanent(error):
        logger.warning("Storage is unavailable", error=f"{type(error).__name__}: {error}")
        return Problem("unavailable", "Storage did not answer. It is safe to repeat this request.")
    logger.error("A request failed", exc_info=error)
    return Problem("internal", "The request failed. The details are in the server's log.")


def response(error: Exception) -> Response:
    problem = report(error)
    body = {
        "type": "about:blank",
        "title": HTTPStatus(problem.status).phrase,
        "status": problem.status,
        "code": problem.code,
        "detail": problem.detail,
    }
    return Response(dumps(body), problem.status, PRIVATE_HEADERS | _EXTRA_HEADERS.get(problem.status, {}), MEDIA_TYPE)
