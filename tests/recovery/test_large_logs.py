"""A worker that takes a run over keeps its lease while it reads the log, even if that takes longer than a lease."""

import asyncio
import threading

import pytest

from runfeed import current_context, resumable
from runfeed.runtime.writer import SLOT_BYTES
from tests.session.agent_world import world_with
from tests.session.world import Crash

STEPS = 240
LEASE_SECONDS = 15
SECONDS_PER_READ = 0.1
READS_PER_SWEEP = 30


@pytest.fixture
def fetched():
    """The attempt and number of each step that has run."""
    return []


@pytest.fixture
def world(ministack, fetched):
    def fetch(number):
        fetched.append((current_context().attempt, number))
        return "x" * SLOT_BYTES  # too large for a slot, so each step makes an object

    @resumable
    async def agent(ctx):
        size = 0
        for number in range(STEPS + 1):
            if (ctx.attempt, number) == (1, STEPS):
                raise Crash
            size += len(await ctx.step("fetch", fetch, number))
        yield f"{size} bytes"

    with world_with(agent, ministack, lease_seconds=LEASE_SECONDS) as world:
        yield world


def test_a_takeover_keeps_its_lease_while_it_reads_a_large_log(world, fetched):
    chat = world.chat()
    chat.send("large")
    doomed = world.begin()
    asyncio.run(doomed.play())
    doomed.log.flush()  # and it never concludes
    world.sweep(after=LEASE_SECONDS + 1)

    objects, handed_over, one_at_a_time = [], [], threading.Lock()

    def read_slowly(params, **_):
        if "/chunks/" in params["Key"]:
            with one_at_a_time:
                objects.append(params["Key"])
                world.clock.advance(SECONDS_PER_READ)
                if len(objects) % READS_PER_SWEEP == 0:
                    world.sweep()
                    handed_over.append(bool(world.jobs))

    with world.hook("worker", "before-parameter-build.s3.GetObject", read_slowly):
        world.work()

    assert len(objects) * SECONDS_PER_READ > 1.5 * LEASE_SECONDS
    assert handed_over == [False] * (STEPS // READS_PER_SWEEP)
    assert len(objects) == len(set(objects)) == STEPS
    run = chat.run("large")
    assert (run["state"], run["attempt"]) == ("succeeded", 2)
    assert fetched == [*((1, number) for number in range(STEPS)), (2, STEPS)]
    assert chat.messages()[-1]["content"] == f"{(STEPS + 1) * SLOT_BYTES} bytes"
