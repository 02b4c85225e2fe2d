"""What has to happen with no client present: recovery, giving up, purging and retention."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from runfeed.core.lifecycle import MOST_TRIES, is_hopeless
from runfeed.core.records import Run, Scope
from runfeed.errors import OwnershipLost, Problem
from runfeed.logs import logger
from runfeed.runtime.lease import Lease
from runfeed.runtime.outcomes import failure
from runfeed.runtime.owned_run import end_without_agent
from runfeed.sessions.deletion import delete, purge_if_deleted
from runfeed.sessions.recovery import nudge
from runfeed.storage.writing.platform import Platform
from runfeed.storage.writing.sessions import LANES, Due


def sweep(platform: Platform, deadline: int) -> Counter[str]:
    """Runs come before purges. What is not reached by the deadline is still due at the next sweep."""
    now, counts = platform.clock.now(), Counter(OverdueRuns=0, GaveUp=0, SweepErrors=0)
    cutoff = now - round(platform.settings.retention_days * 24 * 3600 * 1000)

    def guarded(work: Callable[[], object], due: Due, tally: Counter[str]) -> None:
        try:
            work()
        except (OwnershipLost, Problem):
            pass  # a worker or a deletion got there first
        except Exception:  # one session's trouble must not keep the others waiting
            tally["SweepErrors"] += 1
            logger.exception("The sweep failed for a session", session=due.scope.key, run=due.run_id)

    def sweep_lane(shard: int) -> Counter[str]:
        tally: Counter[str] = Counter()
        for due in sorted(platform.sessions.due("work", shard, now), key=lambda due: due.run_id is None):
            if platform.clock.now() < deadline:
                guarded(partial(_attend, platform, due, tally), due, tally)
        for due in platform.sessions.due("age", shard, cutoff) if platform.settings.retention_days else ():
            if platform.clock.now() >= deadline:
                break
            guarded(partial(delete, platform, due.scope, cutoff), due, tally)
        return tally

    for tally in platform.clock.gather(*(partial(sweep_lane, shard) for shard in range(LANES))):
        counts.update(tally)
    return counts


def _attend(platform: Platform, due: Due, tally: Counter[str]) -> None:
    if due.run_id is None:
        purge_if_deleted(platform, due.scope)
        return
    run, now = platform.sessions.run(due.scope, due.run_id), platform.clock.now()
    if run and run.is_overdue(now):
        tally["OverdueRuns"] += 1
        if is_hopeless(run, now):
            tally["GaveUp"] += 1
            _give_up(platform, due.scope, run)
        else:
            nudge(platform, due.scope, run)


def _give_up(platform: Platform, scope: Scope, run: Run) -> None:
    lease = Lease.seize(platform, scope, run)
    if lease is None:
        return
    tried = run.tries >= MOST_TRIES
    reason = f"No worker got any further with this run in {MOST_TRIES} tries." if tried else "This run took over a day."
    try:
        end_without_agent(platform, lease, failure("gave_up", reason))
    finally:
        purge_if_deleted(platform, scope)
