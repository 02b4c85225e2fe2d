"""Runs that are longer than a worker may live."""

import pytest

from tests.recovery.runs import Run, dev_server, said

pytestmark = pytest.mark.slow

# With a lease this long, no run here can have been recovered by waiting for it.
LEASE_SECONDS = 300


def test_a_resumable_run_is_handed_off_between_steps(tmp_path):
    with dev_server("sturdy", dev_worker_seconds=5, lease_seconds=LEASE_SECONDS) as server:
        run = Run(server, tmp_path, "long")
        assert said(run.end()) == run.ledger() == [f"{number} " for number in range(12)]
        assert run.outcome == "succeeded"
        assert run.notices("resumed")
        assert run.notices("superseded") == []
        assert "killed at its deadline" not in server.log()


def test_any_other_run_fails_before_the_deadline(tmp_path):
    with dev_server("fragile", dev_worker_seconds=6, lease_seconds=LEASE_SECONDS) as server:
        run = Run(server, tmp_path, "endless")
        assert said(run.end()) == ["Working "]
        assert run.outcome == "timeout"
