"""JSON as runfeed stores and sends it.

Output is ASCII. That carries the lone surrogates which browsers and models produce and UTF-8 cannot, and keeps
U+2028 and its kin from clients that would take them for line ends.
"""

import hashlib
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

Json = dict[str, Any]

# What an agent may nest. Python's parser gives up near 1,000 levels, and pydantic's serialiser at 255.
DEEPEST = 200


def _exact(value: object) -> str:
    """A decimal becomes a string, since a float would lose digits."""
    if isinstance(value, Decimal):
        return str(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")


_OPTIONS: Json = {"separators": (",", ":"), "allow_nan": False}
_ENCODER = json.JSONEncoder(default=_exact, **_OPTIONS)


def dumps(value: object, default: Callable[[Any], Any] | None = None) -> bytes:
    return (json.dumps(value, default=default, **_OPTIONS) if default else _ENCODER.encode(value)).encode()


def loads(data: bytes | str) -> Any:
    return json.loads(data)


def checked_dumps(value: object, default: Callable[[Any], Any] | None = None) -> bytes:
    """For an agent's values: JSON that can certainly be stored and read again, or else ValueError."""
    try:
        data = dumps(value, default)
        if len(data) > 2 * DEEPEST and data.count(b"[") + data.count(b"{") > DEEPEST:
            level = [loads(data)]
            for _ in range(DEEPEST):
                level = [child for item in level for child in _children(item) if isinstance(child, dict | list)]
            if level:
                raise RecursionError
    except RecursionError:
        raise ValueError(f"it is nested more than {DEEPEST} deep") from None
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from error
    return data


def _children(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def clip(text: str, size: int) -> str:
    """The longest start of the text that fits in `size` bytes of UTF-8."""
    data = utf8(text[: size + 1])
    if len(data) <= size:
        return text
    while data[size] & 0xC0 == 0x80:
        size -= 1
    return data[:size].decode("utf-8", "surrogatepass")
