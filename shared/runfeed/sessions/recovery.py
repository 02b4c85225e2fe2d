"""Handing a run to a worker again."""

from runfeed.core import lifecycle
from runfeed.core.records import Job, Run, Scope
from runfeed.sessions.change import invoke
from runfeed.storage.writing.platform import Platform


def nudge(platform: Platform, scope: Scope, run: Run) -> None:
    """Does what an active run may be waiting for. Safe to call at any time, from anywhere."""
    now = platform.clock.now()
    if run.is_overdue(now):
        if not lifecycle.is_hopeless(run, now):  # the sweeper ends those
            hand_over(platform, scope, run.id, lifecycle.hand_over(run, platform.lease_end()))
    elif lifecycle.is_waiting(run):
        invoke(platform, Job(scope.key, run.id))


def hand_over(platform: Platform, scope: Scope, run_id: str, move: lifecycle.LeaseMove) -> None:
    platform.sessions.update_run(scope, run_id, move.expect, **move.fields)
    # A failed condition may be this same update after a lost reply, and a surplus invoke is harmless.
    invoke(platform, Job(scope.key, run_id))
