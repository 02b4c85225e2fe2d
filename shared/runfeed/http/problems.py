"""Every failure as an RFC 9457 problem document."""

from http import HTTPStatus
from typing import NamedTuple

from runfeed.core.codec import dumps
from runfeed.errors import Problem
from runfeed.logs import logger
from runfeed.storage.failures import UNAVAILABLE, Missing

MEDIA_TYPE = "application/problem+json"
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "1"}}


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: str


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, (*UNAVAILABLE, Missing)):
        logger.warning("Storage is unavailable", error=f"{type(error).__name__}: {error}")
        return Problem("unavailable", "Storage did not answer. It is safe to repeat this request.")
    logger.error("A request failed", exc_info=error)
    return Problem("internal", "The request failed. The details are in the server's log.")


def answer(error: Exception) -> Answer:
    problem = as_problem(error)
    title = HTTPStatus(problem.status).phrase
    body = {
        "type": "about:blank",
        "title": title,
        "status": problem.status,
        "code": problem.code,
        "detail": problem.detail,
    }
    headers = {"Content-Type": MEDIA_TYPE, **HEADERS, **_EXTRA_HEADERS.get(problem.status, {})}
    return Answer(problem.status, headers, dumps(body).decode())
