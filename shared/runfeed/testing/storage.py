"""DynamoDB and S3 for tests: real boto3 clients, whose requests are answered by moto without leaving the process.

The backends are those of `runfeed dev`, and not the ones that `moto.mock_aws` uses and resets.
"""

import atexit
import threading
from functools import cache
from typing import Any
from uuid import uuid4

from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from moto.core.botocore_stubber import MockRawResponse
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.s3.models import FakeBucket, FakeKey, s3_backends

from runfeed.local.clients import REGION, connect
from runfeed.local.emulator import ask_moto, objects, tables
from runfeed.settings import Settings
from runfeed.storage.schema import table_definitions

_NOWHERE = "http://storage.invalid"  # a reserved name, which no host can have
_lock = threading.Lock()  # moto is not atomic


@cache
def clients() -> tuple[Any, Any]:
    made: tuple[Any, Any] = connect(_NOWHERE, "test")
    for client in made:
        client.meta.events.register_first("before-send", _answer)
    return made


def create(settings: Settings) -> Settings:
    """Makes empty tables and a bucket, and gives the settings that name them."""
    names = {field: f"{getattr(settings, field)}-{uuid4().hex}" for field in ("sessions_table", "tail_table", "bucket")}
    settings = settings.model_copy(update=names)
    for definition in table_definitions(settings):
        clients()[0].create_table(**definition)
    with _lock:
        # A request to create it would announce it to the mocks of the test itself, and read the test's AWS profile.
        objects.buckets[settings.bucket] = FakeBucket(settings.bucket, DEFAULT_ACCOUNT_ID, REGION)  # type: ignore[abstract]
        s3_backends.bucket_accounts.pop(settings.bucket)
    return settings


def _answer(request: AWSPreparedRequest, **_: object) -> AWSResponse:
    body: Any = request.body or b""
    headers = {name.lower(): v.decode() if isinstance(v, bytes) else v for name, v in request.headers.items()}
    url = request.url.replace(_NOWHERE, "http://localhost", 1)
    with _lock:
        # When a mock of the test's own is reset, it closes every object that moto has tracked.
        tracked, FakeKey.instances_tracked = FakeKey.instances_tracked, []  # type: ignore[attr-defined]
        try:
            status, sent, content = ask_moto(
                request.method, url, headers, body.read() if hasattr(body, "read") else body
            )
        finally:
            FakeKey.instances_tracked = tracked  # type: ignore[attr-defined]
        tables.touched.clear()
        objects.touched.clear()
    return AWSResponse(request.url, status, sent, MockRawResponse(content))


@atexit.register
def _close_objects() -> None:
    """moto holds each object in a temporary file, and warns of one that is left open."""
    for bucket in objects.buckets.values():
        for key in bucket.keys.values():
            key.dispose()
