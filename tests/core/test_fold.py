"""Batching events, and folding them into messages."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from runfeed.core.codec import dumps, loads
from runfeed.core.ending import answer_messages
from runfeed.core.events import SUPERSEDED, custom
from runfeed.core.flush_buffer import MERGED_CHARACTERS, FlushBuffer
from runfeed.core.log import Entry, RunEnded, from_line
from runfeed.core.messages import for_agent
from tests.core.drafts import quick

SPANS = {
    "thought": ("REASONING_MESSAGE_CONTENT", "messageId"),
    "one": ("TEXT_MESSAGE_CONTENT", "messageId"),
    "two": ("TEXT_MESSAGE_CONTENT", "messageId"),
    "call": ("TOOL_CALL_ARGS", "toolCallId"),
}
OPENING = [
    {"type": "REASONING_MESSAGE_START", "messageId": "thought", "role": "reasoning"},
    {"type": "TEXT_MESSAGE_START", "messageId": "one", "role": "assistant"},
    {"type": "TEXT_MESSAGE_START", "messageId": "two", "role": "assistant"},
    {"type": "TOOL_CALL_START", "toolCallId": "call", "toolCallName": "f", "parentMessageId": "one"},
]
RESULT = {
    "type": "TOOL_CALL_RESULT",
    "messageId": "result",
    "toolCallId": "call",
    "content": "",
    "metadata": {"error": "no"},
}

deltas = st.tuples(st.sampled_from(list(SPANS)), st.text(min_size=1, max_size=4))
scripts = st.lists(deltas | st.sampled_from([("other", ""), ("flush", "")]), max_size=30)


def batched(script):
    batch, batches = FlushBuffer(), []
    for name, delta in [*script, ("flush", "")]:
        if name == "flush":
            batches.append(batch.drain())
        elif name == "other":
            batch.add(dumps(custom("other", {})))
        else:
            batch.add_delta((SPANS[name][0], name), delta)
    assert batch.size == 0
    return batches


def span_of(event):
    return event.get("messageId") or event.get("toolCallId") or event["name"]


@quick
@given(scripts)
def test_a_batch_keeps_every_character_in_order_and_merges_all_neighbours(script):
    batches = [[loads(line) for line in lines] for lines in batched(script)]
    sent = [(span_of(event), part) for events in batches for event in events for part in event.get("delta", "-")]
    assert sent == [(name, part) for name, delta in script if name != "flush" for part in delta or "-"]
    for events in batches:
        assert all(span_of(a) != span_of(b) or "delta" not in a for a, b in pairwise(events))


def test_a_merged_delta_is_bounded():
    (lines,) = batched([("one", "x" * 1000)] * 200)
    sizes = [len(loads(line)["delta"]) for line in lines]
    assert sum(sizes) == 200_000 and max(sizes) <= MERGED_CHARACTERS + 1000


@quick
@given(scripts, st.lists(st.sampled_from(["thought", "one", "two", "result"]), unique=True))
def test_folding_joins_each_span_however_it_was_batched_and_drops_what_is_superseded(script, retracted):
    entries = [*map(Entry, OPENING)] + [from_line(line) for lines in batched(script) for line in lines]
    entries += [Entry(RESULT, RunEnded(kept={"two": "signed"})), Entry(custom(SUPERSEDED, {"messageIds": retracted}))]
    text = {span: "".join(delta for name, delta in script if name == span) for span in SPANS}
    call = {"id": "call", "type": "function", "function": {"name": "f", "arguments": text["call"]}}
    expected = [
        {"id": "thought", "role": "reasoning", "content": text["thought"]},
        {"id": "one", "role": "assistant", "content": text["one"], "toolCalls": [call]},
        {"id": "two", "role": "assistant", "content": text["two"], "private": "signed"},
        {"id": "result", "role": "tool", "toolCallId": "call", "content": "", "error": "no"},
    ]
    assert [*map(for_agent, answer_messages(entries))] == [
        message for message in expected if message["id"] not in retracted
    ]
