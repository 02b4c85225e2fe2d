"""The recorded files, and today's `runfeed dev` on a copy of the recorded database."""

import gzip
import json
import sqlite3
import time
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from tests.released.agents import EFFECTS
from tests.support.provider import Provider
from tests.support.servers import DevServer

DATABASE = Path(__file__).with_name("runfeed.sqlite.gz")
ANSWERS = Path(__file__).with_name("answers.json.gz")

# Small limits, so that a few short turns fill pages and spill into blobs.
LIMITS = {"RUNFEED_PAGE_MESSAGES": 6, "RUNFEED_INLINE_BYTES": 400}
LEASE_SECONDS = 3600  # of the runs that were live when the server was killed

# The times in the release's table rows that decide what happens to a live run, and their units in a second.
TIMES = {"started": 1000, "due": 1000, "at": 1000, "expires": 1}


@cache
def recorded():
    return json.loads(gzip.decompress(ANSWERS.read_bytes()))


def restore(file, ages):
    """Writes the database as if it had just been recorded or, for a session in `ages`, that many seconds ago."""
    file.parent.mkdir()
    file.write_bytes(gzip.decompress(DATABASE.read_bytes()))
    elapsed = round(time.time()) - recorded()["time"]
    with closing(sqlite3.connect(file)) as database, database:
        rows = database.execute("SELECT rowid, key, value FROM records WHERE place != 'runfeed-data'").fetchall()
        for row, key, value in rows:
            item, shift = json.loads(value), elapsed - ages.get(key.partition("/")[2], 0)
            for name in TIMES.keys() & item.keys():
                item[name]["N"] = str(int(item[name]["N"]) + shift * TIMES[name])
            database.execute("UPDATE records SET value = ? WHERE rowid = ?", (json.dumps(item).encode(), row))


class Server(DevServer):
    """`runfeed dev` with the recording's limits, a mock model, and a file of the agents' effects."""

    def __init__(self, agent, provider):
        super().__init__(agent, LIMITS | provider.env)
        self.provider, self.database = provider, self.data / "runfeed.sqlite"
        self._effects = self.data.with_name("effects")
        self._effects.touch()
        self.env[EFFECTS] = str(self._effects)

    def effects(self, session):
        lines = (line.split(" ", 1) for line in self._effects.read_text().splitlines())
        return [name for owner, name in lines if owner == session]


@contextmanager
def upgraded(agent, ages=None):
    with Provider() as provider:
        server = Server(f"tests.released.agents:{agent}", provider)
        restore(server.database, ages or {})
        with server:
            yield server
        assert provider.rejected == []
