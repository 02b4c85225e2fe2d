"""A resumable agent's worker is killed or frozen, and the sweeper alone recovers the run."""

import os
import signal

import pytest

from tests.recovery.runs import dev_server, results, said
from tests.support.servers import send
from tests.support.waiting import until

WHOLE = ["Before. ", "Half and the rest, after charge."]


@pytest.fixture(scope="module")
def server():
    with dev_server("sturdy") as server:
        yield server


def test_killed_in_text_it_repeats_only_the_unfinished_message_and_the_queue_goes_on(start):
    run = start("text").read_until(delta="Half ")
    follow_up = send(run.http, "hello", run.session.rpartition("/")[2], "r2", metadata=run.body["metadata"])
    run.kill()
    until(lambda: run.http.get(follow_up).json()["state"] == "succeeded")
    assert said(run.end()) == WHOLE
    assert run.outcome == "succeeded"
    assert run.ledger() == ["charge", "ship", "hello"]
    half = next(event["messageId"] for event in run.events if event.get("delta") == "Half ")
    assert run.notices("superseded") == [{"messageIds": [half]}]
    assert run.notices("resumed") == [{"attempt": 2}]
    assert [event.get("name") for event in run.events].count("progress") == 1


@pytest.mark.parametrize(
    ("scene", "outcome", "answers", "text"),
    [("tool", "succeeded", ["incomplete"], ["I cannot tell."]), ("careless", "unknown_outcome", [], [])],
)
def test_killed_in_a_step_it_does_not_begin_that_step_again(start, scene, outcome, answers, text):
    run = start(scene)
    until(run.ledger)
    run.kill()
    turn = run.end()
    assert (run.outcome, results(turn), said(turn), run.ledger()) == (outcome, answers, text, ["charge"])


def test_parallel_and_nested_steps_are_each_replayed_repeated_or_unknown(start):
    run = start("tree").read_until(delta="Outer ")
    until(lambda: "slow" in run.ledger())
    run.kill()
    assert said(run.end()) == ["Quick.", "Outer has ['item 1', 'item 2'].", "str NoneType UnknownOutcome"]
    assert sorted(run.ledger()) == ["item 1", "item 2", "item 3", "outer", "outer", "quick", "slow"]


def test_a_step_that_raised_is_not_run_again(start):
    run = start("failed_step").read_until(delta="It raised ")
    run.kill()
    assert said(run.end()) == ["It raised ValueError", "."]
    assert run.ledger() == ["declined"]


def test_a_call_that_is_made_again_keeps_the_result_of_a_finished_step(start):
    run = start("rerun_call").read_until(delta="Half ")
    run.kill()
    turn = run.end()
    assert [message["role"] for message in turn] == ["assistant", "tool", "assistant", "assistant"]
    assert results(turn) == run.ledger() == ["find"]


def test_stop_is_honoured_when_the_worker_is_dead(start):
    run = start("text").read_until(delta="Half ")
    run.kill()
    run.http.post(f"{run.path}/cancel").raise_for_status()
    assert said(run.end()) == ["Before. ", "Half "]
    assert (run.outcome, run.ledger()) == ("cancelled", ["charge"])


@pytest.mark.parametrize("deleted", [False, True], ids=["kept", "deleted"])
def test_a_frozen_worker_that_wakes_later_changes_nothing(server, start, tmp_path, deleted):
    run = start("text").read_until(delta="Half ")
    frozen = run.worker()
    os.kill(frozen, signal.SIGSTOP)
    try:
        assert said(run.end()) == WHOLE
        if deleted:  # which opens the fence
            run.http.delete(run.session).raise_for_status()
        before = stored_by(run)
        (tmp_path / "go").touch()
    finally:
        os.kill(frozen, signal.SIGCONT)
    until(lambda: not any(worker["job"] for worker in server.workers()))
    assert run.ledger() == ["charge", "ship"]
    assert stored_by(run) == before


def stored_by(run):
    name = run.session.rpartition("/")[2]
    return [entry for place in run.server.stored() for entry in place if name in str(entry)]


def test_a_step_may_share_its_name_with_the_agents_own_step_events(start):
    assert said(start("namesake").end()) == ["search"]
