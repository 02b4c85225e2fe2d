"""Plays one program in the simulation, with disturbances, and collects what users and the outside world can see.

A session has three turns: one that sets up the state, the program, and one that reads the state.
"""

import asyncio
import json
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial

from runfeed import resumable
from runfeed.core.records import Job, Scope
from runfeed.core.requests import Send
from runfeed.runtime.worker import Worker
from runfeed.sessions import history, lookup, prompts, run_feed
from tests.simulation.checks import require
from tests.simulation.faults import READS
from tests.simulation.programs.interpreter import Interpreter, Ledger, first_state
from tests.simulation.scheduler import current
from tests.simulation.world import World

USER = "someone"
SCOPE = Scope.of(USER, "s")
RUN = "program"
HAND_OFF_WORKER_SECONDS = 30  # its second half, less the last 5 s, is longer than any step


@dataclass(frozen=True)
class Kill:
    position: int  # among the worker's writes and the points around each effect
    when: str  # "before" or "after"


@dataclass(frozen=True)
class HandOff:
    seconds: float  # from the program's start until the worker should look for a gap


@dataclass(frozen=True)
class Stop:
    position: int


@dataclass
class Shift:
    """One worker's time with the run."""

    disturbance: Kill | HandOff | Stop | None
    first_event: int  # how many events were stored when it began
    positions: list = field(default_factory=list)
    killed: bool = False


@dataclass
class Evidence:
    resumable: bool
    shifts: list
    ledger: Ledger
    run: dict  # as the HTTP API shows it
    approvals: list
    events: list
    messages: list  # of the program's turn, without its prompt
    state: dict  # as the next turn found it
    logged: list  # exceptions that the worker logged

    @property
    def ending(self):
        return self.run["error"]["code"] if "error" in self.run else self.run["state"]


def play(program, disturbances=(), is_resumable=True):
    """The first disturbance meets the first worker, the second its successor, and so on. Call within `simulated`."""
    world = ProgramWorld(program, disturbances, is_resumable)
    try:
        return world.run([world.user]).evidence
    finally:
        for interpreter in world.interpreters:
            interpreter.close()


class ProgramWorld(World):
    """It is its own weather: calm, but for the disturbances."""

    def __init__(self, program, disturbances, is_resumable):
        super().__init__(0, lambda _: self)
        self.program, self.is_resumable = program, is_resumable
        self.ledger, self.shifts, self.interpreters = Ledger(), {}, []
        self.evidence = self.state = None
        self._disturbances = iter(disturbances)

    def deliveries(self):
        return [0.02]

    def fault(self, process, operation):
        shift = self.shifts.get(process)
        if shift is None or operation in READS:
            return None
        shift.positions.append(operation)
        match shift.disturbance:
            case Kill(position, when) if position == len(shift.positions) - 1:
                shift.killed = True
                return f"crash {when}"
            case Stop(position) if position == len(shift.positions) - 1:
                self.start("start", lambda: prompts.cancel(self.platform(), SCOPE, RUN))
        return None

    def _settle(self):
        """Sweeps until the last turn is over. Unlike the plain world, it never changes the weather."""
        while self.evidence is None:
            require(self.scheduler.now < 300, "G4", "the run never ended")
            self.sleep(1)
            if any(shift.killed for shift in self.shifts.values()) and self.record.active:
                self._sweep()

    def _deliver(self, job, delay):
        disturbance = next(self._disturbances, None) if job["run"] == RUN else None
        seconds = HAND_OFF_WORKER_SECONDS if isinstance(disturbance, HandOff) else 900

        def work():
            platform, number = self.platform(), len(self.shifts)
            if job["run"] == RUN:
                self.shifts[current()] = Shift(disturbance, self.record.stored[SCOPE, RUN])
            agent = self.agent(number, self.scheduler.now + self.lead_in(disturbance))
            Worker(platform, agent).work(Job(**job), platform.clock.now() + seconds * 1000)

        self.start("worker", work, delay, seconds)

    def lead_in(self, disturbance):
        """How long the agent idles before its program, so that the disturbance falls on the wanted moment."""
        match disturbance:
            case HandOff(seconds):  # a worker never looks for a gap in the first half of its time
                margin = min(self.settings.handoff_seconds, HAND_OFF_WORKER_SECONDS / 2)
                return HAND_OFF_WORKER_SECONDS - margin - seconds
            case Stop(position):  # a worker hears of Stop only a few times a second
                return position * 0.07 % 0.4
        return 0

    def agent(self, worker, start_at):
        async def agent(ctx):
            if ctx.run_id == "setup":
                ctx.state.update(first_state(self.program))
            elif ctx.run_id == "reading":
                self.state = json.loads(json.dumps(ctx.state))
            else:
                if start_at > self.scheduler.now:
                    await asyncio.sleep(start_at - self.scheduler.now)
                self.interpreters.append(Interpreter(self.program, ctx, self.ledger, worker, self.boundary.point))
                await self.interpreters[-1].run(self.program)

        return resumable(agent) if self.is_resumable else agent

    def turn(self, run_id):
        request = Send.model_validate({"id": run_id, "text": run_id})
        self.request("start", lambda platform: prompts.send(platform, SCOPE, USER, request))
        while self.record.active:
            self.sleep(0.2)

    def user(self):
        self.turn("setup")
        self.turn(RUN)
        seen = self.peek(public_views)
        self.turn("reading")
        require(self.state is not None, "G11", "the next turn did not run")
        logged, self.record.surprises = self.record.surprises, []
        ledger = deepcopy(self.ledger)  # unwinding the killed workers runs more of the interpreter
        self.evidence = Evidence(self.is_resumable, list(self.shifts.values()), ledger, *seen, self.state, logged)


def public_views(platform):
    run = lookup.run_view(platform, SCOPE, lookup.existing_run(platform, SCOPE, RUN))
    approvals = lookup.status(platform, SCOPE, lookup.read(platform, SCOPE))["approvals"]
    events = [json.loads(line) for batch in run_feed.open_run(platform, SCOPE, RUN, 0) for line in batch.lines]
    page = history.older(platform, SCOPE, None, None)
    messages = page["messages"]
    while page["page"]["hasOlder"]:
        page = history.older(platform, SCOPE, page["page"]["olderCursor"], None)
        messages = page["messages"] + messages
    prompt = [message["id"] for message in messages].index(RUN)
    return run, approvals, events, list(map(partial(whole, platform), messages[prompt + 1 :]))


def whole(platform, message):
    if not message.get("truncated"):
        return message
    return message | history.blob(platform, SCOPE, message["url"].rpartition("/")[2])
