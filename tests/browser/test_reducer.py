"""The browser's reducer, under Node, on the cases that it shares with Python's."""

import json
import subprocess

import pytest

from runfeed.http import assets
from tests.core.reducer_fixtures import FIXTURES, each_fixture, events_of

PROGRAM = """
import { json } from "node:stream/consumers";

const { Reducer } = await import(process.argv[1]);
const results = {};
for (const [name, events] of Object.entries(await json(process.stdin))) {
  const reducer = new Reducer();
  const before = JSON.stringify(events);
  for (const event of events) reducer.apply(event);
  results[name] = { messages: reducer.messages, changedEvents: JSON.stringify(events) !== before };
}
console.log(JSON.stringify(results));
"""


@pytest.fixture(scope="module")
def reduced():
    events = {fixture["name"]: events_of(fixture) for fixture in FIXTURES}
    assert len(events) == len(FIXTURES), "two cases have the same name"
    command = ["node", "--input-type=module", "-e", PROGRAM, (assets.FOLDER / "runfeed.js").as_uri()]
    done = subprocess.run(command, input=json.dumps(events), capture_output=True, encoding="utf-8", timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@each_fixture
def test_events_give_their_messages_and_are_left_as_they_were(reduced, fixture):
    assert reduced[fixture["name"]] == {"messages": fixture["messages"], "changedEvents": False}
