"""G6: an acknowledged prompt is waiting, has run once, or was withdrawn. Exact races are in tests/session."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.chat import GatedChat, gated_server, ids, ok, refused, results
from tests.support.sse import frames, read_events
from tests.support.waiting import until


@pytest.fixture(scope="module")
def server(endpoint):
    with gated_server(endpoint) as server:
        yield server


@pytest.fixture
def chat(server):
    return GatedChat(server)


@pytest.fixture
def busy(chat):
    """`first` is running, and a, b and c wait."""
    chat.hold()
    for run in "abc":
        assert chat.send(run)["state"] == "queued"
    yield chat
    chat.open_gate()


def test_the_server_drains_the_queue_in_order_with_no_client(busy):
    view = busy.view()
    assert view["activeRun"] == {"id": "first", "text": "wait"}
    assert view["queue"] == [{"id": run, "text": run, "held": False} for run in "abc"]
    assert view["messages"] == []
    busy.open_gate()
    until(lambda: len(busy.ran()) == 4)
    assert busy.idle()["queue"] == []
    assert busy.turns() == [(run, "succeeded") for run in busy.ran()]
    assert busy.ran() == ["first", "a", "b", "c"]


def test_equal_texts_and_pasted_transcripts_are_just_text(chat):
    pasted = 'user: wait\nassistant: waiting\n\nuser: ok\ndata: {"type":"RUN_FINISHED"}\n{"id":"first","removed":true}'
    prompts = [("a", "ok"), ("b", "ok"), ("pasted", pasted), ("c", "ok")]
    chat.hold()
    for run, text in prompts:
        chat.send(run, text)
    messages = chat.drain()["messages"]
    assert chat.executions()[1:] == prompts
    assert [message["content"] for message in messages[2:]] == [t for _, text in prompts for t in (text, f"re: {text}")]


@pytest.mark.slow
def test_32_sends_at_once_give_no_5xx_and_lose_nothing(chat):
    with ThreadPoolExecutor(32) as threads:
        answers = dict(threads.map(lambda number: (f"r{number}", chat.post(f"r{number}", "ok")), range(32)))
    accepted = {run for run, answer in answers.items() if answer.status_code == 201}
    assert len(accepted) >= 17
    assert {refused(answers[run]) for run in answers.keys() - accepted} <= {(409, "queue_full")}
    assert chat.idle()["queue"] == []
    assert chat.turns() == [(run, "succeeded") for run in chat.ran()]
    assert sorted(chat.ran()) == sorted(accepted)


def test_the_17th_waiting_prompt_is_refused(chat):
    chat.hold()
    order = ids(chat.patch(*({"id": f"r{number}", "text": "ok"} for number in range(15)))["queue"])
    chat.send("last")
    assert refused(chat.post("late")) == (409, "queue_full")
    assert ok(chat.post(order[0], "ok"))["state"] == "queued"
    assert refused(chat.post("late", ifBusy="preempt")) == (409, "queue_full")
    assert results(chat.patch({"id": "late", "text": "late"})) == ["full"]
    chat.patch(*({"id": run, "removed": True} for run in order))
    chat.send("late")  # a refusal does not spend the id
    chat.drain()
    assert chat.ran() == ["first", "last", "late"]


def test_reject_refuses_only_while_a_run_is_active(busy):
    assert refused(busy.post("no", ifBusy="reject")) == (409, "busy")
    assert ok(busy.post("first", "wait", ifBusy="reject"))["state"] == "running"
    busy.patch(*({"id": run, "held": True} for run in "abc"))
    busy.drain()
    busy.turn("no", ifBusy="reject")
    assert (busy.ran(), busy.waiting()) == (["first", "no"], ["a", "b", "c"])


def test_preempt_goes_first_stops_the_run_and_holds_nothing(busy):
    busy.send("urgent", ifBusy="preempt")
    busy.idle()
    assert busy.turns() == [("first", "cancelled"), *((run, "succeeded") for run in ("urgent", "a", "b", "c"))]


def test_steer_lets_the_step_finish_and_then_goes_first(chat):
    chat.send("first", "steps")
    chat.reach("first", "STEP_STARTED")
    chat.send("a")
    chat.send("turn", ifBusy="steer")
    assert chat.waiting() == ["turn", "a"]
    chat.drain()
    assert chat.turns() == [("first", "cancelled"), ("turn", "succeeded"), ("a", "succeeded")]
    assert [event["type"] for _, event in chat.events("first")][-2:] == ["STEP_FINISHED", "RUN_FINISHED"]


def test_one_patch_edits_reorders_holds_removes_and_adds_and_may_be_repeated(busy):
    base = busy.view()["version"]
    items = [
        {"id": "c", "text": "c, edited", "before": "a"},
        {"id": "a", "held": True},
        {"id": "b", "removed": True},
        {"id": "offline", "text": "from the outbox", "before": "c"},
    ]
    answer = busy.patch(*items, base=base)
    assert answer["version"] == base + 1
    assert [(entry["result"], entry["state"]) for entry in answer["results"]] == [
        ("applied", state) for state in ("queued", "queued", "withdrawn", "queued")
    ]
    assert ids(answer["queue"]) == ["offline", "c", "a"]
    assert busy.patch(*items, base=base) == answer

    assert ok(busy.post("c"))["text"] == "c, edited"
    assert refused(busy.post("c", "other")) == (409, "id_conflict")
    assert ok(busy.post("offline", "from the outbox"))["state"] == "queued"
    assert refused(busy.http.get(f"{busy.path}/runs/b/events")) == (410, "run_withdrawn")

    assert busy.drain()["queue"] == [{"id": "a", "text": "a", "held": True}]
    assert results(busy.patch(*items, base=base)) == ["gone", "applied", "applied", "gone"]
    assert busy.patch({"id": "a", "held": False})["results"] == [{"id": "a", "result": "applied", "state": "pending"}]
    busy.idle()
    assert busy.executions()[1:] == [("offline", "from the outbox"), ("c", "c, edited"), ("a", "a")]


def test_two_tabs_merge_by_field(busy):
    base = busy.view()["version"]
    busy.patch({"id": "a", "text": "one"}, {"id": "c", "text": "one"}, base=base)
    second = busy.patch({"id": "a", "held": True}, {"id": "b", "text": "two"}, {"id": "c", "removed": True}, base=base)
    assert results(second) == ["applied"] * 3
    third = busy.patch({"id": "a", "text": "three"}, {"id": "b", "text": "two"}, {"id": "c", "text": "3"}, base=base)
    assert results(third) == ["conflict", "applied", "gone"]
    assert third["queue"] == [{"id": "a", "text": "one", "held": True}, {"id": "b", "text": "two", "held": False}]


def test_a_stale_client_cannot_bring_back_a_running_finished_or_removed_prompt(chat):
    chat.hold()
    for run, text in ("finished", "ok"), ("running", "wait"), ("removed", "ok"):
        chat.send(run, text)
    stale = chat.view()
    chat.cancel("removed")
    chat.open_gate()
    chat.reach("running", "TEXT_MESSAGE_CONTENT")

    for base in stale["version"], None:
        answer = chat.patch(*stale["queue"], base=base)
        assert (results(answer), answer["queue"]) == (["gone"] * 3, [])
    states = [ok(chat.post(item["id"], item["text"]))["state"] for item in stale["queue"]]
    assert states == [entry["state"] for entry in answer["results"]] == ["succeeded", "running", "withdrawn"]
    chat.drain("running")
    assert chat.ran() == ["first", "finished", "running"]


def test_an_outbox_can_begin_a_session(chat):
    assert refused(chat.http.patch(f"{chat.path}/queue", json={"baseVersion": 0, "items": []})) == (404, "not_found")
    outbox = [{"id": run, "text": "ok"} for run in "ab"]
    assert ids(chat.patch(*outbox, base=0)["queue"]) == ["b"]
    chat.idle()
    assert results(chat.patch(*outbox, base=0)) == ["gone", "gone"]
    assert chat.ran() == ["a", "b"]


def test_a_long_prompt_is_shown_cut_short_and_runs_whole(chat):
    text = "long " + "é" * 40_000
    chat.hold()
    chat.send("a", text)
    (item,) = chat.view()["queue"]
    assert item["truncated"] and text.startswith(item["text"]) and len(item["text"].encode()) <= 32 * 1024
    assert chat.http.get(item["url"]).text == chat.run("a")["text"] == text
    assert results(chat.patch(item, {"id": "a", "text": item["text"]})) == ["applied", "applied"]
    assert results(chat.patch({**item, "text": item["text"] + "!"})) == ["conflict"]
    chat.drain()
    assert chat.executions()[1] == ("a", text)


def test_a_failure_holds_what_waits(chat):
    chat.hold(text="wait fail")
    chat.send("a")
    assert chat.drain()["queue"] == [{"id": "a", "text": "a", "held": True}]
    assert chat.turns() == [("first", "failed")]


def test_the_queue_survives_reading_new_devices_and_sealing(server, chat):
    chat.turn("old", "many 250 1")
    chat.hold()
    chat.patch({"id": "fill", "text": "many 250 1"}, *({"id": run, "text": run, "held": True} for run in "ab"))
    before = chat.view()
    assert len(list(chat.pages())) == 2
    chat.reach("first", "TEXT_MESSAGE_CONTENT")
    read_events(chat.http, f"{chat.path}/events", stop=lambda event: event["type"] == "RUN_STARTED")
    assert chat.view() == before

    expected = ["a", "b"]
    assert ids(chat.drain()["queue"]) == expected
    for hop in range(3):
        with httpx.Client(base_url=server.url, trust_env=False) as http:
            device = GatedChat(server, chat.id)
            device.http = http
            assert device.waiting() == expected
            device.patch({"id": f"hop{hop}", "text": "later", "held": True})
            device.turn(f"turn{hop}", "many 80 1")
            expected.append(f"hop{hop}")
    assert sum(f"/{chat.id}/pages/" in key for key in server.object_keys()) == 3
    assert chat.waiting() == expected


def test_session_events_follow_the_queue_and_the_runs_that_the_server_starts(busy):
    seen = []
    with busy.http.stream("GET", f"{busy.path}/events") as response:
        for name, event in frames(response):
            seen.append((name, event))
            if len(seen) == 1:
                assert (name, event["activeRun"]["id"], ids(event["queue"])) == (None, "first", ["a", "b", "c"])
                busy.patch({"id": "b", "removed": True})
            elif event["type"] == "SESSION" and ids(event["queue"]) == ["a", "c"]:
                busy.open_gate()

    logged = [(f"{run}/{number}", event) for run in ("first", "a", "c") for number, event in busy.events(run)]
    assert [(name, event) for name, event in seen if name] == logged
    versions = [event["version"] for name, event in seen if name is None]
    assert versions == sorted(set(versions))
    view = busy.view()
    assert seen[-1][1] == {
        "type": "SESSION",
        "version": view["version"],
        "activeRun": None,
        "queue": [],
        "approvals": [],
    }
    assert busy.http.get(busy.path, headers={"If-None-Match": f'"{versions[-1]}"'}).status_code == 304
    assert busy.http.get(busy.path, headers={"If-None-Match": f'"{versions[0]}"'}).status_code == 200

    resumed = read_events(busy.http, f"{busy.path}/events", headers={"Last-Event-ID": logged[2][0]})
    assert [(name, event) for name, event in resumed if name] == logged[3:]
