"""Runs a Pydantic AI agent."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ToolDenied
from pydantic_ai import messages as m
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.models import Model
from pydantic_core import to_json

from runfeed.adapters.framework_run import FrameworkRun
from runfeed.agents.results import ask_approval, denials
from runfeed.errors import AgentError
from runfeed.models.base import CallDelta, Message
from runfeed.models.library import messages, traits
from runfeed.runtime.context import Context

ERRORS = {"success": None, "denied": "denied", "interrupted": "incomplete", "skipped": "incomplete"}


class PydanticAI:
    """`deps` makes the run's dependencies from its context. `options` go to the agent's `iter`."""

    def __init__(
        self, agent: AbstractAgent[Any, Any], *, deps: Callable[[Context], Any] | None = None, **options: Any
    ) -> None:
        self._agent = agent
        self._deps = deps
        # Pydantic AI expects its system prompt to be in any history that it is given.
        self._options = {**options, "capabilities": [ReinjectSystemPrompt(), *options.get("capabilities", ())]}

    async def __call__(self, ctx: Context) -> None:
        model = self._options.get("model") or self._agent.model
        turn = await FrameworkRun.begin(
            ctx, f"pydantic-ai {traits.identity(model) if isinstance(model, Model) else model}"
        )
        await turn.drive(partial(self._run, turn, self._deps(ctx) if self._deps else None))

    async def _run(self, turn: FrameworkRun, deps: Any, conversation: list[Message]) -> None:
        ctx, prompt, answers = turn.ctx, None, None
        if turn.open_calls:
            refused = denials(ctx)
            verdicts = {id: refused[own] for id, own in turn.open_calls.items()}
            answers = DeferredToolResults(approvals={id: ToolDenied(no) if no else True for id, no in verdicts.items()})
            prompt = ctx.text.strip() or None
        elif conversation[-1].role == "user":
            prompt, conversation = conversation[-1].text, conversation[:-1]
        history = list(messages.to_library(conversation, turn.open_calls))
        async with self._agent.iter(
            prompt, message_history=history, deferred_tool_results=answers, deps=deps, **self._options
        ) as run:
            node: Any = run.next_node
            while not Agent.is_end_node(node):
                if Agent.is_model_request_node(node):
                    await ctx.step("model", relay_answer, turn, node, run.ctx)
                elif Agent.is_call_tools_node(node) and node.model_response.tool_calls:
                    await ctx.step("tools", relay_results, turn, node, run.ctx)
                node = await run.next(node)
        conclude(turn, node.data)


async def relay_answer(turn: FrameworkRun, node: Any, graph: Any) -> None:
    reply, words = turn.begin_reply(), messages.Words()
    try:
        async with node.stream(graph) as stream:
            async for event in stream:
                for piece in words.take(event):
                    reply.take(piece)
            response: m.ModelResponse = stream.response
            ids = {number: {"id": call.tool_call_id} for number, call in enumerate(response.tool_calls)}
            for number, call in enumerate(response.tool_calls):
                reply.take(CallDelta(number, call.tool_name, call.args_as_json_str()))
            for source in messages.sources(response):
                reply.take(source)
            finish = messages.finish(response, ids, traits.signs_prefix(graph.deps.model))
            turn.end_reply(reply, finish, response.model_name)
    except Exception as error:
        if failure := traits.failure(error):
            raise failure from None
        raise


async def relay_results(turn: FrameworkRun, node: Any, graph: Any) -> None:
    async with node.stream(graph) as events:
        async for event in events:
            if isinstance(event, m.ToolResultEvent):
                content = event.part.model_response_str(wrap_if_error=False)
                turn.report(event.part.tool_call_id, content, ERRORS.get(event.part.outcome, "failed"))


def conclude(turn: FrameworkRun, final: Any) -> None:
    if isinstance(final.output, DeferredToolRequests):
        if final.output.calls:
            raise AgentError("unsupported", "The agent called an external tool, which runfeed cannot run.")
        for call in final.output.approvals:
            ask_approval(turn.ctx, turn.open_calls[call.tool_call_id], call.tool_name)
    elif final.tool_name:
        output = final.output
        turn.ctx.emit(output if isinstance(output, str) else to_json(output, fallback=str).decode())
