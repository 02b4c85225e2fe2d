"""The agents of the recorded sessions. They use only the documented API, so the release and today's code run both.

A run that has to be live at a kill waits for ever in its first attempt, and goes straight on in a later one.
"""

import asyncio
import os

from runfeed import AgentError, ChatAgent, ToolError, current_context, resumable, tool

EFFECTS = "RELEASED_EFFECTS"  # names the file in which each effect is noted
WAITING = {"type": "CUSTOM", "name": "waiting", "value": True}


def effect(name):
    with open(os.environ[EFFECTS], "a") as file:
        file.write(f"{current_context().session_id} {name}\n")
    return f"{name} done"


async def wait_for_the_kill():
    ctx = current_context()
    ctx.emit(WAITING)
    if ctx.attempt == 1:
        await asyncio.Event().wait()


@tool
def weather(city: str) -> str:
    """Look up the weather."""
    if city == "Atlantis":
        raise ToolError("No such city.")
    return f"Rain in {city}"


@tool(approval=True)
def order(item: str) -> str:
    """Place an order."""
    return effect(f"order {item}")


@tool
async def ship() -> str:
    """Ship the order."""
    shipped = effect("ship")
    await wait_for_the_kill()
    return shipped


chat = ChatAgent(tools=[weather, order, ship], system="Be brief.")


async def look(ctx):
    """Reports all that an agent can know of the past."""
    older = []
    while page := await ctx.older():
        older = page + older
    ctx.emit({"type": "CUSTOM", "name": "seen", "value": {"history": ctx.history, "older": older, "state": ctx.state}})


async def remember(ctx):
    """No step follows what it keeps, so the release stored that with the run's last event."""
    await ctx.step("note", effect, "note")
    message = ctx.new_id()
    ctx.emit({"type": "TEXT_MESSAGE_CHUNK", "messageId": message, "delta": "Noted.", "metadata": {"mood": "calm"}})
    ctx.keep(message, {"note": ctx.text})
    ctx.state["notes"] = [*ctx.state.get("notes", []), ctx.text]
    ctx.add_usage({"inputTokens": 9, "outputTokens": 4, "model": "own"})


async def draw(ctx):
    """Runs only on the release, which took any list as a result, even one that is not made of content parts."""
    picture = {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}}
    for content in [{"type": "text", "text": "A cat"}, picture], [{"type": "text", "text": "Long " * 150}], [1, {}]:
        call = ctx.new_id()
        ctx.emit({"type": "TOOL_CALL_CHUNK", "toolCallId": call, "toolCallName": "draw", "delta": "{}"})
        ctx.emit({"type": "TOOL_CALL_RESULT", "messageId": ctx.new_id(), "toolCallId": call, "content": content})
    thought = ctx.new_id()
    ctx.emit({"type": "REASONING_MESSAGE_CHUNK", "messageId": thought, "delta": "Hm."})
    ctx.emit({"type": "REASONING_ENCRYPTED_VALUE", "subtype": "message", "entityId": thought, "encryptedValue": "x"})
    ctx.emit({"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/drawn", "value": 1}]})
    ctx.emit("Drawn.")


async def fail(ctx):
    ctx.emit("Half an answer")
    raise AgentError("asked_to_fail", "You asked me to fail.")


async def pay(ctx):
    ctx.emit("Charging. ")
    receipt = await ctx.step("charge", effect, "charge")
    ctx.emit(f"Receipt: {receipt}. ")
    await wait_for_the_kill()
    await ctx.step("mail", effect, "mail")
    ctx.emit("Mailed.")


async def plain(ctx):
    """Not resumable. A prompt's first word picks what to do, and any other prompt goes to the model."""
    own = {"look": look, "remember": remember, "draw": draw, "fail": fail, "pay": pay}
    await own.get(ctx.text.partition(" ")[0], chat)(ctx)


@resumable
async def durable(ctx):
    await plain(ctx)
