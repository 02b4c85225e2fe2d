"""Deletion under races and crashes, and retention."""

from contextlib import suppress

import pytest

from tests.session.world import COMMIT, Crash, crash
from tests.support.chat import ids, ok, refused

pytestmark = pytest.mark.slow

DAY = 24 * 3600
LONG = "swordfish " * 100


def assert_purged(world, chat):
    assert list(world.stored(chat)) == ["table/head"]
    assert refused(chat.http.get(chat.path)) == (410, "session_deleted")


@pytest.mark.parametrize("operation", ["UpdateItem", "PutItem", "PutObject", COMMIT])
def test_a_worker_takes_back_what_it_writes_after_the_delete(world, chat, operation):
    chat.send("first", LONG)
    chat.send("a", LONG)
    with world.at("worker", "before", operation, chat.delete):
        world.work()
    assert_purged(world, chat)
    assert "a" not in dict(world.ran)


@pytest.mark.parametrize("busy", [False, True])
def test_a_send_takes_back_what_it_writes_after_the_delete(world, chat, busy):
    world.turn(chat, "first")
    if busy:
        chat.send("second")
    with world.at("start", "after", "GetItem", chat.delete):
        assert refused(chat.post("a", LONG)) == (410, "session_deleted")
    assert_purged(world, chat)


def test_what_a_worker_writes_after_the_delete_and_before_it_dies_goes_at_the_last_sweep(world, chat):
    chat.send("first", LONG)
    with (
        world.at("worker", "before", "PutItem", chat.delete),
        world.at("worker", "after", "PutItem", crash),
        pytest.raises(Crash),
    ):
        world.work()
    assert any(place.startswith("tail/") for place in world.stored(chat))
    world.sweep(after=1000)
    assert_purged(world, chat)
    assert "'due'" not in world.stored(chat)["table/head"]


def test_a_delete_that_dies_before_its_purge_is_finished_by_the_sweeper(world, chat):
    world.turn(chat, "first", LONG)
    with world.at("start", "after", COMMIT, crash), suppress(Crash):
        chat.delete()
    assert len(world.stored(chat)) > 4
    world.sweep(after=world.settings.lease_seconds + 1)
    assert_purged(world, chat)


def test_a_first_prompt_that_dies_before_its_claim_can_still_be_deleted(world, chat):
    with world.at("start", "after", "PutObject", crash), suppress(Crash):
        chat.post("first", LONG)
    assert any("swordfish" in content for content in world.stored(chat).values())
    assert refused(chat.http.get(chat.path)) == (404, "not_found")
    chat.delete()
    assert_purged(world, chat)


def test_by_default_nothing_expires(world, chat):
    world.turn(chat, "first")
    world.sweep(after=1000 * DAY)
    assert chat.turns() == [("first", "succeeded")]


def test_retention_deletes_only_sessions_that_went_unused(new_world):
    world = new_world(retention_days=30)
    unused, used, revived = world.chat(), world.chat(), world.chat()
    for chat in unused, used:
        world.turn(chat, "first", LONG)
    world.sweep(after=29 * DAY)
    world.turn(used, "second")
    assert unused.turns() == [("first", "succeeded")]
    world.sweep(after=2 * DAY)
    assert_purged(world, unused)
    assert ids(ok(world.http.get("/v1/sessions"))["sessions"]) == [used.id]

    used.delete()
    world.turn(revived, "first")
    world.clock.advance(31 * DAY)
    with world.at("sweeper", "before", COMMIT, lambda: world.turn(revived, "just-in-time")):
        world.sweep()
    assert len(revived.turns()) == 2
