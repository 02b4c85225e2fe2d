"""Workers behave like Lambda's: warm, separate, replaceable, and limited in time."""

import os
import signal
from itertools import count

import psutil
import pytest

from tests.support.servers import DevServer, send, session_of
from tests.support.sse import read_events, text_of
from tests.support.waiting import until

pytestmark = pytest.mark.slow

AGENT = "tests.agents.basic:scripted"


@pytest.fixture(scope="module")
def server():
    with DevServer(AGENT) as server:
        yield server


def answer(server, run):
    return text_of(read_events(server.http, f"{run}/events"))


def first_words(server, run):
    return text_of(read_events(server.http, f"{run}/events", stop=lambda event: "delta" in event))


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_worker_that_was_used_last_takes_the_next_job(server):
    pids = set()
    for _ in range(4):
        pids.add(int(answer(server, send(server.http, "go", metadata={"script": [["pid", None]]}))))
        until(server.idle)
    assert len(pids) == 1
    assert pids < set(server.worker_pids()) - {server.process.pid}


def test_a_worker_can_invoke_another(tmp_path):
    """Late in its time a worker leaves the next turn to another, and here no sweep would make up for a lost invoke."""
    short = {"RUNFEED_DEV_WORKER_SECONDS": 15, "RUNFEED_HANDOFF_SECONDS": 1, "RUNFEED_DEV_SWEEP_SECONDS": 3600}
    with DevServer(AGENT, short) as server:
        first = send(server.http, "go", "chain", metadata={"script": [["pid", None], ["sleep", 2]]})
        second = send(server.http, "go", "chain", "r2", metadata={"script": [["pid", None]]})
        assert int(answer(server, first)) != int(answer(server, second))


def test_dead_workers_and_the_process_that_forks_them_are_replaced(server):
    until(server.idle)
    before = server.worker_pids()
    for pid in [psutil.Process(before[0]).ppid(), *before]:
        os.kill(pid, signal.SIGKILL)
    until(lambda: not set(before) & set(server.worker_pids()))
    assert answer(server, send(server.http, "still here")) == "still here"


def test_the_pool_grows_to_sixty_four_and_nothing_outlives_the_server(server, tmp_path):
    script = [["pid", None], ["wait", str(tmp_path / "never")]]
    runs = [send(server.http, "go", metadata={"script": script}) for _ in range(64)]
    pids = {int(first_words(server, run)) for run in runs}
    assert len(pids) == 64
    family = {child.pid for child in psutil.Process(server.process.pid).children(recursive=True)}
    assert family > pids
    os.kill(min(pids), signal.SIGSTOP)
    server.kill()
    until(lambda: all(map(gone, family)))


def test_the_sweeper_ends_a_run_whose_worker_was_killed_by_request_or_at_its_deadline(tmp_path):
    script = [["pid", None], ["wait", str(tmp_path / "never")]]
    with DevServer(AGENT, {"RUNFEED_LEASE_SECONDS": 1, "RUNFEED_DEV_WORKER_SECONDS": 4}) as server:
        killed, frozen = (send(server.http, "go", metadata={"script": script}) for _ in range(2))
        pids = [int(first_words(server, run)) for run in (killed, frozen)]
        os.kill(pids[1], signal.SIGSTOP)
        route = killed.replace("/v1/", "/dev/") + "/kill"
        assert server.http.post(route).json() == {"killed": pids[:1]}
        until(lambda: all(map(gone, pids)))
        assert f"worker {pids[1]} was killed at its deadline" in server.log()
        for run in (killed, frozen):
            assert until(lambda run=run: server.http.get(run).json().get("error"))["code"] == "worker_lost"
        assert server.http.get(session_of(killed)).json()["activeRun"] is None
        until(lambda: server.http.post(route).status_code == 404)


MINE = """
import asyncio, os, pathlib
import words

with open("importers", "a") as file:
    print(os.getpid(), file=file)

async def agent(ctx):
    yield words.WORD
    while ctx.text == "slow" and not pathlib.Path("go").exists():
        await asyncio.sleep(0.02)
    yield words.WORD
"""


def test_an_edit_reaches_new_runs_and_a_broken_one_is_explained(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    words = tmp_path / "words.py"
    words.write_text("WORD = 'a'")
    reloads = count(1)

    def edit(text):
        words.write_text(text)
        expected = next(reloads)
        until(lambda: server.log().count("reloaded the agent") == expected)

    with DevServer("mine:agent", cwd=tmp_path) as server:
        live = send(server.http, "slow")
        assert first_words(server, live) == "a"
        edit("WORD = 'b'")
        assert answer(server, send(server.http, "hi")) == "bb"
        (tmp_path / "go").touch()
        assert answer(server, live) == "aa"

        words.write_text("WORD = (")
        until(lambda: "SyntaxError" in server.log())
        assert "Traceback" not in server.log()
        failure = read_events(server.http, send(server.http, "hi") + "/events")[-1][1]
        assert failure["code"] == "agent_not_loaded"
        assert "words.py" in failure["message"]

        edit("WORD = 'c'")
        assert answer(server, send(server.http, "hi")) == "cc"
        assert str(server.process.pid) not in (tmp_path / "importers").read_text().split()

        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(20) == 0
