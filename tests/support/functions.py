"""Calling the HTTP functions' Lambda handlers in the test's own process."""

import time

import httpx

from runfeed.local.invocation import Invocation


def invoke(handler, request):
    """Gives an `httpx.Request` to a handler as a proxy event."""
    event = {
        "path": request.url.raw_path.decode().partition("?")[0],
        "httpMethod": request.method,
        "headers": dict(request.headers),
        "queryStringParameters": dict(request.url.params),
        "requestContext": {"stage": "test"},
        "body": request.content.decode(),
    }
    result = handler(event, Invocation("test", time.time() + 29))
    return httpx.Response(result["statusCode"], headers=result["headers"], content=result["body"])
