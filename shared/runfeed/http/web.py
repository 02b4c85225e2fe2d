"""What the two Powertools functions share."""

import base64
from typing import Any, TypeVar
from urllib.parse import unquote

from aws_lambda_powertools.event_handler import APIGatewayRestResolver, Response
from aws_lambda_powertools.event_handler.exceptions import NotFoundError
from aws_lambda_powertools.utilities.typing import LambdaContext
from pydantic import BaseModel

from runfeed.core.codec import Json, dumps
from runfeed.core.records import Scope, check_id
from runfeed.errors import Problem
from runfeed.http import bodies, cors, problems
from runfeed.http.auth import Gate
from runfeed.storage.writing.platform import Platform

SESSION = "/v1/sessions/<session_id>"
RUN = f"{SESSION}/runs/<run_id>"

M = TypeVar("M", bound=BaseModel)


class Api:
    """A Lambda handler for REST API proxy events. Like Lambda, it takes one request at a time."""

    def __init__(self, platform: Platform, gate: Gate) -> None:
        self.platform, self.gate = platform, gate
        self.app = APIGatewayRestResolver()
        self.app.exception_handler(Exception)(_refusal)
        self.app.exception_handler(NotFoundError)(lambda _: _refusal(Problem("not_found", "There is no such route.")))

    def __call__(self, event: Json, context: LambdaContext) -> Json:
        allowed = self.platform.settings.cors_origins
        asked = {name.lower(): value for name, value in (event.get("headers") or {}).items()}
        result = _preflight(allowed, asked) if event["httpMethod"] == "OPTIONS" else self.app.resolve(event, context)
        for name, value in cors.headers(allowed, asked).items():
            result["multiValueHeaders"][name] = [value]
        return result

    def user(self) -> str:
        return self.gate.user(self.app.current_event.headers)

    def session(self, session_id: str) -> tuple[str, Scope]:
        user = self.user()
        return user, Scope.of(user, unquote(session_id))

    def json(self) -> Any:
        event = self.app.current_event
        text = event.body or ""
        data = base64.b64decode(text) if event.is_base64_encoded else text.encode("utf-8", "surrogatepass")
        return bodies.parse(data, self.platform.settings)

    def body(self, model: type[M]) -> M:
        return bodies.validated(model, self.json())

    def query(self, name: str) -> str | None:
        return self.app.current_event.query_string_parameters.get(name)

    def limit(self) -> int | None:
        text = self.query("limit")
        if text is not None and not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
            raise Problem("invalid_request", "limit must be a whole number above 0.")
        return None if text is None else int(text)


def path_id(segment: str) -> str:
    """API Gateway passes the path as it was sent, and a browser's encodeURIComponent escapes the colon."""
    return check_id(unquote(segment))


def reply(body: object, status: int = 200, **headers: str) -> Response[str]:
    text = "" if body is None else dumps(body).decode()
    return Response(status, "application/json" if text else None, text, {**problems.HEADERS, **headers})


def _preflight(allowed: tuple[str, ...], asked: dict[str, str]) -> Json:
    try:
        status, headers, body = 204, cors.preflight(allowed, asked), ""
    except Problem as problem:
        status, headers, body = problems.answer(problem)
    listed = {name: [value] for name, value in headers.items()}
    return {"statusCode": status, "multiValueHeaders": listed, "body": body, "isBase64Encoded": False}


def _refusal(error: Exception) -> Response[str]:
    status, headers, body = problems.answer(error)
    return Response(status, headers=headers, body=body)
