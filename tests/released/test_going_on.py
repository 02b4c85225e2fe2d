"""The release's sessions go on, and a run that was live at the upgrade goes on or fails visibly."""

import json

import pytest

from tests.released import scenes
from tests.released.observing import agent_sees, differences
from tests.released.stored import LEASE_SECONDS, recorded, upgraded
from tests.support.chat import Chat, ids, ok, refused
from tests.support.provider import last_prompt

pytestmark = pytest.mark.slow

OVERDUE = LEASE_SECONDS + 60
TWO_DAYS = 2 * 24 * 3600  # over the limit of a run's age, and within the life of its slots


@pytest.fixture(scope="module")
def server():
    ages = dict.fromkeys(("after-a-step", "in-a-tool", "uncommitted", "not-begun"), OVERDUE) | {"abandoned": TWO_DAYS}
    with upgraded("durable", ages) as server:
        yield server


def old(session, path):
    return recorded()["sessions"][session][f"/v1/sessions/{session}{path}"]["body"]


def asked(server, prompt):
    """The messages of the model's newest request for this prompt."""
    return [body for body in server.provider.requests if last_prompt(body).endswith(prompt)][-1]["messages"]


def test_a_pending_approval_runs_its_tool_once(server):
    chat = Chat(server.http, "approval")
    resume = [{"interruptId": old("approval", "")["approvals"][0]["id"], "status": "resolved"}]
    chat.turn("yes", "", resume=resume)
    assert ok(chat.post("yes", "", resume=resume))["state"] == "succeeded"
    assert refused(chat.post("again", "", resume=resume)) == (409, "no_approval")
    assert server.effects("approval") == ["order tea"]
    results = [message["content"] for message in asked(server, "Order tea") if message["role"] == "tool"]
    assert results == ["Rain in Oslo", "order tea done"]


def test_a_held_queue_drains(server):
    chat = Chat(server.http, "queue")
    chat.patch({"id": "q1", "held": False}, {"id": "q2", "held": False}, base=old("queue", "")["version"])
    chat.events("q2")
    assert chat.turns() == [("pay", "cancelled"), ("q1", "succeeded"), ("q2", "succeeded")]
    assert asked(server, scenes.LONG_PROMPT) and server.effects("queue") == ["note"]
    seen = agent_sees(chat)
    assert seen["state"] == {"notes": ["remember that"]}
    assert list(differences({"id": "q2", "metadata": scenes.METADATA}, seen["history"][-2])) == []


def test_old_ids_stay_spent_and_a_turn_on_a_sealed_page_can_be_replaced(server):
    chat, before = Chat(server.http, "chat"), old("chat", "/export")
    assert ok(chat.post("long", scenes.LONG_PROMPT))["state"] == "succeeded"
    assert ok(chat.post("withdrawn"))["state"] == "withdrawn"
    assert refused(chat.post("long", "Other words")) == (409, "id_conflict")
    assert refused(chat.post("late", replaces="replaced")) == (409, "not_in_history")
    assert refused(Chat(server.http, "deleted").post("two")) == (410, "session_deleted")

    chat.turn("shorter", replaces="long")
    assert chat.turns() == [("signed", "succeeded"), ("errors", "succeeded"), ("shorter", "succeeded")]
    assert list(differences(before[: ids(before).index("long")], chat.export()[:-2])) == []
    sent = json.dumps(asked(server, "shorter"))
    assert "Rain in Oslo" in sent and "Llanfair" not in sent


def test_old_and_new_turns_share_pages_and_state(server):
    chat, before = Chat(server.http, "own"), old("own", "/export")
    for colour in "red", "white", "black", "grey":
        chat.turn(colour, f"remember {colour}")
    assert list(differences(before, chat.export()[:-8])) == []
    assert ids(chat.messages()) == ids(chat.export())
    notes = agent_sees(chat)["state"]["notes"]
    assert notes == [f"remember {colour}" for colour in ("blue", "green", "red", "white", "black", "grey")]


def test_a_repeated_edit_is_recognised_and_a_new_one_replaces_it(server):
    chat = Chat(server.http, "use-chat")
    first, edited = chat.turns()
    assert scenes.post(server.http, "/v1/ai-sdk", scenes.UI_EDIT).params["run"] == edited[0]
    assert chat.turns() == [first, edited]

    again = scenes.post(server.http, "/v1/ai-sdk", scenes.UI_EDIT | {"requestId": "edit-2"}).params["run"]
    assert again != edited[0] and chat.turns() == [first, (again, "succeeded")]
    shown = ok(server.http.get("/v1/ai-sdk/use-chat/messages"))["messages"]
    assert ids(message for message in shown if message["role"] == "user") == ["u1", "u2"]


def ended(server, session, *partial_answer):
    """Waits for the live run, checks what must hold however it ends, and gives the run and its answer's text."""
    chat = Chat(server.http, session)
    chat.idle()
    run, events = chat.run("live"), [list(pair) for pair in chat.events("live")]
    assert (run["state"], events[-1][1]["type"]) in (("succeeded", "RUN_FINISHED"), ("failed", "RUN_ERROR"))
    assert run["state"] == "succeeded" or run["error"]["code"] == events[-1][1]["code"]
    assert [number for number, _ in events] == list(range(1, run["lastSeq"] + 1))

    logged = old(session, "/runs/live/events")
    assert list(differences(logged, events[: len(logged)])) == []
    messages = chat.export()
    answer = messages[ids(messages).index("live") :]
    text = "".join(message.get("content") or "" for message in answer if message["role"] == "assistant")
    assert [text.count(piece) for piece in partial_answer] == [1] * len(partial_answer), text

    chat.turn("after", f"Still there, {session}?")
    assert chat.turns()[-2:] == [("live", run["state"]), ("after", "succeeded")]
    return run, text


def test_a_finished_step_is_not_repeated(server):
    run, text = ended(server, "after-a-step", "Charging.", "Receipt: charge done.")
    went_on = run["state"] == "succeeded"
    assert server.effects("after-a-step") == (["mail"] if went_on else [])
    assert text.endswith("Mailed.") == went_on
    assert agent_sees(Chat(server.http, "after-a-step"))["state"] == {"notes": ["remember blue"]}


def test_a_tool_that_had_begun_is_not_begun_again(server):
    ended(server, "in-a-tool", "Shipping.")
    results = [message for message in Chat(server.http, "in-a-tool").export() if message["role"] == "tool"]
    assert [result["error"] for result in results] == ["incomplete"]
    assert server.effects("in-a-tool") == []


def test_a_run_that_is_days_old_is_given_up(server):
    run, _ = ended(server, "abandoned", "Charging.", "Receipt: charge done.")
    assert (run["error"]["code"], server.effects("abandoned")) == ("gave_up", [])


def test_a_run_that_is_not_resumable_fails():
    with upgraded("plain", {"not-resumable": OVERDUE}) as server:
        run, _ = ended(server, "not-resumable", "Charging.", "Receipt: charge done.")
        assert (run["error"]["code"], server.effects("not-resumable")) == ("worker_lost", [])


def test_a_run_that_no_worker_had_begun_runs_once_and_so_does_the_next(server):
    chat = Chat(server.http, "not-begun")
    chat.idle()
    assert chat.turns() == [("live", "succeeded"), ("behind", "succeeded")]
    assert server.effects("not-begun") == ["note"]
    assert agent_sees(chat)["state"] == {"notes": [f"remember {scenes.LONG_PROMPT}"]}


def test_an_ending_that_was_logged_is_committed_with_its_state_and_kept_data(server):
    chat = Chat(server.http, "uncommitted")
    chat.idle()
    assert chat.turns() == [("live", "succeeded")] and server.effects("uncommitted") == []
    assert chat.run("live")["usage"] == {"inputTokens": 9, "outputTokens": 4}
    seen = agent_sees(chat)
    assert seen["state"] == {"notes": ["remember red"]}
    assert (seen["history"][-1]["content"], seen["history"][-1]["private"]) == ("Noted.", {"note": "remember red"})
