"""While storage is down or throttled every route says 503 and loses nothing. A permanent fault is a 500."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from botocore.exceptions import ClientError, NoCredentialsError, ParamValidationError, ReadTimeoutError

from runfeed.storage.failures import Contended, is_permanent
from tests.access.routes import PRIVATE, refusal
from tests.support.relay import Forwarder, relay_to
from tests.support.servers import DevServer, send
from tests.support.sse import read_events, text_of
from tests.support.waiting import until

pytestmark = pytest.mark.slow

_DYNAMODB = "com.amazonaws.dynamodb.v20120810#"
THROTTLED = 400, json.dumps({"__type": f"{_DYNAMODB}ThrottlingException", "message": "Rate exceeded"})
SLOW_DOWN = 503, "<Error><Code>SlowDown</Code><Message>Slow down</Message></Error>"
CANCELLED = {"__type": f"{_DYNAMODB}TransactionCanceledException", "CancellationReasons": [{"Code": "ThrottlingError"}]}
DROP = None, ""

# From a DynamoDB operation's name, which is empty for S3, to the answer that takes the place of storage's.
OUTAGES = {
    "down": lambda operation: DROP,
    "throttled": lambda operation: THROTTLED if operation else SLOW_DOWN,
}

# The code from DynamoDB, and the status and code from S3.
PERMANENT_FAULTS = {
    "permissions": ("AccessDeniedException", 403, "AccessDenied"),
    "credentials": ("UnrecognizedClientException", 403, "InvalidAccessKeyId"),
    "missing": ("ResourceNotFoundException", 404, "NoSuchBucket"),
    "invalid": ("ValidationException", 400, "InvalidArgument"),
}


class Faulty(Forwarder):
    def answer(self):
        fault = self.server.fault(self.headers.get("X-Amz-Target", "").rpartition(".")[2])
        if not fault:
            return self.forward()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        if fault != DROP:
            self.send_response(fault[0])
            self.send_header("Content-Length", len(fault[1]))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(fault[1].encode())
        return None

    do_GET = do_PUT = do_POST = do_DELETE = answer


@pytest.fixture(scope="module")
def relay():
    with relay_to(None) as running:
        running.fault, running.RequestHandlerClass = lambda _: None, Faulty
        yield running


@pytest.fixture(scope="module")
def server(issuer, relay):
    with DevServer("tests.agents.basic:scripted", issuer.env, relay.url) as running:
        yield running


@contextmanager
def failing(relay, fault):
    working, relay.fault = relay.fault, fault
    try:
        yield
    finally:
        relay.fault = working


def storage_error(status, code, *reasons):
    response = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(response | {"CancellationReasons": [{"Code": reason} for reason in reasons]}, "Operation")


def assert_unavailable(response):
    assert refusal(response) == (503, "unavailable"), response.request
    assert int(response.headers["retry-after"]) > 0


@pytest.mark.parametrize("outage", OUTAGES)
def test_every_route_says_503_and_nothing_acknowledged_is_lost(outage, server, relay, new_user, tmp_path):
    http, go = new_user(), tmp_path / "go"
    script = [["say", "before "], ["wait", str(go)], ["say", "after"]]
    first, second = send(http, "one", "s1", metadata={"script": script}), send(http, "private words", "s1", "r2")
    read_events(http, f"{first}/events", stop=lambda event: "delta" in event)
    with failing(relay, OUTAGES[outage]), ThreadPoolExecutor(len(PRIVATE)) as pool:
        go.touch()
        for response in pool.map(lambda route: http.request(**route.request(), timeout=10), PRIVATE):
            assert_unavailable(response)
    assert text_of(read_events(http, f"{first}/events")) == "before after"
    assert text_of(read_events(http, f"{second}/events")) == "private words"
    contents = [message["content"] for message in http.get("/v1/sessions/s1").json()["messages"]]
    assert contents == ["one", "before after", "private words", "private words"]
    assert "Storage is unavailable" in server.log()
    assert "private words" not in server.log()


def test_a_throttled_transaction_is_refused_and_can_be_repeated(relay, new_user):
    http = new_user()
    with failing(relay, lambda operation: operation == "TransactWriteItems" and (400, json.dumps(CANCELLED))):
        assert_unavailable(http.post("/v1/sessions/s1/runs", json={"id": "r1", "text": "hi"}, timeout=10))
    assert text_of(read_events(http, f"{send(http, 'hi', 's1')}/events")) == "hi"


def test_a_stream_goes_on_when_it_cannot_be_counted(server, relay, new_user):
    http, refused = new_user(), []
    queue = {"baseVersion": 0, "items": [{"id": "r1", "text": "hi", "held": True}]}
    http.patch("/v1/sessions/s1/queue", json=queue).raise_for_status()

    def deny_updates(operation):
        if operation != "UpdateItem":
            return None
        refused.append(operation)
        return 400, json.dumps({"__type": f"{_DYNAMODB}AccessDeniedException"})

    with http.stream("GET", "/v1/sessions/s1/runs/r1/events") as response:
        with failing(relay, deny_updates):
            until(lambda: refused)
        http.patch("/v1/sessions/s1/queue", json={"baseVersion": 1, "items": [{"id": "r1", "held": False}]})
        assert b"RUN_FINISHED" in response.read()
    assert "(AccessDeniedException) when calling the UpdateItem" in server.log()


@pytest.mark.parametrize("fault", PERMANENT_FAULTS)
def test_a_permanent_fault_of_the_tables_is_a_500_with_its_cause_in_the_log(fault, server, relay, new_user):
    http, code = new_user(), PERMANENT_FAULTS[fault][0]
    with failing(relay, lambda operation: operation and (400, json.dumps({"__type": _DYNAMODB + code}))):
        for route in PRIVATE:
            response = http.request(**route.request())
            assert refusal(response) == (500, "internal"), route
            assert "retry-after" not in response.headers
            assert code not in response.text
    assert f"({code}) when calling the GetItem" in server.log()


@pytest.mark.parametrize("fault", PERMANENT_FAULTS)
def test_a_stream_whose_log_can_never_be_read_does_not_invite_another_try(fault, server, relay, new_user):
    http, (_, status, code) = new_user(), PERMANENT_FAULTS[fault]
    run = send(http, "hi", "s1")
    read_events(http, f"{run}/events")
    with failing(relay, lambda operation: not operation and (status, f"<Error><Code>{code}</Code></Error>")):
        for path in f"{run}/events", "/v1/sessions/s1/events?after=r1/0":
            assert refusal(http.get(path)) == (500, "internal"), path
        assert '"code":"internal"' in http.get("/v1/ag-ui/s1/runs/r1").text
    assert f"({code}) when calling the GetObject" in server.log()


def test_a_stream_whose_log_cannot_be_read_for_now_closes_and_can_be_resumed(relay, new_user):
    http = new_user()
    run = send(http, "hi", "s1")
    read_events(http, f"{run}/events")
    with failing(relay, lambda operation: not operation and SLOW_DOWN):
        response = http.get(f"{run}/events")
    assert (response.status_code, response.text) == (200, "retry: 250\n\n")
    assert text_of(read_events(http, f"{run}/events")) == "hi"


@pytest.mark.parametrize(
    ("error", "permanent"),
    [
        (NoCredentialsError(), True),
        (ParamValidationError(report="wrong"), True),
        (ReadTimeoutError(endpoint_url="storage"), False),
        (storage_error(400, "ExpiredTokenException"), True),
        (storage_error(301, "PermanentRedirect"), True),
        (storage_error(400, "TransactionCanceledException", "None", "ValidationError"), True),
        (storage_error(400, "TransactionCanceledException", "None", "TransactionConflict"), False),
        (storage_error(400, "ProvisionedThroughputExceededException"), False),
        (storage_error(400, "RequestTimeout"), False),
        (storage_error(500, "InternalServerError"), False),
        (Contended(), False),
    ],
)
def test_which_faults_are_permanent(error, permanent):
    assert is_permanent(error) == permanent
