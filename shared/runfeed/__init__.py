"""AI-agent chat turns that run once and resume from any cursor.

The names load on first use, so that a function which only reads never imports agent code.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runfeed.agents.chat import ChatAgent
    from runfeed.agents.tools import tool
    from runfeed.agents.toolset import Tool, ToolSource
    from runfeed.client import Client
    from runfeed.errors import AgentError, ApiError, RunFailed, StepFailed, ToolError, UnknownOutcome
    from runfeed.runtime.context import Context, current_context, resumable

__all__ = [
    "AgentError",
    "ApiError",
    "ChatAgent",
    "Client",
    "Context",
    "RunFailed",
    "StepFailed",
    "Tool",
    "ToolError",
    "ToolSource",
    "UnknownOutcome",
    "current_context",
    "resumable",
    "tool",
]

_HOMES = {
    "AgentError": "errors",
    "ApiError": "errors",
    "ChatAgent": "agents.chat",
    "Client": "client",
    "Context": "runtime.context",
    "RunFailed": "errors",
    "StepFailed": "errors",
    "Tool": "agents.toolset",
    "ToolError": "errors",
    "ToolSource": "agents.toolset",
    "UnknownOutcome": "errors",
    "current_context": "runtime.context",
    "resumable": "runtime.context",
    "tool": "agents.tools",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'runfeed' has no attribute {name!r}")
    return getattr(import_module(f"runfeed.{_HOMES[name]}"), name)
