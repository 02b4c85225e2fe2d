"""Runs a Strands agent. Needs the extra `runfeed[strands]`."""

import json
import re
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing
from typing import Any

from pydantic import ValidationError
from strands import Agent
from strands.handlers.callback_handler import PrintingCallbackHandler, null_callback_handler
from strands.hooks import AfterModelCallEvent, AfterToolCallEvent
from strands.types.exceptions import ContextWindowOverflowException

from runfeed.adapters.framework_run import FrameworkRun
from runfeed.agents.results import TOOL_FAILED
from runfeed.core.codec import Json
from runfeed.errors import AgentError, SetupError, ToolError
from runfeed.logs import logger
from runfeed.models import failures
from runfeed.models.base import CallDelta, ContextOverflow, Finish, Message, ModelError, Reasoning, Source, Text
from runfeed.runtime.context import Context

USAGE = {
    "inputTokens": "inputTokens",
    "outputTokens": "outputTokens",
    "cacheReadInputTokens": "cachedInputTokens",
    "cacheWriteInputTokens": "cacheWriteInputTokens",
}


class Strands:
    """`build` makes a new agent for each run. A Strands agent holds a conversation, and a worker serves many users."""

    def __init__(self, build: Callable[[Context], Agent]) -> None:
        if isinstance(build, Agent):
            raise SetupError("Strands: give a function that builds the agent, as in Strands(lambda ctx: Agent(...))")
        self._build = build

    async def __call__(self, ctx: Context) -> None:
        turn = await FrameworkRun.begin(ctx, "strands")
        agent = self._build(ctx)
        if getattr(agent, "_runfeed_used", False):
            raise SetupError("Strands: the function must build a new agent for each run")
        vars(agent)["_runfeed_used"] = True
        if isinstance(agent.callback_handler, PrintingCallbackHandler):
            # It would print every answer into the worker's log.
            agent.callback_handler = null_callback_handler
        agent.hooks.add_callback(AfterToolCallEvent, lambda event: after_tool(turn, event))
        refuse_unfinished_streams(agent.model)
        failed: list[BaseException | None] = []
        agent.hooks.add_callback(AfterModelCallEvent, lambda event: failed.append(event.exception))
        model, own_messages = dict(agent.model.get_config() or {}).get("model_id"), list(agent.messages)

        async def run(conversation: list[Message]) -> None:
            history: list[Any] = list(native(conversation))
            prompt = history.pop()["content"] if conversation[-1].role == "user" else None
            agent.messages[:] = [*own_messages, *history]
            stream: Any = agent.stream_async(prompt, cancel_signal=ctx.stopping)
            async with aclosing(stream) as events:
                while await ctx.step("model", relay_answer, turn, events, model, failed):
                    await ctx.step("tools", relay_results, turn, events)

        await turn.drive(run)


def native(conversation: Sequence[Message]) -> Iterator[Json]:
    for message in conversation:
        text = [{"text": message.text}] if message.text else []
        uses = [
            {"toolUse": {"toolUseId": call.id, "name": call.name, "input": json.loads(call.arguments)}}
            for call in message.calls
        ]
        yield {"role": message.role, "content": [*text, *uses]}
        if message.calls:
            # Only some models take `status`. A failed call's text begins with "Error:" for all of them.
            results = [{"toolResult": {"toolUseId": c.id, "content": [{"text": c.result}]}} for c in message.calls]
            yield {"role": "user", "content": results}


def refuse_unfinished_streams(model: Any) -> None:
    """Strands' OpenAI model makes up a finish reason for a stream that just ends, and would then run its cut calls.

    The word is a constant in Strands' code, and so is not the same object as one that a server has sent.
    """
    if not any(kind.__name__ == "OpenAIModel" for kind in type(model).__mro__) or "format_chunk" in vars(model):
        return
    format_chunk, made_up = model.format_chunk, sys.intern("end_turn")

    def checked(chunk: Json, **options: Any) -> Any:
        if chunk.get("chunk_type") == "message_stop" and chunk.get("data") is made_up:
            raise failures.cut_off()
        return format_chunk(chunk, **options)

    model.format_chunk = checked


async def relay_answer(
    turn: FrameworkRun, events: AsyncIterator[Json], model: str | None, failed: list[BaseException | None]
) -> bool:
    """Relay events until the model has called tools (True) or the agent is done. `failed` has the model's errors."""
    try:
        return await relay_events(turn, events, model)
    except AgentError:
        raise
    except Exception as error:
        if cause := next((cause for cause in failures.causes(error) if cause in failed), None):
            raise model_failure(cause) from None
        raise


def model_failure(error: BaseException) -> BaseException:
    """An SDK's exception can quote the key and the prompt, so it does not go to the log as it is."""
    causes = list(failures.causes(error))
    if known := next((cause for cause in causes if isinstance(cause, ModelError)), failures.refusal_behind(error)):
        return known
    if body := next(filter(None, (getattr(cause, "body", None) for cause in causes)), None):
        return failures.refusal(None, body)
    if any(isinstance(cause, ContextWindowOverflowException) for cause in causes):
        return ContextOverflow()
    names = " ".join(type(cause).__name__ for cause in causes)
    if "Credential" in names or "Region" in names:
        return error  # a fault of the set-up, raised before any request
    logger.warning("A model's library failed", cause=names)
    return failures.cut_off() if re.search("Connect|Protocol|Read|Timeout", names) else failures.unreadable()


async def relay_events(turn: FrameworkRun, events: AsyncIterator[Json], model: str | None) -> bool:
    reply, usage, reason = turn.begin_reply(), {}, None
    async for event in events:
        match event:
            case {"data": str(text)}:
                reply.take(Text(text))
            case {"reasoningText": str(text)}:
                reply.take(Reasoning(text))
            case {"citation": dict(cited)}:
                reply.take(Source(cited.get("location", {}).get("web", {}).get("url", ""), cited.get("title", "")))
            case {"event": {"metadata": {"usage": counts}}}:
                usage = {ours: counts[theirs] for theirs, ours in USAGE.items() if counts.get(theirs)}
            case {"event": {"messageStop": {"stopReason": reason}}}:
                pass
            case {"message": {"role": "assistant", "content": blocks}}:
                if reason is None:
                    # Strands takes a stream that just ends for a whole one.
                    raise failures.cut_off()
                uses = [block["toolUse"] for block in blocks if "toolUse" in block]
                for number, use in enumerate(uses):
                    reply.take(CallDelta(number, use["name"], json.dumps(use["input"])))
                ids = {number: {"id": use["toolUseId"]} for number, use in enumerate(uses)}
                turn.end_reply(reply, Finish(failures.finish_reason(reason), usage, {}, ids), model)
                if uses:
                    return True
                reply, usage, reason = turn.begin_reply(), {}, None
            case {"event": {"messageStart": _}} if reply.begun:
                # Strands is asking again, as it does when throttled, and would repeat what has been streamed.
                raise failures.cut_off()
            case {"force_stop": True} if reason and failures.finish_reason(reason) == "length":
                turn.end_reply(reply, Finish("length", usage), model)
            case {"result": result}:
                refuse_interrupts(result)
    return False


async def relay_results(turn: FrameworkRun, events: AsyncIterator[Json]) -> None:
    async for event in events:
        match event:
            case {"message": {"role": "user", "content": blocks}}:
                # Those that never reached a tool, and so no hook.
                for block in blocks:
                    if "toolResult" in block:
                        report(turn, block["toolResult"])
                return
            case {"result": result}:
                refuse_interrupts(result)


def refuse_interrupts(result: Any) -> None:
    if result.stop_reason == "interrupt":
        raise AgentError("unsupported", "The agent raised a Strands interrupt, which runfeed cannot resume.")


def after_tool(turn: FrameworkRun, event: AfterToolCallEvent) -> None:
    """Strands puts an exception's text in the result, from where it would reach the browser."""
    error = event.exception
    if error and event.selected_tool:
        invalid = isinstance(error.__cause__, ValidationError) and str(error).startswith("Validation failed for input")
        deliberate = invalid or isinstance(error, ToolError)
        if not deliberate:
            logger.error("A tool failed", tool=event.selected_tool.tool_name, exc_info=error)
        text = str(error) if deliberate else TOOL_FAILED
        event.result = {"toolUseId": event.tool_use["toolUseId"], "status": "error", "content": [{"text": text}]}
    if not event.retry:
        report(turn, event.result)


def report(turn: FrameworkRun, result: Any) -> None:
    texts = (
        json.dumps(part["json"]) if "json" in part else part.get("text", f"({', '.join(part)})")
        for part in result["content"]
    )
    turn.report(result["toolUseId"], "\n".join(texts), "failed" if result.get("status") == "error" else None)
