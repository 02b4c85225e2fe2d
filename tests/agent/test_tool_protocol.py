"""`ChatAgent` takes any object that is a `Tool`, and asks a `ToolSource` for the tools of each run."""

from dataclasses import dataclass, field

import pytest

from runfeed import ChatAgent, ToolError
from runfeed.errors import SetupError
from runfeed.testing import Chat, Kill, ScriptedModel, ToolCall, call

SCHEMA = {"type": "object", "properties": {"sku": {"type": "string", "pattern": "^[a-z]+$"}}, "required": ["sku"]}


@dataclass
class Remote:
    """A tool that is no function, and inherits nothing from runfeed."""

    name: str
    description: str = "Acts on an article."
    schema: dict = field(default_factory=lambda: SCHEMA)
    idempotent: bool = False
    approval: bool = False
    timeout: float | None = None
    ran: list = field(default_factory=list)

    def parse(self, arguments):
        if "sku" not in arguments:
            raise ToolError("Give a sku.")
        return arguments["sku"].upper()

    async def run(self, parsed):
        self.ran.append(parsed)
        return f"{self.name} {parsed}"


class ByUser:
    def __init__(self, **tools):
        self.by_user, self.asked = tools, []

    async def tools(self, ctx):
        self.asked.append((ctx.user, ctx.attempt))
        return self.by_user[ctx.user]


def ping() -> str:
    """Answer."""
    return "pong"


def offered(request):
    return [spec.name for spec in request.tools]


def test_the_model_gets_a_tools_own_schema_and_the_tool_what_it_parsed():
    stock, model = Remote("stock"), ScriptedModel(call("stock"), call("stock", sku="tea"), "Done.")
    turn = Chat(ChatAgent(tools=[stock]), model=model).send("Go")
    (spec,) = model.requests[0].tools
    assert (spec.name, spec.description, spec.schema) == ("stock", "Acts on an article.", SCHEMA)
    assert turn.tool_calls == [
        ToolCall("stock", {}, "Give a sku.", "invalid_arguments"),
        ToolCall("stock", {"sku": "tea"}, "stock TEA"),
    ]
    assert (turn.text, stock.ran) == ("Done.", ["TEA"])


def test_a_source_is_asked_once_for_each_run_and_its_tools_are_that_runs_alone():
    refund = Remote("refund")
    source = ByUser(ann=[refund], bob=[])
    model = ScriptedModel(*[call("refund", sku="tea"), "Done."] * 3)
    ann = Chat(ChatAgent(tools=[ping, source]), model=model, user="ann")
    turns = [ann.send("Go"), ann.other(user="bob").send("Go")]
    source.by_user["ann"] = [Remote("stock")]
    turns.append(ann.send("Again"))
    assert source.asked == [("ann", 1), ("bob", 1), ("ann", 1)]
    assert [offered(request) for request in model.requests[::2]] == [["ping", "refund"], ["ping"], ["ping", "stock"]]
    assert [turn.tool_calls[0].error for turn in turns] == [None, "unknown_tool", "unknown_tool"]
    assert refund.ran == ["TEA"]


@pytest.mark.parametrize(("idempotent", "runs", "error"), [(False, 1, "incomplete"), (True, 2, None)])
def test_the_next_worker_asks_the_source_again_and_repeats_only_an_idempotent_tool(idempotent, runs, error):
    refund = Remote("refund", idempotent=idempotent)
    source, model = ByUser(ann=[refund]), ScriptedModel(call("refund", sku="tea"), "Done.")
    turn = Chat(ChatAgent(tools=[source]), model=model, user="ann").send("Go", kill=Kill("refund"))
    assert source.asked == [("ann", 1), ("ann", 2)]
    assert (turn.text, turn.tool_calls[0].error, refund.ran) == ("Done.", error, ["TEA"] * runs)


def test_a_sources_tool_waits_for_its_approval():
    refund, model = Remote("refund", approval=True), ScriptedModel(call("refund", sku="tea"), "Done.")
    chat = Chat(ChatAgent(tools=[ByUser(ann=[refund])]), model=model, user="ann")
    assert (chat.send("Go").state, refund.ran) == ("interrupted", [])
    assert (chat.approve().text, refund.ran) == ("Done.", ["TEA"])


def test_a_source_cannot_take_the_name_of_another_tool():
    chat = Chat(ChatAgent(tools=[ping, ByUser(ann=[Remote("ping")])]), model=ScriptedModel(), user="ann")
    with pytest.raises(SetupError, match="two tools are named ping"):
        chat.send("Go")
