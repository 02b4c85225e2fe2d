"""Exact interleavings: one function is held at a storage call while another does its whole work."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import takewhile

import pytest
from botocore.exceptions import ClientError

from runfeed.core.records import Scope
from runfeed.http.auth import LOCAL_USER
from runfeed.sessions.run_feed import Events, Pause
from runfeed.sessions.session_feed import open_session
from tests.session.world import COMMIT, Crash, crash
from tests.support.chat import ids, ok, refused, results
from tests.support.sse import read_events

pytestmark = pytest.mark.slow


@pytest.fixture
def finish(world, chat):
    """`first` is running. Calling this lets its worker save."""
    chat.send("first")
    return partial(world.finish, world.begin())


def assert_ran(world, chat, *runs):
    world.work()
    assert [run for run, _ in world.ran] == [run for run, _ in chat.turns()] == list(runs)
    assert chat.view()["activeRun"] is None
    assert sum(place.startswith("snapshots/") for place in world.stored(chat)) == 1


def cancelled(reason):
    answer = {"Error": {"Code": "TransactionCanceledException"}, "CancellationReasons": [{"Code": reason}]}
    return ClientError(answer, COMMIT)


def reply_lost(world, function, meanwhile):
    """The commit goes through, and then fails against itself as boto3 sends it again."""

    def lose():
        meanwhile()
        raise cancelled("ConditionalCheckFailed")

    return world.at(function, "after", COMMIT, lose)


@pytest.mark.parametrize("moment", [("after", "GetItem"), ("before", "PutObject"), ("before", COMMIT)])
def test_a_save_between_a_clients_read_and_its_append(world, chat, finish, moment):
    chat.send("a")
    world.restart()
    with world.at("start", *moment, finish):
        chat.send("b")
    assert (chat.view()["activeRun"]["id"], chat.waiting()) == ("a", ["b"])
    assert_ran(world, chat, "first", "a", "b")


def test_a_save_that_leaves_the_session_idle_under_an_append(world, chat, finish):
    with world.at("start", "before", COMMIT, finish):
        assert chat.send("a")["state"] == "pending"
    assert_ran(world, chat, "first", "a")


@pytest.mark.parametrize("operation", ["PutObject", COMMIT])
def test_an_append_between_a_workers_read_and_its_save(world, chat, finish, operation):
    with world.at("worker", "before", operation, lambda: chat.send("a")):
        finish()
    assert_ran(world, chat, "first", "a")


def test_two_first_sends_to_one_session(world, chat):
    with world.at("start", "before", COMMIT, lambda: chat.send("a")):
        assert chat.send("b")["state"] == "queued"
    assert_ran(world, chat, "a", "b")


@pytest.mark.parametrize("recovery", ["sweep", "repeat"])
def test_a_crash_between_promotion_and_the_next_worker(world, chat, finish, recovery):
    chat.send("a")
    chat.send("b")
    with world.at("worker", "after", COMMIT, crash), pytest.raises(Crash):
        finish()
    assert (world.jobs, chat.run("a")["state"], chat.waiting()) == ([], "pending", ["b"])
    if recovery == "sweep":
        world.sweep(after=world.settings.lease_seconds + 1)
    else:
        ok(chat.post("a"))
    world.jobs *= 2
    world.work()
    assert [run for run, _ in world.ran] == ["first", "a", "b"]
    assert chat.turns() == [(run, "succeeded") for run in ("first", "a", "b")]


def test_a_crash_just_before_promotion_keeps_the_turn_and_the_queue(world, chat, finish):
    chat.send("a")
    with world.at("worker", "before", COMMIT, crash), pytest.raises(Crash):
        finish()
    world.sweep(after=world.settings.lease_seconds + 1)
    world.work()
    assert chat.turns() == [("first", "succeeded"), ("a", "succeeded")]
    assert [run for run, _ in world.ran] == ["first", "a"]


CHANGES = pytest.mark.parametrize("change", [{"text": "edited"}, {"removed": True}, {"held": True}], ids=str)


@CHANGES
def test_a_change_that_promotion_overtakes_is_told_gone(world, chat, finish, change):
    chat.send("a")
    with world.at("start", "before", COMMIT, finish):
        answer = chat.patch({"id": "a", **change})
    assert (answer["results"], answer["queue"]) == ([{"id": "a", "result": "gone", "state": "pending"}], [])
    assert_ran(world, chat, "first", "a")
    assert world.ran[1] == ("a", "a")


@CHANGES
def test_a_change_that_overtakes_promotion_wins(world, chat, finish, change):
    chat.send("a")
    answers = []
    with world.at("worker", "before", COMMIT, lambda: answers.append(chat.patch({"id": "a", **change}))):
        finish()
    world.work()
    assert results(*answers) == ["applied"]
    assert world.ran[1:] == ([("a", "edited")] if "text" in change else [])


def test_a_withdrawal_that_promotion_overtakes_stops_the_run(world, chat, finish):
    chat.send("a")
    with world.at("start", "before", COMMIT, finish):
        chat.cancel("a")
    world.work()
    assert (chat.turns()[1], world.ran[1:]) == (("a", "cancelled"), [])


@pytest.mark.parametrize("moment", [("after", "GetItem"), ("before", COMMIT)])
@pytest.mark.parametrize("busy", [False, True])
def test_a_send_that_lands_inside_its_own_stop_is_stopped(world, chat, busy, moment):
    if busy:
        chat.send("first")
    with world.at("start", *moment, lambda: chat.send("a")):
        chat.cancel("a")
    world.work()
    assert chat.run("a")["state"] == ("withdrawn" if busy else "cancelled")
    assert ("a", "a") not in world.ran


def test_a_send_that_lands_inside_its_own_removal_is_removed(world, chat, finish):
    with world.at("start", "after", "GetItem", lambda: chat.send("a")):
        answer = chat.patch({"id": "a", "removed": True}, base=1)
    assert (results(answer), answer["queue"]) == (["applied"], [])


def test_a_stop_that_the_ending_overtakes_holds_nothing(world, chat, finish):
    chat.send("a")
    with world.at("start", "before", COMMIT, finish):
        assert chat.cancel("first")["state"] == "succeeded"
    assert_ran(world, chat, "first", "a")


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_lost_reply_to_an_append(world, chat, finish, overtaken):
    chat.send("a")
    with reply_lost(world, "start", finish if overtaken else lambda: None):
        chat.send("b")
    if not overtaken:
        finish()
    assert_ran(world, chat, "first", "a", "b")


def test_a_lost_reply_to_a_save_that_an_append_overtakes(world, chat, finish):
    chat.send("a")
    with reply_lost(world, "worker", lambda: chat.send("b")):
        finish()
    assert_ran(world, chat, "first", "a", "b")


def test_a_transaction_conflict_is_tried_again_and_leaves_no_waste(world, chat, finish):
    def conflict():
        raise cancelled("TransactionConflict")

    with world.at("start", "before", COMMIT, conflict):
        chat.send("a")
    finish()
    assert_ran(world, chat, "first", "a")


def test_a_reader_whose_snapshot_is_replaced_reads_the_head_again(world, chat, finish):
    chat.send("a")
    with world.at("history", "before", "GetObject", finish):
        view = chat.view()
    assert (view["activeRun"]["id"], view["queue"], view["messages"][0]["id"]) == ("a", [], "first")
    assert view == chat.view()


@pytest.mark.parametrize("mode", ["steer", "preempt"])
def test_a_prompt_that_goes_first_does_not_wait_for_an_approval(world, chat, mode):
    chat.send("first", "ask")
    attempt = world.begin()
    chat.send("a")
    with world.at("worker", "before", COMMIT, lambda: chat.send("urgent", ifBusy=mode)):
        world.finish(attempt)
    assert_ran(world, chat, "first", "urgent", "a")
    assert (chat.messages()[2]["error"], chat.view()["approvals"]) == ("denied", [])


@pytest.mark.parametrize(("mode", "order"), [("queue", ["a", "new"]), ("preempt", ["new", "a"])])
def test_the_queue_waits_for_an_approval_until_a_new_prompt_denies_it(world, chat, mode, order):
    chat.send("first", "ask")
    chat.send("a")
    world.work()
    assert (ids(chat.view()["approvals"]), chat.waiting()) == (["first-ask"], ["a"])
    chat.send("new", ifBusy=mode)
    assert_ran(world, chat, "first", *order)


def test_two_tabs_cannot_both_answer_an_approval(world, chat):
    world.turn(chat, "first", "ask")
    resume = [{"interruptId": "first-ask", "status": "resolved"}]
    with world.at("start", "before", COMMIT, lambda: chat.send("one", "", resume=resume)):
        assert refused(chat.post("two", "", resume=resume)) == (409, "no_approval")
    assert_ran(world, chat, "first", "one")


def test_deleting_a_busy_session_frees_its_place_among_the_users_runs(new_world):
    world = new_world(user_runs=1)
    busy, other = world.chat(), world.chat()
    busy.send("first")
    assert refused(other.post("first")) == (429, "too_many_runs")
    busy.delete()
    other.send("first")


def test_a_cursor_outlives_a_cut_and_never_shows_a_replaced_turn(world, chat):
    for run in "abcd":
        world.turn(chat, run, "many 4 1")
    late = chat.page(limit=5)["page"]["olderCursor"]
    early = chat.page(late, limit=5)["page"]["olderCursor"]
    before = chat.page(early)["messages"]
    world.turn(chat, "edit", replaces="c")
    assert chat.page(early)["messages"] == before
    assert ids(chat.page(late)["messages"]) == ids(chat.messages())[-6:]


def test_session_events_catch_up_on_runs_that_began_and_ended_unseen(world, chat):
    for run in "abc":
        world.turn(chat, run)
    seen = read_events(chat.http, f"{chat.path}/events?after=a/2")
    logged = [(f"{run}/{number}", event) for run in "abc" for number, event in chat.events(run)]
    assert seen[1:] == logged[2:]


def test_session_events_show_no_status_ahead_of_the_runs_that_it_reports_as_over(world, chat, finish):
    chat.send("next")
    feed = open_session(world.platforms["stream"], Scope.of(LOCAL_USER, chat.id), None)
    assert next(feed).view["activeRun"]["id"] == "first"
    finish()
    while not (isinstance(item := next(feed), Events) and b"RUN_FINISHED" in item.lines[-1]):
        pass
    # The next run ends between the feed's read of the head and its read of that head's snapshot.
    with world.at("stream", "before", "GetObject", world.work):
        rest = list(takewhile(lambda item: not isinstance(item, Pause), feed))
    *events, idle = rest
    assert [getattr(item, "run_id", "a status") for item in events] == ["next"] * len(events)
    assert b"RUN_FINISHED" in events[-1].lines[-1]
    assert idle.view["activeRun"] is None


def test_a_slow_read_for_one_session_holds_up_no_other(world, chat):
    other = world.chat()
    for session in chat, other:
        world.turn(session, "first")
    world.restart()
    with (
        ThreadPoolExecutor(1) as thread,
        world.at("start", "before", "GetObject", lambda: thread.submit(other.cancel, "first").result(timeout=20)),
    ):
        chat.cancel("first")


def test_a_renewal_that_arrives_late_does_not_shorten_the_lease(world, chat):
    chat.send("first")
    attempt = world.begin()

    def renew_for_a_while():
        for _ in range(3):
            world.clock.advance(6)
            attempt.watch()

    world.clock.advance(6)
    with world.at("worker", "before", "UpdateItem", renew_for_a_while):
        attempt.watch()
    world.sweep()
    world.finish(attempt)
    assert (chat.run("first")["state"], chat.run("first")["attempt"]) == ("succeeded", 1)
