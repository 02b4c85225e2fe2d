"""The emulator inside: atomic, durable, forgetful of what is deleted, and deaf to this machine's AWS settings."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.servers import DevServer, send, session_of
from tests.support.sse import read_events, text_of
from tests.support.waiting import until

pytestmark = pytest.mark.slow

AGENT = "tests.agents.basic:scripted"


@pytest.fixture(scope="module")
def server():
    with DevServer(AGENT, {"RUNFEED_LEASE_SECONDS": 2}) as server:
        yield server


def key(name):
    return {"pk": {"S": "test"}, "sk": {"S": name}}


def on_disk(server):
    return b"".join(file.read_bytes() for file in server.data.iterdir())


def test_racing_conditional_writes_have_one_winner(server):
    dynamodb, table = server.dynamodb, server.settings.sessions_table

    def claim(number):
        try:
            dynamodb.put_item(
                TableName=table, Item=key(f"race{number // 8}"), ConditionExpression="attribute_not_exists(pk)"
            )
        except dynamodb.exceptions.ConditionalCheckFailedException:
            return 0
        return 1

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(claim, range(160))) == 20


def test_a_failed_transaction_changes_nothing(server):
    dynamodb, table = server.dynamodb, server.settings.sessions_table
    for name in ("kept", "updated", "bystander"):
        dynamodb.put_item(TableName=table, Item=key(name))
    before = server.stored()
    change = {"UpdateExpression": "SET n = :n", "ExpressionAttributeValues": {":n": {"N": "1"}}}
    with pytest.raises(dynamodb.exceptions.TransactionCanceledException):
        dynamodb.transact_write_items(
            TransactItems=[
                {"Put": {"TableName": table, "Item": key("added")}},
                {"Delete": {"TableName": table, "Key": key("kept")}},
                {"Update": {"TableName": table, "Key": key("updated"), **change}},
                {
                    "ConditionCheck": {
                        "TableName": table,
                        "Key": key("no"),
                        "ConditionExpression": "attribute_exists(pk)",
                    }
                },
            ]
        )
    assert server.stored() == before


def test_everything_acknowledged_survives_a_kill(server, tmp_path):
    kinds = {"b": {"B": b"\x00\xff"}, "m": {"M": {"l": {"L": [{"N": "1"}, {"B": b"x"}]}}}, "t": {"BOOL": True}}
    server.dynamodb.put_item(TableName=server.settings.sessions_table, Item=key("kinds") | kinds)
    ended = send(server.http, "remember me")
    events = read_events(server.http, f"{ended}/events")
    history = server.http.get(session_of(ended)).json()
    live = send(server.http, "go", metadata={"script": [["say", "half"], ["wait", str(tmp_path / "never")]]})
    seen = read_events(server.http, f"{live}/events", stop=lambda event: "delta" in event)

    server.kill()
    server.start()

    assert key("kinds") | kinds in server.items(server.settings.sessions_table)
    assert server.http.get(session_of(ended)).json() == history
    assert read_events(server.http, f"{ended}/events") == events
    assert history["id"] not in str(server.items(server.settings.tail_table))
    recovered = read_events(server.http, f"{live}/events")
    assert recovered[: len(seen)] == seen
    assert recovered[-1][1]["code"] == "worker_lost"


def test_deleted_text_leaves_the_disk(server):
    run = send(server.http, "a secret to forget")
    read_events(server.http, f"{run}/events")
    assert b"a secret to forget" in on_disk(server)
    assert server.http.delete(session_of(run)).status_code == 204
    until(lambda: b"a secret to forget" not in on_disk(server))


def test_items_expire(server):
    table = server.settings.tail_table
    for name, seconds in (("stale", -1), ("fresh", 3600)):
        server.dynamodb.put_item(TableName=table, Item=key(name) | {"expires": {"N": str(int(time.time()) + seconds)}})
    until(lambda: "Item" not in server.dynamodb.get_item(TableName=table, Key=key("stale")))
    assert "Item" in server.dynamodb.get_item(TableName=table, Key=key("fresh"))


def test_ambient_aws_settings_reach_the_agent_and_not_the_storage_clients(endpoint, tmp_path):
    (tmp_path / "config").write_text("this is not a config file")
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        elsewhere = f"http://127.0.0.1:{decoy.getsockname()[1]}"
        names = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_DYNAMODB", "HTTP_PROXY", "http_proxy"]
        ambient = dict.fromkeys(names, elsewhere) | {
            "NO_PROXY": "",
            "no_proxy": "",
            "AWS_PROFILE": "production",
            "AWS_CONFIG_FILE": str(tmp_path / "config"),
            "AWS_ACCESS_KEY_ID": "111122223333",
            "AWS_DEFAULT_REGION": "eu-west-3",
            "AWS_USE_FIPS_ENDPOINT": "true",
        }
        with DevServer(AGENT, ambient, endpoint) as server:
            run = send(server.http, "go", metadata={"script": [["environment", list(ambient)]]})
            assert json.loads(text_of(read_events(server.http, f"{run}/events"))) == ambient
            assert server.object_keys()
            if endpoint:
                server.kill()
                assert server.start().http.get(run).json()["state"] == "succeeded"
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()
