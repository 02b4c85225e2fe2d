import boto3  # noqa: F401  Loaded from deep in a chain of imports, it can take 30 ms longer.

from runfeed.http import history
from runfeed.http.auth import Authenticator
from runfeed.http.proxy_events import lambda_handler
from runfeed.storage.reading.platform import Reader

reader = Reader.from_environment()
handler = lambda_handler(history.create(reader, Authenticator.on_lambda(reader.settings)))
