"""Handing a run to a worker again.

Only a hand-over frees a run for another worker, so hand-overs are counted even if no worker ever boots.
"""

from runfeed.core.lifecycle import ACTIVE
from runfeed.core.records import Job, Run, Scope
from runfeed.sessions.change import invoke
from runfeed.storage.writing.platform import Platform

MOST_TRIES = 5
OLDEST_MS = 24 * 3600 * 1000


def is_hopeless(run: Run, now: int) -> bool:
    return run.tries >= MOST_TRIES or now - (run.started or now) >= OLDEST_MS


def nudge(platform: Platform, scope: Scope, run: Run) -> None:
    """Does what an active run may be waiting for. Safe to call at any time, from anywhere."""
    now = platform.clock.now()
    if run.is_overdue(now):
        if not is_hopeless(run, now):  # the sweeper ends those
            hand_over(platform, scope, run.id, {"due": run.due}, run.tries)
    elif run.state in ACTIVE and run.holder is None:
        invoke(platform, Job(scope.key, run.id))


def hand_over(platform: Platform, scope: Scope, run_id: str, expect: dict[str, object], tries: int) -> None:
    platform.sessions.update_run(scope, run_id, expect, holder=None, due=platform.lease_end(), tries=tries + 1)
    # A failed condition may be this same update after a lost reply, and a surplus invoke is harmless.
    invoke(platform, Job(scope.key, run_id))
