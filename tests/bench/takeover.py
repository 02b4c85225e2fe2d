"""How long a new worker takes to catch up with a very large run, at AWS's modelled latencies."""

import json
import os
import signal
import time
from uuid import uuid4

from runfeed import resumable
from tests.bench import modelled, systems

LEASE_MS = 15_000
SHAPES = {"10,000 steps": (10_000, 10), "1,900 steps of 34 kB, 62 MiB": (1_900, 34_000)}


@resumable
async def agent(ctx):
    spec = json.loads(ctx.text)
    for number in range(spec["steps"]):
        await ctx.step("work", lambda n: str(n).ljust(spec["size"]), number)
    await ctx.step("die", die, ctx, idempotent=True)


def die(ctx):
    if ctx.attempt == 1:
        time.sleep(1)  # until the last result is stored
        os.kill(os.getpid(), signal.SIGKILL)


def takeover_ms(system, steps, size):
    session = uuid4().hex
    path = f"/v1/sessions/{session}/runs/{system.send(session, steps=steps, size=size)}"
    taken = None
    while "lastSeq" not in (run := json.loads(system.call("GET", path))):
        if run["attempt"] > 1:
            taken = taken or time.monotonic()
        time.sleep(0.1)
    assert (run["state"], run["attempt"]) == ("succeeded", 2), run
    return (time.monotonic() - taken) * 1000


def run(endpoint, report):
    with modelled.metered(endpoint) as (url, _), systems.runfeed(url, "tests.bench.takeover:agent") as system:
        for name, shape in SHAPES.items():
            report.figure(f"from takeover to commit: {name}, ms", takeover_ms(system, *shape), LEASE_MS)
