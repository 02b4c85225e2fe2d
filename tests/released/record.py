"""Records this folder's fixtures from a checkout of the release:

    git worktree add ../release df3fdb1
    python -m tests.released.record ../release

It writes the dev database, what the release answered about it, and the Python examples of the release's docs.
"""

import gzip
import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from tests.released import scenes
from tests.released.observing import CONTINUED, answer, next_turn
from tests.released.programs import EXAMPLES
from tests.released.stored import ANSWERS, DATABASE, LEASE_SECONDS, Server
from tests.support.provider import Provider

RELEASE = "df3fdb1"


def copy_examples(checkout):
    sections = [f"The Python examples in the docs of commit {RELEASE}, copied by record.py. Do not edit them.\n"]
    for page in checkout / "README.md", *sorted(checkout.glob("docs/*.md")):
        for source in re.findall(r"(?s)```python\n(.*?)```", page.read_text()):
            named = re.match(r"# (\w+)\.py", source)
            sections.append(f"=== {named[1] if named else page.stem}\n{source}")
    EXAMPLES.write_text("\n".join(sections))


def restart(server, agent, **env):
    server.kill()
    server.agent = agent
    server.env |= {name: str(value) for name, value in env.items()}
    server.start()


def stored_runs(database):
    """{session: its runs' ids}. No route lists the runs that were replaced or withdrawn."""
    runs = {}
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT key, subkey FROM records WHERE place = 'runfeed-sessions' AND key LIKE '%/%'"
        for key, subkey in connection.execute(query):
            ids = runs.setdefault(key.partition("/")[2], [])
            ids += [subkey.removeprefix("run#")] if subkey.startswith("run#") else []
    return runs


def all_answers(http, session, runs):
    """{path: answer} for every GET about a session, following its cursors and the links to its large values."""
    base, answers = f"/v1/sessions/{session}", {}

    def get(path):
        answers[path] = answer(http, path)
        assert answers[path]["status"] in (200, 410), (path, answers[path])
        return answers[path]["body"]

    if "code" in get(base):
        return answers
    get(f"{base}/export")
    for route in f"{base}/messages", f"/v1/ai-sdk/{session}/messages":
        page = get(route)
        while cursor := page.get("page", page)["olderCursor"]:
            page = get(f"{route}?before={cursor}")
    for run in runs:
        state = get(f"{base}/runs/{run}")["state"]
        if state not in ("queued", "pending") and session != "uncommitted":
            get(f"{base}/runs/{run}/events")
        if state in ("succeeded", "failed", "cancelled", "interrupted"):
            get(f"/v1/ag-ui/{session}/runs/{run}?snapshot=1")
    for url in sorted(set(re.findall(rf"{base}/blobs/[^\"?]+", json.dumps(answers)))):
        get(url)
        get(f"{url}?format=json")
    return answers


def record(server):
    scenes.with_a_model(server)
    scenes.with_agents_of_their_own(server)
    scenes.with_stock_clients(server)
    scenes.left_waiting(server)
    # From here on leases are long, so that a restart leaves the live runs as they are.
    restart(server, "tests.released.agents:plain", RUNFEED_LEASE_SECONDS=LEASE_SECONDS)
    scenes.live_and_not_resumable(server)
    restart(server, "tests.released.uncommitted:agent", RUNFEED_DEV_WORKERS=scenes.LIVE_WORKERS)
    scenes.live_and_resumable(server)

    runs = stored_runs(server.database)
    answers = {session: all_answers(server.http, session, ids) for session, ids in runs.items()}
    found = {"time": round(time.time()), "list": answer(server.http, "/v1/sessions"), "sessions": answers}
    server.kill()
    DATABASE.write_bytes(gzip.compress(server.database.read_bytes(), mtime=0))

    restart(server, "tests.released.agents:durable")
    found["next"] = {session: next_turn(server, session) for session in CONTINUED}
    ANSWERS.write_bytes(gzip.compress(json.dumps(found, indent=1).encode(), mtime=0))


def main(checkout):
    commit = subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"], text=True)
    if not commit.startswith(RELEASE):
        sys.exit(f"{checkout} is not a checkout of {RELEASE}")
    copy_examples(checkout)
    with Provider() as provider:
        # This agent imports a module that only the release has, so no other version can be recorded by mistake.
        server = Server("tests.released.uncommitted:agent", provider)
        server.env |= {"PYTHONPATH": str(checkout / "shared"), "RUNFEED_LEASE_SECONDS": "3"}
        with server:
            record(server)
        assert provider.rejected == []


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
