"""For recording only: the release's worker, made to stop between logging a run's last event and committing it."""

import os
import threading

from runfeed.operations.turn import Turn

from tests.released.agents import EFFECTS, durable

agent, commit = durable, Turn.commit


def commit_or_stall(turn, *args, **kwargs):
    if (turn.lease.scope.session_id, turn.run.id) == ("uncommitted", "live"):
        with open(os.environ[EFFECTS], "a") as file:
            file.write("uncommitted stalled\n")
        threading.Event().wait()
    return commit(turn, *args, **kwargs)


Turn.commit = commit_or_stall
