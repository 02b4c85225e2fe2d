"""What a route's handler is given, and the replies that it most often makes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from runfeed.core.codec import dumps
from runfeed.core.records import Scope, check_id
from runfeed.errors import Problem
from runfeed.storage.reading.platform import Reader

PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

P = TypeVar("P", bound=Reader, covariant=True)
M = TypeVar("M", bound=BaseModel)


@dataclass
class Call(Generic[P]):
    """A request that has passed its route's sign-in. Which of the optional parts it has follows from the route."""

    platform: P
    request: Request
    path_values: dict[str, str]
    signed_in_user: str | None = None
    session_scope: Scope | None = None
    checked_body: BaseModel | None = None

    @property
    def user(self) -> str:
        assert self.signed_in_user is not None, "the route does not require a user"
        return self.signed_in_user

    @property
    def scope(self) -> Scope:
        assert self.session_scope is not None, "the route's path names no session"
        return self.session_scope

    @property
    def run_id(self) -> str:
        return check_id(self.path_values["run_id"])

    def body(self, model: type[M]) -> M:
        assert isinstance(self.checked_body, model), "the route declares another body"
        return self.checked_body

    def query(self, name: str) -> str | None:
        return self.request.query_params.get(name)

    def limit(self) -> int | None:
        text = self.query("limit")
        if text is not None and not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
            raise Problem("invalid_request", "limit must be a whole number above 0.")
        return None if text is None else int(text)


Handler = Callable[[Call[P]], Response]


def json_reply(body: object, status: int = 200, **headers: str) -> Response:
    return Response(dumps(body), status, PRIVATE_HEADERS | headers, "application/json")


def empty_reply(status: int = 204, **headers: str) -> Response:
    return Response(None, status, PRIVATE_HEADERS | headers)
