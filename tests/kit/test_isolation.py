"""The kit beside a user's own AWS settings and mocks."""

import os
import subprocess
import sys

import boto3
from moto import mock_aws

from runfeed.testing import Chat

SEALED = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.fork"):
        print("attempted", event, arguments, flush=True)
        os._exit(1)

sys.addaudithook(refuse)
before = dict(os.environ)
from runfeed import ChatAgent
from runfeed.testing import Chat, Kill, ScriptedModel

chat = Chat(ChatAgent(), model=ScriptedModel("Hi" * 40_000, "Bye"))
assert chat.send("a", kill=Kill("model")).state == "succeeded"
assert chat.send("b").text == "Bye"
assert dict(os.environ) == before
"""


def python(code, **env):
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    command = [sys.executable, "-W", "error", "-c", code]
    result = subprocess.run(command, env=others | env, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr


def test_it_connects_to_nothing_and_needs_no_aws_variable():
    python(SEALED)


def test_the_users_aws_variables_do_not_matter():
    nowhere = "http://127.0.0.1:1"
    python(SEALED, AWS_PROFILE="missing", AWS_REGION="eu-west-1", AWS_ENDPOINT_URL=nowhere, HTTP_PROXY=nowhere)


def test_the_users_moto_and_the_kits_storage_do_not_meet(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_ENDPOINT_URL")]:
        monkeypatch.delenv(name)

    async def agent(ctx):
        ctx.state["turns"] = ctx.state.get("turns", 0) + 1
        await ctx.step("save", s3.put_object, Bucket="mine", Key=ctx.text, Body=b"kept")

    chat = Chat(agent)
    for turns in (1, 2, 3):
        with mock_aws():
            s3 = boto3.client("s3", region_name="us-east-1")
            s3.create_bucket(Bucket="mine")
            chat.send("a")
            assert s3.get_object(Bucket="mine", Key="a")["Body"].read() == b"kept"
            assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["mine"]
            assert boto3.client("dynamodb", region_name="us-east-1").list_tables()["TableNames"] == []
        assert (chat.state, len(chat.messages)) == ({"turns": turns}, turns)


def test_the_deployed_functions_do_not_load_the_kit():
    python(
        "import sys, runfeed.http.start, runfeed.http.history, runfeed.http.stream, runfeed.http.proxy_events\n"
        "import runfeed.functions.worker, runfeed.functions.sweeper, runfeed.agents.chat\n"
        "assert not {'runfeed.testing', 'moto'} & set(sys.modules)"
    )
