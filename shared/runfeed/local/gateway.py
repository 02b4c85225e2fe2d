"""API Gateway's part: an HTTP request becomes a REST proxy event, and the handler's result a response."""

import base64
import time
from collections.abc import Callable
from typing import Any

from anyio import to_thread
from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEvent
from starlette.requests import Request
from starlette.responses import Response

from runfeed.errors import Problem
from runfeed.http import problems
from runfeed.http.web import Api
from runfeed.local.invocation import Invocation

TIMEOUT_SECONDS = 29


async def read_body(request: Request, limit: int) -> bytes:
    too_large = Problem("too_large", f"The request body is over {limit} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            raise too_large
    return bytes(body)


def proxy_event(request: Request, body: bytes) -> dict[str, Any]:
    path = request.scope["raw_path"].decode("latin-1")
    headers, query = request.headers, request.query_params
    try:
        text, encoded = body.decode(), False
    except UnicodeDecodeError:
        text, encoded = base64.b64encode(body).decode(), True
    return {
        "resource": "/{proxy+}",
        "path": path,
        "httpMethod": request.method,
        "headers": dict(headers.items()),
        "multiValueHeaders": {name: headers.getlist(name) for name in headers},
        "queryStringParameters": dict(query) or None,
        "multiValueQueryStringParameters": {name: query.getlist(name) for name in query} or None,
        "pathParameters": {"proxy": path[1:]},
        "stageVariables": None,
        "requestContext": {
            "resourcePath": "/{proxy+}",
            "httpMethod": request.method,
            "path": path,
            "stage": "local",
            "protocol": "HTTP/1.1",
            "domainName": headers["host"],
            "requestTimeEpoch": int(time.time() * 1000),
            "identity": {"sourceIp": "127.0.0.1", "userAgent": headers.get("user-agent")},
        },
        "body": text or None,
        "isBase64Encoded": encoded,
    }


class Function:
    """As on Lambda, each request in flight has an instance of the handler to itself."""

    def __init__(self, name: str, create: Callable[[], Api]) -> None:
        self._name, self._create = name, create
        self._warm = [create()]

    async def answer(self, event: dict[str, Any]) -> Response:
        context = Invocation(f"runfeed-{self._name}", time.time() + TIMEOUT_SECONDS)
        event["requestContext"]["requestId"] = context.aws_request_id
        api = self._warm.pop() if self._warm else self._create()
        # Powertools keeps the current event on a class that all resolvers share. This one outranks it.
        api.app.current_event = APIGatewayProxyEvent(event)
        try:
            return _response(await to_thread.run_sync(api, event, context))
        finally:
            del api.app.current_event
            self._warm.append(api)


def _response(result: dict[str, Any]) -> Response:
    body = result.get("body") or ""
    response = Response(base64.b64decode(body) if result.get("isBase64Encoded") else body, result["statusCode"])
    single = {header: [value] for header, value in (result.get("headers") or {}).items()}
    for header, values in (single | (result.get("multiValueHeaders") or {})).items():
        if header.lower() != "content-length":
            for value in values:
                response.headers.append(header, value)
    return response


def refusal(error: Exception) -> Response:
    status, headers, body = problems.answer(error)
    return Response(body, status, headers)
