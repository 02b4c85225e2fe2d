"""The real npm packages against `runfeed dev`, under a stage prefix, and the edges of their routes."""

import json
import re
import subprocess
import threading
import time
from pathlib import Path
from uuid import uuid4

import pytest
from ag_ui.core import Event, Message
from pydantic import TypeAdapter
from starlette.testclient import TestClient

from runfeed.http.auth import Authenticator
from runfeed.http.stream import create
from runfeed.storage.reading.platform import Reader
from tests.browser.gateway import Gateway
from tests.support.servers import send, session_of
from tests.support.sse import frames, read_events
from tests.support.stock import stock_server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with stock_server() as server:
        yield server


@pytest.mark.parametrize(("script", "count"), [("use-chat.mjs", 19), ("http-agent.mjs", 6)])
def test_a_stock_client_and_the_events_that_it_leaves(node, server, script, count):
    with Gateway(server.url) as gateway:
        command = [node, "--test-reporter=tap", "--test-force-exit", Path(__file__).with_name(script)]
        done = subprocess.run(command, env=server.env | {"BASE": gateway.url}, capture_output=True, text=True)
    assert re.search(rf"^# pass {count}\n# fail 0$", done.stdout, re.MULTILINE), done.stdout + done.stderr

    kinds, events, messages = set(), TypeAdapter(Event), TypeAdapter(Message)
    for item in server.items(server.settings.sessions_table):
        if item["sk"]["S"].startswith("run#") and item["state"]["S"] != "withdrawn":
            session = f"/v1/sessions/{item['pk']['S'].split('/')[1]}"
            for _, event in read_events(server.http, f"{session}/runs/{item['sk']['S'][4:]}/events"):
                kinds.add(events.validate_python(event).type.value)
        elif item["sk"]["S"] == "head":
            for line in server.http.get(f"/v1/sessions/{item['pk']['S'].split('/')[1]}/export").text.splitlines():
                messages.validate_python(json.loads(line))
    assert kinds >= {"TOOL_CALL_RESULT", "REASONING_MESSAGE_CONTENT", "STEP_FINISHED", "CUSTOM", "RUN_ERROR"}


def chat(session, text="hi", **fields):
    return {
        "id": session,
        "messages": [{"id": "m1", "role": "user", "parts": [{"type": "text", "text": text}]}],
    } | fields


def thread(session, text="hi"):
    return {"threadId": session, "runId": "m1", "messages": [{"id": "u1", "role": "user", "content": text}]}


FRONT_ENDS = pytest.mark.parametrize(("path", "body"), [("/v1/ai-sdk", chat), ("/v1/ag-ui", thread)])


def stream_of(server, path, body):
    response = server.http.post(path, json=body)
    assert (response.status_code, response.json()["location"]) == (303, response.headers["Location"])
    return str(response.next_request.url)


def stream(server, url, **options):
    return [event for _, event in read_events(server.http, url, resume=False, **options)]


@FRONT_ENDS
def test_a_stream_ends_in_an_error_before_lambdas_deadline(server, path, body):
    session = uuid4().hex
    url = stream_of(server, f"{path}/", body(session, "hold"))
    deadline = time.time() + 6
    last = stream(server, url, headers={"x-amzn-lambda-context": json.dumps({"deadline": int(deadline * 1000)})})[-1]
    assert time.time() < deadline
    assert (last.get("code") or last["errorText"]).startswith("stream_closed")
    server.release(session)
    whole = stream(server, url, headers={"x-amzn-lambda-context": "nonsense"})
    assert "".join(event["delta"] for event in whole if "delta" in event) == "Answer 1 to hold. The end."


@FRONT_ENDS
def test_a_front_door_that_buffers_waits_for_the_answer(server, path, body):
    session = uuid4().hex
    url = stream_of(server, path, body(session, "hold"))
    app = create(Reader(server.settings, server.dynamodb, server.s3), Authenticator(server.settings, True), True)
    threading.Timer(0.7, server.release, [session]).start()
    assert " The end." in TestClient(app).get(url).text


@FRONT_ENDS
def test_a_prompt_that_is_withdrawn_while_it_waits_ends_its_stream(server, path, body):
    session = uuid4().hex
    first = send(server.http, "hold", session)
    url = stream_of(server, path, body(session))
    with server.http.stream("GET", url) as response:
        server.http.post(f"{session_of(first)}/runs/m1/cancel").raise_for_status()
        last = [event for _, event in frames(response) if event != "[DONE]"][-1]
    assert "withdrawn" in (last.get("code") or last["messageMetadata"]["state"])
    assert server.http.get(url).json()["code"] == "run_withdrawn"
    server.release(session)


@FRONT_ENDS
def test_bad_requests_are_refused_by_name(server, path, body):
    session = uuid4().hex
    stream(server, stream_of(server, path, body(session)))
    no_prompt = body(session) | {"runId": "r9", "messages": [{"id": "a", "role": "assistant", "parts": []}]}
    refused = [body(session, "other"), body(uuid4().hex, " "), body("no spaces"), no_prompt, []]
    codes = [server.http.post(path, json=request).json()["code"] for request in refused]
    assert codes == ["id_conflict", "invalid_request", "bad_id", "invalid_request", "invalid_request"]
    assert server.noted(session) == ["model"]


def test_a_new_chat_has_nothing_to_resume(server):
    assert server.http.get("/v1/ai-sdk/new/stream").status_code == 204


def test_a_long_prompt_is_regenerated_whole(server):
    session, text = uuid4().hex, "long " * 10_000
    stream(server, stream_of(server, "/v1/ai-sdk", chat(session, text)))
    prompt, _ = server.http.get(f"/v1/ai-sdk/{session}/messages").json()["messages"]
    assert server.http.get(prompt["metadata"]["truncated"][0]).text == text != prompt["parts"][0]["text"]
    again = chat(session, messages=[prompt], trigger="regenerate-message")
    run = stream(server, stream_of(server, "/v1/ai-sdk", again))[0]["messageMetadata"]["runId"]
    assert server.http.get(f"/v1/sessions/{session}/runs/{run}").json()["text"] == text
    assert server.noted(session) == ["model", "model"]


def test_a_turn_longer_than_a_page_is_one_message(server):
    run = send(server.http, "weather " * 20, session := uuid4().hex)
    read_events(server.http, f"{run}/events")
    _, answer = server.http.get(f"/v1/ai-sdk/{session}/messages").json()["messages"]
    assert [part["state"] for part in answer["parts"] if "toolCallId" in part] == ["output-available"] * 20
