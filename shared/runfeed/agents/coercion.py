"""Mends arguments that fail validation only because of how a model wrote them. Valid values are never touched."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import ErrorDetails

from runfeed.core.codec import Json
from runfeed.models.arguments import decoded

ENVELOPES = ("arguments", "parameters", "properties", "input", "args", "kwargs")
NOTHING = ("", "null", "none", "undefined")


def mend(arguments: Json, faults: Sequence[ErrorDetails], parameters: Collection[str]) -> bool:
    """Changes the arguments in place, and returns whether it did."""
    if len(arguments) == 1 and (key := next(iter(arguments))) in ENVELOPES and key not in parameters:
        inner = _decoded(arguments[key])
        if isinstance(inner, dict):
            arguments.clear()
            arguments.update(inner)
            return True
    # The members of a union each report the same value, which must be mended only once.
    places = {(id(place[0]), place[1]): (place, fault) for fault in faults if (place := _place(arguments, fault))}
    mended = [_mend_value(*place, fault["type"]) for place, fault in places.values()]
    return any(mended)


def _place(arguments: Json, fault: ErrorDetails) -> tuple[Any, str | int] | None:
    """The container and key of the faulty value. A fault's path also names union members, which are skipped."""
    place, value = None, arguments
    for key in fault["loc"]:
        in_list = isinstance(value, list) and isinstance(key, int) and key < len(value)
        if in_list or (isinstance(value, dict) and key in value):
            place, value = (value, key), value[key]  # type: ignore[index]
    return None if fault["type"] == "missing" else place


def _mend_value(container: Any, key: str | int, fault: str) -> bool:
    value = container[key]
    means_nothing = value is None or (isinstance(value, str) and value.strip().lower() in NOTHING)
    if fault == "extra_forbidden":
        if not (means_nothing or (key == "" and not value)):
            return False
        del container[key]
    elif means_nothing and value is not None:
        container[key] = None
    elif means_nothing and isinstance(container, dict):
        del container[key]  # so that its default applies, or it is reported as missing
    elif isinstance(inner := _decoded(value), dict | list) and isinstance(value, str):
        container[key] = inner
    elif fault == "string_type" and type(value) is int:
        container[key] = str(value)
    else:
        return False
    return True


def _decoded(value: Any) -> Any:
    for _ in range(2):
        if isinstance(value, str):
            with suppress(ValueError):
                value = decoded(value)
    return value
