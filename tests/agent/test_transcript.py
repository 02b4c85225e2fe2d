"""Whatever is in the history, what is sent is what a strict provider accepts."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runfeed.adapters.strands import native
from runfeed.agents.budget import size
from runfeed.agents.fallback import Candidates
from runfeed.agents.transcript import transcript
from runfeed.agents.window import Conversation, Window
from runfeed.errors import AgentError
from runfeed.models import openai
from runfeed.models.text import clip
from tests.support.bedrock import check_converse
from tests.support.provider import check_chat

ANY_TOOL = {"toolSpec": {"name": "f", "inputSchema": {"json": {}}}}
texts = st.sampled_from(["", " \n", "hi", "\ud83d", "a\ude00", "\x00\u2028", "😀" * 400, "x" * 5000])
ids = st.sampled_from(["a", "b", "", "c d", "\ud83d"])
arguments = st.sampled_from(["", "{}", '{"a":', "[1]", '{"a":NaN}', '{"a":"\\ud83d"}', '{"a":1e999}', "[" * 5000])
function = st.fixed_dictionaries({"name": texts, "arguments": arguments | texts.map(lambda t: json.dumps({t: t}))})
kept = st.fixed_dictionaries({"model": st.just("m"), "calls": st.dictionaries(ids, st.fixed_dictionaries({"id": ids}))})
messages = st.one_of(
    st.fixed_dictionaries({"role": st.sampled_from(["user", "user", "reasoning", "system"]), "content": texts}),
    st.fixed_dictionaries(
        {"role": st.just("assistant")},
        optional={
            "content": texts,
            "private": kept | texts,
            "toolCalls": st.lists(st.fixed_dictionaries({"id": ids, "function": function}), max_size=3),
        },
    ),
    st.fixed_dictionaries(
        {"role": st.just("tool"), "toolCallId": ids, "content": texts | st.just([{"type": "text", "text": "x"}])},
        optional={"error": st.sampled_from(["incomplete", "denied", "\ud83d"])},
    ),
)


def as_chat(sent):
    return {"messages": [wire for message in sent for wire in openai.wire_messages(message)]}


def user(text):
    return {"id": text[:20], "role": "user", "content": text}


def fit(stored, budget):
    conversation = Conversation(stored, "m", "", budget)
    return conversation.messages(conversation.trimmed(Window()))


def call(id):
    return {"role": "assistant", "toolCalls": [{"id": id, "function": {"name": "f", "arguments": "{}"}}]}


def result(id, text):
    return {"role": "tool", "toolCallId": id, "content": text}


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(st.lists(messages, max_size=12), st.integers(-100, 12_000))
def test_any_history_is_accepted_and_fits(history, budget):
    history = [{**message, "id": f"m{number}"} for number, message in enumerate(history)]
    conversation = Conversation([user("first"), *history, user("the prompt")], "m", "", budget)
    candidates, more = Candidates(conversation, Window()), True
    while more:
        sent = candidates.messages
        check_chat(as_chat(sent))
        check_converse({"messages": list(native(sent)), "toolConfig": {"tools": [ANY_TOOL]}})
        assert sent[-1].text == "the prompt"
        assert size(sent) <= budget or len(sent) == 1
        more = candidates.advance(AgentError("model_refused", ""))
    assert len(sent) == 1


@pytest.mark.parametrize(
    "unrepaired",
    [
        [user("a"), user("b")],
        [user("\ud83d")],
        [user(" ")],
        [user("a"), {"role": "tool", "tool_call_id": "x", "content": "r"}],
        [user("a"), {"role": "assistant", "content": None, "tool_calls": call("x")["toolCalls"]}, user("b")],
    ],
)
def test_the_mock_is_strict(unrepaired):
    with pytest.raises(ValueError):
        check_chat({"messages": unrepaired})


def test_a_result_goes_to_its_own_call_and_none_is_invented():
    stored = [user("a"), call("x"), user("b"), call("x"), result("x", "second"), result("x", "surplus"), user("c")]
    first, second = (made for message in transcript(stored, "m") for made in message.calls)
    assert first.failed and "may or may not" in first.result
    assert (second.result, second.failed) == ("second", False)


def test_signatures_go_back_only_to_their_model():
    signed = {**call("x"), "private": {"model": "m", "echo": {"reasoning": "r"}, "calls": {"x": {"id": "theirs"}}}}
    same, other = (transcript([user("a"), signed], model)[1] for model in ("m", "other"))
    assert (same.echo, same.calls[0].id) == ({"reasoning": "r"}, "theirs")
    assert other.echo == {} and other.calls[0].id != "theirs"


def test_a_huge_turn_is_shortened_and_does_not_push_out_the_rest():
    stored = [user("early"), {"role": "assistant", "content": "ok"}, user("x" * 10**6), user("y" * 2000)]
    sent = fit(stored, 6000)
    assert (sent[0].text, sent[-1].text) == ("early", "y" * 2000)
    assert "bytes left out" in sent[2].text


def test_clipping_keeps_both_ends_within_the_limit():
    clipped = clip("start" + "😀" * 1000 + "end", 300)
    assert clipped.startswith("start") and clipped.endswith("end") and len(clipped.encode()) <= 300
