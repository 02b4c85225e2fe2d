"""The Python client, and the terminal commands on top of it."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from uuid import uuid4

import httpx
import pytest

from runfeed import ApiError, Client, RunFailed
from tests.support.issuer import Issuer
from tests.support.servers import free_port
from tests.support.sse import read_events
from tests.support.stock import stock_server
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def server(issuer):
    # With no sweep, only a client can get a dead worker's run going again.
    with stock_server(**issuer.env, RUNFEED_DEV_SWEEP_SECONDS=3600) as server:
        server.token = issuer.token()
        server.http.headers["Authorization"] = f"Bearer {server.token}"
        yield server


@pytest.fixture
def client(server):
    with Client(f" {server.url}/ ", server.token) as client:
        yield client


@pytest.fixture
def session():
    return f"s:{uuid4().hex}"


def writing(client, session, run):
    next(event for event in client.events(session, run) if "delta" in event.data)


class Unreliable(httpx.HTTPTransport):
    """Of every three requests, loses one's reply and refuses one. It cuts each stream, in the middle of a line."""

    def __init__(self):
        super().__init__()
        self.numbers, self.tokens, self.cuts = count(), [], 0

    def handle_request(self, request):
        self.tokens.append(request.headers["Authorization"])
        turn = next(self.numbers) % 3
        if turn == 1:
            return httpx.Response(502, headers={"Retry-After": "0"}, text="<html>")
        response = super().handle_request(request)
        if turn == 0:
            response.close()
            raise httpx.ReadError("lost")
        if request.url.path.endswith("/events"):
            return httpx.Response(response.status_code, headers=response.headers, content=self.cut(response))
        return response

    def cut(self, response):
        body = response.read()
        yield body[:900]
        if body[900:]:
            self.cuts += 1
            raise httpx.ReadError("cut")


def test_lost_replies_and_cut_streams_lose_and_repeat_nothing(server, issuer, session):
    network, lives = Unreliable(), count(3600)
    with Client(server.url, lambda: issuer.token(seconds=next(lives)), transport=network) as client:
        run = client.send(session, "weather \u2028\ud83d")["id"]
        events = [(event.seq, event.data) for event in client.events(session, run)]
    assert events == read_events(server.http, f"/v1/sessions/{session}/runs/{run}/events")
    assert server.noted(session) == ["model", "weather", "model"]
    assert network.cuts > 1
    assert len(set(network.tokens)) == len(network.tokens)


def test_an_overdue_run_is_recovered_and_its_superseded_text_dropped(server, client, session):
    client.send(session, "weather hold", id="r1")
    next(event for event in client.events(session, "r1") if "Answer" in event.data.get("delta", ""))
    server.http.post(f"/dev/sessions/{session}/runs/r1/kill").raise_for_status()
    server.release(session)
    assert client.text(session, "r1") == "Looking.\n\nAnswer 3 to weather hold. The end."
    assert list(client.events(session, "r1", client.run(session, "r1")["lastSeq"])) == []


def test_failures_and_refusals_are_raised_with_their_codes(server, client, session):
    with pytest.raises(RunFailed) as failure:
        client.ask(session, "fail", id="r1")
    assert (failure.value.code, failure.value.text) == ("out_of_ink", "Answer 1 to fail.")
    for code, call in {
        "id_conflict": lambda: client.send(session, "other", id="r1"),
        "bad_id": lambda: client.delete(f"x/../{session}"),
        "not_found": lambda: client.text(session, "unknown"),
        "bad_cursor": lambda: list(client.events(session, "r1", 999)),
    }.items():
        with pytest.raises(ApiError, match=code):
            call()


@pytest.mark.parametrize("status", [503, 200])
def test_an_answer_that_is_not_runfeeds_is_not_waited_on_for_ever(status):
    other = httpx.MockTransport(lambda _: httpx.Response(status, html="Sign in"))
    with Client(retry_seconds=0.3, transport=other) as client, pytest.raises(ApiError, match="http_error"):
        client.text("s1", "r1")


def test_a_session_is_followed_from_run_to_run_while_its_queue_is_edited(server, client, session):
    client.send(session, "hold", id="r1")
    client.send(session, "two", id="r2")
    client.send(session, "three", id="r3")
    patched = client.patch_queue(session, client.session(session)["version"], [{"id": "r3", "before": "r2"}])
    assert [item["id"] for item in patched["queue"]] == ["r3", "r2"]
    followed = client.follow(session)
    first = [next(followed), next(followed)]
    server.release(session)
    events = [*first, *followed]
    assert [e for e in events if e.seq] == [e for run in ("r1", "r3", "r2") for e in client.events(session, run)]
    assert [e.data["activeRun"] for e in events if not e.seq][-1] is None


def test_history_is_paged_exported_and_deleted(client, session):
    long = "é" * 20_000
    client.ask(session, long)
    newest = client.messages(session, limit=1)
    (prompt,) = client.messages(session, newest["page"]["olderCursor"])["messages"]
    assert client.whole(prompt) == client.export(session)[0]["content"] == long != prompt["content"]
    assert session in [found["id"] for found in client.sessions()]
    client.delete(session)
    with pytest.raises(ApiError, match="session_deleted"):
        client.session(session)


@contextmanager
def started(server, *words, **env):
    environment = server.env | {"RUNFEED_URL": server.url, "RUNFEED_TOKEN": f"{server.token}\n"} | env
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "runfeed", *words], env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def command(server, *words, typed="", **env):
    with started(server, *words, **env) as process:
        out, errors = process.communicate(typed.encode(), timeout=60)
    return process.returncode, out.decode(), errors.decode()


def read_until(process, text):
    seen = b""
    while text.encode() not in seen:
        piece = process.stdout.read1()
        assert piece, (seen, process.stderr.read())
        seen += piece
    return seen.decode()


def test_chat_asks_for_approvals_and_finds_them_again(server, session):
    assert command(server, "chat", session, typed="\nemail-ann email-bob\n")[0] == 0
    status, out, _ = command(server, "chat", session, typed="perhaps\n Yes \nn\n")
    assert status == 0
    assert 'email {"to": "ann"}\nAllow email to run? [y/N]' in out
    assert "[result: Sent to ann.]" in out and "[denied: " in out
    assert server.noted(session) == ["model", "email ann", "model"]


def test_ctrl_c_stops_the_run_in_chat_but_not_in_tail(server, client, session):
    with started(server, "chat", session) as chat:
        chat.stdin.write(b"hold\n")
        chat.stdin.flush()
        read_until(chat, "Answer 1 to hold.")
        run = client.session(session)["activeRun"]["id"]
        with started(server, "tail", session) as tail:
            assert read_until(tail, "to hold.") == f"[run {run}: hold]\nAnswer 1 to hold."
            tail.send_signal(signal.SIGINT)
            assert tail.wait() == 130
        assert client.run(session, run)["state"] == "running"
        chat.send_signal(signal.SIGINT)
        assert chat.communicate(b"more\n")[0] == b"\n[stopped]\nAnswer 2 to hold / more.\n"
    assert client.run(session, run)["state"] == "cancelled"


def test_chat_attaches_to_a_run_and_tail_waits_for_the_next(server, client, session):
    client.send(session, "hold", id="r1")
    writing(client, session, "r1")
    with started(server, "tail", "-f", "--json", session) as tail, started(server, "chat", session) as chat:
        seen = read_until(tail, "RUN_STARTED")
        read_until(chat, "[running: hold]")
        server.release(session)
        assert chat.communicate()[0].endswith(b" The end.\n")
        seen += read_until(tail, '"activeRun":null')
        client.send(session, "next", id="r2")
        until(lambda: "lastSeq" in client.run(session, "r2"))
        seen += read_until(tail, '"runId":"r2"}}\n')
    shown = [(line["runId"], line["seq"]) for line in map(json.loads, seen.splitlines()) if line["seq"]]
    stored = [event[:2] for run in ("r1", "r2") for event in client.events(session, run)]
    assert shown == stored[: len(shown)] and ("r2", 1) in shown


def test_no_command_passes_a_control_character_to_the_terminal(server, session):
    text = "fail \x1b]0;title\x07 \x9b2J \x7f \u202e é"
    status, out, _ = command(server, "chat", session, typed=f"{text}\n")
    assert (status, out.splitlines()[-1]) == (1, "[failed, out_of_ink: The pen is dry.]")
    run = server.http.get(f"/v1/sessions/{session}").json()["messages"][0]["id"]
    commands = [("tail", session, run), ("inspect",), ("inspect", session), ("inspect", session, run)]
    with ThreadPoolExecutor(2) as pool:
        outputs = [out, *pool.map(lambda words: command(server, *words)[1], commands)]
    for output in outputs:
        assert r"fail \x1b]0;title\x07 \x9b2J \x7f \u202e é" in output
        assert output.replace("\n", "").isprintable()
    assert json.loads(command(server, "inspect", session, run, "--json")[1])["text"] == text


def test_a_command_that_cannot_work_says_why_in_one_line(server):
    for cause, env in {
        "Set RUNFEED_TOKEN": {"RUNFEED_TOKEN": ""},
        "cannot be in a header": {"RUNFEED_TOKEN": "secret\nsecret"},
        "whole URL": {"RUNFEED_URL": "localhost:8000"},
        "does not answer": {"RUNFEED_URL": f"http://127.0.0.1:{free_port()}"},
    }.items():
        status, _, errors = command(server, "inspect", **env)
        assert (status, errors.count("\n"), cause in errors, "secret" in errors) == (1, 1, True, False), errors
