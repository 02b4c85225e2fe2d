"""An app as a Lambda handler for API Gateway's REST proxy events, by way of Mangum."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from mangum.handlers import APIGateway
from mangum.protocols import HTTPCycle
from mangum.types import LambdaConfig

from runfeed.core.codec import Json, utf8
from runfeed.http.app import App
from runfeed.storage.reading.platform import Reader

LambdaHandler = Callable[[Json, Any], Json]

# Mangum sends any other media type as base64, which API Gateway would pass on undecoded.
_CONFIG = LambdaConfig(api_gateway_base_path="/", text_mime_types=["json", "text/", "xml"], exclude_headers=[])


def lambda_handler(app: App[Reader]) -> LambdaHandler:
    """The handler keeps nothing between requests, and may be called from several threads at once.

    Mangum's own handler is not used because it needs a lasting event loop in every thread that calls it, and would run
    a sign-in hook inside that loop, where the hook could not start its own.
    """
    run = asyncio.run if app.streams else _run_without_loop

    def handler(event: Json, context: Any) -> Json:
        # Mangum fails on a lone surrogate in a body and on an IPv6 address in Host, and changes headers beyond ASCII.
        translated = event | {"body": utf8(event.get("body") or ""), "headers": None, "multiValueHeaders": None}
        gateway = APIGateway(translated, context, _CONFIG)
        headers = [(name.lower().encode(), _header_bytes(text)) for name, text in (event.get("headers") or {}).items()]
        scope = {**gateway.scope, "headers": headers, "raw_path": utf8(event["path"])}
        cycle = HTTPCycle(scope, gateway.body)
        run(app(scope, cycle.receive, cycle.send))
        return gateway({"status": cycle.status, "headers": cycle.headers, "body": cycle.body})

    return handler


def _run_without_loop(request: Coroutine[Any, Any, None]) -> None:
    """The body has arrived and the reply is only collected, so an app that does not stream never has to wait."""
    try:
        request.send(None)
    except StopIteration:
        return
    request.close()
    raise RuntimeError("an app that does not stream waited for an event loop")


def _header_bytes(text: str) -> bytes:
    """Starlette decodes a header as Latin-1, so this gives it back the same text wherever that is possible."""
    try:
        return text.encode("latin-1")
    except UnicodeEncodeError:
        return utf8(text)
