"""A `World` that runs a test's own agent, and leaves nothing open."""

import asyncio
from contextlib import closing, contextmanager
from unittest.mock import patch

from tests.session.world import World


class _AgentWorld(World):
    def __init__(self, agent, endpoint, **settings):
        self._agent = agent
        super().__init__(endpoint, **settings)


@contextmanager
def world_with(agent, endpoint, **settings):
    # A worker keeps its loop for the life of its process, so it is given one that can be closed here.
    with closing(asyncio.new_event_loop()) as loop:
        with patch("asyncio.new_event_loop", return_value=loop):
            world = _AgentWorld(agent, endpoint, **settings)
        yield world
