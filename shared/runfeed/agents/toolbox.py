"""Runs a model's tool calls, each as one step, and gives every call exactly one result."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from runfeed.agents.results import TOOL_FAILED, ask_approval, denials, report
from runfeed.agents.tools import Tool
from runfeed.core.codec import Json
from runfeed.core.spans import INCOMPLETE
from runfeed.errors import AgentError, SetupError, ToolError, UnknownOutcome
from runfeed.logs import logger
from runfeed.models.text import clip

if TYPE_CHECKING:
    from runfeed.runtime.context import Context


class Toolbox:
    def __init__(self, tools: Iterable[Callable[..., Any]], timeout: float, result_bytes: int) -> None:
        self._timeout = timeout
        self._result_bytes = result_bytes
        self._tools: dict[str, Tool[..., Any]] = {}
        for given in tools:
            tool = given if isinstance(given, Tool) else Tool(given)
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise SetupError(f"two tools are named {tool.name}")
        self.specs = [tool.spec for tool in self._tools.values()]

    async def answer(self, ctx: "Context", calls: Sequence[Json]) -> list[Json]:
        """Tool messages for the calls that can run now. Each of the others becomes an approval."""
        waiting = [call for call in calls if self._needs_approval(call)]
        results = await together(self._step(ctx, call) for call in calls if call not in waiting)
        for call in waiting:
            ask_approval(ctx, call["id"], call["function"]["name"])
        return results

    async def answer_approvals(self, ctx: "Context", history: Sequence[Json]) -> list[Json]:
        """Only the decision comes from the client. The name and arguments are the stored ones."""
        calls = {call["id"]: call for message in history for call in message.get("toolCalls") or ()}
        answered = ((calls[id], denial) for id, denial in denials(ctx).items() if id in calls)
        return await together(self._step(ctx, call, denial is None, denial) for call, denial in answered)

    def _needs_approval(self, call: Json) -> bool:
        tool = self._tools.get(call["function"]["name"])
        if tool is None or not tool.approval:
            return False
        try:
            tool.parse(call["function"]["arguments"])
        except ToolError:
            return False
        return True

    async def _step(self, ctx: "Context", call: Json, approved: bool = False, denial: str | None = None) -> Json:
        name = call["function"]["name"]
        tool = None if denial else self._tools.get(name)

        async def run() -> Json:
            if denial:
                return await conclude(denial, "denied")
            if tool is None:
                return await conclude(f"There is no such tool. Known tools: {', '.join(self._tools)}.", "unknown_tool")
            try:
                return await conclude(*await self._execute(tool, call["function"]["arguments"], approved))
            except AgentError as error:
                return {**await conclude(error.message, "failed"), "fatal": [error.code, error.message]}

        async def conclude(content: str, error: str | None) -> Json:
            message = report(ctx, call["id"], content, error)
            return {**message, "content": clip(message["content"], self._result_bytes)}

        try:
            result = await ctx.step(f"tool:{call['id']}", run, idempotent=tool is None or tool.idempotent)
        except UnknownOutcome:
            result = await ctx.step(f"incomplete:{call['id']}", conclude, INCOMPLETE, "incomplete", idempotent=True)
        if "fatal" in result:
            raise AgentError(*result["fatal"])
        return dict(result)

    async def _execute(self, tool: Tool[..., Any], arguments: str, approved: bool) -> tuple[str, str | None]:
        seconds = self._timeout if tool.timeout is None else tool.timeout
        limit, parsed = asyncio.timeout(seconds), None
        try:
            async with limit:
                parsed = tool.parse(arguments)
                if tool.approval and not approved:
                    # Validity can change, as a path's does when a parallel call makes the file.
                    return "The arguments were not valid when the call was made. Call it again.", "invalid_arguments"
                return await tool.run(parsed), None
        except ToolError as error:
            return str(error), "invalid_arguments" if parsed is None else "failed"
        except AgentError:
            raise
        except (Exception, SystemExit):
            if limit.expired():
                return f"The tool gave no result within {seconds:g} seconds. It may still take effect.", "timeout"
            logger.exception("A tool failed", tool=tool.name)
            return TOOL_FAILED, "failed"


async def together(steps: Iterable[Awaitable[Json]]) -> list[Json]:
    """Run steps at once. One that fails or is refused does not cut off the others, which may be having effects."""
    results = []
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results
