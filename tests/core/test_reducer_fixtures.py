"""The Python reducer on the cases that it shares with the browser's."""

import copy

from runfeed.core.messages import for_client
from runfeed.core.reducer import Reducer
from tests.core.reducer_fixtures import each_fixture, events_of


@each_fixture
def test_events_give_their_messages_and_are_left_as_they_were(fixture):
    events = events_of(fixture)
    given = copy.deepcopy(events)
    assert [for_client(message) for message in Reducer(given).messages()] == fixture["messages"]
    assert given == events
