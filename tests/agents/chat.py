"""ChatAgents for tests. A run's metadata chooses one, and each tool notes its effects in the file CHAT_EFFECTS."""

import asyncio
import os
import time
from functools import cache
from pathlib import Path

from pydantic import FilePath

from runfeed import AgentError, ChatAgent, ToolError, current_context, resumable, tool

SECRET = "postgres://admin:hunter2@db"


def effect(what):
    with Path(os.environ["CHAT_EFFECTS"]).open("a") as file:
        file.write(f"{current_context().session_id} {what}\n")


@tool
def add(a: int, b: int):
    effect(f"add {a} {b}")
    return {"sum": a + b}


@tool(approval=True)
def pay(to: str, amount: int):
    effect(f"pay {to} {amount}{current_context().metadata.get('locale', '')}")
    return f"paid {to} {amount}"


@tool(timeout=20)
async def meet():
    """Returns only once another call is running too."""
    barrier = vars(current_context()).setdefault("barrier", asyncio.Barrier(2))
    await barrier.wait()
    return "met"


@tool
def fail(how: str):
    if how == "next":
        next(iter(()))
    raise {"told": ToolError("No stock."), "fatal": AgentError("banned", "No."), "exit": SystemExit(SECRET)}.get(
        how, RuntimeError(SECRET)
    )


@tool(timeout=0.05)
async def late():
    await asyncio.Event().wait()


@tool
def big(size: int):
    return "\ud83d" + "x" * size if size else ""


@tool
def block():
    effect(f"block {os.getpid()}")
    time.sleep(120)


@tool(idempotent=True)
async def lookup():
    effect("lookup")
    if current_context().attempt == 1:
        await asyncio.Event().wait()
    return "found"


@tool
async def touch(path: Path):
    path.touch()


@tool(approval=True)
def remove(path: FilePath):
    path.unlink()


TOOLS = [add, pay, meet, fail, late, big, block, lookup, touch, remove]


@cache
def agent_named(name):
    """Made on first use, since a vendor's library takes a second to import."""
    match name:
        case "configured":
            return ChatAgent(tools=TOOLS, system=lambda ctx: f"Session {ctx.session_id}", max_steps=4)
        case "other prompt":
            return ChatAgent(tools=TOOLS[:2], system="Another deploy.")
        case "small budget":
            return ChatAgent(tools=TOOLS, context_tokens=700)
        case "bedrock":
            return ChatAgent(tools=TOOLS, model="bedrock:test.model-v1:0", system="Be brief.")
        case "bedrock without tools":
            return ChatAgent(model="bedrock:test.model-v1:0")
        case "model object":
            from pydantic_ai.models import infer_model

            spec = os.environ["RUNFEED_MODEL"].replace("openai:", "openai-chat:")
            return ChatAgent(tools=TOOLS, model=infer_model(spec))


@resumable
async def agent(ctx):
    await agent_named(ctx.metadata["agent"])(ctx)
