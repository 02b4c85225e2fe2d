"""Long sessions, long lists, long runs, and every other route at its usual size and at ten times that."""

import json
import time
from functools import partial
from statistics import median
from uuid import uuid4

from runfeed.core.records import Scope, owner_of
from runfeed.http.auth import LOCAL_USER
from runfeed.sessions.change import change
from tests.bench import measures, seeding, systems

LENGTHS = (200, 21_000, 210_000)


def timed(call, *args, **options):
    began = time.perf_counter()
    call(*args, **options)
    return (time.perf_counter() - began) * 1000


def interleaved(calls, rounds):
    """The median of each, taken in turn so that a slow moment of the machine falls on all alike."""
    return [median(times[2:]) for times in zip(*([call() for call in calls] for _ in range(rounds + 2)), strict=True)]


def add_sessions(system, count):
    def name(draft):
        draft.head.title, draft.head.updated = "A session", draft.now

    platform = seeding.platform_of(system.server)
    for _ in range(count):
        change(platform, Scope.of(LOCAL_USER, uuid4().hex), name)


def history(endpoint, report):
    with systems.runfeed(endpoint) as system:
        for length in LENGTHS:
            seeding.seed(system.server, f"s{length}", length)
        opens = interleaved([lambda n=n: timed(system.call, "GET", f"/v1/sessions/s{n}") for n in LENGTHS], 60)
        firsts = interleaved([lambda n=n: measures.first_token_once(system, f"s{n}") for n in LENGTHS], 30)
        report.table(["messages", "open, ms", "send to first token, ms"], zip(LENGTHS, opens, firsts, strict=True))
        for name, times in ("open", opens), ("send to first token", firsts):
            for length, value in zip(LENGTHS[1:], times[1:], strict=True):
                report.figure(f"{name} at {length:,} messages, × at 200", value / times[0], 1.2)
        report.table(["sessions", "list 50, ms", "of which the query", "the rest"], listings(system, len(LENGTHS)))


def listings(system, existing):
    """MiniStack scans its table to answer a query of an index, which DynamoDB does not, so that is timed apart."""
    query = partial(seeding.platform_of(system.server).sessions.newest, owner_of(LOCAL_USER), 51, None)
    for count in 300, 3000:
        add_sessions(system, count - existing)
        existing = count
        whole, bare = interleaved([partial(timed, system.call, "GET", "/v1/sessions"), partial(timed, query)], 40)
        yield count, whole, bare, whole - bare


def memory(endpoint, report):
    with systems.runfeed(endpoint) as system:
        delivered, _ = measures.burst(system, "events", 100_000, rounds=1)
        report.figure("deliver 100,000 events, ms", delivered)
        report.figure("peak worker memory, MB", max(map(_peak_megabytes, system.server.worker_pids())), 200)


def _peak_megabytes(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def route_times(system, scale):
    """At scale 1: 2,000 messages, a prompt of 10 KB, and a queue of 3."""
    session, call = uuid4().hex, system.call
    base, text = f"/v1/sessions/{session}", json.dumps({"tokens": 10, "padding": "x" * 10_000 * scale})
    seeding.seed(system.server, session, 2000 * scale)
    times = {"send to an idle session": timed(call, "POST", f"{base}/runs", {"id": "first", "text": text})}
    system.receive(session, "first")
    times["repeat a send"] = timed(call, "POST", f"{base}/runs", {"id": "first", "text": text})
    times["get a run"] = timed(call, "GET", f"{base}/runs/first")
    times["recover"] = timed(call, "POST", f"{base}/runs/first/recover")
    times["token"] = timed(call, "POST", f"{base}/runs/first/token")
    times["AI SDK history"] = timed(call, "GET", f"/v1/ai-sdk/{session}/messages")
    times["AI SDK replay"] = timed(call, "GET", f"/v1/ai-sdk/{session}/stream")
    times["AG-UI replay"] = timed(call, "GET", f"/v1/ag-ui/{session}/runs/first")
    opened = json.loads(call("GET", base))
    times["open, unchanged"] = timed(call, "GET", base, headers={"If-None-Match": f'"{opened["version"]}"'})
    times["older page"] = timed(call, "GET", f"{base}/messages?before={opened['page']['olderCursor']}")
    times["export"] = timed(call, "GET", f"{base}/export")
    slow = {"id": "slow", "text": json.dumps({"stamps": 2, "every": 60}), "replaces": "first"}
    times["send with replaces"] = timed(call, "POST", f"{base}/runs", slow)
    times["send to a busy session"] = timed(call, "POST", f"{base}/runs", {"id": "next", "text": text})
    items = [{"id": f"q{number}", "text": "later"} for number in range(min(3 * scale, 15))]
    times["patch the queue"] = timed(call, "PATCH", f"{base}/queue", {"baseVersion": 0, "items": items})
    times["request Stop"] = timed(call, "POST", f"{base}/runs/slow/cancel")
    times["Stop to terminal event"] = timed(system.receive, session, "slow")
    said = {"id": "stock", "role": "user", "content": text, "parts": [{"type": "text", "text": text}]}
    times["AI SDK send"] = timed(call, "POST", "/v1/ai-sdk", {"id": uuid4().hex, "messages": [said]})
    times["AG-UI send"] = timed(call, "POST", "/v1/ag-ui", {"threadId": uuid4().hex, "runId": "r", "messages": [said]})
    times["delete"] = timed(call, "DELETE", base)
    for path in "/", "/health", "/openapi.json":
        times[f"GET {path}"] = timed(call, "GET", path)
    return times


def routes(endpoint, report):
    with systems.runfeed(endpoint) as system:
        usual, large = ([route_times(system, scale) for _ in range(5)] for scale in (1, 10))
        rows = [[name, *(median(times[name] for times in size) for size in (usual, large))] for name in usual[0]]
        report.table(["ms", "usual", "ten times"], rows)
