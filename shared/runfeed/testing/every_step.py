"""Running one scenario with a kill at each point in turn."""

import inspect
from collections.abc import Callable
from typing import Any

from runfeed.runtime.context import Agent
from runfeed.testing.chat import Chat
from runfeed.testing.kills import Kill
from runfeed.testing.model import ScriptedModel


def kill_at_every_step(
    agent: Agent, scenario: Callable[[Chat], object], *, model: ScriptedModel | None = None, **options: Any
) -> list[Kill]:
    """Runs `scenario` undisturbed, and then once for each point that its turns came to. Gives the kills that it tried.

    Each time it has a new `Chat`, made with `options`, and the model's script starts again.
    """
    __tracebackhide__ = True
    if inspect.iscoroutinefunction(scenario):
        raise TypeError("the scenario must be a plain function, in an async test too")

    def play(kills_by_turn: dict[int, Kill], description: str) -> Chat:
        __tracebackhide__ = True
        chat = Chat(agent, model=model.restarted() if model else None, **options)
        chat.kill, chat._stack.kills_by_turn = next(iter(kills_by_turn.values()), None), kills_by_turn
        try:
            scenario(chat)
            if kills_by_turn:
                raise AssertionError("The scenario had fewer turns than when it ran undisturbed.")
        except BaseException as error:
            error.add_note(f"This was {description}.")
            raise
        return chat

    plans = play({}, "with no kill")._stack.plans
    points = [(turn, kill) for turn, plan in enumerate(plans) for kill in plan.reached]
    if not points:
        raise AssertionError("The scenario ran no step, so there is nowhere to kill its worker.")
    for turn, kill in points:
        play({turn: kill}, f"with {kill} in turn {turn + 1} of the scenario")
    return [kill for _, kill in points]
