"""Chat Completions servers that repeat, mangle or oddly encode what a model said."""

import json
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from runfeed import ToolError, tool
from runfeed.agents.toolbox import parse
from runfeed.models import responses
from runfeed.models.base import CallDelta, Message, Reasoning, Request, Source, Text, ToolSpec
from runfeed.models.calls import Calls
from runfeed.models.think_tags import ThinkTags
from runfeed.settings import Settings
from tests.agent.test_providers import ask, failure, made_calls, openai, text
from tests.support.provider import DONE, Provider, Refusal, delta, ending, fragment, says
from tests.support.vendors import VENDORS
from tests.support.vendors.shared import named_event

A, B = '{"n":1}', '{"n":2}'
ONCE, TWICE = [("f", {"n": 1})], [("f", {"n": 1}), ("f", {"n": 2})]
REQUEST = Request("", [Message("user", "go")], [ToolSpec("f", "", {}), ToolSpec("g", "", {})])
SEEDED = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


CALLS = {
    "sent twice": ([(0, "a", "f", A)] * 2, ONCE),
    "sent twice under the next index": ([(0, "a", "f", A), (1, "a", "f", A)], ONCE),
    "sent twice without an id": ([(0, None, "f", A)] * 2, ONCE),
    "sent again with other spacing": ([(0, "a", "f", A), (0, "a", "f", '{ "n": 1 }')], ONCE),
    "in fragments and then whole": ([(0, "a", "f", '{"n"'), (0, None, None, ":1}"), (0, "a", "f", A)], ONCE),
    "arguments sent again": ([(0, "a", "f", A), (0, None, None, A)], ONCE),
    "sent twice under a new id": ([(0, "a", "f", A), (0, "b", "f", A)], ONCE),
    "arguments under the next index": ([(0, "a", "f", ""), (1, None, None, A)], ONCE),
    "announced, then whole under the next index": ([(0, "a", "f", ""), (1, "a", "f", A)], ONCE),
    "announced, then whole under a new id": ([(0, "a", "f", ""), (0, "b", "f", A)], ONCE),
    "sent again, encoded twice": ([(0, "a", "f", A), (0, None, None, json.dumps(A))], ONCE),
    "arguments doubled": ([(0, "a", "f", A + A)], ONCE),
    "the whole list sent again": ([(0, "a", "f", A), (1, "b", "f", B)] * 2, TWICE),
    "restated in each fragment": ([(0, "a", "f", A[:end]) for end in (1, 4, 6, 7)], ONCE),
    "a placeholder first": ([(0, "a", "f", "{}"), (0, None, None, A)], ONCE),
    "a placeholder, and the name again": ([(0, "a", "f", "{}"), (0, "a", "f", A)], ONCE),
    "a placeholder last": ([(0, "a", "f", A), (0, None, None, "{}")], ONCE),
    "two run together": ([(0, "a", "f", A + B)], TWICE),
    "an object in parts": ([(0, "a", "f", {}), (0, None, None, {"n": 1})], ONCE),
    "encoded twice": ([(0, "a", "f", json.dumps(A))], ONCE),
    "in a code fence": ([(0, "a", "f", f"```json\n{A}\n```")], ONCE),
    "as Python": ([(0, "a", "f", "{'n': 1, 'on': True,}")], [("f", {"n": 1, "on": True})]),
    "a namespace on the name": ([(0, "a", "functions.f", A)], ONCE),
    "a token on the name": ([(0, "a", "F<|channel|>commentary", A)], ONCE),
    "one that nests its own start": ([(0, "a", "f", '{"n":'), (0, None, None, A + "}")], [("f", {"n": {"n": 1}})]),
    "two that are alike": ([(0, "a", "f", A), (1, "b", "f", A)], ONCE * 2),
    "two tools without arguments or ids": ([(0, None, "f", ""), (0, None, "g", "")], [("f", {}), ("g", {})]),
    "a bare call first": ([(0, "a", "g", "{}"), (1, "b", "f", A)], [("g", {}), *ONCE]),
    **{f"none as {none}": ([(0, "a", "f", none)], [("f", {})]) for none in ("null", "None", "[]", '""', " ", None)},
}


@pytest.mark.parametrize("case", CALLS)
def test_each_call_is_made_once_with_its_arguments(provider, case):
    fragments, wanted = CALLS[case]
    provider.script([fragment(*part) for part in fragments] + ending("tool_calls"))
    assert made_calls(ask(openai(provider), REQUEST)) == wanted


def test_a_call_in_the_old_form_or_repeated_in_a_final_message(provider):
    provider.script([delta(function_call={"name": "f", "arguments": A}), *ending("function_call")])
    assert made_calls(ask(openai(provider))) == ONCE
    whole = {"choices": [{"delta": {}, "message": {"content": "hi"}, "finish_reason": "stop"}]}
    provider.script([delta(content="hi"), whole, DONE])
    assert text(ask(openai(provider))) == "hi"


values = st.recursive(st.text('{}" \\a', max_size=5), lambda inner: st.dictionaries(st.just("a"), inner), max_leaves=4)


@SEEDED
@given(st.lists(st.dictionaries(st.text("a}{", max_size=2), values), min_size=1, max_size=3), st.integers(1, 9))
def test_well_formed_calls_are_passed_on_unharmed_wherever_they_split(arguments, size):
    calls, pieces = Calls(["f"]), []
    for index, source in enumerate(map(json.dumps, arguments)):
        for start in range(0, len(source), size):
            pieces += calls.take(index, f"id{index}", "" if start else "f", source[start : start + size])
    assert made_calls([*pieces, *calls.finish()]) == [("f", each) for each in arguments]


def test_ordinary_arguments_are_passed_on_as_they_come():
    calls = Calls(["f"])
    assert list(calls.take(0, "a", "f", '{"n"'))[-1] == CallDelta(0, "f", '{"n"')
    assert list(calls.take(0, "", "", ":1")) == [CallDelta(0, "f", ":1")]


class Place(BaseModel):
    tags: list[int]


@tool
def shop(items: list[str] = (), place: Place | None = None, note: str = "", count: int = 1, mode: Literal["a"] = "a"):
    """Takes a bit of everything."""


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ({"items": '["tea", "milk"]'}, {"items": ["tea", "milk"]}),
        ({"items": "['tea']"}, {"items": ["tea"]}),
        ({"place": json.dumps({"tags": "[1]"})}, {"place": Place(tags=[1])}),
        ({"place": "null", "count": None, "mode": "", "items": "None"}, {}),
        ({"note": '["stays", "text"]'}, {"note": '["stays", "text"]'}),
        ({"note": "null"}, {"note": "null"}),
        ({"note": 12345}, {"note": "12345"}),
        ({"arguments": '{"count": 2}'}, {"count": 2}),
        ({"": ""}, {}),
        ('{"note": "two\nlines"}</tool_call>', {"note": "two\nlines"}),
    ],
    ids=str,
)
def test_arguments_that_are_only_oddly_written_are_mended(arguments, wanted):
    defaults = {"items": (), "place": None, "note": "", "count": 1, "mode": "a"}
    assert parse(shop, arguments if isinstance(arguments, str) else json.dumps(arguments)) == defaults | wanted


@pytest.mark.parametrize(
    "arguments", ['{"count": 1', '{"count": 1}, "note": "x"}', '{"items": "[\\"te"}', '{"cuont": 2}', '{"note": 1.10}']
)
def test_arguments_that_are_cut_or_wrong_are_not_guessed_at(arguments):
    with pytest.raises(ToolError):
        parse(shop, arguments)


@pytest.mark.parametrize(
    "thought",
    [
        {"reasoning_content": "Hm", "reasoning": "Hm"},
        {"reasoning_text": "Hm"},
        {"thinking": "Hm"},
        {"reasoning": {"text": "Hm"}},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "Hm"}]},
        {"reasoning_content": "Hm", "thinking_blocks": [{"type": "thinking", "thinking": "Hm"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
        {"content": [{"type": "thinking", "thinking": "Hm"}]},
        {"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]}]},
        {"content": "\n<think>Hm</think>\n\n"},
    ],
    ids=str,
)
def test_reasoning_in_each_shape(provider, thought):
    provider.script([delta(**thought), delta(content=[{"type": "text", "text": "hi"}]), *ending()])
    pieces = ask(openai(provider))
    assert (text(pieces, Reasoning), text(pieces)) == ("Hm", "hi")


@pytest.mark.parametrize(
    ("source", "thought", "answer"),
    [
        ("<think>a < b</thi</think>\n\nSo <think> it is", "a < b</thi", "So <think> it is"),
        ("Write <think>x</think>", "", "Write <think>x</think>"),
        (" <thin ice", "", " <thin ice"),
        ("[1] is it", "", "[1] is it"),
        ("<", "", "<"),
    ],
)
def test_think_tags_count_only_at_the_start_wherever_they_split(source, thought, answer):
    for size in range(1, len(source) + 1):
        tags = ThinkTags()
        pieces = [piece for at in range(0, len(source), size) for piece in tags.take(source[at : at + size])]
        pieces += tags.finish()
        assert (text(pieces, Reasoning), text(pieces, Text)) == (thought, answer)


def test_citations_in_each_shape(provider):
    found = {"url": "https://example.com/", "title": "Example"}
    for chunk in (
        delta(annotations=[{"type": "url_citation", "url_citation": found}] * 2),
        delta(annotations=[{"type": "url_citation", **found}]),
        {"citations": [found["url"]], "search_results": [found]},
    ):
        provider.script(says("[1]", chunk))
        assert [piece for piece in ask(openai(provider)) if isinstance(piece, Source)] == [Source(**found)]


def test_a_list_of_citations_keeps_its_places_and_junk_is_skipped(provider):
    urls = ["https://a.example/", "https://a.example/", "https://b.example/"]
    provider.script(says("[3]", b"event: ping\ndata: ping\n\n", delta(annotations=[None]), {"citations": urls}))
    assert [piece.url for piece in ask(openai(provider)) if isinstance(piece, Source)] == urls


def with_reason(reason, **more):
    return [{"choices": [{"delta": {}, "finish_reason": reason, **more}]}, DONE]


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (with_reason("MALFORMED_FUNCTION_CALL"), "model_malformed"),
        (with_reason("function_call_filter: MALFORMED_FUNCTION_CALL"), "model_malformed"),
        (with_reason("stop", native_finish_reason="MALFORMED_FUNCTION_CALL"), "model_malformed"),
        (with_reason("tool_calls"), "model_empty"),
        (with_reason("network_error"), "model_unavailable"),
        (Refusal(400, body={"error": {"code": "tool_use_failed"}}), "model_malformed"),
        (Refusal(400, "The engine is overloaded"), "model_unavailable"),
        (Refusal(400, headers={"x-should-retry": "true"}), "model_unavailable"),
        (Refusal(498), "model_unavailable"),
        (Refusal(529), "model_unavailable"),
        ([b"<html>Bad gateway</html>"], "model_cut_off"),
        ([b'error: {"code":503,"message":"Loading"}\n\n'], "model_unavailable"),
        ([{"type": "error", "code": "rate_limit_exceeded"}], "model_rate_limited"),
        ([{"base_resp": {"status_code": 1002, "status_msg": "busy"}}], "model_unavailable"),
    ],
    ids=str,
)
def test_what_deserves_a_retry_gets_one(provider, monkeypatch, reply, code):
    monkeypatch.setattr("random.uniform", lambda *_: 0)
    provider.respond = lambda body: reply
    assert (failure(openai(provider, model_retries=1)).code, len(provider.requests)) == (code, 2)


@pytest.mark.parametrize(
    ("given", "reason"),
    [("MAX_TOKENS", "length"), ("SAFETY", "filtered"), ("sensitive", "filtered"), ("eos_token", "complete")],
)
def test_finish_reasons_in_other_words(provider, given, reason):
    provider.script([delta(content="hi"), *with_reason(given)[:1], *ending("stop")])
    assert ask(openai(provider))[-1].reason == reason


@pytest.mark.parametrize(
    ("refusal", "hint"),
    [
        (Refusal(400, "Function tools are not supported for it in /v1/chat/completions."), "openai-responses:"),
        (Refusal(403, "You don't have access to the model with the specified model ID."), "subscribe"),
        (Refusal(404, "Model use case details have not been submitted for this account."), "use-case form"),
        (Refusal(400, "Invocation with on-demand throughput isn’t supported."), "inference profile"),
        (Refusal(400, "gemma does not support tools"), "does not take tools"),
    ],
)
def test_a_known_cause_gets_its_hint(provider, refusal, hint):
    provider.script(refusal)
    assert hint in failure(openai(provider)).message


def test_a_responses_server_that_gives_calls_no_item_id(monkeypatch):
    """As llama.cpp does. It also refuses an assistant's message that does not name its type."""
    call = {"type": "function_call", "call_id": "c1", "name": "f"}
    response = {"id": "r", "object": "response", "model": "m", "created_at": 1, "output": []}
    events = [
        {"type": "response.created", "response": {**response, "status": "in_progress"}},
        {"type": "response.output_item.added", "item": {**call, "arguments": ""}},
        {"type": "response.function_call_arguments.delta", "item_id": "c1", "delta": A[:4]},
        {"type": "response.output_item.done", "item": {**call, "arguments": A}},
        {"type": "response.completed", "response": {**response, "status": "completed"}},
    ]
    with VENDORS["responses"]() as vendor:
        monkeypatch.setenv("OPENAI_BASE_URL", vendor.url)
        vendor.script([named_event(event) for event in events])
        history = Request("", [Message("user", "a"), Message("assistant", "b"), Message("user", "c")], REQUEST.tools)
        assert made_calls(ask(responses.model("m", Settings()), history)) == ONCE
        assert [item["type"] for item in vendor.requests[0]["input"]] == ["message"] * 3
