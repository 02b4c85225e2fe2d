"""The built-in agent on the demo model, with its worker killed."""

import pytest

from tests.recovery.runs import dev_server, results, said

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with dev_server() as server:
        yield server


def test_killed_in_text_it_answers_as_if_nothing_had_happened(start):
    undisturbed, run = start("6 * 7"), start("6 * 7")
    run.read_until(type="TOOL_CALL_RESULT").read_until(type="TEXT_MESSAGE_CONTENT").kill()
    turn = run.end()
    assert (run.outcome, said(turn), results(turn)) == ("succeeded", said(undisturbed.end()), ["42"])
    assert len(run.notices("superseded")) == 1
    assert [event["type"] for event in run.events].count("TOOL_CALL_START") == 1


def test_killed_in_a_tool_it_tells_the_model_so_and_does_not_run_it_again(start):
    run = start("slow").read_until(type="TOOL_CALL_END").read_until(type="STEP_STARTED")
    step = run.seen[-1][1]
    run.kill()
    turn = run.end()
    assert (run.outcome, results(turn)) == ("succeeded", ["incomplete"])
    assert "`wait` gave no result" in said(turn)[-1]
    assert run.events.count(step) == 1
    assert run.notices("superseded") == []
