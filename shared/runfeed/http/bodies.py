"""Reading a request's JSON within the limits."""

import json
import math
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from runfeed.errors import Problem
from runfeed.settings import Settings

M = TypeVar("M", bound=BaseModel)


def parse(data: bytes, settings: Settings) -> Any:
    if len(data) > settings.body_bytes:
        raise Problem("too_large", f"The body is over the limit of {settings.body_bytes} bytes.")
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
        # Validation keeps a report of each wrong value, which takes hundreds of times the two bytes that one can be.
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
