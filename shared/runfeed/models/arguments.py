"""A tool call's arguments, however a model or its server has encoded them. Nothing here completes what was cut."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from runfeed.models.text import well_formed

NO_ARGUMENTS = ("", "null", "none", "undefined", "[]")
# What servers leave after the object: stray closers, and their template's tags.
LEFTOVERS = re.compile(r"[\s}\]`;]*(<[^<>]*>\s*)*")
FENCE = re.compile(r"^```\w*|```$")
LONGEST_PYTHON_LITERAL = 100_000

_DECODER = json.JSONDecoder(strict=False)  # which allows a raw line break inside a string
_SPACE = re.compile(r"\s*")


def json_object(arguments: str) -> str | None:
    """The arguments as strict JSON, or None if they are not an object."""
    value: Any = arguments
    try:
        for _ in range(3):  # a server may have encoded the object as a string, and that string again
            if isinstance(value, str):
                value = {} if value.strip().lower() in NO_ARGUMENTS else decoded(value)
        return well_formed(json.dumps(value, ensure_ascii=False, allow_nan=False)) if isinstance(value, dict) else None
    except (ValueError, TypeError, RecursionError):
        return None


def decoded(text: str) -> Any:
    """The value of JSON, or of the Python literal that some models write in its place. Else ValueError."""
    text = FENCE.sub("", text.strip()).strip()
    with suppress(ValueError, RecursionError):
        value, end = _DECODER.raw_decode(text)
        if LEFTOVERS.fullmatch(text, end):
            return value
    if len(text) <= LONGEST_PYTHON_LITERAL:
        with suppress(SyntaxError, TypeError, MemoryError, RecursionError), warnings.catch_warnings(action="ignore"):
            return json.loads(json.dumps(ast.literal_eval(text)))
    raise ValueError("not JSON")


def whole_objects(text: str) -> list[str]:
    """The JSON objects that stand one after another in the text, or none if it holds anything else."""
    objects, position = [], 0
    while (start := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            return []
        if not isinstance(value, dict):
            return []
        objects.append(text[position:end])
        position = end
    return objects
