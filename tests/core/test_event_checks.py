"""runfeed's event checks agree with the installed AG-UI models. Events are generated from AG-UI's own schema."""

import copy
import json
import random
import subprocess
import sys

import pytest
from ag_ui import core
from pydantic import TypeAdapter, ValidationError

from runfeed.core.event_checks import EVENTS, Fields, ListOf, Tagged, checked, checked_interrupt
from runfeed.errors import AgentError

EVENT = TypeAdapter(core.Event)
SCHEMA = EVENT.json_schema()
KINDS = SCHEMA["discriminator"]["mapping"]
RUN_IDS = {"threadId": "t", "runId": "r"}
SECRET = "a user's words"
ABSENT = object()
LARGEST = 2**53 - 1
ODD_VALUES = [
    *(ABSENT, None, True, 0, -1, 1.5, LARGEST, LARGEST + 1, -LARGEST, -LARGEST - 1),
    *("", SECRET, "/a~0/~1", "/a~2", "/a~", "\n", "user", "tool", "reasoning", "message", "text", "success"),
    *([], [1], [SECRET], [None], [{}], {}, {SECRET: None}),
]


def resolved(schema):
    name = schema.get("$ref", "").rpartition("/")[2]
    return SCHEMA["$defs"][name] if name else schema


def choices(schema):
    """What a schema allows other than null, with references and unions opened."""
    schema = resolved(schema)
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return [choice for branch in branches for choice in choices(branch)]
    return [] if schema.get("type") == "null" else [schema]


def example(schema, rng):
    """A random value that fits the schema."""
    schema = rng.choice(choices(schema))
    if "const" in schema or "enum" in schema:
        return rng.choice(schema.get("enum") or [schema["const"]])
    if "properties" in schema:
        return {
            name: example(field, rng)
            for name, field in schema["properties"].items()
            if name in schema.get("required", ()) or "const" in field or rng.random() < 0.7
        }
    if schema.get("type") == "array":
        return [example(schema["items"], rng) for _ in range(rng.randint(schema.get("minItems", 0), 2))]
    return {"string": "/a", "integer": 7, "boolean": False, "object": {"a": None}, None: [None]}[schema.get("type")]


def places(value, path=()):
    """(path, container, key) for each value inside. Lists add nothing to a path, and an object adds its kind."""
    if isinstance(value, dict):
        path = (*path, value.get("type") or value.get("op") or value.get("role"))
        for key in list(value):
            yield (*path, key), value, key
            yield from places(value[key], (*path, key))
    elif isinstance(value, list):
        for index, entry in enumerate(value):
            yield (*path, "[]"), value, index
            yield from places(entry, path)


def variants(kind):
    """Valid events, and each of them with one value changed. Every place that is reached gets every odd value."""
    rng, tried = random.Random(kind), set()
    for _ in range(150):
        event = example({"$ref": KINDS[kind]}, rng)
        yield event
        for path, container, key in places(event):
            if path in tried:
                continue
            tried.add(path)
            before = container.copy()
            for odd in ODD_VALUES:
                container[key] = odd
                if odd is ABSENT:
                    del container[key]
                yield event
                container.clear()
                container.update(before) if isinstance(container, dict) else container.extend(before)


def ag_ui_accepts(event):
    try:
        EVENT.validate_json(json.dumps(event), strict=True)
    except ValidationError:
        return False
    return True


def with_run_ids(event):
    return RUN_IDS | event if event["type"] in ("RUN_STARTED", "RUN_FINISHED") else event


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(entry) for key, entry in value.items() if entry is not None}
    return [without_nulls(entry) for entry in value] if isinstance(value, list) else value


def refusal(check, item):
    with pytest.raises(AgentError) as caught:
        check(item)
    assert caught.value.code == "invalid_event"
    return caught.value.message


@pytest.mark.parametrize("kind", KINDS)
def test_we_accept_what_ag_ui_accepts_and_nothing_else(kind):
    verdicts = set()
    for event in variants(kind):
        try:
            clean = checked(event)
        except AgentError as error:
            assert not ag_ui_accepts(event), (event, error.message)
            assert error.code == "invalid_event" and SECRET not in error.message
            verdicts.add("refused")
        else:
            assert ag_ui_accepts(with_run_ids(clean)), event
            assert without_nulls(clean) == without_nulls(event)
            verdicts.add("accepted")
    assert verdicts == {"accepted", "refused"}


def their_fields(schema, path=""):
    """The path of every field at any depth, with "!" after those that are required."""
    tag = resolved(schema).get("discriminator", {}).get("propertyName")
    for branch in resolved(schema).get("anyOf", ()):
        yield from their_fields(branch, path)
    for choice in [] if "anyOf" in resolved(schema) else choices(schema):
        if "items" in choice:
            yield from their_fields(choice["items"], path)
        inside = f"{path}/{choice['properties'][tag]['const']}" if tag else path
        for name, field in choice.get("properties", {}).items():
            yield f"{inside}.{name}" + "!" * (name == tag or name in choice.get("required", ()))
            yield from their_fields(field, f"{inside}.{name}")


def our_fields(rule, path=""):
    if isinstance(rule, ListOf):
        yield from our_fields(rule.rule, path)
    elif isinstance(rule, Tagged):
        for kind, fields in rule.kinds.items():
            yield f"{path}/{kind}.{rule.tag}!"
            yield from our_fields(fields, f"{path}/{kind}")
    elif isinstance(rule, Fields):
        for name, field in (rule.required | rule.optional).items():
            yield f"{path}.{name}" + "!" * (name in rule.required)
            yield from our_fields(field, f"{path}.{name}")


def test_we_know_every_event_type_and_every_field():
    ours, theirs = set(our_fields(Tagged("type", EVENTS))), set(their_fields(SCHEMA))
    supplied_by_the_runtime = {f"/{kind}.{name}" for kind in ("RUN_STARTED", "RUN_FINISHED") for name in RUN_IDS}
    assert ours - theirs == supplied_by_the_runtime
    assert theirs - ours == {f"{path}!" for path in supplied_by_the_runtime}


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_and_its_python_names_give_the_same_event_as_the_dict(kind):
    rng = random.Random(kind)
    for _ in range(10):
        event = example({"$ref": KINDS[kind]}, rng)
        model = EVENT.validate_python(event)
        assert checked(model) == checked(model.model_dump(mode="json")) == checked(event) == event


def result(content):
    return {"type": "TOOL_CALL_RESULT", "messageId": "m", "toolCallId": "c", "content": content}


def finished(**fields):
    return {"type": "RUN_FINISHED", **RUN_IDS, **fields}


REFUSED = {
    "its type is missing, or is not an AG-UI event type": {"type": SECRET},
    "a list is neither text": [SECRET],
    "STATE_DELTA.delta[0] must be a dict": {"type": "STATE_DELTA", "delta": [1]},
    "STATE_DELTA.delta[0].value is missing": {"type": "STATE_DELTA", "delta": [{"op": "add", "path": ""}]},
    "ACTIVITY_DELTA.patch[0].path must be a JSON Pointer": {
        "type": "ACTIVITY_DELTA",
        "messageId": "m",
        "activityType": "plan",
        "patch": [{"op": "remove", "path": SECRET}],
    },
    "content must be text or a list": result({"text": SECRET}),
    "content[0].type must be one of text, image": result([{"type": SECRET}]),
    "content[0].source.mimeType is missing": result([{"type": "image", "source": {"type": "data", "value": SECRET}}]),
    "outcome.interrupts must not be empty": finished(outcome={"type": "interrupt", "interrupts": []}),
    "interrupts[0].reason is missing": finished(outcome={"type": "interrupt", "interrupts": [{"id": SECRET}]}),
    "usage[0].inputTokens must be a whole number from 0": finished(usage=[{"inputTokens": -1}]),
    "role must be one of assistant": {"type": "TEXT_MESSAGE_START", "messageId": "m", "role": "tool"},
    "subtype must be one of tool-call, message": {"type": "REASONING_ENCRYPTED_VALUE", "subtype": SECRET},
    "parentMessageId must be text": {"type": "TOOL_CALL_CHUNK", "parent_message_id": [SECRET]},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause_and_quotes_no_value(cause):
    message = refusal(checked, REFUSED[cause])
    assert cause in message and SECRET not in message
    assert not ag_ui_accepts(REFUSED[cause])


@pytest.mark.parametrize(
    "event", [{"type": "CUSTOM", "name": "runfeed.resumed", "value": 1}, finished(timestamp="1")], ids=str
)
def test_reserved_names_and_coercions_are_refused_on_purpose(event):
    EVENT.validate_python(event)
    refusal(checked, event)


def test_the_copy_has_its_type_first_and_keeps_only_the_nulls_that_mean_something():
    patch = [{"op": "add", "path": "/a", "value": None, "from": None}]
    event = {"delta": patch, "timestamp": None, "metadata": {"a": None}, "own": 1, "type": "STATE_DELTA"}
    before = copy.deepcopy(event)
    assert list(checked(event).items()) == [
        ("type", "STATE_DELTA"),
        ("delta", [{"op": "add", "path": "/a", "value": None}]),
        ("metadata", {"a": None}),
        ("own", 1),
    ]
    assert event == before
    assert checked(core.CustomEvent(name="n", value=None)) == {"type": "CUSTOM", "name": "n", "value": None}


def test_an_interrupt():
    asked = {"id": "a", "reason": "confirmation"}
    assert checked_interrupt({**asked, "message": None}) == checked_interrupt(core.Interrupt(**asked)) == asked
    assert "interrupt.reason is missing" in refusal(checked_interrupt, {"id": "a"})
    assert "interrupt.expiresAt must be text" in refusal(checked_interrupt, {**asked, "expiresAt": 1})
    assert "interrupt must be a dict" in refusal(checked_interrupt, SECRET)


def test_ag_ui_is_not_imported():
    program = "import sys, runfeed.core.event_checks; sys.exit('ag_ui' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
