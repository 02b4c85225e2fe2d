"""Each limit lets in what is within it, and refuses what is over it by name."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from runfeed.settings import KIB, MIB, Settings, variable
from tests.access.routes import refusal
from tests.support.servers import ROOT, DevServer, send, session_of
from tests.support.sse import read_events, text_of

pytestmark = pytest.mark.slow

RUNS = "/v1/sessions/s1/runs"


@pytest.fixture(scope="module")
def server(issuer):
    env = {"RUNFEED_USER_RUNS": 2, "RUNFEED_EVENT_BYTES": MIB, "RUNFEED_RUN_BYTES": 4 * MIB, **issuer.env}
    with DevServer("tests.agents.limits:greedy", env) as running:
        yield running


def ending(http, text, size, run="r1"):
    path = send(http, text, "s1", run, metadata={"size": size})
    events = read_events(http, f"{path}/events")
    return events[-1][1].get("code", "success"), events


def nested(depth):
    return {"id": "r1", "text": "hi", "metadata": json.loads('{"a":' * (depth - 1) + "1" + "}" * (depth - 1))}


def test_the_worst_bodies_are_refused_under_a_cap_on_memory_and_time():
    done = subprocess.run([sys.executable, "-m", "tests.access.capped"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert {tuple(json.loads(line)) for line in done.stdout.splitlines()} == {
        *((name, 413) for name in ("too long", "only nesting", "many values", "many objects")),
        ("long number", 400),
        ("wrong items", 422),
        ("unknown fields", 422),
    }


@pytest.mark.parametrize(
    ("limit", "body"),
    [
        (5 * MIB, lambda size: json.dumps({"id": "r1", "text": "hi"}).ljust(size)),
        (64, lambda size: json.dumps(nested(size))),
        (MIB, lambda size: json.dumps({"id": "r1", "text": "é" * 500 + "x" * (size - 1000)})),
        (16 * KIB, lambda size: json.dumps({"id": "r1", "text": "hi", "metadata": {"a": "x" * (size - 8)}})),
    ],
    ids=["body", "nesting", "text", "metadata"],
)
def test_a_request_may_reach_a_limit_and_not_pass_it(limit, body, new_user):
    http = new_user()
    over = http.post(RUNS, content=body(limit + 1))
    assert refusal(over) == (413, "too_large")
    assert str(limit) in over.json()["detail"]
    assert http.post(RUNS, content=body(limit)).status_code == 201
    assert text_of(read_events(http, f"{RUNS}/r1/events")) == json.loads(body(limit))["text"][:100]


def test_an_event_over_the_limit_fails_its_run_and_keeps_what_came_before(new_user):
    http = new_user()
    assert ending(http, "event", MIB - 100)[0] == "success"
    code, events = ending(http, "event", MIB, "r2")
    assert (code, text_of(events)) == ("event_too_large", "before")
    assert str(MIB) in events[-1][1]["message"]


@pytest.mark.parametrize(
    ("text", "size"),
    [("endless text", 20), ("endless text", 500_000), ("endless events", 200), ("endless events", 500_000)],
)
def test_an_endless_agent_is_stopped_and_its_session_goes_on(text, size, new_user):
    http = new_user()
    code, events = ending(http, text, size)
    assert code == "run_too_large"
    assert 3 * MIB < len(json.dumps([event for _, event in events], separators=(",", ":"))) < 5 * MIB
    assert ending(http, "hello", 0, "r2")[0] == "success"
    assert http.get("/v1/sessions/s1").json()["messages"][-1]["content"] == "hello"


def test_state_over_the_limit_fails_its_run_and_the_earlier_state_stays(new_user):
    http, most = new_user(), 256 * KIB - len('{"kept":""}')
    assert ending(http, "state", most)[0] == "success"
    assert ending(http, "state", most + 1, "r2")[0] == "state_too_large"
    assert text_of(ending(http, "recall", 0, "r3")[1]) == str(most)


def test_a_user_has_only_so_many_runs_at_once(new_user, tmp_path):
    http, go = new_user(), tmp_path / "go"
    body = {"id": "r1", "text": "hi", "metadata": {"script": [["wait", str(go)]]}}
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda n: http.post(f"/v1/sessions/s{n}/runs", json=body), range(6)))
    taken = [answer.url.path for answer in answers if answer.status_code == 201]
    refused = [answer for answer in answers if answer.status_code != 201]
    assert len(taken) == 2
    assert {(refusal(answer), answer.headers["retry-after"]) for answer in refused} == {((429, "too_many_runs"), "5")}

    assert http.post(taken[0], json=body).status_code == 200
    assert http.post(taken[0], json={"id": "r2", "text": "queued"}).json()["state"] == "queued"
    send(new_user(), "someone else")

    http.delete(session_of(f"{taken[1]}/r1")).raise_for_status()
    assert [http.post(answer.url, json=body).status_code for answer in refused[:2]] == [201, 429]
    go.touch()
    assert text_of(read_events(http, f"{taken[0]}/r2/events")) == "queued"
    read_events(http, f"{refused[0].url.path}/r1/events")

    go.unlink()
    assert [http.post(f"/v1/sessions/t{n}/runs", json=body).status_code for n in range(3)] == [201, 201, 429]
    go.touch()


def test_the_settings_page_gives_every_setting_and_its_default():
    rows = dict(re.findall(r"(?m)^\| `(RUNFEED_\w+)` \| ([^|]*)\|", (ROOT / "docs/settings.md").read_text()))
    assert set(rows) == set(map(variable, Settings.model_fields))
    for name, default in Settings():
        if isinstance(default, int | float):
            number, unit = re.match(r"([\d,.]+) (KiB|MiB)?", rows[variable(name)]).groups()
            assert float(number.replace(",", "")) * {"KiB": KIB, "MiB": MIB, None: 1}[unit] == default, name
        elif default:
            assert f"`{default}`" in rows[variable(name)], name
