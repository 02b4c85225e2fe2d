"""G10 for the ways in which people write Python: objects, closures, sets of tasks, and plain data in the state."""

import asyncio
import time
from dataclasses import dataclass
from decimal import Decimal

import pytest

from runfeed import AgentError, ChatAgent, current_context, resumable, tool
from runfeed.runtime import replayer
from runfeed.testing import Chat, Kill, ScriptedModel, call

CHARGED = []
AT_THE_END = Kill("last", "after")


def play(body, kill=()):
    """What users and the outside world see of an agent that runs `body` and one more step."""

    @resumable
    async def agent(ctx):
        answer = await body(ctx)
        await ctx.step("last", int)
        yield str(answer)

    CHARGED.clear()
    chat = Chat(agent)
    turn = chat.send("go", kill=kill)
    return turn.error["code"] if turn.error else turn.text, chat.state, sorted(CHARGED)


@dataclass(slots=True)
class Order:
    who: str

    async def charge(self):
        CHARGED.append(self.who)
        return f"receipt-{self.who}"


async def completion_order_under_a_semaphore(ctx):
    permits = asyncio.Semaphore(2)

    async def one(order):
        async with permits:
            return order.who, await ctx.step("charge", order.charge)

    return [await next_one for next_one in asyncio.as_completed([one(Order(who)) for who in "abcdef"])]


async def a_set_of_finished_tasks(ctx):
    done, _ = await asyncio.wait([asyncio.create_task(ctx.step("quote", str, number)) for number in range(6)])
    return sorted([await ctx.step("save", str, task.result()) for task in done])


async def methods_in_another_order(ctx):
    steps = {who: ctx.step("charge", Order(who).charge) for who in ("ab" if ctx.attempt == 1 else "ba")}
    return sorted(zip(steps, await asyncio.gather(*steps.values()), strict=True))


async def defaults_in_another_order(ctx):
    steps = {}
    for who in "ab" if ctx.attempt == 1 else "ba":

        async def charge(*, who=who):
            return await Order(who).charge()

        steps[who] = ctx.step("charge", charge)
    return sorted(zip(steps, await asyncio.gather(*steps.values()), strict=True))


async def a_counter_that_the_step_assigns(ctx):
    tries = 0

    def send():
        nonlocal tries
        tries += 1

    for _ in range(3):
        await ctx.step("send", send)


async def a_wait_that_ran_out(ctx):
    release = asyncio.Event()
    task = asyncio.create_task(ctx.step("work", release.wait))
    done, _ = await asyncio.wait([task], timeout=0.05)
    release.set()
    await task
    return "on time" if done else "late"


def paying(pay):
    async def plain_orders_in_the_state(ctx):
        ctx.state["orders"] = [{"who": "a"}, {"who": "b"}]
        orders = ctx.state["orders"]
        await asyncio.gather(ctx.step("pay", pay, orders[0], 0.01), ctx.step("pay", pay, orders[1], 0.05))
        orders[0]["shipped"] = True
        return orders

    return pytest.param(plain_orders_in_the_state, id=pay.__name__)


async def paid_in_a_task(order, seconds):
    await asyncio.sleep(seconds)
    order["paid"] = True


def paid_in_a_thread(order, seconds):
    time.sleep(seconds)
    order["paid"] = True


async def a_change_beside_a_running_step(ctx):
    log = ctx.state["log"] = []
    task = asyncio.create_task(ctx.step("slow", asyncio.sleep, 0.1))
    await asyncio.sleep(0.02)
    log.append("waiting")
    await task


async def values_that_json_would_change(ctx):
    await ctx.step("price", lambda: ctx.state.update(price=Decimal("19.90"), paid={7: True}, size=(1, 2)))
    return ctx.state["price"] * 2, 7 in ctx.state["paid"], ctx.state["size"]


async def a_wait_after_other_work(ctx):
    await asyncio.to_thread(time.sleep, 0.02)
    return await a_wait_that_ran_out(ctx)


async def a_wait_within_a_step(ctx):
    async def outer():
        answer = await a_wait_that_ran_out(ctx)
        await ctx.step("last", int)
        return answer

    return await ctx.step("outer", outer, idempotent=True)


async def a_batch_taken_and_reset(ctx):
    batch = ctx.state["cart"] = ["tea", "jam"]
    await ctx.step("reset", lambda: ctx.state.update(cart=[]))
    return batch


async def an_object_held_twice(ctx):
    current = ctx.state["current"] = {"tries": 0, "log": []}
    ctx.state["all"] = [current]

    async def work():
        current["tries"] += 1
        current["log"].append("tried")

    await ctx.step("work", work)
    await ctx.step("work", work)


@pytest.mark.parametrize(
    "body",
    [
        completion_order_under_a_semaphore,
        a_set_of_finished_tasks,
        methods_in_another_order,
        defaults_in_another_order,
        a_counter_that_the_step_assigns,
        a_wait_that_ran_out,
        paying(paid_in_a_task),
        paying(paid_in_a_thread),
        a_change_beside_a_running_step,
        values_that_json_would_change,
        a_wait_after_other_work,
        a_wait_within_a_step,
        a_batch_taken_and_reset,
        an_object_held_twice,
    ],
)
def test_a_takeover_changes_nothing(body):
    assert play(body, AT_THE_END) == play(body)


def test_a_step_that_went_to_another_object_is_not_run_for_its_own():
    async def body(ctx):
        return [await ctx.step("charge", Order(who).charge) for who in ("ab" if ctx.attempt == 1 else "ba")]

    assert play(body, Kill("charge", "after")) == ("replay_diverged", {}, ["a"])


def test_a_list_that_a_step_filled_is_not_taken_for_empty():
    async def body(ctx):
        found = []
        await ctx.step("search", lambda: found.append("tea"))
        return found

    assert (play(body)[0], play(body, AT_THE_END)[0]) == ("['tea']", "replay_diverged")


def test_an_agent_that_waits_for_a_finished_step_to_feed_it_does_not_hang(monkeypatch):
    monkeypatch.setattr(replayer, "_IDLE_PATIENCE_SECONDS", 0)

    async def body(ctx):
        words = asyncio.Queue()

        async def produce():
            words.put_nowait("hello")

        return (await asyncio.gather(words.get(), ctx.step("model", produce)))[0]

    assert (play(body)[0], play(body, AT_THE_END)[0]) == ("hello", "replay_diverged")


@pytest.mark.parametrize("kill", [(), Kill("spend", "after"), Kill("spend", "after", 2)])
def test_a_failed_run_keeps_its_steps_changes_and_what_they_rest_on(kill):
    async def body(ctx):
        def spend():
            ctx.state["credits"] -= 30

        ctx.state["credits"] = ctx.state.get("credits", 0) + 100
        await ctx.step("spend", spend)
        await ctx.step("spend", spend)
        ctx.state["mailed"] = True
        await ctx.step("mail", int)
        raise AgentError("closed", "The shop is closed.")

    assert play(body, kill) == ("closed", {"credits": 40}, [])


@pytest.mark.parametrize("kill", [(), Kill("add", "after", 2), Kill("model", "before", 2)])
def test_parallel_tools_that_edit_one_line_count_once_each(kill):
    @tool(idempotent=True)
    async def add(seconds: float) -> str:
        """Add tea to the cart."""
        lines = current_context().state.setdefault("cart", {"lines": []})["lines"]
        await asyncio.sleep(0)
        if lines:
            lines[0]["count"] += 1
        else:
            lines.append({"item": "tea", "count": 1})
        await asyncio.sleep(seconds)
        return "added"

    model = ScriptedModel([call("add", seconds=0.2), call("add", seconds=0)], "Two teas.")
    chat = Chat(ChatAgent(tools=[add]), model=model)
    chat.send("Two teas", kill=kill)
    assert chat.state == {"cart": {"lines": [{"item": "tea", "count": 2}]}}
