"""G2: no GET starts, stops or changes a run, and a subscriber that leaves changes nothing."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from runfeed.http import history, stream
from runfeed.http.routes import ROUTES
from runfeed.local.server import App
from runfeed.settings import Settings
from runfeed.storage.reading.platform import Reader
from tests.support.relay import READS, relay_to
from tests.support.servers import ROOT, DevServer, clean_environment, send, session_of
from tests.support.sse import read_events, text_of
from tests.support.waiting import until

# With no sweep, a run whose worker is dead stays overdue, which is when a reader would be most tempted to act.
SETTINGS = {"RUNFEED_LEASE_SECONDS": 2, "RUNFEED_DEV_SWEEP_SECONDS": 3600, "RUNFEED_STREAM_SECONDS": 0.2}


@pytest.fixture(scope="module")
def relay(endpoint):
    with relay_to(endpoint) as relay:
        yield relay


@pytest.fixture(scope="module")
def server(relay):
    with DevServer("tests.agents.basic:scripted", SETTINGS, relay.url) as server:
        yield server


def address(route, run):
    _, _, _, session, _, run_id = run.split("/")

    def value(parameter):
        return run_id if "run" in parameter[1] else "other" if "name" in parameter[1] else session

    return re.sub(r"{(\w+)}", value, route)


def visit(server, path):
    """Reads to the end, or until a stream has caught up and says with a bare comment that it is waiting."""
    with server.http.stream("GET", path) as response:
        any(line == ":" for line in response.iter_lines())
        return response.status_code


def test_a_subscriber_that_leaves_changes_nothing(server, tmp_path):
    ledger, go = tmp_path / "ledger", tmp_path / "go"
    script = [["say", "before"], ["wait", str(go)], ["note", str(ledger)], ["say", " after"]]
    run = send(server.http, "go", metadata={"script": script})
    for _ in range(3):
        seen = read_events(server.http, f"{run}/events", stop=lambda event: "delta" in event)
        read_events(server.http, f"{session_of(run)}/events", stop=lambda event: True)
    assert server.http.get(run).json()["state"] == "running"
    go.touch()
    until(lambda: server.http.get(run).json()["state"] != "running")
    ended = server.http.get(run).json()
    assert (ended["state"], ended["attempt"], ledger.read_text()) == ("succeeded", 1, "r1\n")
    events = read_events(server.http, f"{run}/events")
    assert (events[: len(seen)], text_of(events)) == (seen, "before after")


def test_no_get_writes_or_executes_anything(server, relay, tmp_path):
    ledger = tmp_path / "ledger"
    noted = [["note", str(ledger)], ["say", "noted"]]
    finished = send(server.http, "go", metadata={"script": noted})
    read_events(server.http, f"{finished}/events")
    overdue = send(server.http, "go", "stuck", metadata={"script": [*noted, ["wait", str(tmp_path / "never")]]})
    queued = send(server.http, "go", "stuck", "r2", metadata={"script": noted})
    read_events(server.http, f"{overdue}/events", stop=lambda event: "delta" in event)
    server.http.post("/dev/sessions/stuck/runs/r1/kill").raise_for_status()
    until(lambda: server.idle() and ": overdue r1" in server.http.get(f"{overdue}/events").text)
    before, effects = server.stored(), ledger.read_text()
    assert effects == "r1\nr1\n"

    relay.calls.clear()
    routes = [route.path for route in ROUTES if route.method == "GET"]
    statuses = {
        route: {
            visit(server, address(route, run))
            for run in (finished, overdue, queued, "/v1/sessions/unknown/runs/unknown")
        }
        for route in routes
    }

    assert len([route for route in routes if route.startswith("/v1/") and 200 in statuses[route]]) >= 7
    assert max(set().union(*statuses.values())) < 500, statuses
    assert {call.caller for call in relay.calls} == {"history", "stream"}
    assert {call.operation for call in relay.calls} <= set(READS)
    assert server.idle()
    assert (server.stored(), ledger.read_text()) == (before, effects)

    # The run was there to be moved all along: a POST does it.
    server.http.post(f"{overdue}/recover").raise_for_status()
    until(lambda: server.http.get(overdue).json()["state"] == "failed")


@pytest.mark.parametrize(
    ("module", "imported"),
    [
        ("http/sse.py", "runfeed.functions.worker"),
        ("http/app.py", "runfeed.storage.writing.platform"),
        ("http/protocols/history.py", "runfeed.sessions.prompts"),
    ],
)
def test_the_import_contracts_fail_when_a_reader_reaches_for_a_writer(module, imported, tmp_path):
    shutil.copytree(ROOT / "shared/runfeed", tmp_path / "runfeed", ignore=shutil.ignore_patterns("__pycache__"))

    def lint():
        command = [Path(sys.executable).with_name("lint-imports"), "--no-cache", "--config", ROOT / "pyproject.toml"]
        environment = clean_environment() | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout

    assert "Readers only read KEPT" in lint()
    with (tmp_path / "runfeed" / module).open("a") as file:
        file.write(f"import {imported}\n")
    assert "Readers only read BROKEN" in lint()


@pytest.mark.parametrize(("function", "writes"), [("start", True), ("history", False), ("stream", False)])
def test_on_lambda_only_start_loads_the_writing_half(function, writes):
    code = "import sys, lambda_function; print('runfeed.storage.writing' in sys.modules)"
    folder, environment = ROOT / "functions" / function, clean_environment()
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment, text=True)
    assert printed.strip() == str(writes)


def test_runfeed_dev_gives_history_and_stream_only_a_reader(relay, monkeypatch):
    for function in history, stream:
        monkeypatch.setattr(function, "create", Mock(wraps=function.create))
    App(Settings(), relay.url, Mock())
    assert [type(function.create.call_args.args[0]) for function in (history, stream)] == [Reader, Reader]
