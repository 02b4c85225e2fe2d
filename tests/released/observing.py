"""What a client, an agent and a model see of a session. The recording and the tests look in the same way."""

import json

from tests.released.agents import WAITING
from tests.support.chat import Chat
from tests.support.sse import frames, read_events

# Sessions whose past is shown to an agent and to the model.
CONTINUED = ("chat", "own", "taken-over", "use-chat", "ag-ui")


def answer(http, path):
    """The status and body of a GET, as JSON. The events of a live run end where its agent waits for the kill."""
    with http.stream("GET", path) as response:
        kind = response.headers.get("content-type", "").partition(";")[0]
        if kind == "text/event-stream":
            body = []
            for number, event in frames(response):
                body.append([number, event])
                if event == WAITING and path.endswith("/live/events"):
                    break
        elif kind == "application/x-ndjson":
            body = [json.loads(line) for line in response.read().splitlines()]
        else:
            body = json.loads(response.read()) if kind.endswith("json") else response.read().decode()
    if response.is_error:
        body = {"code": body["code"]}  # the rest of a refusal is wording, which may change
    return {"status": response.status_code, "type": kind, "body": body}


def agent_sees(chat):
    """`ctx.history`, what `ctx.older()` gives, and `ctx.state`. This adds the turn "look"."""
    chat.send("look")
    events = [event for _, event in read_events(chat.http, f"{chat.path}/runs/look/events")]
    assert events[-1]["type"] == "RUN_FINISHED", events[-1]
    return next(event["value"] for event in events if event.get("name") == "seen")


def next_turn(server, session):
    chat = Chat(server.http, session)
    seen = agent_sees(chat)
    chat.turn("next", "And now?", replaces="look")
    assert chat.run("next")["state"] == "succeeded"
    return {"agent": seen, "model": server.provider.requests[-1]["messages"]}


def differences(old, new, path=""):
    """What `new` has lost or changed of `old`. An object may gain fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old:
            if name in new:
                yield from differences(old[name], new[name], f"{path}.{name}")
            else:
                yield f"{path}.{name} is lost"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif type(old) is not type(new) or old != new:
        yield f"{path} was {old!r:.300} and is {new!r:.300}"
