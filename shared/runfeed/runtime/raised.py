"""A step's exception, stored and raised again, so that a replay takes the `except` clause that the first run took."""

import sys
from contextlib import suppress
from functools import reduce
from typing import Any

from runfeed.core.codec import checked_dumps, loads
from runfeed.core.log import Raised
from runfeed.errors import AgentError, StepFailed

_TEXT_CHARACTERS = 16_000
_VALUE_BYTES = 64 * 1024
_MOST_MEMBERS = 100
_OS_ERROR_FIELDS = ("errno", "strerror", "filename")


def describe(error: Exception) -> Raised:
    """Its classes, its text, and those of its arguments and attributes that are JSON."""
    classes = [f"{kind.__module__}:{kind.__qualname__}" for kind in type(error).__mro__ if issubclass(kind, Exception)]
    text = ""
    with suppress(Exception):
        text = str(error)[:_TEXT_CHARACTERS]
    fields = vars(error) | {name: getattr(error, name) for name in _OS_ERROR_FIELDS if isinstance(error, OSError)}
    attributes = {name: plain[0] for name, value in fields.items() if (plain := _plain([value]))}
    members = error.exceptions[:_MOST_MEMBERS] if isinstance(error, ExceptionGroup) else ()
    arguments = _plain(list(error.args)) or [text]
    return Raised(
        classes=classes, text=text, arguments=arguments, attributes=attributes, members=[*map(describe, members)]
    )


def rebuild(raised: Raised) -> Exception:
    """An instance of `StepFailed` and of its class, or the nearest one that is loaded. No `__init__` is run."""
    for original in filter(None, map(_loaded_class, raised.classes)):
        with suppress(TypeError, ValueError):  # a class that cannot be subclassed, or made without its arguments
            return _instance(original, raised)
    return StepFailed(raised.text)


def _instance(original: type[Exception], raised: Raised) -> Exception:
    is_enough = issubclass(original, AgentError | StepFailed)
    bases = (original,) if is_enough else (StepFailed,) if original is Exception else (original, StepFailed)
    name = raised.classes[0].rpartition(":")[2].rpartition(".")[2]
    kind: Any = type(name, bases, {"__str__": lambda _: raised.text, "__module__": original.__module__})
    group = (raised.text, [*map(rebuild, raised.members)]) if issubclass(original, ExceptionGroup) else ()
    error: Exception = kind.__new__(kind, *group)
    error.args = group or tuple(raised.arguments)
    for attribute, value in raised.attributes.items():
        with suppress(AttributeError):
            setattr(error, attribute, value)
    return error


def _loaded_class(name: str) -> type[Exception] | None:
    """A class that is defined inside a function has no path, and is found among the subclasses of Exception."""
    module, _, path = name.partition(":")
    found: Any = reduce(lambda holder, part: getattr(holder, part, None), path.split("."), sys.modules.get(module))
    if isinstance(found, type) and issubclass(found, Exception):
        return found
    kinds: list[type[Exception]] = [Exception]
    for kind in kinds if "<locals>" in path else ():
        kinds += type.__subclasses__(kind)
    return next((kind for kind in reversed(kinds) if (kind.__module__, kind.__qualname__) == (module, path)), None)


def _plain(values: list[Any]) -> list[Any] | None:
    with suppress(ValueError):
        if len(data := checked_dumps(values)) <= _VALUE_BYTES:
            return list(loads(data))
    return None
