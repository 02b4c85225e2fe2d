"""DynamoDB items as plain values, and the expressions that read and change them."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from runfeed.core.codec import Json, dumps, loads
from runfeed.core.records import AtMost


def attribute(value: object) -> Json:
    """Numbers, flags and ASCII are stored as themselves. All else is JSON, which can carry any text."""
    if isinstance(value, bool):
        return {"BOOL": value}
    if isinstance(value, int):
        return {"N": str(value)}
    if isinstance(value, str) and value.isascii():
        return {"S": value}
    return {"B": dumps(value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value)}


def to_item(values: Mapping[str, object]) -> Json:
    return {name: attribute(value) for name, value in values.items() if value is not None}


def from_item(item: Json) -> Json:
    return {name: _value(stored) for name, stored in item.items()}


def _value(stored: Json) -> Any:
    ((kind, value),) = stored.items()
    return int(value) if kind == "N" else loads(value) if kind == "B" else value


def conditions(**expected: object) -> Json:
    """Each attribute has the given value or one of a tuple, is `AtMost` a number, or is absent for None."""
    clauses: list[str] = []
    values: Json = {}
    for name, allowed in expected.items():
        if allowed is None:
            clauses.append(f"attribute_not_exists(#{name})")
            continue
        if isinstance(allowed, AtMost):
            clauses.append(f"#{name} <= :{name}0")
            values[f":{name}0"] = attribute(allowed.limit)
            continue
        options = {
            f":{name}{n}": option for n, option in enumerate(allowed if isinstance(allowed, tuple) else [allowed])
        }
        clauses.append(f"#{name} IN ({', '.join(options)})")
        values |= to_item(options)
    names = {f"#{name}": name for name in expected}
    expression = {"ConditionExpression": " AND ".join(clauses), "ExpressionAttributeNames": names}
    return {**expression, "ExpressionAttributeValues": values} if values else expression


def assignments(condition: Json, fields: Mapping[str, object], increment: str | None = None) -> Json:
    """A conditional update that sets the fields, and removes those that are None."""
    values = to_item({f":{name}": value for name, value in fields.items()})
    sets = [f"#{name[1:]} = {name}" for name in values]
    removes = [f"#{name}" for name, value in fields.items() if value is None]
    if increment:
        sets.append(f"#{increment} = #{increment} + :one")
        values[":one"] = attribute(1)
    parts = [f"{verb} {', '.join(terms)}" for verb, terms in (("SET", sets), ("REMOVE", removes)) if terms]
    names = {f"#{name}": name for name in (*fields, increment) if name}
    return {
        "UpdateExpression": " ".join(parts),
        "ConditionExpression": condition["ConditionExpression"],
        "ExpressionAttributeNames": condition["ExpressionAttributeNames"] | names,
        "ExpressionAttributeValues": condition.get("ExpressionAttributeValues", {}) | values,
    }
