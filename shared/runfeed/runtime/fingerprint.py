"""What a step is called with, in short, so that a replay knows the step again."""

import dataclasses
import dis
import json
import zlib
from collections import OrderedDict
from collections.abc import Callable, Sized
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from itertools import islice
from pathlib import PurePath
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel

from runfeed.core.codec import digest

_AS_TEXT = (Decimal, date, time, timedelta, UUID, PurePath)
_IMMUTABLE = (str, int, float, bytes, type(None), Enum, *_AS_TEXT)
_CODE = (FunctionType, ModuleType, type)
_MOST_HINTS = 16
_HINTED_ITEMS = 16
_HINTED_DEPTH = 3
_REMEMBERED_OBJECTS = 64


class Fingerprint(NamedTuple):
    """`digest` must be the same in a replay. It covers plain data in the arguments, and what a lambda or an inner
    function has captured that is immutable.

    Anything else may rightly differ in a replay: an object may hold a connection, or a count of its calls. Each such
    value gives a hint, which helps to choose among calls with one digest. With no hints, the digest says everything.
    """

    digest: str
    hints: list[int]
    containers: list[Sized]  # the plain lists, dicts and sets that the step was given, and so can fill


class Fingerprints:
    """For one attempt. An object keeps the hint that it first had, since steps may change it and a replay will not."""

    def __init__(self, is_in_state: Callable[[object], bool]) -> None:
        """A part of the state only gives a hint, since it may hold changes that a replay leaves out."""
        self._is_in_state = is_in_state
        self._hints: OrderedDict[int, tuple[object, int]] = OrderedDict()  # by id, with the object that has that id

    def of(self, call: Callable[[], Any], ignoring: tuple[object, ...]) -> Fingerprint:
        reader = _Reader(self._hint_of, self._is_in_state, {*map(id, ignoring)})
        text = " ".join(reader.texts(call))
        containers = [value for value in reader.given if type(value) in (list, dict, set)]
        return Fingerprint(digest(text.encode()), reader.hints[:_MOST_HINTS], containers)

    def _hint_of(self, value: object) -> int:
        known = self._hints.pop(id(value), None) or (value, zlib.crc32(ascii(_glance(value, _HINTED_DEPTH)).encode()))
        self._hints[id(value)] = known
        if len(self._hints) > _REMEMBERED_OBJECTS:
            self._hints.popitem(last=False)
        return known[1]


class _Reader:
    def __init__(
        self, hint_of: Callable[[object], int], is_in_state: Callable[[object], bool], ignored: set[int]
    ) -> None:
        self._hint_of, self._is_in_state, self._ignored = hint_of, is_in_state, ignored
        self.hints: list[int] = []
        self.given: list[Any] = []

    def texts(self, function: Any) -> list[str]:
        if isinstance(function, partial):
            self.given += [*function.args, *function.keywords.values()]
            named = (f"{name}={self._text(value)}" for name, value in sorted(function.keywords.items()))
            return [*self.texts(function.func), *map(self._text, function.args), *named]
        if isinstance(function, FunctionType):
            captured = _captured(function)
        else:
            is_bound = isinstance(function, MethodType) or hasattr(function, "__self__")
            captured = [function.__self__ if is_bound else function]
        self.given += captured
        for value in captured:
            if not _is_immutable(value):
                self._hint(value)
        return [self._text(value) for value in captured if _is_immutable(value)]

    def _text(self, value: Any) -> str:
        if id(value) in self._ignored or self._is_in_state(value):
            self._hint(value)
            return "null"
        try:
            return json.dumps(value, sort_keys=True, default=self._as_json)
        except (TypeError, ValueError, RecursionError):  # odd keys, or a value that holds itself
            self._hint(value)
            return "null"

    def _as_json(self, value: Any) -> Any:
        if id(value) in self._ignored:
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
        if id(value) not in self._ignored and not is_only_code:
            self.hints.append(self._hint_of(value))


def _captured(function: FunctionType) -> list[Any]:
    """What a lambda or an inner function took from where it was made, except the variables that it assigns."""
    code = function.__code__
    is_made_here = "<" in code.co_qualname
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()] if is_made_here else []
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name not in _assigned(code):
            with suppress(ValueError):  # a variable that has no value yet
                values.append(cell.cell_contents)
    return values


@lru_cache(maxsize=1024)
def _assigned(code: CodeType) -> frozenset[str]:
    return frozenset(step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF")


def _glance(value: Any, depth: int) -> Any:
    """The first few simple things in a value, at a cost that does not depend on its size."""
    if isinstance(value, _IMMUTABLE):
        with suppress(ValueError):  # a number with too many digits
            return (len(value), value[:200]) if isinstance(value, str | bytes) else str(value)
    if isinstance(value, FunctionType):
        value = _captured(value)
    inner = value if isinstance(value, dict | list | tuple) else _attributes(value)
    with suppress(RuntimeError):  # another thread is changing it
        items = list(islice(inner.values() if isinstance(inner, dict) else inner, _HINTED_ITEMS * bool(depth)))
        return [_glance(item, depth - 1) for item in items]
    return None


def _attributes(value: object) -> Any:
    if isinstance(value, _CODE):
        return ()
    slots = (member for kind in type(value).__mro__ for member in vars(kind).values())
    names = [member.__name__ for member in slots if isinstance(member, MemberDescriptorType)]
    in_slots = {name: getattr(value, name, None) for name in names if not name.startswith("__")}
    return {**getattr(value, "__dict__", {}), **in_slots}


def _is_immutable(value: Any) -> bool:
    return all(map(_is_immutable, value)) if isinstance(value, tuple) else isinstance(value, _IMMUTABLE)
