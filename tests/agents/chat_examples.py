"""Every Python example in the agent docs, exactly as written, and a few more framework agents. Metadata picks one."""

import inspect
import re
from pathlib import Path

import pydantic_ai
import strands
from pydantic import BaseModel

from runfeed import ToolError
from runfeed.adapters.pydantic_ai import PydanticAI
from runfeed.adapters.strands import Strands
from tests.agents.chat import SECRET

AGENTS, EXAMPLES = {}, {}
for page in "agents.md", "models.md", "frameworks.md":
    for source in re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text(), re.S):
        exec(source, example := {"__name__": __name__})
        name = re.match(r"# (\w+)\.py", source)[1]
        AGENTS[name], EXAMPLES[name] = example["agent"], example


class City(BaseModel):
    name: str


@strands.tool
def fail(told: bool):
    """Fails."""
    raise ToolError("No stock.") if told else ValueError(SECRET)


@strands.tool(context=True)
def ask(tool_context: strands.ToolContext):
    """Interrupts."""
    return tool_context.interrupt("confirm", reason="Sure?")


def elsewhere():
    raise pydantic_ai.CallDeferred


def strands_openai():
    from strands.models.openai import OpenAIModel

    return OpenAIModel(model_id="test", client_args={"max_retries": 0})


SHARED = strands.Agent(model="test")
AGENTS["shared"] = Strands(lambda ctx: SHARED)
AGENTS["interrupting"] = Strands(lambda ctx: strands.Agent(model="test", tools=[ask]))
AGENTS["external"] = PydanticAI(
    pydantic_ai.Agent(
        "bedrock:us.amazon.nova-pro-v1:0", tools=[elsewhere], output_type=[str, pydantic_ai.DeferredToolRequests]
    )
)
AGENTS["structured"] = PydanticAI(pydantic_ai.Agent("bedrock:us.amazon.nova-pro-v1:0", output_type=City))
AGENTS["failing"] = Strands(lambda ctx: strands.Agent(model="us.amazon.nova-pro-v1:0", tools=[fail]))
AGENTS["other model"] = PydanticAI(
    EXAMPLES["with_pydantic_ai"]["helper"], model="bedrock:us.anthropic.claude-haiku-4-5"
)
AGENTS["claude"] = PydanticAI(EXAMPLES["with_pydantic_ai"]["helper"], model="bedrock:us.anthropic.claude-sonnet-4-5")
AGENTS["strands on chat"] = Strands(lambda ctx: strands.Agent(model=strands_openai(), tools=[fail]))
AGENTS["retrying"] = Strands(
    lambda ctx: strands.Agent(model="test", retry_strategy=strands.ModelRetryStrategy(initial_delay=0))
)


async def twice(ctx):
    """Within one run, since two runs may reach different workers."""
    for _ in range(2):
        await AGENTS["shared"](ctx)


AGENTS["twice"] = twice


async def agent(ctx):
    produced = AGENTS[ctx.metadata["agent"]](ctx)
    if inspect.isawaitable(produced):
        await produced
    else:
        async for item in produced:
            yield item
