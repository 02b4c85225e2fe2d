"""A `World` that runs a test's own agent, and leaves nothing open."""

from contextlib import closing

from tests.session.world import World


class _AgentWorld(World):
    def __init__(self, agent, endpoint, **settings):
        self._agent = agent
        super().__init__(endpoint, **settings)


def world_with(agent, endpoint, **settings):
    return closing(_AgentWorld(agent, endpoint, **settings))
