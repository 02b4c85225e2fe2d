"""Pages, blobs, `replaces`, the session list and export, at the default bounds."""

import json

import pytest

from tests.support.chat import GatedChat, gated_server, ids, ok, refused
from tests.support.sse import text_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(endpoint):
    with gated_server(endpoint) as server:
        yield server


@pytest.fixture
def chat(server):
    return GatedChat(server)


def fill(chat, run, count, size=1):
    """A turn of `count` messages. Gives their ids."""
    chat.turn(run, f"many {count - 1} {size}")
    return [run, *(f"{run}-{number}" for number in range(count - 1))]


def test_paging_returns_every_message_once_while_new_turns_arrive(chat):
    expected = [name for turn in range(4) for name in fill(chat, f"t{turn}", 130)]
    view = chat.view()
    assert ids(view["messages"]) == expected[-200:]
    assert view["page"] | {"olderCursor": ""} == {
        "messageCount": 520,
        "hasOlder": True,
        "olderCursor": "",
        "endedBy": "rows",
    }

    seen, later = [], []
    for number, page in enumerate(chat.pages(limit=110)):
        seen = ids(page["messages"]) + seen
        later += fill(chat, f"new{number}", 120)
    assert seen == expected
    assert (page["page"]["olderCursor"], page["page"]["endedBy"]) == (None, "start")
    assert ids(chat.page(view["page"]["olderCursor"], limit=5000)["messages"]) == expected[120:320]
    assert ids(chat.export()) == expected + later


def test_a_page_ends_at_400_000_bytes(chat):
    expected = fill(chat, "t", 31, size=30_000)
    pages = list(chat.pages())
    assert [page["page"]["endedBy"] for page in pages] == ["bytes", "bytes", "start"]
    assert all(370_000 < len(json.dumps(page["messages"])) <= 400_000 for page in pages[:2])
    assert ids(chat.messages()) == expected


def test_large_values_are_cut_short_in_pages_and_whole_everywhere_else(chat):
    text = "tools 1 500000 " + "😀" * 20_000
    events = chat.turn("t", text)
    (whole,) = (event["content"] for _, event in events if event["type"] == "TOOL_CALL_RESULT")
    prompt, call, result, answer = chat.view()["messages"]
    for message, content in (prompt, text), (result, whole):
        assert message["truncated"] and content.startswith(message["content"])
        assert 32_764 < len(message["content"].encode()) <= 32_768
        assert chat.http.get(message["url"]).text == content
        assert ok(chat.http.get(message["url"], params={"format": "json"})) == {"content": content}
    assert "truncated" not in call | answer
    assert [message.get("content") for message in chat.export()] == [text, None, whole, "done"]
    assert json.loads(text_of(chat.turn("w", "windows")))[0][::2] == [["t", len(text)], [result["id"], 500_000]]


def test_an_agent_gets_a_window_of_whole_turns_and_can_ask_for_more(chat):
    turns = [fill(chat, f"t{turn}", count) for turn, count in enumerate([5, 250, 90, 90, 90])]
    windows = json.loads(text_of(chat.turn("w", "windows")))
    assert [[name for name, _ in window] for window in windows] == [turns[3] + turns[4], turns[2], turns[1], turns[0]]


def test_a_window_holds_only_so_many_megabytes_of_large_results(chat):
    for run in "a", "b", "c":
        chat.turn(run, "tools 1 1500000")
    windows = json.loads(text_of(chat.turn("w", "windows")))
    assert [[name for name, _ in window if len(name) == 1] for window in windows] == [["b", "c"], ["a"]]


def test_replaces_edits_a_turn_deep_in_sealed_pages_and_regenerates_the_last(chat):
    kept = fill(chat, "kept", 150)
    for run in "old", "later":
        fill(chat, run, 250)
    windows = json.loads(text_of(chat.turn("edit", "windows", replaces="old")))
    assert [[name for name, _ in window] for window in windows] == [kept]
    assert ids(chat.messages())[:-1] == [*kept, "edit"]
    assert ok(chat.post("edit", "windows", replaces="old"))["state"] == "succeeded"

    chat.turn("again", "windows", replaces="edit")
    assert chat.turns() == [("kept", "succeeded"), ("again", "succeeded")]
    assert chat.view()["page"]["messageCount"] == len(chat.export()) == 152
    for gone in "old", "later", "edit", "never":
        assert refused(chat.post("x", replaces=gone)) == (409, "not_in_history")
    assert chat.run("old")["state"] == "succeeded"


def test_replacing_the_turn_that_is_still_running(chat):
    chat.turn("kept")
    chat.hold()
    chat.send("edit", replaces="first", ifBusy="preempt")
    chat.idle()
    assert chat.turns() == [("kept", "succeeded"), ("edit", "succeeded")]


def test_cursors_and_blobs_belong_to_their_session(server, chat):
    fill(chat, "t", 450)
    chat.turn("large", "x" * 40_000)
    other = GatedChat(server)
    other.turn("t")
    view = chat.view()
    for cursor in view["page"]["olderCursor"], "999.0", "1.7", "-1", "x":
        assert refused(other.http.get(f"{other.path}/messages", params={"before": cursor})) == (400, "bad_cursor")
    assert refused(other.http.get(view["messages"][-1]["url"].replace(chat.id, other.id))) == (404, "not_found")


def test_the_list_is_paged_newest_first_with_titles(server):
    texts = ["  Plan\n\ta   trip ", "Grüße 😀", "word " * 100, "ok", "ok"]
    chats = [GatedChat(server) for _ in texts]
    for chat, text in zip(chats, texts, strict=True):
        chat.turn("t", text)
    chats[1].turn("again")

    def page(cursor=""):
        return ok(server.http.get("/v1/sessions", params={"limit": 2, "cursor": cursor}))

    pages = [page()]
    chats[4].turn("again")  # the session that the cursor names moves to the top
    while pages[-1]["nextCursor"]:
        pages.append(page(pages[-1]["nextCursor"]))
    listed = [session for found in pages for session in found["sessions"]]
    assert len(set(ids(listed))) == len(listed)
    assert ids(listed[:5]) == [chats[index].id for index in (1, 4, 3, 2, 0)]
    assert [session["title"] for session in listed[:5]] == ["Grüße 😀", "ok", "ok", "word " * 16, "Plan a trip"]
