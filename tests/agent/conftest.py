"""One `runfeed dev` for each module, with the agents of tests/agents/chat.py and their providers."""

import pytest

from tests.agent.talk import Talk
from tests.support import bedrock as br
from tests.support.provider import Provider
from tests.support.servers import DevServer


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    notes = tmp_path_factory.mktemp("chat") / "effects"
    notes.touch()
    with Provider() as provider, br.BedrockProvider() as aws:
        env = {**aws.env, **provider.env, "CHAT_EFFECTS": notes, "RUNFEED_LEASE_SECONDS": 2}
        with DevServer("tests.agents.chat:agent", env) as server:
            yield server, provider, aws, notes


@pytest.fixture
def server(world):
    return world[0]


def fresh(provider):
    provider.reset()
    yield provider
    assert provider.rejected == []


@pytest.fixture
def provider(world):
    yield from fresh(world[1])


@pytest.fixture
def aws(world):
    yield from fresh(world[2])


@pytest.fixture
def talk(server):
    return Talk(server, "configured")


@pytest.fixture
def effects(world, talk):
    return lambda: sorted(line[33:] for line in world[3].read_text().splitlines() if line.startswith(talk.id))
