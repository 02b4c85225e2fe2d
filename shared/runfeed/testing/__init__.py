"""Runs an agent's turns in a test's own process, on the real runtime. docs/testing.md is the manual."""

from runfeed.testing.chat import Chat
from runfeed.testing.every_step import kill_at_every_step
from runfeed.testing.kills import Kill
from runfeed.testing.model import ScriptedModel, call
from runfeed.testing.turn import ToolCall, Turn

__all__ = ["Chat", "Kill", "ScriptedModel", "ToolCall", "Turn", "call", "kill_at_every_step"]
