"""Reads as much of a session's history as its next request can use."""

from typing import TYPE_CHECKING

from runfeed.agents.budget import OVERHEAD
from runfeed.agents.window import Window
from runfeed.core.codec import Json

if TYPE_CHECKING:
    from runfeed.runtime.context import Context


async def recall(ctx: "Context", budget: int) -> tuple[list[Json], Window]:
    """The newest stored messages, and the window of the last answer among them."""
    history = list(ctx.history)
    while True:
        window = _last_window(history)
        if window and any(message.get("id") == (window.fuller or window).start for message in history):
            return history, window
        # A window holds less than is stored, since its turns may be shortened or left out.
        wanted = 4 * budget if window else budget
        is_enough = sum(min(_stored_size(message), budget // 4) for message in history) >= wanted
        if is_enough or not (older := await ctx.older()):
            return history, window or Window()
        history = [*older, *history]


def _last_window(history: list[Json]) -> Window | None:
    for message in reversed(history):
        private = message.get("private")
        if isinstance(private, dict) and "modelWindow" in private:
            return Window.model_validate(private["modelWindow"])
    return None


def _stored_size(message: Json) -> int:
    if message.get("role") == "reasoning":
        return 0
    return OVERHEAD + len(str(message.get("content") or "")) + len(str(message.get("toolCalls") or ""))
