"""A turn as a whole: the run of its prompt, and the runs that answered its approvals."""

from runfeed.core.records import Run, Scope
from runfeed.sessions import lookup
from runfeed.storage.reading.platform import Reader


def runs_up_to(platform: Reader, scope: Scope, run: Run) -> list[Run]:
    """An answer always follows the run that asked, since nothing else starts while an approval is pending."""
    runs = [run]
    while runs[-1].prompt.resume and (previous := runs[-1].previous):
        runs.append(lookup.existing_run(platform, scope, previous))
    return runs[::-1]


def is_stalled(platform: Reader, scope: Scope, run_id: str) -> bool:
    """Whether this prompt waits in the queue for something that only the user can do."""
    head, snapshot = lookup.read(platform, scope)
    return any(item.id == run_id and (item.held or head.paused) for item in snapshot.queue)
