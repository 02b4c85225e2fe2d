"""A new app with an edited agent and a dependency of its own, from `sam build` to a deployed turn."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import pytest
from botocore.exceptions import ClientError

from runfeed.local.clients import create_missing
from runfeed.settings import Settings
from tests.infra.deployment import empty_account
from tests.infra.sam_local import ARCHITECTURE, SamLocal, recording_invokes
from tests.infra.tools import run, serving
from tests.support.servers import ROOT, free_port, tool
from tests.support.sse import frames, read_events, text_of
from tests.support.waiting import until

FILES = {
    "agent.py": """
import asyncio, os
from pathlib import Path

import boto3, inflection
from helpers.words import OPENING

async def agent(ctx):
    yield OPENING + inflection.pluralize(Path(__file__).with_name("noun.txt").read_text())
    if gate := ctx.metadata and ctx.metadata.get("wait for"):
        while not os.path.exists(gate):
            await asyncio.sleep(0.02)
    if ctx.text == "key":
        yield " " + boto3.client("ssm").get_parameter(Name=ctx.settings.model_key_parameter)["Parameter"]["Value"]
    yield f" after {len(ctx.history)} messages"
""",
    "auth.py": "def user(headers):\n    return headers.get('x-test-user')\n",
    "helpers/words.py": "OPENING = 'Many '\n",
    "helpers/.env": "SECRET=1\n",
    ".env": "SECRET=1\n",
    "noun.txt": "octopus",
    "requirements.txt": "inflection==0.5.1\n",
}
ANSWER = "Many octopi after 0 messages"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my app")
    run(sys.executable, "-m", "runfeed", "init", folder)
    (folder / ".tools").symlink_to(ROOT / ".tools")
    (folder / "helpers").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    path = {"PATH": f"{tool('lambda/bin')}:{os.environ['PATH']}"}
    run(tool("sam/bin/sam"), "build", "--parameter-overrides", f"Architecture={ARCHITECTURE}", cwd=folder, env=path)
    return folder


@pytest.fixture(scope="module")
def local(app, ministack):
    create_missing(Settings(), ministack)
    with recording_invokes() as (url, invokes):
        sam = SamLocal(app, ministack, url)
        with sam.function("start") as sam.start, sam.function("worker") as sam.worker:
            sam.invokes = invokes
            yield sam


def test_agent_code_reaches_the_worker_alone_and_secrets_nothing(app):
    built = app / ".aws-sam/build"
    for name in ("agent.py", "noun.txt", "helpers", "inflection"):
        assert [path.parent.name for path in built.glob(f"*/{name}")] == ["WorkerFunction"]
        assert not (built / "RunfeedLayer/python" / name).exists()
    assert not list(built.rglob(".env"))
    assert list(built.glob("RunfeedLayer/python/runfeed/__pycache__/settings.cpython-313.pyc"))


def test_each_function_answers_its_sample_event(local):
    assert local.start(local.sample("start"))["statusCode"] == 201
    assert local.invokes[-1] == ("WorkerFunction", "Event", local.sample("worker"))
    with local.function("stream") as stream:
        assert "data:" not in stream(local.sample("stream"))["body"]  # nothing is ready, so it closes
        local.worker(local.sample("worker"))
        lines = stream(local.sample("stream"))["body"].splitlines()
        refusal = stream(local.sample("stream") | {"path": "/v1/sessions/sample/runs/other/events"})
    assert json.loads(refusal["body"])["status"] == 404
    events = [(None, json.loads(line[6:])) for line in lines if line.startswith("data: ")]
    assert (text_of(events), events[-1][1]["type"]) == (ANSWER, "RUN_FINISHED")
    with local.function("history") as history:
        assert json.loads(history(local.sample("history"))["body"])["messages"][-1]["content"] == ANSWER
    with local.function("sweeper") as sweeper:
        assert sweeper(local.sample("sweeper"))["SweepErrors"] == 0


def test_run_sh_streams_while_the_run_goes_on(local, tmp_path):
    body = json.dumps({"id": "first", "text": "go", "metadata": {"wait for": str(tmp_path / "gate")}})
    local.start(local.sample("start") | {"path": "/v1/sessions/live/runs", "body": body})
    port, env = free_port(), local.environment("stream")
    env |= {"AWS_LWA_PORT": str(port), "RUNFEED_LAYER_PATH": env.pop("PYTHONPATH")}
    code, events = env["LAMBDA_TASK_ROOT"], []

    with serving([f"{code}/run.sh"], port, env, code) as url, ThreadPoolExecutor() as background:
        working = background.submit(local.worker, local.invokes[-1][2])
        with httpx.stream("GET", f"{url}/v1/sessions/live/runs/first/events", timeout=60, trust_env=False) as response:
            for frame in frames(response):
                events.append(frame)
                if text_of(events):  # the agent goes on only once its first words have arrived here
                    (tmp_path / "gate").touch()
        working.result()

    assert (text_of(events), events[-1][1]["type"]) == (ANSWER, "RUN_FINISHED")


@pytest.fixture(scope="module")
def stack(app):
    with empty_account(app) as account:
        account.client("ssm").put_parameter(Name="/myapp/key", Value="sesame", Type="String")
        account.deploy(Architecture=ARCHITECTURE, AuthHook="auth:user", ModelKeyParameter="/myapp/key")
        account.http.headers["x-test-user"] = "ada"
        yield account


def test_the_deployed_stack_completes_a_turn_and_a_queued_turn(stack, tmp_path):
    http, session = stack.http, "/v1/sessions/deployed"
    first = http.post(f"{session}/runs", json={"id": "a", "text": "go", "metadata": {"wait for": str(tmp_path / "g")}})
    second = http.post(f"{session}/runs", json={"id": "b", "text": "key"})
    assert (first.status_code, second.json()["state"]) == (201, "queued")
    assert text_of(read_events(http, f"{session}/runs/a/events", stop=lambda event: "delta" in event)) == "Many octopi"
    (tmp_path / "g").touch()

    assert text_of(read_events(http, f"{session}/runs/b/events")) == "Many octopi sesame after 2 messages"

    assert [message["content"] for message in http.get(session).json()["messages"]][:3] == ["go", ANSWER, "key"]
    assert until(lambda: http.get("/v1/sessions").json()["sessions"])[0]["id"] == "deployed"
    assert http.get(session, headers={"x-test-user": "bob"}).status_code == 404
    assert http.delete(session).status_code == 204
    assert not stack.client("s3").list_objects_v2(Bucket=stack.physical("Bucket")).get("Contents")


def test_the_deployed_page_loads_and_the_sweeper_sweeps(stack):
    assert "<html" in stack.http.get("/").text
    assert stack.http.get("/assets/runfeed.js").status_code == 200
    swept = stack.client("lambda").invoke(FunctionName=stack.physical("SweeperFunction"), Payload=b"{}")
    assert json.load(swept["Payload"])["SweepErrors"] == 0


@pytest.mark.parametrize("role", ["HistoryRole", "StreamRole"])
def test_a_reading_role_is_denied_a_write_an_invoke_and_the_key(stack, role):
    client, table, bucket = stack.as_role(role), stack.physical("SessionsTable"), stack.physical("Bucket")
    key = {"pk": {"S": uuid4().hex}, "sk": {"S": "head"}}
    assert "Item" not in client("dynamodb").get_item(TableName=table, Key=key)
    for call in (
        lambda: client("dynamodb").put_item(TableName=table, Item=key),
        lambda: client("dynamodb").put_item(TableName=stack.physical("TailTable"), Item=key),
        lambda: client("dynamodb").transact_write_items(TransactItems=[{"Put": {"TableName": table, "Item": key}}]),
        lambda: client("s3").put_object(Bucket=bucket, Key="a", Body=b""),
        lambda: client("lambda").invoke(FunctionName=stack.physical("WorkerFunction"), InvocationType="Event"),
        lambda: client("ssm").get_parameter(Name="/myapp/key"),
    ):
        with pytest.raises(ClientError, match="AccessDenied"):
            call()
