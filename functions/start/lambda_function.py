import boto3  # noqa: F401  Loaded from deep in a chain of imports, it can take 30 ms longer.

from runfeed.http import start
from runfeed.http.auth import Authenticator
from runfeed.http.proxy_events import lambda_handler
from runfeed.storage.writing.platform import Platform

platform = Platform.from_environment()
handler = lambda_handler(start.create(platform, Authenticator.on_lambda(platform.settings)))
