import asyncio
from contextlib import suppress

import pytest

from runfeed import ChatAgent, UnknownOutcome, resumable, tool
from runfeed.testing import Chat, Kill, ScriptedModel, call, kill_at_every_step

WHENS = ("before", "unrecorded", "after")


def paying(effects):
    async def agent(ctx):
        for number in (1, 2):
            try:
                await ctx.step("pay", effects.append, number)
                yield f"paid{number}"
            except UnknownOutcome:
                yield f"lost{number}"

    return agent


def shop(effects):
    @tool(idempotent=True)
    def price(item: str) -> int:
        """Look up a price."""
        return 4

    @tool(approval=True)
    def order(item: str) -> str:
        """Place an order."""
        effects.append(item)
        return "ordered"

    return ChatAgent(tools=[price, order])


@pytest.mark.parametrize(
    ("kill", "text", "expected"),
    [
        (Kill("pay", "before"), ["lost1", "paid2"], [2]),
        (Kill("pay", "unrecorded"), ["lost1", "paid2"], [1, 2]),
        (Kill("pay", "after"), ["paid1", "paid2"], [1, 2]),
        (Kill("pay", "before", occurrence=2), ["paid1", "lost2"], [1]),
        ([Kill("pay", "before"), Kill("pay", "before", 2)], ["lost1", "lost2"], []),
    ],
)
def test_a_new_worker_takes_over(kill, text, expected):
    effects = []
    turn = Chat(resumable(paying(effects))).send("a", kill=kill)
    assert (turn.text.split(), effects, turn.steps) == (text, expected, ["pay", "pay"])
    assert turn.attempts == (2 if isinstance(kill, Kill) else 3)


@pytest.mark.parametrize("when", WHENS)
def test_an_agent_that_is_not_resumable_is_lost_and_its_session_goes_on(when):
    effects = []
    chat = Chat(paying(effects))
    assert chat.send("a", kill=Kill("pay", when)).error["code"] == "worker_lost"
    assert effects == [1] * (when != "before")
    assert chat.send("b").state == "succeeded"


@pytest.mark.parametrize("when", WHENS)
def test_a_dead_worker_stores_nothing_and_begins_no_step(when):
    effects = []

    async def stubborn(ctx):
        with suppress(BaseException):
            await ctx.step("first", lambda: None)
        ctx.state["ghost"] = True
        with suppress(BaseException):
            ctx.emit("ghost")
        with suppress(BaseException):
            await ctx.step("second", effects.append, "ghost", idempotent=True)

    chat = Chat(stubborn)
    turn = chat.send("a", kill=Kill("first", when))
    assert (turn.error["code"], effects, chat.state) == ("worker_lost", [], {})
    assert "ghost" not in str(turn.events)


def test_a_parallel_step_does_not_begin_after_the_kill():
    effects = []

    async def both(ctx):
        await asyncio.gather(*(ctx.step(name, effects.append, name) for name in "ab"))

    Chat(both).send("a", kill=Kill("a", "before"))
    assert effects == []


def test_a_run_that_kills_every_worker_is_given_up():
    turn = Chat(ChatAgent(), model=ScriptedModel("Hi")).send("a", kill=[Kill("model")] * 6)
    assert turn.error["code"] == "gave_up"


@pytest.mark.parametrize("kill", [Kill("prize"), Kill("price", occurrence=2)])
def test_a_kill_that_matches_no_step_lists_the_steps(kill):
    with pytest.raises(AssertionError, match=r"never came to Kill.*: model, price, model"):
        Chat(shop([]), model=ScriptedModel(call("price", item="tea"), "4")).send("a", kill=kill)


@pytest.mark.slow
def test_every_step_of_every_turn_is_tried():
    effects = []

    def scenario(chat):
        effects.clear()
        first, second = chat.send("Tea"), chat.approve()
        assert (second.text, first.attempts + second.attempts) == ("Ordered.", 3 if chat.kill else 2)
        assert effects == ([] if chat.kill == Kill("order", "before") else ["tea"])

    model = ScriptedModel(call("price", item="tea"), call("order", item="tea"), "Ordered.")
    steps = [("model", 1), ("price", 1), ("model", 2), ("order", 1), ("model", 1)]
    tried = kill_at_every_step(shop(effects), scenario, model=model)
    assert tried == [Kill(name, when, occurrence) for name, occurrence in steps for when in WHENS]


@pytest.mark.slow
def test_nested_parallel_and_failing_steps_are_tried():
    @resumable
    async def agent(ctx):
        async def outer(number):
            return await ctx.step("inner", abs, -number, idempotent=True)

        with suppress(ValueError):
            await ctx.step("bad", int, "x", idempotent=True)
        yield str(await asyncio.gather(*(ctx.step("outer", outer, number, idempotent=True) for number in (1, 2))))

    def scenario(chat):
        assert chat.send("a").text == "[1, 2]"

    assert len(kill_at_every_step(agent, scenario)) == 15


def test_a_failure_names_its_point():
    effects = []

    @resumable
    async def careless(ctx):
        await ctx.step("pay", effects.append, 1, idempotent=True)

    def scenario(chat):
        effects.clear()
        chat.send("a")
        assert effects == [1]

    with pytest.raises(AssertionError, match=r"Kill\(step='pay', when='unrecorded', occurrence=1\) in turn 1"):
        kill_at_every_step(careless, scenario)
    with pytest.raises(AssertionError, match="ran no step"):
        kill_at_every_step(careless, lambda chat: None)
