"""What a stock client is shown equals the history, wherever the batches are cut, or else the stream says so."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runfeed.core.events import SUPERSEDED, custom
from runfeed.core.reducer import Reducer
from runfeed.http.protocols import values
from runfeed.http.protocols.superseded import Retracted, SupersededFilter


def events_of(number, kind, name):
    call = {"toolCallId": f"call{number}"}
    return {
        "text": [
            {"type": "TEXT_MESSAGE_START", "messageId": name, "role": "assistant"},
            {"type": "TEXT_MESSAGE_CONTENT", "messageId": name, "delta": str(number)},
            {"type": "TEXT_MESSAGE_END", "messageId": name},
        ],
        "call": [
            {"type": "TOOL_CALL_START", **call, "toolCallName": "tool", "parentMessageId": name},
            {"type": "TOOL_CALL_ARGS", **call, "delta": str(number)},
            {"type": "TOOL_CALL_END", **call},
        ],
        "retract": [custom(SUPERSEDED, {"messageIds": [name]})],
    }[kind]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.sampled_from(["text", "call", "retract"]), st.sampled_from("ab"))), st.integers(0, 12))
def test_nothing_superseded_is_left_with_a_client(script, cut):
    events = [event for number, step in enumerate(script) for event in events_of(number, *step)]

    def folded(events):
        return Reducer(events).messages()

    superseded = SupersededFilter()
    shown = superseded.apply(events[:cut])
    retracted = {name for event in events[cut:] if "value" in event for name in event["value"]["messageIds"]}
    if retracted & {message["id"] for message in folded(shown)}:
        with pytest.raises(Retracted):
            superseded.apply(events[cut:])
    else:
        shown += superseded.apply(events[cut:])
        assert folded(shown) == folded(events)
        assert all(event["type"] != "CUSTOM" for event in shown)


@pytest.mark.parametrize(
    "text",
    ["42", "[NaN]", "{cut", '[{"\\u005f_proto__": 1}]', '{"constructor": {"prototype": 1}}', "[" * 50 + "]" * 50],
)
def test_json_that_would_break_a_client_or_its_next_request_stays_text(text):
    assert values.parsed(text) == text
