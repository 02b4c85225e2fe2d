"""G10 with real processes: a change of worker gives the same result, or a visible failure."""

import os
import signal

import pytest

from tests.agents.scenes import MISCHIEF
from tests.recovery.runs import LEASE_SECONDS, Run, results, said
from tests.support.chat import Chat
from tests.support.servers import DevServer
from tests.support.waiting import until

SETTINGS = {"RUNFEED_LEASE_SECONDS": LEASE_SECONDS, "RUNFEED_DEV_SWEEP_SECONDS": 0.2}


@pytest.fixture(scope="module")
def server():
    with DevServer("tests.agents.scenes:agent", SETTINGS) as server:
        yield server


@pytest.fixture(scope="module")
def killed(server, tmp_path_factory):
    """Each of these scenes, killed in its pause. They wait out their leases together."""
    names = ("two_orders", "straying", "straying_in_a_closure", "skipping", "retelling", "catching", "timing_out")
    runs = {}
    for name in (*names, "any_order", "delegating", "money", "activity"):
        runs[name] = Run(server, tmp_path_factory.mktemp(name), name).read_until(name="here")
        runs[name].kill()
    return runs


@pytest.fixture
def play(server, tmp_path):
    """Sends turns to one session. They pass their pauses, unless `pausing` is set."""
    chat = Chat(server.http)

    def send(run, text, pausing=False, replaces=None, **metadata):
        (tmp_path / "go").touch()
        if pausing:
            (tmp_path / "go").unlink()
        chat.send(run, text, metadata={"folder": str(tmp_path), **metadata}, replaces=replaces)
        return chat.reach(run, "CUSTOM") if pausing else chat.events(run)

    send.chat = chat
    send.state = lambda run: next(e["value"] for _, e in send(run, "show_state") if e["type"] == "CUSTOM")
    return send


def test_two_orders_are_each_charged_once_and_get_their_own_receipts(killed):
    run = killed["two_orders"]
    assert said(run.end()) == ["ann: charged ann. bob: charged bob. "]
    assert (run.outcome, run.ledger()) == ("succeeded", ["charged bob", "charged ann"])


def test_calls_that_differ_only_in_objects_are_told_apart_in_any_order(killed):
    assert said(killed["any_order"].end()) == ["a:a1 b:b1 c:c1 "]


@pytest.mark.parametrize("scene", ["straying", "straying_in_a_closure", "skipping"])
def test_an_agent_that_leaves_its_path_fails_before_any_new_effect(killed, scene):
    run = killed[scene]
    assert (said(run.end()), run.outcome, len(run.ledger())) == ([], "replay_diverged", 1)


def test_text_that_differs_outside_steps_replaces_the_old(killed):
    assert (said(killed["retelling"].end()), killed["retelling"].outcome) == (["Attempt 2."], "succeeded")


def test_a_steps_exception_is_caught_by_its_own_class_with_its_attributes(killed):
    assert (said(killed["catching"].end()), killed["catching"].ledger()) == (["declined with 51 (51)"], ["51"])


def test_a_step_that_timed_out_does_so_again(killed):
    assert (said(killed["timing_out"].end()), killed["timing_out"].ledger()) == (["Done."], ["fallback"])


def test_a_sub_agent_keeps_its_text_and_its_failure(killed):
    run = killed["delegating"]
    child, parent = run.end()
    assert (child["subagentRunId"], child["metadata"]) == ("child", {"subagentError": "It broke."})
    assert "subagentRunId" not in parent and parent["content"] == "The parent's."
    assert [e["type"] for e in run.events if e["type"].startswith("SUB")] == ["SUBAGENT_STARTED", "SUBAGENT_ERROR"]


def test_a_decimal_loses_no_digit(killed, play):
    assert said(killed["money"].end()) == ["19.90"]
    play("one", "money")
    assert play.state("two") == {"total": "12345678901234567890.10"}


def test_an_activity_is_in_the_history(killed):
    run = killed["activity"]
    until(lambda: "lastSeq" in run.view())
    plan = run.http.get(run.session).json()["messages"][1:]
    assert plan == [{"id": "plan", "role": "activity", "activityType": "PLAN", "content": {"done": ["one"]}}]


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_the_cart_agrees_with_the_history_even_across_a_deploy(play, how):
    chat = play.chat
    play("one", "add bread", pausing=True, scene="chat")
    if how == "kill":
        chat.http.post(f"{chat.path}/runs/one/kill".replace("/v1/", "/dev/")).raise_for_status()
    else:
        chat.cancel("one")
    chat.idle()
    assert chat.turns() == [("one", "succeeded" if how == "kill" else "cancelled")]
    assert (results(chat.messages()), play.state("two")) == (["added"], {"cart": ["bread"]})


@pytest.mark.parametrize("first", ["bread", "b" * 2000], ids=["small", "large"])
def test_an_edit_takes_the_state_back_with_the_turns(play, first):
    play("one", f"add {first}", scene="chat")
    play("two", "add milk", scene="chat")
    play("three", "add jam", scene="chat")
    play("edit", "add coffee", scene="chat", replaces="two")
    assert play.state("look") == {"cart": [first, "coffee"]}
    play("again", "add tea", scene="chat", replaces="one")
    assert play.state("last") == {"cart": ["tea"]}


def test_an_agent_made_resumable_by_a_deploy_is_not_run_again(tmp_path):
    (flag := tmp_path / "old").touch()
    with DevServer("tests.agents.scenes:agent", SETTINGS | {"NOT_RESUMABLE_WHILE": flag}) as server:
        run = Run(server, tmp_path, "two_orders").read_until(name="here")
        flag.unlink()
        for worker in server.worker_pids():
            os.kill(worker, signal.SIGKILL)
        run.end()
        assert (run.outcome, len(run.ledger())) == ("worker_lost", 2)


def test_a_step_that_holds_the_gil_keeps_its_lease_and_can_be_stopped(server, play, tmp_path, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("gil")).joinpath("go").touch()
    patient = Run(server, folder, "holding_the_gil")
    play("one", "holding_the_gil", pausing=True, seconds=600)
    (tmp_path / "go").touch()
    until((tmp_path / "ledger").exists)
    worker = next(w["pid"] for w in server.workers() if w["job"] and w["job"]["session"].endswith(play.chat.id))
    play.chat.cancel("one")
    assert play.chat.events("one")[-1][1]["outcome"] == {"type": "cancelled"}
    until(lambda: worker not in server.worker_pids())
    assert (said(patient.end()), patient.view()["attempt"], patient.ledger()) == (["Done."], 1, ["hog"])


@pytest.mark.parametrize("how", MISCHIEF)
def test_nothing_that_an_agent_produces_keeps_its_run_from_ending(play, how):
    last = play("one", "mischief", how=how)[-1][1]
    expected = {"deep result": "agent_error", "no text": "agent_error", "endless usage": None}
    assert last.get("code") == expected.get(how, "invalid_state" if "state" in how else "invalid_event")
    assert said(play.chat.messages()) == ["So far."] and play.state("two") == {}


def test_a_result_with_its_parents_id_gets_its_own(play):
    play("one", "same_id")
    _, asking, answer = play.chat.messages()
    assert (asking["content"], asking["toolCalls"][0]["id"], answer["content"]) == ("Looking.", "find", "found")


def test_an_approved_call_that_is_announced_again_stays_one(play):
    play("one", "announcing_twice")
    play.chat.turn(
        "two", "", resume=[{"interruptId": "a", "status": "resolved"}], metadata={"scene": "announcing_twice"}
    )
    messages = play.chat.messages()
    assert [call["id"] for message in messages for call in message.get("toolCalls", ())] == ["pay"]
    assert results(messages) == ["paid"]


def test_a_large_result_is_whole_in_the_history(play):
    play("one", "large", scene="chat")
    assert results(play.chat.export()) == ["0123456789" * 130_000]


def test_a_clients_metadata_is_kept_whatever_its_keys(play):
    play("one", "show_state", state="CA", error=None, resume="yes")
    (prompt,) = play.chat.messages()
    assert {key: prompt["metadata"][key] for key in ("state", "error", "resume")} == {
        "state": "CA",
        "error": None,
        "resume": "yes",
    }
    assert prompt["run"] == {"state": "succeeded"}
    shown = play.chat.http.get(f"/v1/ai-sdk/{play.chat.id}/messages").json()["messages"]
    assert (shown[0]["metadata"]["state"], shown[1]["metadata"]["state"]) == ("CA", "succeeded")
    play("edit", "show_state", replaces="one")
    assert play.chat.turns() == [("edit", "succeeded")]
