"""A digest of what a step is called with, by which a replay knows the step again."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel

from runfeed.core.codec import digest, dumps

_AS_TEXT = (Decimal, date, time, timedelta, UUID, PurePath, bytes)
_IMMUTABLE = (str, int, float, type(None), Enum, *_AS_TEXT)
_CODE = (FunctionType, ModuleType, type)
_DEEPEST = 32


class Fingerprint(NamedTuple):
    digest: str
    is_complete: bool  # if not, the call also holds something that the digest cannot see


def fingerprint(call: Callable[[], Any], same_for_all: object) -> Fingerprint:
    """Covers plain data in the arguments, and the immutable values that a lambda or an inner function has captured.

    A captured list or dict is left out, since it is often where steps collect things, and a replay does not refill it.
    `same_for_all` is an object that tells no two calls apart.
    """
    reader = _Reader(same_for_all)
    return Fingerprint(digest(dumps(reader.callable(call))), reader.is_complete)


class _Reader:
    def __init__(self, same_for_all: object) -> None:
        self._same_for_all = same_for_all
        self._within: set[int] = set()
        self.is_complete = True

    def callable(self, function: Any) -> Any:
        if isinstance(function, partial):
            return [self.callable(function.func), self.data(function.args), self.data(function.keywords)]
        if isinstance(function, MethodType):
            return self._captured(function.__self__)
        if not isinstance(function, FunctionType):
            return self._captured(getattr(function, "__self__", function))
        captured = [*(function.__defaults__ or ())] if function.__name__ == "<lambda>" else []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                captured.append(cell.cell_contents)
        return [value for value in map(self._captured, captured) if value is not None] or None

    def data(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return self.data(value.value)
        if value is None or isinstance(value, str | bool):
            return value
        if isinstance(value, int | float):
            return [hex(value) if isinstance(value, int) else value.hex()]
        if isinstance(value, _AS_TEXT):
            return digest(value) if isinstance(value, bytes) else str(value)
        if value is self._same_for_all or id(value) in self._within or len(self._within) > _DEEPEST:
            return self._unseen(value)
        self._within.add(id(value))
        try:
            return self._contents(value)
        finally:
            self._within.remove(id(value))

    def _contents(self, value: Any) -> Any:
        if isinstance(value, BaseModel):
            value = dict(value)
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        if isinstance(value, dict):
            return self._in_order({self._key(key): self.data(item) for key, item in dict.items(value)})
        if isinstance(value, set | frozenset):
            return sorted(dumps(self.data(item)).decode() for item in value)
        return self._unseen(value)

    def _key(self, key: Any) -> str:
        """As JSON would have it, since state that went through the log has only text for keys."""
        return str(key) if isinstance(key, str | int) else dumps(self.data(key)).decode()

    def _in_order(self, items: Mapping[str, Any]) -> dict[str, Any]:
        return dict(sorted(items.items(), key=lambda item: item[0]))

    def _captured(self, value: Any) -> Any:
        return self.data(value) if _is_immutable(value) else self._unseen(value)

    def _unseen(self, value: Any) -> None:
        has_own_data = not isinstance(value, _CODE) or bool(getattr(value, "__closure__", None))
        if has_own_data and value is not self._same_for_all:
            self.is_complete = False


def _is_immutable(value: Any) -> bool:
    return all(map(_is_immutable, value)) if isinstance(value, tuple) else isinstance(value, _IMMUTABLE)
