"""The one port: who is let in, what is refused, and what happens when the server cannot start."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from tests.support.servers import ROOT, DevServer, clean_environment, free_port, send
from tests.support.sse import frames, read_events, text_of

pytestmark = pytest.mark.slow

AGENT = "tests.agents.basic:scripted"
FRONT_END = "http://localhost:5173"


@pytest.fixture(scope="module")
def server():
    with DevServer(AGENT, {"RUNFEED_CORS_ORIGINS": FRONT_END, "RUNFEED_USER_STREAMS": 200}) as server:
        yield server


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "localhost.evil.example"},
        {"Host": "evil.example", "Origin": "http://evil.example"},
        {"Origin": "https://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(server, headers):
    answers = [
        server.http.post("/v1/sessions/foreign/runs", json={"id": "r", "text": "hi"}, headers=headers),
        server.http.get("/v1/sessions/foreign/runs/r/events", headers=headers),
        server.http.get("/dev/state", headers=headers),
    ]
    assert [(answer.status_code, answer.json()["code"]) for answer in answers] == [(403, "forbidden")] * 3
    assert server.http.get("/v1/sessions/foreign").status_code == 404


def test_its_own_origin_and_a_listed_one_are_let_in(server):
    for headers in ({"Origin": server.url}, {"Origin": FRONT_END}, {"Host": f"localhost:{server.port}"}):
        assert server.http.get("/dev", headers=headers).json() == {"dev": True}


def test_an_escaped_slash_is_part_of_an_id(server):
    for rest in ("export", "events", "messages", "runs%2Fr%2Fevents"):
        assert server.http.get(f"/v1/sessions/x%2F{rest}").json()["code"] == "bad_id"


def test_a_page_cannot_use_the_storage_emulator(server):
    url, signed = f"{server.storage_url}/{server.settings.bucket}", {"Authorization": "anything"}
    with httpx.Client(trust_env=False) as http:
        assert http.get(url, headers=signed).status_code == 200
        for headers in ({}, signed | {"Origin": "https://evil.example"}, signed | {"Host": "evil.example"}):
            assert http.get(url, headers=headers).status_code == 403


def test_a_body_over_the_limit_is_refused_before_it_has_arrived(server):
    head = b"POST /v1/sessions/big/runs HTTP/1.1\r\nHost: localhost\r\n"
    size = server.settings.body_bytes + 1
    for rest in (b"Content-Length: 9999999999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nfffffff\r\n" + b"x" * size):
        with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
            connection.sendall(head + rest)
            assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_requests_at_the_same_time_are_not_mixed_up(server):
    def ask(number):
        run = send(server.http, f"text {number}", session="mixed" + str(number % 8), run=f"r{number}")
        return [server.http.get(run).json()["text"] for _ in range(4)]

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(ask, range(32))) == [[f"text {number}"] * 4 for number in range(32)]


def test_a_hundred_open_streams_leave_room_for_more(server, tmp_path):
    run = send(server.http, "go", metadata={"script": [["wait", str(tmp_path / "go")], ["say", "done"]]})
    with ExitStack() as stack:
        streams = [stack.enter_context(server.http.stream("GET", f"{run}/events")) for _ in range(110)]
        assert text_of(read_events(server.http, send(server.http, "meanwhile") + "/events")) == "meanwhile"
        (tmp_path / "go").touch()
        assert [text_of(frames(stream)) for stream in streams] == ["done"] * 110


def test_the_console_shows_a_traceback_and_no_metrics(server):
    run = send(server.http, "a private prompt", metadata={"script": [["raise", "the cause"]]})
    assert read_events(server.http, f"{run}/events")[-1][1]["type"] == "RUN_ERROR"
    log = server.log()
    assert "\nRuntimeError: the cause\n" in log
    assert "a private prompt" not in log
    assert not [line for line in log.splitlines() if line.startswith("{")]


def complaint(folder, *arguments, env=None):
    command = [sys.executable, "-m", "runfeed", "dev", "--port", "0", *map(str, arguments)]
    environment = clean_environment() | {"PYTHONPATH": f"{ROOT}/shared:{ROOT}"} | (env or {})
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=90)
    [line] = (ended.stdout + ended.stderr).splitlines()
    assert ended.returncode == 1
    return line


def test_a_port_or_a_folder_in_use_gets_one_line(server, tmp_path):
    assert f"port {server.port}: address already in use" in complaint(tmp_path, "--port", server.port)
    assert f"another runfeed dev is using {server.data}" in complaint(tmp_path, "--data", server.data)


def test_an_agent_that_will_not_import_gets_one_line(tmp_path):
    (tmp_path / "mine.py").write_text("import no_such_library\n")
    assert "no_such_library" in complaint(tmp_path, "--agent", "mine:agent")


def test_a_tool_in_place_of_the_agent_gets_one_line(tmp_path):
    assert "is a tool" in complaint(tmp_path, "--agent", "tests.agents.basic:charge")


def test_a_bad_setting_or_storage_that_cannot_be_used_gets_one_line(tmp_path):
    assert "RUNFEED_LEASE_SECONDS" in complaint(tmp_path, env={"RUNFEED_LEASE_SECONDS": "soon"})
    nowhere = f"http://127.0.0.1:{free_port()}"
    assert f"cannot set up storage at {nowhere}" in complaint(tmp_path, "--endpoint-url", nowhere)
    (tmp_path / "runfeed.sqlite").write_text("not a database" * 100)
    assert "cannot read" in complaint(tmp_path, "--data", tmp_path)
