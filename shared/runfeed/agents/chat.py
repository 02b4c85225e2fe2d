"""`ChatAgent`: ask the model, run the tools that it calls, and ask again until it answers without one.

Every event is emitted inside a step, and every decision that depends on the tools is made inside one. So after a
takeover the loop runs again from the top, gets the finished steps from the log, and arrives where the dead worker was
without repeating anything, even if a deploy has changed the prompt or the tools.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING

from runfeed.agents.budget import TOKEN_BYTES, size
from runfeed.agents.fallback import Candidates
from runfeed.agents.recall import recall
from runfeed.agents.reply import Reply
from runfeed.agents.toolbox import GivenTool, Toolbox, declared, resolved
from runfeed.agents.transcript import text_of
from runfeed.agents.window import Conversation, Window
from runfeed.core.codec import Json
from runfeed.errors import AgentError, SetupError
from runfeed.models import as_model, identity_of, retries, stand_in
from runfeed.models.base import Model, Request
from runfeed.models.text import clip, weight
from runfeed.settings import Settings

if TYPE_CHECKING:
    from pydantic_ai.models import Model as PydanticModel

    from runfeed.runtime.context import Context


class ChatAgent:
    """The built-in loop. `model`, `system` and `context_tokens` come from the settings unless they are given."""

    resumable = True

    def __init__(
        self,
        *,
        tools: Iterable[GivenTool] = (),
        model: "str | Model | PydanticModel | None" = None,
        system: "str | Callable[[Context], str | Awaitable[str]] | None" = None,
        max_steps: int = 20,
        tool_timeout: float = 60,
        context_tokens: int | None = None,
        result_tokens: int = 8000,
    ) -> None:
        if min(max_steps, tool_timeout, result_tokens, 1 if context_tokens is None else context_tokens) <= 0:
            raise SetupError("ChatAgent: max_steps, tool_timeout, context_tokens and result_tokens must be positive")
        settings = Settings.from_environment()
        self._model = model if model is None or isinstance(model, str) else as_model(model, settings)
        self._system = system
        self._max_steps = max_steps
        self._context_tokens = context_tokens
        self._result_bytes = result_tokens * TOKEN_BYTES
        self._tools, self._tool_timeout = declared(tools), tool_timeout
        # A misspelt model is reported when the agent is imported, and not at the first prompt.
        as_model(self._model or settings.model, settings)

    async def __call__(self, ctx: "Context") -> None:
        toolbox = Toolbox(ctx, await resolved(ctx, self._tools), self._tool_timeout, self._result_bytes)
        history, window = await recall(ctx, self._budget(ctx))
        messages = [self._as_first_sent(message) for message in history]
        messages += await toolbox.answer_approvals(messages)
        if ctx.text.strip() or not ctx.resume:
            messages.append({"id": ctx.run_id, "role": "user", "content": ctx.text})

        # What is sent is no argument of the step, so that a deploy which changes it does not fail the runs under way.
        async def ask() -> Json:
            return await self._ask(ctx, toolbox, messages, window)

        for _ in range(self._max_steps):
            reply = await ctx.step("model", ask, idempotent=True)
            if reply["usage"]:
                ctx.add_usage(reply["usage"])
            if reply["error"]:
                raise AgentError(*reply["error"])
            if (message := reply["message"]) is None:
                return
            window = Window.model_validate(message["private"]["modelWindow"])
            results = await toolbox.answer(message["toolCalls"], reply["guarded"])
            if reply["guarded"]:
                return
            messages += [message, *results]
        raise AgentError("step_limit", f"The agent was still calling tools after {self._max_steps} steps.")

    async def _ask(self, ctx: "Context", toolbox: Toolbox, stored: Sequence[Json], window: Window) -> Json:
        """The step's result. A failure is part of it, so that a later attempt reports the same one."""
        model = stand_in.get() or as_model(self._model or ctx.settings.model, ctx.settings)
        system, tools, budget = await self._system_for(ctx), toolbox.specs, self._budget(ctx)
        preamble = f"{system}{tools}"
        # However large the system prompt and the tools are, the conversation has half of the budget.
        room = max(budget - weight(preamble), budget // 2)
        candidates = Candidates(Conversation(stored, identity_of(model), preamble, room), window)
        usage: Json = {}
        while True:
            hold = candidates.follows_filtered_turn
            reply = Reply(ctx, identity_of(model), candidates.window, candidates.digest, hold)
            request = Request(system, candidates.messages, tools)
            error = await _relay(model, request, reply, ctx.settings.model_retries if candidates.is_first else 0)
            usage |= {name: usage.get(name, 0) + count for name, count in reply.finish.usage.items()}
            if error is None or reply.begun or not candidates.advance(error):
                break
            reply.abandon()
        if error and error.code == "context_overflow" and weight(preamble) > size(request.messages):
            tokens = weight(preamble) // TOKEN_BYTES
            cause = f"The agent's tools and system prompt, about {tokens:,} tokens, are too long for the model."
            error = AgentError(error.code, cause)
        message = reply.close(error)
        return {
            # Only an answer that calls tools is read again by this run, so a final one is not stored twice.
            "message": message if "toolCalls" in message else None,
            "guarded": [call["id"] for call in message.get("toolCalls", ()) if toolbox.needs_approval(call)],
            "usage": usage and {**usage, "model": model.name},
            "error": [error.code, error.message] if error else [],
        }

    def _budget(self, ctx: "Context") -> int:
        return (self._context_tokens or ctx.settings.context_tokens) * TOKEN_BYTES

    async def _system_for(self, ctx: "Context") -> str:
        system = self._system(ctx) if callable(self._system) else self._system
        if inspect.isawaitable(system):
            system = await system
        return text_of(ctx.settings.system_prompt if system is None else system)

    def _as_first_sent(self, message: Json) -> Json:
        """The history has a tool's whole result. The model sees as much of it as it did at the time."""
        if message.get("role") != "tool":
            return message
        return {**message, "content": clip(text_of(message.get("content")), self._result_bytes)}


async def _relay(model: Model, request: Request, reply: Reply, most_retries: int) -> AgentError | None:
    try:
        async with aclosing(retries.answer(model, request, most_retries)) as pieces:
            async for piece in pieces:
                reply.take(piece)
    except AgentError as error:
        return error
    return reply.error
