"""A user has eight open streams, and a ninth ends the oldest."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from runfeed.core.records import owner_of
from runfeed.http.permits import CHECK_SECONDS
from runfeed.storage.clock import Clock
from runfeed.storage.streams import Streams, Ticket
from tests.support.relay import READS, relay_to
from tests.support.servers import DevServer, send
from tests.support.sse import frames, read_events
from tests.support.waiting import until

pytestmark = pytest.mark.slow

EVENTS = "/v1/sessions/s1/runs/r1/events"


@pytest.fixture(scope="module")
def relay():
    with relay_to(None) as running:
        yield running


@pytest.fixture(scope="module")
def server(issuer, relay):
    with DevServer("tests.agents.basic:scripted", issuer.env, relay.url) as running:
        yield running


@pytest.fixture
def count(server):
    return Streams(server.dynamodb, server.settings.tail_table, Clock())


def hold(http, held=True):
    """A held prompt's stream stays open and silent."""
    body = {"baseVersion": 0 if held else 1, "items": [{"id": "r1", "text": "hi", "held": held}]}
    http.patch("/v1/sessions/s1/queue", json=body).raise_for_status()
    return http


def test_a_ninth_stream_ends_the_oldest_and_no_other(server, relay, new_user, count):
    dana, other = hold(new_user("dana")), hold(new_user())
    by_token = dana.post("/v1/sessions/s1/runs/r1/token").json()["url"]
    with ExitStack() as stack:
        unrelated = stack.enter_context(other.stream("GET", EVENTS))
        ways = [(dana, EVENTS)] * 8 + [(server.http, by_token)]
        oldest, *rest = [stack.enter_context(http.stream("GET", url)) for http, url in ways]
        opened = time.monotonic()
        assert b": too_many_streams\n" in oldest.read()
        until(lambda: time.monotonic() > opened + CHECK_SECONDS + 1)  # by when each of the others has looked too
        assert len(count.tickets(owner_of("dana"))) == 8
        hold(dana, False), hold(other, False)
        with ThreadPoolExecutor(9) as pool:
            endings = pool.map(lambda response: list(frames(response))[-1][1]["type"], [unrelated, *rest])
            assert list(endings) == ["RUN_FINISHED"] * 9
    assert count.tickets(owner_of("dana")) == set()
    assert read_events(dana, EVENTS)[-1][1]["type"] == "RUN_FINISHED"

    writes = [call for call in relay.calls if call.caller == "stream" and call.operation not in READS]
    assert {call.operation for call in writes} == {"UpdateItem"}
    for request in (json.loads(call.body) for call in writes):
        assert (request["TableName"], request["Key"]["pk"]["S"][:8]) == (server.settings.tail_table, "streams#")


def test_closed_and_dead_streams_do_not_count(new_user, count):
    http, owner, now = hold(new_user("erin")), owner_of("erin"), Clock().now()
    dead = {Ticket(now + 60_000, f"dead{n}", now - 1) for n in range(8)}
    for ticket in dead:
        count.add(owner, ticket)
    with http.stream("GET", EVENTS) as oldest:
        until(lambda: len(count.tickets(owner)) == 1)
        with http.stream("GET", EVENTS):
            until(lambda: len(count.tickets(owner)) == 2)
        until(lambda: len(count.tickets(owner)) == 1, timeout=10)
        hold(http, False)
        assert list(frames(oldest))[-1][1]["type"] == "RUN_FINISHED"


def test_a_stream_that_is_soon_over_writes_nothing(server, relay, new_user):
    http = new_user()
    run = send(http, "hi")
    until(lambda: http.get(run).json()["state"] == "succeeded")
    mark = len(relay.calls)
    assert read_events(http, f"{run}/events")
    assert {call.operation for call in relay.calls[mark:] if call.caller == "stream"} == {"GetItem", "GET"}
