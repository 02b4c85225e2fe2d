"""Runs a program against `ctx`, as an agent's author would have written it, and notes what really happened."""

import asyncio
from dataclasses import dataclass, field

from runfeed import AgentError, StepFailed
from tests.simulation.programs import tree

POOL_SIZE = 2
ERRORS = {"ValueError": ValueError, "AgentError": AgentError}


@dataclass
class Execution:
    """One entry into a step's function."""

    step: int
    worker: int
    ending: str | None = None  # "returned", "raised" as the program says, or "broken" by some other exception
    delivered: bool = False  # its caller has heard of the ending


@dataclass
class Ledger:
    """The outside world, which no change of worker can take back."""

    effects: list = field(default_factory=list)  # the order that each effect was given
    executions: list = field(default_factory=list)
    ended: list = field(default_factory=list)  # executions, in the order in which they ended
    messages: dict = field(default_factory=dict)  # a message's id -> its node
    moments: list = field(default_factory=list)  # when a step was called, began or ended, in seconds from the start
    wrong_errors: list = field(default_factory=list)  # replayed exceptions that `except StepFailed` would miss


def first_state(program):
    doomed = [node for node in tree.walk(program) if isinstance(node, tree.Change) and node.how == "delete"]
    return {"cart": [], "basket": [], "count": 0, **{f"old{node.id}": True for node in doomed}}


def tagged(node):
    return {"subagentRunId": f"sub{node.subagent}"} if node.subagent else {}


class Interpreter:
    """One attempt at a program. `point(name)` marks a place where the worker may be killed."""

    def __init__(self, program, ctx, ledger, worker, point):
        self.ctx, self.ledger, self.worker, self.point = ctx, ledger, worker, point
        self.nodes = {node.id: node for node in tree.walk(program)}
        self.basket = ctx.state["basket"]  # a reference that is taken once and used much later
        self.results, self.message_ids, self.executions = {}, {}, {}
        self.coroutines = []
        self.started = asyncio.get_running_loop().time()

    def say(self, node, value=None):
        self.ctx.emit(f"w{node.id} " if value is None else f"w{node.id}={value} ")

    def emit(self, kind, **fields):
        self.ctx.emit({"type": kind, **fields})

    def note_moment(self):
        self.ledger.moments.append(asyncio.get_running_loop().time() - self.started)

    async def run(self, node):
        match node:
            case tree.Step():
                await self.call_step(node)
            case tree.Parallel():
                await getattr(self, node.how)(node.body)
            case tree.AsCompleted():
                await self.as_completed(node.body[:-1], node.body[-1].body)
            case tree.Race():
                await self.race(node)
            case tree.Timeout():
                await self.timeout(node)
            case tree.Message():
                await self.message(node)
            case tree.Subagent():
                self.emit("SUBAGENT_STARTED", subagentRunId=f"sub{node.id}", name="child")
                await self.in_order(node.body)
                reason = {"message": "It went wrong."} if node.ending == "SUBAGENT_ERROR" else {}
                self.emit(node.ending, subagentRunId=f"sub{node.id}", **reason)
            case tree.Block():
                await self.in_order(node.body)
            case tree.Sleep():
                await asyncio.sleep(node.seconds)
            case _:
                self.act(node)

    async def in_order(self, nodes):
        for node in nodes:
            await self.run(node)

    def act(self, node):
        ctx = self.ctx
        match node:
            case tree.Say():
                self.say(node)
            case tree.Show():
                self.say(node, self.results[node.step])
            case tree.Read():
                self.say(node, ",".join([str(ctx.state["count"]), *ctx.state["cart"]]))
            case tree.Write():
                message_id = self.message_ids[node.message]
                self.emit("TEXT_MESSAGE_CONTENT", messageId=message_id, delta=f"w{node.id} ", **tagged(node))
            case tree.Call():
                call = {"toolCallId": f"call{node.id}", **tagged(node)}
                parent = {"parentMessageId": self.message_ids[node.parent]} if node.parent else {}
                self.emit("TOOL_CALL_START", toolCallName="tool", **call, **parent)
                self.emit("TOOL_CALL_ARGS", delta=f'"w{node.id}"', **call)
                self.emit("TOOL_CALL_END", **call)
            case tree.Result():
                ids = {"messageId": f"result{node.id}", "toolCallId": f"call{node.call}"}
                self.emit("TOOL_CALL_RESULT", content=f"w{node.id}", **ids, **tagged(node))
            case tree.Custom():
                self.emit("CUSTOM", name="mark", value=node.id)
            case tree.Change():
                self.change(node, ctx.state)
            case tree.Usage():
                ctx.add_usage({"inputTokens": node.id, "outputTokens": 1, "model": "m"})
            case tree.Interrupt():
                ctx.interrupt({"id": f"question{node.id}", "reason": "input_required", "message": "Go on?"})
            case tree.Raise(error="ValueError"):
                raise ValueError(f"scripted{node.id}")
            case tree.Raise():
                raise AgentError("scripted", f"scripted{node.id}")

    def change(self, node, state):
        entry = f"s{node.id}"
        match node.how:
            case "append":
                state["cart"].append(entry)
            case "count":
                state["count"] += 1
            case "set":
                state[entry] = {"by": node.id}
            case "overwrite":
                state["last"] = entry
            case "delete":
                del state[f"old{node.id}"]
            case "nested":
                state.setdefault("profile", {}).setdefault("tags", []).append(entry)
            case "reference":
                self.basket.append(entry)

    async def call_step(self, node, branch=None):
        order = {"step": node.id, "after": self.results.get(node.after), "branch": branch}
        call = (lambda: self.begin(order),) if node.closure else (self.perform, order)
        self.note_moment()
        try:
            self.results[node.id] = await self.ctx.step(node.name, *call, idempotent=node.idempotent)
        except Exception as error:
            self.note_delivery(node)
            if not isinstance(error, ERRORS.get(node.catches, ())) or getattr(error, "code", "scripted") != "scripted":
                raise
            if node.id not in self.executions and not isinstance(error, StepFailed | AgentError):
                self.ledger.wrong_errors.append(repr(error))
            self.results[node.id] = str(error).replace(" ", "_")
        else:
            self.note_delivery(node)

    def note_delivery(self, node):
        if node.id in self.executions and not self.ctx.stopping.is_set():
            self.executions[node.id].delivered = True

    def begin(self, order):
        self.coroutines.append(self.perform(order))
        return self.coroutines[-1]

    def close(self):
        """A worker may die between calling a closure and awaiting it, and Python would warn of that coroutine."""
        for coroutine in self.coroutines:
            coroutine.close()

    async def perform(self, order):
        step = self.nodes[order["step"]]
        execution = self.executions[step.id] = Execution(step.id, self.worker)
        self.ledger.executions.append(execution)
        self.note_moment()
        try:
            for node in step.body:
                await (self.effect(node, order) if isinstance(node, tree.Effect) else self.run(node))
        except Exception as error:
            self.note_end(execution, "raised" if "scripted" in repr(error) else "broken")
            raise
        self.note_end(execution, "returned")
        return f"r{step.id}<{order['after']}" if order["after"] else f"r{step.id}"

    def note_end(self, execution, ending):
        if not self.ctx.stopping.is_set():
            execution.ending = ending
            self.ledger.ended.append(execution)
            self.note_moment()

    async def effect(self, node, order):
        self.point("before the effect")
        self.ledger.effects.append(dict(order))
        self.point("after the effect")
        await asyncio.sleep(node.seconds)

    async def message(self, node):
        message_id = self.message_ids[node.id] = self.ctx.new_id() if node.new_id else f"message{node.id}"
        self.ledger.messages[message_id] = node.id
        self.emit("TEXT_MESSAGE_START", messageId=message_id, role="assistant", **tagged(node))
        await self.in_order(node.body)
        self.emit("TEXT_MESSAGE_END", messageId=message_id, **tagged(node))

    async def gather(self, branches):
        await asyncio.gather(*map(self.run, branches))

    async def task_group(self, branches):
        async with asyncio.TaskGroup() as group:
            for branch in branches:
                group.create_task(self.run(branch))

    async def semaphore(self, branches):
        permits = asyncio.Semaphore(POOL_SIZE)

        async def limited(branch):
            async with permits:
                await self.run(branch)

        await asyncio.gather(*map(limited, branches))

    async def workers(self, branches):
        waiting = list(branches)

        async def pull():
            while waiting:
                await self.run(waiting.pop(0))

        await asyncio.gather(*(pull() for _ in range(POOL_SIZE)))

    async def as_completed(self, branches, reports):
        async def labelled(branch):
            await self.run(branch)
            return branch.id

        for index, finished in enumerate(asyncio.as_completed(map(labelled, branches))):
            branch = await finished
            self.say(reports[2 * index], branch)
            await self.call_step(reports[2 * index + 1], branch)

    async def race(self, node):
        quick, slow = tasks = [asyncio.create_task(self.run(step)) for step in node.body]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.gather(quick, slow, return_exceptions=True)
        for task in tasks:
            if task in done:
                task.result()
        self.say(node, "quick" if quick in done else "slow")

    async def timeout(self, node):
        try:
            await asyncio.wait_for(self.run(node.body[0]), node.seconds)
        except TimeoutError:
            self.say(node, "expired")
        else:
            self.say(node, "in_time")
