"""JSON for the values that plain JSON would change: decimals, tuples, and dicts whose keys are not strings.

Each becomes an object with the key "$". A dict that has this key itself is written as pairs, so there is no doubt.
"""

from decimal import Decimal
from typing import Any


def encode(value: Any) -> Any:
    if isinstance(value, Decimal):
        return {"$": "decimal", "of": str(value)}
    if isinstance(value, tuple):
        return {"$": "tuple", "of": [*map(encode, value)]}
    if isinstance(value, dict):
        if all(isinstance(key, str) and key != "$" for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"$": "pairs", "of": [[key, encode(item)] for key, item in value.items()]}
    return [*map(encode, value)] if isinstance(value, list) else value


def decode(value: Any) -> Any:
    match value:
        case {"$": "decimal", "of": digits}:
            return Decimal(digits)
        case {"$": "tuple", "of": items}:
            return tuple(map(decode, items))
        case {"$": "pairs", "of": pairs}:
            return {key: decode(item) for key, item in pairs}
        case dict():
            return {key: decode(item) for key, item in value.items()}
    return [*map(decode, value)] if isinstance(value, list) else value
