"""What a step is called with, in short, so that a replay knows the step again."""

import dataclasses
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from itertools import islice
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel

from runfeed.core.codec import digest

_AS_TEXT = (Decimal, date, time, timedelta, UUID, PurePath)
_IMMUTABLE = (str, int, float, bytes, type(None), Enum, *_AS_TEXT)
_CODE = (FunctionType, ModuleType, type)
_MOST_HINTS = 16
_HINTED_ITEMS = 16


class Fingerprint(NamedTuple):
    """`digest` must be the same in a replay. It covers plain data in the arguments, and what a lambda or an inner
    function has captured that is immutable.

    Anything else may rightly differ in a replay: a captured list is often where steps collect things. Each such value
    gives a hint, which only helps to choose among calls with one digest. With no hints, the digest says everything.
    """

    digest: str
    hints: list[int]


def fingerprint(call: Callable[[], Any], same_for_all: object) -> Fingerprint:
    """`same_for_all` is an object that tells no two calls apart."""
    reader = _Reader(same_for_all)
    return Fingerprint(digest(" ".join(reader.texts(call)).encode()), reader.hints[:_MOST_HINTS])


class _Reader:
    def __init__(self, same_for_all: object) -> None:
        self._same_for_all = same_for_all
        self.hints: list[int] = []

    def texts(self, function: Any) -> list[str]:
        if isinstance(function, partial):
            named = (f"{name}={self._text(value)}" for name, value in sorted(function.keywords.items()))
            return [*self.texts(function.func), *map(self._text, function.args), *named]
        if isinstance(function, FunctionType):
            captured = [*(function.__defaults__ or ())] if function.__name__ == "<lambda>" else []
            for cell in function.__closure__ or ():
                with suppress(ValueError):  # a variable that has no value yet
                    captured.append(cell.cell_contents)
        else:
            is_bound = isinstance(function, MethodType) or hasattr(function, "__self__")
            captured = [function.__self__ if is_bound else function]
        for value in captured:
            if not _is_immutable(value):
                self._hint(value)
        return [self._text(value) for value in captured if _is_immutable(value)]

    def _text(self, value: Any) -> str:
        try:
            return json.dumps(value, sort_keys=True, default=self._as_json)
        except (TypeError, ValueError, RecursionError):  # odd keys, or a value that holds itself
            self._hint(value)
            return "null"

    def _as_json(self, value: Any) -> Any:
        if value is self._same_for_all:
            return None
        if isinstance(value, BaseModel):
            return dict(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        if isinstance(value, set | frozenset):
            return sorted(map(self._text, value))
        if isinstance(value, _IMMUTABLE):
            return value.value if isinstance(value, Enum) else digest(value) if isinstance(value, bytes) else str(value)
        self._hint(value)
        return None

    def _hint(self, value: Any) -> None:
        is_only_code = isinstance(value, _CODE) and not getattr(value, "__closure__", None)
        if value is not self._same_for_all and not is_only_code:
            self.hints.append(zlib.crc32(ascii(_glance(value, 2)).encode()))


def _glance(value: Any, depth: int) -> Any:
    """The first few simple things in a value, at a cost that does not depend on its size."""
    if isinstance(value, _IMMUTABLE):
        with suppress(ValueError):  # a number with too many digits
            return (len(value), value[:200]) if isinstance(value, str | bytes) else str(value)
    if isinstance(value, FunctionType):
        with suppress(ValueError):
            value = [cell.cell_contents for cell in value.__closure__ or ()]
    inner = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", ())
    with suppress(RuntimeError):  # another thread is changing it
        items = list(islice(inner.values() if isinstance(inner, dict) else inner, _HINTED_ITEMS * bool(depth)))
        return [_glance(item, depth - 1) for item in items]
    return None


def _is_immutable(value: Any) -> bool:
    return all(map(_is_immutable, value)) if isinstance(value, tuple) else isinstance(value, _IMMUTABLE)
