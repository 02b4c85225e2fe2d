"""A steer reaches an agent that never has a moment without a running step."""

import asyncio

import pytest

from runfeed import resumable
from tests.session.agent_world import world_with

POOL = 3
TASKS = 30
STEERED_IN = 5


@pytest.mark.parametrize("idempotent", [False, True], ids=["once", "idempotent"])
def test_a_busy_pool_finishes_its_steps_and_begins_no_more(ministack, idempotent):
    began, ended = [], []
    tasks, one_at_a_time, refilled = iter(range(TASKS)), asyncio.Lock(), asyncio.Event()

    async def perform(number):
        """Steps end one at a time, so each is replaced while the others still run."""
        began.append(number)
        if number == STEERED_IN + POOL - 1:
            refilled.set()
        async with one_at_a_time:
            if number == STEERED_IN:
                await refilled.wait()
                chat.send("turn", ifBusy="steer")
                attempt.watch()
            await asyncio.sleep(0.01)
        ended.append(number)

    async def keep_busy(ctx):
        for number in tasks:
            await ctx.step(f"task {number}", perform, number, idempotent=idempotent)

    @resumable
    async def agent(ctx):
        if ctx.text == "work":
            await asyncio.gather(*(keep_busy(ctx) for _ in range(POOL)))

    with world_with(agent, ministack) as world:
        chat = world.chat()
        chat.send("first", "work")
        attempt = world.begin()
        world.finish(attempt)
        world.work()

        assert began == ended == list(range(STEERED_IN + POOL))
        assert chat.turns() == [("first", "cancelled"), ("turn", "succeeded")]
