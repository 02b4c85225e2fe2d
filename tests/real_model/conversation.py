"""Two turns with the README's weather agent, and what must be true of them."""

from tests.support.sse import read_events, text_of

RESULT = "It is sunny in Oslo."


def of_type(events, kind):
    return [event for _, event in events if event["type"] == kind]


def custom(events, name):
    return [event["value"] for event in of_type(events, "CUSTOM") if event["name"] == name]


def resume(talk, seen, stop=None):
    return read_events(talk.http, f"{talk.run}/events", headers={"Last-Event-ID": str(seen[-1][0])}, stop=stop)


def ask_with_reload_and_kill(talk):
    """Needs the answer that follows RESULT to stall once. Returns the final answer."""
    talk.start("What is the weather in Oslo?")
    seen = talk.events(until="TOOL_CALL_RESULT")
    assert seen[-1][1].get("content") == RESULT, f"the tool gave no result for Oslo: {seen}"

    # A reload: the stream has been dropped, and the page opens the session and reads on.
    session = talk.session()
    assert session["activeRun"] and talk.run.endswith(f"/{session['activeRun']['id']}"), session
    seen += resume(talk, seen, stop=lambda event: event["type"] == "TEXT_MESSAGE_CONTENT")
    assert seen[-1][1]["type"] == "TEXT_MESSAGE_CONTENT", f"no answer began: {seen}"
    unfinished = seen[-1][1]["messageId"]

    talk.kill()
    seen += resume(talk, seen)
    run = talk.http.get(talk.run).json()
    assert (run["state"], run["attempt"]) == ("succeeded", 2), run
    assert seen == talk.events(), f"a full replay differs from {seen}"
    assert custom(seen, "runfeed.resumed") == [{"attempt": 2}], seen
    assert custom(seen, "runfeed.superseded") == [{"messageIds": [unfinished]}], seen
    assert [event["content"] for event in of_type(seen, "TOOL_CALL_RESULT")] == [RESULT], seen

    messages = talk.session()["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "assistant"], messages
    assert talk.results() == [(None, RESULT)], messages
    answer = messages[-1]
    assert "sunny" in answer["content"].lower(), answer
    assert answer["content"] == text_of(pair for pair in seen if pair[1].get("messageId") == answer["id"]), seen
    return answer["content"]


def follow_up(talk):
    """A question that only the history can answer. Returns the run's usage."""
    state = talk.say("Which city did I ask about?")
    run = talk.http.get(talk.run).json()
    assert state == "succeeded", run
    assert "Oslo" in text_of(talk.events()), talk.texts()
    return run["usage"]
