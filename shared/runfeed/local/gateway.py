"""API Gateway's part: an HTTP request becomes a REST proxy event, and the handler's result a response."""

import base64
import time
from typing import Any

from anyio import to_thread
from starlette.requests import Request
from starlette.responses import Response

from runfeed.http.app import raw_path
from runfeed.http.proxy_events import LambdaHandler
from runfeed.local.invocation import Invocation

TIMEOUT_SECONDS = 29


def proxy_event(request: Request, body: bytes) -> dict[str, Any]:
    path = raw_path(request)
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


async def invoke(function: str, handler: LambdaHandler, event: dict[str, Any]) -> Response:
    """Each request in flight has a thread to itself, as on Lambda it has a process."""
    context = Invocation(f"runfeed-{function}", time.time() + TIMEOUT_SECONDS)
    event["requestContext"]["requestId"] = context.aws_request_id
    return _response(await to_thread.run_sync(handler, event, context))


def _response(result: dict[str, Any]) -> Response:
    body = result.get("body") or ""
    response = Response(base64.b64decode(body) if result.get("isBase64Encoded") else body, result["statusCode"])
    single = {header: [value] for header, value in (result.get("headers") or {}).items()}
    for header, values in (single | (result.get("multiValueHeaders") or {})).items():
        if header.lower() != "content-length":
            for value in values:
                response.headers.append(header, value)
    return response
