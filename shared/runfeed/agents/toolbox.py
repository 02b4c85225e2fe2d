"""Runs a model's tool calls, each as one step, and gives every call exactly one result."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from runfeed.agents.results import TOOL_FAILED, ask_approval, denials, result_event, tool_message
from runfeed.agents.tools import FunctionTool
from runfeed.agents.toolset import Tool, ToolSource
from runfeed.core.codec import Json
from runfeed.core.spans import INCOMPLETE
from runfeed.errors import AgentError, SetupError, ToolError, UnknownOutcome
from runfeed.logs import logger
from runfeed.models.arguments import json_object
from runfeed.models.base import ToolSpec
from runfeed.models.text import clip
from runfeed.runtime.step_call import Concluded

if TYPE_CHECKING:
    from runfeed.runtime.context import Context

GivenTool = Tool | ToolSource | Callable[..., Any]


def declared(tools: Iterable[GivenTool]) -> list[Tool | ToolSource]:
    """Checks what can be checked before there is a run."""
    given = [tool if isinstance(tool, Tool | ToolSource) else FunctionTool(tool) for tool in tools]
    by_name(tool for tool in given if isinstance(tool, Tool))
    return given


async def resolved(ctx: "Context", given: Sequence[Tool | ToolSource]) -> dict[str, Tool]:
    tools: list[Tool] = []
    for each in given:
        tools += [each] if isinstance(each, Tool) else await each.tools(ctx)
    return by_name(tools)


def by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if tool.name in named:
            raise SetupError(f"two tools are named {tool.name}")
        named[tool.name] = tool
    return named


def parse(tool: Tool, arguments: str) -> Any:
    if (text := json_object(arguments)) is None:
        raise ToolError("The arguments are not a JSON object.")
    return tool.parse(json.loads(text))


class Toolbox:
    """The tools of one run."""

    def __init__(self, ctx: "Context", tools: dict[str, Tool], timeout: float, result_bytes: int) -> None:
        self._ctx, self._tools, self._timeout, self._result_bytes = ctx, tools, timeout, result_bytes
        self.specs = [ToolSpec(tool.name, tool.description, tool.schema) for tool in tools.values()]

    def needs_approval(self, call: Json) -> bool:
        tool = self._tools.get(call["function"]["name"])
        if tool is None or not tool.approval:
            return False
        try:
            parse(tool, call["function"]["arguments"])
        except ToolError:
            return False
        return True

    async def answer(self, calls: Sequence[Json], guarded: Sequence[str]) -> list[Json]:
        """Tool messages for the calls that can run now. Each whose id is `guarded` becomes an approval."""
        results = await together(self._step(call) for call in calls if call["id"] not in guarded)
        for call in calls:
            if call["id"] in guarded:
                ask_approval(self._ctx, call["id"], call["function"]["name"])
        return results

    async def answer_approvals(self, history: Sequence[Json]) -> list[Json]:
        """Only the decision comes from the client. The name and arguments are the stored ones."""
        calls = {call["id"]: call for message in history for call in message.get("toolCalls") or ()}
        answered = ((calls[id], denial) for id, denial in denials(self._ctx).items() if id in calls)
        return await together(self._step(call, denial is None, denial) for call, denial in answered)

    async def _step(self, call: Json, approved: bool = False, denial: str | None = None) -> Json:
        """The call's id names its step. Nothing that a deploy could change is among the step's arguments."""
        tool = None if denial else self._tools.get(call["function"]["name"])
        repeatable = tool is None or tool.idempotent
        try:
            result = await self._ctx.step(
                f"tool:{call['id']}", self._run, call, approved, denial, idempotent=repeatable
            )
        except UnknownOutcome:
            lost = call["id"], INCOMPLETE, "incomplete"
            result = await self._ctx.step(f"incomplete:{call['id']}", self._conclude, *lost, idempotent=True)
        if "fatal" in result:
            raise AgentError(*result["fatal"])
        return dict(result)

    async def _run(self, call: Json, approved: bool, denial: str | None) -> Concluded:
        if denial:
            return await self._conclude(call["id"], denial, "denied")
        if (tool := self._tools.get(call["function"]["name"])) is None:
            known = f"There is no such tool. Known tools: {', '.join(self._tools)}."
            return await self._conclude(call["id"], known, "unknown_tool")
        try:
            return await self._conclude(call["id"], *await self._execute(tool, call["function"]["arguments"], approved))
        except AgentError as error:
            message, event = await self._conclude(call["id"], error.message, "failed")
            return Concluded({**message, "fatal": [error.code, error.message]}, event)

    async def _conclude(self, call_id: str, content: str, error: str | None) -> Concluded:
        """The result's event is stored with the step's end, and so with what the tool did to the state."""
        event = result_event(self._ctx, call_id, content, error)
        return Concluded({**tool_message(event), "content": clip(event["content"], self._result_bytes)}, event)

    async def _execute(self, tool: Tool, arguments: str, approved: bool) -> tuple[str, str | None]:
        seconds = self._timeout if tool.timeout is None else tool.timeout
        limit, is_valid = asyncio.timeout(seconds), False
        try:
            async with limit:
                parsed, is_valid = parse(tool, arguments), True
                if tool.approval and not approved:
                    # Validity can change, as a path's does when a parallel call makes the file.
                    return "The arguments were not valid when the call was made. Call it again.", "invalid_arguments"
                return await tool.run(parsed), None
        except ToolError as error:
            return str(error), "failed" if is_valid else "invalid_arguments"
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
