import asyncio
import json
import socket
from datetime import date
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

from runfeed import ChatAgent, Context, ToolError, tool
from runfeed.agents import builtin
from runfeed.agents.toolbox import parse
from runfeed.errors import SetupError
from runfeed.models.base import CallDelta, Message, Request, ToolSpec
from runfeed.models.demo import Demo


class Cabin(Enum):
    ECONOMY = "economy"
    FIRST = "first"


class Guest(BaseModel):
    name: str
    age: int = Field(gt=17)
    friends: list["Guest"]


@tool
def book(
    city: Annotated[str, Field(description="Where to")],
    day: date,
    guests: list[Guest],
    cabin: Cabin,
    unit: Literal["c", "f"],
    share: Annotated[float, Field(gt=0, lt=1)],
    place: tuple[int, str],
    _id: UUID,
    schema: bool | None,
    nights: int = Field(default=2, description="How long"),
):
    """Book a trip."""
    return {"city": city, "day": day, "nights": nights}


def demo_calls(prompt, tools):
    async def gather():
        request = Request(
            "", [Message("user", prompt)], [ToolSpec(each.name, each.description, each.schema) for each in tools]
        )
        return {p.name: p.delta async for p in Demo(0).stream(request) if isinstance(p, CallDelta)}

    return asyncio.run(gather())


def test_the_demo_model_calls_a_users_tool_with_arguments_of_its_types():
    parsed = parse(book, demo_calls("Two nights in New York please", [book])["book"])
    assert (parsed["city"], parsed["cabin"], parsed["nights"]) == ("New York", Cabin.ECONOMY, 2)
    assert isinstance(parsed["guests"][0], Guest) and isinstance(parsed["day"], date)
    assert json.loads(asyncio.run(book.run(parsed))) == {"city": "New York", "day": "2030-01-15", "nights": 2}
    assert book.description == "Book a trip."
    assert book.schema["properties"]["city"]["description"] == "Where to"


@pytest.mark.parametrize(
    ("prompt", "name", "arguments"),
    [
        ("hello", "calculator", {"expression": "6 * 7"}),
        ("what is 12 * (3 + 4)?", "calculator", {"expression": "12 * (3 + 4)"}),
        ("Something SLOW", "wait", {"seconds": 8}),
        ("what time is it", "clock", {}),
        ("email", "send_email", {"to": "someone@example.com", "subject": "Hello from runfeed"}),
    ],
)
def test_the_demo_models_words(prompt, name, arguments):
    tools = [builtin.calculator, builtin.clock, builtin.send_email, builtin.wait]
    assert {key: json.loads(value) for key, value in demo_calls(prompt, tools).items()} == {name: arguments}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("{", "JSON"), ("[1]", "JSON"), ("", "seconds"), ('{"seconds":"x"}', "seconds"), ('{"seconds":1,"b":2}', "b")],
)
def test_bad_arguments_name_the_cause(arguments, cause):
    with pytest.raises(ToolError, match=cause):
        parse(builtin.wait, arguments)


def test_the_calculator_does_arithmetic_and_nothing_else():
    assert [asyncio.run(builtin.calculator(e)) for e in ("12*(3+4)", "2^10", " -1 ÷ 4")] == ["84", "1024", "-0.25"]
    for expression in "9**9**9", "1/0", "len('a')", "'a'*3", "(-1)**.5", "", "\0":
        with pytest.raises(ToolError):
            asyncio.run(builtin.calculator(expression))


def test_a_tool_that_cannot_work_is_refused_when_it_is_declared():
    def untyped(connection: socket.socket): ...
    def starred(*values): ...
    def wants_context(ctx: Context): ...
    def yields():
        yield

    for function in untyped, starred, wants_context, yields, lambda: 1:
        with pytest.raises(SetupError, match=function.__name__):
            tool(function)
    with pytest.raises(SetupError, match="two tools"):
        ChatAgent(tools=[book, tool(name="book")(lambda: 1)])
