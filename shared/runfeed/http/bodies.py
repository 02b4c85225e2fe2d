"""Reading a request's JSON within the limits."""

import json
import math
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from runfeed.errors import Problem
from runfeed.settings import Settings

M = TypeVar("M", bound=BaseModel)


async def read(request: Request, settings: Settings) -> bytes:
    """A body over the limit is refused as soon as that is known, without waiting for the rest of it."""
    too_large = Problem("too_large", f"The body is over the limit of {settings.body_bytes} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > settings.body_bytes:
        raise too_large
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > settings.body_bytes:
            raise too_large
    return bytes(body)


def parse(data: bytes, settings: Settings) -> Any:
    too_deep = Problem("too_large", f"The body is nested more than {settings.body_depth} deep.")
    try:
        value = json.loads(data, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Problem("malformed_json", f"The body is not JSON: {error}.") from None
    level, values = [value], 1
    for _ in range(settings.body_depth + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return value
        # A value can be two bytes long, and pydantic's report on a wrong one takes hundreds. So values are limited too.
        if (values := values + sum(map(len, containers))) > settings.body_values:
            raise Problem("too_large", f"The body holds more than {settings.body_values} JSON values.")
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise too_deep


def validated(model: type[M], value: Any) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False, include_context=False)[0]
        place = ".".join(map(str, first["loc"]))[:100] or "body"
        raise Problem("invalid_request", f"{place}: {first['msg'].removeprefix('Value error, ')}.") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("a number is not finite")
    return number
