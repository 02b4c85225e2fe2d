from contextlib import ExitStack, closing

import pytest

from tests.session.world import World


@pytest.fixture(scope="module")
def new_world(storage):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(closing(World(storage, **settings)))


@pytest.fixture(scope="module")
def world(new_world):
    return new_world(page_messages=6, inline_bytes=256)


@pytest.fixture
def chat(world):
    return world.chat()
