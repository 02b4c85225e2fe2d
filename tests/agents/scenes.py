"""Small agents, each of which tries one rule of the runtime. The prompt names a scene, as in `crashing`."""

import asyncio
import ctypes
import os
import random
from decimal import Decimal
from pathlib import Path

from runfeed import ChatAgent, current_context, resumable, tool
from runfeed.models.base import CallDelta, Finish, Text
from tests.agents.crashing import call, linger, note, result


async def pause():
    """A step for the test to strike in, once all before it is stored."""
    await current_context().step("pause", wait_here, idempotent=True)


async def wait_here():
    current_context().emit({"type": "CUSTOM", "name": "here", "value": None})
    await linger()


async def two_orders(ctx):
    async def order(who, seconds):
        await ctx.step("quote", asyncio.sleep, seconds)
        customer = {"name": who}
        receipt = await ctx.step("charge", lambda: note(f"charged {customer['name']}"))
        return f"{who}: {receipt}. "

    receipts = await asyncio.gather(order("ann", 0.2), order("bob", 0.01))
    await pause()
    yield "".join(receipts)


class Order:
    def __init__(self, name):
        self.name = name


async def any_order(ctx):
    """The tasks start in another order in each attempt, and share an object that their steps change."""
    last = Order("")

    async def charge(order, details):
        def pay():
            last.name = order.name
            return note(f"{order.name}{details['n']}")

        return f"{order.name}:{await ctx.step('charge', pay)} "

    work = [charge(Order(name), {"n": 1}) for name in "abc"]
    tasks = [*map(asyncio.create_task, work[:: (-1) ** ctx.attempt])]
    receipts = [await next_one for next_one in asyncio.as_completed(tasks)]
    await pause()
    yield "".join(sorted(receipts))


async def straying(ctx):
    """Its second attempt would charge another amount."""
    await ctx.step("charge", note, f"charge {random.random()}")
    await pause()


async def straying_in_a_closure(ctx):
    amount = random.random()
    await ctx.step("charge", lambda: note(f"charge {amount}"))
    await pause()


async def skipping(ctx):
    if ctx.attempt == 1:
        await ctx.step("charge", note, "charge")
        await pause()
    yield "Nothing was charged."


async def retelling(ctx):
    """What it says outside steps differs, which is no reason to fail."""
    yield f"Attempt {ctx.attempt}."
    await pause()


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code


async def catching(ctx):
    def decline():
        raise Declined(code=note(51))

    try:
        await ctx.step("charge", decline)
    except Declined as error:
        await pause()
        yield f"{error} ({error.code})"


async def timing_out(ctx):
    try:
        await asyncio.wait_for(ctx.step("slow", asyncio.sleep, 60), 0.2)
    except TimeoutError:
        await ctx.step("fallback", note, "fallback")
    await pause()
    yield "Done."


async def delegating(ctx):
    child = {"subagentRunId": "child"}
    yield {"type": "SUBAGENT_STARTED", **child, "name": "helper"}
    yield {"type": "TEXT_MESSAGE_CHUNK", "messageId": "its", "delta": "The child's.", **child}
    await pause()
    yield {"type": "SUBAGENT_ERROR", **child, "message": "It broke."}
    yield "The parent's."


async def money(ctx):
    price = await ctx.step("price", Decimal, "19.90")
    await pause()
    ctx.state["total"] = Decimal("12345678901234567890.10")
    yield price


async def holding_the_gil(ctx):
    """One call into C that never lets another thread run, as a bad regular expression does."""
    await pause()
    await ctx.step("hog", lambda: (note("hog"), ctypes.PyDLL(None).sleep(ctx.metadata.get("seconds", 6)))[0])
    yield "Done."


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


class Slippery:
    def __json__(self):
        return '"a"\n"b"'


class Unspeakable(Exception):
    def __str__(self):
        raise ValueError


def custom(value):
    return {"type": "CUSTOM", "name": "x", "value": value}


def loop():
    value = []
    value.append(value)
    return value


def fail(error):
    raise error


MISCHIEF = {
    "deep state": lambda ctx: ctx.state.update(deep=nested(1021)),
    "state just too deep": lambda ctx: ctx.state.update(deep=nested(250)),
    "looped state": lambda ctx: ctx.state.update(loop=loop()),
    "state that is a list": lambda ctx: setattr(ctx, "state", []),
    "deep event": lambda ctx: ctx.emit(custom(nested(900))),
    "__json__": lambda ctx: ctx.emit(custom(Slippery())),
    "a huge number": lambda ctx: ctx.emit(custom(10**5000)),
    "bad patch": lambda ctx: ctx.emit({"type": "STATE_DELTA", "delta": [1]}),
    "deep keep": lambda ctx: ctx.keep("m", nested(900)),
    "deep interrupt": lambda ctx: ctx.interrupt({"id": "a", "reason": "r", "metadata": {"a": nested(300)}}),
    "deep result": lambda ctx: nested(900),
    "endless usage": lambda ctx: [ctx.add_usage({"model": "m" * n, f"{n}Tokens": 10**n}) for n in range(3000)] and None,
    "no text": lambda ctx: fail(Unspeakable()),
}


async def mischief(ctx):
    async def do():
        return MISCHIEF[ctx.metadata["how"]](ctx)

    yield "So far."
    await ctx.step("do", do)


async def same_id(ctx):
    yield {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "Looking."}
    yield call("find", parentMessageId="m")
    yield {**result("find", "found"), "messageId": "m"}


async def announcing_twice(ctx):
    yield call("pay")
    if ctx.resume:
        yield result("pay", "paid")
    else:
        ctx.interrupt({"id": "a", "reason": "tool_call", "toolCallId": "pay"})


async def activity(ctx):
    about = {"messageId": "plan", "activityType": "PLAN"}
    yield {"type": "ACTIVITY_SNAPSHOT", **about, "content": {"done": []}}
    await pause()
    yield {"type": "ACTIVITY_DELTA", **about, "patch": [{"op": "add", "path": "/done/-", "value": "one"}]}


async def show_state(ctx):
    yield custom(ctx.state)


@tool
def add(item: str) -> str:
    """Puts an item in the cart."""
    current_context().state.setdefault("cart", []).append(item)
    return "added"


@tool
def large() -> str:
    """Gives 1.3 MB."""
    return "0123456789" * 130_000


class Shopper:
    name = "shopper"

    async def stream(self, request):
        last = request.messages[-1]
        if last.calls:
            await wait_here()
            yield Text("Done.")
        else:
            name, _, item = last.text.partition(" ")
            yield CallDelta(0, name, f'{{"item": "{item}"}}' if item else "{}")
        yield Finish()


def chat(ctx):
    """A deploy between two workers changes the prompt and the tools."""
    if ctx.attempt == 1:
        return ChatAgent(model=Shopper(), tools=[add, large])(ctx)
    return ChatAgent(model=Shopper(), tools=[tool(approval=True)(add.function)], system="New.", result_tokens=99)(ctx)


def agent(ctx):
    return globals()[ctx.metadata.get("scene", ctx.text)](ctx)


if not Path(os.environ.get("NOT_RESUMABLE_WHILE", "/nowhere")).exists():
    resumable(agent)
