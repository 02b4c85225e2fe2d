"""What users did with the release. Each function leaves sessions behind, and the ids in them are used by the tests."""

from tests.released.agents import WAITING
from tests.support.chat import Chat, ok
from tests.support.provider import SILENCE, Refusal, calls, delta, ending, fragment, says
from tests.support.waiting import until

LONG_PROMPT = "Grüße 🌍 " * 80
# Values that a JSON library may damage, and keys that runfeed itself uses elsewhere.
METADATA = {"page": "/home", "big": 2**53 + 1, "ratio": 0.1, "none": None, "size": "XL", "blob": {"private": [True]}}


def ui_request(text, **fields):
    """What useChat posts for its second prompt, or for an edit of it."""
    message = {"id": "u2", "role": "user", "parts": [{"type": "text", "text": text}]}
    return {"id": "use-chat", "messages": [message], **fields}


UI_EDIT = ui_request("Second, edited", messageId="u2", requestId="edit-1")


def post(http, path, body):
    """Posts as a stock client, reads its stream to the end, and gives the stream's address."""
    response = http.post(path, json=body, follow_redirects=True)
    assert response.status_code == 200, response.text
    return response.url


def until_waiting(chat, run):
    chat.events(run, stop=lambda event: event == WAITING)


def with_a_model(server):
    chat, script = Chat(server.http, "chat"), server.provider.script
    signed = {"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "SIGNED-THOUGHT"}
    thought = delta(reasoning="Let me see.", reasoning_details=[signed])
    echo = {"google": {"thought_signature": "SIGNED-CALL"}}
    call = fragment(0, "call_signed", "weather", '{"city": "Oslo"}', extra_content=echo)
    script([thought, call, *ending("tool_calls")], says("It ", "rains."))
    chat.turn("signed", "Weather in Oslo?", metadata=METADATA)
    script(calls(("weather", {"city": "Atlantis"}), ("weather", {"town": 1}), ("nope", {}), text="Looking."))
    chat.turn("errors", "And elsewhere?")
    script(calls(("weather", {"city": "Llanfair" * 100})), says("Wet. " * 100))
    chat.turn("long", LONG_PROMPT)
    script(Refusal(401))
    chat.turn("refused", "Are you there?")
    script([delta(content="So far"), SILENCE])
    chat.send("stopped", "Tell a story")
    chat.reach("stopped", "TEXT_MESSAGE_CONTENT")
    chat.cancel("stopped")
    chat.idle()
    chat.turn("replaced", "A typo")
    chat.turn("replacement", "No typo", replaces="replaced")
    script(calls(("order", {"item": "tea"}), ("order", {"item": "gin"})))
    chat.turn("asked", "Order two things")
    answers = [
        {"interruptId": approval["id"], "status": "resolved", "payload": {"approved": approved}}
        for approval, approved in zip(chat.view()["approvals"], (True, False), strict=True)
    ]
    chat.turn("answered", "", resume=answers)
    chat.cancel("withdrawn")


def with_agents_of_their_own(server):
    chat = Chat(server.http, "own")
    chat.turn("blue", "remember blue")
    chat.turn("draw")
    chat.turn("fail")
    chat.turn("green", "remember green", metadata={"essay": "word " * 200})

    chat = Chat(server.http, "taken-over")
    chat.send("pay")
    until_waiting(chat, "pay")
    ok(server.http.post("/dev/sessions/taken-over/runs/pay/kill"))
    chat.idle()
    assert chat.run("pay")["attempt"] == 2

    chat = Chat(server.http, "deleted")
    chat.turn("one")
    chat.delete()


def with_stock_clients(server):
    first = {"id": "u1", "role": "user", "parts": [{"type": "text", "text": "First"}], "metadata": {"tab": 1}}
    server.provider.script(calls(("weather", {"city": "Rome"})))
    for body in {"id": "use-chat", "messages": [first]}, ui_request("Second"), UI_EDIT:
        post(server.http, "/v1/ai-sdk", body)
    for run, message, options in ("a1", "m1", {"tab": 2}), ("a2", "m2", {}), ("a3", "m2", {"replaces": "a2"}):
        messages = [{"id": message, "role": "user", "content": f"Prompt {run}"}]
        body = {"threadId": "ag-ui", "runId": run, "messages": messages, "forwardedProps": options}
        post(server.http, "/v1/ag-ui", body)


def left_waiting(server):
    chat = Chat(server.http, "queue")
    chat.send("pay")
    until_waiting(chat, "pay")
    chat.send("q1", LONG_PROMPT)
    chat.send("q2", "remember this", metadata=METADATA)
    chat.patch({"id": "q2", "text": "remember that"})
    chat.cancel("pay")
    chat.idle()

    server.provider.script(calls(("weather", {"city": "Oslo"}), ("order", {"item": "tea"})))
    Chat(server.http, "approval").turn("asked", "Order tea")


def live_and_not_resumable(server):
    chat = Chat(server.http, "not-resumable")
    chat.send("live", "pay")
    until_waiting(chat, "live")


LIVE_WORKERS = 4


def live_and_resumable(server):
    """The server has LIVE_WORKERS workers. All are taken before the last run is sent, so none begins it."""
    for session in "after-a-step", "abandoned":
        chat = Chat(server.http, session)
        chat.turn("before", "remember blue")
        chat.send("live", "pay")
        until_waiting(chat, "live")

    chat = Chat(server.http, "in-a-tool")
    server.provider.script(calls(("ship", {}), text="Shipping."))
    chat.send("live", "Ship it")
    until_waiting(chat, "live")

    Chat(server.http, "uncommitted").send("live", "remember red")
    until(lambda: "stalled" in server.effects("uncommitted"))

    chat = Chat(server.http, "not-begun")
    chat.send("live", f"remember {LONG_PROMPT}", metadata=METADATA)
    chat.send("behind", "Hello")
    assert chat.run("live")["state"] == "pending"
