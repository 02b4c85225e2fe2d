"""What an earlier version stored keeps opening, and what a later one adds is not lost."""

import json
from pathlib import Path

import pytest

from tests.session import recording
from tests.support.chat import Chat, ids, ok, refused
from tests.support.sse import text_of


@pytest.fixture(scope="module")
def old(new_world):
    world = new_world(**recording.BOUNDS)
    recording.load(world, Path(__file__).with_name("format-1.json"))
    return world


def test_a_format_1_session_opens_and_goes_on(old):
    chat = Chat(old.http, "talk")
    titles = {session["id"]: session["title"] for session in ok(old.http.get("/v1/sessions"))["sessions"]}
    assert titles == {"talk": "Grüße", "asking": "ask", "live": "one"}
    assert chat.turns() == [("one", "succeeded"), ("two", "succeeded"), ("three", "succeeded"), ("four", "failed")]
    messages = chat.messages()
    assert messages[0]["metadata"] == {"page": "/home", "state": "succeeded"}
    assert messages[1]["content"] == text_of(chat.events("one")) == "re: Grüße"
    assert chat.http.get(messages[4]["url"]).text == chat.export()[4]["content"] == "two-0 ".ljust(100, "r")
    assert chat.run("four")["error"]["code"] == "agent_error"
    assert [ok(chat.post(run, "Grüße"))["state"] for run in ("one", "withdrawn")] == ["succeeded", "withdrawn"]

    chat.patch({"id": "held", "held": False})
    chat.send("five", "recall")
    old.work()
    assert old.ran[-2] == ("held", recording.LONG)
    assert json.loads(text_of(chat.events("five"))) == {"remembered": "blue"}
    old.turn(chat, "six", replaces="two")
    assert chat.turns() == [("one", "succeeded"), ("six", "succeeded")]


def test_a_format_1_approval_can_be_answered(old):
    chat = Chat(old.http, "asking")
    assert ids(chat.view()["approvals"]) == ["one-ask"]
    old.turn(chat, "two", "", resume=[{"interruptId": "one-ask", "status": "resolved"}])
    assert chat.messages()[-1]["toolCallId"] == "one-call"


def test_a_format_1_run_that_was_live_is_taken_over(old):
    chat = Chat(old.http, "live")
    assert chat.events("one", resume=False)[0][1]["type"] == "RUN_STARTED"
    old.sweep(after=60)
    old.work()
    assert (chat.run("one")["error"]["code"], chat.waiting()) == ("worker_lost", ["two"])


def test_a_format_1_tombstone_stands(old):
    assert refused(Chat(old.http, "deleted").post("two")) == (410, "session_deleted")


def test_unknown_fields_survive_copying_forward(world, chat):
    world.turn(chat, "first")
    chat.patch({"id": "held", "text": "held", "held": True})
    table, bucket = world.settings.sessions_table, world.settings.bucket
    for item in world.dynamodb.scan(TableName=table)["Items"]:
        if item["pk"]["S"].endswith(chat.id):
            world.dynamodb.put_item(TableName=table, Item={**item, "later": {"S": f"in {item['sk']['S']}"}})
            if "snapshot" in item:
                key = f"{item['pk']['S']}/snapshots/{item['snapshot']['S']}"
    snapshot = json.load(world.s3.get_object(Bucket=bucket, Key=key)["Body"])
    (held,) = snapshot["queue"]
    for name, part in {"snapshot": snapshot, "item": held, "prompt": held["prompt"]}.items():
        part["later"] = {"in": name}
    snapshot["messages"][0]["later"] = "in message"
    world.s3.put_object(Bucket=bucket, Key=key, Body=json.dumps(snapshot))
    world.restart()

    chat.patch({"id": "held", "text": "edited", "before": None})
    world.turn(chat, "second", "many 9 1")
    stored = world.stored(chat)
    (snapshot,) = (json.loads(content) for place, content in stored.items() if place.startswith("snapshots/"))
    (held,) = snapshot["queue"]
    assert [part["later"]["in"] for part in (snapshot, held, held["prompt"])] == ["snapshot", "item", "prompt"]
    assert (held["prompt"]["text"], snapshot["start"]) == ("edited", 6)
    assert chat.messages()[0]["later"] == "in message"
    assert "in head" in stored["table/head"] and "in run#held" in stored["table/run#held"]
