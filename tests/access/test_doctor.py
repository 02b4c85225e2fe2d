"""`runfeed doctor` passes a sound deployment, and names what is wrong with the others."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from runfeed.cli import main
from tests.support.servers import DevServer

pytestmark = pytest.mark.slow

AGENT = "tests.agents.limits:greedy"
CHECKS = {"health", "sign-in", "send", "streaming", "turn", "resume", "run-token", "clean-up"}
CHECKS |= {"reply-204", "reply-304", "reply-303"}


@pytest.fixture(scope="module")
def server(issuer):
    with DevServer(AGENT, {**issuer.env, "RUNFEED_STREAM_SECONDS": 3}) as running:
        yield running


@pytest.fixture
def doctor(capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("RUNFEED_TOKEN", raising=False)

    def run(*words):
        status, output = main(["doctor", *words]), capsys.readouterr().out
        failures = dict(re.findall(r"(?m)^FAIL +(\S+) +(.*)", output))
        assert status == bool(failures), output
        return failures, output

    return run


class FrontDoor(BaseHTTPRequestHandler):
    """Serves under the stage /live, with the fault that the server names."""

    def forward(self):
        fault, body = self.server.fault, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name.lower() not in ("host", fault)}
        url = self.server.upstream + self.path.removeprefix("/live")
        with suppress(OSError), self.server.http.stream(self.command, url, headers=headers, content=body) as reply:
            if fault == reply.status_code and self.command != "DELETE":
                self.rfile.read(1)  # hangs until the client gives up
                return
            pieces = [reply.read()] if fault == "buffers" else reply.iter_raw()
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece)

    do_GET = do_POST = do_PATCH = do_DELETE = forward


@contextmanager
def front_door(server, fault):
    with ThreadingHTTPServer(("127.0.0.1", 0), FrontDoor) as door, httpx.Client(trust_env=False, timeout=30) as http:
        door.upstream, door.fault, door.http = server.url, fault, http
        threading.Thread(target=door.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{door.server_port}/live"
        finally:
            door.shutdown()


def test_a_sound_deployment_passes_and_keeps_nothing(server, issuer, doctor, monkeypatch):
    token = issuer.token("frank")
    monkeypatch.setenv("RUNFEED_TOKEN", f"Bearer {token}\n")
    with front_door(server, None) as url:
        failures, output = doctor(f" {url}/ ")
    assert not failures
    assert set(re.findall(r"(?m)^ok +(\S+) .*\d ms", output)) == CHECKS
    assert token not in output
    assert server.http.get("/v1/sessions", headers=issuer.headers("frank")).json()["sessions"] == []


@pytest.mark.parametrize(
    ("fault", "timeout", "check", "words"),
    [
        ("buffers", "2.5", "streaming", "nothing came"),
        ("buffers", "15", "streaming", "had closed"),
        ("last-event-id", "15", "resume", "Last-Event-ID"),
        ("if-none-match", "15", "reply-304", "expected 304"),
        (204, "2.5", "reply-204", "no answer"),
    ],
)
def test_a_faulty_front_door_is_caught(fault, timeout, check, words, server, issuer, doctor):
    with front_door(server, fault) as url:
        failures, _ = doctor(url, "--token", issuer.token(), "--timeout", timeout)
    assert words in failures[check]
    assert timeout != "15" or set(failures) == {check}


def test_an_open_deployment_is_caught(doctor):
    with DevServer(AGENT) as open_to_all:
        failures, _ = doctor(open_to_all.url.removeprefix("http://"))
    assert set(failures) == {"sign-in"}
    assert "is open" in failures["sign-in"]


def test_a_failing_agent_is_caught_and_its_session_removed(server, issuer, doctor):
    failures, output = doctor(server.url, "--token", issuer.token(), "--prompt", "recall")
    assert set(failures) == {"turn"}
    assert "agent_error" in failures["turn"]
    assert re.search(r"ok +clean-up", output)


def test_a_missing_or_expired_token_is_named(server, issuer, doctor):
    assert "RUNFEED_TOKEN" in doctor(server.url)[0]["sign-in"]
    assert "expired" in doctor(server.url, "--token", issuer.token(seconds=-60))[0]["sign-in"]


def test_a_wrong_address_is_named(issuer, doctor):
    assert "404" in doctor(issuer.url)[0]["health"]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["http://api.invalid", "--token", "t"], "plain http"),
        (["ftp://127.0.0.1"], "whole URL"),
        (["127.0.0.1:port"], "not a URL"),
        (["127.0.0.1", "--token", "a\nb"], "one line"),
    ],
)
def test_unusable_arguments_are_refused_before_any_request(words, reason, capsys, monkeypatch):
    monkeypatch.delattr(httpx, "Client")
    assert main(["doctor", *words]) == 1
    assert reason in capsys.readouterr().err
