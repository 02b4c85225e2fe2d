"""Finding the agent that the settings name."""

import inspect
from importlib import import_module
from typing import cast

from runfeed.errors import SetupError
from runfeed.runtime.context import Agent
from runfeed.settings import Settings

BUILT_IN = "runfeed.agents.builtin:agent"


def load_agent(settings: Settings) -> Agent:
    reference = settings.agent or BUILT_IN
    module, _, name = reference.partition(":")
    if not module or not name or module.endswith(".py") or "/" in module:
        raise SetupError(f"the agent must be given as MODULE:NAME, such as my_agent:agent, not {reference!r}")
    try:
        agent = getattr(import_module(module), name)
    except (Exception, SystemExit) as error:
        cause = " ".join(str(error).split())
        raise SetupError(f"cannot load the agent {reference}: {type(error).__name__}: {cause}") from error
    if hasattr(agent, "schema") and hasattr(agent, "approval"):
        raise SetupError(f"{reference} is a tool. Name the agent that has it, such as ChatAgent(tools=[{name}])")
    if not callable(agent) or inspect.isgeneratorfunction(agent):
        raise SetupError(f"the agent {reference} must be an async generator function or a ChatAgent")
    return cast(Agent, agent)
