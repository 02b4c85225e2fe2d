"""The cases in reducer.json, which hold the Python and the JavaScript reducer to the same results.

Each has a `name`, `events` and the `messages` that a client is to see. The events of a case with `fromAgent` go through
a run first: the runtime expands chunks and drops MESSAGES_SNAPSHOT, so no reducer meets either.
"""

import copy
import json
from pathlib import Path

import pytest

from runfeed.testing import Chat

FIXTURES = json.loads(Path(__file__).with_name("reducer.json").read_text(encoding="utf-8"))

each_fixture = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture["name"])


def events_of(fixture):
    """A fresh copy of the events that a reader receives."""
    events = copy.deepcopy(fixture["events"])
    if not fixture.get("fromAgent"):
        return events

    async def agent(ctx):
        for event in events:
            yield event

    turn = Chat(agent).send("Go")
    assert turn.state == "succeeded", turn.error
    return turn.events
