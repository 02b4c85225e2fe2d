"""Invokes that are lost, workers that cannot boot, and runs that kill every worker."""

import os
import signal
from contextlib import suppress

import pytest

from tests.recovery.runs import dev_server, said
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def flag(tmp_path_factory):
    return tmp_path_factory.mktemp("boot") / "broken"


@pytest.fixture(scope="module")
def server(flag):
    with dev_server("sturdy", lease_seconds=0.8, dev_sweep_seconds=0.1, env={"CANNOT_BOOT_WHILE": flag}) as server:
        yield server


@pytest.fixture
def no_workers(server, flag):
    flag.touch()
    until(lambda: not [kill(pid) for pid in server.worker_pids()])
    yield
    flag.unlink(missing_ok=True)


def kill(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def hand_overs(run):
    name = run.session.rpartition("/")[2]
    items = run.server.items(run.server.settings.sessions_table)
    return next(int(item["tries"]["N"]) for item in items if item["pk"]["S"].endswith(name) and "tries" in item)


def test_a_lost_invoke_is_made_again(no_workers, flag, start):
    run = start("hello")
    until(lambda: hand_overs(run))
    assert (run.view()["state"], run.ledger()) == ("pending", [])
    flag.unlink()
    assert said(run.end()) == run.ledger() == ["hello"]


def test_a_run_that_kills_every_worker_is_given_up(start):
    run = start("poison")
    assert said(run.end()) == ["charge"]
    assert (run.outcome, run.ledger()) == ("gave_up", ["charge"])


def test_a_run_that_gets_further_each_time_is_not(start):
    run = start("stumbling")
    assert said(run.end()) == ["Got there."]
    assert run.ledger() == list("0123456")
    assert run.view()["attempt"] >= 8


def test_when_no_worker_can_boot_the_sweeper_gives_up_and_the_error_lasts(no_workers, flag, server, start):
    run = start("hello")
    assert run.end() == []
    assert (run.outcome, hand_overs(run)) == ("gave_up", 5)
    flag.unlink()
    server.kill()
    run.http = server.start().http
    assert run.http.post(f"{run.session}/runs", json=run.body).json()["state"] == "failed"
    assert (run.end(), run.outcome, run.ledger()) == ([], "gave_up", [])
