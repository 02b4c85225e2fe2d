"""On AWS, run.sh serves `streaming`. Where a response cannot stream, `handler` returns what is ready and closes."""

import boto3  # noqa: F401  Loaded from deep in a chain of imports, it can take 30 ms longer.

from runfeed.http import stream
from runfeed.http.auth import Authenticator
from runfeed.http.proxy_events import lambda_handler
from runfeed.storage.reading.platform import Reader

reader = Reader.from_environment()
authenticator = Authenticator.on_lambda(reader.settings)
streaming = stream.create(reader, authenticator)
handler = lambda_handler(stream.create(reader, authenticator, buffered=True))
